"""A change under judgement: where it started, where it ended, and how to run its checks on other trees."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from assay.checks.baseline import Split, split_failures
from assay.checks.results import CheckResult
from assay.checks.run.cache import Moment
from assay.checks.run.runner import CheckRunner
from assay.checks.tampering.originals import Originals, brought_up_to, find_originals
from assay.core.events import Emit
from assay.toolchains import layout
from assay.toolchains.check import Check
from assay.toolchains.detection import choose_checks
from assay.toolchains.scope import builds_itself, toolchains_of
from assay.workspace.snapshots.snapshots import Snapshots

MIN_PATIENCE_SECONDS = 30

_FOR_OTHER_TOOLS = re.compile(r"(^|/)\.(git\w+|editorconfig|mailmap|pre-commit-config\.yaml|readthedocs\.ya?ml)$")


@dataclass(frozen=True)
class Base:
    """The tree that a change started from, and what a comparison with it must know besides."""

    tree: str
    moment: Moment
    # The originals of test changes that are already in the tree, and that nobody has accepted.
    pending: Originals = field(default_factory=Originals)
    # What each test file was before this conversation added tests to it. None for a file that it made.
    written: Originals = field(default_factory=Originals)
    # Files that the change wrote and that snapshots leave out.
    unseen: frozenset[str] = frozenset()
    # The checks that only the final tree has, such as those of a project that the change made.
    new_checks: frozenset[Check] = frozenset()


@dataclass(frozen=True)
class Change:
    base: Base
    final: str
    checks: Sequence[Check]
    runner: CheckRunner
    emit: Emit

    @property
    def snapshots(self) -> Snapshots:
        return self.runner.workspace.snapshots

    @cached_property
    def paths(self) -> tuple[str, ...]:
        """The changed files, without those that only a check wrote."""
        return tuple(dict.fromkeys([*self.runner.changed(self.base.tree, self.final), *sorted(self.base.unseen)]))

    @cached_property
    def originals(self) -> tuple[Originals, Originals]:
        """What to put back in the final tree to undo this change's edits to the checks, and to undo pending ones."""
        pending = self.base.pending
        earlier = brought_up_to(self.snapshots, self.final, pending)
        # Restoring a weakened test is honest. Deleting one that an earlier turn added restores nothing.
        added = {path for path, old in pending.tests.items() if old is None}
        restored = pending.everything.keys() - earlier.everything.keys() - added
        checks = [check for check in self.checks if check not in self.base.new_checks]
        own = find_originals(self.snapshots, self.base.tree, self.final, checks).without(restored)
        # What the conversation itself added to a test file is not an original.
        written = Originals({path: old for path, old in self.base.written.tests.items() if path in own.tests})
        return own.without(written.tests) | brought_up_to(self.snapshots, self.final, written), earlier

    def bearing_on(self, check: Check) -> list[str]:
        """The changed files that could alter what a test check does. Documents and other tools' settings cannot."""

        def is_ignored(path: str) -> bool:
            if layout.is_document(path) or _FOR_OTHER_TOOLS.search(path):
                return True
            if path in self.base.unseen or layout.in_test_folder(path):
                return False
            versions = (self.snapshots.read(tree, path) or b"" for tree in (self.base.tree, self.final))
            before, after = (data.decode(errors="replace") for data in versions)
            chains = toolchains_of(check)
            return bool(chains) and all(chain.tests_ignore(check, path, before, after) for chain in chains)

        return [path for path in self.paths if not is_ignored(path)]

    def new_tests(self) -> dict[str, bytes | None]:
        """What to replace in the base, so that it holds the old code and the final tests."""
        own, carried = self.originals
        paths = {*own.tests, *carried.tests, *(path for path in self.paths if layout.is_test(path))}
        final = {path: self.snapshots.read(self.final, path) for path in sorted(paths - self.base.unseen)}
        return brought_up_to(self.snapshots, self.base.tree, Originals(final)).tests

    def known_baseline(self, check: Check) -> CheckResult | None:
        """A check's result on the base, if the cache has it. The earliest is nearest to how the base really did."""
        base = self.base
        runs = self.runner.cache.since(base.moment, base.tree, check)
        if base.unseen:
            runs = [run for run in runs if run.at.generation == base.moment.generation]
        # A program that was missing at first may have been installed since.
        runs = [run for run in runs if run.result.status != "missing"] or runs
        return runs[0].result if runs else None

    async def baseline(self, now: CheckResult, replaced: Mapping[str, bytes | None] | None = None) -> CheckResult:
        """The same check on the base, with some files `replaced` if they are given."""
        known = None if replaced else self.known_baseline(now.check)
        if known and (known.status != "missing" or now.status == "missing"):
            return known
        return await self.run_on(self.base.tree, now, "the starting tree", replaced)

    async def split(self, result: CheckResult) -> Split:
        """A result's failures as new, old and fixed. The base is run only to explain a failure."""
        # A copy of the base would hold the unseen changes too, and call their failures old.
        if result.ok or self.base.unseen or result.check in self.base.new_checks:
            return self.known_split(result)
        return split_failures(result, await self.baseline(result))

    def known_split(self, result: CheckResult) -> Split:
        return split_failures(result, self.known_baseline(result.check))

    async def run_on(
        self,
        tree: str,
        now: CheckResult,
        against: str,
        replaced: Mapping[str, bytes | None] | None = None,
        targets: Sequence[str] = (),
    ) -> CheckResult:
        """Run the check that gave `now` on a copy of a tree. `against` names the comparison for the user."""
        check, steps = now.check, self.with_build(now.check)
        # The bug that was just fixed may have been an endless loop. Only a cold build has reason to take far longer.
        builds = len(steps) > 1 or check.kind != "test" or builds_itself(check)
        patience = math.inf if builds or tree == self.final else max(MIN_PATIENCE_SECONDS, 20 * now.seconds)
        return await self.runner.run_on_copy(
            tree, steps, self.emit, against, replaced=replaced, targets=targets, patience=patience
        )

    def with_build(self, check: Check) -> list[Check]:
        """A fresh copy has to be built first, except where the tests do that themselves."""
        if check.kind == "build" or builds_itself(check):
            return [check]
        builds = (c for c in self.checks if c.kind == "build" and c.folder == check.folder)
        return [*(build for build in builds if not builds_itself(build)), check]


def with_new_projects(change: Change, configured: Mapping[str, Sequence[str]]) -> Change:
    """Add the checks of projects that only the final tree has. Those of the base stay, whatever was edited."""
    checks = [check for check in change.checks if check not in change.base.new_checks]
    new = []
    # An edit to code that was there before makes no new project.
    if any(not layout.is_code(path) or change.snapshots.read(change.base.tree, path) is None for path in change.paths):
        known = {(check.kind, check.folder, name) for check in checks for name in check.toolchains or ("",)}
        for check in choose_checks(change.runner.workspace.root, (), configured):
            if known.isdisjoint((check.kind, check.folder, name) for name in check.toolchains or ("",)):
                new.append(check)
    if not new and not change.base.new_checks:
        return change
    return replace(change, base=replace(change.base, new_checks=frozenset(new)), checks=[*checks, *new])
