"""Notice a model that is going round in circles."""

import json
from collections import Counter
from collections.abc import Sequence

from assay.core.messages import Message, ToolCall, ToolResult

NUDGE_AT = 3
STUCK_AT = 5
NUDGE = (
    "You have made the same call several times and got the same result. Repeating it will not help. "
    "Try something different, or answer with what you have."
)


class Repeats:
    """Counts rounds that brought nothing new. A call, or a result, that the turn has not seen before is progress."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._since_progress: Counter[int] = Counter()

    def record(self, calls: Sequence[ToolCall], results: Sequence[Message]) -> int:
        """How often the most repeated of these calls has been made since the last progress."""
        keys = {
            hash((call.name, json.dumps(call.arguments, sort_keys=True, default=str), result.text))
            for call, result in zip(calls, results, strict=True)
            if isinstance(result, ToolResult)
        }
        if not keys <= self._seen:
            self._seen |= keys
            self._since_progress.clear()
        self._since_progress.update(keys)
        return max(self._since_progress[key] for key in keys)
