"""One conversation in an editor: a `Coder`, with its events and its questions sent to that editor."""

import asyncio
import contextlib
import os
from pathlib import Path
from typing import Any

import acp
from acp import schema

from assay.bridges.acp.updates import Translator, aside, diffs_of, verbatim
from assay.checks.verdict.judgement import Judgement
from assay.coder.coder import Coder
from assay.coder.receipt import is_worth_showing, judgement_receipt, turn_receipt
from assay.coder.wiring import untrusted_warning
from assay.core.approval import Answer, Approval
from assay.core.events import Event
from assay.core.messages import Attachment
from assay.errors import UsageError
from assay.policy.policy import Mode
from assay.project.commands import by_name, expanded, find_commands
from assay.project.settings import Settings
from assay.tools.workflow import workflow

_MODES: dict[Mode, tuple[str, str]] = {
    "auto": ("Auto", "Change files and run sandboxed commands without asking"),
    "ask": ("Ask", "Ask before every change"),
    "plan": ("Plan", "Read and run commands, but change nothing"),
    "read-only": ("Read only", "Change nothing"),
}
_COMMANDS = {
    "check": "Run the project's checks",
    "undo": "Undo the last turn",
    "redo": "Reverse the last undo",
    "compact": "Summarise the conversation to free the context",
}
# The protocol has no reason for giving up. Its "refusal" would make the editor drop the user's message.
_STOP_REASONS: dict[str, schema.StopReason] = {
    "max_steps": "max_turn_requests",
    "budget": "max_tokens",
    "interrupted": "cancelled",
}


