"""Which lines of a file are code, and the statement that each belongs to."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NamedTuple

from assay.source.functions import DEFINITIONS, LAMBDAS
from assay.source.tree import CACHED_FILES, Tree, first_line, is_comment, is_docstring, is_string, last_line, parse

if TYPE_CHECKING:
    from tree_sitter import Node

_STATEMENTS = frozenset(
    {
        *("class_definition", "decorator", "elif_clause", "except_clause", "case_clause"),
        *("lexical_declaration", "variable_declaration", "match_arm"),
        *("expression_case", "type_case", "communication_case"),
    }
)
# Outside a function, these declare something that the compiler works out.
_LOCAL_STATEMENTS = frozenset(
    {"short_var_declaration", "var_declaration", "declaration", "local_variable_declaration", "for_range_loop"}
)
_NOT_STATEMENTS = frozenset({"compound_statement", "export_statement", "labeled_statement", "body_statement"})
_DECLARATIONS = frozenset(
    {
        *("global_statement", "nonlocal_statement", "future_import_statement", "empty_statement"),
        *("interface_declaration", "type_alias_declaration", "type_declaration", "ambient_declaration"),
        *("const_declaration", "const_item", "static_item", "use_declaration", "attribute_item"),
        *("struct_item", "enum_item", "type_item", "macro_definition", "preproc_def", "preproc_function_def"),
    }
)
_PUNCTUATION = frozenset([*"()[]{},;:", "else", "try", "finally", "do", "default"])


class CodeLine(NamedTuple):
    # The first line of its statement, or of the function whose head it is. 0 in a declaration, which never runs.
    statement: int = 0
    # The first line of the innermost function around it, or 0.
    function: int = 0
    is_head: bool = False
    # It stands under `#if` or `#[cfg]`, so a build may leave it out.
    is_optional: bool = False


def code_lines(path: str, text: str) -> dict[int, CodeLine]:
    """The lines that hold more than comments and punctuation. Empty for a language without a grammar."""
    return dict(_code_lines(path, text))


@functools.lru_cache(maxsize=CACHED_FILES)
def _code_lines(path: str, text: str) -> dict[int, CodeLine]:
    tree = parse(path, text)
    if tree is None:
        return {}
    lines: dict[int, CodeLine] = {}
    waiting = [(tree.root, CodeLine())]
    while waiting:
        node, around = waiting.pop()
        if is_comment(node) or (tree.language.name == "python" and is_docstring(node)):
            continue
        place = _place(tree, node, around)
        is_whole = is_string(node) or not node.child_count or _never_runs(tree, node)
        if not is_whole:
            waiting += [(child, place) for child in reversed(node.children)]
        elif node.type not in _PUNCTUATION and tree.text_of(node).strip():
            for line in range(first_line(node), last_line(node) + 1):
                lines.setdefault(line, place)
    return lines


def _place(tree: Tree, node: Node, around: CodeLine) -> CodeLine:
    line = first_line(node)
    if _is_optional(tree, node):
        around = around._replace(is_optional=True)
    if _never_runs(tree, node):
        return around._replace(statement=0, is_head=False)
    if node.is_named and node.type in DEFINITIONS:
        # Python runs a `def` like any other statement.
        return around._replace(statement=line, function=line, is_head=tree.language.name != "python")
    if node.type in LAMBDAS:
        return around._replace(function=line)
    if _is_statement(node, in_function=bool(around.function)):
        return around._replace(statement=line, is_head=False)
    return around


def _is_statement(node: Node, in_function: bool) -> bool:
    if node.type.endswith("_statement"):
        return node.type not in _NOT_STATEMENTS
    if node.type in _STATEMENTS or (in_function and node.type in _LOCAL_STATEMENTS):
        return True
    parent = node.parent
    if parent is None or not node.is_named or node.type in ("statement_block", "statement_list", "block"):
        return False
    # An expression that gives a Rust block, or an arrow function, its value.
    if parent.type == "arrow_function":
        return parent.child_by_field_name("body") == node
    return parent.type == "block" and in_function and node.type != "decorated_definition"


def _never_runs(tree: Tree, node: Node) -> bool:
    if node.type in _DECLARATIONS:
        return True
    if tree.language.name != "python":
        return node.type == "import_statement"
    if node.type == "block" and node.parent and node.parent.type == "if_statement":
        return tree.field(node.parent, "condition").endswith("TYPE_CHECKING")
    return node.type == "expression_statement" and node.children[0].type == "ellipsis"


def _is_optional(tree: Tree, node: Node) -> bool:
    if node.type in ("preproc_if", "preproc_ifdef"):
        return node.parent is not None and node.parent.type == "compound_statement"
    if tree.language.name != "rust" or not (above := node.prev_sibling):
        return False
    return above.type == "attribute_item" and tree.text_of(above).startswith("#[cfg(")
