"""Text and numbers made fit for a terminal. Untrusted text stays text."""

import re
from typing import TYPE_CHECKING

from assay.wording import shortened

if TYPE_CHECKING:
    from assay.checks.results import CheckFinished, CheckStarted
    from assay.core.events import ToolFinished

PASSED, FAILED, NEUTRAL = "✓", "✗", "•"

# C0 and C1 controls except tab and newline, lone surrogates, and the marks that reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text that a terminal shows and does not obey. A control character appears as its escape, such as `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int) -> str:
    return shortened(printable(" ".join(text[: width * 20].split())), width)


def duration(seconds: float, precise: bool = True) -> str:
    if seconds >= 60:
        return f"{int(seconds // 60)}m {int(seconds % 60):02}s"
    if precise and seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if precise and seconds < 10 else f"{int(seconds)}s"


def trying_again(reason: str, seconds: float) -> str:
    wait = f" in {duration(seconds, precise=False)}" if seconds >= 1 else ""
    return f"{reason.rstrip('.')}. Trying again{wait}."


def tokens(number: int) -> str:
    if number < 1_000:
        return str(number)
    value, unit = (number / 1e3, "k") if number < 999_500 else (number / 1e6, "M")
    return f"{value:.1f}{unit}" if value < 10 else f"{value:.0f}{unit}"


def mark_of(event: "ToolFinished") -> str:
    """A call of `check` succeeds even where the checks fail, so a tick beside it would mislead."""
    if event.result.is_error:
        return FAILED
    return NEUTRAL if event.traits.runs_checks else PASSED


def check_title(check: "CheckStarted | CheckFinished") -> str:
    title = f"check {check.command}"
    if folder := check.name.partition(" ")[2]:
        title += f" in {folder}"
    return f"{title} on {check.against}" if check.against else title


def mark_of_check(ok: bool, against: str, is_skipped: bool) -> str:
    """A run for comparison is neither good nor bad: a new test should fail on the old code."""
    if against or is_skipped:
        return NEUTRAL
    return PASSED if ok else FAILED
