"""Find where code singles out particular values, and the constant that it gives for them, if it does."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from assay.source.functions import DEFINITIONS, name_of
from assay.source.tokens import END_OF_BLOCK, Token, is_literal, tokens_in, value_of
from assay.source.tree import Tree, ancestors, first_line, is_comment, is_docstring, parse, walk

if TYPE_CHECKING:
    from tree_sitter import Node

_CONDITIONALS = frozenset(
    {
        *("if_statement", "elif_clause", "else_if_clause", "if_expression", "if", "elsif", "if_modifier"),
        *("ternary_expression", "conditional_expression", "conditional"),
    }
)
_CASES = frozenset(
    {
        *("case_clause", "expression_case", "switch_case", "case_statement", "match_arm", "switch_section"),
        *("switch_block_statement_group", "switch_rule", "switch_expression_arm", "match_conditional_expression"),
    }
)
_ENTRIES = frozenset({"pair", "keyed_element"})
_COMPARES = re.compile(
    r"[=!]==?|in|(?i:\w*equal\w*|eq|eql|strn?cmp|memcmp|matches|includes|contains|(starts|ends)_?with|has(pre|suf)fix)"
)
_BRACKETS = frozenset([*"()[]{},;:.&*!-=<>", "::", "[]", "=>", END_OF_BLOCK])
_CONSTANT_WORDS = frozenset({"true", "false", "none", "nil", "null", "nullptr", "undefined", "new", "break"})
# A call of any other function works something out.
MAKES_A_VALUE = re.compile(
    r"[A-Z]\w*|from\w*|of|into|to_\w+|as\w+|strdup|(frozen)?set|list|tuple|dict|str(ing)?|bytes?|u?int\d*|float\d*"
    r"|date|(date)?time|timedelta"
)
FAILS = re.compile(r"raise|throw|panic|\w*Err(or)?f?|errors|\w+Exception")


@dataclass(frozen=True)
class Branch:
    """Values are a string's content or a number's digits."""

    line: int
    # All of these together lead into it. Empty for a function that gives a constant whatever its arguments are.
    inputs: tuple[Token, ...]
    # The literals of the constant that it gives: none for `true` or `[]`. None if it works something out.
    answer: tuple[Token, ...] | None
    # The same for the other branches of its `switch`, its table, or its function's tests of the same thing.
    group: tuple[int, str]
    function: str = ""
    # It is an entry of a table, and not a test in the code.
    is_entry: bool = False


def branches(path: str, text: str) -> list[Branch]:
    tree = parse(path, text)
    if tree is None:
        return []
    constants = _constants(tree)
    return [branch for node in walk(tree.root) if node.is_named for branch in _branches(tree, node, constants)]


def is_arbitrary(inputs: Sequence[Token]) -> bool:
    """Whether the values look like a sample of data, as against a keyword, a sentinel or a boundary."""
    if len(inputs) > 1:
        return any(token.kind == "number" for token in inputs) or any(is_arbitrary([token]) for token in inputs)
    value = value_of(inputs[0])
    if inputs[0].kind == "number":
        return not (value.isdecimal() and len(value) < 30 and int(value).bit_count() == 1)
    return len(re.findall(r"[^\W_]+", value)) > 2 or bool(re.search(r"\w\W*\s\W*\w|\d\D+\d", value))


def _branches(tree: Tree, node: Node, constants: Mapping[str, Sequence[Token]]) -> Iterator[Branch]:
    def words(part: Node | None) -> list[Token]:
        found = tokens_in(tree, part) if part else ()
        return [
            token for word in found for token in (constants.get(word.text, [word]) if word.kind == "name" else [word])
        ]

    line = first_line(node)
    if node.type in _CONDITIONALS:
        condition = node.child_by_field_name("condition")
        body = node.child_by_field_name("consequence") or node.child_by_field_name("body")
        if condition is None and len(parts := [part for part in node.named_children if not is_comment(part)]) == 3:
            body, condition, _ = parts  # Python's `a if b else c`.
        function = next((holder for holder in ancestors(node) if holder.type in DEFINITIONS), tree.root)
        for alternative in _split(words(condition), ("or", "||")):
            comparisons = [part for part in _split(alternative, ("and", "&&")) if _compares(part)]
            if inputs := tuple(token for part in comparisons for token in _compared_literals(part)):
                subject = " ".join(token.text for token in comparisons[0] if token.kind == "name")
                is_inverted = any(token.text in ("!=", "!==", "not") for part in comparisons for token in part)
                answer = None if is_inverted else _answer(words(body))
                yield Branch(first_line(condition or node), inputs, answer, (function.id, subject))
    elif node.type in _CASES or node.type in _ENTRIES:
        arrow = next((i for i, child in enumerate(node.children) if child.type in (":", "=>", "->")), 1)
        pattern = [token for child in node.children[:arrow] for token in words(child)]
        is_entry = node.type in _ENTRIES
        if inputs := tuple(filter(is_literal, pattern)):
            answer = _answer([token for child in node.children[arrow + 1 :] for token in words(child)])
            yield Branch(line, inputs, answer, (node.parent.id if node.parent else 0, ""), is_entry=is_entry)
    elif node.type in DEFINITIONS and (body := node.child_by_field_name("body")):
        statements = [part for part in body.named_children if not (is_comment(part) or is_docstring(part))]
        if len(statements) == 1 and (answer := _answer(list(tokens_in(tree, body)))):
            yield Branch(first_line(statements[0]), (), answer, (node.id, ""), function=name_of(tree, node))


def _split(words: Sequence[Token], operators: Sequence[str]) -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for word in words:
        if word.text in operators:
            parts.append([])
        else:
            parts[-1].append(word)
    return parts


def _compares(words: Sequence[Token]) -> bool:
    texts = [word.text for word in words if not is_literal(word)]
    return "typeof" not in texts and any(map(_COMPARES.fullmatch, texts))


def _compared_literals(words: Sequence[Token]) -> Iterator[Token]:
    """Without those that only pick out what is compared, as in `row["size"]` or `row.get("size")`."""
    for index, word in enumerate(words):
        owner, bracket = words[max(0, index - 2)], words[max(0, index - 1)].text
        is_key = owner.kind == "name" and (bracket == "[" or (bracket == "(" and owner.text.lower() == "get"))
        is_status = word.text == "0" and any(other.text.endswith("cmp") for other in words)
        if is_literal(word) and not is_key and not is_status:
            yield word


def _answer(words: Sequence[Token]) -> tuple[Token, ...] | None:
    """The literals of code that only returns, yields or assigns a constant."""
    words = [word for word in words if word.text not in ("return", "yield")]
    if not any(word.text not in ("{", "}", ";", END_OF_BLOCK) for word in words) and len(words) != 2:
        return None
    for index, word in enumerate(words):
        if is_literal(word):
            if re.match(r'[fF]\w?"|`.*\$\{', word.text):
                return None
        elif FAILS.fullmatch(word.text):
            return None
        elif word.text not in _BRACKETS and word.text.lower() not in _CONSTANT_WORDS:
            following = words[index + 1].text if index + 1 < len(words) else ""
            # The name of a type, a constructor, a field or the variable that gets the constant.
            if word.kind == "symbol" or following not in ("(", "{", "!", "::", ":", "=", ".", "<", ">", "]"):
                return None
            if following == "(" and not MAKES_A_VALUE.fullmatch(word.text):
                return None
    return tuple(filter(is_literal, words))


def _constants(tree: Tree) -> dict[str, list[Token]]:
    """The names at the top of a file that stand for one literal."""
    found = {}
    for statement in tree.root.children:
        words = [] if statement.child_by_field_name("body") else list(tokens_in(tree, statement))
        words = [word for word in words if word.text != ";"]
        name = next((word for word in words if word.kind == "name"), None)
        if name and 3 <= len(words) <= 8 and words[-2].text == "=" and is_literal(words[-1]):
            found[name.text] = [words[-1]]
    return found
