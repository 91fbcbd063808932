"""What undo adds to a command, beside git on the same tree, and how the verdict grows with the change.

Run: python bench/snapshots.py [FILES | CLONE ...]. A clone is copied first. It exits 1 if a later command adds more
than one `git status`, the first more than `git add -A`, or judging ten times the files takes over twelve times as long.
"""

import asyncio
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from assay import Coder
from assay.coder.hooks.recording import Recorder
from assay.testing import ScriptedModel, call
from assay.workspace.snapshots.journal import Journal
from assay.workspace.snapshots.snapshots import Snapshots
from assay.workspace.workspace import Workspace

FILES_PER_FOLDER = 20
COMMANDS = 9
CHANGED_FILES = (2_000, 20_000)
MOST_GROWTH = 12


def make_project(root, count):
    for number in range(count):
        folder = root / f"package{number // 1000}" / f"module{number // FILES_PER_FOLDER}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.py").write_text(f"def function_{number}(value):\n    return value + {number}\n" * 20)
    (root / ".gitignore").write_text("build/\ndist/\n*.log\n.env\n")


def cpu_seconds():
    used = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(one.ru_utime + one.ru_stime for one in used)


class Timer:
    def __init__(self):
        self.walls, self.cpus = [], []

    @contextmanager
    def __call__(self):
        wall, cpu = time.perf_counter(), cpu_seconds()
        yield
        self.walls.append(time.perf_counter() - wall)
        self.cpus.append(cpu_seconds() - cpu)

    @property
    def wall(self):
        return statistics.median(self.walls)

    def __str__(self):
        return f"{self.wall * 1000:,.0f} ({statistics.median(self.cpus) * 1000:,.0f})"


def git(root, *words):
    settings = ["-c", "user.name=Bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0"]
    subprocess.run(["git", *settings, *words], cwd=root, check=True, stdout=subprocess.DEVNULL)


async def measure_tree(name, root):
    add, first, status, later, end, undo = timers = [Timer() for _ in range(6)]
    files = sorted(path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    time.sleep(1.1)  # Both read a file again while its time is too recent to trust.
    git(root, "init", "-q")
    with add():
        git(root, "add", "-A")
    git(root, "commit", "-qm", "Start")
    workspace = Workspace(root)
    recorder = Recorder(workspace)
    recorder.begin_turn("Benchmark")
    for number in range(COMMANDS + 1):
        with later() if number else first():
            async with recorder.recording(outputs=True):
                files[len(files) * (number + 1) // (COMMANDS + 2)].write_text("changed")
        with status():
            git(root, "status", "--porcelain")
    with end():
        recorder.end_turn()
    with undo():
        restored = Journal(Snapshots(root, watch=False)).undo()
    assert len(restored.changes) == COMMANDS + 1
    print(f"| {name} | {len(files):,} | {' | '.join(map(str, timers))} |", flush=True)
    return first.wall <= add.wall and later.wall <= status.wall


def measure_verdict(root, count):
    """A whole turn in which one command rewrites every file of one folder."""
    (root / "src").mkdir(parents=True)
    for number in range(count):
        (root / f"src/file{number}.py").write_text(f"VALUE = {number}\n")
    rewrite = "import glob; [open(name, 'a').write('MORE = 1\\n') for name in glob.glob('src/*.py')]"
    model = ScriptedModel(call("bash", command=f'python3 -c "{rewrite}"'), "Done.")
    timer = Timer()
    with Coder(root, model, check=["true"]) as coder, timer():
        report = coder.run("Add a line to every file.")
    assert (report.verdict, len(report.changed)) == ("verified", count), report
    print(f"| {count:,} | {timer} |", flush=True)
    return timer.wall


def main(subjects):
    with tempfile.TemporaryDirectory() as scratch:
        base, met = Path(scratch).resolve(), []
        os.environ["XDG_STATE_HOME"] = str(base / "state")
        print("Milliseconds, with CPU time in brackets.\n")
        print("| Tree | Files | git add -A | First command | git status | Later command | End of turn | Undo |")
        print("|---" * 8 + "|")
        for number, subject in enumerate(subjects):
            root = base / f"tree{number}"
            if subject.isdigit():
                make_project(root, int(subject))
            else:
                shutil.copytree(subject, root, symlinks=True, ignore=shutil.ignore_patterns(".git"))
            met.append(asyncio.run(measure_tree("made up" if subject.isdigit() else Path(subject).name, root)))
        print("\n| Changed files | Turn |\n|---|---|")
        few, many = (measure_verdict(base / f"changed{count}", count) for count in CHANGED_FILES)
        print(f"\nTen times the files take {many / few:.1f} times as long.")
    return 0 if all(met) and many <= MOST_GROWTH * few else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["10000", "100000"]))
