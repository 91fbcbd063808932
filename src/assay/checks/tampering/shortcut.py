"""Clear a change without running a slow suite again: by reading the edits, and running only the tests they touch.

Nothing here accuses a change. Where it cannot clear one, the whole comparison has to be made.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence

from assay.checks.change import Change
from assay.checks.results import CheckResult
from assay.checks.run.reach import importers
from assay.checks.run.targets import can_run_only
from assay.checks.tampering.classify import short_name, without_parameters
from assay.checks.tampering.edits import FileEdit, IdIndex, Pair, changed_tests, edit_of
from assay.checks.tampering.originals import Originals
from assay.core.threads import in_thread
from assay.source.tests import Test
from assay.source.tokens import same_code
from assay.toolchains import layout
from assay.toolchains.check import Check
from assay.toolchains.scope import covers, may_hold_tests
from assay.toolchains.settings import holds_settings

MAX_TARGETS = 300

_EXITS = re.compile(r"(?i)exit\b")
_OWN_VERSION = re.compile(r'\s*"?version"?\s*[=:]\s*"[\w.+-]+",?')
_INCLUDES_TESTS = re.compile(r"\b(mod|cfg)\b")


async def originals_to_run(
    change: Change, result: CheckResult, originals: Originals, edits: Sequence[FileEdit]
) -> list[str] | None:
    """The tests or files whose originals have to run on the final code, or None if that is all of them."""
    if originals.configuration:
        return None
    targets = await in_thread(_edited_tests, change, result.check, result.outcomes, edits)
    return targets if not targets or _can_run_only(change, result, targets) else None


def files_to_run(change: Change, check: Check, edits: Sequence[FileEdit]) -> list[str]:
    """Targets that take in those of `originals_to_run`, and that can be chosen before the tests' ids are known."""
    files = _edited_tests(change, check, (), edits) or []
    return files if len(files) <= MAX_TARGETS and can_run_only(change.runner.workspace, check, files) else []


def still_pass(original: CheckResult, result: CheckResult) -> bool:
    """Whether some originals pass on the final code, and all still run among the final tests."""
    return original.ok and original.skipped <= result.skipped and _ran(original) <= _ran(result)


def failing_originals(change: Change, original: CheckResult, result: CheckResult, edited: Sequence[Pair]) -> list[str]:
    """Targets for the tests that fail in a run of all the originals, if nothing else is amiss with it."""
    if original.status != "failed" or not _ran(original) <= _ran(result):
        return []
    if any(failure.is_suite or not failure.is_test for failure in original.failures):
        return []
    index = IdIndex(original.outcomes)
    if not all(index.of(pair.old) for pair in edited):  # The runner may have stopped at the first failure.
        return []
    targets = list(dict.fromkeys(without_parameters(failure.id) for failure in original.failures))
    return targets if _can_run_only(change, result, targets) else []


def keeps_its_tests(edit: FileEdit) -> bool:
    """Whether every test is still in the file under its name, so that one target fits both versions."""
    return {test.name for test in edit.old_tests} <= {test.name for test in edit.new_tests}


async def code_loses_no_tests(
    change: Change, result: CheckResult, edits: Sequence[FileEdit], put_back: Container[str] = ()
) -> bool:
    """Whether the rest of the change has left every test running: it could exit early, skip one or hide one.

    `put_back` names the changed files that were as at the start when `result` was taken.
    """
    if result.passed is None:
        return not await in_thread(_adds_an_exit, change)
    if await in_thread(may_hide_tests, change, result.check, put_back):
        return False
    if not result.skipped or await in_thread(_only_edits_tests, change, result.check, edits):
        return True
    if await in_thread(_only_edits_comments, change, result.check):
        return True
    skipped = [test for test, outcome in result.outcomes.items() if outcome == "skipped"]
    if not skipped:  # The runner counts them, and does not say which they are.
        return False
    index = IdIndex(skipped)
    _, added = await in_thread(changed_tests, edits)
    new = {test_id for test in added for test_id in index.of(test)}
    skipped = [test for test in skipped if test not in new]
    if skipped and not put_back:
        known = await in_thread(_known_to_be_skipped, change, result, edits)
        skipped = [test for test in skipped if test not in known]
    if not skipped:
        return True
    # A runner's report may spell a test's parameters in a way that its command line does not take.
    targets = list(dict.fromkeys(map(without_parameters, skipped)))
    if not _can_run_only(change, result, targets):
        return False
    start = await change.run_on(change.base.tree, result, "the starting tree", targets=targets)
    return all(start.outcomes.get(test) == "skipped" for test in skipped)


def needs_all_originals(check: Check, edits: Sequence[FileEdit]) -> bool:
    """Whether the edits may bear on any test. Only a count of all shows whether others took a removed one's place."""
    edits = _for_check(check, edits)
    is_shared = any(not _is_test_code(edit.path) and not (edit.keeps_its_support and edit.old_tests) for edit in edits)
    return is_shared or any(edit.reaches_out for edit in edits) or any(p.new is None for p in changed_tests(edits)[0])


def _for_check(check: Check, edits: Sequence[FileEdit]) -> list[FileEdit]:
    return [edit for edit in edits if covers(check, edit.path) or not _is_test_code(edit.path)]


