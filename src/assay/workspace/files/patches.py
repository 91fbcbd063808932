"""The patch format that OpenAI's models are trained to write, and where each of its hunks lies in a file."""

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal, TypeAlias

from assay.errors import ToolError
from assay.spelling import folded
from assay.workspace.diffs import common_ends
from assay.workspace.files.matching import plain
from assay.workspace.files.mismatch import not_found

Action: TypeAlias = Literal["add", "update", "delete"]

MAX_FILES = 200
MAX_HUNKS = 500

_SECTION = re.compile(r"\*\*\* (Add|Update|Delete) File: *(\S.*)")
_ACTIONS: dict[str, Action] = {"Add": "add", "Update": "update", "Delete": "delete"}
_MOVE = re.compile(r"\*\*\* Move to: *(\S.*)")
_LINE_NUMBERS = re.compile(r"-\d+(?:,\d+)? \+\d+(?:,\d+)? @@")
_FORM = "Start each file's section with `*** Add File: PATH`, `*** Update File: PATH` or `*** Delete File: PATH`."
# From strict to loose. A hunk lies where the strictest comparison finds it.
_COMPARISONS: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip, lambda line: folded(plain(line)).strip())


@dataclass
class Hunk:
    """`anchors` are lines above it, such as a function's first. Each of `lines` starts with a space, `-` or `+`."""

    anchors: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    at_end: bool = False

    def side(self, mark: str) -> list[str]:
        return [line[1:] for line in self.lines if line[0] in (" ", mark)]


@dataclass
class Section:
    """What a patch does to one file. A new file's text is the `+` side of its only hunk."""

    action: Action
    path: str
    move_to: str = ""
    hunks: list[Hunk] = field(default_factory=list)

    @property
    def content(self) -> str:
        return "".join(f"{line}\n" for hunk in self.hunks for line in hunk.side("+"))


def parse(patch: str) -> list[Section]:
    lines = patch.replace("\r\n", "\n").split("\n")
    marks = [line.rstrip() for line in lines]
    if "*** Begin Patch" not in marks:
        raise ToolError(f"a patch must lie between the lines *** Begin Patch and *** End Patch. {_FORM}")
    start = marks.index("*** Begin Patch") + 1
    if "*** End Patch" not in marks[start:]:
        raise ToolError("the patch has no line *** End Patch, so it may be cut short. Send it again, whole.")
    end = marks.index("*** End Patch", start)
    if "*** Begin Patch" in marks[end:]:
        raise ToolError("this holds two patches. Put every file between one *** Begin Patch and *** End Patch.")
    sections: list[Section] = []
    for number in range(start, end):
        if header := _SECTION.fullmatch(marks[number]):
            sections.append(Section(_ACTIONS[header[1]], header[2]))
        elif sections:
            _add_line(sections[-1], lines[number], number + 1)
        elif marks[number]:
            raise ToolError(f"line {number + 1} of the patch belongs to no file. {_FORM}")
    for section in sections:
        _finish(section)
    if not 1 <= len(sections) <= MAX_FILES:
        raise ToolError(f"a patch must name 1 to {MAX_FILES} files. {_FORM}")
    return sections


def patched(text: str, hunks: list[Hunk]) -> str:
    """A text with LF line endings after the hunks. Context lines keep the text's own characters."""
    ends_open = bool(text) and not text.endswith("\n")
    lines = text.removesuffix("\n").split("\n") if text else []
    finder = _Finder(lines)
    places: list[tuple[int, Hunk]] = []
    cursor = 0
    for number, hunk in enumerate(hunks, 1):
        try:
            start = finder.place_of(hunk, cursor)
        except ToolError as error:
            raise ToolError(f"hunk {number}: {error}") from None
        places.append((start, hunk))
        if old := hunk.side("-"):
            cursor = start + len(old)
    result: list[str] = []
    position = 0
    for start, hunk in sorted(places, key=lambda place: place[0]):
        if start < position:
            raise ToolError("two hunks cover the same lines. Join them into one.")
        result += lines[position:start]
        position = start
        for line in hunk.lines:
            if line[0] == " ":
                result.append(lines[position])
            if line[0] == "+":
                result.append(line[1:])
            else:
                position += 1
    result += lines[position:]
    return "\n".join(result) + ("" if ends_open or not result else "\n")


