"""Assay's events as an editor's session updates."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from acp import schema

from assay.checks.results import CheckFinished, CheckStarted
from assay.core import events
from assay.core.conversation import Conversation
from assay.core.dispatch import clip
from assay.core.messages import AssistantMessage, ToolCall, ToolResult
from assay.core.tools import Registry
from assay.core.traits import Traits
from assay.history.markdown import fenced
from assay.tools.workflow import STATE_KEY, Entry

MAX_SHOWN_CHARS = 8_000
MAX_HUNKS = 100

_PLAN_STATUS: dict[str, schema.PlanEntryStatus] = {"pending": "pending", "active": "in_progress"}
_HUNK_HEADER = re.compile(r"^@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@.*\n", re.MULTILINE)


class Translator:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._diffs: dict[str, list[schema.FileEditToolCallContent]] = {}
        self._printed: dict[str, str] = {}
        self._checks: dict[tuple[str, str], str] = {}

    def updates_for(self, event: events.Event) -> Iterator[Any]:
        match event:
            case events.TextDelta(text):
                yield _said(text)
            case events.ReasoningDelta(text):
                yield schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text))
            case events.Notice(text):
                yield aside(text)
            case events.Retrying(reason):
                yield aside(f"Trying again: {reason}")
            case events.Progress(label, done=0, unit="bytes"):
                yield aside(label)
            case events.StateChanged(key, entries) if key == STATE_KEY:
                yield _plan(entries or [])
            case events.ToolStarted(call):
                yield self._started(call, event.traits)
            case events.ToolOutput(call_id, text):
                # An update replaces what the editor shows, so each carries the whole tail.
                tail = self._printed[call_id] = (self._printed.get(call_id, "") + text)[-MAX_SHOWN_CHARS:]
                yield _progress(call_id, content=[verbatim(tail)])
            case events.FileChanged(call_id, path, diff):
                self._diffs.setdefault(call_id, []).extend(diffs_of(self._root / path, diff))
            case events.ToolFinished(result=result):
                yield self._finished(result)
            case CheckStarted(name, command, against):
                call_id = self._checks[command, against] = f"check-{os.urandom(6).hex()}"
                title = f"{name}: {command}" + (f" (on {against})" if against else "")
                yield _start(call_id, title, kind="execute")
            case CheckFinished(command=command, against=against) if (command, against) in self._checks:
                # A new test should fail on the old code, and a linter that is not installed fails nothing.
                status = "completed" if event.ok or against or event.is_skipped else "failed"
                yield _progress(self._checks.pop((command, against)), status=status, content=[verbatim(event.summary)])
            case events.Finished():
                while self._checks:
                    yield _progress(self._checks.popitem()[1], status="failed")

    def replay(self, conversation: Conversation, tools: Registry) -> Iterator[Any]:
        for message in conversation.messages:
            if isinstance(message, ToolResult):
                yield self._finished(message)
            elif isinstance(message, AssistantMessage):
                if message.text:
                    yield _said(message.text)
                for call in message.calls:
                    yield self._started(call, tools.traits_of(call.name))
            elif not message.from_assay:
                yield schema.UserMessageChunk(content=schema.TextContentBlock(text=message.text))
        if entries := conversation.state.get(STATE_KEY):
            yield _plan(entries)

    def _started(self, call: ToolCall, traits: Traits) -> schema.ToolCallStart:
        path = call.arguments.get("path")
        return _start(
            call.id,
            " ".join(call.title.split())[:200],
            kind=traits.kind,
            locations=[schema.ToolCallLocation(path=str(self._root / path))] if isinstance(path, str) else None,
            raw_input=call.arguments,
        )

    def _finished(self, result: ToolResult) -> schema.ToolCallProgress:
        self._printed.pop(result.call_id, None)
        content = [*self._diffs.pop(result.call_id, ())[:MAX_HUNKS], verbatim(clip(result.text, MAX_SHOWN_CHARS))]
        return _progress(result.call_id, status="failed" if result.is_error else "completed", content=content)


def aside(text: str) -> schema.AgentMessageChunk:
    """Assay's own words, set apart from the model's. They may quote anything, so none of it counts as Markdown."""
    return _said(f"\n\n{fenced(text, '')}\n\n")


def verbatim(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=fenced(text, "")))


def diffs_of(path: Path, diff: str) -> list[schema.FileEditToolCallContent]:
    """Each hunk of a unified diff as the pair of texts that editors take."""
    header, *hunks = _HUNK_HEADER.split(diff)
    created = "--- /dev/null\n" in header
    return [
        schema.FileEditToolCallContent(
            path=str(path), old_text=None if created else _side(hunk, "-"), new_text=_side(hunk, "+")
        )
        for hunk in hunks
    ]


def _said(text: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))


def _side(hunk: str, mark: str) -> str:
    lines = itertools.pairwise([*hunk.split("\n"), ""])
    kept = []
    for line, after in lines:
        if line[:1] in (" ", mark):
            has_no_newline = after.startswith("\\")
            kept.append(line[1:] if has_no_newline else f"{line[1:]}\n")
    return "".join(kept)


def _start(call_id: str, title: str, **fields: Any) -> schema.ToolCallStart:
    return schema.ToolCallStart(tool_call_id=call_id, title=title, status="in_progress", **fields)


def _progress(call_id: str, **fields: Any) -> schema.ToolCallProgress:
    return schema.ToolCallProgress(tool_call_id=call_id, **fields)


def _plan(entries: list[Entry]) -> schema.AgentPlanUpdate:
    def planned(entry: Entry) -> schema.PlanEntry:
        # The protocol has no status for these two.
        note = f" ({entry['status']})" if entry["status"] in ("failed", "skipped") else ""
        status = _PLAN_STATUS.get(entry["status"], "completed")
        return schema.PlanEntry(content=entry["text"] + note, priority="medium", status=status)

    return schema.AgentPlanUpdate(entries=[planned(entry) for entry in entries])
