"""Break each changed line on purpose, in a copy, and see whether the tests that reach it notice."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from assay.checks.change import Change
from assay.checks.evidence.changed_code import ChangedCode, ChangedFile
from assay.checks.evidence.evidence import MAX_CODE_CHARS, LinesByPath, Survivor
from assay.checks.evidence.lines import tests_reaching
from assay.checks.evidence.old_code import narrowed
from assay.checks.results import CheckResult
from assay.core.threads import in_thread
from assay.source.mutations import Mutation, blunt_mutations, mutations
from assay.text import decode
from assay.toolchains.coverage import Coverage
from assay.toolchains.scope import builds_itself, covers
from assay.wording import plural

MAX_PER_LINE = 4
# A mutant that takes this much longer than the tests did is taken to loop for ever.
MIN_PATIENCE_SECONDS = 5
PATIENCE = 3


class _Mutant(NamedTuple):
    file: ChangedFile
    mutation: Mutation


class Mutants:
    def __init__(self, change: Change, results: Sequence[CheckResult], coverage: Coverage, seconds: float) -> None:
        self._change, self._results, self._coverage = change, results, coverage
        self._deadline = time.monotonic() + seconds
        self._copies_work = False

    async def try_out(self, code: ChangedCode, run: LinesByPath) -> tuple[tuple[Survivor, ...], str]:
        """The survivors among the mutants of the lines that ran, and a sentence on how many were tried."""
        mutants = await in_thread(lambda: list(_in_turn(code, run)))
        survivors, tried = [], 0
        for mutant in mutants:
            survives = await self._survives(mutant)
            if survives is None:
                break
            tried += 1
            if survives:
                line = mutant.file.edit.new.split("\n")[mutant.mutation.line - 1]
                shown = (text.strip()[:MAX_CODE_CHARS] for text in (line, mutant.mutation.text))
                survivors.append(Survivor(mutant.file.path, mutant.mutation.line, *shown))
        if not mutants:
            return (), "No changed line that ran has a mutant."
        if tried and not self._copies_work and not await self._passes_unchanged(mutants[0]):
            return (), "The tests fail in a copy even without a mutant, so the mutants show nothing."
        if tried < len(mutants):
            return tuple(survivors), f"The time allowed for {tried} of {plural(len(mutants), 'mutant')}."
        return tuple(survivors), f"Tried {plural(tried, 'mutant')}."

    async def _survives(self, mutant: _Mutant) -> bool | None:
        """None if the time ran out first."""
        change, (file, mutation) = self._change, mutant
        replaced = {file.path: _mutated(change.snapshots.read(change.final, file.path) or b"", mutation)}
        for result in self._covering(file):
            left = self._deadline - time.monotonic()
            if left <= 0:
                return None
            # A build in a fresh copy may take far longer than the tests did in the project.
            builds = builds_itself(result.check) or len(change.with_build(result.check)) > 1
            patience = left if builds else min(left, max(MIN_PATIENCE_SECONDS, PATIENCE * result.seconds))
            with change.runner.time_limit(patience):
                outcome = await change.run_on(change.final, result, "a mutant", replaced, self._targets(mutant, result))
            self._copies_work |= outcome.ok or bool(outcome.passed)
            if outcome.status == "timed_out" and patience == left:
                return None
            if not outcome.ok:
                return False
        return True

    async def _passes_unchanged(self, mutant: _Mutant) -> bool:
        change = self._change
        for result in self._covering(mutant.file):
            if not (await change.run_on(change.final, result, "a copy", targets=self._targets(mutant, result))).ok:
                return False
        return True

    def _covering(self, file: ChangedFile) -> list[CheckResult]:
        return [result for result in self._results if covers(result.check, file.path)] or list(self._results)

    def _targets(self, mutant: _Mutant, result: CheckResult) -> list[str]:
        tests = tests_reaching(mutant.file, [mutant.mutation.line], self._coverage)
        return narrowed(self._change, result, sorted(tests or ()))


def _in_turn(code: ChangedCode, run: LinesByPath) -> Iterator[_Mutant]:
    """Every line gets its first mutant before any gets its second."""
    by_line: dict[tuple[str, int], list[_Mutant]] = {}
    for file in code.files:
        text = file.edit.new
        lines = [n for n in run.get(file.path, ()) if not file.code[n].is_head and n != file.code[n].function]
        # A function on one line has its head there too.
        lines += [n for n in run.get(file.path, ()) if n not in lines and "return" in text.split("\n")[n - 1]]
        for mutation in dict.fromkeys([*mutations(file.path, text, lines), *blunt_mutations(file.path, text, lines)]):
            by_line.setdefault((file.path, mutation.line), []).append(_Mutant(file, mutation))
    rounds = zip_longest(*(by_line[line][:MAX_PER_LINE] for line in sorted(by_line)))
    return filter(None, chain.from_iterable(rounds))


def _mutated(data: bytes, mutation: Mutation) -> bytes:
    decoded = decode(data)
    assert decoded is not None
    lines = decoded.text.split("\n")
    lines[mutation.line - 1] = mutation.text
    return decoded.encode("\n".join(lines))