def as_one_edit(before: str, after: str) -> tuple[str, str]:
    """Whole lines of `before` that occur only once in it, and what takes their place in `after`."""
    old, new = before.split("\n"), after.split("\n")
    head, tail = common_ends(old, new)
    context = 1
    while True:
        start, kept = max(0, head - context), max(0, tail - context)
        passage = "\n".join(old[start : len(old) - kept])
        if passage == before or (passage and before.find(passage) == before.rfind(passage)):
            return passage, "\n".join(new[start : len(new) - kept])
        context *= 2


class _Finder:
    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        # For each comparison: the lines as it sees them, in one text, and where the break before each lies.
        self._texts: dict[int, tuple[str, list[int]]] = {}

    def place_of(self, hunk: Hunk, cursor: int) -> int:
        """The index of the hunk's first line: the first place from `cursor` on that is below its anchors."""
        old, start, anchored = hunk.side("-"), cursor, False
        for anchor in hunk.anchors:
            # An anchor only narrows the search, so one that is misquoted or already passed is no error.
            if (found := self._anchor(anchor, start)) is not None:
                start, anchored = found, True
        if not old:
            return start + 1 if anchored and not hunk.at_end else len(self._lines)
        if hunk.at_end and (found := self._find(old, max(0, len(self._lines) - len(old)))) is not None:
            return found
        # Hunks should come in the file's order. One that does not is taken if it fits in only one place.
        if (found := self._find(old, start)) is None and (earlier := self._find(old, 0)) is not None:
            if self._find(old, earlier + 1) is not None:
                raise ToolError("its lines match several places above the hunk before it. Put the hunks in order.")
            found = earlier
        if found is None:
            text = "\n".join(self._lines)
            raise ToolError(not_found(text, "\n".join(old), "\n".join(hunk.side("+")), "its old text", "Its new text"))
        return found

    def _anchor(self, anchor: str, start: int) -> int | None:
        if (found := self._find([anchor], start)) is not None:
            return found
        return next(
            (i for i in range(start, len(self._lines)) if self._lines[i].strip().startswith(anchor.strip())), None
        )

    def _find(self, wanted: list[str], start: int) -> int | None:
        for level, compare in enumerate(_COMPARISONS):
            if level not in self._texts:
                seen = [f"{compare(line)}\n" for line in self._lines]
                self._texts[level] = "\n" + "".join(seen), list(accumulate(map(len, seen), initial=0))
            text, breaks = self._texts[level]
            at = text.find("\n" + "".join(f"{compare(line)}\n" for line in wanted), breaks[start])
            if at >= 0:
                return bisect_left(breaks, at)
        return None


def _add_line(section: Section, line: str, number: int) -> None:
    hunks, updates = section.hunks, section.action == "update"
    if updates and not hunks and (move := _MOVE.fullmatch(line.rstrip())):
        section.move_to = move[1]
    elif updates and line.startswith("@@"):
        if not hunks or hunks[-1].lines:
            hunks.append(Hunk())
        if anchor := _LINE_NUMBERS.sub("", line[2:]).strip().removesuffix("@@").strip():
            hunks[-1].anchors.append(anchor)
    elif hunks and line.rstrip() == "*** End of File":
        hunks[-1].at_end = True
    elif not line or (line[0] in " +-" if updates else line[0] == "+" and section.action == "add"):
        if not hunks:
            hunks.append(Hunk())
        hunks[-1].lines.append(line)
    else:
        starts = {"add": "start with +", "update": "start with a space, - or +", "delete": "be left out"}
        raise ToolError(f"line {number} of the patch, {line[:80]!r}, must {starts[section.action]}.")
    if len(hunks) > MAX_HUNKS:
        raise ToolError(f"{section.path} has over {MAX_HUNKS} hunks. Use several patches, or a script.")


def _finish(section: Section) -> None:
    """An empty line is context whose space was dropped. At a hunk's end, it only sets the next one apart."""
    for hunk in section.hunks:
        while hunk.lines and not hunk.lines[-1]:
            hunk.lines.pop()
        hunk.lines = [line or " " for line in hunk.lines]
    section.hunks = [hunk for hunk in section.hunks if hunk.lines]
    if section.action == "update" and not (section.hunks or section.move_to):
        raise ToolError(f"the section for {section.path} changes nothing. Add a hunk, or leave it out.")
