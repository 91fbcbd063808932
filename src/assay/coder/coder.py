"""The coding agent: an `Agent` wired to a workspace, a policy and the project's checks."""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from assay.agent.agent import Agent
from assay.agent.arguments import checked_listener
from assay.agent.front import Attachments, Front, user_message
from assay.coder.facts import pin
from assay.coder.hooks.checking import Checking
from assay.coder.hooks.recording import Recorder
from assay.coder.prompt import system_prompt
from assay.coder.report import Report
from assay.coder.surroundings import Surroundings
from assay.coder.timeline import Rewound, Timeline
from assay.coder.toolbox import workspace_tools
from assay.coder.turn import CodingTurn, open_turn
from assay.coder.wiring import extensions, model_options, open_workspace, untrusted_warning
from assay.core.approval import Approve
from assay.core.conversation import Conversation
from assay.core.dispatch import run_call
from assay.core.events import Emit, Event, Finished, HistoryReset, Notice
from assay.core.messages import ToolCall, ToolResult, UserMessage
from assay.core.model import Model, Profile
from assay.core.schema.values import as_list
from assay.core.threads import block_on, in_thread
from assay.core.turn import Hook, Turn
from assay.errors import AssayError
from assay.history.log import ConversationLog
from assay.history.store import Store
from assay.policy.exposure import Exposure
from assay.policy.policy import Policy
from assay.policy.redaction import Redactor
from assay.project.instructions import InstructionFiles
from assay.project.settings import Settings, load_settings, with_overrides
from assay.project.skills import find_skills, skills_prompt
from assay.toolchains.check import Check
from assay.tools.checking import checking_tools
from assay.tools.patching import patch_tool, writes_patches
from assay.workspace.workspace import existing_folder

if TYPE_CHECKING:
    from assay.checks.change import Base
    from assay.checks.evidence.evidence import Evidence
    from assay.checks.verdict.judgement import Judgement
    from assay.workspace.snapshots.journal import Journal


