"""Recover the calls that a model wrote as text, and keep their markup off the screen.

Text that only shows a call must never run it: an explained example, reasoning, or a quotation from a tool's result.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from assay.core.events import Emit, Event, Retrying, TextDelta
from assay.core.messages import AssistantMessage, JsonObject, ToolCall, ToolResult, new_call_id
from assay.core.model import Request
from assay.core.schema.validation import InvalidValueError, conform
from assay.models.apis.schemas import object_schema

if TYPE_CHECKING:
    from assay.models.text_calls.markup import Markup

NOT_JSON = 'the call is not valid JSON. Send it again as {"name": ..., "arguments": {...}}, with quotes escaped.'

_EXPLAINS = re.compile(
    r"\b(examples?|for instance|e\.g|such as|like (this|so)|looks? like|would|you (can|could|might)|"
    r"(the|this|following) (format|syntax|form)|is how|here('s| is) how|do(n't| not) (run|call))\b",
    re.IGNORECASE,
)
_BEGUN_CALL = re.compile(r'\s*(?:<tool_call>|```(?:json)?)?\s*\[?\s*\{\s*"name"\s*:\s*"([\w.-]+)"\s*,\s*"arguments"')
_OPENER_START = re.compile(r"[<\[{`]")
_LOOKAHEAD = 200


def recover_calls(message: AssistantMessage, request: Request, prompted: bool = False) -> AssistantMessage:
    """The message with its written calls made real, or else the same message.

    A `prompted` model was asked to write its calls, so one that opens the reply counts even if it is faulty:
    the error that it draws is what corrects the model.
    """
    from assay.models.text_calls.markup import find_markup

    text = message.text
    answer = _end_of_reasoning(text)
    found = list(find_markup(text, answer))
    opens_reply = bool(found) and not text[answer : found[0].start].strip()
    if prompted and not opens_reply and (begun := _BEGUN_CALL.match(text, answer)):
        return _with_calls(message, text[:answer], [ToolCall(new_call_id(), begun[1], {}, NOT_JSON)])
    if not found:
        return message

    ends = [answer] + [markup.end for markup in found]
    leads = [text[end : markup.start] for end, markup in zip(ends, found, strict=False)]
    trailing = text[found[-1].end :]
    if _EXPLAINS.search(" ".join([*map(_last_paragraph, leads), trailing])) or any(map(_opens_quotation, leads)):
        return message
    lenient = prompted and opens_reply
    if trailing.strip() and not (lenient and trailing.lstrip(" \r").startswith("\n")):
        return message
    if lenient:
        # Text after a call is the model's own guess at the result, and any call after that rests on the guess.
        found = found[: next((index for index, lead in enumerate(leads) if lead.strip()), len(found))]
        leads = []
    schemas = {tool.name.lower(): tool.parameters for tool in request.tools}
    written = [call for markup in found for call in markup.calls]
    if _quotes_a_result(found, request) or not (lenient or all(name.lower() in schemas for name, _ in written)):
        return message
    calls = [ToolCall(new_call_id(), name, _typed(arguments, schemas.get(name.lower()))) for name, arguments in written]
    return _with_calls(message, text[:answer] + "".join(leads), calls)


class MarkupFilter:
    """An `Emit` that holds text back from the point where a call may begin."""

    def __init__(self, emit: Emit, request: Request, prompted: bool = False) -> None:
        self._emit = emit
        self._names = [""] if prompted else [tool.name.lower() for tool in request.tools]
        self._shown: list[str] = []
        self._held = ""
        self._in_call = False

    def __call__(self, event: Event) -> None:
        if not isinstance(event, TextDelta):
            if isinstance(event, Retrying):
                self._shown, self._held, self._in_call = [], "", False
            self._emit(event)
        elif not self._in_call:
            self._held += event.text
            free = self._free_length()
            self._show(self._held[:free])
            self._held = self._held[free:]

    def finish(self, text: str) -> None:
        """Show what is still unseen of the reply's final text."""
        shown = "".join(self._shown)
        if (self._held or self._in_call) and text.startswith(shown):
            self._show(text[len(shown) :])

    @cached_property
    def _openers(self) -> tuple[str, ...]:
        """How a written call may begin, in lower case and without spaces."""
        from assay.models.text_calls.markup import FENCES, TAGS

        objects = [f'{{"name":"{name}' for name in self._names] + ['{"arguments"', '{"parameters"']
        bodies = [*objects, *("[" + body for body in objects), "<function=", *map(str.lower, TAGS)]
        return (*bodies, "```tool_c", *(fence + body for fence in FENCES for body in bodies))

    def _free_length(self) -> int:
        for start in _OPENER_START.finditer(self._held):
            ahead = self._held[start.start() : start.start() + _LOOKAHEAD]
            squeezed = "".join(ahead.lower().split())
            self._in_call = squeezed.startswith(self._openers)
            if self._in_call or (len(ahead) < _LOOKAHEAD and any(o.startswith(squeezed) for o in self._openers)):
                return start.start()
        return len(self._held)

    def _show(self, text: str) -> None:
        if text:
            self._shown.append(text)
            self._emit(TextDelta(text))


def _end_of_reasoning(text: str) -> int:
    """Some templates write `<think>` themselves, so a closing tag counts alone, unless a call's argument holds it."""
    from assay.models.text_calls.markup import find_markup

    before, closing, _ = text.partition("</think>")
    if text.lstrip().startswith("<think>"):
        return len(before + closing)
    if closing and not any(markup.start < len(before) < markup.end for markup in find_markup(text)):
        return len(before + closing)
    return 0


def _last_paragraph(lead: str) -> str:
    return lead.rstrip().rpartition("\n\n")[2]


def _opens_quotation(lead: str) -> bool:
    line = lead.rpartition("\n")[2].strip()
    unclosed = lead.count("```") % 2 == 1 or lead.count("<think>") > lead.count("</think>")
    return unclosed or line.startswith(">") or line.endswith(("`", '"', "'", "=", "(", "[", ","))


def _quotes_a_result(found: list[Markup], request: Request) -> bool:
    bodies = ["".join(markup.body.split()) for markup in found if markup.calls]
    results = ("".join(message.text.split()) for message in request.messages if isinstance(message, ToolResult))
    return any(body in result for result in results for body in bodies)


def _typed(arguments: JsonObject, schema: JsonObject | None) -> JsonObject:
    """The XML form has only strings. Arguments that do not fit are left for dispatch to explain."""
    with suppress(InvalidValueError):
        arguments = conform(arguments, object_schema(schema or {}))
    return arguments


def _with_calls(message: AssistantMessage, text: str, calls: list[ToolCall]) -> AssistantMessage:
    # The service's own record of the message has no such calls, so it cannot be replayed.
    return replace(message, text=text.rstrip(), calls=tuple(calls), opaque=None)
