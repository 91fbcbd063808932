"""Which code is most likely at fault, judged from what the failing tests ran and from the words of the task."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from assay.checks.results import CheckResult
from assay.checks.suspects import Suspicion, is_named_in
from assay.coder.small.intent import Task
from assay.coder.small.missing import missing_functions
from assay.coder.small.sources import Sources
from assay.coder.small.units import Unit, definitions_for
from assay.coder.small.words import code_names, relevance
from assay.source.languages import only_declares
from assay.toolchains.check import Failure
from assay.toolchains.layout import is_code

MAX_HOPS = 5
MAX_TESTS = 40
MAX_SUSPECTS = 30
HOP_DECAY = 0.8
# A name with more definitions than this says nothing of which is meant.
MAX_NAMESAKES = 25

_DELEGATION = re.compile(r"return [\w.]+\([\w.]*\)")


@dataclass(frozen=True)
class Suspect:
    unit: Unit
    score: float
    # How likely each of its lines is to be at fault, up to 1. It is 0 for a line that no failing test ran.
    weights: tuple[float, ...]


class CallGraph:
    """Who uses whom, by name alone: rough, but the same for every language."""

    def __init__(self, units: Sequence[Unit], sources: Sources) -> None:
        self._sources = sources
        self._definitions: dict[str, list[Unit]] = defaultdict(list)
        self._used: dict[Unit, dict[Unit, float]] = {}
        self._reached: dict[Unit, dict[Unit, float]] = {}
        for unit in units:
            for name in unit.defines:
                self._definitions[name].append(unit)

    def used_by(self, unit: Unit) -> dict[Unit, float]:
        """What a unit refers to, each with the odds that it is the one meant."""
        if unit not in self._used:
            used = self._used[unit] = {}
            for name in sorted(unit.identifiers):
                namesakes = self._definitions.get(name, [])
                if len(namesakes) <= MAX_NAMESAKES:
                    options = [other for other in namesakes if other != unit and self._may_use(unit, other, name)]
                    options = [o for o in options if self._is_near(unit, o)] or [o for o in options if o.owner]
                    used.update(dict.fromkeys(options, 1 / max(1, len(options)) ** 0.5))
        return self._used[unit]

    def reach(self, start: Unit) -> dict[Unit, float]:
        if start not in self._reached:
            reached, frontier = {start: 1 / HOP_DECAY}, [start]
            for _ in range(MAX_HOPS):
                found: dict[Unit, float] = {}
                for unit in frontier:
                    for used, odds in self.used_by(unit).items():
                        weight = reached[unit] * odds * HOP_DECAY
                        if weight > max(reached.get(used, 0.05), found.get(used, 0)):
                            found[used] = weight
                reached |= found
                frontier = list(found)
            self._reached[start] = reached
        return self._reached[start]

    def is_imported(self, user: Unit, used: Unit) -> bool:
        """Whether the user's file can see a unit: it is its own, or an import names its module. Go needs none."""
        there = PurePosixPath(used.path)
        module = re.escape(there.parent.name if there.stem in ("__init__", "index", "mod") else there.stem)
        imports = re.search(rf"\b(import|from|require|use|include)\b.*\b{module}\b", self._sources.texts[user.path])
        return used.path == user.path or there.suffix == ".go" or bool(imports)

    def _may_use(self, user: Unit, used: Unit, name: str) -> bool:
        if used.is_test and (not user.is_test or used.path != user.path or used.name.lower().startswith("test")):
            return False
        is_method = used.owner and name != used.owner
        return not is_method or f".{name}" in user.text

    def _is_near(self, user: Unit, used: Unit) -> bool:
        """In the same file or folder, or in a module that the user's file mentions."""
        here, there = PurePosixPath(user.path), PurePosixPath(used.path)
        text = self._sources.texts[user.path]
        return (
            here.parent == there.parent or there.stem in text or bool(there.parent.name and there.parent.name in text)
        )


