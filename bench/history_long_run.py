"""Time and memory, step by step, of a 2,000-step run in an 8k window: over HTTP, saved as it goes, and compacted."""

import itertools
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from assay import Agent
from assay.core.events import Event, ToolFinished
from assay.history.store import Store
from assay.testing import call

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.chat_server import ChatServer

STEPS, BLOCK, WINDOW = 2_000, 250, 8_192


def serve(pipe) -> None:
    steps, largest = itertools.count(), 0

    def answer(body):
        nonlocal largest
        largest = max(largest, len(str(body)))
        server.requests.clear()
        if "tools" not in body:
            return "Many files were read. " * 20
        if (n := next(steps)) < STEPS:
            return [f"File {n} is next. " * 10, call("read", n=n)]
        return f"The largest request was {largest:,} characters."

    with ChatServer(answer, forever=True) as server:
        pipe.send(server.url)
        pipe.recv()


def read(n: int) -> str:
    """Read a file."""
    return f"line of file {n}\n" * 100


def main() -> None:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    url, done = ours.recv(), itertools.count(1)
    marks = [(time.process_time(), 0)]

    def measure(event: Event) -> None:
        if isinstance(event, ToolFinished) and (step := next(done)) % BLOCK == 0:
            marks.append((time.process_time(), agent.usage.input))
            seconds, tokens = (now - before for now, before in zip(marks[-1], marks[-2], strict=True))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1024)
            print(f"{step:5} {seconds / BLOCK * 1000:12.2f} {tokens // BLOCK:12,} {peak:8.1f}")

    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        log = Store(Path(folder)).create()
        options = {"base_url": url, "window": WINDOW, "conversation": log.conversation, "on_event": measure}
        agent = Agent("compatible:scripted", [read], max_steps=STEPS + 1, **options)
        print("steps  CPU ms/step  tokens/step  peak MB")
        result = agent.chat("Read every file.")
        started = time.perf_counter()
        Store(Path(folder)).open()
        seconds, size = time.perf_counter() - started, log.path.stat().st_size / 1e6
        print(f"{result.stop}. {result.text} The {size:.0f} MB log resumes in {seconds:.2f} s.")


if __name__ == "__main__":
    main()
