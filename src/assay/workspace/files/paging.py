"""Choose the lines of a document that fit a budget, and say how to get the others."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from assay.errors import ToolError
from assay.wording import plural
from assay.workspace.files.documents import Document, Line

LINE_CHARS = 2_000
# Kept free for the remarks.
_RESERVE = 360


class Page(NamedTuple):
    """`complete` holds the numbers of the lines that were shown uncut."""

    text: str
    summary: str
    complete: list[range]


def page(document: Document, budget: int, offset: int | None = None, limit: int | None = None) -> Page:
    room = max(120, budget - _RESERVE)
    width = min(LINE_CHARS, room // 3)
    if limit is not None and limit < 1:
        raise ToolError("limit must be at least 1. Leave it out to read as much as fits.")
    first = _first_line(document, offset)
    # Long lines are cut only to make room for other lines.
    lines, more = _fitting(islice(document.lines(first, room - 80), limit), room)
    if more:
        lines, more = _fitting(islice(document.lines(first, width), limit), room)
    if not lines:
        if first == 1:
            return Page("(empty file)", "empty", [])
        size = "" if document.total is None else f", which has {plural(document.total, 'line')}"
        raise ToolError(f"offset {first} is past the end of the file{size}. Use a smaller one.")
    total, last = document.total, lines[-1].number
    of_total = f" of {total}" if total else ""
    if more and not offset and limit is None:
        head, _ = _fitting(lines, room * 2 // 3)
        ending = [line for line in document.last_lines(room // 3, width) if not 0 < line.number <= len(head)]
        tail = _fitting(reversed(ending), room // 3 + 80)[0][::-1]
        until = tail[0].number - 1 if tail else total
        gap = f"Lines {len(head) + 1}-{until}{of_total} are" if total else "The middle of this very large file is"
        remark = f"[{gap} left out. To read on, use offset={len(head) + 1} and a limit; grep finds a place.]"
        rows, lines = [*map(_row, head), remark, *map(_row, tail)], head + tail
        summary = f"head and tail{of_total} lines" if total else "head and tail"
    else:
        rows = list(map(_row, lines))
        if (last < total) if total else (more or len(lines) == limit):
            rows.append(f"[Lines {first}-{last}{of_total}. To read on, use offset={last + 1}.]")
        summary = plural(last, "line") if (first, last) == (1, total) else f"lines {first}-{last}{of_total}"
    if cut := next((line for line in lines if line.length > len(line.text)), None):
        number, shown = cut.number or "$", len(cut.text)
        rows.append(
            "[Long lines are cut. limit=1 shows more of one, and grep the text around a match. To continue, in bash: "
            f"sed -n '{number}p' FILE | cut -c {shown + 1}-{shown + room}]"
        )
    return Page("\n".join(rows), summary, _complete(lines))


def _first_line(document: Document, offset: int | None) -> int:
    if offset is None or offset >= 0:
        return offset or 1
    if document.total is None:
        raise ToolError("this file is too large to count lines from its end. Leave offset out to see its tail.")
    return max(1, document.total + offset + 1)


def _fitting(lines: Iterable[Line], room: int) -> tuple[list[Line], bool]:
    """The first lines that fit, at least one, and whether any did not."""
    taken: list[Line] = []
    for line in lines:
        room -= len(_row(line)) + 1
        if room < 0 and taken:
            return taken, True
        taken.append(line)
    return taken, False


def _row(line: Line) -> str:
    rest = line.length - len(line.text)
    return f"{line.number or ''}\t{line.text}" + (f"… [{rest:,} more characters]" if rest else "")


def _complete(lines: list[Line]) -> list[range]:
    runs: list[range] = []
    for line in lines:
        if line.length == len(line.text):
            start = runs.pop().start if runs and runs[-1].stop == line.number else line.number
            runs.append(range(start, line.number + 1))
    return runs