def _only_edits_tests(change: Change, check: Check, edits: Sequence[FileEdit]) -> bool:
    """Then only an edited test can be newly skipped, which the run of its original shows."""
    inside = {edit.path for edit in edits if edit.old and _is_test_code(edit.path) and edit.keeps_its_support}
    return bool(inside) and inside.issuperset(change.bearing_on(check))


def _only_edits_comments(change: Change, check: Check) -> bool:
    """Outside the tests, since a comment can turn a doctest off."""
    paths, read = change.bearing_on(check), change.snapshots.read
    if not paths or change.base.pending or any(layout.is_test(path) or not layout.is_code(path) for path in paths):
        return False
    edits = (edit_of(path, read(change.base.tree, path), read(change.final, path)) for path in paths)
    return all(same_code(e.path, e.old, e.new) and _test_texts(e.old_tests) == _test_texts(e.new_tests) for e in edits)


def _test_texts(tests: Sequence[Test]) -> list[str]:
    return [test.text for test in tests]


def _known_to_be_skipped(change: Change, result: CheckResult, edits: Sequence[FileEdit]) -> set[str]:
    """The tests that runs on the old code have skipped, in a form that the change did not touch."""
    if not all(edit.keeps_its_support for edit in edits):
        return set()
    runs = change.runner.runs_on_copy(change.base.tree, result.check, change.new_tests())
    skipped = {test for run in runs for test, outcome in run.result.outcomes.items() if outcome == "skipped"}
    index = IdIndex(skipped)
    return skipped - {test for pair in changed_tests(edits)[0] for test in index.named_like(pair.new or pair.old)}


def _edited_tests(change: Change, check: Check, ids: Iterable[str], edits: Sequence[FileEdit]) -> list[str] | None:
    index = IdIndex(ids)
    if needs_all_originals(check, edits):
        return None
    edits = _for_check(check, edits)
    tests = {edit.path: _edited_in(edit, index) for edit in edits}
    if None not in tests.values():
        return list(dict.fromkeys(without_parameters(test) for found in tests.values() for test in found or ()))
    # Most runners take either names or files, and not both at once.
    touched = [edit for edit in edits if tests[edit.path] != []]
    if not all(_is_test_code(edit.path) and edit.old_tests for edit in touched):
        return None
    files = [edit.path for edit in touched]
    files += _importers(change, check, files)  # A test file's helpers may serve other tests too.
    return [check.relative(path, change.snapshots.root) for path in files] if all(map(_is_test_code, files)) else None


def _edited_in(edit: FileEdit, index: IdIndex) -> list[str] | None:
    """The ids of a file's edited tests, or None if the edit may bear on its other tests too."""
    if not edit.keeps_its_support or (edit.old and not edit.old_tests):
        return None
    pairs = changed_tests([edit])[0] if edit.old else []
    if any(pair.new is None for pair in pairs):  # It has moved, so its id in the final run is not the original's.
        return None
    pairs = [pair for pair in pairs if not pair.only_grew]
    # A method also runs in the classes that inherit it.
    ids = [index.named_like(pair.old) if "." in pair.old.name else index.of(pair.old) for pair in pairs]
    return [test for found in ids for test in found] if all(ids) else None


def _importers(change: Change, check: Check, paths: Sequence[str]) -> list[str]:
    snapshots, start = change.snapshots, change.base.tree
    tests = (path for path in snapshots.files(start) if layout.is_test(path) and layout.is_code(path))
    return importers(paths, (path for path in tests if covers(check, path)), lambda path: snapshots.read(start, path))


def _is_test_code(path: str) -> bool:
    return layout.is_test_file(path) and layout.is_code(path)


def _can_run_only(change: Change, result: CheckResult, targets: Sequence[str]) -> bool:
    few = len(targets) <= MAX_TARGETS
    return few and bool(result.outcomes) and can_run_only(change.runner.workspace, result.check, targets)


def _ran(result: CheckResult) -> Counter[str]:
    return Counter(short_name(test) for test, outcome in result.outcomes.items() if outcome != "skipped")


def may_hide_tests(change: Change, check: Check, put_back: Container[str]) -> bool:
    """A manifest or a data file can take tests out of reach, and so can a module that is no longer included."""
    for path in change.bearing_on(check):
        if path in put_back and layout.is_configuration(path):
            continue
        if layout.is_test(path) and (layout.is_code(path) or path in put_back or _is_new_data(change, path)):
            continue
        if holds_settings(posixpath.basename(path)) and all(map(_OWN_VERSION.fullmatch, _differing(change, path))):
            continue
        if not layout.is_code(path) or (
            may_hold_tests(path) and _INCLUDES_TESTS.search("".join(_differing(change, path)))
        ):
            return True
    return _adds_an_exit(change)


def _is_new_data(change: Change, path: str) -> bool:
    is_setting = layout.is_configuration(path) or holds_settings(posixpath.basename(path))
    return not is_setting and change.snapshots.read(change.base.tree, path) is None


def _adds_an_exit(change: Change) -> bool:
    return any(_EXITS.search(_differing(change, path)[1]) for path in change.paths if layout.is_code(path))


def _differing(change: Change, path: str) -> tuple[str, str]:
    """The lines that were removed from a file, and those that were added."""
    edit = edit_of(path, *(change.snapshots.read(tree, path) for tree in (change.base.tree, change.final)))
    old, new = Counter(edit.old.splitlines()), Counter(edit.new.splitlines())
    return "\n".join(old - new), "\n".join(new - old)
