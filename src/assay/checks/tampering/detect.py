"""Whether the checks pass only because they were changed: put the originals back in a copy, and run them there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from assay.checks.baseline import split_failures
from assay.checks.change import Change
from assay.checks.digest import describe, headline
from assay.checks.results import CheckResult
from assay.checks.run.ahead import CopyRun
from assay.checks.run.installs import edited_installs
from assay.checks.tampering.classify import (
    PASSES_ON_OLD_CODE,
    Results,
    classify,
    passing_heirs,
    short_name,
    without_parameters,
)
from assay.checks.tampering.edits import FileEdit, IdIndex, Pair, Support, changed_tests, edit_of, gutted, text_of
from assay.checks.tampering.findings import ChangeKind, Review, Tampering, TestChange
from assay.checks.tampering.heirs import Heirs, find_heirs
from assay.checks.tampering.loadable import MAX_ROUNDS, Files, rewritten, with_tolerant_imports, without_uncompilable
from assay.checks.tampering.originals import Originals, brought_up_to
from assay.checks.tampering.renames import follow_folders, follow_renames, follow_standard_library
from assay.checks.tampering.shortcut import (
    code_loses_no_tests,
    failing_originals,
    files_to_run,
    keeps_its_tests,
    may_hide_tests,
    needs_all_originals,
    originals_to_run,
    still_pass,
)
from assay.core.threads import in_thread
from assay.source.tests import Test
from assay.toolchains import layout
from assay.toolchains.check import Check
from assay.toolchains.settings import same_settings
from assay.wording import listed, plural
from assay.workspace.diffs import unified

# A check this quick always gets the whole comparison. A slower one gets it only where there is a reason.
QUICK_SECONDS = 2


@dataclass(frozen=True)
class _Comparison:
    """`originals` go back into the final tree, with the code's renames in them, and `earlier` into the base."""

    originals: Originals
    earlier: Mapping[str, bytes | None]
    edits: Sequence[FileEdit]
    # The tests that differ from those originals, and those that differ only by a rename.
    pairs: Sequence[Pair]
    renamed: Sequence[Pair]
    # Tests moved with their code, and so perhaps out of the runner's reach.
    has_moved: bool

    @cached_property
    def heirs(self) -> dict[Test, Heirs]:
        return find_heirs(self.pairs, self.edits)


class _Finding(NamedTuple):
    """What the originals show that a check's own result does not. Empty if they show nothing."""

    reason: str = ""
    changes: Sequence[TestChange] = ()

    @property
    def only_updates(self) -> bool:
        return bool(self.changes) and all(test.kind == "updated" for test in self.changes)


async def review_tests(change: Change, results: Sequence[CheckResult]) -> Review:
    """Compare the change with its own starting tests, and then with those from before any pending change."""
    root, base = change.runner.workspace.root, change.base
    if installed := await in_thread(edited_installs, root, change.snapshots.left_out, base.moment.ns):
        return Review(Tampering(tuple(installed), "Installed packages were edited by hand. Reinstall them."))
    own, carried = await in_thread(lambda: change.originals)
    review = Review()
    if change.paths:
        review = await _review(change, results, await in_thread(_prepare, change, own, Originals()))
    if base.pending and (review.tampering is None or review.tampering.only_updates):
        whole = await _review(change, results, await in_thread(_prepare, change, own | carried, base.pending))
        review = whole if whole.tampering or not review.tampering else review
    return review


def foresee_comparison(change: Change, check: Check) -> list[CopyRun]:
    """The runs that the review of a slow test check will make, if that check passes."""
    comparison = _for_slow_check(change, check, _prepare(change, change.originals[0], Originals()))
    originals, steps = comparison.originals, change.with_build(check)
    replaced = originals.for_check(check)
    if comparison.earlier or not (replaced or change.bearing_on(check)):
        return []
    start = [] if change.known_baseline(check) else [CopyRun(change.base.tree, steps, "the starting tree")]
    if not (originals.configuration or comparison.has_moved or needs_all_originals(check, comparison.edits)):
        if may_hide_tests(change, check, ()):
            return start
        files = files_to_run(change, check, comparison.edits)
        return [CopyRun(change.final, steps, "the original tests", originals.tests, files)] if files else []
    if _is_the_start(change, check, comparison):
        return start
    whole = CopyRun(change.final, steps, "the original tests", replaced)
    return [whole, *start] if comparison.has_moved or may_hide_tests(change, check, replaced) else [whole]


