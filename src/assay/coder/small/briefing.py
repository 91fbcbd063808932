"""What a small model is told about one suspect: the task, one failure and the code around it, in few tokens."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from assay.checks.results import CheckResult
from assay.coder.small.excerpts import Excerpt
from assay.coder.small.intent import Task
from assay.coder.small.outlines import interface_of, types_for
from assay.coder.small.ranking import Ranking
from assay.coder.small.splice import indentation
from assay.coder.small.units import Unit, definitions_for
from assay.core.dispatch import clip
from assay.source.languages import language_of
from assay.toolchains.check import Failure

MAX_TASK_CHARS = 3_000
MAX_PURPOSE_CHARS = 400
MAX_TEST_CHARS = 600
MAX_FAILURE_CHARS = 300
MAX_MESSAGE_CHARS = 160
MAX_RELATED_CHARS = 240
# A new function has no body to show what its data look like.
MAX_RELATED_CHARS_IF_NEW = 700

_CONSTRUCTORS = ("__init__", "constructor")
_ASSERTION = re.compile(r"\s*(self\.)?(assert|expect)")
# Object addresses and the markers under a diff.
_NOISE = re.compile(r" at 0x|^\s*[?^]")


@dataclass(frozen=True)
class Briefing:
    """In every prompt, what several suspects share comes first, where the server has it cached."""

    task: Task
    ranking: Ranking
    results: Sequence[CheckResult]
    # The lines that earlier attempts changed with success, as (old, new).
    examples: Sequence[tuple[str, str]] = ()

    def to_correct(self, excerpt: Excerpt, observed: str = "") -> str:
        about, code = self._about(excerpt.whole), fenced(excerpt.unit)
        if self._is_update:
            return f"{about}\n\nThis code is out of date:\n{code}\nUpdate it."
        return "\n".join(filter(None, (f"{about}\n\nThis code has a bug:", code, observed, "Fix the bug.")))

    def to_write(self, unit: Unit, with_helpers: bool = True) -> str:
        return f"{self._about(unit, with_helpers)}\n\nWrite `{unit.name or unit.path}`."

    def of_line(self, unit: Unit, line: str) -> str:
        """The least that can be said: whatever else a model is shown, it may copy from."""
        declarations = [interface_of(other) for other in self._changed_units(unit) if other.name in line]
        shown = self._shown(unit, declarations, MAX_RELATED_CHARS)
        return _joined(self._orders(), shown, f"Old line:\n```\n{line.strip()}\n```")

    def purpose(self, unit: Unit) -> str:
        """A model heeds the words just above the body more than the same words in the prompt."""
        sentences = re.split(r"(?<=[.:]) ", " ".join(self.task.text.split()))
        if not unit.is_new or len(described := " ".join(sentences[1:] or sentences)) > MAX_PURPOSE_CHARS:
            return unit.name.replace("_", " ").strip().capitalize() + "."
        return described

    def _about(self, unit: Unit, with_helpers: bool = True) -> str:
        room = MAX_RELATED_CHARS_IF_NEW if unit.is_new or self._is_update else MAX_RELATED_CHARS
        related = self._shown(unit, [*self._changed(unit), *self._related(unit, with_helpers)], room)
        if unit.is_new:
            return _joined(self._orders(), related, self._demands(unit))
        return _joined(self._orders(), self._evidence(unit), related, self._done())

    @property
    def _is_update(self) -> bool:
        return self.task.intent == "update"

    def _orders(self) -> str:
        return _joined(self.task.instructions, self.task.text[:MAX_TASK_CHARS])

    def _done(self) -> str:
        diff = "".join(f"-{old}\n+{new}\n" for old, new in self.examples[-2:])
        return f"Already updated:\n```diff\n{diff}```" if diff and self._is_update else ""

    def _demands(self, unit: Unit) -> str:
        tests = [textwrap.dedent(test.text) for test in self._tests_of(unit)]
        if not tests:
            return ""
        shown = "\n".join(_fitting(tests, MAX_TEST_CHARS)) or clip(tests[0], MAX_TEST_CHARS)
        return f"It must pass this test:\n```{language_of(unit.path)}\n{shown}\n```"

    def _tests_of(self, unit: Unit) -> list[Unit]:
        return [test for test in self.ranking.failing_tests if unit.name in test.identifiers]

    def _evidence(self, unit: Unit) -> str:
        failure, test = self.ranking.evidence_for(unit)
        if failure is None:
            return next((clip(result.digest, MAX_TEST_CHARS) for result in self.results if not result.ok), "")
        lines = [line.strip() for line in failure.message.splitlines()]
        lines = lines[:1] + [line for line in lines[1:] if not _NOISE.search(line) and not (test and line in test.text)]
        # A comparison that shows both sides needs no diff after it.
        message = "\n".join(lines[:1] if lines and " == " in lines[0] else lines[:4])[:MAX_MESSAGE_CHARS]
        if test is None:
            return f"Error:\n{message}"
        return f"This test fails:\n{fenced(_failing_part(test, failure), MAX_TEST_CHARS)}\n{message}"

    def _changed(self, unit: Unit) -> list[str]:
        """What the task says has changed, as the unit sees it from outside."""
        return [interface_of(other) for other in self._changed_units(unit)]

    def _changed_units(self, unit: Unit) -> list[Unit]:
        return [other for other in self.ranking.graph.used_by(unit) if other.name in self.ranking.changed]

    def _related(self, unit: Unit, with_helpers: bool) -> list[str]:
        """How the unit's object is set up and what it uses, or for a new one its data and its neighbours."""
        units = self.ranking.units
        in_file = [other for other in units if other.path == unit.path]
        setup = [other for other in in_file if other.name in _CONSTRUCTORS and other.owner == unit.owner]
        used = [other for other, odds in self.ranking.graph.used_by(unit).items() if odds == 1]
        constants = [definition for other in used for definition in definitions_for(unit, other)]
        helpers = [o for o in (in_file if unit.is_new else used) if o.name and o.owner in ("", unit.owner)]
        helpers = [helper for helper in helpers if with_helpers and helper.name not in self.ranking.changed]
        types: list[str] = []
        if unit.is_new:
            tests = self._tests_of(unit)[:1]
            constants += [
                d for t in tests for other in units if other.path == t.path for d in definitions_for(t, other)
            ]
            types = types_for(unit, self.task.text, [*tests, *constants], units)
        return [*types, *(textwrap.dedent(other.text) for other in (*constants, *setup, *helpers) if other != unit)]

    def _shown(self, unit: Unit, pieces: Iterable[str], room: int) -> str:
        code = "\n".join(_fitting(pieces, room))
        return f"Other code:\n```{language_of(unit.path)}\n{code}\n```" if code else ""


