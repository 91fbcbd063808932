"""Counts, lists and long names, as messages word them."""

from collections.abc import Iterable

MAX_NAME_CHARS = 150


def plural(number: int, noun: str) -> str:
    """A number with its noun: `1 file`, `2,000 files`, `3 matches`, `4 more entries`."""
    if number == 1:
        return f"1 {noun}"
    if noun.endswith(("s", "x", "ch", "sh")):
        return f"{number:,} {noun}es"
    if noun.endswith("y") and not noun.endswith(("ay", "ey", "oy", "uy")):
        return f"{number:,} {noun[:-1]}ies"
    return f"{number:,} {noun}s"


def listed(names: Iterable[str], limit: int = 8) -> str:
    """The first `limit` names, and how many were left out: `a, b and 3 more`."""
    every = list(names)
    shown = ", ".join(name[:MAX_NAME_CHARS] for name in every[:limit])
    if len(every) > limit:
        return f"{shown} and {len(every) - limit:,} more"
    return shown


def shortened(text: str, limit: int) -> str:
    """At most `limit` characters, of which the last is an ellipsis if any were cut."""
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
