"""Judge a change by Assay's own runs of the checks. It knows no turn and no model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from assay.checks.baseline import Split, split_failures
from assay.checks.change import MIN_PATIENCE_SECONDS, Base, Change
from assay.checks.evidence.evidence import Requirement
from assay.checks.evidence.gather import gather_evidence, lines_to_watch
from assay.checks.results import CheckResult
from assay.checks.run.freshness import stale_build
from assay.checks.run.reach import reached_tests
from assay.checks.run.runner import CheckRunner
from assay.checks.run.targets import can_run_only
from assay.checks.tampering.detect import review_tests
from assay.checks.tampering.edits import IdIndex, changed_tests, edit_of
from assay.checks.tampering.findings import Review
from assay.checks.verdict.decide import Facts, judgement_of
from assay.checks.verdict.flaky import confirm, confirm_on_copy
from assay.checks.verdict.foresee import start_ahead
from assay.checks.verdict.judgement import NO_CHECK, Judgement
from assay.core.events import Emit
from assay.core.threads import in_thread
from assay.toolchains import layout
from assay.toolchains.check import Check, Failure
from assay.toolchains.scope import covers, had_tests
from assay.wording import listed, plural

SLOW_SECONDS = 30


@dataclass(frozen=True)
class Rules:
    # Run the checks even if nothing changed.
    required: bool = False
    allow_test_changes: bool = False
    allow_test_updates: bool = False
    # Of a check that was slow last time, run only the tests that the change can reach.
    defer_slow: bool = False
    # Leave the project alone, since it may no longer stand at the final tree.
    on_copy: bool = False
    # The evidence that the change must have, and the time for trying mutants of it.
    require: Requirement | None = None
    mutant_seconds: float = 0


DEFAULT_RULES = Rules()


async def judge(
    base: Base,
    final: str,
    checks: Sequence[Check],
    runner: CheckRunner,
    rules: Rules = DEFAULT_RULES,
    emit: Emit = lambda event: None,
) -> Judgement:
    """The verdict on the change from `base` to `final`, which is the project as it stands."""
    change = Change(base, final, checks, runner, emit)
    if not await in_thread(lambda: change.paths) and not rules.required:
        return recall(change).requiring(rules.require)

    deferred = [check for check in checks if rules.defer_slow and _is_slow(change, check)]
    change, results = await _run(change, [check for check in checks if check not in deferred], rules)
    dropped = {result.check: why for result in results if (why := await _why_it_does_not_count(change, result))}

    splits: list[Split] = []
    flaky: list[Failure] = []
    for result in results:
        if result.check not in dropped:
            split = await change.split(result)
            if change.paths:
                split, came_and_went = await (confirm_on_copy if rules.on_copy else confirm)(change, split)
                flaky += came_and_went
            splits.append(split)
    whole = [split.result for split in splits]
    partial = [part for check in deferred if (part := await _run_reached_tests(change, check))]

    # A new failure is verdict enough, so it spares the comparison with the original tests.
    compare = not rules.allow_test_changes and not any(split.new for split in splits + partial)
    review = await review_tests(change, [r for r in whole if r.check not in base.new_checks]) if compare else Review()
    tampering = review.tampering
    if tampering and tampering.only_updates and rules.allow_test_updates:
        tampering = None

    is_compared = compare and not deferred and all(map(_ran_its_tests, whole))

    evidence = None
    if change.paths and all(split.result.ok or (split.result.ran and not split.new) for split in splits + partial):
        evidence = await gather_evidence(change, whole, rules.mutant_seconds, is_deferred=bool(deferred))
    # Either may have run the base, and so shown what was fixed.
    splits = [change.known_split(split.result) if split.result.ok else split for split in splits]
    facts = Facts(
        change.final,
        change.paths,
        tuple([await in_thread(_with_own_failures, change, split) for split in splits + partial]),
        tampering,
        tests_cleared=rules.allow_test_changes or (is_compared and not tampering),
        gaps=tuple(_gaps(change, whole, deferred, partial)),
        notes=(*dropped.values(), *(result.setup for result in whole if result.setup)),
        test_changes=review.test_changes,
        flaky=tuple(flaky),
        deferred=tuple(deferred),
        evidence=evidence,
    )
    return judgement_of(facts).requiring(rules.require)


def recall(change: Change, why_not_run: str = "") -> Judgement:
    """The verdict from what is known already. That is never a pass, which needs the comparisons that `judge` makes."""
    failing = _seen_failing(change, change.checks)
    if change.paths:
        splits = tuple(map(change.known_split, failing))
    else:
        splits = tuple(Split(result, old=result.failures) for result in failing)
    return judgement_of(Facts(change.final, change.paths, splits, gaps=(why_not_run,) if why_not_run else ()))


def _ran_its_tests(result: CheckResult) -> bool:
    """Tests that did not load or did not finish fail alike in both versions, which clears neither."""
    if result.ok or result.check.kind != "test":
        return True
    return result.status == "failed" and all(failure.is_test and not failure.is_suite for failure in result.failures)


def _seen_failing(change: Change, checks: Sequence[Check]) -> list[CheckResult]:
    seen = (change.runner.cache.seen_failing(change.final, check) for check in checks)
    return [result for result in seen if result and not result.is_absent_linter]


def _is_slow(change: Change, check: Check) -> bool:
    return change.runner.durations.of(check) > SLOW_SECONDS and not change.runner.known(change.final, check)


async def _run(change: Change, checks: Sequence[Check], rules: Rules) -> tuple[Change, list[CheckResult]]:
    """The checks' results, and the change as they left it."""
    runner, watch = change.runner, await lines_to_watch(change)
    if not rules.on_copy:
        ahead = start_ahead(change, checks, compare=not rules.allow_test_changes)
        try:
            tree, results = await runner.run(change.final, checks, change.emit, watch=watch)
            if ahead:
                # The old code may never end. After a failure, only the starting tree is still of use.
                patience = max(MIN_PATIENCE_SECONDS, 3 * sum(result.seconds for result in results))
                passed = all(result.ok or result.setup for result in results)
                await ahead.wait(change.emit, patience, None if passed else ["the starting tree"])
        finally:
            if ahead:
                await ahead.stop()
        return replace(change, final=tree), results
    results = []
    for check in checks:
        known, steps = runner.known(change.final, check), change.with_build(check)
        lines = watch if check.kind == "test" else None
        results.append(known or await runner.run_on_copy(change.final, steps, change.emit, "a copy", watch=lines))
    return change, results


