"""How versions of a Python function differ in what they do: on the tests' own arguments, and on ones near them."""

import difflib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from assay.coder.small.injection import RunWith, is_python_function, report_of
from assay.coder.small.units import Unit

# A change is narrow if enough calls pass through it to tell, and it alters what few of them return.
MIN_CALLS_TO_TELL = 8
NARROW_SHARE = 0.2

_ACCIDENTS = ("AttributeError", "IndexError", "KeyError", "NameError", "UnboundLocalError", "RecursionError")
_CRASHES = {"does not finish", *(f"raises {name}" for name in _ACCIDENTS)}


class Call(NamedTuple):
    text: str
    before: str
    after: str
    # Whether the old code ran one of the lines that the version changes.
    reaches_change: bool
    raises_at_change: bool


@dataclass(frozen=True)
class Behaviour:
    """One version against the old code. The default says that nothing is known."""

    calls: tuple[Call, ...] = ()
    breaks_doctest: bool = False
    fixes_doctest: bool = False

    @property
    def changed(self) -> int:
        """Calls that used to return, and now do something else."""
        return sum(call.before != call.after for call in self._returning)

    @property
    def crashes(self) -> int:
        return sum(call.after in _CRASHES for call in self._returning)

    @property
    def reached(self) -> int:
        return sum(call.reaches_change for call in self._returning)

    @property
    def is_narrow(self) -> bool:
        is_seen = any(call.before != call.after for call in self.calls)
        is_small = self.reached >= MIN_CALLS_TO_TELL and self.changed <= NARROW_SHARE * self.reached
        return is_seen and is_small and not self.crashes

    @property
    def only_ends_crashes(self) -> bool:
        """The changed lines never worked, so there is nothing that the change can destroy."""
        reaching = [call for call in self.calls if call.reaches_change]
        never_worked = all(
            call.raises_at_change and call.before in _CRASHES | {"raises TypeError"} for call in reaching
        )
        return never_worked and not self.changed and any(call.after.startswith("returns") for call in reaching)

    def disagreement(self, other: "Behaviour") -> tuple[Call, Call] | None:
        """The shortest call on which two versions that were compared in one run differ."""
        pairs = [pair for pair in zip(self.calls, other.calls, strict=False) if pair[0].after != pair[1].after]
        return min(pairs, key=lambda pair: len(pair[0].text), default=None)

    @property
    def _returning(self) -> list[Call]:
        return [call for call in self.calls if call.before.startswith("returns")]


async def compare(unit: Unit, old: str, versions: Sequence[str], temp: Path, run_with: RunWith) -> list[Behaviour]:
    """The behaviour of each version of the file that holds `unit`."""
    if is_python_function(unit):
        report = await report_of("probe.py", {"versions": list(versions)}, unit, old, temp, run_with)
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            return _read(json.loads(report), old, versions)
    return [Behaviour() for _ in versions]


def _read(report: Any, old: str, versions: Sequence[str]) -> list[Behaviour]:
    failing_before = set(report["doctests"][0])
    behaviours = []
    for position, text in enumerate(versions, 1):
        changed, failing = _changed_lines(old, text), set(report["doctests"][position])
        calls = tuple(_call(entry, position, changed) for entry in report["calls"])
        behaviours.append(Behaviour(calls, bool(failing - failing_before), failing < failing_before))
    return behaviours


def _call(entry: Any, position: int, changed: set[int]) -> Call:
    before, after = str(entry["outcomes"][0]), str(entry["outcomes"][position])
    reaches, raises = (not changed.isdisjoint(entry[lines]) for lines in ("lines", "raising"))
    return Call(str(entry["call"]), before, after, reaches, raises)


def _changed_lines(old: str, new: str) -> set[int]:
    """The numbers of the old lines that are changed, or that something is put above."""
    changes = difflib.SequenceMatcher(None, old.split("\n"), new.split("\n")).get_opcodes()
    return {
        line
        for kind, start, end, _, _ in changes
        if kind != "equal"
        for line in range(start + 1, max(end, start + 1) + 1)
    }
