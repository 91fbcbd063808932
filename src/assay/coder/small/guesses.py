"""Undo the mistakes that programmers make most, one at a time. A quick check costs less than a small model's reply."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence

from assay.coder.small.injection import is_python_function
from assay.coder.small.lines import doubtful_lines
from assay.coder.small.patterns import python_fixes
from assay.coder.small.patterns.function import Clues
from assay.coder.small.ranking import Suspect
from assay.coder.small.units import Unit, Version
from assay.source.mutations import mutations

# Those that each take a run of the checks, and those of one function that share a run.
MAX_GUESSES = 48
MAX_SIEVED = 1_500
GUESSES_PER_ATTEMPT = 8
# The guess at this position in a unit is half as likely as the first.
HALF_LIFE = 14

# Turning a loop's counter round only makes the loop endless.
_COUNTER = re.compile(r"\s*\w+ [-+]= 1;?$")

# Whether each version of a unit passes the nearest tests. The list may end early.
Sieve = Callable[[Unit, Sequence[Sequence[str]]], Awaitable[list[bool]]]


class Guesses:
    """What is left to try. Hundreds of guesses for a Python function share one run, and only its survivors come out."""

    def __init__(self, suspects: Sequence[Suspect], clues: Clues, sieve: Sieve) -> None:
        self._clues = clues
        self._sieve = sieve
        self._unsieved = [suspect for suspect in suspects if is_python_function(suspect.unit)]
        self._survivors: list[Version] = []
        self._untested = guesses(suspects, clues)

    def __bool__(self) -> bool:
        return bool(self._survivors or self._unsieved or self._untested)

    async def take(self) -> list[Version]:
        while self._unsieved and not self._survivors:
            suspect = self._unsieved.pop(0)
            versions = guesses([suspect], self._clues, MAX_SIEVED)
            passes = await self._sieve(suspect.unit, [lines for _, lines in versions]) if versions else []
            self._survivors = [version for version, passed in zip(versions, passes, strict=False) if passed]
            self._untested = [version for version in self._untested if version not in versions[: len(passes)]]
        waiting = self._survivors or self._untested
        batch = waiting[:GUESSES_PER_ATTEMPT]
        del waiting[:GUESSES_PER_ATTEMPT]
        return batch


def guesses(suspects: Sequence[Suspect], clues: Clues | None = None, most: int = MAX_GUESSES) -> list[Version]:
    """Versions of the suspects that each differ by one small change, likeliest first."""
    scored = [
        (suspect.score * (0.2 + suspect.weights[index]) / (HALF_LIFE + position), suspect.unit, list(lines))
        for suspect in suspects
        if not suspect.unit.is_new
        for position, (lines, index) in enumerate(_mutants(suspect, clues or Clues()).items())
    ]
    return [(unit, lines) for _, unit, lines in sorted(scored, key=lambda entry: -entry[0])[:most]]


def _mutants(suspect: Suspect, clues: Clues) -> dict[tuple[str, ...], int]:
    """Each with the index of the line that it changes. The commonest mistakes come first."""
    unit = suspect.unit
    has_loop = "while" in unit.identifiers
    indexes = [i for i in doubtful_lines(suspect) if not (has_loop and _COUNTER.match(unit.lines[i]))]
    mutated = mutations(unit.path, unit.text, [index + 1 for index in indexes])
    found = [(line - 1, unit.with_line(line - 1, text)) for line, text in mutated]
    if is_python_function(unit):
        found += python_fixes(unit, indexes, clues)
    return {tuple(version): index for index, lines in found for version in _with_copies(unit, index, lines)}


def _with_copies(unit: Unit, index: int, lines: list[str]) -> Iterator[list[str]]:
    """A line that was pasted has its mistake in every copy, so the version that mends them all comes first."""
    old = unit.lines[index].strip()
    if len(lines) == len(unit.lines) and lines == unit.with_line(index, lines[index]):
        yield [line.replace(old, lines[index].strip()) if line.strip() == old else line for line in unit.lines]
    yield lines
