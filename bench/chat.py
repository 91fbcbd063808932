"""How soon the chat takes keys, and how the cost of streaming grows with an answer's length.

    python bench/chat.py

Runs the real program in a pseudo-terminal against a scripted server. Exits 1 when a target is missed.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import pexpect

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.chat_server import ChatServer, Raw, delta, sse

LAUNCHES = 9
TARGET_SECONDS = 0.4
LENGTHS = (1_250, 2_500, 5_000, 10_000)
# Quadratic cost would make a line of the longest answer eight times as dear as one of the shortest.
MAX_GROWTH = 1.5
DELTA_CHARS = 16
SHAPES = {
    "prose": lambda n: "".join(f"- Line {i} has **bold** words and `code` in it.\n" for i in range(n)),
    "one code block": lambda n: "```python\n" + "".join(f"x{i} = f({i}, 'text')  # note\n" for i in range(n)) + "```\n",
}


def launch(server, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment |= {
        "TERM": "xterm-256color",
        "XDG_STATE_HOME": f"{folder}/state",
        "XDG_CONFIG_HOME": f"{folder}/config",
    }
    arguments = ["-m", "assay", *server.flags, "--window", "10000000"]
    chat = pexpect.spawn(sys.executable, arguments, cwd=f"{folder}/project", env=environment, timeout=40, maxread=65536)
    chat.delaybeforesend = None
    return chat


def time_launch(folder):
    """Seconds until a typed key is drawn, and until a message could be sent."""
    with ChatServer() as server:
        started = time.perf_counter()
        with launch(server, folder) as chat:
            chat.expect_exact("Describe a task")
            chat.send("%")
            chat.expect_exact("%")
            takes_keys = time.perf_counter() - started
            chat.expect_exact(server.model)
            return takes_keys, time.perf_counter() - started


def time_answers(folder, shape):
    """Seconds from Enter to the last line, for each length. A first short answer loads what rendering needs."""
    answers = [f"{shape(length)}\nEND-{length}\n" for length in (10, *LENGTHS)]
    replies = [
        Raw(
            sse(
                *(delta(content=text[i : i + DELTA_CHARS]) for i in range(0, len(text), DELTA_CHARS)),
                delta("stop"),
                "[DONE]",
            )
        )
        for text in answers
    ]
    seconds = []
    with ChatServer(*replies) as server, launch(server, folder) as chat:
        chat.expect_exact(server.model)
        for length in (10, *LENGTHS):
            started = time.perf_counter()
            chat.send("Go.\r")
            chat.expect_exact(f"END-{length}\r")
            seconds.append(time.perf_counter() - started)
    return seconds[1:]


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.mkdir(f"{folder}/project")
        time_launch(folder)  # Fills the bytecode cache, as installing does.
        keys, ready = zip(*(time_launch(folder) for _ in range(LAUNCHES)), strict=True)
        print(f"takes keys: median {statistics.median(keys):.3f} s, best {min(keys):.3f} s (target {TARGET_SECONDS} s)")
        print(f"fully loaded: median {statistics.median(ready):.3f} s")
        met = statistics.median(keys) <= TARGET_SECONDS
        for name, shape in SHAPES.items():
            seconds = time_answers(folder, shape)
            growth = (seconds[-1] / LENGTHS[-1]) / (seconds[0] / LENGTHS[0])
            timings = ", ".join(f"{length:,} lines {s:.2f} s" for length, s in zip(LENGTHS, seconds, strict=True))
            print(f"{name}: {timings}; cost of a line, longest to shortest: {growth:.2f}")
            met = met and growth <= MAX_GROWTH
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