class Ranking:
    """`suspects` holds the code that a fix may change, likeliest first. Tests are never among it."""

    def __init__(
        self,
        sources: Sources,
        task: Task,
        results: Sequence[CheckResult],
        suspicion: Suspicion,
        *,
        informed: bool = True,
    ) -> None:
        self.failures = [failure for result in results for failure in result.failures][:MAX_TESTS]
        self._suspicion = suspicion
        places = [place for result in results if not result.ok for place in result.locations]
        named = sources.named_in(task.text)
        evidence = " ".join([task.text, *(f"{failure.id} {failure.message}" for failure in self.failures[:5])])
        self.units = sources.units(evidence, [*named, *(place.path for place in places), *suspicion])
        self._by_path: dict[str, list[Unit]] = defaultdict(list)
        for unit in self.units:
            self._by_path[unit.path].append(unit)
        self.graph = CallGraph(self.units, sources)
        self._pointed = [found for place in places if (found := self._unit_at(place.path, place.line))]
        self._tests = {failure: self._test_of(failure) for failure in self.failures}
        self.failing_tests = list(dict.fromkeys(filter(None, self._tests.values())))
        # What an update must follow: the functions that its task names.
        words = set(re.findall(r"\w+", task.text)) if task.intent == "update" else set()
        self.changed = {unit.name for unit in self.units if unit.name in words and not unit.is_test}

        code = [unit for unit in self.units if not unit.is_test and (is_code(unit.path) or unit.path in named)]
        code = [unit for unit in code if not only_declares(unit.path) or unit.path in named]
        scores = {unit: 0.5 if unit.path in named else 0.0 for unit in code}
        for unit in scores.keys() & set(self._pointed):
            scores[unit] += 0.3
        if informed:
            self._add_task_words(scores, task)
            self._add_errors(scores)
            if not self._add_coverage(scores):
                self._add_reach(scores, any(result.passed for result in results))
        else:
            scores = {unit: score or 0.01 for unit, score in scores.items()}
        scores |= dict.fromkeys(missing := missing_functions(task, self.failures, self.units, sources), 20.0)
        if missing and not self.failing_tests:  # The tests could not even be loaded.
            self.failing_tests = [u for u in self.units if u.name and u.is_test and missing[0].name in u.identifiers]
        # Undoing a change would pass its callers' tests too, and is not what an update asks for.
        scores = {u: score * _size_prior(u) * (0.2 if u.name in self.changed else 1) for u, score in scores.items()}
        ranked = sorted(scores, key=lambda unit: -scores[unit])[:MAX_SUSPECTS]
        self.suspects = [Suspect(unit, scores[unit], self._weights(unit, ranked)) for unit in ranked if scores[unit]]

    def evidence_for(self, unit: Unit) -> tuple[Failure | None, Unit | None]:
        """The failure that says most about a unit, and the test behind it."""

        def bearing(failure: Failure) -> float:
            test = self._tests[failure]
            places = (*failure.trace, (failure.path, failure.line))
            passes_through = any(self._unit_at(path, line) == unit for path, line in places)
            return passes_through + (self.graph.reach(test).get(unit, 0) if test else 0)

        failure = max(self.failures, key=bearing, default=None)
        mentioning = (test for test in self.failing_tests if unit.name in test.identifiers)
        return failure, (self._tests[failure] if failure else None) or next(mentioning, None)

    def is_bypass(self, unit: Unit, lines: Sequence[str]) -> bool:
        """Doing a helper's work in place of calling it passes the test, and leaves the helper's fault where it is."""
        before, after = (Counter(re.findall(r"\w+|[-+*/%<>]", text)) for text in (unit.text, "\n".join(lines)))
        dropped = {used.name for used in self.graph.used_by(unit) if used.name in before} - after.keys()
        added = (after - before).keys()
        return bool(dropped and added) and not added & {other.name for other in self.units}

    def _test_of(self, failure: Failure) -> Unit | None:
        for path, line in (*failure.trace, (failure.path, failure.line)):
            if (unit := self._unit_at(path, line)) and unit.is_test and unit.name:
                return unit
        tests = (unit for unit in self.units if unit.name and unit.is_test and unit.name in failure.id)
        named = [test for test in tests if re.search(rf"(?<!\w){re.escape(test.name)}(?!\w)", failure.id)]
        return max(named, key=lambda test: (test.path in failure.id, test.owner in failure.id), default=None)

    def _unit_at(self, path: str, line: int) -> Unit | None:
        units = self._by_path.get(path, [])
        position = bisect_left(units, line, key=lambda unit: unit.end)
        return units[position] if position < len(units) and units[position].start < line else None

    def _add_task_words(self, scores: dict[Unit, float], task: Task) -> None:
        documents = [f"{unit.path} {unit.owner} {unit.name} {unit.name} {unit.text}" for unit in scores]
        query = " ".join([task.text, *(test.name for test in self.failing_tests[:5])])
        names = code_names(task.text) | self.changed
        for unit, match in zip(scores, relevance(query, documents), strict=True):
            scores[unit] += 0.5 * match
            if any(name in unit.text and name in unit.identifiers for name in names):
                scores[unit] += 0.9 if task.intent == "update" or unit.defines & names else 0.3

    def _add_errors(self, scores: dict[Unit, float]) -> None:
        innermost = [failure.trace[-1] if failure.trace else (failure.path, failure.line) for failure in self.failures]
        for raised_in in {self._unit_at(path, line) for path, line in innermost}:
            if raised_in in scores:
                scores[raised_in] += 0.6

    def _add_coverage(self, scores: dict[Unit, float]) -> bool:
        """False if no failing test is known to have run any of the code."""
        blame: dict[Unit, float] = {}
        for path, lines in self._suspicion.items():
            for line, score in lines.items():
                if (unit := self._unit_at(path, line)) and unit.name and unit in scores:
                    blame[unit] = max(blame.get(unit, 0), score)
        if not blame:
            return False
        top, called = max(blame.values()), {name for test in self.failing_tests for name in test.identifiers}
        for unit in scores.keys() - blame.keys():
            scores[unit] *= 0.2
        for unit, score in blame.items():
            scores[unit] += 2 * score / top
            if unit.defines & called:
                scores[unit] += 0.2
            if is_named_in(unit.name, self.failures):
                scores[unit] += 0.4
        # A table or a pattern is run by no test, and is as suspect as the functions that read it.
        for user in sorted(blame, key=lambda unit: -scores[unit])[:3]:
            for unit in self.graph.used_by(user):
                if unit in scores and definitions_for(user, unit) and self.graph.is_imported(user, unit):
                    scores[unit] = max(scores[unit], scores[user])
        return True

    def _add_reach(self, scores: dict[Unit, float], some_passed: bool) -> None:
        """Where nothing was measured, what the tests reach by name stands in for what they ran."""
        starts = self.failing_tests or [unit for unit in self._pointed if unit.is_test]
        files = {test.path for test in starts}
        others = [u for u in self.units if u.is_test and u.name.lower().startswith("test") and u not in starts]
        others.sort(key=lambda test: test.path not in files)
        blame: dict[Unit, float] = defaultdict(float)
        for test in starts:
            for unit, weight in self.graph.reach(test).items():
                if unit in scores:
                    blame[unit] += weight / len(starts)
        passing = Counter(unit for test in others[:MAX_TESTS] if some_passed for unit in self.graph.reach(test))
        for unit in scores.keys() - blame.keys() - set(self._pointed) if blame else ():
            scores[unit] *= 0.5
        for unit, weight in blame.items():
            # Code that passing tests also go through is less likely to be wrong.
            scores[unit] += 1.5 * weight / (1 + passing[unit]) ** 0.3

    def _weights(self, unit: Unit, ranked: Sequence[Unit]) -> tuple[float, ...]:
        numbers = range(unit.start + 1, unit.start + len(unit.lines) + 1)
        measured = [self._suspicion.get(unit.path, {}).get(number, 0) for number in numbers]
        if unit.name and (top := max(measured)):
            weights = [0.7 * score / top for score in measured]
        else:
            read = [part for user in ranked[:5] if user.name for part in definitions_for(user, unit)]
            weights = [0.7 if any(p.start < number <= p.end for p in read) else 0.3 for number in numbers]
        for failure in self.failures:
            for path, line in (*failure.trace, (failure.path, failure.line)):
                if path == unit.path and line in numbers:
                    weights[line - numbers[0]] = 1
        return tuple(weights)


def _size_prior(unit: Unit) -> float:
    """Functions with more logic hold more faults; imports and headers hold few."""
    if not unit.name:
        return 0.6 if re.search(r"^[^#\n]*=", unit.text, re.M) or not is_code(unit.path) else 0.15
    if _DELEGATION.fullmatch("".join(unit.lines[unit.head :]).strip(" \t;}")):
        return 0.5
    return 0.9 + 0.02 * min(10, len(unit.lines) - unit.head)