class EditorSession:
    def __init__(self, editor: acp.Client, root: Path, settings: Settings, resume: str | None) -> None:
        self.root = root
        self._editor = editor
        self._translator = Translator(root)
        self._outbox: asyncio.Queue[Any] = asyncio.Queue()
        self._turn: asyncio.Task[schema.PromptResponse] | None = None
        self._coder = Coder(
            root,
            settings=settings,
            resume=resume,
            interactive=True,
            on_event=self._hear,
            approve=self._approve,
            confirm_test_changes=self._confirm_test_changes,
        )
        self._coder.tools.add(workflow)
        if settings.untrusted:
            self._coder.warnings.append(untrusted_warning(settings))
        files = find_commands(root, self._coder.warnings.append)
        self._users_commands = by_name(self._coder.skills, files, taken=_COMMANDS)
        self.id = self._coder.session
        self._sender = asyncio.create_task(self._send_in_order())

    @property
    def modes(self) -> schema.SessionModeState:
        modes = [schema.SessionMode(id=mode, name=name, description=about) for mode, (name, about) in _MODES.items()]
        return schema.SessionModeState(current_mode_id=self._coder.policy.mode, available_modes=modes)

    def set_mode(self, mode: str) -> None:
        if mode not in _MODES:
            raise UsageError(f"Unknown mode {mode!r}. The modes are: {', '.join(_MODES)}.")
        self._coder.policy.mode = mode

    def announce_commands(self) -> None:
        described = _COMMANDS | {name: own.description for name, own in self._users_commands.items()}
        commands = [schema.AvailableCommand(name=name, description=about) for name, about in described.items()]
        self._outbox.put_nowait(schema.AvailableCommandsUpdate(available_commands=commands))

    async def replay(self) -> None:
        for update in self._translator.replay(self._coder.conversation, self._coder.tools):
            self._outbox.put_nowait(update)
        self.announce_commands()
        await self._outbox.join()

    async def prompt(self, text: str, attachments: list[Attachment]) -> schema.PromptResponse:
        if self._turn and not self._turn.done():
            raise UsageError("A turn is already running in this conversation. Wait for it, or cancel it.")
        turn = self._turn = asyncio.create_task(self._answer(text, attachments))
        try:
            await asyncio.wait([turn])
        finally:
            self.cancel()
        await self._outbox.join()
        if turn.cancelled():
            return schema.PromptResponse(stop_reason="cancelled")
        return turn.result()

    def cancel(self) -> None:
        """Only once: a second cancellation would cut short the cleaning up after the first."""
        if self._turn and not self._turn.cancelling():
            self._turn.cancel()

    async def close(self) -> None:
        self.cancel()
        if self._turn:
            await asyncio.wait([self._turn])
        await self._coder.aclose()
        await self._outbox.join()
        self._sender.cancel()

    async def _answer(self, text: str, attachments: list[Attachment]) -> schema.PromptResponse:
        command = text[1:].strip() if text.startswith("/") else ""
        if command == "check":
            judgement = await self._coder.acheck()
            self._say(judgement_receipt(judgement).lines())
            return _answer_with(judgement, "end_turn")
        if command in _COMMANDS:
            self._say(await self._obey(command))
            return schema.PromptResponse(stop_reason="end_turn")
        report = await self._coder.arun(expanded(text, self._users_commands), attachments)
        if report.stop == "gave_up":
            self._say([report.text])
        if is_worth_showing(report):
            self._say(turn_receipt(report).lines())
        if report.judgement.deferred and report.verdict == "unchecked":
            self._coder.check_in_background(lambda later: self._say(judgement_receipt(later).lines()))
        return _answer_with(report.judgement, _STOP_REASONS.get(report.stop, "end_turn"))

    async def _obey(self, command: str) -> list[str]:
        if command == "compact":
            await self._coder.acompact()
            return []
        rewound = await (self._coder.aundo() if command == "undo" else self._coder.aredo())
        return rewound.lines() if rewound else [f"There is nothing to {command}."]

    async def _approve(self, approval: Approval) -> Answer:
        path = approval.arguments.get("path")
        changes = diffs_of(self.root / path, approval.diff) if isinstance(path, str) else []
        why = verbatim(f"{approval.command}\n{approval.why}".strip())
        return await self._ask(approval.call_id, [*changes, why], always=approval.rule)

    async def _confirm_test_changes(self, diff: str) -> bool:
        question = "The checks pass only with these changes to the tests. Accept them?"
        return await self._ask("", [verbatim(diff)], title=question) == "once"

    async def _ask(self, call_id: str, content: list[Any], always: str = "", title: str | None = None) -> Answer:
        options = [
            schema.PermissionOption(option_id="once", name="Allow", kind="allow_once"),
            schema.PermissionOption(option_id="always", name=f"Always allow {always}"[:200], kind="allow_always"),
            schema.PermissionOption(option_id="no", name="Reject", kind="reject_once"),
        ]
        call = schema.ToolCallUpdate(tool_call_id=call_id or os.urandom(6).hex(), title=title, content=content)
        await self._outbox.join()  # The editor must know the call before it is asked about it.
        try:
            reply = await self._editor.request_permission(
                session_id=self.id, tool_call=call, options=[o for o in options if always or o.option_id != "always"]
            )
        except (acp.RequestError, ConnectionError):
            return "no"
        chosen = reply.outcome.option_id if isinstance(reply.outcome, schema.AllowedOutcome) else "no"
        return "once" if chosen == "once" else "always" if chosen == "always" else "no"

    def _say(self, lines: list[str]) -> None:
        if lines:
            self._outbox.put_nowait(aside("\n".join(lines)))

    def _hear(self, event: Event) -> None:
        for update in self._translator.updates_for(event):
            self._outbox.put_nowait(update)

    async def _send_in_order(self) -> None:
        while True:
            update = await self._outbox.get()
            # An editor that has gone, or one update that cannot be sent, must not hold up the rest.
            with contextlib.suppress(Exception):
                await self._editor.session_update(session_id=self.id, update=update)
            self._outbox.task_done()


def _answer_with(judgement: Judgement, stop: schema.StopReason) -> schema.PromptResponse:
    evidence = judgement.evidence.to_json() if judgement.evidence else None
    outcome = {"verdict": judgement.verdict, "evidence": evidence}
    return schema.PromptResponse(stop_reason=stop, field_meta={"assay": outcome})
