"""OpenAI's Responses API, used without server-side state."""

import json
import re
import zlib
from collections.abc import Mapping
from typing import Any, ClassVar

from assay.core.events import Emit
from assay.core.messages import AssistantMessage, Attachment, JsonObject, Message, ToolCall, ToolResult
from assay.core.model import Profile, Request, ToolSpec
from assay.models.apis.draft import Draft, checked_text, tool_call
from assay.models.apis.portable import data_url, is_image
from assay.models.apis.schemas import openai_format
from assay.models.apis.service import ServiceModel, present
from assay.models.net.endpoint import Endpoint

MIN_OUTPUT_TOKENS = 16
# Input tokens, which no endpoint reports. GPT-6 takes more, but at twice the price.
_WINDOWS = {
    r"gpt-[\d.]+-chat": 128_000,
    r"gpt-[56]": 272_000,
    r"gpt-4\.1": 1_000_000,
    r"o[134](?!-(mini-2024|preview))": 200_000,
}
_REASONING_MODELS = r"gpt-([5-9]|oss)(?!.*-chat)|o\d|codex"


class ResponsesModel(ServiceModel):
    optional: ClassVar[Mapping[str, str]] = {
        "forced calls": r"tool.choice",
        "temperature": r"temperature",
        "summary": r"reasoning.summar|verified",
        "effort": r"effort|value.*not supported with",
        "encrypted reasoning": r"encrypted.content|['\"`]include",
        "json_schema": r"text\.format|response_format|json_schema",
        "cache key": r"prompt_cache_key",
    }

    @property
    def path(self) -> str:
        return "/responses"

    async def look_up(self) -> Profile:
        window = next((size for name, size in _WINDOWS.items() if re.match(name, self.model_id)), Profile.window)
        return Profile(window=window, vision=True, web_search=True)

    def draft(self, request: Request, emit: Emit) -> Draft:
        return ResponsesDraft(emit, self.endpoint)

    def write(self, request: Request) -> JsonObject:
        def unless_refused(feature: str, value: Any) -> Any:
            return None if feature in self.refused else value

        reasons = bool(self.effort or re.match(_REASONING_MODELS, self.model_id))
        schema = request.output_schema if (request.output_schema or {}).get("type") == "object" else None
        # Requests that start alike are routed to the machine that has that start cached.
        start = (request.system + "".join(message.text for message in request.messages[:1])).encode(errors="replace")
        return present(
            model=self.model_id,
            stream=True,
            store=False,
            instructions=request.system,
            tools=[{"type": "web_search"}] if request.web_search else [*map(_tool, request.tools)],
            tool_choice=_tool_choice(request),
            input=[item for message in request.messages for item in _items(message)],
            include=unless_refused("encrypted reasoning", ["reasoning.encrypted_content"]),
            reasoning=present(
                effort=unless_refused("effort", self.effort),
                summary=unless_refused("summary", "auto" if reasons and self.effort != "none" else None),
            ),
            text=unless_refused("json_schema", schema and {"format": {"type": "json_schema", **openai_format(schema)}}),
            max_output_tokens=request.max_tokens and max(request.max_tokens, MIN_OUTPUT_TOKENS),
            temperature=unless_refused("temperature", request.temperature),
            prompt_cache_key=unless_refused("cache key", f"assay-{zlib.crc32(start):08x}"),
        )


