"""The saved form of a conversation: JSON Lines, a header and then one record for each change."""

import base64
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from assay.core.conversation import Conversation
from assay.core.messages import (
    AssistantMessage,
    Attachment,
    JsonObject,
    Message,
    Opaque,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from assay.core.schema.values import to_json
from assay.errors import UsageError
from assay.history.header import MAX_HEADER_BYTES, parse_header

MAX_LINE_CHARS = 512 << 20

T = TypeVar("T")
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)


@dataclass
class Replayed:
    """What a log's records add up to. It is `torn` if its last line was cut short."""

    conversation: Conversation = field(default_factory=Conversation)
    # Of the last reply's calls, those that began to run.
    started: set[str] = field(default_factory=set)
    torn: bool = False


def line_of(record: JsonObject) -> bytes:
    # A lone surrogate becomes its JSON escape, and so reads back as it was.
    return json.dumps(record, ensure_ascii=False, default=to_json).encode(errors="backslashreplace") + b"\n"


def message_record(message: Message) -> JsonObject:
    kind = "user" if isinstance(message, UserMessage) else "result" if isinstance(message, ToolResult) else "assistant"
    return {"type": kind} | {name: value for name, value in vars(message).items() if value or name == "text"}


def usage_record(usage: Usage) -> JsonObject:
    return {"type": "usage", **asdict(usage)}


def snapshot(conversation: Conversation, as_reset: bool = False) -> list[JsonObject]:
    """The records that rebuild a conversation: in an empty log or, with `as_reset`, after anything."""
    messages = [message_record(message) for message in conversation.messages]
    if as_reset:
        messages = [{"type": "reset", "reason": "resync", "messages": messages}]
    state = [{"type": "state", "key": key, "value": value} for key, value in conversation.state.items()]
    return [*messages, *state, usage_record(conversation.usage)]


def message_of(record: JsonObject) -> Message | None:
    """The message in a record, or None for a record of another kind."""
    if record["type"] not in ("user", "assistant", "result"):
        return None
    text = _typed(record["text"], str)
    if record["type"] == "assistant":
        calls = tuple(
            ToolCall(_typed(c["id"], str), _typed(c["name"], str), _typed(c["arguments"], dict), c.get("problem"))
            for c in record.get("calls", ())
        )
        opaque = Opaque(record["opaque"]["model"], record["opaque"]["data"]) if record.get("opaque") else None
        return AssistantMessage(text, calls, _typed(record.get("reasoning", ""), str), opaque)
    attachments = tuple(
        Attachment(_typed(a["media_type"], str), base64.b64decode(a["data"]), a.get("name", ""))
        for a in record.get("attachments", ())
    )
    if record["type"] == "user":
        return UserMessage(text, attachments, bool(record.get("from_assay")))
    call_id, name = (_typed(record.get(key, ""), str) for key in ("call_id", "name"))
    return ToolResult(call_id, name, text, bool(record.get("is_error")), attachments)


def read_records(path: Path) -> Iterator[tuple[JsonObject, Message | None]]:
    """Each record after the header, with its message. A torn last line comes as a record of type `torn`."""
    try:
        with path.open("rb") as probe:
            encoding = json.detect_encoding(probe.read(4))
        with path.open(encoding=encoding, errors="replace") as file:
            parse_header(file.readline(MAX_HEADER_BYTES), path)
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARS), ""), 2):
                if line.isspace():
                    continue
                try:
                    record = json.loads(line)
                    message = message_of(record)
                except DAMAGE:
                    if file.read(4096).strip():
                        raise UsageError(
                            f"Line {number} of {path} is damaged. Fix it, or delete from there on."
                        ) from None
                    record, message = {"type": "torn"}, None
                yield record, message
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def replay(path: Path) -> Replayed:
    """The conversation as the log leaves it, perhaps with calls that have no result."""
    try:
        return rebuild(read_records(path))
    except DAMAGE as error:
        raise UsageError(f"{path} holds a damaged record ({error!r}). Fix it, or start a new conversation.") from None


def rebuild(records: Iterable[tuple[JsonObject, Message | None]]) -> Replayed:
    """Raises one of `DAMAGE` for a record that makes no sense."""
    replayed = Replayed()
    conversation = replayed.conversation
    for record, message in records:
        if message is not None:
            conversation.messages.append(message)
            if isinstance(message, AssistantMessage):
                replayed.started.clear()
        elif record["type"] == "reset":
            conversation.messages = list(filter(None, map(message_of, record["messages"])))
        elif record["type"] == "started":
            replayed.started.add(record["call_id"])
        elif record["type"] == "state":
            conversation.state[_typed(record["key"], str)] = record["value"]
        elif record["type"] == "usage":
            cost = None if record.get("cost") is None else float(record["cost"])
            conversation.usage = Usage(int(record["input"]), int(record["output"]), int(record["cached"]), cost)
        replayed.torn = record["type"] == "torn"
    return replayed


def _typed(value: Any, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}")
    return value
