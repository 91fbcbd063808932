"""Decide, for every tool call, whether it runs, waits for approval or is refused. A deny rule beats everything."""

import asyncio
import os
import shlex
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from assay.core.approval import Answer, Approval, Approve, ask_approval
from assay.core.events import Emit, Notice
from assay.core.messages import ToolCall
from assay.core.threads import in_thread
from assay.core.tools import Output
from assay.core.traits import paths_in
from assay.core.turn import Call, Hook, Proceed
from assay.errors import AssayError, ToolError, UsageError
from assay.policy.rules import Access, Rules, rule_for_path
from assay.workspace.fence import GitClosedError
from assay.workspace.network.gate import Approver
from assay.workspace.sandbox.grants import Grants, is_grant
from assay.workspace.secrets.files import is_secret_file, may_be_secret_file
from assay.workspace.workspace import Workspace

Mode: TypeAlias = Literal["auto", "ask", "plan", "read-only"]

MAX_GRANTS_PER_CALL = 4
MAX_FLAG_CHARS = 400

_planning: ContextVar[tuple["Policy", ...]] = ContextVar("planning", default=())


@dataclass(frozen=True)
class DeniedCall:
    """A call that was refused, whole or in part. `rules` would allow it; none does, past a deny rule or a mode."""

    tool: str
    title: str
    why: str
    rules: tuple[str, ...] = ()


