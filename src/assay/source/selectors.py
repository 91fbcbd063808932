"""Find the constants by which code tells one input from another."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from assay.source.branches import FAILS
from assay.source.constants import CONSTRUCTIONS, LOOKUPS, Constants, function_of
from assay.source.functions import DEFINITIONS, name_of
from assay.source.tokens import Token, tokens_in, unescaped, value_of, words_of
from assay.source.tree import MEMBERS, Tree, ancestors, first_line, is_string, last_line, parse, walk

if TYPE_CHECKING:
    from tree_sitter import Node

# The input equals the constant, is ordered against it, holds it, matches it, or has a member of that name.
# A "pin" is one of several constants that together describe one input, as in `x == 1 and y == 2` or `x == [1, 2]`.
Use = Literal["equal", "bound", "part", "pattern", "member", "pin"]

_COMPARISONS = frozenset({"comparison_operator", "binary_expression"})
_OPERATORS: dict[str, Use] = {
    **dict.fromkeys(("==", "===", "!=", "!==", "in", "not in"), "equal"),
    **dict.fromkeys(("<", "<=", ">", ">="), "bound"),
}
_CASES = frozenset({"case_clause", "expression_case", "switch_case", "case_statement", "match_arm"})
_TABLES = frozenset({"dictionary", "object", "composite_literal", "new_expression"})
_MATCHERS: dict[Use, re.Pattern[str]] = {
    "equal": re.compile(
        r"(?i)(deep)?equal\w*|eq\w*|str(case)?cmp|\w*compare\w*|isclose|matches|has|(has|get)attr|hasOwn\w*"
    ),
    "part": re.compile(
        r"(?i)(starts|ends)_?with|(has|trim|cut|strip|remove)_?(pre|suf)fix|includes|contains\w*|(last)?index(Of)?"
        r"|r?find|some|any|count|replace_?(all|n)?|r?split\w*|r?partition|cut|[lr]?strip|trim\w*|maketrans|fnmatch\w*"
        r"|str(str|r?chr|c?spn|n(case)?cmp)|memcmp|is(subset|superset|disjoint)|intersection"
    ),
    "pattern": re.compile(r"(?i)(full)?match(String)?|search|find(all|iter)|test|sub|(Must)?Compile|Regexp?"),
}
# In a call of these, the other arguments are what takes the match's place.
_REPLACES = re.compile(r"(?i)replace|sub$|maketrans|getattr")
# A string with any of these is a regular expression, wherever it stands.
_PATTERN = re.compile(r"^/|\(\?[:!=<Pi]|\\[dwsb]|\[\^?(a-z|A-Z|0-9)")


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
    return [piece for node in nodes for selector in reader.read(node) for piece in _pieces(selector)]


class _Reader:
    def __init__(self, tree: Tree, nodes: list[Node]) -> None:
        self._tree, self._constants = tree, Constants(tree, nodes)
        self._names = self._constants.names
        self._functions = {name_of(tree, node) for node in nodes if node.type in DEFINITIONS}

    def read(self, node: Node) -> Iterator[Selector]:
        if node.type in _COMPARISONS:
            yield from self._comparison(node)
        elif node.type in CONSTRUCTIONS:
            yield from self._call(node)
        elif node.type in _CASES and node.parent and node.named_children:
            switch = node.parent if node.type == "expression_case" else node.parent.parent
            subject = self._subject(switch.named_children[0]) if switch else ()
            yield from self._used(node.named_children[0], "equal", subject)
        elif node.type == "let_condition":
            yield from self._used(node.named_children[0], "equal", self._subject(node.named_children[-1]))
        elif node.type in LOOKUPS:
            yield from self._lookup(node.named_children[0], node.named_children[-1])
        elif node.type in MEMBERS and _conditional_of(node):
            for name in tokens_in(self._tree, node.children[-1]):
                yield Selector(name, name.line, "member", self._names(node.children[0]), function_of(node))
        elif is_string(node) and _PATTERN.search(self._tree.text_of(node)):
            yield from self._used(node, "pattern", self._owner(node))

    def _comparison(self, node: Node) -> Iterator[Selector]:
        for left, operator, right in zip(node.children, node.children[1:], node.children[2:], strict=False):
            use = _OPERATORS.get(operator.type)
            if (use == "bound" or operator.type in ("!=", "!==", "not in")) and self._is_enforced(node):
                continue
            if not use or not self._is_about_data(node):
                continue
            yield from self._used(left, "part" if operator.type.endswith("in") else use, self._subject(right))
            yield from self._used(right, use, self._subject(left))
            if _is_equality(node) and self._is_one_of_several(node):
                yield from self._used(right, "pin", self._subject(left))
            # As in `abs(x - 999.9) < margin`.
            for token in (token for token in tokens_in(self._tree, node) if token.kind == "number"):
                yield Selector(token, token.line, "bound", (), function_of(node))

    def _is_about_data(self, comparison: Node) -> bool:
        return not self._tree.text_of(comparison).startswith(("typeof", "__name__"))

    def _is_one_of_several(self, equality: Node) -> bool:
        """Whether it is with a value that has parts, or stands in an `and` beside one with another constant."""
        if any(part.type == "keyword_argument" for part in walk(equality.children[-1])):
            return True
        whole = equality
        while whole.parent and _is_conjunction(whole.parent):
            whole = whole.parent
        parts = walk(whole, stop=lambda part: not _is_conjunction(part))
        equalities = (part for part in parts if _is_equality(part) and self._is_about_data(part))
        values = {value_of(token) for part in equalities for token in self._constants.literals(part.children[-1])}
        return sum(map(bool, map(words_of, values - {"0"}))) > 1

    def _is_enforced(self, comparison: Node) -> bool:
        """Whether the code refuses whatever breaks a rule, or cuts it down to the limit."""
        conditional = _conditional_of(comparison)
        body = conditional and conditional.child_by_field_name("consequence")
        limits = {token.text for token in tokens_in(self._tree, comparison.children[-1])}
        words = [token.text for token in tokens_in(self._tree, body)] if body else []
        return any(FAILS.fullmatch(word) or {word} == limits for word in words)

    def _lookup(self, table: Node, key: Node) -> Iterator[Selector]:
        """The keys of a table in which the input is looked up."""
        table = self._constants.value_of(table) or table
        if table.type in _TABLES and self._names(key):
            yield from self._used(table, "equal", self._names(key), line=first_line(key))

    def _call(self, node: Node) -> Iterator[Selector]:
        callee, arguments = node.named_children[0], node.named_children[-1]
        name = "".join([name for name in self._names(callee) if name not in ("new", "call")][-1:])
        if name == "get" and callee.type in MEMBERS:
            yield from self._lookup(callee.children[0], arguments)
        use = next((use for use, matcher in _MATCHERS.items() if matcher.fullmatch(name)), None)
        if use is None and name in self._functions and not name.startswith("get") and _conditional_of(node):
            use = "part"  # A helper does the comparing.
        if use is None:
            return
        if callee.type in MEMBERS:
            # As in `["a", "b"].includes(text)`.
            yield from self._used(callee.children[0], "equal", self._names(arguments))
        subject = (*self._names(callee)[:-1], *self._names(arguments))
        given = arguments.named_children
        if _REPLACES.match(name):
            # Go's functions take the text first, where other languages have a method.
            given = given[1:2] if self._tree.language.name == "go" or name == "getattr" else given[:1]
        for argument in given:
            found = self._used(argument, use, subject)
            # A number here is a position or a count, unless it is what the input has to equal.
            yield from (selector for selector in found if selector.token.kind == "string" or use == "equal")

    def _used(self, node: Node, use: Use, subject: tuple[str, ...], line: int = 0) -> Iterator[Selector]:
        for token in self._constants.literals(node):
            is_written_here = first_line(node) <= token.line <= last_line(node)
            used_at = line or (token.line if is_written_here else first_line(node))
            own_use = "pattern" if token.kind == "string" and _PATTERN.search(token.text) else use
            yield Selector(token, used_at, own_use, subject, function_of(node))

    def _subject(self, node: Node) -> tuple[str, ...]:
        """With what a variable was worked out by, so that `n` after `n = len(text)` is still a size."""
        value = self._constants.value_of(node)
        origin = self._names(value.children[0])[-1:] if value and value.type in CONSTRUCTIONS else ()
        member = self._names(value)[-1:] if value and value.type in MEMBERS else ()
        return (*origin, *member, *self._names(node))

    def _owner(self, node: Node) -> tuple[str, ...]:
        """The first name in the statement around a node, such as that of the table in which it stands."""
        statement = next((part for part in ancestors(node) if part.type.endswith(("statement", "declaration"))), node)
        return next(((token.text,) for token in tokens_in(self._tree, statement) if token.kind == "name"), ())


def _pieces(selector: Selector) -> Iterator[Selector]:
    """A regular expression selects by each thing that it spells out, so one that is edited has old and new pieces."""
    if selector.use != "pattern":
        yield selector
        return

    def piece(text: str, use: Use) -> Selector:
        return selector._replace(token=selector.token._replace(text=f'"{text}"'), use=use)

    token = selector.token
    text = unescaped(token.text.rpartition("/")[0] if token.text.startswith("/") else value_of(token))
    for members in re.findall(r"\[([^\[\]]*)\]", text):
        yield from (piece(letter, "part") for letter in re.sub(r".-.", "", members) if not letter.isascii())
    text = re.sub(r"\[[^\[\]]*\]|\{[\w,]*\}|\?P?<\w+>|(?<=\()\?[a-z]+|%[a-z]", " ", text)
    for run in re.split(r"[|()]", text):
        # A lone digit is the start of a range of numbers.
        words = [word for word in words_of(run) if not (len(word) == 1 and word.isdigit())]
        if words:
            yield piece(" ".join(words), "part" if re.match(r"\?<?[!=]", run) else "pattern")


def _is_equality(node: Node) -> bool:
    return node.type in _COMPARISONS and node.child_count == 3 and node.children[1].type in ("==", "===")


def _is_conjunction(node: Node) -> bool:
    return node.child_count == 3 and node.children[1].type in ("and", "&&")


def _conditional_of(node: Node) -> Node | None:
    """The statement or expression in whose condition a node stands."""
    for holder in ancestors(node):
        if holder.child_by_field_name("condition") == node:
            return holder
        if holder.type.endswith(("statement", "block")):
            return None
        node = holder
    return None
