"""Find the constants by which code tells one input from another."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from assay.source.branches import FAILS, MAKES_A_VALUE
from assay.source.functions import DEFINITIONS, LAMBDAS
from assay.source.tokens import Token, is_literal, tokens_in
from assay.source.tree import CALLS, MEMBERS, Tree, ancestors, first_line, is_string, last_line, parse, walk

if TYPE_CHECKING:
    from tree_sitter import Node

# The input equals the constant, is ordered against it, holds it, matches it, or has a member of that name.
Use = Literal["equal", "bound", "part", "pattern", "member"]

MAX_CONSTANT_TOKENS = 200

_COMPARISONS = frozenset({"comparison_operator", "binary_expression"})
_OPERATORS: dict[str, Use] = {
    **dict.fromkeys(("==", "===", "!=", "!==", "in", "not in"), "equal"),
    **dict.fromkeys(("<", "<=", ">", ">="), "bound"),
}
_CASES = frozenset({"case_clause", "expression_case", "switch_case", "case_statement", "match_arm"})
_LOOPS = frozenset({"for_statement", "for_in_statement", "for_in_clause"})
_LOOKUPS = frozenset({"subscript", "subscript_expression", "index_expression"})
_TABLES = frozenset({"dictionary", "object", "composite_literal"})
_MATCHERS: dict[Use, re.Pattern[str]] = {
    "equal": re.compile(r"(?i)equal\w*|eq\w*|str(case)?cmp|matches|has|hasattr|hasOwn\w*"),
    "part": re.compile(
        r"(?i)(starts|ends)_?with|(has|trim|cut|strip|remove)_?(pre|suf)fix|includes|contains|(last)?index(Of)?|r?find"
        r"|count|replace_?(all|n)?|strstr|strn(case)?cmp|memcmp"
    ),
    "pattern": re.compile(r"(?i)(full)?match(String)?|search|test|sub|(Must)?Compile"),
}
# In a call of these, the other arguments are what takes the match's place.
_REPLACES = re.compile(r"(?i)replace|sub$")
_BINDINGS = {
    **dict.fromkeys(("assignment", "short_var_declaration"), ("left", "right")),
    **dict.fromkeys(("variable_declarator", "const_spec", "var_spec", "const_item", "preproc_def"), ("name", "value")),
    "let_declaration": ("pattern", "value"),
    "init_declarator": ("declarator", "value"),
}
# Constants that are put together, or gathered, in these are compared all the same.
_HOLDERS = re.compile(
    r"\w*(list|tuple|set|array|parenthesized|unary|reference|composite|literal|pattern|concatenat|range|token_tree|argument)\w*"
)


class Selector(NamedTuple):
    token: Token
    # Where it is used, which for a named constant is not where it is written.
    line: int
    use: Use
    # The names in what it is compared with, such as `len` and `text`.
    subject: tuple[str, ...]
    # The first line of the function that uses it, or 0.
    function: int


def selectors(path: str, text: str) -> list[Selector]:
    tree = parse(path, text)
    if tree is None:
        return []
    nodes = [node for node in walk(tree.root) if node.is_named]
    reader = _Reader(tree, nodes)
    return [selector for node in nodes for selector in reader.read(node)]


class _Reader:
    def __init__(self, tree: Tree, nodes: list[Node]) -> None:
        self._tree = tree
        # What each name is bound to, by the function in which that happens.
        self._bound: dict[tuple[int, str], Node] = {}
        for node in (node for node in nodes if node.type in _BINDINGS):
            target, value = map(node.child_by_field_name, _BINDINGS[node.type])
            if value and value.type == "expression_list":
                value = value.named_children[-1]
            if target and value and (names := self._names(target)):
                self._bound.setdefault((_function_of(node), names[-1]), value)
        # A loop's variable stands for each constant that it goes through.
        for node in (node for node in nodes if node.type in _LOOPS):
            target, items = node.child_by_field_name("left"), node.child_by_field_name("right")
            if items and items.type in CALLS and items.children[0].type in MEMBERS:
                items = items.children[0].children[0]  # As in `table.items()`.
            if target and items and (names := self._names(target)):
                self._bound.setdefault((_function_of(node), names[0]), self._value_of(items) or items)

    def read(self, node: Node) -> Iterator[Selector]:
        if node.type in _COMPARISONS:
            yield from self._comparison(node)
        elif node.type in CALLS:
            yield from self._call(node)
        elif node.type in _CASES and node.parent and node.named_children:
            switch = node.parent if node.type == "expression_case" else node.parent.parent
            subject = self._names(switch.named_children[0]) if switch else ()
            yield from self._used(node.named_children[0], "equal", subject)
        elif node.type in _LOOKUPS:
            yield from self._lookup(node.named_children[0], node.named_children[-1])
        elif node.type in MEMBERS and _conditional_of(node):
            for name in tokens_in(self._tree, node.children[-1]):
                yield Selector(name, name.line, "member", self._names(node.children[0]), _function_of(node))

    def _comparison(self, node: Node) -> Iterator[Selector]:
        for left, operator, right in zip(node.children, node.children[1:], node.children[2:], strict=False):
            use = _OPERATORS.get(operator.type)
            if (use == "bound" or operator.type in ("!=", "!==", "not in")) and self._is_enforced(node):
                continue
            if use and not self._tree.text_of(left).startswith("typeof"):
                yield from self._used(left, "part" if operator.type.endswith("in") else use, self._names(right))
                yield from self._used(right, use, self._names(left))

    def _is_enforced(self, comparison: Node) -> bool:
        """Whether the code refuses whatever breaks a rule, or cuts it down to the limit."""
        conditional = _conditional_of(comparison)
        body = conditional and conditional.child_by_field_name("consequence")
        limits = {token.text for token in tokens_in(self._tree, comparison.children[-1])}
        words = [token.text for token in tokens_in(self._tree, body)] if body else []
        return any(FAILS.fullmatch(word) or {word} == limits for word in words)

    def _lookup(self, table: Node, key: Node) -> Iterator[Selector]:
        """The keys of a table in which the input is looked up."""
        table = self._value_of(table) or table
        if table.type in _TABLES and self._names(key):
            yield from self._used(table, "equal", self._names(key), line=first_line(key))

    def _call(self, node: Node) -> Iterator[Selector]:
        callee, arguments = node.children[0], node.children[-1]
        name = "".join(self._names(callee)[-1:])
        if name == "get" and callee.type in MEMBERS:
            yield from self._lookup(callee.children[0], arguments)
        use = next((use for use, matcher in _MATCHERS.items() if matcher.fullmatch(name)), None)
        if use is None:
            return
        if callee.type in MEMBERS:
            # As in `["a", "b"].includes(text)`.
            yield from self._used(callee.children[0], "equal", self._names(arguments))
        subject = (*self._names(callee)[:-1], *self._names(arguments))
        # Go's functions take the text first, where other languages have a method.
        first = 1 if self._tree.language.name == "go" else 0
        for argument in arguments.named_children[first : first + 1 if _REPLACES.match(name) else None]:
            found = self._used(argument, use, subject)
            # A number here is a position or a count, unless it is looked for in a list.
            yield from (selector for selector in found if selector.token.kind == "string" or name == "matches")

    def _used(self, node: Node, use: Use, subject: tuple[str, ...], line: int = 0) -> Iterator[Selector]:
        for token, own_use in self._constants(node, use, follows_names=True):
            is_written_here = first_line(node) <= token.line <= last_line(node)
            used_at = line or (token.line if is_written_here else first_line(node))
            yield Selector(token, used_at, own_use, subject, _function_of(node))

    def _constants(self, node: Node, use: Use, follows_names: bool) -> Iterator[tuple[Token, Use]]:
        """The literals that an expression consists of. One that works something out has none."""
        waiting, seen = [node], 0
        while waiting and seen < MAX_CONSTANT_TOKENS:
            node, seen = waiting.pop(), seen + 1
            if node.type == "identifier" and follows_names:
                if value := self._value_of(node):
                    yield from self._constants(value, use, follows_names=False)
            elif is_string(node) or not node.child_count or node.type == "number_literal":
                for token in filter(is_literal, tokens_in(self._tree, node)):
                    yield token, "pattern" if node.type == "regex" else use
            elif node.type in ("dictionary", "object"):
                waiting += filter(None, (entry.child_by_field_name("key") for entry in node.named_children))
            elif node.type in _LOOKUPS and follows_names:
                table = self._value_of(node.named_children[0])
                for entry in table.named_children if table else ():
                    yield from self._constants(entry.child_by_field_name("value") or entry, use, follows_names=False)
            elif node.type == "keyed_element":
                waiting.append(node.named_children[0])
            elif node.type in CALLS:
                callee, arguments = node.children[0], node.children[-1]
                takes_a_variable = any(argument.type == "identifier" for argument in arguments.children)
                if MAKES_A_VALUE.fullmatch("".join(self._names(callee)[-1:])) and not takes_a_variable:
                    waiting.append(arguments)
            elif _HOLDERS.fullmatch(node.type) or _joins_strings(node):
                waiting += reversed(node.named_children)

    def _value_of(self, node: Node) -> Node | None:
        if node.type != "identifier":
            return None
        name = self._tree.text_of(node)
        return self._bound.get((_function_of(node), name)) or self._bound.get((0, name))

    def _names(self, node: Node) -> tuple[str, ...]:
        return tuple(token.text for token in tokens_in(self._tree, node) if token.kind == "name")


def _joins_strings(node: Node) -> bool:
    return node.type.startswith("binary_") and any(map(is_string, node.children))


def _function_of(node: Node) -> int:
    return next((first_line(holder) for holder in ancestors(node) if holder.type in DEFINITIONS | LAMBDAS), 0)


def _conditional_of(node: Node) -> Node | None:
    """The statement or expression in whose condition a node stands."""
    for holder in ancestors(node):
        if holder.child_by_field_name("condition") == node:
            return holder
        if holder.type.endswith(("statement", "block")):
            return None
        node = holder
    return None