class ResponsesDraft(Draft):
    def __init__(self, emit: Emit, endpoint: Endpoint) -> None:
        super().__init__(emit)
        self._endpoint = endpoint
        self._items: list[JsonObject] = []
        self._begun: list[JsonObject] = []

    def read(self, event: JsonObject) -> bool:
        kind = "completed" if event.get("object") == "response" else checked_text(event.get("type"))
        kind = kind.removeprefix("response.")
        if kind in ("output_text.delta", "refusal.delta"):
            self.say(event["delta"])
        elif kind in ("reasoning_summary_text.delta", "reasoning_text.delta"):
            self.think(event["delta"])
        elif kind == "reasoning_summary_part.added" and self.reasoning:
            self.think("\n\n")
        elif kind == "output_item.added":
            self._begun.append(event["item"])
            if event["item"]["type"] == "message" and self.text:
                self.say("\n\n")
        elif kind == "output_item.done":
            self._items.append(_without_nulls(event["item"]))
        elif kind in ("completed", "incomplete", "failed"):
            self._end(event.get("response", event), kind)
            return True
        return False

    def conclude(self) -> tuple[list[ToolCall], Any]:
        calls = []
        for item in self._items:
            if item["type"] == "function_call":
                calls.append(tool_call(item.get("call_id"), item.get("name"), item.get("arguments")))
        reasoning = [item for item in self._items if item["type"] == "reasoning"]
        # The service keeps nothing, so a reasoning item is of use only whole, and with the item that follows it.
        replayable = (
            self.finish == "complete"
            and not any(call.problem for call in calls)
            and all(item.get("encrypted_content") for item in reasoning)
            and any(item in reasoning or item.get("phase") for item in self._items)
        )
        items = list(self._items) if replayable else []
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        return calls, items

    def _end(self, response: JsonObject, kind: str) -> None:
        if kind == "failed" or response.get("status") == "failed":
            raise self._endpoint.failure({"error": response.get("error") or "the response failed"})
        if not self._items:
            self._items = [_without_nulls(item) for item in response.get("output") or ()]
        parts = [part for item in self._items if item["type"] == "message" for part in item["content"]]
        if not self.text:
            self.say("\n\n".join(part.get("text") or part.get("refusal") or "" for part in parts))
        if not self.reasoning:
            self.think("\n\n".join(part["text"] for item in self._items for part in item.get("summary", ())))
        if kind == "incomplete" or response.get("status") == "incomplete":
            reason = (response.get("incomplete_details") or {}).get("reason")
            self.finish = "cut_off"
            if reason == "content_filter":
                self.refuse(reason)
            # A call that was cut off may never be reported as done, yet the model must hear of it.
            done = {item.get("call_id") for item in self._items}
            self._items += [i for i in self._begun if i["type"] == "function_call" and i.get("call_id") not in done]
        else:
            self.finish = "refused" if any(part["type"] == "refusal" for part in parts) else "complete"
        self.searches = sum(item["type"] == "web_search_call" for item in self._items)
        for note in (note for part in parts for note in part.get("annotations") or ()):
            self.cite(note.get("url"), note.get("title"))
        usage = response.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        self.count(usage.get("input_tokens"), usage.get("output_tokens"), details.get("cached_tokens"))
        self.cache_writes = int(details.get("cache_write_tokens") or 0)


def _tool(spec: ToolSpec) -> JsonObject:
    # Left out, `strict` defaults to true, which makes optional parameters required.
    described = {"name": spec.name, "description": spec.description, "parameters": spec.parameters}
    return {"type": "function", **described, "strict": False}


def _tool_choice(request: Request) -> JsonObject | str | None:
    if not request.tools or request.tool_choice == "auto":
        return None
    if request.tool_choice == "required" and request.forced_tool:
        return {"type": "function", "name": request.forced_tool}
    return request.tool_choice


def _without_nulls(item: JsonObject) -> JsonObject:
    """The API sends some fields as null, and then refuses them so."""
    return {"type": item["type"]} | {name: value for name, value in item.items() if value is not None}


def _items(message: Message) -> list[JsonObject]:
    if isinstance(message, AssistantMessage):
        received = list(message.opaque.data) if message.opaque else []
        received_ids = [item.get("call_id") for item in received if item["type"] == "function_call"]
        if received and received_ids == [call.id for call in message.calls]:
            return received
        said = [{"type": "message", "role": "assistant", "content": message.text}] if message.text.strip() else []
        return said + [
            {
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": json.dumps(call.arguments, ensure_ascii=False),
            }
            for call in message.calls
        ]
    parts = [{"type": "input_text", "text": message.text}, *map(_attachment, message.attachments)]
    content = parts if message.attachments else message.text
    if isinstance(message, ToolResult):
        return [{"type": "function_call_output", "call_id": message.call_id, "output": content}]
    return [{"type": "message", "role": "user", "content": content}]


def _attachment(attachment: Attachment) -> JsonObject:
    if is_image(attachment):
        return {"type": "input_image", "image_url": data_url(attachment), "detail": "auto"}
    return {"type": "input_file", "filename": attachment.name or "document.pdf", "file_data": data_url(attachment)}
