"""Shorten a history without a model. Every call keeps its result; only the words get fewer."""

from collections.abc import Sequence
from dataclasses import replace

from assay.core.dispatch import clip
from assay.core.messages import AssistantMessage, Message, ToolResult, UserMessage
from assay.history.tokens import BYTES_PER_TOKEN, MESSAGE_TOKENS, history_tokens, message_tokens, text_tokens

TRIMMED = "[old output removed to save room; call the tool again if you need it]"
STUB_CHARS = 120
MIN_SHARE_TOKENS = 50


def last_round(messages: Sequence[Message]) -> int:
    """Where the last reply starts, or 0."""
    return next((i for i in reversed(range(len(messages))) if isinstance(messages[i], AssistantMessage)), 0)


def trim_old_results(messages: Sequence[Message], target: int) -> list[Message]:
    """Cut results that the model has already seen to their first words, oldest first, until `target` tokens remain."""
    trimmed, excess = list(messages), history_tokens(messages) - target
    for index, message in enumerate(messages[: last_round(messages)]):
        if excess <= 0:
            break
        if isinstance(message, ToolResult) and (message.attachments or len(message.text) > 2 * STUB_CHARS):
            trimmed[index] = replace(message, text=f"{message.text[:STUB_CHARS]}…\n{TRIMMED}", attachments=())
            excess -= message_tokens(message) - message_tokens(trimmed[index])
    return trimmed


def clip_newest_results(messages: Sequence[Message], budget: int) -> list[Message]:
    """Share `budget` tokens among the results, and Assay's own notes, that the model has yet to see."""
    start = last_round(messages)
    newest = {
        index: message
        for index, message in enumerate(messages[start:], start)
        if isinstance(message, ToolResult) or (isinstance(message, UserMessage) and message.from_assay and start)
    }
    share = fair_share([message_tokens(message) for message in newest.values()], budget)
    return [shortened(newest[index], share) if index in newest else m for index, m in enumerate(messages)]


def fair_share(sizes: Sequence[int], budget: int) -> int:
    """The largest cap under which `sizes` fit `budget`, so that the small ones stay whole."""
    for position, size in enumerate(sorted(sizes)):
        if size > (share := budget // (len(sizes) - position)):
            return max(share, MIN_SHARE_TOKENS)
        budget -= size
    return max(sizes, default=0)


def shortened(message: UserMessage | ToolResult, tokens: int) -> UserMessage | ToolResult:
    if message_tokens(message) <= tokens:
        return message
    note = "\n[attachment removed to save room]" if message.attachments else ""
    return replace(message, text=clip_to_tokens(message.text, tokens - MESSAGE_TOKENS) + note, attachments=())


def clip_to_tokens(text: str, tokens: int) -> str:
    size = text_tokens(text)
    return text if size <= tokens else clip(text, min(tokens * BYTES_PER_TOKEN, len(text) * tokens // max(size, 1)))
