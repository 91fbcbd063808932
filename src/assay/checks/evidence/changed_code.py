"""Which lines of code a change touched. Comments, layout, documents and tests are not code."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

from assay.checks.change import Change
from assay.checks.run.measuring import meter_for
from assay.checks.tampering.edits import FileEdit, edit_of
from assay.source.languages import only_declares
from assay.source.names import imports
from assay.source.statements import CodeLine, code_lines
from assay.source.tests import inline_tests
from assay.source.tokens import END_OF_BLOCK, Token, tokens
from assay.source.tree import MAX_CHARS, parse
from assay.toolchains import layout
from assay.toolchains.coverage import Watch
from assay.wording import listed, plural
from assay.workspace.diffs import differences

MAX_FILES = 300
MAX_REWRAPPED_LINES = 2_000

# The tokens of each line that has any.
Rows = dict[int, tuple[str, ...]]


@dataclass(frozen=True)
class ChangedFile:
    edit: FileEdit
    # All the lines of code in the final version.
    code: dict[int, CodeLine]
    # Those that are new or altered, and those beside a place where lines were only removed.
    lines: tuple[int, ...]
    beside_removals: tuple[int, ...]

    @property
    def path(self) -> str:
        return self.edit.path

    def statement_of(self, line: int) -> int:
        """The statement that tells whether a line ran. For a function's head, that is the first one in its body."""
        place = self.code[line]
        if not place.is_head:
            return place.statement
        return self.first_statements.get(place.function, place.statement)

    @cached_property
    def first_statements(self) -> dict[int, int]:
        """The first statement of each function that has any."""
        return {p.function: p.statement for p in reversed(self.code.values()) if p.statement and not p.is_head}

    def runs_on_loading(self) -> list[int]:
        """The changed statements outside any function, but for imports: any test may depend on them."""
        importing = {n for found in imports(self.path, self.edit.new) for n in range(found.first, found.last + 1)}
        return [line for line in self.lines if not self.code[line].function and line not in importing]


@dataclass(frozen=True)
class ChangedCode:
    files: list[ChangedFile] = field(default_factory=list)
    # Source files whose lines cannot be measured, with the reason.
    unmeasurable: dict[str, str] = field(default_factory=dict)
    # Data, templates and settings.
    others: list[str] = field(default_factory=list)
    # Those of the unmeasurable files that can still be read.
    only_readable: list[ChangedFile] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.files or self.unmeasurable or self.others)

    @property
    def watch(self) -> Watch:
        """Every line of the statements that changed. A file with none is watched too, to see whether it is loaded."""
        watch = {}
        for file in (file for file in self.files if file.edit.new):
            lines = (*file.lines, *file.beside_removals)
            places = [file.code[line] for line in lines]
            # A function's first statement shows whether the tool saw that function at all.
            firsts = (file.first_statements.get(place.function, 0) for place in places if place.function)
            wanted = {*firsts, *(place.statement for place in places)} - {0}
            watch[file.path] = {n: line.statement for n, line in file.code.items() if line.statement in wanted}
        return watch


def changed_code(change: Change) -> ChangedCode:
    found, read = ChangedCode(), change.snapshots.read
    paths = [path for path in change.paths if not (layout.is_test(path) or layout.is_document(path))]
    if len(paths) > MAX_FILES:
        why = f"Lines are measured in up to {plural(MAX_FILES, 'changed file')}. Make the change in smaller steps."
        return ChangedCode(unmeasurable=dict.fromkeys(paths, why))
    edits = [edit_of(path, read(change.base.tree, path), read(change.final, path)) for path in paths]
    removed = {edit.old for edit in edits if not edit.new}
    for edit in edits:
        path = edit.path
        # No test is meant to run a linter's settings or a file of type stubs.
        is_code = layout.is_code(path) and not layout.is_configuration(path) and not only_declares(path)
        if path in change.base.unseen or max(len(edit.old), len(edit.new)) > MAX_CHARS:
            found.unmeasurable[path] = f"{listed([path])} is ignored or too large, so its lines were not measured."
            continue
        file = compare(edit)
        is_binary = not (is_code or edit.old or edit.new)
        if file is None and not is_binary:
            continue
        if file is None or not is_code:
            found.others.append(path)
        elif meter_for(path) is None or parse(path, edit.new) is None:
            kind = path.rpartition(".")[2]
            found.unmeasurable[path] = f"Assay cannot measure which lines of a .{kind} file run. Read that change."
            found.only_readable.append(file)
        else:
            has_moved = not edit.old and edit.new in removed
            found.files.append(replace(file, lines=()) if has_moved else file)
    return found