class Policy(Hook):
    """Without `approve`, whatever needs approval is refused at once, naming the flag that allows it."""

    def __init__(
        self,
        workspace: Workspace,
        *,
        mode: Mode = "auto",
        allow: Iterable[str] = (),
        deny: Iterable[str] = (),
        approve: Approve | None = None,
    ) -> None:
        if mode not in get_args(Mode):
            raise UsageError(f"Unknown mode {mode!r}. Use auto, ask, plan or read-only.")
        self.mode = mode
        self.allowed, self.denied = Rules(allow), Rules(deny)
        self.approve = approve
        # For one turn, in which nothing runs but the reading tools.
        self.read_only = False
        # For when no sandbox works: every command asks, whatever the mode.
        self.ask_for_commands = False
        self.denied_calls: list[DeniedCall] = []
        self._workspace = workspace
        self._open_secrets: list[Path] = []
        self._asking: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = weakref.WeakKeyDictionary()
        workspace.files.hidden = self._is_hidden
        workspace.shell.deny(self.denied.grants)

    def allow(self, rule: str) -> None:
        """Add an allow rule; a grant opens the sandbox from the next command on."""
        if self.denied.grants.allows(rule):
            raise UsageError(f"A deny rule forbids {rule}. Remove that rule first.")
        self.allowed.add(rule)
        if is_grant(rule):
            self._workspace.shell.grant(rule)

    def deny(self, rule: str) -> None:
        """Add a deny rule. A host closes from its next connection on; another opening cannot be taken back."""
        shell, opened = self._workspace.shell, Grants().adding(rule)
        if shell.grants.allows(rule) and not opened.hosts:
            raise UsageError(f"The sandbox is already open for {rule}. To close it, start again with --deny.")
        self.denied.add(rule)
        shell.deny(self.denied.grants)

    @property
    def is_planning(self) -> bool:
        """Whether this task's calls may only read, and run shell lines with the project read-only."""
        return self.mode == "plan" or self in _planning.get()

    @contextmanager
    def planning(self) -> Iterator[None]:
        """Plan mode for the calls that this task makes in the block, such as those of one turn or one subagent."""
        token = _planning.set((*_planning.get(), self))
        try:
            yield
        finally:
            _planning.reset(token)

    async def around_call(self, call: Call, proceed: Proceed) -> Output:
        if self.denied.name_tool(call.tool.name):
            raise self._forbidden(call, f"the tool {call.tool.name}")
        if call.effect == "read":
            return await self._read(call, proceed)
        if self.read_only or self.mode == "read-only":
            phase = "this turn is read-only" if self.read_only else "--mode read-only allows no changes"
            return self._not_in_this_mode(call, phase, "the reading tools")
        if self.is_planning:
            return await self._plan(call, proceed)
        if call.tool.traits.quotes_file:
            await self._before_edit(call)
        approval = self._approval_for(call)
        if await self._will_need_git(call):
            return await self._run_with_git(call, approval, proceed)
        if approval:
            await self.require(approval, call.emit)
        return await self._run_with_grants(call, proceed)

    async def require(self, approval: Approval, emit: Emit) -> Answer:
        """Ask the user. Raises ToolError unless the answer is "once" or "always"."""
        title = ToolCall("", approval.tool, approval.arguments).title
        denial = DeniedCall(approval.tool, title, approval.why, approval.rules)
        if self.approve is None:
            self.denied_calls.append(denial)
            flags = " ".join(f"--allow {shlex.quote(rule)}" for rule in approval.rules)
            flags = flags if len(flags) <= MAX_FLAG_CHARS else "--allow with the whole command as bash(COMMAND)"
            emit(Notice(f"Denied {approval.tool}: {approval.why}. To allow it, pass {flags}", warning=True))
            raise ToolError(
                f"this needs approval ({approval.why}), and nobody can be asked. The user can allow it with {flags}. "
                "Go on without it, or give up and say what you need."
            )
        # Parallel calls ask one at a time, and an "always" may answer those that waited.
        async with self._asking.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            is_answered = approval.rules and set(approval.rules) <= set(self.allowed)
            answer = "always" if is_answered else await ask_approval(self.approve, approval)
            if answer == "always":
                for rule in approval.rules:
                    self.allow(rule)
                return "always"
        if answer is True or answer == "once":
            return "once"
        self.denied_calls.append(denial)
        raise ToolError(
            f"the user declined this ({approval.why}). Do not try it another way; go on without it, or ask."
        )

    async def _plan(self, call: Call, proceed: Proceed) -> Output:
        traits = call.tool.traits
        if not (traits.runs_shell_line or traits.delegates):
            return self._not_in_this_mode(call, "nothing may change while planning", "the reading tools and bash")
        # It can change nothing, so the hooks further in take no snapshot for it, and no verdict hangs on it.
        reading = replace(call, tool=replace(call.tool, effect="read"))
        if traits.delegates:
            return await proceed(reading)
        with self._workspace.shell.read_only():
            if approval := self._approval_for(call):
                await self.require(approval, call.emit)
            return await self._run_with_grants(reading, proceed)

    async def _will_need_git(self, call: Call) -> bool:
        """Asking first spares a line such as `git stash; make test; git stash pop` from running half, and twice."""
        shell, line = self._workspace.shell, call.arguments.get("command")
        if not (self.approve and call.tool.traits.runs_shell_line and isinstance(line, str) and "git" in line):
            return False
        if not shell.sandbox or shell.grants.git or self.denied.grants.git:
            return False
        from assay.policy.commands import writes_to_git

        if not writes_to_git(line, self._workspace.fence):
            return False
        return await in_thread(lambda: shell.backend.name) != "landlock-only"  # Which cannot keep .git read-only.

    async def _run_with_git(self, call: Call, other: Approval | None, proceed: Proceed) -> Output:
        """One question covers both the `git` permission and whatever else the line needs approval for."""
        rules, why = ["git"], "it changes the git repository"
        if other:
            rules, why = [*other.rules, *rules], f"{other.why}; {why}"
        if await self.require(_approval(call, rules, why), call.emit) == "always":
            return await self._run_with_grants(call, proceed)
        with self._workspace.shell.granted("git"):
            return await self._run_with_grants(call, proceed)

    def _not_in_this_mode(self, call: Call, why: str, instead: str) -> Output:
        self.denied_calls.append(DeniedCall(call.tool.name, _title(call), why))
        return Output.error(f"{call.tool.name} did not run: {why}. Use {instead}, and say what to change.")

    def _forbidden(self, call: Call, what: str) -> ToolError:
        self.denied_calls.append(DeniedCall(call.tool.name, _title(call), f"a deny rule forbids {what}"))
        return ToolError(f"a deny rule forbids {what}. Do not try it another way; go on without it, or tell the user.")

    def _approval_for(self, call: Call) -> Approval | None:
        name, traits, root = call.tool.name, call.tool.traits, self._workspace.root
        unconfined = self.ask_for_commands and traits.runs_commands
        asks = (self.mode == "ask" or unconfined) and not traits.delegates and not self.allowed.name_tool(name)
        prefix = "no sandbox is working, and " if unconfined and asks else ""
        if isinstance(line := call.arguments.get("command"), str):
            # Deny rules hold for any tool's `command`, as they do for its `path`. Only a shell line can be allowed.
            reasons = self._reasons_to_ask(call, line, asks and traits.runs_shell_line)
            if traits.runs_shell_line:
                return _approval(call, reasons.values(), prefix + "; ".join(list(reasons)[:5])) if reasons else None
        paths = (
            [self._forms(call, "write", path) for path in paths_in(call.arguments)] if call.effect == "write" else []
        )
        if not asks or (paths and all(self.allowed.name_path("write", forms[-1], root) for forms in paths)):
            return None
        if unconfined:
            return _approval(call, [name], f"{prefix}{name} runs commands")
        approval = _approval(call, [name], "every change asks in this mode")
        # Any other error is final: nobody should be asked about an edit that cannot be made.
        with suppress(GitClosedError):
            if call.tool.preview:
                approval = replace(approval, diff=call.tool.preview(**call.arguments).diff)
        return approval

    def _reasons_to_ask(self, call: Call, line: str, ask_by_default: bool) -> dict[str, str]:
        """Each reason to ask about a shell line, with a rule that settles it. Raises if a deny rule names a part."""
        if not ask_by_default and not self.denied.concern_commands:
            return {}
        from assay.policy.commands import judge_line

        ruling = judge_line(line, self.allowed, self.denied, self._workspace.fence, ask_by_default)
        if ruling.forbidden:
            raise self._forbidden(call, ruling.forbidden)
        return ruling.open

    async def _before_edit(self, call: Call) -> None:
        """An edit that misses, or matches only loosely, quotes the file. That is reading it."""
        for path in paths_in(call.arguments):
            if self._is_guarded_secret(forms := self._forms(call, "read", path)):
                with suppress(ToolError):
                    if call.tool.preview and not call.tool.preview(**call.arguments).notes:
                        continue
                await self._ask_to_read(call, forms[-1])

    async def _ask_to_read(self, call: Call, secret: Path) -> None:
        shown = self._workspace.fence.show(secret)
        await self.require(_approval(call, [rule_for_path("read", shown)], f"{shown} may hold secrets"), call.emit)

    async def _read(self, call: Call, proceed: Proceed) -> Output:
        paths, refusals, opened = paths_in(call.arguments), {}, []
        for path in paths:
            try:
                forms = self._forms(call, "read", path)
                if not call.tool.traits.lists_names and self._is_guarded_secret(forms):
                    await self._ask_to_read(call, forms[-1])
                    opened.append(forms[-1])
            except ToolError as refusal:
                refusals[path] = refusal
        if refusals and len(refusals) == len(set(paths)):
            raise next(iter(refusals.values()))
        if refusals:
            call = replace(call, arguments=call.arguments | {"paths": [path for path in paths if path not in refusals]})
        self._open_secrets += opened
        try:
            output = await self._run_with_grants(call, proceed)
        finally:
            for real in opened:
                self._open_secrets.remove(real)
        notes = "".join(f"\n\n{path}: error: {refusal}" for path, refusal in refusals.items())
        return replace(output, text=output.text + notes) if notes else output

    async def _run_with_grants(self, call: Call, proceed: Proceed) -> Output:
        """When the sandbox blocks a call, offer to open what it needs, and run it again."""
        shell = self._workspace.shell
        with ExitStack() as once:
            once.enter_context(shell.asking(self._approver(call)))
            output = await proceed(call)
            for _ in range(MAX_GRANTS_PER_CALL):
                if not is_grant(rule := output.needs) or shell.grants.allows(rule):
                    break
                try:
                    if self.denied.grants.allows(rule):
                        raise self._forbidden(call, rule)
                    why = f"the sandbox blocked it, and it can run again with the permission `{rule}`"
                    if await self.require(_approval(call, [rule], why), call.emit) == "once":
                        once.enter_context(shell.granted(rule))
                except ToolError as refusal:
                    text = f"error: {refusal}\n{output.text.removeprefix('error: ')}"
                    return replace(output, text=text, is_error=True, summary=f"needs {rule}")
                output = await proceed(call)
        return output

    def _approver(self, call: Call) -> Approver:
        """Asks about each host as the call dials it, while the call waits."""

        async def ask(rule: str, why: str) -> bool:
            try:
                await self.require(_approval(call, [rule], why), call.emit)
            except ToolError:
                return False
            return True

        return Approver(ask, lambda host: self._forbidden(call, f"the host {host}"), self.approve is not None)

    def _forms(self, call: Call, access: Access, path: str) -> list[Path]:
        """A path as it was named and, last, as it resolves. Raises if a deny rule names either."""
        root = self._workspace.root
        forms = [Path(os.path.normpath(root / path))]
        with suppress(AssayError):  # The tool itself will say what is wrong with the path.
            forms.append(self._workspace.fence.resolve(path))
        if any(self.denied.name_path(access, form, root) for form in forms):
            raise self._forbidden(call, f"{'reading' if access == 'read' else 'writing to'} {path}")
        return forms

    def _is_guarded_secret(self, forms: list[Path]) -> bool:
        return len(forms) == 2 and any(map(is_secret_file, forms)) and not self._may_read_secret(forms[-1])

    def _may_read_secret(self, path: Path) -> bool:
        return self.allowed.name_tool("read_file") or self.allowed.name_path("read", path, self._workspace.root)

    def _is_hidden(self, path: Path) -> bool:
        root = self._workspace.root
        if self.denied.name_path("read", path, root):
            return True
        if not may_be_secret_file(path.name):
            return False
        return path not in self._open_secrets and not self._may_read_secret(path) and is_secret_file(path)


def _approval(call: Call, rules: Iterable[str], why: str) -> Approval:
    command = call.arguments.get("command") if call.tool.traits.runs_shell_line else ""
    return Approval(call.tool.name, tuple(dict.fromkeys(rules)), why, str(command or ""), "", call.arguments, call.id)


def _title(call: Call) -> str:
    return ToolCall(call.id, call.tool.name, call.arguments).title
