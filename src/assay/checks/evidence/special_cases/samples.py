"""Trace a constant in the code back to the data of a test."""

import math
import re
from functools import cached_property

from assay.checks.evidence.special_cases.reading import DEFINING_WORDS, RelevantTests
from assay.source.branches import is_arbitrary
from assay.source.selectors import Selector
from assay.source.tokens import is_literal, number_of, unescaped, value_of, words_of

# Every program compares with the numbers below this.
FIRST_ODD_NUMBER = 3
# A number with this many significant digits was not chosen for being round.
MANY_DIGITS = 4
# How far a limit may be from the test's size, and from its value, that it was chosen to let through.
SIZE_SLACK = 2
VALUE_SLACK = 0.002

MEASURES = re.compile(
    r"(?i)(\w+_)?(len|length|size|count)|\w+(?-i:Len|Length)|strlen|shape|sum|\w*(hash|crc|checksum|digest)\w*"
)


class Samples:
    """The data in one file's tests. Each method gives the line that a constant could have come from, or 0."""

    def __init__(self, tests: RelevantTests) -> None:
        self.tests = tests
        old_lines = set(tests.edit.old.split("\n"))
        written = {n for n, line in enumerate(tests.edit.new.split("\n"), 1) if line not in old_lines}
        # A value is best blamed on a line that the change wrote.
        self._tokens = sorted(tests.words, key=lambda token: token.line not in written)

    def source_of(self, selector: Selector) -> int:
        """Tests also build their data, so an exact size, a checksum or a long number need not show in them."""
        line = self._line_with(selector)
        if line or selector.use != "equal" or not self._tokens:
            return line
        value = value_of(selector.token)
        number = number_of(value) if selector.token.kind == "number" else 0
        is_exact = number >= FIRST_ODD_NUMBER or re.fullmatch(r"(?i)(0x)?[\da-f]{6,}", value)
        is_measure = is_exact and any(map(MEASURES.fullmatch, selector.subject))
        return self._tokens[0].line if is_measure or _digits(number) > MANY_DIGITS else 0

    def _line_with(self, selector: Selector) -> int:
        value = value_of(selector.token)
        if selector.use == "member":
            return self._members.get(value, 0)
        if selector.use == "pin":
            return self._words.get(value.casefold(), 0) if value != "0" else 0
        setting = self._settings.get(("".join(selector.subject[-1:]), value))
        if setting and selector.use == "equal" and value not in ("", "0"):
            return setting
        if selector.token.kind != "number":
            return self._text(selector)
        if selector.use != "bound":
            return self._number(value) or self._character(value)
        return self._limit(number_of(value), is_size=any(map(MEASURES.fullmatch, selector.subject)))

    def _number(self, value: str) -> int:
        """A test's number, or a long enough run of its digits."""
        if number_of(value) < FIRST_ODD_NUMBER:
            return 0
        has_digits = (line for word, line in self._words.items() if value in word and word.isdigit())
        is_long = _digits(number_of(value)) >= MANY_DIGITS - 1
        return self._numbers.get(number_of(value), 0) or (next(has_digits, 0) if is_long else 0)

    def _limit(self, limit: float, is_size: bool) -> int:
        if is_size and limit >= FIRST_ODD_NUMBER:
            sizes = self._numbers | self._sizes
            return next((line for size, line in sizes.items() if abs(size - limit) <= SIZE_SLACK and size > 1), 0)
        # A limit on a value is the stuff of any rule, and a good test stands right beside it. But a rule is round.
        if _digits(limit) < MANY_DIGITS - 1 or any(math.frexp(near)[0] == 0.5 for near in (limit, limit + 1)):
            return 0
        samples = ((number, line) for number, line in self._numbers.items() if _digits(number) >= MANY_DIGITS)
        return next((line for number, line in samples if math.isclose(number, limit, rel_tol=VALUE_SLACK)), 0)

    def _character(self, value: str) -> int:
        """The code of a letter that a test gives alone, or of a character beyond ASCII in one of its strings."""
        if not re.fullmatch(r"(?i)0x[\da-f]{2,5}|[1-9]\d{1,5}", value):
            return 0
        character = chr(code := int(value, 0))
        if character.isascii():
            return self._strings.get(character, 0) if character.isalpha() else 0
        escaped = (line for text, line in self._strings.items() if f"\\u{code:04x}" in text.lower())
        return self._words.get(character.casefold(), 0) or next(escaped, 0)

    def _text(self, selector: Selector) -> int:
        value = value_of(selector.token)
        if selector.token.text.startswith(("f", "`")):
            value = re.sub(r"\$?\{[^}]*\}", "", value)
        words = words_of(value)
        if (len(value) < 2 and value.isascii()) or not words:
            if selector.use in ("pattern", "bound") or not (words or len(value) > 1):
                return 0
            ends = (line for text, line in self._strings.items() if value.isalpha() and value in (text[:1], text[-1:]))
            return self._strings.get(value) or self._members.get(value) or next(ends, 0)
        lines = {word: line for word in words if (line := self._words.get(word.casefold()))}
        # What the old code wrongly makes of a test's input is in no test, but most of its words are.
        needed = len(set(words)) // 2 + 1 if is_arbitrary([selector.token]) else len(set(words))
        if len(lines) >= needed:
            return lines[max(lines, key=len)]
        piece = unescaped(value).casefold()
        return next((line for text, line in self._texts.items() if piece in text), 0)

    @cached_property
    def _texts(self) -> dict[str, int]:
        """Each literal and each name that the tests define, as a search that ignores case would see it."""
        found = list(self._members.items())
        found += [(value_of(token), token.line) for token in reversed(self._tokens) if is_literal(token)]
        return {unescaped(text).casefold(): line for text, line in found}

    @cached_property
    def _strings(self) -> dict[str, int]:
        return {value_of(token): token.line for token in reversed(self._tokens) if token.kind == "string"}

    @cached_property
    def _numbers(self) -> dict[float, int]:
        return {number_of(value_of(token)): token.line for token in reversed(self._tokens) if token.kind == "number"}

    @cached_property
    def _words(self) -> dict[str, int]:
        """What a test could put a string together from."""
        return {word: line for text, line in self._texts.items() for word in words_of(text)}

    @cached_property
    def _members(self) -> dict[str, int]:
        """The names that the tests define: of classes, functions, keys and members."""
        words = self.tests.words
        return {
            value_of(word): word.line
            for before, word, after in zip(words, words[1:], words[2:], strict=False)
            if word.kind in ("name", "string")
            and (
                before.text in DEFINING_WORDS
                or (before.text in (".", "(", ",") and after.text == "=")
                or (before.text in ("{", ",") and after.text == ":")
            )
        }

    @cached_property
    def _settings(self) -> dict[tuple[str, str], int]:
        """The values that the tests give by name, as in `{ limit: 1 }` or `sep=";"`."""
        words = self.tests.words
        return {
            (value_of(name), value_of(value)): value.line
            for name, sign, value in zip(words, words[1:], words[2:], strict=False)
            if sign.text in (":", "=") and is_literal(value)
        }

    @cached_property
    def _sizes(self) -> dict[float, int]:
        """The lengths of the tests' strings and lists."""
        sizes: dict[float, int] = {len(text): line for text, line in self._strings.items()}
        counts: list[int] = []
        for word in self.tests.words:
            if word.text in ("(", "[", "{"):
                counts.append(1)
            elif word.text == "," and counts:
                counts[-1] += 1
            elif word.text in (")", "]", "}") and counts:
                sizes.setdefault(counts.pop(), word.line)
        return sizes


def _digits(number: float) -> int:
    """How many of them are significant."""
    return len(f"{number:.14e}".partition("e")[0].replace(".", "").rstrip("0"))
