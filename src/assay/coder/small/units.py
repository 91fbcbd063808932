"""Split source files into the pieces that one reply can replace: functions, and the code between them."""

import ast
import re
import warnings
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from assay.source import functions as definitions
from assay.source.languages import language_for, language_of
from assay.source.tests import inline_tests
from assay.source.tokens import code_only
from assay.toolchains import layout

MAX_LOOSE_LINES = 40


@dataclass(frozen=True)
class Unit:
    """Lines `start` to `end` (from 0, end excluded) of a file. Code outside any function has no `name`."""

    path: str
    name: str
    start: int
    lines: tuple[str, ...]
    # How many of the lines declare the function: decorators, signature and documentation.
    head: int = 0
    owner: str = ""
    # A function still to be written: `lines` is how it starts, and `start` is where it goes.
    is_new: bool = False
    # It is in a test file, or is a test among the code.
    is_test: bool = False

    @property
    def end(self) -> int:
        return self.start + (0 if self.is_new else len(self.lines))

    @property
    def title(self) -> str:
        return ".".join(filter(None, (self.owner, self.name))) or self.path

    def holds(self, other: "Unit") -> bool:
        return self.path == other.path and self.start <= other.start and other.end <= self.end

    def with_line(self, index: int, line: str) -> list[str]:
        return [*self.lines[:index], line, *self.lines[index + 1 :]]

    @cached_property
    def text(self) -> str:
        return "\n".join(self.lines)

    @cached_property
    def identifiers(self) -> frozenset[str]:
        """The names in its code. A string counts only where it interpolates."""
        code = code_only(self.path, self.text) if language_for(self.path) else self.text
        return frozenset(re.findall(r"[^\W\d]\w*", code))

    @cached_property
    def defines(self) -> frozenset[str]:
        """The names by which other code reaches this unit."""
        if not self.name:
            return frozenset(re.findall(r"^(?:export |const |let |var |type |class )*(\w+)\s*[=:({]", self.text, re.M))
        implicit = self.name.startswith("__") or self.name == "constructor"
        return frozenset([self.owner if implicit and self.owner else self.name])


# New lines for a unit.
Version = tuple[Unit, list[str]]


@lru_cache(maxsize=1024)
def split(path: str, text: str) -> tuple[Unit, ...]:
    """All of a file's units, in order."""
    lines = text.split("\n")
    units, position = [], 0
    for function in [*functions(path, text), Unit(path, "", len(lines), ())]:
        for start in range(position, function.start, MAX_LOOSE_LINES):
            filled = [i for i in range(start, min(start + MAX_LOOSE_LINES, function.start)) if lines[i].strip()]
            if filled:
                units.append(Unit(path, "", filled[0], tuple(lines[filled[0] : filled[-1] + 1])))
        units.append(function)
        position = function.end
    if layout.is_test(path):
        tests = [(0, len(lines))]
    else:
        spans = inline_tests(path, text) if re.search(r"#\[.*test|^(def|class) (?i:test)", text, re.M) else []
        tests = [(text.count("\n", 0, span.start), text.count("\n", 0, span.end - 1) + 1) for span in spans]
    return tuple(
        replace(unit, is_test=True) if any(first < unit.end and unit.start < end for first, end in tests) else unit
        for unit in units[:-1]
    )


def functions(path: str, text: str) -> list[Unit]:
    """The outermost functions and methods."""
    # A reply that was cut off can look like a shorter function, which only Python's own parser notices.
    if language_of(path) == "python" and parse_python(text) is None:
        return []
    lines = text.split("\n")
    return [
        Unit(path, f.name, f.first - 1, tuple(lines[f.first - 1 : f.last]), f.head_last - f.first + 1, f.owner)
        for f in definitions.functions(path, text)
    ]


def definitions_for(user: Unit, loose: Unit) -> list[Unit]:
    """The statements of code outside any function that define a name that `user` mentions."""
    wanted = set() if loose.name or loose == user else (loose.defines & user.identifiers) - user.defines
    found, start = [], loose.start
    for statement in re.split(r"\n(?=[^\s)}\]])", loose.text) if wanted else ():
        if wanted & set(re.findall(r"\w+", statement)[:3]) and "import " not in statement and "=" in statement:
            found.append(Unit(loose.path, "", start, tuple(statement.rstrip().split("\n"))))
        start += statement.count("\n") + 1
    return found


def parse_python(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
