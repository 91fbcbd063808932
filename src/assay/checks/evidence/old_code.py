"""Find the tests that fail without the change: run the new and changed ones on the old code, and count fixed ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import PurePosixPath

from assay.checks.baseline import split_failures
from assay.checks.change import Change
from assay.checks.evidence.changed_code import ChangedCode
from assay.checks.evidence.evidence import FailBefore
from assay.checks.evidence.lines import tests_reaching
from assay.checks.results import CheckResult
from assay.checks.run.ahead import CopyRun
from assay.checks.run.reach import tests_naming
from assay.checks.run.targets import MAX_TARGETS, can_run_only
from assay.checks.tampering.classify import without_parameters
from assay.checks.tampering.edits import FileEdit, edit_of, ids_of
from assay.checks.tampering.embedded import with_original_inline_tests
from assay.checks.tampering.loadable import MAX_ROUNDS, Files, with_tolerant_imports, without_uncompilable
from assay.core.threads import in_thread
from assay.source.functions import functions
from assay.source.names import defined_names
from assay.source.tests import Test
from assay.toolchains import layout
from assay.toolchains.check import Check, Failure
from assay.toolchains.coverage import Coverage
from assay.toolchains.scope import builds_itself, covers

MAX_REACHING = 300
# How far up its callers a changed function is followed.
MAX_CALLERS = 3

_MISSING_NAME = re.compile(
    r"\b(ImportError|ModuleNotFoundError|NameError|ReferenceError|NoMethodError)\b|unexpected keyword argument"
    r"|AttributeError: (?!'NoneType').* has no attribute|is not a (function|constructor)|Cannot find module"
    r"|does not provide an export|ERR_MODULE_NOT_FOUND|Failed to (load url|resolve import)|undefined reference to"
)
_SKIPS = ("skip", "skipif", "skipIf", "skipUnless", "skipTest", "SkipTest", "importorskip", "xfail", "todo")
_WORD = re.compile(r"[^\W\d]\w*")


@dataclass(frozen=True)
class NewTests:
    """The final tests, as files to put into the base, and how they differ from the base's own."""

    files: Files
    edits: Sequence[FileEdit]
    # Tests among code that is itself new, which therefore have no old code to run on.
    in_new_code: Sequence[Test]

    @staticmethod
    def of(change: Change, code: ChangedCode) -> "NewTests":
        files, in_new_code = change.new_tests(), list[Test]()
        known = {test.tokens for file in code.files for test in file.edit.old_tests}
        for edit in (file.edit for file in code.files if file.edit.new_tests):
            carried = with_original_inline_tests(edit.path, edit.new, edit.old, {}) if edit.old else ""
            if carried != edit.old:
                files.setdefault(edit.path, carried.encode(errors="surrogateescape"))
            # A doctest is named after what it documents.
            subjects = ((test, re.split(r"::|\.", test.name.partition(" ")[0])[-1]) for test in edit.new_tests)
            unborn = [test for test, name in subjects if not edit.old or (test.is_doctest and name not in edit.old)]
            in_new_code += [test for test in unborn if test.tokens not in known]
        edits = [edit_of(path, change.snapshots.read(change.base.tree, path), files[path]) for path in files]
        return NewTests(files, edits, in_new_code)

    def touched(self, edit: FileEdit) -> list[Test]:
        """The tests of a file that are new, or whose code changed."""
        old = {test.tokens for test in edit.old_tests}
        return [test for test in edit.new_tests if test.tokens not in old]


async def fail_before(
    change: Change, result: CheckResult, code: ChangedCode, tests: NewTests, coverage: Coverage
) -> list[FailBefore]:
    """The tests of a passing check that fail on the old code. Those with a wrong result come first."""
    if change.base.unseen:
        return []  # A copy of the base would hold those changes too.
    if not await in_thread(_may_differ, change, result.check, code):
        return []
    search = await in_thread(_Search, change, result, code, tests, coverage)
    found = await search.run()
    unborn = (test_id for test in tests.in_new_code for test_id in ids_of(test, result.outcomes))
    found += [FailBefore(test, on_missing_name=True) for test in unborn if result.outcomes[test] == "passed"]
    return sorted(found, key=lambda failure: failure.on_missing_name)


