"""The one cache of check results: every run, by tree and check."""

import time
from dataclasses import dataclass
from typing import NamedTuple

from assay.checks.results import CheckResult
from assay.toolchains.check import Check

MAX_KEYS = 256
MAX_RUNS_PER_KEY = 16


class Moment(NamedTuple):
    """`generation` counts the changes that no tree shows, such as an install."""

    generation: int
    ns: int


@dataclass(frozen=True)
class Run:
    """`targets` is empty for a run of the whole check."""

    result: CheckResult
    at: Moment
    on_copy: bool = False
    targets: tuple[str, ...] = ()


class ResultCache:
    """Runs are only ever added. Each question picks those that still answer it."""

    def __init__(self) -> None:
        self._runs: dict[tuple[str, Check], list[Run]] = {}
        self._same_as: dict[str, str] = {}
        self._generation = 0
        self._failures_expired_ns = 0

    def now(self) -> Moment:
        return Moment(self._generation, time.time_ns())

    def add(self, tree: str, result: CheckResult, on_copy: bool = False, targets: tuple[str, ...] = ()) -> None:
        key = self._key(tree, result.check)
        runs = self._runs[key] = self._runs.pop(key, [])
        runs.append(Run(result, self.now(), on_copy, targets))
        del runs[1 : 1 - MAX_RUNS_PER_KEY]  # The first may be a baseline.
        if len(self._runs) > MAX_KEYS:
            del self._runs[next(iter(self._runs))]

    def alias(self, tree: str, original: str) -> None:
        """Record that `tree` is `original` plus what a check left behind, so that the two share their results."""
        original = self._same_as.get(original, original)
        if tree != original:
            self._same_as[tree] = original

    def original(self, tree: str) -> str:
        """The tree without what checks left behind."""
        return self._same_as.get(tree, tree)

    def is_same(self, tree: str, other: str) -> bool:
        return self._same_as.get(tree, tree) == self._same_as.get(other, other)

    def expire_all(self) -> None:
        """For after a change that no tree shows."""
        self._generation += 1

    def expire_failures(self) -> None:
        """For after a command, which may have fixed something that no tree shows, such as a missing program."""
        self._failures_expired_ns = time.time_ns()

    def runs(self, tree: str, check: Check) -> list[Run]:
        """The runs since the last change that no tree shows, oldest first."""
        return [run for run in self._runs.get(self._key(tree, check), ()) if run.at.generation == self._generation]

    def in_project(self, tree: str, check: Check) -> CheckResult | None:
        """The result of the whole check in the project itself, if it need not run again."""
        whole = [run for run in self.runs(tree, check) if not run.on_copy and not run.targets]
        if whole and (whole[-1].result.ok or whole[-1].at.ns > self._failures_expired_ns):
            return whole[-1].result
        return None

    def recent(self, tree: str, check: Check) -> list[Run]:
        """The runs in the project itself, whole or partial, since failures last expired."""
        return [run for run in self.runs(tree, check) if not run.on_copy and run.at.ns > self._failures_expired_ns]

    def on_copy(self, tree: str, check: Check, targets: tuple[str, ...] = ()) -> CheckResult | None:
        same = [run.result for run in self.runs(tree, check) if run.on_copy and run.targets == targets]
        return same[-1] if same else None

    def passed_on_a_copy(self, check: Check) -> bool:
        """Whether the whole check has passed on a copy of any tree, which shows that it can run in one."""
        runs = (run for (_, own), runs in self._runs.items() if own == check for run in runs)
        return any(run.on_copy and not run.targets and run.result.ok for run in runs)

    def seen_failing(self, tree: str, check: Check) -> CheckResult | None:
        """The last failure in the project itself, of a whole run or a partial one, unless a whole run passed since."""
        for run in reversed(self.runs(tree, check)):
            result = run.result
            if run.on_copy or (run.targets and not result.failed):
                continue
            return None if result.ok or (check.optional and result.status == "no_tests") else result
        return None

    def has_failures(self) -> bool:
        return any(self.seen_failing(tree, check) for tree, check in self._runs)

    def since(self, moment: Moment, tree: str, check: Check) -> list[Run]:
        """The whole runs that show how a tree did at a moment or later, oldest first."""
        return [
            run
            for run in self._runs.get(self._key(tree, check), ())
            if not run.targets and run.at.generation >= moment.generation and (run.result.ok or run.at.ns >= moment.ns)
        ]

    def _key(self, tree: str, check: Check) -> tuple[str, Check]:
        return self._same_as.get(tree, tree), check
