"""Where bash and the grammar could disagree on what belongs to a here-document."""

import re

from tree_sitter import Node

_PLAIN_DELIMITER = re.compile(rb"""(?:\\?([\w.-]+)|'([\w. -]+)'|"([\w. -]+)")""")


def is_quoted(redirect: Node | None) -> bool:
    """Whether bash leaves its body as it stands."""
    parts = redirect.children if redirect else []
    return any(part.type == "heredoc_start" and re.search(rb"['\"\\]", part.text or b"") for part in parts)


def ends_as_in_bash(redirect: Node, source: bytes) -> bool:
    """Bash ends it at the first line that is only the delimiter. The grammar also takes part of a line."""
    parts = {part.type: part for part in redirect.children}
    start, end = parts.get("heredoc_start"), parts.get("heredoc_end")
    if not start or not end or _in_substitution(redirect):
        return False
    if not (delimiter := _PLAIN_DELIMITER.fullmatch(start.text or b"")) or not source[start.end_byte :][:1].isspace():
        return False
    first = source.find(b"\n", start.end_byte) + 1
    # The rest of the opening line must end where the body starts, and must not open a second one.
    if b"<<" in source[start.end_byte : first] or source[first : parts.get("heredoc_body", end).start_byte].strip():
        return False
    if not is_quoted(redirect) and b"\\\n" in source[first : end.start_byte]:
        return False
    indent = rb"\t*" if "<<-" in parts else b""
    word = re.escape(b"".join(filter(None, delimiter.groups())))
    closing = re.compile(b"^" + indent + word + b"$", re.MULTILINE).search(source, first)
    return closing is not None and closing.end() == end.end_byte


def _in_substitution(node: Node | None) -> bool:
    """There a `)` or a backquote can end it too, and versions of bash differ on which."""
    while node and node.type not in ("command_substitution", "process_substitution"):
        node = node.parent
    return node is not None
