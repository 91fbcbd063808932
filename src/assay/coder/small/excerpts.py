"""Show a model a few lines of a function, and carry what it changes in them back to the whole."""

import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from assay.coder.small.ranking import Suspect
from assay.coder.small.splice import indentation
from assay.source.languages import language_of
from assay.workspace.files.editing import is_placeholder

MAX_WHOLE_LINES = 18
LINES_BEFORE = 8
LINES_AFTER = 4
MAX_SUMMARY_CHARS = 160
MAX_COMMENT_LINES = 2

_COMMENT_LINE = re.compile(r"\s*(//|/?\*|# )")
_SIGNATURE_END = re.compile(r":(\s*#.*)*\s*\Z")
_DOCSTRING = re.compile(r"""\s*[rRuU]?("{3}|'{3}|"|')""")


class Excerpt:
    """`suspect` is the original one without its long documentation, and without the lines far from the likeliest.

    A line that was left out is never changed or lost, whatever the model does to the rest.
    """

    def __init__(self, whole: Suspect) -> None:
        self.whole = whole.unit
        unit, weights = whole.unit, whole.weights
        start, end = unit.head, len(unit.lines)
        if end - start > MAX_WHOLE_LINES:
            # Of equally likely lines, the one among the most suspicion.
            centre = max(range(start, end), key=lambda i: (weights[i], sum(weights[max(0, i - LINES_BEFORE) : i + 3])))
            start, end = max(start, centre - LINES_BEFORE), min(end, centre + LINES_AFTER + 1)
        self.is_partial = (start, end) != (unit.head, len(unit.lines))
        self.ends_early = end < len(unit.lines)

        # Each line to show, with its index in the whole, or None if it stands for others.
        shown = self._head()
        head = len(shown)
        if start > unit.head and unit.name:
            comment = "#" if language_of(unit.path) in ("python", "ruby", "bash") else "//"
            shown.append((f"{indentation(unit.lines[unit.head])}{comment} ...", None))
            head += 1
        shown += [(unit.lines[index], index) for index in range(start, end)]
        self._origins = [origin for _, origin in shown]
        self.unit = replace(unit, lines=tuple(line for line, _ in shown), head=head)
        self.suspect = Suspect(self.unit, whole.score, tuple(0 if i is None else weights[i] for i in self._origins))

    def restore(self, lines: Sequence[str]) -> list[str]:
        """The whole unit, with the changes that turn the excerpt into `lines`."""
        if self.whole.is_new:
            return list(lines)
        restored, shown = list(self.whole.lines), self.unit.lines
        changes = difflib.SequenceMatcher(None, shown, lines, autojunk=False).get_opcodes()
        for kind, start, end, new_start, new_end in reversed(changes):
            new = list(lines[new_start:new_end])
            if kind == "equal" or any(is_placeholder(line.strip()) and line not in shown for line in new):
                continue
            if self.ends_early and end == len(shown):
                # The model cannot know how the function goes on, so what it writes past the excerpt is invented.
                new = new[: end - start]
                end = start + len(new)
            origins = self._origins[start:end]
            real = [origin for origin in origins if origin is not None]
            if real and real == list(range(real[0], real[0] + len(origins))):
                restored[real[0] : real[-1] + 1] = new
            elif not origins:
                following = self._origins[start] if start < len(shown) else len(self.whole.lines)
                if following is not None:
                    restored[following:following] = new
        return restored

    def indexes_of(self, origins: Collection[int]) -> list[int]:
        """Where these lines of the whole stand in the excerpt's body, as far as they are shown."""
        return [index for index in range(self.unit.head, len(self._origins)) if self._origins[index] in origins]

    def _head(self) -> list[tuple[str, int | None]]:
        """The declaration, with only the start of its documentation."""
        unit = self.whole
        head: list[tuple[str, int | None]] = [(unit.lines[index], index) for index in range(unit.head)]
        if language_of(unit.path) != "python":
            comment = [entry for entry in head if _COMMENT_LINE.match(entry[0])]
            return [entry for entry in head if entry not in comment[MAX_COMMENT_LINES:-1]]
        quoted = (index for index in range(1, unit.head) if _DOCSTRING.match(unit.lines[index]))
        first = next((index for index in quoted if _SIGNATURE_END.search("\n".join(unit.lines[:index]))), None)
        if first is None or (first == unit.head - 1 and len(unit.lines[first]) <= MAX_SUMMARY_CHARS):
            return head
        text = _DOCSTRING.sub("", "\n".join(unit.lines[first : unit.head]), 1).strip().rstrip("\"'")
        summary = " ".join(re.split(r"\n\s*\n|>>>", text)[0].split()).replace('"', "'").replace("\\", "")
        summary = re.split(r"(?<=\.) ", summary)[0][:MAX_SUMMARY_CHARS]
        return [*head[:first], (f'{indentation(unit.lines[first])}"""{summary}"""', None)]