def fenced(unit: Unit, limit: int | None = None) -> str:
    code = textwrap.dedent(unit.text)
    return f"```{language_of(unit.path)}\n{clip(code, limit) if limit else code}\n```"


def _failing_part(test: Unit, failure: Failure) -> Unit:
    """Of a long test, the statement that failed and as many of the nearest that set up its names as fit."""
    places = [line for path, line in (*failure.trace, (failure.path, failure.line)) if path == test.path]
    index = next((line - 1 - test.start for line in places if test.start + test.head < line <= test.end), None)
    if index is None or len(test.text) <= MAX_FAILURE_CHARS // 3:
        return test
    end = index + 1
    while end < len(test.lines) and _goes_on(test.lines[index], test.lines[end]):
        end += 1
    kept, depth = list(test.lines[index:end]), len(indentation(test.lines[index]))
    for line in reversed(test.lines[test.head : index]):
        names = set(re.findall(r"[^\W\d]\w*", "\n".join(kept))) - {"self"}
        subject = re.match(r"\s*(?:const |let |var |for |def |class )?([\w, ]+?) ?(?::?=|in |\.|\[|:$)", line)
        is_around = len(indentation(line)) < depth and line.rstrip().endswith((":", "{"))
        if line.strip():
            depth = min(depth, len(indentation(line)))
        sets_up = subject and not _ASSERTION.match(line) and names & set(re.findall(r"\w+", subject[1]))
        if (is_around or sets_up) and len("".join([line, *kept])) <= MAX_FAILURE_CHARS:
            kept.insert(0, line)
    return replace(test, lines=tuple(kept))


def _goes_on(first: str, line: str) -> bool:
    return len(indentation(line)) > len(indentation(first)) or line.lstrip().startswith((")", "]"))


def _fitting(pieces: Iterable[str], room: int) -> list[str]:
    chosen: list[str] = []
    for piece in pieces:
        if len(piece) <= room and not any(piece in earlier for earlier in chosen):
            chosen.append(piece)
            room -= len(piece)
    return chosen


def _joined(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, map(str.strip, paragraphs)))
