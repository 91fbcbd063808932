"""Fixes that add, move or wrap a statement. Each pattern yields new lines for the whole function."""

import ast
from collections.abc import Callable, Iterator, Sequence

from assay.coder.small.patterns.function import Function

_NEUTRAL_VALUES = ("None", "False", "0", "''", "[]")
_COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
_SIMPLE = (ast.Expr, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Delete)
_BLOCKS = (ast.If, ast.For, ast.While, ast.With)
_EXITS = (ast.Return, ast.Raise, ast.Break, ast.Continue)
# A test of an argument, and what the error then says of it. The one that refuses least comes first.
_REFUSALS = (
    ("{} is None", "must not be None"),
    ("{} < 0", "must not be negative"),
    ("{} < 1", "must be at least 1"),
    ("not {}", "must not be empty"),
)


def _unguarded(function: Function, node: ast.stmt) -> Iterator[list[str]]:
    """A statement should not run for an empty or a missing value."""
    for name in function.values_in(node) if isinstance(node, _SIMPLE) else ():
        for test in (f"{name} is not None", name):
            yield function.with_statement(node, [f"if {test}:", *function.indented(function.lines(node))])


def _no_early_exit(function: Function, node: ast.stmt) -> Iterator[list[str]]:
    owner = function.unit.owner
    if function.unit.name in _COMPARISONS and owner and len(function.parameters) == 2:
        yield _left_early(function, node, f"not isinstance({function.parameters[1]}, {owner})", "return NotImplemented")
    # Without an error to show that a case was forgotten, a new exit only hides the fault.
    for name in function.values_in(node) if function.clues.raised else ():
        for test in (f"{name} is None", f"not {name}"):
            for leave in _exits(function, node, [*_results(function, node), name, *_NEUTRAL_VALUES]):
                yield _left_early(function, node, test, leave)


def _unchecked_argument(function: Function, node: ast.stmt) -> Iterator[list[str]]:
    if function.parents[node] is function.node:
        for error in function.clues.expected:
            for name in (name for name in function.names_in(node) if name in function.parameters):
                for test, words in _REFUSALS:
                    yield _left_early(function, node, test.format(name), f'raise {error}("{name} {words}")')


def _uncaught_error(function: Function, node: ast.stmt) -> Iterator[list[str]]:
    for error in function.clues.raised if isinstance(node, _SIMPLE) else ():
        for leave in (*_exits(function, node, _NEUTRAL_VALUES[:2]), "pass"):
            lines = ["try:", *function.indented(function.lines(node)), f"except {error}:", *function.indented([leave])]
            yield function.with_statement(node, lines)


def _wrong_block(function: Function, node: ast.stmt) -> Iterator[list[str]]:
    """A statement belongs after the block that it ends, or at the end of the block that it follows."""
    block, parent = function.block_of(node), function.parents[node]
    ends_parent = isinstance(parent, ast.stmt) and parent.end_lineno == node.end_lineno and len(block) > 1
    if ends_parent and isinstance(parent, _BLOCKS) and function.starts_line(parent):
        moved = function.lines(node)
        yield function.with_statement(parent, [*function.lines(parent)[: -len(moved)], *moved])
    previous = None if node is block[0] else block[block.index(node) - 1]
    if isinstance(previous, _BLOCKS) and not isinstance(previous.body[-1], _EXITS):
        yield function.with_statement(node, function.indented(function.lines(node)))


def _wrong_order(function: Function, node: ast.stmt) -> Iterator[list[str]]:
    block = function.block_of(node)
    for following in block[block.index(node) + 1 :][:1]:
        is_adjacent = not "".join(function.unit.lines[node.end_lineno : following.lineno - 1]).strip()
        if is_adjacent and function.starts_line(following) and not isinstance(following, _EXITS):
            yield function.with_statement(node, [*function.lines(following), *function.lines(node)], following)


def _missing_in_branch(function: Function, node: ast.stmt) -> Iterator[list[str]]:
    """One branch lacks a step that the other takes."""
    parent, block = function.parents[node], function.block_of(node)
    if isinstance(parent, ast.If) and node is block[0]:
        for step in parent.orelse if block is parent.body else parent.body:
            if isinstance(step, (ast.Expr, ast.Assign, ast.AugAssign)) and function.starts_line(step):
                yield function.with_statement(node, [*function.lines(step), *function.lines(node)])


def _unconverted_argument(function: Function, node: ast.stmt) -> Iterator[list[str]]:
    """An argument is used several times as a list or a text, but may be an iterator or a path."""
    if function.parents[node] is function.node:
        for name in (name for name in function.names_in(node) if name in function.parameters):
            for conversion in ("list", "str"):
                yield function.with_statement(node, [f"{name} = {conversion}({name})", *function.lines(node)])


def _results(function: Function, node: ast.stmt) -> list[str]:
    """The variables that the function returns elsewhere, if they have a value by then."""
    returned = {
        part.value.id for part in function.parents if isinstance(part, ast.Return) and isinstance(part.value, ast.Name)
    }
    return [name for name in function.names_at(node) if name in returned]


def _left_early(function: Function, node: ast.stmt, test: str, leave: str) -> list[str]:
    return function.with_statement(node, [f"if {test}:", *function.indented([leave]), *function.lines(node)])


def _exits(function: Function, node: ast.stmt, values: Sequence[str]) -> list[str]:
    """Ways to leave that fit the function: one that never returns a value gets none."""
    returns_value = any(isinstance(part, ast.Return) and part.value for part in function.parents)
    returns = [f"return {value}" for value in values] if returns_value else ["return"]
    return [*returns, "continue"] if function.is_in_loop(node) else returns


STATEMENT_PATTERNS: tuple[Callable[[Function, ast.stmt], Iterator[list[str]]], ...] = (
    _unchecked_argument,
    _unguarded,
    _no_early_exit,
    _uncaught_error,
    _wrong_block,
    _wrong_order,
    _missing_in_branch,
    _unconverted_argument,
)
