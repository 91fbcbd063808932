"""What new code is held against: the tests that speak for the change, and the code that was there before it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from os.path import commonpath
from pathlib import PurePosixPath

from assay.checks.change import Change
from assay.checks.evidence.changed_code import code_tokens
from assay.checks.evidence.evidence import MAX_CODE_CHARS, SpecialCase
from assay.checks.tampering.edits import FileEdit, edit_of, ids_of, own_name, text_of
from assay.source.languages import only_declares
from assay.source.tests import Test
from assay.source.tokens import Token, is_literal, tokens, value_of
from assay.toolchains import layout

MAX_TEST_FILES = 2_000
MAX_SOURCE_FILES = 500
# An input and its answer stand within this many lines of each other, or in one short test.
NEAR_LINES = 3
SHORT_TEST_LINES = 15
# A longer test is a suite of subtests, of which only the changed ones are about the change.
LONG_TEST_LINES = 80

DEFINING_WORDS = ("class", "def", "func", "function", "fn", "type", "struct")


@dataclass(frozen=True)
class RelevantTests:
    """A file with tests, and the lines of it that this change wrote or made pass."""

    edit: FileEdit
    lines: frozenset[int]

    @cached_property
    def words(self) -> list[Token]:
        found = tokens(self.edit.path, self.edit.new)
        if not layout.is_code(self.edit.path):
            found = [part for token in found for part in _as_data(token)]
        return [token for token in found if token.line in self.lines]

    @cached_property
    def old_values(self) -> set[str]:
        return set(map(value_of, tokens(self.edit.path, self.edit.old)))

    def around(self, line: int) -> list[Token]:
        test = self._test_at(line)
        if test and test.last - test.first < SHORT_TEST_LINES:
            return [word for word in self.words if test.first <= word.line <= test.last]
        return [word for word in self.words if abs(word.line - line) <= NEAR_LINES]

    def case(
        self, test_line: int, code: FileEdit, line: int, values: Sequence[Token], gives_answer: bool = False
    ) -> SpecialCase:
        """Says that a line of `code` has `values` from a line of these tests."""
        test = self._test_at(test_line)
        where = f"{self.edit.path}::{test.name}" if test else f"{self.edit.path}:{test_line}"
        text = code.new.split("\n")[line - 1].strip()[:MAX_CODE_CHARS]
        shown = tuple(dict.fromkeys(token.text[:MAX_CODE_CHARS] for token in values))
        return SpecialCase(code.path, line, text, shown, where, gives_answer)

    def _test_at(self, line: int) -> Test | None:
        return next((test for test in self.edit.new_tests if test.first <= line <= test.last), None)


class Reading:
    """Reads nothing until it is asked, since most changes select by no new constant."""

    def __init__(self, change: Change, failing: Sequence[str]) -> None:
        self._change, self._failing = change, failing
        self._sources: dict[str, str] = {}

    @cached_property
    def tests(self) -> list[RelevantTests]:
        return list(self._tests())

    def old_code_has(self, value: str, near: str) -> bool:
        """Whether the old code had a literal, member or definition, in the files of its language nearest to `near`."""
        paths = [path for path in self._old_code if layout.language_of(path) == layout.language_of(near)]
        paths.sort(key=lambda path: -len(commonpath([path, near])))
        for path in paths[:MAX_SOURCE_FILES]:
            if path not in self._sources:
                self._sources[path] = text_of(self._change.snapshots.read(self._change.base.tree, path))
            if value in (text := self._sources[path]) and value in _vocabulary(path, text):
                return True
        return False

    def is_documented(self, name: str) -> bool:
        """Whether the change also writes of a name in a document or a file of types."""
        change = self._change
        paths = (path for path in change.paths if layout.is_document(path) or only_declares(path))
        forms = (f"`{name}`", f"'{name}'", f'"{name}"', f" {name}?:")
        return any(form in text for text in map(self._final_text, paths) for form in forms)

    @cached_property
    def _old_code(self) -> list[str]:
        paths = filter(layout.is_code, self._change.snapshots.files(self._change.base.tree))
        return [path for path in paths if not (layout.is_test(path) or layout.is_document(path) or _is_built(path))]

    def _final_text(self, path: str) -> str:
        return text_of(self._change.snapshots.read(self._change.final, path))

    def _tests(self) -> Iterator[RelevantTests]:
        change, snapshots = self._change, self._change.snapshots
        paths = [path for path in change.paths if layout.is_code(path) or layout.is_test(path)]
        if self._failing:
            paths += [path for path in snapshots.files(change.final) if layout.is_test(path) and layout.is_code(path)]
        words = {word.encode(errors="replace") for test in self._failing for word in re.findall(r"\w+", test)[-3:]}
        # Where the runner names no test, any of them may be the one that failed.
        is_unnamed = any(check.command in self._failing for check in change.checks)
        for path in list(dict.fromkeys(paths))[:MAX_TEST_FILES]:
            data = snapshots.read(change.final, path) or b""
            if path in change.paths or is_unnamed or any(word in data for word in words):
                edit = edit_of(path, snapshots.read(change.base.tree, path), data)
                if lines := self._relevant_lines(edit, is_unnamed):
                    yield RelevantTests(edit, frozenset(lines))

    def _relevant_lines(self, edit: FileEdit, is_unnamed: bool) -> set[int]:
        old_tests, old_lines = {test.tokens for test in edit.old_tests}, set(edit.old.split("\n"))
        written = {number for number, line in enumerate(edit.new.split("\n"), 1) if line not in old_lines}
        lines: set[int] = set()
        for test in edit.new_tests:
            is_changed = test.tokens not in old_tests
            if is_changed and test.last - test.first > LONG_TEST_LINES:
                own = written.intersection(_lines_of(test))
                lines.update(line + offset for line in own for offset in range(-NEAR_LINES, NEAR_LINES + 1))
            elif is_changed or _is_among(test, self._failing):
                lines.update(_lines_of(test))
        if not layout.is_test(edit.path):
            return lines
        every = set(range(1, edit.new.count("\n") + 2))
        if is_unnamed and not written:
            return every
        # Tables of cases and helper classes stand outside the tests.
        support = every.difference(*map(_lines_of, edit.new_tests)) if lines else set()
        return lines | written | support


def _vocabulary(path: str, text: str) -> Iterator[str]:
    """A variable's name is left out: that code has a variable `a` does not make "a" its own word."""
    for before, word in pairwise(code_tokens(path, text)):
        if is_literal(word) or before.text in (".", "->", "::", *DEFINING_WORDS):
            yield value_of(word)


def _as_data(token: Token) -> list[Token]:
    """In a file of data, all but the numbers is text, which is taken a line at a time."""
    if token.kind == "number":
        return [token]
    return [Token(text, line, "string", line) for line, text in enumerate(token.text.split("\n"), token.line)]


def _lines_of(test: Test) -> range:
    return range(test.first, test.last + 1)


def _is_among(test: Test, failing: Sequence[str]) -> bool:
    return bool(ids_of(test, failing)) or any(name.endswith(own_name(test)) for name in failing)


def _is_built(path: str) -> bool:
    """A bundle holds other people's code, and so nearly any word."""
    return layout.is_installed(path) or "dist" in PurePosixPath(path).parts
