"""Keep secrets out of what is saved, whether a user pasted one, a tool printed it or the model repeated it."""

import os
import re
from collections.abc import Iterable
from typing import Any

from assay.core.conversation import Conversation
from assay.core.messages import JsonObject, Opaque, ToolCall, is_from_user
from assay.history.records import line_of

MAX_TITLE_CHARS = 100
# A shorter value is a placeholder such as "none", and also an ordinary word.
_KEY = re.compile(r"\S{12,}")


def environment_keys() -> list[str]:
    values = (value.strip() for name, value in os.environ.items() if name.endswith(("_API_KEY", "_AUTH_TOKEN")))
    return list(filter(_KEY.fullmatch, values))


def without_keys(text: str, keys: Iterable[str]) -> str:
    for key in keys:
        text = text.replace(key, "[key]")
    return text


class Mask:
    """Hides the keys in the environment, and whatever the conversation's `redact` hides."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._keys = environment_keys()

    def lines(self, records: Iterable[JsonObject]) -> bytes:
        return b"".join(line_of(self._hidden(record)) for record in records)

    def title(self) -> str:
        own = (m.text for m in self._conversation.messages if is_from_user(m))
        # Hidden before the cut, which could leave most of a key. Attached files follow the first paragraph.
        opening = self._hidden(next(own, "")).lstrip().partition("\n\n")[0]
        return " ".join(opening[: MAX_TITLE_CHARS * 20].split())[:MAX_TITLE_CHARS]

    def _hidden(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._conversation.redact(without_keys(value, self._keys))
        if isinstance(value, list | tuple):
            return [self._hidden(item) for item in value]
        if isinstance(value, dict | ToolCall | Opaque):
            fields = value if isinstance(value, dict) else vars(value)
            return {name: self._hidden(item) for name, item in fields.items()}
        return value
