"""The literals that an expression stands for, also behind names, in collections and in sums."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from assay.source.branches import MAKES_A_VALUE
from assay.source.functions import DEFINITIONS, LAMBDAS
from assay.source.tokens import Token, is_literal, number_of, tokens_in
from assay.source.tree import CALLS, MEMBERS, Tree, ancestors, first_line, is_string

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_NODES = 200
MAX_SUM_BYTES = 80

LOOKUPS = frozenset({"subscript", "subscript_expression", "index_expression"})
CONSTRUCTIONS = CALLS | {"new_expression"}

# The fields that hold the name and its value. A loop's variable stands for each constant that it goes through.
_BINDINGS = {
    **dict.fromkeys(("assignment", "short_var_declaration"), ("left", "right")),
    **dict.fromkeys(("for_statement", "for_in_statement", "for_in_clause", "range_clause"), ("left", "right")),
    **dict.fromkeys(("variable_declarator", "const_spec", "var_spec", "preproc_def"), ("name", "value")),
    **dict.fromkeys(("const_item", "static_item", "public_field_definition"), ("name", "value")),
    **dict.fromkeys(("let_declaration", "for_expression"), ("pattern", "value")),
    "init_declarator": ("declarator", "value"),
}
# Constants that are put together, or gathered, in these are compared all the same.
_HOLDERS = re.compile(
    r"\w*(list|tuple|set|array|parenthesized|unary|reference|composite|literal|pattern|concatenat|range|token_tree"
    r"|argument)\w*|(as|named|type_conversion)_expression"
)
_CONVERTS = re.compile(r"chr|ord|new|vec|freeze|keys|entries|enumerate|sorted|reversed")
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "**": operator.pow,
    "<<": lambda number, bits: number * 2**bits,
}


class Constants:
    def __init__(self, tree: Tree, nodes: Sequence[Node]) -> None:
        self._tree = tree
        # What each name is first bound to, by the function in which that happens.
        self._bound: dict[tuple[int, str], Node] = {}
        for node in (node for node in nodes if node.type in _BINDINGS):
            target, value = map(node.child_by_field_name, _BINDINGS[node.type])
            if value and value.type == "expression_list":
                value = value.named_children[-1]
            # A variable that is worked out from itself is no constant.
            if target and value and not set(names := self.names(target)) & set(self.names(value)):
                for name in names if node.type.startswith(("for", "range")) else names[-1:]:
                    self._bound.setdefault((function_of(node), name), value)

    def names(self, node: Node) -> tuple[str, ...]:
        return tuple(token.text for token in tokens_in(self._tree, node) if token.kind == "name")

    def value_of(self, node: Node) -> Node | None:
        """What a variable, or a constant of a class, is bound to."""
        if node.type in MEMBERS and self._tree.text_of(node.children[0]) in ("self", "cls", "this"):
            return self._bound.get((0, self._tree.text_of(node.children[-1])))
        if node.type != "identifier":
            return None
        name = self._tree.text_of(node)
        return self._bound.get((function_of(node), name)) or self._bound.get((0, name))

    def literals(self, node: Node) -> Iterator[Token]:
        """An expression that works something out from a variable has none."""
        waiting = [node]
        seen: set[Node] = set()
        while waiting and len(seen) < MAX_NODES:
            if (node := waiting.pop()) in seen:
                continue
            seen.add(node)
            if node.type == "property_identifier":  # A key without quotes.
                yield Token(f'"{self._tree.text_of(node)}"', first_line(node), "string", first_line(node))
            elif is_string(node) or node.type == "number_literal" or not (node.child_count or self.value_of(node)):
                yield from filter(is_literal, tokens_in(self._tree, node))
            elif node.type.startswith("binary_") and (total := self._sum(node)):
                yield Token(f"{total:.15g}", first_line(node), "number", first_line(node))
            else:
                waiting += reversed(self._parts(node))

    def _parts(self, node: Node) -> list[Node]:
        if value := self.value_of(node):
            return [value]
        if node.type in ("dictionary", "object"):
            return [key for entry in node.named_children if (key := entry.child_by_field_name("key"))]
        if node.type == "keyed_element":
            # The key of a map, or the value of a struct's field.
            return node.named_children[1:] if self.names(node.named_children[0]) else node.named_children[:1]
        if node.type in MEMBERS and node.children[0].type in LOOKUPS:
            return node.named_children[:1]
        if node.type in LOOKUPS:
            table = self.value_of(node.named_children[0])
            entries = table.named_children if table and not is_string(table) else ()
            return [entry.child_by_field_name("value") or entry for entry in entries]
        if node.type in CONSTRUCTIONS:
            return self._parts_of_call(node.named_children[0], node.named_children[-1])
        if node.type.startswith("binary_"):
            # As in `base + "-a"` and `90 * time.Second`.
            has_unit = node.children[1].type == "*" and node.children[-1].type in MEMBERS
            return node.named_children if has_unit or any(map(is_string, node.children)) else []
        return node.named_children if _HOLDERS.fullmatch(node.type) else []

    def _parts_of_call(self, callee: Node, arguments: Node) -> list[Node]:
        """As in `Set(["a"])` and `"a b".split()`."""
        values = (self.value_of(argument) for argument in arguments.children if argument.type == "identifier")
        if any(value is None or value.type in CALLS or value.type == "identifier" for value in values):
            return []
        name = "".join(self.names(callee)[-1:])
        owner = [callee.children[0]] if callee.type in MEMBERS else []
        makes_a_value = MAKES_A_VALUE.fullmatch(name) or _CONVERTS.fullmatch(name) or any(map(is_string, owner))
        return [*owner, arguments] if makes_a_value else owner

    def _sum(self, node: Node) -> float:
        """The value of arithmetic on numbers alone, or 0."""
        if node.end_byte - node.start_byte > MAX_SUM_BYTES:
            return 0
        if node.type == "parenthesized_expression":
            return self._sum(node.children[1])
        if not node.type.startswith("binary_") or node.child_count != 3:
            return number_of(self._tree.text_of(node))
        left, sign, right = self._sum(node.children[0]), node.children[1].type, self._sum(node.children[2])
        try:
            return float(_ARITHMETIC[sign](left, right)) if left and right and sign in _ARITHMETIC else 0
        except (OverflowError, TypeError):
            return 0


def function_of(node: Node) -> int:
    """The first line of the function around a node, or 0."""
    return next((first_line(holder) for holder in ancestors(node) if holder.type in DEFINITIONS | LAMBDAS), 0)
