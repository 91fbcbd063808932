"""The runs that the small-model search makes besides the checks themselves. Each is recorded for undo."""

import re
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from assay.checks.change import Change
from assay.checks.results import CheckFinished, CheckResult, CheckStarted
from assay.checks.run.targets import MAX_TARGETS, can_run_only
from assay.checks.suspects import Suspicion, measure_suspicion, neighbours, tests_around
from assay.coder.search.search import CANDIDATE_SLOWDOWN, Search, Standing
from assay.coder.small.injection import report_of
from assay.coder.small.observation import Observation, observe
from assay.coder.small.units import Unit
from assay.core.events import Emit
from assay.core.threads import in_thread
from assay.project.settings import Settings
from assay.toolchains.check import Check
from assay.toolchains.detection import choose_checks
from assay.wording import plural

# Also about what it costs to start a test runner for a few tests.
WORTH_NARROWING_SECONDS = 1.0
MIN_PROBE_SECONDS = 60
SIEVE_SECONDS = 15

# The last name in a test's id, before any parameters.
_TEST_FUNCTION = re.compile(r"\w+(?=[\[ ]|\Z)")


class Trials:
    def __init__(self, search: Search, emit: Emit) -> None:
        self._search = search
        self._emit = emit
        self._runner = search.checking.runner

    @property
    def seconds(self) -> float:
        """About how long it takes to find that a candidate is no good."""
        return WORTH_NARROWING_SECONDS if self._narrowed() else sum(r.seconds for r in self._search.best.results)

    @property
    def is_confined(self) -> bool:
        """Only in the sandbox does the search run more of the project's code than the user asked for."""
        return self._runner.workspace.shell.sandbox

    @property
    def temp(self) -> Path:
        return self._runner.workspace.shell.temp

    async def check(self) -> Standing | None:
        """Check the project as it stands, and leave it so. None if the failing tests, run first, all still fail."""
        search = self._search
        with search.impatient():
            if narrowed := self._narrowed():
                async with search.recorder.recording(self._emit):
                    if not (await self._runner.run_part(*narrowed, self._emit)).passed:
                        return None
            results = await search.checking.run_checks(self._emit)
        return Standing(search.attempts, await self._runner.tree(), results)

    async def suspicion(self) -> Suspicion:
        """How much each line is to blame for the failing tests of the best tree, at which the project must stand."""
        result = self._failing_tests()
        if result is None:
            return {}
        async with self._search.recorder.recording(self._emit):
            return await measure_suspicion(self._runner, result, result.failures)

    async def other_suites(self, settings: Settings) -> list[Check]:
        """The project's own tests, where the user named other checks in their place."""
        if not (settings.check and self.is_confined and self._search.start.results):
            return []
        detected = await in_thread(choose_checks, self._runner.workspace.root, (), settings.checks)
        return [check for check in detected if check.kind == "test" and check.command not in settings.check]

    async def newly_failing(self, checks: Sequence[Check]) -> list[str]:
        """The tests of these checks that fail in the project as it stands, and did not at the start."""
        async with self._search.recorder.recording(self._emit):
            tree, results = await self._runner.run(await self._runner.tree(), checks, self._emit)
            change = Change(await self._search.checking.base(), tree, checks, self._runner, self._emit)
            return [failure.id for result in results for failure in (await change.split(result)).new]

    async def run_with(self, replaced: Mapping[str, bytes]) -> None:
        """Run the failing tests and their neighbours on a copy of the best tree, in which some files are replaced."""
        if result := self._failing_tests():
            targets = tests_around(self._runner.workspace, result, result.failures)
            await self._run_on_copy(result, targets, self._emit, replaced)

    async def observe(self, unit: Unit, source: str) -> Observation:
        """What a Python function is given in the failing tests. Empty if the tests cannot be run that way."""
        result = self._failing_tests()
        if result is None or not self.is_confined:
            return Observation()
        targets = tests_around(self._runner.workspace, result, result.failures)
        run_with = partial(self._run_on_copy, result, targets, lambda event: None)
        return await observe(unit, source, result.failures, self.temp, run_with)

    async def sieve(self, unit: Unit, source: str, versions: Sequence[Sequence[str]]) -> list[bool]:
        """Whether each version of a Python function passes the failing tests and their neighbours, all in one run.

        The list ends where the time ran out, and is empty if the tests cannot be run that way.
        """
        result = self._failing_tests()
        if result is None or not self.is_confined:
            return []
        check, started = result.check, time.monotonic()
        failing = [failure.id for failure in result.failures if failure.is_test][:MAX_TARGETS]
        # Named again without its parameters, a failing test would no longer run first.
        plain = {test.partition("[")[0] for test in failing}
        targets = [*failing, *(test for test in neighbours(result, failing) if test not in plain)]
        if not can_run_only(self._runner.workspace, check, targets):
            targets = []
        order = {
            "versions": ["\n".join(lines) for lines in (unit.lines, *versions)],
            "tests": [name for test in failing for name in _TEST_FUNCTION.findall(test)[:1]],
            "suite_seconds": 1 + 2 * result.seconds,
            "total_seconds": SIEVE_SECONDS,
        }
        against = f"{plural(len(versions), 'guess')} for {unit.title}"
        self._emit(CheckStarted(check.name, check.command, against))
        # What the runner prints is a jumble of many runs, so its own result is not shown.
        run_with = partial(self._run_on_copy, result, targets, lambda event: None)
        report = await report_of("sieve.py", order, unit, source, self.temp, run_with)
        passes = [mark == ord("1") for mark in report[: len(versions)]]
        summary = f"{sum(passes)} passed, {passes.count(False)} failed" if passes else "could not share a run"
        self._emit(CheckFinished(check.name, check.command, any(passes), summary, time.monotonic() - started, against))
        return passes

    async def _run_on_copy(
        self, result: CheckResult, targets: Sequence[str], emit: Emit, replaced: Mapping[str, bytes]
    ) -> None:
        async with self._search.recorder.recording(self._emit):
            await self._runner.run_on_copy(
                self._search.best.tree,
                [result.check],
                emit,
                "the old code, to compare behaviour",
                replaced=replaced,
                targets=targets,
                patience=max(MIN_PROBE_SECONDS, CANDIDATE_SLOWDOWN * result.seconds),
            )

    def _failing_tests(self) -> CheckResult | None:
        return next((r for r in self._search.best.results if r.status == "failed" and r.failed), None)

    def _narrowed(self) -> tuple[Check, list[str]] | None:
        """The failing tests and their check, if nothing else fails and it saves time to run them alone."""
        results, result = self._search.best.results, self._failing_tests()
        if result is None or any(not other.ok and other is not result for other in results):
            return None
        tests = [failure.id for failure in result.failures if failure.is_test and not failure.is_suite]
        is_quick = sum(other.seconds for other in results) < WORTH_NARROWING_SECONDS
        if is_quick or len(tests) != len(result.failures) or len(tests) > MAX_TARGETS:
            return None
        return (result.check, tests) if can_run_only(self._runner.workspace, result.check, tests) else None
