"""Undo the mistakes that programmers make most, one at a time. A quick check costs less than a small model's reply."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import NamedTuple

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


class Guess(NamedTuple):
    likelihood: float
    version: Version


class Guesses:
    """What is left to try. Hundreds of guesses for a Python function share one run, and only its survivors come out."""

    def __init__(self, suspects: Sequence[Suspect], clues: Clues, sieve: Sieve) -> None:
        self._clues = clues
        self._sieve = sieve
        self._unsieved = [suspect for suspect in suspects if is_python_function(suspect.unit)]
        self._survivors: list[Guess] = []
        others = [suspect for suspect in suspects if suspect not in self._unsieved]
        self._untested = _likeliest([guess for suspect in others for guess in guesses(suspect, clues)], MAX_GUESSES)

    def __bool__(self) -> bool:
        return bool(self._survivors or self._unsieved or self._untested)

    async def take(self) -> list[Version]:
        while self._unsieved and not self._survivors:
            suspect = self._unsieved.pop(0)
            found = guesses(suspect, self._clues)
            passes = await self._sieve(suspect.unit, [lines for _, (_, lines) in found]) if found else []
            self._survivors = [guess for guess, passed in zip(found, passes, strict=False) if passed]
            self._untested = _likeliest([*self._untested, *found[len(passes) : MAX_GUESSES]], MAX_GUESSES)
        waiting = self._survivors or self._untested
        batch = waiting[:GUESSES_PER_ATTEMPT]
        del waiting[:GUESSES_PER_ATTEMPT]
        return [guess.version for guess in batch]


def guesses(suspect: Suspect, clues: Clues) -> list[Guess]:
    """Versions of a suspect that each differ by one small change, likeliest first."""
    mutants = {} if suspect.unit.is_new else _mutants(suspect, clues)
    found = [
        Guess(suspect.score * (0.2 + suspect.weights[index]) / (HALF_LIFE + position), (suspect.unit, list(lines)))
        for position, (lines, index) in enumerate(mutants.items())
    ]
    return _likeliest(found, MAX_SIEVED)


def _likeliest(found: list[Guess], most: int) -> list[Guess]:
    return sorted(found, key=lambda guess: -guess.likelihood)[:most]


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
