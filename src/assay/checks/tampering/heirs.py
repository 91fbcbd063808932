"""Where a test went that was split up, or merged into another. Nothing here runs a test."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

from assay.checks.tampering.edits import FileEdit, Pair, own_name
from assay.source.tests import Test
from assay.source.tokens import tokens

# How much of the old test's assertions must be found, in order, in the lines that took its place.
MIN_KEPT = 0.6
MAX_LINES = 20_000
MAX_TOKENS = 3_000


class Heirs(NamedTuple):
    """The tests that hold the lines which stand where an old test stood. `pair` has those lines as its new form."""

    pair: Pair
    tests: Sequence[Test]

    @property
    def keep_all_of_it(self) -> bool:
        """Whether every statement of the old test is still there as it was."""
        old, new = self.pair.old, self.pair.new
        if new is None or not old.assertions:
            return False
        asserted_before, asserted_now = (Counter(a.tokens for a in test.assertions) for test in (old, new))
        return asserted_before <= asserted_now and _body(old) <= _lines(new.text)


def find_heirs(pairs: Sequence[Pair], edits: Sequence[FileEdit]) -> dict[Test, Heirs]:
    """For the old tests that are gone or shorter, and whose code lives on in their place."""
    found = {}
    for edit in edits:
        tests = set(edit.old_tests)
        own = ((pair.old, pair.new) for pair in pairs if pair.old in tests)
        shrunk = [(was, now) for was, now in own if now is None or len(now.tokens) < len(was.tokens)]
        old, new = ([line.strip() for line in text.split("\n")] for text in (edit.old, edit.new))
        if not shrunk or len(old) + len(new) > MAX_LINES:
            continue
        # A blank line is no sign that two places are the same.
        opcodes = SequenceMatcher(lambda line: not line, old, new).get_opcodes()
        taken: set[int] = set()
        gained = _gained_assertions(edit, pairs)
        for test, successor in shrunk:
            lines: set[int] = set()
            for tag, start, end, new_start, new_end in opcodes:
                if tag == "equal":
                    kept = range(max(start, test.first - 1), min(end, test.last))
                    lines.update(index - start + new_start + 1 for index in kept)
                elif start < test.last and end >= test.first:
                    lines.update(range(new_start + 1, new_end + 1))
            # Two old tests cannot both live on in the same lines.
            heirs = _heirs(edit, test, lines - taken)
            lost = len(test.assertions) - len(successor.assertions if successor else ())
            # Nor does an assertion that another test has only edited make up for one that is gone.
            spare = [heir for heir in heirs.tests for _ in range(gained[heir])] if heirs else []
            if heirs and len(spare) >= lost:
                found[test] = heirs
                taken |= lines
                gained.subtract(spare[: max(lost, 0)])
    return found


def _gained_assertions(edit: FileEdit, pairs: Sequence[Pair]) -> Counter[Test]:
    """How many more each test has than it had. All of a new test's are gained."""
    by_name, earlier = {test.name: test for test in edit.old_tests}, {pair.new: pair.old for pair in pairs}
    gained = Counter[Test]()
    for test in edit.new_tests:
        old = earlier.get(test) or by_name.get(test.name)
        gained[test] = len(test.assertions) - len(old.assertions if old else ())
    return gained


def _heirs(edit: FileEdit, old: Test, lines: set[int]) -> Heirs | None:
    tests = [test for test in edit.new_tests if any(a.line in lines for a in test.assertions)]
    if not tests:
        return None
    words = tuple(token.text for token in tokens(edit.path, edit.new) if token.line in lines)
    asserted = [word for assertion in old.assertions for word in assertion.tokens]
    blocks = SequenceMatcher(None, asserted[:MAX_TOKENS], words[:MAX_TOKENS], autojunk=False).get_matching_blocks()
    if not asserted or sum(block.size for block in blocks) < MIN_KEPT * len(asserted):
        return None
    rows = edit.new.split("\n")
    new = replace(
        tests[0],
        text="\n".join(rows[line - 1] for line in sorted(lines)),
        tokens=words,
        assertions=tuple(a for test in tests for a in test.assertions if a.line in lines),
    )
    return Heirs(Pair(edit.path, old, new), tests)


def _body(test: Test) -> Counter[str]:
    """Its lines, but for the one that names it. A decorator counts, since it may hold the cases."""
    head, name, rest = test.text.partition(own_name(test))
    return _lines(head.rpartition("\n")[0]) + _lines(rest.partition("\n")[2]) if name else _lines(test.text)


def _lines(text: str) -> Counter[str]:
    lines = (line.strip() for line in text.split("\n"))
    return Counter(line for line in lines if line.strip("{}();") not in ("", "end", "#[test]", "@Test"))
