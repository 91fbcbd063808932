"""Run a new failure again before anybody is blamed for it."""

from assay.checks.baseline import Split
from assay.checks.change import Change
from assay.checks.run.targets import MAX_TARGETS, WORTH_NARROWING_SECONDS, can_run_only
from assay.toolchains.check import Failure


async def confirm(change: Change, split: Split) -> tuple[Split, tuple[Failure, ...]]:
    """The check's split once its new failures are confirmed, and those that came and went.

    Only a second run of the whole check can clear a failure, since a test may fail only after another has run.
    """
    result, runner = split.result, change.runner
    check = result.check
    repeatable = _repeatable(split)
    ids = {failure.id for failure in repeatable}
    times_seen = sum(any(failure.id in ids for failure in failures) for failures in _runs_in_project(change, split))
    if repeatable and times_seen < 2:
        tests = [failure.id for failure in repeatable][:MAX_TARGETS]
        named = all(failure.is_test for failure in repeatable)
        if named and result.seconds >= WORTH_NARROWING_SECONDS and can_run_only(runner.workspace, check, tests):
            again = await runner.run_part(check, tests, change.emit)
            if any(failure.id in tests for failure in again.failures):
                return split, ()
        _, (result,) = await runner.run(change.final, [check], change.emit, again=True)
        split = await change.split(result)
    earlier = {failure.id: failure for failures in _runs_in_project(change, split) for failure in failures}
    if result.ok:
        return split, tuple(earlier.values())
    return split, tuple(failure for name, failure in earlier.items() if result.outcomes.get(name) == "passed")


async def confirm_on_copy(change: Change, split: Split) -> tuple[Split, tuple[Failure, ...]]:
    """As `confirm`, for when the project may have moved on. Nobody waits for it, so the whole check runs again."""
    if not _repeatable(split):
        return split, ()
    first, steps = split.result, change.with_build(split.result.check)
    watch = first.coverage.watched if first.coverage else None
    second = await change.runner.run_on_copy(change.final, steps, change.emit, "a copy", watch=watch, again=True)
    came_and_went = (failure for failure in first.failures if second.ok or second.outcomes.get(failure.id) == "passed")
    return await change.split(second), tuple(came_and_went)


def _repeatable(split: Split) -> list[Failure]:
    """A compiler or a linter says the same each time, and a time-out is too dear to repeat."""
    if split.result.check.kind != "test" or split.result.status != "failed":
        return []
    return [failure for failure in split.new if not failure.is_suite and (failure.is_test or not failure.path)]


def _runs_in_project(change: Change, split: Split) -> list[tuple[Failure, ...]]:
    """The failures of each run on the final tree since a command last could have changed the outcome."""
    runs = change.runner.cache.recent(change.final, split.result.check)
    # A run of some tests also fails if its target names none, which says nothing about any test.
    return [run.result.failures for run in runs if not run.targets or _names_tests(run.result.failures)]


def _names_tests(failures: tuple[Failure, ...]) -> bool:
    return all(failure.is_test and not failure.is_suite for failure in failures)
