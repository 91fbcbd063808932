"""The checks in a conversation: when a turn's base is fixed, what goes back to the model, and what the user accepted.

The judging itself is `checks.verdict.judge`. It is imported on first use, so that the first request does not wait.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from assay.checks.baseline import Split
from assay.checks.results import CheckResult
from assay.coder.hooks.recording import Recorder
from assay.core.approval import Approval
from assay.core.events import Emit, Notice
from assay.core.threads import in_thread
from assay.core.tools import Output
from assay.core.turn import Call, Hook, Proceed, Turn
from assay.errors import AssayError, ToolError
from assay.policy.policy import Policy
from assay.project.settings import Settings
from assay.toolchains.check import Check
from assay.wording import listed
from assay.workspace.workspace import Workspace

if TYPE_CHECKING:
    from assay.checks.change import Base, Change
    from assay.checks.run.runner import CheckRunner
    from assay.checks.tampering.pending import PendingChanges
    from assay.checks.verdict.feedback import Objections
    from assay.checks.verdict.judge import Rules
    from assay.checks.verdict.judgement import Judgement

Confirm: TypeAlias = Callable[[str], Awaitable[bool] | bool]


@dataclass
class _TurnState:
    """What `Checking` knows of one turn."""

    session: str = ""
    # What the model has been told, from its first stop on.
    objections: Objections | None = None
    # Both are fixed just before the project can first change.
    base: Base | None = None
    checks: Sequence[Check] = ()
    # The tree that was last searched for new projects.
    detected_in: str = ""
    last: Judgement | None = None
    # Whether the checks ran for `last`, with no call and no answer since that could alter it.
    settled: bool = False
    # The user's answers: on running commands with no sandbox, and on the test changes in a tree.
    approved: dict[Check, bool] = field(default_factory=dict)
    accepted: dict[str, bool] = field(default_factory=dict)
    # What the model is told of the likeliest faults, by tree.
    suspects: dict[str, str] = field(default_factory=dict)


class Checking(Hook):
    """Put it before every hook that can change a file. Checks run the project's code, so they are recorded for undo
    and, where no sandbox confines them, approved like any command.

    `other_hooks` says that some later hook is not Assay's own, and so may change files outside a tool call.
    """

    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        recorder: Recorder | None,
        policy: Policy,
        *,
        interactive: bool = False,
        confirm_test_changes: Confirm | None = None,
        other_hooks: bool = False,
    ) -> None:
        self._workspace, self._settings, self._recorder, self._policy = workspace, settings, recorder, policy
        self._interactive, self._confirm, self._other_hooks = interactive, confirm_test_changes, other_hooks
        self._turn = _TurnState()
        # The last turn that fixed a base.
        self._earlier: _TurnState | None = None
        self._continued: _TurnState | None = None
        # The base of the earliest turn whose slow checks have not yet run in full.
        self._deferred_since: Base | None = None

    @cached_property
    def runner(self) -> CheckRunner:
        from assay.checks.run.runner import CheckRunner

        return CheckRunner(self._workspace, self._settings.check_timeout)

    @property
    def checks(self) -> list[Check]:
        """Those fixed for this turn, or else those that would be."""
        from assay.toolchains.detection import choose_checks

        if self._turn.base:
            return list(self._turn.checks)
        return choose_checks(self._workspace.root, self._settings.check, self._settings.checks)

    @property
    def start(self) -> tuple[Base, Sequence[Check]] | None:
        """This turn's base and checks, once they are fixed."""
        return (self._turn.base, self._turn.checks) if self._turn.base else None

    def begin_turn(self, session: str = "") -> None:
        """Does no work. Test changes that nobody accepts are saved under `session`, if one is given."""
        self._turn = _TurnState(session)
        if self._continued:
            self._turn.base, self._turn.checks = self._continued.base, self._continued.checks
            self._turn.accepted = self._continued.accepted

    @contextmanager
    def continuing_last_change(self) -> Iterator[None]:
        """A turn that begins in the block is judged from the last turn's base, as a part of that change."""
        self._continued = self._earlier
        try:
            yield
        finally:
            self._continued = None

    async def last_judgement(self) -> Judgement | None:
        """That of the last turn which could have changed a file, if the project still stands where it left it."""
        last = self._earlier.last if self._earlier else None
        return last if last and last.tree == await self.runner.tree() else None

    def end_turn(self) -> None:
        turn, self._turn = self._turn, _TurnState()
        if turn.base and turn.last:
            from assay.checks.verdict.saved import SavedVerdict, save_verdict

            self._earlier = turn
            if turn.last.changed:
                self._deferred_since = (self._deferred_since or turn.base) if turn.last.deferred else None
                save_verdict(self._workspace.root, SavedVerdict.of(turn.last, turn.session))
            with suppress(AssayError):  # Then the turn stays on record as one that was never judged.
                self._pending.close(turn.session, self._change_to(turn, turn.last.tree), turn.last.tests_cleared)

    def forget_objections(self) -> None:
        """For a fresh attempt within the turn, whose model has been told nothing yet."""
        self._turn.objections = None

    async def base(self) -> Base:
        """Fix the turn's base and its checks now, unless that is done."""
        if self._turn.base:
            return self._turn.base
        from assay.workspace.snapshots.left_out import file_time

        self.runner.cache.expire_failures()
        tree = await self.runner.tree()
        # File times lag behind the clock, and whatever is written from here on must count as later than the base.
        checks, since_ns = await in_thread(lambda: (self.checks, file_time(exact=True) - 1))
        return await self.start_from(tree, checks, since_ns)

    async def start_from(self, tree: str, checks: Sequence[Check], since_ns: int) -> Base:
        """Make a tree the turn's base, unless it has one. Another process may have taken it, at `since_ns`."""
        from assay.checks.change import Base

        turn = self._turn
        pending, written = await in_thread(self._pending.open, turn.session, tree, checks)
        if turn.base is None:  # Calls run side by side, and another may have got here first.
            turn.base, turn.checks = Base(tree, self.runner.cache.now()._replace(ns=since_ns), pending, written), checks
        return turn.base

    async def before_request(self, turn: Turn) -> None:
        if self._other_hooks:
            await self.base()

    async def around_call(self, call: Call, proceed: Proceed) -> Output:
        if call.effect == "read":
            return await proceed(call)
        if call.effect == "execute":  # So that the sandbox starts while the first snapshot is taken.
            await self._workspace.shell.launch()
        await self.base()
        self._turn.settled = False
        try:
            output = await proceed(call)
        finally:
            if call.effect == "execute" and not call.tool.traits.runs_checks:
                self.runner.cache.expire_failures()
        if call.effect == "write" and not output.is_error and (path := self._left_out(call)):
            base = await self.base()
            self._turn.base = replace(base, unseen=base.unseen | {path})
            self.runner.cache.expire_all()
        return output

    async def run_checks(self, emit: Emit) -> list[CheckResult]:
        """Run the checks on the project as it stands, with no comparison."""
        await self._change(emit)
        if self._settings.no_check or not await self._may_run(emit):
            return []
        async with self._running(emit):
            return await self.run_for_tool(emit)

    async def run_for_tool(self, emit: Emit, kind: str | None = None, target: str | None = None) -> list[CheckResult]:
        """As `run_checks`, within a tool call, which is approved and recorded already."""
        from assay.checks.evidence.gather import lines_to_watch
        from assay.checks.run.targets import checks_for_target

        change = await self._change(emit)
        checks = [check for check in change.checks if kind in (None, check.kind)]
        narrowed = checks_for_target(self._workspace, checks, target) if target else []
        # Tests on a stale build would be cached as this tree's result, so the builds that they need come first.
        tests = [check for check in ([check for check, _ in narrowed] or checks) if check.kind == "test"]
        builds = list(dict.fromkeys(step for check in tests for step in change.with_build(check)[:-1]))
        if not narrowed:
            checks = [check for check in change.checks if check in checks or check in builds]
            return (await self.runner.run(change.final, checks, emit, watch=await lines_to_watch(change)))[1]
        broken = [result for result in (await self.runner.run(change.final, builds, emit))[1] if not result.ok]
        return broken or [await self.runner.run_part(check, [inside], emit) for check, inside in narrowed]

    async def explain(self, results: Sequence[CheckResult], emit: Emit) -> str:
        """The results for the model, with each failure labelled as new or old once files have changed."""
        from assay.checks.evidence.gather import lines_never_run
        from assay.checks.verdict.feedback import account

        change = await self._change(emit)
        if not change.paths:
            splits = [Split(result, result.failures) for result in results]
            return f"{account(splits, labelled=False)}\n{await self._suspects(splits)}".rstrip()
        splits = [await change.split(result) for result in results]
        parts = [account(splits), await self._suspects(splits), await in_thread(lines_never_run, change, results)]
        return "\n".join(filter(None, parts))

    async def judge(self, emit: Emit, run: bool = True) -> Judgement:
        """The verdict on the project as it stands. Without `run`, only results that are already known count."""
        from assay.checks.verdict.decide import Facts, judgement_of

        turn, required, off = self._turn, bool(self._settings.check), self._settings.no_check
        level = self._settings.require
        saw_failure = self._earlier is not None and self.runner.cache.has_failures()
        if turn.base is None and not saw_failure and not (required and run and not off):
            # A turn that only reads takes no snapshot, which keeps a question quick in a large project.
            return judgement_of(Facts(gaps=("The checks did not run.",) if required else ())).requiring(level)
        from assay.checks.verdict.judge import recall

        last, turn.last = turn.last, None
        change = await self._change(emit)
        if last and (last.tree, last.changed) == (change.final, change.paths) and (turn.settled or not run):
            turn.last = last
        elif not change.paths and (off or not required):
            turn.last = recall(replace(change, checks=()) if off else change)
        elif off:
            turn.last = recall(replace(change, checks=()), "Checks are turned off.")
        elif run and await self._may_run(emit):
            turn.last = await self._judge(emit, required, defer_slow=self._interactive)
            turn.settled = True
        else:
            turn.last = recall(change, "The turn ended before the checks ran.")
        return turn.last.requiring(level)

    async def check_now(self, emit: Emit) -> Judgement:
        """Run every check, slow ones too, as the end of the last turn if nothing has moved since.

        The user asked for it, so it needs no approval.
        """
        turn, earlier = self._turn, self._earlier
        if earlier and earlier.checks and earlier.last and earlier.last.tree == await self.runner.tree():
            turn.base, turn.checks = earlier.base, earlier.checks
            turn.accepted = {tree: True for tree, accepted in earlier.accepted.items() if accepted}
        await self._change(emit)
        self.runner.cache.expire_failures()
        turn.last = await self._judge(emit, required=True)
        if await self._user_accepts(turn.last):
            turn.last = await self._judge(emit, required=True)
        return turn.last

    async def check_deferred(self) -> Judgement | None:
        """Run in full the slow checks that the last change left out. It works on a copy, so other turns can go on."""
        from assay.checks.verdict.judge import judge
        from assay.checks.verdict.saved import SavedVerdict, save_verdict

        turn, since = self._earlier, self._deferred_since
        if turn is None or turn.last is None or turn.base is None or since is None:
            return None
        base = replace(turn.base, tree=since.tree, moment=since.moment)
        rules = replace(self._rules(turn, turn.last.tree), required=True, on_copy=True)
        judgement = await judge(base, turn.last.tree, turn.checks, self.runner, rules)
        if self._earlier is turn and self._turn.base is None:
            self._deferred_since = None
            save_verdict(self._workspace.root, SavedVerdict.of(judgement, turn.session))
            self._pending.close(turn.session, self._change_to(turn, judgement.tree), judgement.tests_cleared)
        return judgement

    async def objection(self, emit: Emit) -> str | None:
        """What to tell a model that wants to stop, if anything."""
        if self._policy.read_only or self._policy.is_planning:
            return None
        from assay.checks.verdict.feedback import Objections

        if self._turn.objections is None:
            self._turn.objections = Objections(self._settings.check_retries, required=bool(self._settings.check))
        objections = self._turn.objections
        if objections.used and objections.may_retry and (split := await self._still_failing(emit)):
            return objections.to_repeat(split)
        judgement = await self.judge(emit)
        if self._policy.mode == "read-only" or not all(self._turn.approved.values()):
            return None
        if objection := objections.to(judgement):
            if judgement.verdict != "failed":
                return objection
            async with self._running(emit):
                return f"{objection}\n{await self._suspects(judgement.splits)}".rstrip()
        await self._user_accepts(judgement)
        return None

    async def _suspects(self, splits: Sequence[Split]) -> str:
        """Where the first check with failing tests points. It is measured once for each tree."""
        from assay.checks.suspects import name_suspects

        split = next((split for split in splits if split.result.failed), None)
        if split is None:
            return ""
        tree, known = await self.runner.tree(), self._turn.suspects
        whole = self.runner.known(tree, split.result.check)
        if tree not in known and whole:  # A run of only some tests does not say how long all of them take.
            known[tree] = await name_suspects(self.runner, whole, split.new or split.result.failures)
        return known.get(tree, "")

    async def _judge(self, emit: Emit, required: bool, defer_slow: bool = False) -> Judgement:
        from assay.checks.verdict.judge import judge

        async with self._running(emit):
            base, final = await self.base(), await self.runner.tree()
            rules = replace(self._rules(self._turn, final), required=required, defer_slow=defer_slow)
            return await judge(base, final, self._turn.checks, self.runner, rules, emit)

    def _rules(self, turn: _TurnState, tree: str) -> Rules:
        rules = rules_for(self._settings)
        return replace(rules, allow_test_changes=True) if turn.accepted.get(tree) else rules

    async def _still_failing(self, emit: Emit) -> Split | None:
        """Run first only the tests that sent the model back, which spares a long suite while they still fail."""
        from assay.checks.run.targets import MAX_TARGETS, WORTH_NARROWING_SECONDS, can_run_only

        tree = await self.runner.tree()
        for split in self._turn.last.splits if self._turn.last else ():
            result, check = split.result, split.result.check
            blamed = result.failures if self._settings.check else split.new
            tests = [failure.id for failure in blamed if failure.is_test][:MAX_TARGETS]
            worth_it = result.seconds >= WORTH_NARROWING_SECONDS and not self.runner.known(tree, check)
            if worth_it and can_run_only(self._workspace, check, tests):
                async with self._running(emit):
                    again = await self.runner.run_part(check, tests, emit)
                if failures := tuple(failure for failure in again.failures if failure.id in tests):
                    return Split(again, failures)
        return None

    async def _user_accepts(self, judgement: Judgement) -> bool:
        """Show the user a suspect change to the tests, once for each tree."""
        turn = self._turn
        if judgement.if_accepted in (None, "suspect") or self._confirm is None or judgement.tree in turn.accepted:
            return False
        from assay.checks.tampering.detect import diff_of

        diff = await in_thread(diff_of, self._change_to(turn, judgement.tree), judgement.suspect)
        answer = self._confirm(diff or f"Changed: {listed(judgement.suspect)}\n")
        turn.accepted[judgement.tree] = bool(await answer if inspect.isawaitable(answer) else answer)
        turn.settled = False
        return turn.accepted[judgement.tree]

    async def _may_run(self, emit: Emit) -> bool:
        approved = self._turn.approved
        if self._policy.ask_for_commands and (new := [check for check in self.checks if check not in approved]):
            commands = "\n".join(check.command for check in new)
            try:
                await self._policy.require(Approval("check", ("check",), "no sandbox confines it", commands), emit)
                approved |= dict.fromkeys(new, True)
            except ToolError:
                approved |= dict.fromkeys(new, False)
        return all(approved.values())

    @asynccontextmanager
    async def _running(self, emit: Emit) -> AsyncIterator[None]:
        async with self._recorder.recording(emit) if self._recorder else nullcontext():
            yield
        for warning in self._workspace.shell.take_warnings():
            emit(Notice(warning, warning=True))

    async def _change(self, emit: Emit) -> Change:
        """From the turn's base to the project as it stands."""
        from assay.checks.change import with_new_projects

        await self.base()
        turn = self._turn
        change = self._change_to(turn, await self.runner.tree(), emit)
        if turn.detected_in != change.final and not self._settings.check:
            change = await in_thread(with_new_projects, change, self._settings.checks)
            turn.base, turn.checks, turn.detected_in = change.base, change.checks, change.final
        await in_thread(lambda: change.paths)
        return change

    def _change_to(self, turn: _TurnState, tree: str, emit: Emit = lambda event: None) -> Change:
        from assay.checks.change import Change

        assert turn.base is not None
        return Change(turn.base, tree, turn.checks, self.runner, emit)

    def _left_out(self, call: Call) -> str | None:
        """The file that a call wrote, if no tree shows it, as in an ignored `build` folder or in `node_modules`."""
        fence = self._workspace.fence
        with suppress(AssayError):
            if isinstance(given := call.arguments.get("path"), str):
                path = Path(fence.show(fence.resolve(given)))
                if not self._workspace.snapshots.left_out.isdisjoint(map(str, (path, *path.parents))):
                    return str(path)
        return None

    @cached_property
    def _pending(self) -> PendingChanges:
        from assay.checks.tampering.pending import PendingChanges

        return PendingChanges(self._workspace.snapshots, forgive=self._settings.allow_test_changes)


def rules_for(settings: Settings) -> Rules:
    from assay.checks.verdict.judge import Rules

    return Rules(
        bool(settings.check),
        settings.allow_test_changes,
        settings.allow_test_updates,
        require=settings.require,
        mutant_seconds=settings.mutants or 0,
    )


class CheckBeforeStop(Hook):
    """Apart from `Checking`, because it comes after every other hook, and a subagent's stop does not run it."""

    def __init__(self, checking: Checking) -> None:
        self._checking = checking

    async def before_stop(self, turn: Turn) -> str | None:
        return await self._checking.objection(turn.emit)
