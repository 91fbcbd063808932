"""A file's syntax tree. Offsets count characters and lines count from 1, as everywhere else in Assay."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from assay.source.languages import Language, grammar, language_for

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_CHARS = 2_000_000
# A verdict asks about the same few files again and again.
CACHED_FILES = 16

# The grammars name their nodes alike, so one set serves them all.
STRINGS = frozenset(
    {
        *("string", "string_literal", "raw_string", "raw_string_literal", "interpreted_string_literal"),
        *("template_string", "encapsed_string", "verbatim_string_literal", "interpolated_string_expression"),
        *("char_literal", "character_literal", "rune_literal", "regex", "heredoc_body", "nowdoc_body"),
    }
)
INTERPOLATIONS = frozenset(
    {"interpolation", "template_substitution", "command_substitution", "expansion", "simple_expansion"}
)
MEMBERS = frozenset({"member_expression", "attribute", "selector_expression", "field_expression"})
CALLS = frozenset(
    {
        *("call", "call_expression", "macro_invocation", "method_invocation", "invocation_expression"),
        *("function_call_expression", "member_call_expression", "scoped_call_expression"),
    }
)


class Tree:
    def __init__(self, language: Language, text: str) -> None:
        import tree_sitter

        self.language = language
        self.text = text
        # A byte that was not UTF-8 becomes one "?", which keeps every offset.
        self._data = text.encode(errors="replace")
        self.root = tree_sitter.Parser(grammar(language)).parse(self._data).root_node

    def start(self, node: Node) -> int:
        return self._offset(node.start_byte)

    def end(self, node: Node) -> int:
        return self._offset(node.end_byte)

    def text_of(self, node: Node | None) -> str:
        return self.text[self.start(node) : self.end(node)] if node else ""

    def field(self, node: Node, name: str) -> str:
        return self.text_of(node.child_by_field_name(name))

    def _offset(self, byte: int) -> int:
        return byte if len(self._data) == len(self.text) else self._offsets[byte]

    @functools.cached_property
    def _offsets(self) -> list[int]:
        """For each byte, how many characters start before it."""
        return list(itertools.accumulate((byte & 0xC0 != 0x80 for byte in self._data), initial=0))


def parse(path: str, text: str) -> Tree | None:
    """None for a language without a grammar, and for a file past `MAX_CHARS`. Broken code still has a tree."""
    language = language_for(path)
    if language is None or not language.module or len(text) > MAX_CHARS:
        return None
    return _parse(language, text)


@functools.lru_cache(maxsize=CACHED_FILES)
def _parse(language: Language, text: str) -> Tree:
    return Tree(language, text)


def walk(node: Node, stop: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """The node and all below it, in the order of the text, but for what lies below a node for which `stop` holds."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        yield node
        if not (stop and stop(node)):
            waiting.extend(reversed(node.children))


def outermost(node: Node, wanted: Callable[[Node], bool]) -> Iterator[Node]:
    return filter(wanted, walk(node, stop=wanted))


def ancestors(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield parent
        node = parent


def first_line(node: Node) -> int:
    return node.start_point[0] + 1


def last_line(node: Node) -> int:
    """The line of the node's last character. Some nodes take in the line break after them."""
    row, column = node.end_point
    return row if column == 0 and row > node.start_point[0] else row + 1


def is_comment(node: Node) -> bool:
    return node.type.endswith("comment")


def is_string(node: Node) -> bool:
    # The keyword for the type is an unnamed node of the same name.
    return node.is_named and node.type in STRINGS


def is_docstring(node: Node) -> bool:
    """Whether this is a Python statement that is only a plain string, and so does nothing."""
    if node.type != "expression_statement" or node.child_count != 1:
        return False
    parts = node.children[0].children
    return bool(parts) and parts[0].type == "string_start" and all(part.type != "interpolation" for part in parts)
