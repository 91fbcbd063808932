"""The user's own commands, run before and after a tool call and when the model stops."""

import asyncio
import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from assay.coder.hooks.recording import Recorder
from assay.coder.hooks.rewrites import Rewrites
from assay.core.dispatch import clip
from assay.core.events import Notice
from assay.core.messages import JsonObject
from assay.core.schema.signatures import schema_of
from assay.core.schema.validation import InvalidValueError, conform
from assay.core.schema.values import build
from assay.core.tools import Output
from assay.core.traits import paths_in
from assay.core.turn import Call, Hook, Proceed, Turn
from assay.errors import AssayError, UsageError
from assay.policy.policy import Policy
from assay.tools.bash import command_variables
from assay.workspace.sandbox.denials import READ_ONLY_PROJECT
from assay.workspace.sandbox.shell import Completed, Shell
from assay.workspace.workspace import Workspace

INPUT_FORMAT = 1
MAX_OBJECTIONS = 3
MAX_OUTPUT = 4_000


@dataclass(frozen=True)
class _Entry:
    on: Literal["before_tool", "after_tool", "stop"]
    command: str
    tools: tuple[str, ...] = ("*",)
    timeout: float = 60
    # A hook often runs project code, which the model may just have written.
    sandbox: bool = True


class UserHooks(Hook):
    """A command that exits 0 is silent. Any other end, a time-out too, is an objection that the model hears.

    In plan mode a hook that runs in the sandbox sees the project read-only, like the model's own commands.
    """

    def __init__(self, workspace: Workspace, hooks: Mapping[str, Any], policy: Policy) -> None:
        self._workspace = workspace
        self._policy = policy
        self._entries = {name: _parse(name, table) for name, table in hooks.items()}
        self._rewrites = Rewrites(workspace.files)

    async def before_request(self, turn: Turn) -> None:
        """What a hook rewrote outside any call, as when the model last stopped."""
        if notes := self._rewrites.take_notes():
            turn.conversation.tell("\n\n".join(notes))

    async def around_call(self, call: Call, proceed: Proceed) -> Output:
        facts: JsonObject = {"tool": call.tool.name, "arguments": call.arguments, "effect": call.effect}
        for name in self.matching("before_tool", call.tool.name):
            if objection := await self.run(name, facts):
                return Output.error(f"the call did not run. {objection}")
        output = await proceed(call)
        facts |= {"result": output.text, "is_error": output.is_error}
        paths = self._paths(call.arguments)
        if not output.is_error:
            for path in paths:
                self._rewrites.know(path)
        # A formatter would only complain that a deleted file is missing.
        was_deleted = call.tool.traits.edits_one_file and not output.is_error and not all(map(os.path.exists, paths))
        said = []
        for name in self.matching("after_tool", call.tool.name):
            if not was_deleted and (objection := await self.run(name, facts)):
                said.append(objection)
        return replace(output, text="\n\n".join([output.text, *self._rewrites.take_notes(), *said]))

    async def aclose(self) -> None:
        if "_unsandboxed" in vars(self):
            await asyncio.to_thread(self._unsandboxed.close)

    @cached_property
    def _unsandboxed(self) -> Shell:
        return Shell(self._workspace.fence, self._workspace.shell.grants, sandbox=False)

    def matching(self, moment: str, tool: str = "") -> list[str]:
        return [
            name
            for name, entry in self._entries.items()
            if entry.on == moment and any(fnmatchcase(tool, pattern) for pattern in entry.tools)
        ]

    async def run(self, name: str, facts: JsonObject) -> str | None:
        entry = self._entries[name]
        shell = self._workspace.shell if entry.sandbox else self._unsandboxed
        is_read_only = shell.sandbox and self._policy.is_planning
        with self._rewrites.by(name), shell.read_only() if is_read_only else nullcontext():
            done = await self._execute(entry, shell, facts)
        if done.exit_code == 0 and not done.timed_out:
            return None
        end = f"ran over {entry.timeout:g} s" if done.timed_out else f"exited with {done.exit_code}"
        if done.blocked is READ_ONLY_PROJECT:
            # A formatter that could not write has nothing to object to. A guard that failed still refuses the call.
            if entry.on != "before_tool":
                return None
            end += ", because the project is read-only in plan mode"
        return f"The user's hook '{name}' {end}:\n{clip(done.output.strip(), MAX_OUTPUT) or '(no output)'}"

    async def _execute(self, entry: _Entry, shell: Shell, facts: JsonObject) -> Completed:
        # The model's words travel as data, on stdin and in variables, and never as part of the command.
        variables = {"ASSAY_TOOL": facts.get("tool", ""), "ASSAY_FILE": self._file(facts.get("arguments", {}))}
        if entry.sandbox:  # Outside it, a program that the model put in the project's environment must not be found.
            variables |= command_variables(self._workspace)
        with tempfile.NamedTemporaryFile("w", dir=shell.temp, prefix="hook-", suffix=".json") as stdin:
            json.dump({"format": INPUT_FORMAT, "on": entry.on, **facts}, stdin)
            stdin.flush()
            command = ["bash", "-c", 'exec bash -c "$1" <"$2"', "hook", entry.command, stdin.name]
            return await shell.run(command, timeout=entry.timeout, env=variables)

    def _file(self, arguments: JsonObject) -> str:
        """The call's file, if it is one that tools may reach. Being absolute, it cannot be taken for a flag."""
        return "".join(map(str, self._paths({"path": arguments.get("path")})))

    def _paths(self, arguments: JsonObject) -> list[Path]:
        found = []
        for path in paths_in(arguments):
            with suppress(AssayError):
                found.append(self._workspace.fence.resolve(path))
        return found


class StopHooks(Hook):
    """Apart from `UserHooks`, because a subagent's stop is not the end of the user's turn."""

    def __init__(self, hooks: UserHooks, recorder: Recorder) -> None:
        self._hooks = hooks
        self._recorder = recorder
        self._turn: Turn | None = None
        self._objections = 0

    async def before_stop(self, turn: Turn) -> str | None:
        if turn is not self._turn:
            self._turn, self._objections = turn, 0
        for name in self._hooks.matching("stop"):
            async with self._recorder.recording(turn.emit):
                objection = await self._hooks.run(name, {"text": turn.text, "objections": self._objections})
            if objection and self._objections < MAX_OBJECTIONS:
                self._objections += 1
                return objection
            if objection:
                turn.emit(Notice(turn.conversation.redact(objection), warning=True))
        return None


def _parse(name: str, table: Any) -> _Entry:
    schema: JsonObject = schema_of(_Entry) | {"additionalProperties": False}
    schema["properties"]["command"]["pattern"] = r"\S"
    schema["properties"]["timeout"]["exclusiveMinimum"] = 0
    try:
        entry: _Entry = build(conform(table, schema), _Entry)
        if entry.on == "stop" and "tools" in table:
            raise InvalidValueError("tools has no meaning at stop")
    except InvalidValueError as problem:
        raise UsageError(f'In [hooks.{name}], {problem}. A hook is a table like: on = "stop", command = "…"') from None
    return entry
