"""Run checks on the project and on copies of it, unless the cache has the result."""

import hashlib
import math
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from assay.checks.results import CheckFinished, CheckResult, CheckStarted
from assay.checks.run.cache import ResultCache, Run
from assay.checks.run.copies import StandIn, make_copy, remove_copy
from assay.checks.run.durations import Durations
from assay.checks.run.execute import Site, run_check
from assay.checks.run.freshness import Freshness
from assay.checks.run.installs import environments, modified_ns
from assay.checks.run.kept_builds import make_warm_copy, place_for_builds
from assay.core.events import Emit
from assay.core.threads import in_thread
from assay.toolchains import layout
from assay.toolchains.check import Check, Failure
from assay.toolchains.coverage import Watch
from assay.toolchains.native import BuildSystem
from assay.toolchains.scope import compiles, toolchains_of
from assay.workspace.sandbox.home import make_stand_in
from assay.workspace.sandbox.shell import Shell
from assay.workspace.workspace import Workspace

MAX_ROUNDS = 2
MAX_ANNOUNCED = 5

_REWRITES = "The checks rewrite {} each time, so they never ran on the final files. Make them leave it alone."


class CheckRunner:
    """One for each workspace. A tree is a snapshot's id."""

    def __init__(self, workspace: Workspace, timeout: float = 600) -> None:
        self.workspace = workspace
        self.cache = ResultCache()
        self.durations = Durations(workspace.root)
        self._timeout = timeout
        # Files that appeared while a check ran, such as a lock file, with the tree that last held the check's version.
        self._by_products: dict[str, str] = {}
        self._need_home: set[Check] = set()
        self._installed: object = None
        self._last_run_on: str | None = None
        self._freshness = Freshness(workspace.root)
        self._stand_in = StandIn(workspace)

    async def tree(self) -> str:
        """The project as it stands. An install changes no tree, but it does void every result."""
        return await in_thread(self._take)

    def changed(self, before: str, after: str) -> list[str]:
        """The files that differ between two trees, leaving out those that only a check wrote."""
        snapshots, made = self.workspace.snapshots, self._by_products
        paths = (change.path for change in snapshots.changes(before, after))
        return [p for p in paths if p not in made or snapshots.read(after, p) != snapshots.read(made[p], p)]

    @contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        """Within the block, no check gets longer than this."""
        usual, self._timeout = self._timeout, min(self._timeout, seconds)
        try:
            yield
        finally:
            self._timeout = usual

    def known(self, tree: str, check: Check) -> CheckResult | None:
        result = self.cache.in_project(tree, check)
        given_less_time = result and result.status == "timed_out" and result.seconds < self._timeout - 1
        return None if given_less_time else result

    async def run(
        self, tree: str, checks: Sequence[Check], emit: Emit, again: bool = False, watch: Watch | None = None
    ) -> tuple[str, list[CheckResult]]:
        """Run checks in the project, which stands at `tree`. Returns the tree that they left, and their results.

        The tests that do run also measure the lines in `watch`.
        """
        for _ in range(MAX_ROUNDS):
            known = {check: result for check in checks if not again and (result := self.known(tree, check))}
            if len(known) < len(checks) and not self.cache.is_same(tree, self._last_run_on or tree):
                # What a known build made has been replaced by that of another tree.
                known = {check: result for check, result in known.items() if check.kind != "build"}
            fresh = {check: await self._measure(check, tree, emit, watch) for check in checks if check not in known}
            results = [(known | fresh)[check] for check in checks]
            tree, rewritten = await self._after_run(tree) if fresh else (tree, [])
            if not rewritten:
                for result in fresh.values():
                    self.cache.add(tree, result)
                return tree, results
        message = _REWRITES.format(rewritten[0])
        failure = Failure(message, message=message, is_test=False)
        unsettled = [replace(r, status="failed", failures=(failure,), digest=message) if r.ok else r for r in results]
        for result in unsettled:
            self.cache.add(tree, result)
        return tree, unsettled

    async def run_part(
        self, check: Check, targets: Sequence[str], emit: Emit, watch: Watch | None = None
    ) -> CheckResult:
        """Run only some of a check's tests in the project. Such a result never stands for the whole check."""
        tree = await self.tree()
        result = await self._in_place(check, tree, emit, targets, watch)
        tree, _ = await self._after_run(tree)
        self.cache.add(tree, result, targets=tuple(targets))
        return result

    async def run_on_copy(
        self,
        tree: str,
        checks: Sequence[Check],
        emit: Emit,
        against: str,
        *,
        replaced: Mapping[str, bytes | None] | None = None,
        targets: Sequence[str] = (),
        patience: float = math.inf,
        watch: Watch | None = None,
        shell: Shell | None = None,
        again: bool = False,
    ) -> CheckResult:
        """The result of the last check on a copy of a tree. Those before it build what it needs.

        `shell` runs them in place of the workspace's own.
        """
        variant, (*builds, check) = self._variant(tree, replaced or {}), checks
        known = None if again else self.cache.on_copy(variant, check, tuple(targets))
        if known and (not watch or (known.coverage and known.coverage.part_for(watch).watched.keys() == watch.keys())):
            return known
        async with self._copy(tree, replaced or {}, check, watch or {}, shell) as site:
            built = [await self._announced(build, site, emit, (), against, patience, shell) for build in builds]
            result = await self._announced(check, site, emit, targets, against, patience, shell)
        if compiles(check) and not all(build.ok for build in built):
            result = replace(result, is_unbuilt=True)
        self.cache.add(variant, result, on_copy=True, targets=tuple(targets))
        return result

    def known_on_copy(
        self, tree: str, check: Check, replaced: Mapping[str, bytes | None], targets: Sequence[str] = ()
    ) -> CheckResult | None:
        return self.cache.on_copy(self._variant(tree, replaced), check, tuple(targets))

    def runs_on_copy(self, tree: str, check: Check, replaced: Mapping[str, bytes | None]) -> list[Run]:
        """Of the whole check, and of any part of it."""
        return [run for run in self.cache.runs(self._variant(tree, replaced), check) if run.on_copy]

    def _variant(self, tree: str, replaced: Mapping[str, bytes | None]) -> str:
        """An id for a tree in which some files are replaced or removed."""
        if not replaced:
            return tree
        return f"{self.cache.original(tree)}+{hashlib.sha256(repr(sorted(replaced.items())).encode()).hexdigest()}"

    @asynccontextmanager
    async def _copy(
        self, tree: str, replaced: Mapping[str, bytes | None], check: Check, watch: Watch, shell: Shell | None
    ) -> AsyncIterator[Site]:
        workspace = self.workspace
        # Only a build system that knows every file's inputs can be trusted with the last copy's build.
        keeps_builds = any(isinstance(chain, BuildSystem) for chain in toolchains_of(check))
        name = "measured-copy" if watch else "copy"
        with place_for_builds(workspace.root, name) if keeps_builds else nullcontext() as place:
            if place:
                site = await in_thread(make_warm_copy, workspace, tree, replaced, place, watch)
            else:
                home = Path(tempfile.mkdtemp(prefix="copy-", dir=(shell or workspace.shell).temp)).resolve()
                site = await in_thread(make_copy, workspace, tree, replaced, home=home)
            if watch and site.home:
                site = replace(site, watch=watch, measured_in=site.home / "measured")
            try:
                yield site
            finally:
                if not place:
                    await in_thread(remove_copy, site)

    def _take(self) -> str:
        snapshots = self.workspace.snapshots
        tree = snapshots.take()
        found = environments(self.workspace.root, snapshots.left_out)
        installed = {folder: sorted(map(modified_ns, receipts)) for folder, receipts in found.items()}
        if installed != self._installed:
            self._installed = installed
            self.cache.expire_all()
        self._last_run_on = self._last_run_on or tree
        return tree

    async def _after_run(self, before: str) -> tuple[str, list[str]]:
        """The tree now, and the code that the run itself wrote, which it therefore did not check."""
        tree = await self.tree()
        changes = await in_thread(self.workspace.snapshots.changes, before, tree)
        for change in changes:
            if change.kind == "added" or change.path in self._by_products:
                self._by_products[change.path] = tree
        code = (change for change in changes if layout.is_code(change.path) or layout.is_configuration(change.path))
        rewritten = [change.path for change in code if change.path not in self._by_products]
        if not rewritten:
            self.cache.alias(tree, before)
        return tree, rewritten

    async def _measure(self, check: Check, tree: str, emit: Emit, watch: Watch | None) -> CheckResult:
        result = await self._in_place(check, tree, emit, watch=watch)
        # A run that failed early says little about how long a whole one takes.
        if result.ok or result.seconds > self.durations.of(check):
            self.durations.record(check, result.seconds)
        return result

    async def _in_place(
        self, check: Check, tree: str, emit: Emit, targets: Sequence[str] = (), watch: Watch | None = None
    ) -> CheckResult:
        site = await (in_thread(self._stand_in.site, tree, check) if check.on_copy else in_thread(self._refresh, tree))
        if watch and check.kind == "test":
            site = replace(site, watch=watch)
        return await self._announced(check, site, emit, targets)

    def _refresh(self, tree: str) -> Site:
        snapshots = self.workspace.snapshots
        changed = {change.path for change in snapshots.changes(self._last_run_on or tree, tree)}
        self._last_run_on = tree
        return self._freshness.prepare(snapshots.files(tree), changed, self.workspace.shell.temp)

    async def _announced(
        self,
        check: Check,
        site: Site,
        emit: Emit,
        targets: Sequence[str],
        against: str = "",
        patience: float = math.inf,
        shell: Shell | None = None,
    ) -> CheckResult:
        emit(CheckStarted(check.name, check.command, against))
        result = await self._run(shell or self.workspace.shell, check, site, min(self._timeout, patience), targets)
        emit(finished(result, against))
        return result

    async def _run(self, shell: Shell, check: Check, site: Site, timeout: float, targets: Sequence[str]) -> CheckResult:
        """A check that the sandbox keeps from making its own files in the home folder gets a stand-in from then on."""
        if check not in self._need_home:
            result = await run_check(shell, check, site, timeout, targets)
            if not result.wants_home:
                return result
            self._need_home.add(check)
        home = await in_thread(make_stand_in, shell.temp)
        return await run_check(shell, check, replace(site, env={**site.env, "HOME": str(home)}), timeout, targets)


def finished(result: CheckResult, against: str) -> CheckFinished:
    if result.is_absent_linter:
        return CheckFinished(result.name, result.command, False, "not installed", result.seconds, against, (), True)
    first = tuple(failure.brief for failure in result.failures[:MAX_ANNOUNCED])
    return CheckFinished(result.name, result.command, result.ok, result.summary, result.seconds, against, first)
