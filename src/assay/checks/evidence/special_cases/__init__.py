"""Find new code that singles out a value from a test, or that gives the test's own answer for it."""

from collections.abc import Sequence

from assay.checks.change import Change
from assay.checks.evidence.changed_code import ChangedCode
from assay.checks.evidence.evidence import FailBefore, SpecialCase
from assay.checks.evidence.special_cases.answers import given_answers
from assay.checks.evidence.special_cases.inputs import singled_out_inputs
from assay.checks.evidence.special_cases.reading import Reading

MAX_CASES = 20


def special_cases(change: Change, code: ChangedCode, fail_before: Sequence[FailBefore]) -> tuple[SpecialCase, ...]:
    """At most one for a line. Those that give an answer come first."""
    reading = Reading(change, [failure.test for failure in fail_before])
    files = [*code.files, *code.only_readable]
    cases = [*given_answers(files, reading), *singled_out_inputs(files, reading)]
    by_line: dict[tuple[str, int], SpecialCase] = {}
    for case in sorted(cases, key=lambda case: not case.gives_answer):
        by_line.setdefault((case.path, case.line), case)
    return tuple(by_line.values())[:MAX_CASES]