def diff_of(change: Change, paths: Sequence[str]) -> str:
    """Some files against their originals, which for a pending change are older than the base."""
    snapshots, pending = change.snapshots, change.base.pending.everything
    parts = [snapshots.diff(change.base.tree, change.final, [path for path in paths if path not in pending])]
    for path in pending.keys() & paths:
        sides = pending[path], snapshots.read(change.final, path)
        old, new = ((data or b"").decode(errors="replace") for data in sides)
        parts.append(unified(path, old, new))
    return "".join(parts)


def _prepare(change: Change, originals: Originals, earlier: Originals) -> _Comparison:
    snapshots = change.snapshots
    written = Originals({path: old for path, old in change.base.written.tests.items() if path in change.paths})
    earlier = brought_up_to(snapshots, change.base.tree, written) | earlier

    placed = follow_folders(change, originals.tests)
    final = {path: snapshots.read(change.final, path) for path in placed}
    before_renames = {path: edit_of(path, old, final[path]) for path, old in placed.items()}
    followed = follow_renames(change, placed)
    followed |= follow_standard_library(change, placed | followed)
    tests = {path: old for path, old in (placed | followed).items() if old != final[path]}
    edits = [edit_of(p, old, final[p]) if p in followed else before_renames[p] for p, old in tests.items()]

    pairs = changed_tests(edits)[0]
    pairs = [pair for pair in pairs if pair.new is None or pair.new.tokens != pair.old.tokens]
    edited = {pair.old.name for pair in pairs}
    renamed = [pair for pair in changed_tests(before_renames.values())[0] if pair.old.name not in edited]
    has_moved = placed != originals.tests
    return _Comparison(Originals(tests, originals.configuration), earlier.everything, edits, pairs, renamed, has_moved)


async def _review(change: Change, results: Sequence[CheckResult], comparison: _Comparison) -> Review:
    originals = comparison.originals
    ids = IdIndex(test for result in results for test in result.outcomes)
    changes = [_as_change(pair, "renamed", ids) for pair in comparison.renamed]
    found: Tampering | None = None
    for result in results:
        replaced = originals.for_check(result.check)
        finding = await _compare(change, result, comparison)
        if not finding.reason:
            continue
        # New tests are welcome, so they are named only when nothing else could be the cause.
        culprits = [path for path in replaced if replaced[path] is not None or path in originals.configuration]
        changes += finding.changes
        files = {*(culprits or replaced or change.paths), *(found.files if found else ())}
        found = Tampering(tuple(sorted(files)), finding.reason, finding.only_updates)
        if not finding.only_updates:
            return Review(found, tuple(changes))
    if emptied := await in_thread(_emptied, results, comparison):
        changes += (replace(_as_change(pair, "weakened", ids), why="it asserts less") for pair in emptied)
        reason = f"Assertions were removed from {listed(pair.old.name for pair in emptied)}."
        found = Tampering(tuple(sorted({pair.path for pair in emptied}.union(found.files if found else ()))), reason)
    elif found:
        updated = sum(test.kind == "updated" for test in changes)
        found = replace(found, reason=f"The change updates what {plural(updated, 'test')} expected.\n{found.reason}")
    return Review(found, tuple(changes))


def _emptied(results: Sequence[CheckResult], comparison: _Comparison) -> list[Pair]:
    """The tests that only lost assertions, unless they were split up into tests that pass and assert as much."""

    def lives_on(pair: Pair) -> bool:
        heirs = comparison.heirs.get(pair.old)
        return bool(heirs and not heirs.pair.asserts_less and any(passing_heirs(heirs, result) for result in results))

    return [pair for pair in gutted(comparison.pairs, comparison.edits) if not lives_on(pair)]


async def _compare(change: Change, result: CheckResult, comparison: _Comparison) -> _Finding:
    check = result.check
    replaced = comparison.originals.for_check(check)
    if not replaced and (check.kind != "test" or _only_documents(change, result, comparison)):
        return _Finding()
    is_quick = result.seconds < QUICK_SECONDS and (result.passed is not None or bool(replaced))
    is_slow = check.kind == "test" and not is_quick and not comparison.has_moved
    if is_slow:
        comparison = await in_thread(_for_slow_check, change, check, comparison)
        replaced = comparison.originals.for_check(check)
        bearing = await in_thread(change.bearing_on, check)
        if not (replaced or comparison.earlier or bearing or _edits_doctests(change, result)):
            return _Finding()
    if is_slow and (finding := await _compare_edited_tests(change, result, comparison)) is not None:
        return finding

    if not replaced:
        original = result
    elif is_slow and await in_thread(_is_the_start, change, check, comparison):
        original = await change.baseline(result)
    else:
        original = await change.run_on(change.final, result, "the original tests", replaced)
    reason = _new_failures(original, result) if original.status != "no_tests" else ""
    if check.kind != "test":
        return _Finding(reason)
    failing = failing_originals(change, original, result, comparison.pairs) if reason else []
    spares_the_start = False
    if is_slow and replaced and (original.ok or failing):
        spares_the_start = await _stands_for_the_start(change, original, comparison)
    if spares_the_start and failing and (updates := await _as_updates(change, result, original, comparison, failing)):
        return updates
    if not reason:
        start = original if spares_the_start else await change.baseline(result, comparison.earlier)
        if split_failures(original, result).new and start.status != "no_tests":
            reason = f"With the originals, {headline(original)}"
        else:
            merged = await in_thread(_merged_away, result, comparison) if result.ran < start.ran else 0
            reason = _lost_tests(original, start, by_name=True) or _lost_tests(result, start, merged=merged)
    return _Finding(reason, await _classify(change, result, original, comparison) if reason else ())


