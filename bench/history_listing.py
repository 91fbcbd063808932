"""How long `assay sessions` takes with 5,000 saved conversations, the start of the process included."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from assay.core.messages import AssistantMessage, UserMessage
from assay.history.store import Store

CONVERSATIONS, RUNS = 5_000, 7
COMMANDS = (["sessions"], ["sessions", "--limit", str(CONVERSATIONS)], ["sessions", "search", "absent"])


def seconds(arguments: list[str], folder: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "assay", *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        store = Store(Path(folder))
        for number in range(CONVERSATIONS):
            log = store.create()
            log.conversation.add(UserMessage(f"Mend the failing test in module {number}."))
            log.conversation.add(AssistantMessage("Some twenty kilobytes of work. " * 650))
            log.close()
        for arguments in COMMANDS:
            times = [seconds(arguments, folder) for _ in range(RUNS)]
            print(f"assay {' '.join(arguments):26} median {statistics.median(times):.3f} s, best {min(times):.3f} s")


if __name__ == "__main__":
    main()