def foresee_old_code(change: Change, check: Check, code: ChangedCode, runs_the_start: bool) -> list[CopyRun]:
    """A run on the old code that is likely to answer for all the tests that matter, chosen before their ids are known.

    It takes the changed test files, and those that name a changed function or may skip a test.
    """
    if not _may_differ(change, check, code):
        return []
    tests, snapshots = NewTests.of(change, code), change.snapshots
    edits = _edits_for(check, tests)
    paths = [edit.path for edit in edits]
    if runs_the_start or change.known_baseline(check):
        if not edits:
            return []
    else:
        files = [p for p in snapshots.files(change.final) if layout.is_test_file(p) and covers(check, p)]
        read = partial(snapshots.read, change.final)
        at_loading = code.others or code.unmeasurable or any(file.runs_on_loading() for file in code.files)
        paths += [] if at_loading else tests_naming(_changed_functions(code), files, read)
        paths += tests_naming(_SKIPS, files, read) if paths else []
    targets = [check.relative(path, snapshots.root) for path in dict.fromkeys(paths)]
    holds_tests = all(layout.is_test_file(edit.path) and edit.new_tests for edit in edits)
    if not holds_tests or len(targets) > MAX_REACHING or not can_run_only(change.runner.workspace, check, targets):
        targets = []
    return [CopyRun(change.base.tree, change.with_build(check), "the old code", tests.files, targets)]


def _may_differ(change: Change, check: Check, code: ChangedCode) -> bool:
    """Whether the old code could do anything else in this check."""
    return bool(code.files or code.unmeasurable) or not set(code.others).isdisjoint(change.bearing_on(check))


def _edits_for(check: Check, tests: NewTests) -> list[FileEdit]:
    edits = [edit for edit in tests.edits if check.contains(edit.path) and edit.new != edit.old and edit.new]
    edits = [edit for edit in edits if not layout.is_code(edit.path) or covers(check, edit.path)]
    # A new helper can serve only the tests that changed with it.
    return [edit for edit in edits if not _is_new_helper(edit)] or edits


def _is_new_helper(edit: FileEdit) -> bool:
    is_special = layout.is_test_file(edit.path) or layout.is_configuration(edit.path)
    return not edit.old and layout.is_code(edit.path) and not (is_special or edit.new_tests)


def _changed_functions(code: ChangedCode) -> set[str]:
    """Their names, and those of their callers in the same file. A special method goes by its class."""
    names: set[str] = set()
    for file in code.files:
        found, lines = functions(file.path, file.edit.new), file.edit.new.split("\n")
        changed = [f for f in found if any(f.first <= line <= f.last for line in (*file.lines, *file.beside_removals))]
        for _ in range(MAX_CALLERS):
            names.update(f.owner if f.owner and f.name.startswith(("__", "constructor")) else f.name for f in changed)
            changed = [f for f in found if not names.isdisjoint(_WORD.findall(" ".join(lines[f.first - 1 : f.last])))]
    return names - {""}


