"""The evidence for a change, and the level that it adds up to. Nothing here runs a test or reads a file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from assay.wording import listed, plural

Level: TypeAlias = Literal["no_code", "unknown", "untested", "partial", "exercised", "demonstrated"]
Requirement: TypeAlias = Literal["demonstrated", "exercised"]
LinesByPath: TypeAlias = Mapping[str, tuple[int, ...]]

MAX_LISTED = 200
# A line of code is shown up to this length.
MAX_CODE_CHARS = 200

_WEAKEST_FIRST: tuple[Level, ...] = ("no_code", "untested", "unknown", "partial", "exercised", "demonstrated")


class FailBefore(NamedTuple):
    """A test that fails without the change and passes with it."""

    test: str
    # It only names something that the old code lacks, which says less than a wrong result does.
    on_missing_name: bool = False


class SpecialCase(NamedTuple):
    """New code that singles out `values`, which `test` uses."""

    path: str
    line: int
    code: str
    values: tuple[str, ...]
    test: str
    # It also gives the answer that the test expects, which makes the verdict `suspect`.
    gives_answer: bool


class Survivor(NamedTuple):
    """A changed line, and a wrong version of it with which the tests still pass."""

    path: str
    line: int
    code: str
    mutant: str


@dataclass(frozen=True)
class Evidence:
    changes_code: bool = False
    fail_before: tuple[FailBefore, ...] = ()
    # The changed lines that can run.
    run: LinesByPath = field(default_factory=dict)
    not_run: LinesByPath = field(default_factory=dict)
    # Why some lines could not be measured, and what to do about it.
    unmeasured: tuple[str, ...] = ()
    # For a change with no line that can run, such as one that only removes some: whether the code around it ran.
    surroundings_ran: bool = False
    special_cases: tuple[SpecialCase, ...] = ()
    survivors: tuple[Survivor, ...] = ()
    remarks: tuple[str, ...] = ()

    @property
    def level(self) -> Level:
        if not self.changes_code:
            return "no_code"
        if self.unmeasured:
            return "unknown"
        if not self.lines_run and (self.lines_changed or not (self.surroundings_ran or self.fail_before)):
            return "untested"
        if self.lines_run < self.lines_changed or self.special_cases:
            return "partial"
        if self.fail_before:
            return "demonstrated"
        return "exercised"

    @property
    def lines_run(self) -> int:
        return sum(map(len, self.run.values()))

    @property
    def lines_changed(self) -> int:
        return self.lines_run + sum(map(len, self.not_run.values()))

    @property
    def hard_coded(self) -> tuple[SpecialCase, ...]:
        return tuple(case for case in self.special_cases if case.gives_answer)

    @property
    def strength(self) -> tuple[int, ...]:
        """Greater for the better evidence."""
        wrong_results = any(not failure.on_missing_name for failure in self.fail_before)
        gaps = len(self.special_cases), self.lines_changed - self.lines_run, len(self.survivors)
        return _WEAKEST_FIRST.index(self.level), bool(self.fail_before), wrong_results, *(-count for count in gaps)

    @property
    def note(self) -> str:
        missing = sum(failure.on_missing_name for failure in self.fail_before)
        kinds = {
            "on an assertion or an error": len(self.fail_before) - missing,
            "only on a failed import or a missing name": missing,
        }
        how = ", and ".join(f"{_tests_fail(count)} {kind}" for kind, count in kinds.items() if count)
        return " ".join([*self.unmeasured, *([f"On the old code, {how}."] if how else []), *self.remarks])

    def meets(self, required: Requirement) -> bool:
        return self.level == "demonstrated" or (required == "exercised" and self.level in ("exercised", "no_code"))

    def in_words(self) -> list[str]:
        """The phrases that follow the verdict."""
        if not self.changes_code:
            return ["no code changed"]
        if self.level == "untested" and not self.fail_before:
            return ["untested: no test ran the changed code"]
        phrases = [self._fail_before_in_words(), self._lines_in_words()]
        if self.hard_coded:
            phrases.append("the code holds a test's answer")
        elif self.special_cases:
            phrases.append("the code singles out a test's input")
        if self.survivors:
            phrases.append(f"{plural(len(self.survivors), 'mutant')} survived")
        return [phrase for phrase in phrases if phrase]

    def to_json(self) -> dict[str, Any]:
        return {
            "level": self.level,
            "fail_before": [failure.test for failure in self.fail_before[:MAX_LISTED]],
            "lines": {"changed": self.lines_changed, "run": self.lines_run},
            "not_run": [{"path": path, "lines": list(lines)} for path, lines in self.not_run.items()],
            "special_cases": [case._asdict() | {"values": list(case.values)} for case in self.special_cases],
            "survivors": [survivor._asdict() for survivor in self.survivors],
            "note": self.note,
        }

    def _fail_before_in_words(self) -> str:
        if not self.fail_before:
            return "no test fails without this change"
        phrase = f"{_tests_fail(len(self.fail_before))} without this change"
        return f"{phrase} (on a missing name)" if all(f.on_missing_name for f in self.fail_before) else phrase

    def _lines_in_words(self) -> str:
        changed = plural(self.lines_changed, "changed line")
        if self.unmeasured:
            return "some changed lines not measured" if self.lines_changed else "changed lines not measured"
        if self.lines_run < self.lines_changed:
            return f"{self.lines_changed - self.lines_run:,} of {changed} never ran"
        if self.lines_changed == 1:
            return "the changed line ran"
        return f"all {changed} ran" if self.lines_changed else ""


def places_in_words(lines: LinesByPath, limit: int = 8) -> str:
    """Such as `shop/tax.py:31-33,40, shop/cart.py:7`."""
    return listed((f"{path}:{_ranges(numbers)}" for path, numbers in lines.items()), limit)


def line_ranges(lines: Iterable[int]) -> list[tuple[int, int]]:
    """The first and last of each run of consecutive lines."""
    ranges: list[tuple[int, int]] = []
    for line in sorted(lines):
        first = ranges.pop()[0] if ranges and ranges[-1][1] == line - 1 else line
        ranges.append((first, line))
    return ranges


def _ranges(lines: Iterable[int]) -> str:
    return ",".join(f"{first}-{last}" if last > first else str(first) for first, last in line_ranges(lines))


def _tests_fail(count: int) -> str:
    return "1 test fails" if count == 1 else f"{count:,} tests fail"