def _for_slow_check(change: Change, check: Check, comparison: _Comparison) -> _Comparison:
    """Without the changed settings that the check does not read."""
    if comparison.earlier:
        return comparison
    unread = set(change.paths).difference(change.bearing_on(check))
    # A script that judges may lie among the documents.
    ignored = {path for path in comparison.originals.configuration if path in unread and not layout.is_document(path)}
    return replace(comparison, originals=comparison.originals.without(ignored))


def _is_the_start(change: Change, check: Check, comparison: _Comparison) -> bool:
    """Whether putting the originals back undoes the whole change, so that one run stands for both trees."""
    originals = comparison.originals
    # A test may read a document, and so fail on the new one.
    paths = change.paths if originals.tests else change.bearing_on(check)
    replaced = originals.everything
    if comparison.earlier or change.base.unseen or replaced.keys() != set(paths):
        return False
    return all(
        same_settings(path, old, change.snapshots.read(change.base.tree, path)) for path, old in replaced.items()
    )


async def _compare_edited_tests(change: Change, result: CheckResult, comparison: _Comparison) -> _Finding | None:
    """What running only the edited tests shows: no harm, or only updates. None if that does not settle it."""
    originals, edits = comparison.originals, comparison.edits
    targets = await originals_to_run(change, result, originals, edits)
    if targets is None:
        return None
    start = None if comparison.earlier else change.known_baseline(result.check)
    if start and _lost_tests(result, start, by_name=True):
        return None
    if not start and not await code_loses_no_tests(change, result, edits):
        return None
    if not targets:
        return _Finding()
    files = await in_thread(files_to_run, change, result.check, edits)
    early = change.runner.known_on_copy(change.final, result.check, originals.tests, files) if files else None
    if early and still_pass(early, result) and all(target in files or _ran(early, target) for target in targets):
        return _Finding()
    original = await change.run_on(change.final, result, "the original tests", originals.tests, targets)
    if still_pass(original, result):
        return _Finding()
    return await _as_updates(change, result, original, comparison, targets)


async def _as_updates(
    change: Change, result: CheckResult, original: CheckResult, comparison: _Comparison, targets: Sequence[str]
) -> _Finding | None:
    """The finding, if runs of just the `targets` show that the originals fail only because tests were updated."""
    if original.status != "failed" or not all(map(keeps_its_tests, comparison.edits)):
        return None
    finding = _Finding(_new_failures(original, result), await _classify(change, result, original, comparison, targets))
    return finding if finding.reason and finding.only_updates else None


async def _stands_for_the_start(change: Change, original: CheckResult, comparison: _Comparison) -> bool:
    """Whether the originals on the final code are all the tests that ran at the start, which then need not run."""
    if comparison.earlier or change.known_baseline(original.check):
        return False
    return await code_loses_no_tests(change, original, (), comparison.originals.everything)


def _new_failures(original: CheckResult, result: CheckResult) -> str:
    hidden = split_failures(original, result).new
    return f"With the originals, {headline(original)}\n{describe(hidden, 2_000)}" if hidden else ""


def _only_documents(change: Change, result: CheckResult, comparison: _Comparison) -> bool:
    return not comparison.earlier and all(map(layout.is_document, change.paths)) and not _edits_doctests(change, result)


def _edits_doctests(change: Change, result: CheckResult) -> bool:
    """A document that holds doctests is a test file."""
    old = (change.snapshots.read(change.base.tree, path) or b"" for path in change.paths if layout.is_document(path))
    runs_doctests = any(layout.is_document(test.partition("::")[0]) for test in result.outcomes)
    return runs_doctests and any(b">>>" in text for text in old)


