"""How much of a window something takes, without a tokenizer."""

import json
from collections.abc import Iterable

from assay.core.messages import AssistantMessage, Message
from assay.core.model import Request

BYTES_PER_TOKEN = 4
MESSAGE_TOKENS = 8
IMAGE_TOKENS = 1_500
PDF_BYTES_PER_TOKEN = 50


def estimate_tokens(request: Request) -> int:
    tools = sum(text_tokens(spec.description + json.dumps(spec.parameters)) + MESSAGE_TOKENS for spec in request.tools)
    return text_tokens(request.system) + tools + history_tokens(request.messages)


def history_tokens(messages: Iterable[Message]) -> int:
    return sum(map(message_tokens, messages))


def message_tokens(message: Message) -> int:
    tokens = MESSAGE_TOKENS + text_tokens(message.text)
    if isinstance(message, AssistantMessage):
        tokens += sum(text_tokens(str(call.arguments)) + 2 * MESSAGE_TOKENS for call in message.calls)
        return tokens + (text_tokens(message.reasoning) if message.opaque else 0)
    for attachment in message.attachments:
        is_image = attachment.media_type.startswith("image/")
        tokens += IMAGE_TOKENS + (0 if is_image else min(len(attachment.data) // PDF_BYTES_PER_TOKEN, 50_000))
    return tokens


def text_tokens(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // BYTES_PER_TOKEN
