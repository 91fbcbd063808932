"""How long `assay sessions` takes with 5,000 saved conversations, the start of the process included."""

import os
import resource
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


def seconds(arguments: list[str], folder: str) -> tuple[float, float]:
    """On the clock, and of CPU."""
    started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "assay", *arguments], cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - started, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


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
            clock, cpu = map(statistics.median, zip(*(seconds(arguments, folder) for _ in range(RUNS)), strict=True))
            print(f"assay {' '.join(arguments):26} {clock:.2f} s, {cpu:.2f} s of CPU (medians of {RUNS})")


if __name__ == "__main__":
    main()