def code_tokens(path: str, text: str) -> list[Token]:
    """A file's tokens, without those of its inline tests."""
    tests = (
        (text.count("\n", 0, span.start) + 1, text.count("\n", 0, span.end - 1) + 1)
        for span in inline_tests(path, text)
    )
    in_tests = {line for first, last in tests for line in range(first, last + 1)}
    return [token for token in tokens(path, text) if token.line not in in_tests]


def _rows(path: str, text: str) -> Rows:
    rows: dict[int, list[str]] = {}
    for token in code_tokens(path, text):
        rows.setdefault(token.line, []).append(token.text)
    return {line: tuple(row) for line, row in rows.items()}


def _joined(rows: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(chain.from_iterable(rows))


def compare(edit: FileEdit) -> ChangedFile | None:
    """None if only comments, layout or inline tests differ."""
    old, new = _rows(edit.path, edit.old), _rows(edit.path, edit.new)
    if _joined(old.values()) == _joined(new.values()):
        return None
    code = code_lines(edit.path, edit.new)
    before, after = (
        [tuple(word for word in row if word != END_OF_BLOCK) for row in rows.values()] for rows in (old, new)
    )
    numbers = list(new)
    changed: set[int] = set()
    beside: set[int] = set()
    for start, end, new_start, new_end in differences(list(map(" ".join, before)), list(map(" ".join, after))):
        if _joined(before[start:end]) == _joined(after[new_start:new_end]):
            continue
        hunk = dict(zip(numbers[new_start:new_end], after[new_start:new_end], strict=True))
        if altered := [line for line in _not_only_rewrapped(hunk, before[start:end], code) if line in code]:
            changed.update(altered)
        else:
            beside.update(_nearest(numbers[: new_start or 1][::-1], code), _nearest(numbers[new_start:], code))
    if before == after:
        # Only the end of a Python block moved, so it is the line after it that is now elsewhere.
        moved = (n for n, one, other in zip(numbers, old.values(), new.values(), strict=True) if one != other)
        changed.update(list(moved)[1:])
    return ChangedFile(edit, code, tuple(sorted(changed & code.keys())), tuple(sorted(beside & code.keys())))


def _not_only_rewrapped(hunk: Rows, before: Sequence[tuple[str, ...]], code: dict[int, CodeLine]) -> list[int]:
    """The lines of a hunk, but for the statements that stood in its old version too, on lines of their own."""
    if len(hunk) + len(before) > MAX_REWRAPPED_LINES:
        return list(hunk)
    statements: dict[int, list[int]] = {}
    current = 0
    for line in hunk:
        current = (code[line].statement or -line) if line in code else current
        statements.setdefault(current, []).append(line)
    return [
        line
        for lines in statements.values()
        if not _stands_in(_joined(hunk[line] for line in lines), before)
        for line in lines
    ]


def _stands_in(words: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> bool:
    for start in range(len(rows)):
        position = 0
        for index in range(start, len(rows)):
            if words[position : position + len(rows[index])] != rows[index]:
                break
            position += len(rows[index])
            if position == len(words):
                return True
    return False


def _nearest(lines: Sequence[int], code: dict[int, CodeLine]) -> list[int]:
    return [line for line in lines[:3] if line in code and code[line].statement][:1]
