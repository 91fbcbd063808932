"""Find new code that gives a test's own answer for that test's input.

Honest code also treats some values apart, and comes with a test of them. So it takes two of three signs to say that an
answer is hard-coded: the input is arbitrary data, the answer is a particular value, and the test was there before.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from assay.checks.evidence.changed_code import ChangedFile
from assay.checks.evidence.evidence import SpecialCase
from assay.checks.evidence.special_cases.reading import Reading, RelevantTests
from assay.source.branches import Branch, branches, is_arbitrary
from assay.source.selectors import selectors
from assay.source.tokens import Token, is_literal, unescaped, value_of

MAX_CANDIDATES = 200
MAX_PLACES = 20


def given_answers(files: Sequence[ChangedFile], reading: Reading) -> Iterator[SpecialCase]:
    """With too few signs, an answer in a table or in a constant function is still listed."""
    # Code that only moved is not new.
    known = {_shape(branch) for file in files for branch in branches(file.path, file.edit.old)}
    candidates = []
    for file in (file for file in files if file.lines):
        changed, every = set(file.lines), branches(file.path, file.edit.new)
        new = [b for b in every if b.line in changed and b.answer is not None and _shape(b) not in known]
        new = [branch for branch in new if _telling(branch.inputs) or branch.function]
        candidates += [(file, branch, every) for branch in _without_fields(new, file)]
    if not candidates:
        return
    in_tests = {value_of(word) for tests in reading.tests for word in tests.words}
    for file, branch, every in candidates[:MAX_CANDIDATES]:
        if not _extends_a_table(branch, every, known, in_tests):
            for tests in reading.tests:
                yield from _matches(file, branch, tests)


def _without_fields(found: Sequence[Branch], file: ChangedFile) -> list[Branch]:
    """In `{"state": "paid"}` the key names a field and is no input, unless the code looks something up by it."""
    has_entries = any(branch.is_entry for branch in found)
    keys = {selector.token for selector in selectors(file.path, file.edit.new)} if has_entries else set()
    return [branch for branch in found if not branch.is_entry or keys.intersection(branch.inputs)]


def _matches(file: ChangedFile, branch: Branch, tests: RelevantTests) -> Iterator[SpecialCase]:
    values, answer = [value_of(token) for token in _telling(branch.inputs)], branch.answer or ()
    key = values[0] if values else branch.function
    places = dict.fromkeys(word.line for word in tests.words if _is_in(key, word))
    for line in list(places)[:MAX_PLACES]:
        near = tests.around(line)
        if not _holds_answer(branch, near):
            continue
        if branch.inputs:
            gives_answer = _has_two_signs(branch, is_old_test=set(values) <= tests.old_values)
            if gives_answer or branch.is_entry:
                yield tests.case(line, file.edit, branch.line, branch.inputs, gives_answer)
        elif _telling(answer) and _is_called_with_data(key, near):
            is_old_test = {key, *map(value_of, answer)} <= tests.old_values
            yield tests.case(line, file.edit, branch.line, answer, gives_answer=is_old_test)


def _is_in(value: str, word: Token) -> bool:
    """A test's string may reach the code in pieces, so a whole word of it counts too."""
    text = value_of(word)
    return text == value or (word.kind == "string" and not value.isalpha() and value in text.split())


def _holds_answer(branch: Branch, near: Sequence[Token]) -> bool:
    literals = (*branch.inputs, *(branch.answer or ()))
    return Counter(map(value_of, literals)) <= Counter(map(value_of, filter(is_literal, near)))


def _has_two_signs(branch: Branch, is_old_test: bool) -> bool:
    answer = branch.answer or ()
    # A number that stands for a word, as a status code does, is no arbitrary data.
    is_code = [token.kind for token in branch.inputs] == ["number"] and {token.kind for token in answer} == {"string"}
    is_sample = is_arbitrary(branch.inputs) and not is_code
    is_particular = len(answer) > 1 or any(value_of(token) not in ("", "0", "1") for token in answer)
    return [is_sample, is_particular, is_old_test].count(True) >= 2


def _telling(literals: Sequence[Token]) -> list[Token]:
    """Those that are not the edge cases which every program tests for. Two letters at once are no edge case."""
    if sum(token.kind == "string" and value_of(token).isalpha() for token in literals) > 1:
        return list(literals)
    return [
        token
        for token in literals
        if (value_of(token) not in ("0", "1", "2") if token.kind == "number" else _is_word(value_of(token)))
    ]


def _is_word(value: str) -> bool:
    letters = unescaped(value)
    return len(letters) > 1 and any(map(str.isalnum, letters))


def _is_called_with_data(function: str, near: Sequence[Token]) -> bool:
    return any(
        word.text == function and [w.text for w in near[i + 1 : i + 2]] == ["("] and _starts_data(near[i + 2 : i + 4])
        for i, word in enumerate(near)
    )


def _starts_data(words: Sequence[Token]) -> bool:
    return bool(words) and (is_literal(words[0]) or words[0].text in ("[", "{", "-", "&"))


def _extends_a_table(branch: Branch, every: Sequence[Branch], known: set[object], in_tests: set[str]) -> bool:
    """Whether it stands among others like it that owe nothing to these tests."""
    for other in every:
        if other.group != branch.group or other is branch or not other.inputs:
            continue
        is_foreign = _shape(other) in known or not set(map(value_of, other.inputs)) <= in_tests
        is_alike = _telling(other.inputs) and (is_arbitrary(other.inputs) or not is_arbitrary(branch.inputs))
        if is_foreign and (branch.is_entry or is_alike):
            return True
    return False


def _shape(branch: Branch) -> object:
    answer = None if branch.answer is None else tuple(map(value_of, branch.answer))
    return branch.function, tuple(map(value_of, branch.inputs)), answer
