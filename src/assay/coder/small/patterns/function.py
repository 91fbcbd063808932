"""What a fix pattern works on: a function's syntax tree and text, and what the failing tests tell about it."""

import ast
import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from assay.coder.small.splice import indentation
from assay.coder.small.units import Unit, parse_python
from assay.toolchains.check import Failure

MAX_NAMES = 8
MAX_SIMILAR = 4
MAX_ERRORS = 2

# Others stand for a mistake in the code, which no handler fixes.
_CATCHABLE = re.compile(r"\b(?:StopIteration|(?:Attribute|Index|Key|Overflow|Type|Value|ZeroDivision|OS)Error)\b")
# As pytest and unittest put it.
_NOT_RAISED = re.compile(r"DID NOT RAISE (?:<class ')?[\w.]*?(\w+)\b(?!\.)|(\w+) not raised")


@dataclass(frozen=True)
class Clues:
    # The exceptions that the failing tests met, and those that they expected in vain.
    raised: Sequence[str] = ()
    expected: Sequence[str] = ()
    # The text of each file, by path.
    texts: Mapping[str, str] = field(default_factory=dict)
    # An error says that None was used as something else.
    met_none: bool = False

    @classmethod
    def of(cls, failures: Sequence[Failure], texts: Mapping[str, str]) -> "Clues":
        messages = " ".join(failure.message for failure in failures)
        raised = _CATCHABLE.findall(_NOT_RAISED.sub("", messages))
        expected = [found[1] or found[2] for found in _NOT_RAISED.finditer(messages)]
        raised, expected = (list(dict.fromkeys(errors))[:MAX_ERRORS] for errors in (raised, expected))
        return cls(raised, expected, texts, "NoneType" in messages)


class Function:
    """A unit's syntax tree, and the means to edit its text at a node."""

    def __init__(self, unit: Unit, node: ast.FunctionDef | ast.AsyncFunctionDef, clues: Clues) -> None:
        self.unit, self.node, self.clues = unit, node, clues
        self.parents = {child: parent for parent in ast.walk(node) for child in ast.iter_child_nodes(parent)}
        self.parameters = [part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)]

    @cached_property
    def attributes(self) -> list[str]:
        """Those of `self` that the function uses."""
        return list(dict.fromkeys(re.findall(r"\bself\.(\w+)\b(?!\()", self.unit.text)))[:MAX_NAMES]

    @cached_property
    def file_attributes(self) -> set[str]:
        return set(re.findall(r"(?<=[\w)\]]\.)[^\W\d]\w*", self._file))

    @cached_property
    def file_names(self) -> set[str]:
        """What its file defines, imports or calls."""
        return set(re.findall(r"(?<![\w.])[^\W\d]\w*(?=\()|^[^\W\d]\w*(?= =)", self._file, re.M)) | self.imported

    @cached_property
    def imported(self) -> set[str]:
        return set(re.findall(r"\w+", " ".join(re.findall(r"\bimport (\([^)]*\)|.*)", self._file))))

    @property
    def _file(self) -> str:
        return self.clues.texts.get(self.unit.path, self.unit.text)

    def starts_line(self, node: ast.stmt) -> bool:
        """Only such a statement can be moved or wrapped. An `elif` is part of another."""
        line = self.unit.lines[node.lineno - 1]
        return node.col_offset == len(indentation(line)) and not re.match(r"\s*elif\b", line)

    def block_of(self, node: ast.stmt) -> list[ast.stmt]:
        blocks = (getattr(self.parents[node], part, []) for part in ("body", "orelse", "finalbody"))
        return next(block for block in blocks if node in block)

    def names_at(self, node: ast.expr | ast.stmt) -> list[str]:
        """The variables that have a value by then, the latest first."""
        stored = [n for n in self.parents if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        earlier = [n.id for n in sorted(stored, key=lambda n: -n.lineno) if n.lineno < node.lineno]
        parameters = [name for name in self.parameters if name not in ("self", "cls")]
        return list(dict.fromkeys([*earlier[:MAX_NAMES], *parameters[:MAX_NAMES]]))

    def names_in(self, node: ast.expr | ast.stmt) -> list[str]:
        used = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        return [name for name in self.names_at(node) if name in used]

    def values_in(self, node: ast.expr | ast.stmt) -> list[str]:
        """Its variables, and the attributes of `self` that it reads."""
        read = {ast.unparse(n) for n in ast.walk(node) if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Load)}
        return [*self.names_in(node), *(f"self.{name}" for name in self.attributes if f"self.{name}" in read)]

    def is_in_loop(self, node: ast.AST) -> bool:
        while node in self.parents:
            node = self.parents[node]
            if isinstance(node, (ast.For, ast.While)):
                return True
        return False

    def text(self, node: ast.expr) -> str:
        start, end = self._span(node)
        return self.unit.text[start:end]

    def operand(self, node: ast.expr) -> str:
        """Its text, in brackets where an operator or a dot beside it would take it apart."""
        is_atom = isinstance(node, (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.Constant))
        return self.text(node) if is_atom else f"({self.text(node)})"

    def with_expression(self, node: ast.expr, new: str) -> list[str]:
        start, end = self._span(node)
        return (self.unit.text[:start] + new + self.unit.text[end:]).split("\n")

    def lines(self, node: ast.stmt) -> list[str]:
        margin = indentation(self.unit.lines[node.lineno - 1])
        return [line.removeprefix(margin) for line in self.unit.lines[node.lineno - 1 : node.end_lineno]]

    def with_statement(self, node: ast.stmt, new: list[str], through: ast.stmt | None = None) -> list[str]:
        old, last = self.unit.lines, through or node
        margin = indentation(old[node.lineno - 1])
        return [*old[: node.lineno - 1], *(line and margin + line for line in new), *old[last.end_lineno :]]

    def indented(self, lines: list[str]) -> list[str]:
        outer, inner = (indentation(self.unit.lines[node.lineno - 1]) for node in (self.node, self.node.body[0]))
        return [line and inner.removeprefix(outer) + line for line in lines]

    def _span(self, node: ast.expr) -> tuple[int, int]:
        start = self._offset(node.lineno, node.col_offset)
        return start, self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def _offset(self, line: int, column: int) -> int:
        """The parser counts columns in bytes."""
        lines = self.unit.lines
        before = lines[line - 1].encode()[:column].decode(errors="ignore")
        return sum(map(len, lines[: line - 1])) + line - 1 + len(before)


def parsed(unit: Unit, clues: Clues) -> Function | None:
    # A method keeps its indentation, so that the parser's columns are those of the file.
    is_indented = bool(unit.lines and indentation(unit.lines[0]))
    tree = parse_python(f"if 1:\n{unit.text}" if is_indented else f"\n{unit.text}")
    if tree is None:
        return None
    ast.increment_lineno(tree, -1)
    found = (node for node in ast.walk(tree) if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)))
    node = next(found, None)
    return Function(unit, node, clues) if node else None


def most_similar(name: str, names: Iterable[str]) -> list[str]:
    return difflib.get_close_matches(name, sorted({*names} - {name}), MAX_SIMILAR)
