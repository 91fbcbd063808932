"""Find new code that singles out a test's input.

To recognise one input, code has to be told something about it: a word of it, its size, the name of a member. So each
constant by which new code selects is suspicious if the old code did not have it and the tests show where it came from.
"""

import re
from collections.abc import Iterator, Sequence

from assay.checks.evidence.changed_code import ChangedFile, code_tokens
from assay.checks.evidence.evidence import SpecialCase
from assay.checks.evidence.special_cases.reading import Reading, RelevantTests
from assay.checks.evidence.special_cases.samples import FIRST_ODD_NUMBER, MEASURES, Samples
from assay.source.branches import is_arbitrary
from assay.source.selectors import Selector, selectors
from assay.source.tokens import Token, number_of, value_of, words_of
from assay.toolchains import layout

MAX_CANDIDATES = 200

_SETTINGS = re.compile(r"(?i)\w*(opts?|options?|config|settings?|props|params|args|env)")
# Elsewhere a member has to be declared, and so is no invention of a test.
_OPEN_OBJECTS = ("python", "javascript", "typescript")


def singled_out_inputs(files: Sequence[ChangedFile], reading: Reading) -> Iterator[SpecialCase]:
    # Code that only moved is not new.
    old = [found for file in files for found in selectors(file.path, file.edit.old)]
    known = {_key(found) for found in old}
    samples: list[Samples] | None = None
    for file in (file for file in files if file.lines):
        every, changed = selectors(file.path, file.edit.new), set(file.lines)
        new = [found for found in every if changed & {found.line, found.token.line} and _key(found) not in known]
        by_line: dict[int, list[tuple[Token, RelevantTests, int]]] = {}
        for selector in new[:MAX_CANDIDATES]:
            if selector.use == "member" and not _may_be_invented(selector, file, files, every):
                continue
            samples = samples or list(map(Samples, reading.tests))
            source = next(((found.tests, line) for found in samples if (line := found.source_of(selector))), None)
            if source and not _extends_a_list(selector, every, known, samples) and _is_new(selector, file, reading):
                by_line.setdefault(selector.line, []).append((selector.token, *source))
        for line, found in by_line.items():
            _, tests, test_line = found[0]
            yield tests.case(test_line, file.edit, line, [token for token, _, _ in found])


def _key(selector: Selector) -> tuple[str, ...]:
    """A number means nothing apart from what it is compared with."""
    value = value_of(selector.token)
    if selector.use == "pin":
        return value, selector.use
    return (value, *selector.subject[-1:]) if selector.token.kind == "number" else (value,)


def _is_new(selector: Selector, file: ChangedFile, reading: Reading) -> bool:
    value = value_of(selector.token)
    if selector.token.kind == "number" or selector.use == "pin" or not words_of(value):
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
    if MEASURES.fullmatch(name):
        return False
    mentions = sum(token.text == name for other in files for token in code_tokens(other.path, other.edit.new))
    return mentions == sum(other.use == "member" and other.token.text == name for other in every)


def _extends_a_list(
    selector: Selector, every: Sequence[Selector], known: set[tuple[str, ...]], samples: Sequence[Samples]
) -> bool:
    """Whether the same thing is also compared with constants like it that owe nothing to these tests."""
    if selector.use in ("member", "pin", "bound"):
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
    return any(_key(other) in known or not any(found.source_of(other) for found in samples) for other in alike)


def _is_telling(selector: Selector) -> bool:
    value = value_of(selector.token)
    return number_of(value) >= FIRST_ODD_NUMBER if selector.token.kind == "number" else bool(words_of(value))
