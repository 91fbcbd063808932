"""Let the checks drive a search: keep what makes things better, roll back the rest, and check nothing twice."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from assay.checks.results import CheckResult
from assay.coder.hooks.checking import Checking
from assay.coder.hooks.recording import Recorder
from assay.coder.report import is_acceptable
from assay.core.events import Emit, Notice
from assay.core.threads import in_thread

# A sampled candidate may loop for ever, so it gets this multiple of the starting tree's time, and no less than this.
CANDIDATE_SLOWDOWN = 10
MIN_CANDIDATE_SECONDS = 5


@dataclass(frozen=True)
class Standing:
    """A tree and its results. Attempt 0 is the starting tree."""

    attempt: int
    tree: str
    results: Sequence[CheckResult]

    @property
    def score(self) -> tuple[int, int, int]:
        passed = sum(result.passed or 0 for result in self.results)
        failures = sum(len(result.failures) for result in self.results)
        return passed, sum(result.ok for result in self.results), -failures

    @property
    def passes(self) -> bool:
        return all(result.ok for result in self.results)

    def beats(self, other: "Standing") -> bool:
        """Fixing one test by breaking another is no gain, and nor is a check that no longer finishes."""
        failing = {failure.id for result in self.results for failure in result.failures}
        passed_before = {test for r in other.results for test, outcome in r.outcomes.items() if outcome == "passed"}
        stalled = {r.name for r in self.results if r.status not in ("passed", "failed")}
        stalled -= {r.name for r in other.results if r.status not in ("passed", "failed")}
        return self.score > other.score and not failing & passed_before and not stalled


class Search:
    start: Standing
    best: Standing

    def __init__(self, checking: Checking, recorder: Recorder, emit: Emit, allow_old_failures: bool) -> None:
        self.checking = checking
        self.recorder = recorder
        self._emit = emit
        self._allow_old_failures = allow_old_failures
        self._weighed: set[str] = set()
        self.attempts = 0
        self.solved = False

    async def begin(self) -> None:
        tree = (await self.checking.base()).tree
        self.start = self.best = Standing(0, tree, await self.checking.run_checks(self._emit))

    def impatient(self) -> AbstractContextManager[None]:
        limit = math.inf
        # A suite that could not start says nothing of how long it takes.
        if all(result.ran for result in self.start.results):
            usual = max((result.seconds for result in self.start.results), default=0)
            limit = max(MIN_CANDIDATE_SECONDS, CANDIDATE_SLOWDOWN * usual)
        return self.checking.runner.time_limit(limit)

    def restart(self) -> None:
        """A fresh context has heard no objection and read no file."""
        self.checking.forget_objections()
        self.checking.runner.workspace.files.seen.forget()

    async def weigh(self) -> Standing | None:
        """Judge the project as it stands, and roll it back unless it is the best so far. None if it is a repeat."""
        tree = await self._tree()
        standing = None
        if tree not in self._weighed:
            self._weighed.add(tree)
            standing = Standing(self.attempts, tree, await self.checking.run_checks(self._emit))
            if standing.score >= self.best.score or standing.passes:
                judgement = await self.checking.judge(self._emit)
                self.solved = is_acceptable(judgement, self._allow_old_failures)
                if self.solved or (standing.beats(self.best) and not judgement.suspect):
                    self.best = standing
        await self.go_to(self.best)
        return standing

    @property
    def is_steered(self) -> bool:
        """Whether something fails that has to pass, so that the checks can tell a good change from a harmless one."""
        return not (self.best.passes or self._allow_old_failures)

    async def is_at(self, standing: Standing) -> bool:
        return await self._tree() == standing.tree

    async def go_to(self, standing: Standing) -> None:
        if not await self.is_at(standing):
            restored = await self.recorder.roll_back(standing.tree, self._emit)
            for path, reason in restored.conflicts.items():
                self._emit(Notice(f"{path} was not rolled back: {reason}", warning=True))

    async def diff(self, standing: Standing) -> str:
        return await in_thread(self.checking.runner.workspace.snapshots.diff, self.start.tree, standing.tree)

    @property
    def kept(self) -> str:
        if not self.attempts:
            return ""
        if self.best.tree == self.start.tree:
            return (
                "the starting tree"
                if self.solved
                else f"the starting tree; none of {self.attempts} attempts was better"
            )
        return f"attempt {self.best.attempt}" + ("" if self.solved else f", the best of {self.attempts}")

    async def _tree(self) -> str:
        return await in_thread(self.checking.runner.workspace.snapshots.take)