class Coder(Front):
    """Works on the project in `root`. Any setting can be given as a keyword, such as `check=["pytest"]`."""

    def __init__(
        self,
        root: str | os.PathLike[str] = ".",
        model: str | Model | None = None,
        *,
        tools: Iterable[Callable[..., Any]] = (),
        hooks: Iterable[Hook] = (),
        approve: Approve | None = None,
        on_event: Emit | None = None,
        context: object = None,
        resume: str | None = None,
        interactive: bool = False,
        confirm_test_changes: Callable[[str], Awaitable[bool] | bool] | None = None,
        settings: Settings | None = None,
        **overrides: Any,
    ) -> None:
        self.root = existing_folder(root)
        overrides |= {"model": model} if isinstance(model, str) else {}
        self.settings = settings = with_overrides(settings or load_settings(self.root), **overrides)
        self._first_settings = settings
        self.workspace = workspace = open_workspace(self.root, settings)
        self.policy = Policy(workspace, mode=settings.mode, allow=settings.allow, deny=settings.deny, approve=approve)
        self.redactor = Redactor(workspace)
        self._exposure = Exposure(workspace)
        self.recorder = Recorder(workspace)

        self.warnings: list[str] = []
        if settings.untrusted and not interactive:
            self.warnings.append(untrusted_warning(settings))
        self.skills = find_skills(self.root, self.warnings.append)
        for skill in self.skills:
            workspace.fence.allow_reading(skill.folder)
        instruction_files = InstructionFiles(self.root, self.warnings.append, workspace.files.hidden)
        self.instructions = instruction_files.prompt()
        added = extensions(workspace, settings, self.recorder, self.policy)
        own_tools: list[Callable[..., Any]] = [*added.tools, *as_list(tools)]
        own_hooks: list[Hook] = [*added.guards, *as_list(hooks)]
        # Where the change of another program's model began.
        self._served_since: tuple[Base, Sequence[Check]] | None = None
        self.checking = Checking(
            workspace,
            settings,
            self.recorder,
            self.policy,
            interactive=interactive,
            confirm_test_changes=confirm_test_changes,
            other_hooks=bool(own_hooks),
        )
        self.surroundings = Surroundings(workspace, settings, self.policy, self.checking, instruction_files)
        # What a subagent inherits.
        self.guards: list[Hook] = [self.redactor, self.policy, self._exposure, self.checking, self.recorder, *own_hooks]
        self.agent = Agent(
            settings.model if model is None else model,
            [*workspace_tools(workspace), *checking_tools(workspace, self.checking), *own_tools],
            system_prompt(self.root, self.instructions, skills_prompt(self.skills)),
            settings.max_steps,
            hooks=[*self.guards, *added.hooks],
            context=context,
            max_tokens=settings.max_tokens,
            max_cost=settings.max_cost,
            timeout=settings.timeout,
            **model_options(settings),
        )
        self.tools = self.agent.tools
        self._fit_tools_to_model()
        self._on_event = on_event and checked_listener(on_event)
        self._background: asyncio.Task[None] | None = None
        self._store = Store(self.root)
        self._follow(self._store.open(resume) if resume else self._store.create())

    @property
    def conversation(self) -> Conversation:
        return self._log.conversation

    @property
    def journal(self) -> Journal:
        return self.workspace.journal

    @property
    def session(self) -> str:
        """The id of the saved conversation."""
        return self._log.id

    async def arun(self, task: str, attachments: Attachments = (), read_only: bool = False) -> Report:
        """Do a task. The project's checks, not the model, set the report's verdict."""
        return await self._take_turn(user_message(task, attachments), read_only=read_only)

    def run(self, task: str, attachments: Attachments = (), read_only: bool = False) -> Report:
        return block_on(self.arun(task, attachments, read_only))

    def use_model(self, model: str | Model) -> None:
        """Go on with another model, keeping the history."""
        settings = self.settings
        if isinstance(model, str):
            settings = with_overrides(self._first_settings, model=model)  # A way back keeps the base URL.
        self.agent.use_model(model, **model_options(settings))
        self.settings = settings
        self._fit_tools_to_model()

    async def acheck(self) -> Judgement:
        """Run every check now, slow ones too."""
        with self.agent.exclusively(), self._open_turn("Run the checks."):
            return await self.checking.check_now(self.conversation.emit)

    def check_in_background(self, show: Callable[[Judgement], None]) -> None:
        """Run in full the slow checks that the last turn left out, in place of any such run for an earlier turn."""

        async def check() -> None:
            try:
                if judgement := await self.checking.check_deferred():
                    show(self.redactor.redacted(judgement))
            except (AssayError, OSError) as error:
                self.conversation.emit(Notice(f"The checks in the background stopped. {error}", warning=True))

        if self._background:
            self._background.cancel()
        self._background = asyncio.create_task(check())

    async def wait_for_background(self) -> None:
        if self._background:
            await asyncio.wait([self._background])

    async def known_checks(self) -> list[Check]:
        return await in_thread(lambda: self.checking.checks)

    async def serve_call(self, call: ToolCall, profile: Profile) -> ToolResult:
        """Run a call for another program's model. One that can change the project is a turn of its own."""
        turn = self.agent.new_turn()
        turn.profile = profile
        if (tool := self.tools.find(call.name)) is None or tool.effect == "read":
            return await run_call(turn, call)
        label = f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}"[:200]
        with open_turn(label, "", self.recorder, self.checking):
            if not tool.traits.runs_checks:
                result = await run_call(turn, call)
                self._served_since = self._served_since or self.checking.start
                return result
            return await self._serve_check(turn, call)

    async def _serve_check(self, turn: Turn, call: ToolCall) -> ToolResult:
        """A whole check also gives the verdict on all that the client changed since the last `demonstrated`."""
        from assay.coder.receipt import judgement_receipt

        if self._served_since:
            base, checks = self._served_since
            await self.checking.start_from(base.tree, checks, base.moment.ns)
        result = await run_call(turn, call)
        self._served_since = self.checking.start
        if result.is_error or any(call.arguments.values()) or not self._served_since:
            return result
        judgement = self.redactor.redacted(await self.checking.judge(turn.emit))
        if judgement.verdict == "verified" and judgement.evidence and judgement.evidence.level == "demonstrated":
            self._served_since = None
        if not judgement.evidence:
            return result
        return replace(result, text="\n".join([result.text, *judgement_receipt(judgement).lines()]))

    async def last_evidence(self) -> Evidence | None:
        """The evidence for the last change, unless files have changed since."""
        judgement = await self.checking.last_judgement()
        return judgement.evidence if judgement else None

    async def run_users_call(self, typed: str, call: ToolCall, window: int | None, quote: Callable[[str], str]) -> None:
        """Run a call that the user typed, as a turn with no verdict. The model reads its quoted output next turn."""
        turn = self.agent.new_turn()
        turn.hooks = [self.redactor, self.policy, self.recorder]
        turn.profile = replace(turn.profile, window=window or turn.profile.window)
        output = "It was interrupted."
        mode = self.policy.mode
        with self._open_turn(typed, in_history=True):
            try:
                # Plan mode holds back the model, not the user.
                self.policy.mode = "auto" if mode == "plan" else mode
                output = (await run_call(turn, call)).text
            finally:
                self.policy.mode = mode
                self.add(typed + quote(output))

    async def acompact(self, focus: str = "") -> None:
        turn = self.agent.new_turn()
        with self.agent.exclusively():
            turn.profile = await turn.model.profile(turn.emit)
            await self.agent.compactor.compact(turn, focus)

    async def aundo(self, force: bool = False, keep: bool = False) -> Rewound | None:
        """Take back the last turn: its file changes and its part of the conversation. None if there is none.

        After a conflict, call it again: `force` replaces the later changes, and `keep` lets them stand.
        """
        with self.agent.exclusively():
            return await self.timeline.undo(force, keep)

    async def aredo(self, force: bool = False, keep: bool = False) -> Rewound | None:
        with self.agent.exclusively():
            return await self.timeline.redo(force, keep)

    def switch(self, conversation_id: str | None = None) -> None:
        """Go on with a saved conversation, or with a fresh one."""
        if conversation_id != self.session:
            self._move_to(self._store.open(conversation_id) if conversation_id else self._store.create())

    def fork(self) -> None:
        """Go on in a copy of this conversation."""
        self._move_to(self._store.fork(self.conversation))

    async def aclose(self) -> None:
        if self._background and self._background.cancel():
            await self.wait_for_background()
        self._log.close()
        try:
            await self.agent.aclose()
        finally:
            self.workspace.close()

    async def _take_turn(self, message: UserMessage, hooks: Sequence[Hook] = (), read_only: bool = False) -> Report:
        with self.agent.exclusively():
            while self.warnings:
                self.conversation.emit(Notice(self.warnings.pop(0), warning=True))
            turn = CodingTurn(
                self.agent,
                self.settings,
                self.workspace,
                self.policy,
                self.checking,
                self.recorder,
                self.surroundings,
                self.instructions,
            )
            with self._open_turn(message.text, in_history=True):
                report = await turn.run(message, hooks, read_only)
            await self._exposure.end_turn(report.changed, self.conversation.emit)
            report = self.redactor.redacted(replace(report, session=self.session))
            self.conversation.emit(Finished(report))
        if turn.failure:
            raise turn.failure
        return report

    def _fit_tools_to_model(self) -> None:
        if self.tools.traits_of("apply_patch").built_in:
            self.tools.remove("apply_patch")
        if writes_patches(self.agent.model.name) and "edit_file" in self.tools and "apply_patch" not in self.tools:
            self.tools.add(patch_tool(self.workspace))

    def _open_turn(self, label: str, in_history: bool = False) -> AbstractContextManager[None]:
        return open_turn(label, self.session, self.recorder, self.checking, self.timeline if in_history else None)

    def _move_to(self, log: ConversationLog) -> None:
        self._log.close()
        self.workspace.files.seen.forget()
        self._follow(log)

    def _follow(self, log: ConversationLog) -> None:
        self._log = log
        self.agent.conversation = log.conversation
        self.timeline = Timeline(log.conversation, self.workspace)
        log.conversation.redact = self.redactor.redacted
        log.conversation.listeners.append(self._hear)

    def _hear(self, event: Event) -> None:
        if isinstance(event, HistoryReset) and event.reason != "model":
            self.workspace.files.seen.forget()
        pin(self.conversation, event)
        if self._on_event:
            self._on_event(event)
