"""Time grep and glob against plain ripgrep, and measure the memory that reading a 2 GB file adds.

python bench/file_tools.py [--files 10000 100000] [--gigabytes 2]
"""

import argparse
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

from assay.tools.reading import reading_tools
from assay.tools.searching import searching_tools
from assay.workspace.workspace import Workspace

ROUNDS = 7
WORDS = ["self", "value", "return", "import", "result", "config", "index", "error", "name", "None", "for", "if"]
# The tool, its pattern, and the arguments that ask ripgrep for the same.
SEARCHES = [
    ("grep", "absent_name", ["-n", "absent_name"]),
    ("grep", "rare_name", ["-n", "rare_name"]),
    ("grep", r"def \w+_name\(", ["-n", r"def \w+_name\("]),
    ("grep", "return", ["-n", "return"]),
    ("glob", "**/file_7?.md", ["--files", "-g", "file_7?.md"]),
    ("glob", "*.py", ["--files", "-g", "*.py"]),
]


def make_tree(root: Path, count: int) -> None:
    """Files of 2 kB, twenty to a folder. A quarter are Python, and one in a thousand holds the rare name."""
    rng = random.Random(0)
    bodies = ["".join(" ".join(rng.choices(WORDS, k=6)) + "\n" for _ in range(56)) for _ in range(100)]
    (root / ".git").mkdir()
    (root / ".gitignore").write_text("*.log\nbuild/\n")
    for number in range(count):
        folder = root / f"package_{number // 1000}" / f"module_{number // 20}"
        if number % 20 == 0:
            folder.mkdir(parents=True)
        rare = "def rare_name():\n" if number % 1000 == 7 else ""
        (folder / f"file_{number}.{('py', 'js', 'go', 'md')[number % 4]}").write_text(bodies[number % 100] + rare)


def milliseconds(function) -> float:
    start = time.perf_counter()
    function()
    return (time.perf_counter() - start) * 1000


def compare_searches(root: Path, count: int) -> None:
    make_tree(root, count)
    tools = {tool.name: tool for tool in searching_tools(Workspace(root))}
    for name, pattern, arguments in SEARCHES:
        ours = partial(tools[name], pattern)
        plain = partial(subprocess.run, ["rg", *arguments, "."], cwd=root, capture_output=True)
        # Taking turns spreads any other load over both, and the best round has the least of it.
        times = [(milliseconds(plain), milliseconds(ours)) for _ in range(ROUNDS)]
        rg, assay = (min(column) for column in zip(*times, strict=True))
        target = 1.3 * rg + 10
        print(
            f"{count:>7,} files  {name} {pattern:<15} rg {rg:5.0f} ms  assay {assay:5.0f} ms  "
            f"target {target:5.0f} ms {'met' if assay <= target else 'MISSED'}"
        )
    with mock.patch.dict(os.environ, PATH=""):
        for name, pattern in (("glob", "*.py"), ("grep", "rare_name")):
            elapsed = milliseconds(partial(tools[name], pattern))
            print(f"{count:>7,} files  {name} {pattern:<15} without rg {elapsed:.0f} ms")


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure_reading(root: Path, gigabytes: float) -> None:
    block = b"A line of a log, fifty characters with its ending\n" * 2000
    blocks = int(gigabytes * 2**30 / len(block))
    with open(root / "huge.log", "wb") as file:
        for _ in range(blocks):
            file.write(block)
    read_file = reading_tools(Workspace(root))[0]
    before = peak_megabytes()
    for label, arguments in [("head and tail", {}), ("last lines by offset", {"offset": blocks * 2000 - 10})]:
        elapsed = milliseconds(partial(read_file, "huge.log", **arguments))
        print(f"{gigabytes:g} GB file, {label}: {elapsed:.0f} ms, {peak_megabytes() - before:.1f} MB more at the peak")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--gigabytes", type=float, default=2)
    options = parser.parse_args()
    if not shutil.which("rg"):
        sys.exit("This benchmark compares with ripgrep. Install it first.")
    # First, because a process's peak memory only ever rises.
    if options.gigabytes:
        with tempfile.TemporaryDirectory() as folder:
            measure_reading(Path(folder), options.gigabytes)
    for count in options.files:
        with tempfile.TemporaryDirectory() as folder:
            compare_searches(Path(folder), count)


if __name__ == "__main__":
    main()
