"""Code as a stream of tokens, without its comments and layout."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from assay.source.tree import (
    CACHED_FILES,
    INTERPOLATIONS,
    MAX_CHARS,
    Tree,
    first_line,
    is_comment,
    is_docstring,
    is_string,
    last_line,
    outermost,
    parse,
    walk,
)

if TYPE_CHECKING:
    from tree_sitter import Node

Kind = Literal["name", "keyword", "string", "number", "symbol"]

END_OF_BLOCK = "<end>"

# Comments that a compiler or the kernel obeys.
_DIRECTIVE = re.compile(r"//go:\w|// \+build |//export |#!/")
_QUOTED = re.compile(r"""(\w*)("{3}|'{3}|["'`])(.*)\2""", re.DOTALL)
_ESCAPE = re.compile(r"(?i)\\(?:u\{([\da-f]{1,5})\}|u([\da-f]{4})|x([\da-f]{2})|.)")
_WORD_OR_SIGN = re.compile(r""""(?:\\.|[^"\\])*"|/\*.*?\*/|//.*|\w+|[^\s\\]""")
# In these a comma before the closing bracket makes a tuple of one.
_TUPLES = ("tuple", "tuple_expression", "tuple_pattern", "subscript")
# In these, indentation has meaning, and Pygments does not say where.
_INDENTED = ("YAML", "Makefile", "Haskell", "Elm", "F#", "Nimrod", "CoffeeScript", "Sass", "Pug", "Cython", "Python")


class Token(NamedTuple):
    """A string's `text` has double quotes, whichever it was written with."""

    text: str
    line: int
    kind: Kind
    last_line: int


def tokens(path: str, text: str) -> list[Token]:
    """Equal for texts that differ only in comments, docstrings, spacing, quotes and optional separators.

    In a file of no known language, each line is one token.
    """
    return list(_all_tokens(path, text))


@functools.lru_cache(maxsize=CACHED_FILES)
def _all_tokens(path: str, text: str) -> list[Token]:
    if tree := parse(path, text):
        return list(tokens_in(tree, tree.root))
    if (pieces := lexed(path, text)) is None:
        lines = enumerate(text.removeprefix("\ufeff").split("\n"), 1)
        return [Token(line.rstrip(), number, "symbol", number) for number, line in lines if line.strip()]
    found, line = [], 1
    for piece, kind in pieces:
        if kind == "string":
            found.append(Token(piece, line, "string", line + piece.rstrip("\n").count("\n")))
        elif kind != "comment" and piece.strip():
            found.append(_plain_token(piece.strip(), line, is_name=bool(kind)))
        line += piece.count("\n")
    return found


def same_code(path: str, one: str, other: str) -> bool:
    return [token.text for token in tokens(path, one)] == [token.text for token in tokens(path, other)]


def value_of(token: Token) -> str:
    """Equal for a literal however it is quoted or typed."""
    if token.kind == "number":
        return re.sub(r"(?<=\d)(\.0+|[iuf]\d+|[iu]size|[ulnUL]+)$", "", token.text.replace("_", "").lstrip("-"))
    quoted = re.fullmatch(r"""\w*#*["'`](.*)["'`]#*""", token.text, re.DOTALL) if token.kind == "string" else None
    return quoted[1] if quoted else token.text


def number_of(text: str) -> float:
    """0 for what is not a decimal number: code gives masks and character codes in other bases."""
    digits = text.replace("_", "").removesuffix("f")
    return float(digits) if re.fullmatch(r"\d{1,30}(\.\d+)?([eE][-+]?[12]?\d\d?)?", digits) else 0


def unescaped(text: str) -> str:
    """With a space for each escape, but for one that stands for a visible character beyond ASCII."""

    def character(escape: re.Match[str]) -> str:
        found = chr(int(escape[escape.lastindex], 16)) if escape.lastindex else " "
        return found if found.isprintable() and not found.isascii() else " "

    return _ESCAPE.sub(character, text)


def words_of(text: str) -> list[str]:
    """The runs of letters and digits in a literal's value, and each character beyond ASCII."""
    return re.findall(r"[A-Za-z0-9]+|[^\0-\x7f]", unescaped(text))


def is_literal(token: Token) -> bool:
    return token.kind in ("string", "number")


def tokens_in(tree: Tree, node: Node) -> Iterator[Token]:
    is_python = tree.language.name == "python"
    # A Python block has no brackets, but where it ends is not layout. None stands for that end.
    waiting: list[Node | None] = [node]
    line = first_line(node)
    while waiting:
        item = waiting.pop()
        if item is None:
            yield Token(END_OF_BLOCK, line, "symbol", line)
        elif is_comment(item):
            if _DIRECTIVE.match(text := tree.text_of(item)):
                yield Token(text.rstrip(), first_line(item), "symbol", first_line(item))
        elif is_string(item):
            line = last_line(item)
            yield Token(_requoted(tree.text_of(item)), first_line(item), "string", line)
        elif item.child_count and item.type != "number_literal":
            if is_python and item.type == "block":
                waiting.append(None)
            if not (is_python and is_docstring(item)):
                waiting.extend(reversed(_without_separators(tree, item)))
        elif item.type == "preproc_arg":
            # The grammar leaves a macro's body as raw text.
            for line, row in enumerate(tree.text_of(item).split("\n"), first_line(item)):
                words = (word for word in _WORD_OR_SIGN.findall(row) if not word.startswith(("/*", "//")))
                yield from (_plain_token(word, line, is_name=True) for word in words)
        elif item.type != "line_continuation" and (text := tree.text_of(item).strip()):
            line = first_line(item)
            yield _plain_token(text, line, is_name=item.is_named)


def code_only(path: str, text: str) -> str:
    """The text with NULs in place of its comments and strings, except for what those interpolate."""
    tree = parse(path, text)
    if tree is None:
        pieces = lexed(path, text) or [(text, "")]
        code = "".join(_blank(piece) if kind in ("comment", "string") else piece for piece, kind in pieces)
        return code[: len(text)]
    characters = list(text)
    for node in walk(tree.root):
        start, end = tree.start(node), tree.end(node)
        if is_comment(node) or is_string(node):
            characters[start:end] = _blank(text[start:end])
        elif node.type in INTERPOLATIONS:
            characters[start:end] = text[start:end]
    return "".join(characters)


def comments(tree: Tree, node: Node) -> list[str]:
    return [tree.text_of(comment) for comment in outermost(node, is_comment)]


def lexed(path: str, text: str) -> list[tuple[str, str]] | None:
    """The whole text in pieces, each a "comment", a "string", a "function", another "name" or "".

    This is for a language that has no grammar.
    """
    from pygments.lexers import find_lexer_class_for_filename
    from pygments.token import Comment, Name, String

    file = PurePosixPath(path)
    lexer = find_lexer_class_for_filename(file.stem + file.suffix.lower())
    if lexer is None or lexer.name in _INDENTED or len(text) > MAX_CHARS:
        return None
    pieces = []
    kind: Any
    # The lexers count on a last line break.
    for _, kind, piece in lexer().get_tokens_unprocessed(text + "\n"):
        if piece == "\ufeff" or (kind in Comment and kind not in Comment.Preproc and kind not in Comment.PreprocFile):
            pieces.append((piece, "comment"))
        elif kind in String:
            pieces.append((piece, "string"))
        elif kind in Name.Function:
            pieces.append((piece, "function"))
        else:
            pieces.append((piece, "name" if kind in Name else ""))
    return pieces if "".join(piece for piece, _ in pieces) == text + "\n" else None


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", "\0", text)


def _plain_token(text: str, line: int, is_name: bool) -> Token:
    kind: Kind = "symbol"
    if re.match(r"-?\.?\d", text):
        kind = "number"
    elif text.startswith('"'):
        kind = "string"
    elif text.replace("$", "_").isidentifier():
        kind = "name" if is_name else "keyword"
    return Token(text, line, kind, line + text.count("\n"))


def _requoted(text: str) -> str:
    text = text.replace("\r\n", "\n")
    found = _QUOTED.fullmatch(text)
    # Between other quotes, these would mean something else.
    if found is None or re.search(r"\$[{(\w]|#\{", found[3]):
        return text
    content = re.sub(r"""\\(['"])""", r"\1", found[3])
    return f'{found[1]}"{content}"'


def _without_separators(tree: Tree, node: Node) -> list[Node]:
    """The children, but for a trailing comma and for semicolons that the language does not need."""
    children = node.children
    code = [child for child in children if not is_comment(child)]
    is_single = node.type in _TUPLES and sum(child.type == "," for child in code) == 1
    if len(code) > 2 and code[-2].type == "," and code[-1].type in (")", "]", "}") and not is_single:
        children = [child for child in children if child != code[-2]]
    if tree.language.name in ("javascript", "jsx", "typescript", "tsx") and node.type != "for_statement":
        children = [child for child in children if child.type != ";"]
    return children
