"""Tool calls for models that have none: the prompt describes the tools, and the reply's text holds the call."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from assay.core.events import Emit, Event, Notice, TextDelta
from assay.core.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from assay.core.model import Model, ModelWrapper, Profile, Reply, Request
from assay.core.schema.validation import InvalidValueError, conform
from assay.models.apis.portable import demanding_call
from assay.models.apis.schemas import object_schema
from assay.models.net.failures import ToolsUnsupportedError
from assay.models.text_calls.leaks import MarkupFilter, recover_calls
from assay.models.text_calls.prompt import AFTER_RESULT, BEFORE_ANSWER, call_schema, closed, describe_tools

_CALL_START = '{"name":'


class TextProtocol(ModelWrapper):
    """In `auto` mode, calls are native until the model's profile or the server's refusal shows otherwise.

    In every mode, calls that leak into a reply's text are recovered.
    """

    def __init__(self, inner: Model, mode: str = "auto") -> None:
        super().__init__(inner)
        self._mode = mode
        self._prompted = mode == "text"

    async def profile(self, emit: Emit) -> Profile:
        profile = await self.inner.profile(emit)
        return replace(profile, native_tools=False) if self._prompted else profile

    async def reply(self, request: Request, emit: Emit) -> Reply:
        if not request.tools:
            return await self._without_tools(request, emit)
        profile = await self.inner.profile(emit)
        if self._mode == "auto" and not profile.native_tools:
            self._switch(emit)
        if not self._prompted:
            try:
                return await self._recovering(request, request, emit)
            except ToolsUnsupportedError:
                if self._mode == "native":
                    raise
                self._switch(emit)
        return await self._in_text(request, profile, emit)

    def _switch(self, emit: Emit) -> None:
        if not self._prompted:
            self._prompted = True
            emit(Notice(f"{self.name} has no native tool calls, so Assay describes the tools in the prompt."))

    async def _without_tools(self, request: Request, emit: Emit) -> Reply:
        has_calls = any(isinstance(message, ToolResult) for message in request.messages)
        if has_calls and self._mode != "native" and not (await self.profile(emit)).native_tools:
            request = replace(request, messages=_as_text(request.messages))
        return await self.inner.reply(request, emit)

    async def _in_text(self, request: Request, profile: Profile, emit: Emit) -> Reply:
        constrained = profile.constrained
        # A schema from an MCP server may hold anything.
        tools = tuple(replace(tool, parameters=object_schema(tool.parameters)) for tool in request.tools)
        request = replace(request, tools=tools)
        # The prompt does not depend on `tool_choice`, so that the server's prompt cache holds.
        system = "\n\n".join(filter(None, (request.system, describe_tools(request.tools, constrained))))
        history = _as_text((demanding_call(request) if request.forced_tool else request).messages)
        if profile.small:
            history = tuple(_with_reminders(history, may_call=request.tool_choice != "none"))
        plain = replace(request, system=system, messages=history, tools=(), tool_choice="auto", forced_tool="")
        if forced_tool := request.forced_tool:
            request = replace(request, tools=tuple(tool for tool in request.tools if tool.name == forced_tool))
        if not constrained or request.output_schema or request.prefill or request.tool_choice == "none":
            return await self._recovering(request, plain, emit)
        # Left to itself under a grammar, a small model spends half its tokens on indentation.
        begun = replace(plain, prefill=_CALL_START) if profile.small and profile.prefill else plain
        if request.tool_choice == "required":
            return await self._forced_call(request, begun, emit)
        # A schema cannot say "a call or any prose". So the model is left free, and only a faulty call is decoded again.
        free = await self._recovering(request, plain, emit)
        if free.finish != "complete" or all(_is_valid(call, request) for call in free.message.calls):
            return free
        named = {call.name.lower() for call in free.message.calls}
        tools = tuple(tool for tool in request.tools if tool.name.lower() in named) or request.tools
        forced = await self._forced_call(replace(request, tools=tools), begun, emit)
        return Reply(replace(free.message, calls=forced.message.calls), free.usage + forced.usage, forced.finish)

    async def _forced_call(self, request: Request, plain: Request, emit: Emit) -> Reply:
        def unless_text(event: Event) -> None:
            if not isinstance(event, TextDelta):
                emit(event)

        reply = await self.inner.reply(replace(plain, output_schema=call_schema(request.tools)), unless_text)
        # Older servers begin the grammar anew after a prefill.
        message = replace(reply.message, text=re.sub(rf"^{_CALL_START}\s*(?={{)", "", reply.message.text))
        # What a grammar forced is a call, even if some earlier result holds the same words.
        message = recover_calls(message, replace(request, messages=()), prompted=True)
        if message.text:
            emit(TextDelta(message.text))
        return replace(reply, message=message)

    async def _recovering(self, request: Request, sent: Request, emit: Emit) -> Reply:
        if request.output_schema or request.prefill:
            return await self.inner.reply(sent, emit)
        screen = MarkupFilter(emit, request, self._prompted)
        reply = await self.inner.reply(sent, screen)
        message = reply.message
        if not message.calls:
            message = recover_calls(message, request, self._prompted)
            if request.tool_choice == "none":
                message = replace(message, calls=())
        screen.finish(message.text)
        return replace(reply, message=message)


def _is_valid(call: ToolCall, request: Request) -> bool:
    tool = next((tool for tool in request.tools if tool.name.lower() == call.name.lower()), None)
    if tool is None or call.problem:
        return False
    try:
        conform(call.arguments, closed(tool.parameters))
    except InvalidValueError:
        return False
    return True


def _as_text(messages: Sequence[Message]) -> tuple[Message, ...]:
    """The history without tool roles. Neighbouring user turns are joined, since many templates demand alternation."""
    plain: list[Message] = []
    for message in messages:
        if isinstance(message, AssistantMessage):
            plain.append(_calls_as_text(message) if message.calls else message)
            continue
        if isinstance(message, ToolResult):
            message = UserMessage(f"Result of {message.name}:\n{message.text}", message.attachments, from_assay=True)
        if plain and isinstance(last := plain[-1], UserMessage):
            plain[-1] = UserMessage(f"{last.text}\n\n{message.text}", last.attachments + message.attachments)
        else:
            plain.append(message)
    return tuple(plain)


def _with_reminders(messages: Sequence[Message], may_call: bool) -> Iterator[Message]:
    """Earlier turns keep theirs, so that the server's prompt cache holds."""
    has_called = False
    for message in messages:
        if isinstance(message, AssistantMessage):
            has_called = _CALL_START in message.text
            yield message
        elif message is messages[-1] and not may_call:
            yield message
        else:
            yield replace(message, text=f"{message.text}\n\n{AFTER_RESULT if has_called else BEFORE_ANSWER}")


def _calls_as_text(message: AssistantMessage) -> AssistantMessage:
    calls = [json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False) for call in message.calls]
    return AssistantMessage("\n".join(filter(None, (message.text, *calls))), reasoning=message.reasoning)