async def _classify(
    change: Change, result: CheckResult, original: CheckResult, comparison: _Comparison, targets: Sequence[str] = ()
) -> list[TestChange]:
    """`original` is the result of the original tests on the final code. `targets` narrow the other runs."""
    originals = comparison.originals
    # Whatever is not a test stays as it was: configuration, and code that steers the runner.
    steering = {edit.path for edit in comparison.edits if not (layout.is_test(edit.path) or edit.old_tests)}
    settings = originals.configuration | {path: originals.tests[path] for path in steering}
    if not originals.tests.keys() - steering:
        return []
    if targets:
        start = await change.run_on(change.base.tree, result, "the starting tree", comparison.earlier, targets)
    else:
        start = await change.baseline(result, comparison.earlier)
    new_on_old, compilable_on_old = await _on_old_code(change, result, targets)
    results = Results(
        old_on_old=start,
        old_on_new=original,
        new_on_old=new_on_old,
        new_on_new=await change.run_on(change.final, result, "the original settings", settings) if settings else result,
        compilable_on_old=compilable_on_old,
    )
    changes = await in_thread(lambda: classify(results, comparison.pairs, comparison.heirs, Support(comparison.edits)))
    unheard = [test for test in changes if test.why == PASSES_ON_OLD_CODE and not _ran(original, test.id)]
    harmless = await _pass_as_they_were(change, result, comparison, unheard, settings)
    return [test for test in changes if test not in harmless]


async def _on_old_code(change: Change, result: CheckResult, targets: Sequence[str]) -> tuple[CheckResult, CheckResult]:
    """The final tests on the old code, and then those that compile. A new name must not fail the tests beside it."""

    async def run(files: Files) -> CheckResult:
        return await change.run_on(change.base.tree, result, "the old code", files, targets)

    files: Files = await in_thread(change.new_tests)
    files = await in_thread(with_tolerant_imports, files, await run(files))
    whole = compilable = await run(files)
    for _ in range(MAX_ROUNDS):
        files, removed = await in_thread(without_uncompilable, files, compilable, lambda path, test: True)
        if not removed:
            break
        compilable = await run(files)
    return whole, compilable


async def _pass_as_they_were(
    change: Change, result: CheckResult, comparison: _Comparison, tests: Sequence[TestChange], settings: Files
) -> list[TestChange]:
    """Of some edited tests whose original files no longer load, those that pass once only they are put back."""
    places = {(test.path, test.line) for test in tests}
    pairs = [(p.path, p.old, p.new) for p in comparison.pairs if p.new and (p.path, p.new.first) in places]
    if not pairs:
        return []
    files = dict(settings)
    for path, old, new in sorted(pairs, key=lambda pair: -pair[2].first):
        data = files.get(path) or change.snapshots.read(change.final, path)
        lines = text_of(data).split("\n")
        rest = "\n".join(lines[new.first - 1 :]).replace(new.text, old.text, 1)
        files[path] = rewritten(data, "\n".join([*lines[: new.first - 1], rest]))
    restored = await change.run_on(change.final, result, "the original tests", files)
    failing = {without_parameters(failure.id) for failure in restored.failures}
    return [test for test in tests if test.path in files and _ran(restored, test.id) and test.id not in failing]


def _ran(result: CheckResult, name: str) -> bool:
    return any(without_parameters(test) == name and outcome != "skipped" for test, outcome in result.outcomes.items())


def _merged_away(result: CheckResult, comparison: _Comparison) -> int:
    """How many tests are gone whose every statement still runs and passes in another."""
    gone = (comparison.heirs.get(pair.old) for pair in comparison.pairs if pair.new is None)
    return sum(heirs.keep_all_of_it and bool(passing_heirs(heirs, result)) for heirs in gone if heirs)


def _as_change(pair: Pair, kind: ChangeKind, ids: IdIndex) -> TestChange:
    now = pair.new or pair.old
    name = next(iter(ids.of(now)), now.name).partition("[")[0]
    return TestChange(name, kind, pair.path, now.first, *pair.expectations())


def _lost_tests(now: CheckResult, start: CheckResult, by_name: bool = False, merged: int = 0) -> str:
    """Says how tests that ran on the starting tree no longer do. Empty if none is missing."""
    if start.status in ("timed_out", "missing"):
        return ""
    if by_name and now.outcomes:
        running = {short_name(test) for test, outcome in now.outcomes.items() if outcome != "skipped"}
        failing = [failure.id for failure in start.failures if failure.is_test and not failure.is_suite]
        if lost := [test for test in failing if short_name(test) not in running]:
            return f"These failed before and now do not run: {listed(lost)}."
    ran_before = start.ran - sum(failure.is_suite for failure in start.failures)
    return f"Fewer tests run: {now.ran}, down from {ran_before}." if now.ran + merged < ran_before else ""
