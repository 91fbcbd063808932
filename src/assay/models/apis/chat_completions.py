"""Chat Completions, as spoken by llama.cpp, vLLM, LM Studio, DeepSeek, Groq, Mistral and OpenRouter."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from assay.core.events import Emit
from assay.core.messages import AssistantMessage, Attachment, JsonObject, Message, ToolCall, ToolResult
from assay.core.model import Profile, Request, ToolSpec
from assay.models.apis.draft import Draft, Finish, checked_text, tool_call
from assay.models.apis.portable import data_url, is_image
from assay.models.apis.schemas import openai_format
from assay.models.apis.service import ServiceModel, is_small, present, window_of
from assay.models.net.failures import TransientError

_WINDOW_FIELDS = ("max_model_len", "loaded_context_length", "context_length", "context_window", "max_context_length")
_FINISHES: dict[str, Finish] = {"length": "cut_off", "model_length": "cut_off"}
_FAILED_FINISHES = ("error", "insufficient_system_resource")


class ChatCompletionsModel(ServiceModel):
    optional: ClassVar[Mapping[str, str]] = {
        "stream_options": r"stream_options|include_usage",
        "json_schema": r"response_format|json.schema|grammar",
        "effort": r"reasoning.effort|value.*not supported with|not support (thinking|reasoning)",
        "max_tokens": r"max_completion_tokens",
        "temperature": r"temperature",
        "seed": r"\bseed\b",
        "stop": r"['\"`]stop['\"`]",
        "named tools": r"tool.choice",
        "forced calls": r"tool.choice",
        "tool_choice": r"tool.choice",
        "turns without reasoning": r"reasoning_content.*(must|missing|required)|missing.*reasoning_content",
        "reasoning": r"reasoning_content|reasoning_details",
        "free order": r"must alternate|unexpected role|after role|expected last role",
        "long ids": r"tool.call.id.*(9|nine)",
    }

    @property
    def path(self) -> str:
        return "/chat/completions"

    @property
    def call_id(self) -> str:
        return r"[A-Za-z0-9]{9}" if "long ids" in self.refused else r"\S{1,40}"

    async def look_up(self) -> Profile:
        listed = (await self.endpoint.lookup("/models")).get("data") or []
        entry: JsonObject = next(
            (m for m in listed if m.get("id") == self.model_id), listed[0] if len(listed) == 1 else {}
        )
        stated = [entry.get(name) for name in _WINDOW_FIELDS]
        properties = {} if self.endpoint.hosted or any(stated) else await self.endpoint.lookup("/../props")
        if "default_generation_settings" not in properties:
            return Profile(window=window_of(*stated), vision=True)
        template = properties.get("chat_template_caps") or {}
        native_tools = bool(template.get("supports_tools", True) and template.get("supports_tool_calls", True))
        return Profile(
            window=window_of(properties["default_generation_settings"].get("n_ctx")),
            vision=bool((properties.get("modalities") or {}).get("vision")),
            native_tools=native_tools,
            constrained=True,
            prefill=True,
            small=is_small((entry.get("meta") or {}).get("n_params"), native_tools),
        )

    def draft(self, request: Request, emit: Emit) -> Draft:
        return ChatDraft(emit, self._prefill(request))

    def write(self, request: Request) -> JsonObject:
        messages = [{"role": "system", "content": request.system}] if request.system else []
        messages += self._messages(request.messages)
        if prefill := self._prefill(request):
            messages.append({"role": "assistant", "content": prefill})
        tools, choice = self._tools_and_choice(request)
        features = {
            "stream_options": {"stream_options": {"include_usage": True}},
            "json_schema": self._response_format(request),
            "effort": present(reasoning_effort=self.effort),
            "temperature": present(temperature=request.temperature),
            "seed": present(seed=request.seed),
            "stop": present(stop=list(request.stop_sequences)),
            "tool_choice": present(tool_choice=choice),
        }
        body = present(model=self.model_id, messages=messages, stream=True)
        if request.tool_choice != "none" or "tool_choice" not in self.refused:
            body |= present(tools=[function_tool(spec) for spec in tools])
        if request.max_tokens:
            body["max_completion_tokens" if "max_tokens" in self.refused else "max_tokens"] = request.max_tokens
        for feature, fields in features.items():
            if feature not in self.refused:
                body |= fields
        return body

    def _tools_and_choice(self, request: Request) -> tuple[Iterable[ToolSpec], JsonObject | str | None]:
        if not request.tools or request.tool_choice == "auto":
            return request.tools, None
        if request.tool_choice == "none" or not request.forced_tool:
            return request.tools, request.tool_choice
        # LM Studio refuses a tool's name here, and llama.cpp ignores it.
        if "named tools" in self.refused or (self._profile and self._profile.constrained):
            return [spec for spec in request.tools if spec.name == request.forced_tool], "required"
        return request.tools, {"type": "function", "function": {"name": request.forced_tool}}

    def _prefill(self, request: Request) -> str:
        return request.prefill if self._profile and self._profile.prefill else ""

    def _response_format(self, request: Request) -> JsonObject:
        # A server that enforces the schema while it decodes leaves the model no way to call a tool.
        if request.output_schema is None or (request.tools and request.tool_choice != "none"):
            return {}
        exact = {"name": "answer", "schema": request.output_schema}
        wanted = exact if self._profile and self._profile.constrained else openai_format(request.output_schema)
        return {"response_format": {"type": "json_schema", "json_schema": wanted}}

    def _messages(self, history: Iterable[Message]) -> list[JsonObject]:
        written: list[JsonObject] = []
        # A result is text only, so its attachments follow the last result of the round.
        waiting: list[Attachment] = []
        for message in (*history, None):
            if waiting and not isinstance(message, ToolResult):
                self._add_user(written, "Attached by the tool calls above:", waiting)
                waiting = []
            if isinstance(message, ToolResult):
                written.append({"role": "tool", "tool_call_id": message.call_id, "content": message.text})
                waiting += message.attachments
            elif isinstance(message, AssistantMessage):
                written.append(self._assistant(message))
            elif message:
                self._add_user(written, message.text, message.attachments)
        return written

    def _add_user(self, written: list[JsonObject], text: str, attachments: Iterable[Attachment]) -> None:
        parts = [_attachment(attachment) for attachment in attachments]
        previous = written[-1]["role"] if written and "free order" in self.refused else None
        if previous == "tool":
            written.append({"role": "assistant", "content": "Noted."})
        elif previous == "user":
            earlier = written.pop()["content"]
            first, *rest = [{"text": earlier}] if isinstance(earlier, str) else earlier
            text, parts = f"{first['text']}\n\n{text}", rest + parts
        written.append({"role": "user", "content": [{"type": "text", "text": text}, *parts] if parts else text})

    def _assistant(self, message: AssistantMessage) -> JsonObject:
        echoed = dict(message.opaque.data) if message.opaque and "reasoning" not in self.refused else {}
        extras = echoed.pop("extra_content", {})
        if "turns without reasoning" in self.refused:
            echoed.setdefault("reasoning_content", message.reasoning)
        calls = [_call(call) | present(extra_content=extras.get(call.id)) for call in message.calls]
        return {"role": "assistant", "content": message.text} | present(tool_calls=calls) | echoed


@dataclass
class _PartialCall:
    """A call whose arguments are still arriving."""

    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    whole: Any = None
    extra_content: Any = None


class ChatDraft(Draft):
    """Reads a reply, streamed or whole, with the liberties that this API's many servers take."""

    def __init__(self, emit: Emit, prefill: str = "") -> None:
        super().__init__(emit)
        self._calls: list[_PartialCall] = []
        self._by_index: dict[Any, _PartialCall] = {}
        self._details: list[JsonObject] = []
        self._echo_reasoning = False
        self._refused = False
        # Some servers repeat the prefill and some do not, so the first words are held until that is clear.
        self._prefill, self._held = prefill, ""
        self._unsaid = prefill

    def read(self, event: JsonObject) -> bool:
        if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            details = usage.get("prompt_tokens_details") or {}
            cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
            cached = cached or (event.get("timings") or {}).get("cache_n")
            self.count(usage.get("prompt_tokens"), usage.get("completion_tokens"), cached, usage.get("cost"))
            self.cache_writes = int(details.get("cache_write_tokens") or 0)
        for choice in (event.get("choices") or [])[:1]:
            self._delta(choice.get("delta") or choice.get("message") or {}, whole="delta" not in choice)
            if (reason := choice.get("finish_reason")) in _FAILED_FINISHES:
                raise TransientError(f"The service gave up on its reply ({reason}).")
            if reason == "content_filter":
                self.refuse(reason)
            elif reason:
                self.finish = "refused" if self._refused else _FINISHES.get(reason, "complete")
            return "message" in choice and "delta" not in choice
        return False

    def conclude(self) -> tuple[list[ToolCall], Any]:
        self.say(self._unsaid + self._held)
        calls = [tool_call(call.id, call.name, call.whole or "".join(call.pieces)) for call in self._calls]
        extras = {call.id: raw.extra_content for call, raw in zip(calls, self._calls, strict=True) if raw.extra_content}
        reasoning = self.reasoning if self._echo_reasoning else None
        return calls, present(reasoning_content=reasoning, reasoning_details=self._details, extra_content=extras)

    def _delta(self, delta: JsonObject, whole: bool) -> None:
        self._echo_reasoning |= bool(delta.get("reasoning_content"))
        self.think(delta.get("reasoning_content") or delta.get("reasoning"))
        for detail in delta.get("reasoning_details") or ():
            self._detail(detail)
        content = delta.get("content")
        for part in content if isinstance(content, list) else [{"text": content}]:
            for thought in part.get("thinking") or ():
                self.think(thought.get("text"))
            self._content(checked_text(part.get("text")))
        if delta.get("refusal"):
            self._refused = True
            self.say(delta["refusal"])
        for page in (note.get("url_citation") or {} for note in delta.get("annotations") or ()):
            self.cite(page.get("url"), page.get("title"))
        for position, piece in enumerate(delta.get("tool_calls") or ()):
            self._call(piece, position if whole else piece.get("index", position))

    def _content(self, text: str) -> None:
        if not text or not self._prefill:
            return self.say(text)
        self.say(self._unsaid)
        self._unsaid, self._held = "", self._held + text
        if self._held == self._prefill or not self._prefill.startswith(self._held):
            self.say(self._held.removeprefix(self._prefill))
            self._prefill = self._held = ""
        return None

    def _call(self, piece: JsonObject, index: Any) -> None:
        function = piece.get("function") or {}
        call_id, name = str(piece.get("id") or ""), checked_text(function.get("name"))
        call = self._by_index.get(index)
        # Some servers give every call index 0, so a new id with a name also starts a new call.
        if call is None or (name and call_id and call.id and call_id != call.id):
            call = self._by_index[index] = _PartialCall()
            self._calls.append(call)
        call.id = call.id or call_id
        call.name = name if name.startswith(call.name) else call.name + name
        call.extra_content = piece.get("extra_content") or call.extra_content
        if isinstance(arguments := function.get("arguments"), str):
            call.pieces.append(arguments)
        elif arguments:
            call.whole = arguments

    def _detail(self, detail: JsonObject) -> None:
        """OpenRouter streams each signed block in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        same_block = last and all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not same_block or "data" in detail:
            self._details.append(dict(detail))
            return
        for key, value in detail.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value


def function_tool(spec: ToolSpec) -> JsonObject:
    function = {"name": spec.name, "description": spec.description, "parameters": spec.parameters}
    return {"type": "function", "function": function}


def _call(call: ToolCall) -> JsonObject:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": call.id, "type": "function", "function": function}


def _attachment(attachment: Attachment) -> dict[str, Any]:
    if is_image(attachment):
        return {"type": "image_url", "image_url": {"url": data_url(attachment)}}
    return {"type": "file", "file": {"filename": attachment.name or "document.pdf", "file_data": data_url(attachment)}}
