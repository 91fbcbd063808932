"""Make a history acceptable to one service, whichever service it was written with."""

import base64
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from assay.core.messages import AssistantMessage, Attachment, Message, Opaque, ToolResult, UserMessage
from assay.core.model import Request
from assay.core.tools import PORTABLE_NAME


def portable_history(
    messages: Iterable[Message], call_id: str, replays: Callable[[Opaque], bool], takes: Callable[[Attachment], bool]
) -> list[Message]:
    """The history with unique ids that match `call_id`, legal names, no empty message and nothing foreign.

    A message's form depends only on those before it, so each request still extends the last.
    """
    legal_id = re.compile(call_id).fullmatch
    uses: Counter[str] = Counter()
    ids: dict[str, str] = {}
    history: list[Message] = []
    for message in messages:
        if isinstance(message, AssistantMessage):
            calls = []
            for call in message.calls:
                uses[call.id] += 1
                ids[call.id] = (
                    call.id if uses[call.id] == 1 and legal_id(call.id) else _derived_id(call.id, uses[call.id])
                )
                unchanged = ids[call.id] == call.id and PORTABLE_NAME.fullmatch(call.name)
                calls.append(call if unchanged else replace(call, id=ids[call.id], name=_legal_name(call.name)))
            if tuple(calls) != message.calls or (message.opaque and not replays(message.opaque)):
                message = replace(message, calls=tuple(calls), opaque=None)
            if message.calls or message.text.strip():
                history.append(message)
            continue
        if isinstance(message, ToolResult):
            new_id = ids.get(message.call_id, message.call_id)
            if new_id != message.call_id or not PORTABLE_NAME.fullmatch(message.name):
                message = replace(message, call_id=new_id, name=_legal_name(message.name))
        history.append(_sendable(message, takes))
    if history and not isinstance(history[0], UserMessage):
        history.insert(0, UserMessage("(The conversation begins.)"))
    return history


def demanding_call(request: Request) -> Request:
    """For a service that cannot be made to call a tool: the request with that demand in words."""
    demand = f"Call the tool {request.forced_tool} now." if request.forced_tool else "Call one of the tools now."
    messages = (*request.messages, UserMessage(demand, from_assay=True))
    return replace(request, messages=messages, tool_choice="auto", forced_tool="")


def encoded(attachment: Attachment) -> str:
    return base64.b64encode(attachment.data).decode()


def data_url(attachment: Attachment) -> str:
    return f"data:{attachment.media_type};base64,{encoded(attachment)}"


def is_image(attachment: Attachment) -> bool:
    return attachment.media_type.startswith("image/")


def _sendable(message: UserMessage | ToolResult, takes: Callable[[Attachment], bool]) -> Message:
    if not message.attachments and message.text and not message.text.isspace():
        return message
    notes: list[str] = [
        f"[{a.name or a.media_type} was left out: the model service does not take it]"
        for a in message.attachments
        if not takes(a)
    ]
    kept = tuple(filter(takes, message.attachments))
    text = "\n".join([message.text, *notes]) if message.text.strip() else "\n".join(notes)
    return replace(message, text=text or ("(attached)" if kept else "(empty)"), attachments=kept)


def _derived_id(call_id: str, use: int) -> str:
    import hashlib

    return hashlib.sha256(f"{use}:{call_id}".encode(errors="replace")).hexdigest()[:9]


def _legal_name(name: str) -> str:
    return name if PORTABLE_NAME.fullmatch(name) else "_" + re.sub(r"[^A-Za-z0-9_-]", "_", name)[:63]
