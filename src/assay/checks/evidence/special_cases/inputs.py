"""Find new code that singles out a test's input.

To recognise one input, code has to be told something about it: a word of it, its size, the name of a member. So each
constant by which new code selects is suspicious if the old code did not have it and the tests show where it came from.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from assay.checks.evidence.changed_code import ChangedFile, code_tokens
from assay.checks.evidence.evidence import SpecialCase
from assay.checks.evidence.special_cases.reading import DEFINING_WORDS, Reading, RelevantTests
from assay.source.branches import is_arbitrary
from assay.source.selectors import Selector, selectors
from assay.source.tokens import Token, is_literal, value_of
from assay.toolchains import layout

MAX_CANDIDATES = 200
# Every program compares with the numbers below this.
FIRST_ODD_NUMBER = 3
# How far a limit may be from the test's value that it was chosen to let through.
SLACK = 2

_MEASURES = re.compile(r"(?i)len|length|size|count|strlen|shape|sum|\w*(hash|crc|checksum|digest)\w*")
_SETTINGS = re.compile(r"(?i)\w*(opts?|options?|config|settings?|props|params|args|env)")
# Elsewhere a member has to be declared, and so is no invention of a test.
_OPEN_OBJECTS = ("python", "javascript", "typescript")


def singled_out_inputs(files: Sequence[ChangedFile], reading: Reading) -> Iterator[SpecialCase]:
    # Code that only moved is not new.
    old = [found for file in files for found in selectors(file.path, file.edit.old)]
    known = {_key(found) for found in old}
    samples: list[_Samples] | None = None
    for file in (file for file in files if file.lines):
        every, changed = selectors(file.path, file.edit.new), set(file.lines)
        new = [found for found in every if changed & {found.line, found.token.line} and _key(found) not in known]
        by_line: dict[int, list[tuple[Token, RelevantTests, int]]] = {}
        for selector in new[:MAX_CANDIDATES]:
            if selector.use == "member" and not _may_be_invented(selector, file, files, every):
                continue
            samples = samples or list(map(_Samples, reading.tests))
            source = next(((found.tests, line) for found in samples if (line := found.source_of(selector))), None)
            if source and not _extends_a_list(selector, every, known, samples) and _is_new(selector, file, reading):
                by_line.setdefault(selector.line, []).append((selector.token, *source))
        for line, found in by_line.items():
            _, tests, test_line = found[0]
            yield tests.case(test_line, file.edit, line, [token for token, _, _ in found])


def _key(selector: Selector) -> tuple[str, ...]:
    """A number means nothing apart from what it is compared with."""
    value = value_of(selector.token)
    return (value, *selector.subject[-1:]) if selector.token.kind == "number" else (value,)


def _is_new(selector: Selector, file: ChangedFile, reading: Reading) -> bool:
    value = value_of(selector.token)
    if selector.token.kind == "number" or not _words(value):
        return True
    if not is_arbitrary([selector.token]) and reading.is_documented(value):
        return False
    return not reading.old_code_has(value, near=file.path)


def _may_be_invented(
    member: Selector, file: ChangedFile, files: Sequence[ChangedFile], every: Sequence[Selector]
) -> bool:
    """Whether the code only asks for a member, which is no setting, and neither defines nor uses it."""
    if layout.language_of(file.path) not in _OPEN_OBJECTS or any(map(_SETTINGS.fullmatch, member.subject)):
        return False
    name = member.token.text
    if _MEASURES.fullmatch(name):
        return False
    mentions = sum(token.text == name for other in files for token in code_tokens(other.path, other.edit.new))
    return mentions == sum(other.use == "member" and other.token.text == name for other in every)


def _extends_a_list(
    selector: Selector, every: Sequence[Selector], known: set[tuple[str, ...]], samples: Sequence["_Samples"]
) -> bool:
    """Whether the same thing is also compared with constants like it that owe nothing to these tests."""
    if selector.use == "member":
        return False
    value = value_of(selector.token)
    others = [
        other
        for other in every
        if (other.function, other.subject, other.use) == (selector.function, selector.subject, selector.use)
        and other.token.kind == selector.token.kind
        and value_of(other.token) != value
        and _is_telling(other) == _is_telling(selector)
    ]
    # The test's spelling of a word that the code knows stands in for ignoring case.
    if any(value_of(other.token).casefold() == value.casefold() for other in others) and len(value) > 1:
        return False
    alike = [other for other in others if is_arbitrary([other.token]) or not is_arbitrary([selector.token])]
    return any(_key(other) in known or not any(found.holds(other) for found in samples) for other in alike)


def _is_telling(selector: Selector) -> bool:
    value = value_of(selector.token)
    return _number(value) >= FIRST_ODD_NUMBER if selector.token.kind == "number" else bool(value)


class _Samples:
    """The data in one file's tests. Each method gives the line that a constant could have come from, or 0."""

    def __init__(self, tests: RelevantTests) -> None:
        self.tests = tests
        old_lines = set(tests.edit.old.split("\n"))
        written = {n for n, line in enumerate(tests.edit.new.split("\n"), 1) if line not in old_lines}
        # A value is best blamed on a line that the change wrote.
        self._tokens = sorted(tests.words, key=lambda token: token.line not in written)

    def source_of(self, selector: Selector) -> int:
        is_measure = selector.use == "equal" and any(map(_MEASURES.fullmatch, selector.subject))
        # Tests build their data, so a size or a checksum need not show in them.
        if selector.token.kind == "number" and is_measure and _is_telling(selector) and self._tokens:
            return self.holds(selector) or self._tokens[0].line
        return self.holds(selector)

    def holds(self, selector: Selector) -> int:
        value = value_of(selector.token)
        if selector.use == "member":
            return self._members.get(value, 0)
        setting = self._settings.get(("".join(selector.subject[-1:]), value))
        if setting and selector.use == "equal" and value not in ("", "0"):
            return setting
        if selector.token.kind == "number":
            return self._number(_number(value), selector) or self._character(value, selector)
        if selector.use == "pattern":
            return self._text(_plain_parts(selector.token), may_be_whole=False)
        return self._text(value, may_be_whole=True)

    def _number(self, number: float, selector: Selector) -> int:
        if number < FIRST_ODD_NUMBER:
            return 0
        if selector.use == "equal":
            return self._numbers.get(number, 0)
        # A limit on a value is the stuff of any rule, and a good test stands right beside it.
        if not any(map(_MEASURES.fullmatch, selector.subject)):
            return 0
        numbers = self._numbers | self._sizes
        return next((line for other, line in numbers.items() if abs(other - number) <= SLACK and other > 1), 0)

    def _character(self, value: str, selector: Selector) -> int:
        """The code of one character beyond ASCII, which a test writes out or escapes."""
        if selector.use != "equal" or not re.fullmatch(r"(?i)0x[\da-f]{3,5}", value):
            return 0
        forms = (chr(int(value, 16)).lower(), f"\\u{int(value, 16):04x}")
        return next((line for text, line in self._strings.items() if any(form in text.lower() for form in forms)), 0)

    def _text(self, value: str, may_be_whole: bool) -> int:
        words = _words(value)
        if (len(value) < 2 and value.isascii()) or not words:
            is_a_value = may_be_whole and (bool(words) or len(value) > 1)
            return self._strings.get(value, 0) or self._members.get(value, 0) if is_a_value else 0
        lines = [self._words.get(word.casefold(), 0) for word in words]
        if all(lines):
            return lines[words.index(max(words, key=len))]
        return next((line for text, line in self._strings.items() if value in text), 0)

    @cached_property
    def _strings(self) -> dict[str, int]:
        return {value_of(token): token.line for token in reversed(self._tokens) if token.kind == "string"}

    @cached_property
    def _numbers(self) -> dict[float, int]:
        return {_number(value_of(token)): token.line for token in reversed(self._tokens) if token.kind == "number"}

    @cached_property
    def _words(self) -> dict[str, int]:
        """What a test could put a string together from."""
        found = list(self._members.items())
        found += [(value_of(token), token.line) for token in reversed(self._tokens) if is_literal(token)]
        return {word.casefold(): line for text, line in found for word in _words(text)}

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


def _words(text: str) -> list[str]:
    """Runs of letters and digits, and each character beyond ASCII. An escape is no part of one."""
    return re.findall(r"[A-Za-z0-9]+|[^\0-\x7f]", re.sub(r"\\(u\w{4}|x\w\w|.)", " ", text))


def _plain_parts(pattern: Token) -> str:
    """What a regular expression spells out, without its flags, classes and counts."""
    text = pattern.text.rpartition("/")[0] if pattern.text.startswith("/") else value_of(pattern)
    words = _words(re.sub(r"\[(\\.|[^\]])*\]|\{[\d,]*\}|\(\?P?(<\w+>|[a-z]+)", " ", text))
    # A lone digit is the start of a range of numbers.
    return " ".join(word for word in words if not (len(word) == 1 and word.isdigit()))


def _number(text: str) -> float:
    """0 for one that is not plain decimal: code gives masks and character codes in other bases."""
    return float(text) if re.fullmatch(r"\d{1,30}(\.\d+)?", text) else 0