async def _run_reached_tests(change: Change, check: Check) -> Split | None:
    """What can be said at once about a slow check: a failure that was seen, or how the nearest tests do."""
    runner, snapshots = change.runner, change.snapshots
    if seen := runner.cache.seen_failing(change.final, check):
        return change.known_split(seen)
    if check.kind != "test":
        return None
    files = [path for path in await in_thread(snapshots.files, change.final) if covers(check, path)]
    reached = await in_thread(reached_tests, change.paths, files, lambda path: snapshots.read(change.final, path))
    targets = {path: check.relative(path, change.snapshots.root) for path in reached}
    if not can_run_only(runner.workspace, check, list(targets.values())):
        return None
    with runner.time_limit(SLOW_SECONDS):
        result = await runner.run_part(check, list(targets.values()), change.emit)
        if not result.failed:
            return Split(result) if result.ok else None
        old = [target for path, target in targets.items() if snapshots.read(change.base.tree, path) is not None]
        start = await change.run_on(change.base.tree, result, "the starting tree", targets=old) if old else None
    return split_failures(result, start)


def _gaps(
    change: Change, results: Sequence[CheckResult], deferred: Sequence[Check], partial: Sequence[Split]
) -> list[str]:
    """Why these results, even if they all pass, would not verify the change."""
    if deferred:
        commands = listed(f"`{check.command}`" for check in deferred)
        ran = sum(split.result.ran for split in partial)
        so_far = f"Only the {plural(ran, 'test')} nearest to the change ran. " if ran else ""
        return [f"{so_far}{commands} took over {SLOW_SECONDS} s last time; /check runs it in full."]
    if not results:
        return ["No other check is known." if change.checks else NO_CHECK]
    counted = [result.check for result in results]
    if stale := stale_build(change.snapshots.root, change.snapshots.left_out, change.paths, counted):
        return [stale]
    sources = (path for path in change.paths if layout.is_code(path) and not layout.is_document(path))
    uncovered = [
        path
        for path in sources
        if not (layout.in_test_folder(path) and not layout.is_test_file(path))
        and not any(covers(result.check, path) for result in results)
    ]
    if uncovered:
        return [
            f"No check builds or runs {listed(uncovered, 3)}. Name one with --check, or under [checks] in assay.toml."
        ]
    return []


def _with_own_failures(change: Change, split: Split) -> Split:
    """Mark the new failures that are in tests which this change, or this conversation, added."""
    failing = {failure.id: failure for failure in split.new if failure.is_test}
    written, read = change.base.written.tests, change.snapshots.read
    paths = {failure.path for failure in failing.values()}.intersection([*change.paths, *written])
    edits = [
        edit_of(p, written[p] if p in written else read(change.base.tree, p), read(change.final, p)) for p in paths
    ]
    index = IdIndex(failing)
    own = {test_id for test in changed_tests(edits)[1] for test_id in index.of(test)}
    return split._replace(own=tuple(failure for name, failure in failing.items() if name in own))


async def _why_it_does_not_count(change: Change, result: CheckResult) -> str:
    """Some checks are only Assay's guess, and the project is not held to one that it never had or cannot run."""
    check, base = result.check, change.base
    if result.ok:
        return ""
    if result.is_absent_linter:
        # Only a change to the installed packages could have taken it away.
        is_untouched = change.runner.cache.now().generation == base.moment.generation or check in base.new_checks
        if is_untouched or (await change.baseline(result)).status == "missing":
            return f"`{result.command}` is not installed, so it did not run."
    elif result.setup and check.detected and (check.kind == "lint" or _is_elsewhere(change, check)):
        if (await change.split(result)).is_setup_problem:
            return f"`{result.command}` could not run. {result.setup}"
    elif check.kind == "lint" and check.optional:
        if not (await change.split(result)).new:
            return f"`{result.command}`, which the project does not ask for, has only old complaints."
    elif await _never_had_tests(change, result):
        return f"`{result.command}` found no tests."
    return ""


def _is_elsewhere(change: Change, check: Check) -> bool:
    """Whether it belongs to a project inside this one, which the change does not touch."""
    is_nested = any(len(other.folder) < len(check.folder) for other in change.checks) and not check.is_outside
    return is_nested and not any(map(check.contains, change.paths))


async def _never_had_tests(change: Change, result: CheckResult) -> bool:
    if not result.check.optional or result.status != "no_tests" or result.skipped:
        return False
    if result.check in change.base.new_checks:
        return True
    start = await change.baseline(result)
    # A starting tree that did not compile cannot say, so there it is the files that tell.
    return start.status == "no_tests" or (not start.ran and not await in_thread(_had_tests, change, result.check))


def _had_tests(change: Change, check: Check) -> bool:
    snapshots, start = change.snapshots, change.base.tree
    return had_tests(check, snapshots.files(start), lambda path: snapshots.read(start, path))
