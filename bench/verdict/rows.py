"""What the benchmarks of verdicts share: their settings, the rows that they keep, and how they state a turn's cost."""

import json
import os
import statistics
import tempfile
from contextlib import contextmanager
from pathlib import Path

SLOW_SUITE_SECONDS = 5


def add_options(parser):
    parser.add_argument("--set", action="append", default=[], metavar="NAME=JSON", help="a setting for the turns")
    parser.add_argument("--out", type=Path, help="keep the rows here, as JSON lines; those already there are reused")


def settings_of(args):
    pairs = (pair.split("=", 1) for pair in args.set)
    return {"allow_test_updates": True} | {name: json.loads(value) for name, value in pairs}


class Rows(list):
    """Each row is saved as it comes, so a run that was stopped can go on. `describe` gives the words to print."""

    def __init__(self, file, describe):
        super().__init__(map(json.loads, file.read_text().splitlines()) if file and file.exists() else ())
        self._file, self._describe = file, describe

    def keep(self, row):
        self.append(row)
        print(*self._describe(row), flush=True)
        if self._file:
            with self._file.open("a") as file:
                print(json.dumps(row), file=file)


@contextmanager
def fresh_state():
    """Assay sees none of the user's settings and saved state, and leaves none."""
    with tempfile.TemporaryDirectory() as state:
        os.environ["XDG_STATE_HOME"] = os.environ["XDG_CONFIG_HOME"] = state
        yield


def print_cost(label, rows):
    """Of the rows that were also timed by hand."""
    if ratios := sorted(row["turn_seconds"] / row["hand_seconds"] for row in rows if "hand_seconds" in row):
        spread = f"{ratios[0]:.2f}x to {ratios[-1]:.2f}x in {len(ratios)}"
        print(f"{label}: the median passing turn takes {statistics.median(ratios):.2f}x its checks by hand ({spread}).")
