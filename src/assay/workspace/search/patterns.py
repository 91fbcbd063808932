"""A grep pattern, compiled once for Python and restated for ripgrep.

Python always decides what matches. ripgrep only picks the files worth opening, so its form of the pattern may match
more but never less, also in files that are not UTF-8 or whose lines end in CR.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, pairwise

import regex

from assay.errors import ToolError
from assay.spelling import clusters, forms
from assay.text import DECLARED_ENCODINGS

MAX_PATTERN_CHARS = 2_000
MAX_REPEATS = 100_000
MAX_MATCH_SECONDS = 3.0

_TOKEN = re.compile(
    r"""\\[pPxuN]\{[^}]*\} | \\[pP]. | \\x[0-9a-fA-F]{2} | \\u[0-9a-fA-F]{4} | \\.
    | \[\^?+\]?+(?:\[:\w+:\]|\\.|[^\]])*+\]
    | \(\?P?<\w+> | \(\?[a-zA-Z-]*[:)] | \(\? | \{\d+(?:,\d*)?\} | .""",
    re.VERBOSE | re.DOTALL,
)
_LEGACY_CHARACTER = r"(?-u:[\x80-\xFF][\x40-\xFF]?)"
_META = r"\.+*?()|[]{}^$"


class Pattern:
    """Text that is not a valid regular expression, such as `call(`, is searched for as it stands."""

    def __init__(self, source: str) -> None:
        if not source or len(source) > MAX_PATTERN_CHARS:
            raise ToolError(f"the pattern must have 1 to {MAX_PATTERN_CHARS:,} characters. Correct it.")
        tokens = _in_any_form([_normalised(token) for token in _TOKEN.findall(source)])
        if "\n" in source or r"\n" in tokens:
            raise ToolError("grep matches within one line. Search for one of the lines, and set context.")
        _refuse_huge_repeats(tokens)
        self.remark = ""
        try:
            self._compiled = regex.compile("".join(tokens), regex.MULTILINE)
        except (regex.error, RecursionError, ValueError, KeyError) as error:
            reason = getattr(error, "msg", "too complex")
            self.remark = f"[Not a valid regular expression ({reason}), so it was searched for as plain text.]"
            tokens = _in_any_form([f"\\{c}" if c in _META else c for c in source])
            self._compiled = regex.compile("".join(tokens))
        self.for_ripgrep = _for_ripgrep(tokens)
        # These would see, or run on into, the neighbouring lines of a block.
        self._by_line = any(re.match(r"\[\^|\(\?(?:$|\w*s)|\\[AZzWDP]", token) for token in tokens)

    def matches(self, block: str) -> Iterator[tuple[int, str, int]]:
        """For each matching line of some whole lines: its index, its text and where the match starts."""
        index = position = 0
        while position < len(block):
            if not self._by_line:
                if (at := self._search(block, position)) is None:
                    return
                start = block.rfind("\n", 0, at) + 1
                index, position = index + block.count("\n", position, start), start
            if (end := block.find("\n", position)) < 0:
                end = len(block)
            line = block[position:end]
            if position < len(block) and (column := self._search(line, 0)) is not None:
                yield index, line, column
            index, position = index + 1, end + 1

    def _search(self, text: str, position: int) -> int | None:
        try:
            found = self._compiled.search(text, position, concurrent=len(text) > 200, timeout=MAX_MATCH_SECONDS)
        except (TimeoutError, MemoryError):
            raise ToolError(
                f"the pattern was stopped after {MAX_MATCH_SECONDS:g} s on one file. Simplify it: avoid nested repeats."
            ) from None
        return found.start() if found else None


def _normalised(token: str) -> str:
    if token in (r"\<", r"\>", "\b"):  # A model that writes \b once in JSON has written a backspace.
        return r"\b"
    if token in "{}":  # Not a count, so a brace, as in `interface{}`.
        return f"\\{token}"
    if code := re.fullmatch(r"\\[xu]\{([0-9a-fA-F]{1,6})\}", token):
        return f"\\U{int(code[1], 16):08x}"
    # ripgrep refuses a needless escape, such as \".
    needless = len(token) == 2 and token[0] == "\\" and not token[1].isalnum() and token[1] not in _META + "#-& "
    return token[1] if needless else token


def _in_any_form(tokens: list[str]) -> list[str]:
    """Let each accented letter match whether it is stored composed or decomposed."""
    result: list[str] = []
    for is_literal, run in groupby(tokens, key=lambda token: len(token) == 1 and token not in _META):
        for piece in clusters("".join(run)) if is_literal else run:
            spellings = forms(piece) if is_literal else [piece]
            if len(spellings) > 1 and set(_META).isdisjoint("".join(spellings)):
                result += ["(?:", *"|".join(spellings), ")"]
            elif is_literal:
                result += piece
            else:
                result.append(piece)
    return result


def _refuse_huge_repeats(tokens: list[str]) -> None:
    """Counts are expanded when a pattern is compiled, which no time limit covers."""
    counts = [
        (max(1, int(found[1])), before[-1] in ")}")
        for before, token in pairwise(tokens)
        if (found := re.match(r"\{(\d+)", token))
    ]
    of_groups = math.prod(count for count, grouped in counts if grouped)
    if of_groups * sum((count for count, grouped in counts if not grouped), 1) > MAX_REPEATS:
        raise ToolError(f"the pattern's repeat counts multiply to more than {MAX_REPEATS:,}. Use + or smaller counts.")


def _for_ripgrep(tokens: list[str]) -> str | None:
    """None for syntax that the two read differently or that ripgrep lacks."""
    ignoring_case = any(re.match(r"\(\?\w*i", token) for token in tokens)
    parts = []
    for place, token in enumerate(tokens):
        if re.match(r"\(\?(?:$|\w*[^\Wims])|\\[\dAZzBN]|\[(?:.*(?:&&|--|~~)|.*\[[^:])", token) and token[:3] != "(?P":
            return None
        if token == "^":
            token = r"(?:^|\r)"
        elif token == "$":
            token = r"(?:\r|$)"
        elif token == r"\b":
            # ripgrep sees no letters in legacy bytes, so only the edges of a plain word carry over.
            at_edge = re.fullmatch(r"(?a)(?:\\b)?\w[\w ]*(?:\\b)?", "".join(tokens)) and place in (0, len(tokens) - 1)
            token = f"(?:\\b|{_LEGACY_CHARACTER})" if at_edge else ""
        elif len(token) == 1 and not token.isascii():
            token = _in_any_encoding(token, ignoring_case)
        elif token == "." or re.match(r"\\[wWsSDpPxuU]|\[.*(?:[^\0-\x7f]|\\[a-zA-Z]|\[:)|\[\^", token):
            token = f"(?:{token}|{_LEGACY_CHARACTER})"
        parts.append(token)
    return "".join(parts)


def _in_any_encoding(character: str, ignoring_case: bool) -> str:
    forms = set()
    for variant in {character, character.lower(), character.upper()} if ignoring_case else {character}:
        for encoding in DECLARED_ENCODINGS:
            with suppress(UnicodeEncodeError):
                forms.add("".join(f"\\x{byte:02X}" for byte in variant.encode(encoding)))
    if character == "\ufffd":  # It stands for any undecodable byte.
        forms.add(r"[\x80-\xFF]")
    return f"(?:{character}|(?-u:{'|'.join(sorted(forms))}))" if forms else character