class _Search:
    def __init__(
        self, change: Change, result: CheckResult, code: ChangedCode, tests: NewTests, coverage: Coverage
    ) -> None:
        self._change, self._now, self._code, self._tests = change, result, code, tests
        self._edits = _edits_for(result.check, tests)
        # The runs of some tests on the old code that were made already, as for another comparison.
        runs = change.runner.runs_on_copy(change.base.tree, result.check, tests.files)
        self._earlier = [run for run in runs if run.targets and run.result.status in ("passed", "failed")]
        self._touched = {
            (edit.path, test.name): self._ids(edit, test) for edit in self._edits for test in tests.touched(edit)
        }
        reaching = [tests_reaching(file, (*file.lines, *file.beside_removals), coverage) for file in code.files]
        is_known = reaching and None not in reaching and not (code.others or code.unmeasurable)
        self._reaching = sorted(set().union(*filter(None, reaching))) if is_known else None

    async def run(self) -> list[FailBefore]:
        change, now = self._change, self._now
        if whole := change.runner.known_on_copy(change.base.tree, now.check, self._tests.files):
            return await self._read(whole, ())
        start = change.known_baseline(now.check)
        found: list[FailBefore] = []
        if self._edits:
            targets = await in_thread(self._targets)
            if targets and start is None and self._reaching and len(self._reaching) <= MAX_TARGETS:
                targets = self._narrowed([*targets, *self._reaching]) or targets
            found = await self._try(targets)
            if not targets:
                return found
        if start is not None:
            # A test that was changed has had its say in its new form.
            changed = {test for ids in self._touched.values() for test in ids}
            fixed = [f for f in await self._read(start, (), as_it_started=True) if f.test not in changed]
            return list({failure.test: failure for failure in (*fixed, *found)}.values())
        # Finding out whether an old test was fixed costs another run, which is worth it only if nothing else failed.
        return found or await self._try(self._narrowed(self._reaching or ()))

    async def _try(self, targets: Sequence[str]) -> list[FailBefore]:
        found: list[FailBefore] = []
        for run in self._earlier if targets else ():
            done = {*run.targets, *map(without_parameters, run.result.outcomes)}
            rest = [test for test in targets if test not in done and re.split(r"::| > ", test)[0] not in run.targets]
            if len(rest) < len(targets):
                found += await self._read(run.result, run.targets)
                targets = rest
            if not targets:
                break
        else:
            old = await self._run(self._tests.files, targets)
            if targets and old.status == "no_tests":
                return await self._try(())
            found += await self._read(old, targets)
        return list({failure.test: failure for failure in found}.values())

    async def _run(self, files: Files, targets: Sequence[str]) -> CheckResult:
        return await self._change.run_on(self._change.base.tree, self._now, "the old code", files, targets)

    async def _read(self, old: CheckResult, targets: Sequence[str], as_it_started: bool = False) -> list[FailBefore]:
        files, left_out = self._tests.files, list[str]()
        for _ in range(0 if as_it_started else MAX_ROUNDS):
            loadable, removed = await in_thread(self._made_loadable, files, old)
            if loadable == files:
                break
            files, left_out = loadable, left_out + removed
            old = await self._run(files, targets)
        found = [FailBefore(test, on_missing_name=True) for test in left_out]
        if old.status in ("passed", "missing", "no_tests"):
            return found
        failures = [f for f in split_failures(self._now, old).fixed if _names_no_test(f) or self._passes_now(f.id)]
        base_runs = self._change.runner.cache.runs(self._change.base.tree, old.check)
        if not any(run.result is old and not run.on_copy for run in base_runs):
            failures = await self._not_the_copys_fault(failures, targets)
        found += [FailBefore(f.id, bool(_MISSING_NAME.search(f.message))) for f in failures if not _names_no_test(f)]
        if stopped := list(filter(_names_no_test, failures)):
            is_missing = any(_MISSING_NAME.search(f.message) or self._is_explained(f) for f in stopped)
            found += [FailBefore(test, is_missing) for test in self._never_reported(old, stopped, targets)]
        return list({failure.test: failure for failure in found}.values())

    def _ids(self, edit: FileEdit, test: Test) -> list[str]:
        ids = ids_of(test, self._now.outcomes)
        stem = PurePosixPath(edit.path).name.partition(".")[0]
        return [test_id for test_id in ids if stem in test_id] or ids

    def _targets(self) -> list[str]:
        """The new and changed tests, or else their files. Empty where the whole check has to run."""
        if any(not layout.is_code(edit.path) or not edit.new_tests for edit in self._edits):
            return []
        only_tests = all(edit.keeps_its_support or not layout.is_test(edit.path) for edit in self._edits)
        if only_tests and self._touched and all(self._touched.values()):
            return self._narrowed([test for ids in self._touched.values() for test in ids])
        # Go and cargo take a package or a program, and not any list of files.
        if builds_itself(self._now.check) and len(self._edits) > 1:
            return []
        root = self._change.snapshots.root
        return self._narrowed([self._now.check.relative(edit.path, root) for edit in self._edits])

    def _narrowed(self, tests: Sequence[str]) -> list[str]:
        return narrowed(self._change, self._now, tests)

    def _passes_now(self, test: str) -> bool:
        now = self._now
        names_them_all = now.passed is not None and len(now.outcomes) >= now.passed
        return now.outcomes.get(test, "skipped" if names_them_all else "passed") == "passed"

    def _made_loadable(self, files: Files, old: CheckResult) -> tuple[Files, list[str]]:
        """The files without what they failed to load on, and the tests that had to go with it."""
        if (tolerant := with_tolerant_imports(files, old)) != files:
            return tolerant, []
        loadable, gone = without_uncompilable(files, old, lambda path, test: (path, test.name) in self._touched)
        if len(gone) == len(self._touched):
            return files, []
        ids = (test_id for path, test in gone for test_id in self._touched[path, test.name] or [test.name])
        return loadable, list(map(without_parameters, ids))

    async def _not_the_copys_fault(self, failures: Sequence[Failure], targets: Sequence[str]) -> list[Failure]:
        """Some tests fail in any copy. Unless the change explains a failure, it has to go away in a copy with it."""
        change = self._change
        doubtful = [failure for failure in failures if not self._is_explained(failure)]
        if not doubtful or change.runner.cache.passed_on_a_copy(self._now.check):
            return list(failures)
        if not any(map(_names_no_test, doubtful)):
            targets = self._narrowed([failure.id for failure in doubtful])
        control = await change.run_on(change.final, self._now, "a copy", targets=targets)
        also_failing = {failure.id for failure in control.failures}
        is_broken = not control.ok and not control.ran
        return [f for f in failures if f not in doubtful or not (is_broken or f.id in also_failing)]

    def _is_explained(self, failure: Failure) -> bool:
        if _names_no_test(failure) or _MISSING_NAME.search(failure.message):
            return not self._new_names.isdisjoint(_WORD.findall(failure.message))
        is_touched = any(failure.id in ids for ids in self._touched.values())
        return is_touched or failure.id in (self._reaching or ())

    @cached_property
    def _new_names(self) -> set[str]:
        """The names that the change defines, and those of the files that it adds."""
        names: set[str] = set()
        for edit in (file.edit for file in self._code.files):
            names |= defined_names(edit.path, edit.new).keys() - defined_names(edit.path, edit.old).keys()
            if not edit.old:
                names.add(PurePosixPath(edit.path).stem)
        return names

    def _never_reported(self, old: CheckResult, stopped: Sequence[Failure], targets: Sequence[str]) -> list[str]:
        """The tests that a run did not get to, for a failure that names none of them."""
        touched = [test for (_, name), ids in self._touched.items() for test in ids or [name]]
        candidates = touched or ([] if targets else list(self._now.outcomes))
        if not self._now.outcomes:
            # Where tests have no names, all that is known is that the check fails.
            candidates = touched if len(touched) == 1 else []
        silent = [test for test in candidates if test not in old.outcomes and self._now.outcomes.get(test) != "skipped"]
        suites = [failure.id for failure in stopped if failure.is_suite]
        return list(dict.fromkeys(map(without_parameters, silent))) or suites or [self._now.command]


def narrowed(change: Change, result: CheckResult, tests: Sequence[str]) -> list[str]:
    """Targets for just these tests, or none if the check cannot be narrowed to them."""
    targets = list(dict.fromkeys(map(without_parameters, tests)))
    # The id of a Rust doctest is no filter that cargo takes.
    if len(targets) > MAX_REACHING or any(".rs - " in target for target in targets):
        return []
    return targets if can_run_only(change.runner.workspace, result.check, targets) else []


def _names_no_test(failure: Failure) -> bool:
    """A file that did not load, a compiler's error, or a script that just failed."""
    return failure.is_suite or not failure.is_test
