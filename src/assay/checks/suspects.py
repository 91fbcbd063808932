"""Find a fault from what ran: a line is suspect as far as failing tests run it and passing ones do not."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import TypeAlias

from assay.checks.results import CheckResult
from assay.checks.run.measuring import watch_all
from assay.checks.run.runner import CheckRunner
from assay.checks.run.targets import can_run_only
from assay.core.threads import in_thread
from assay.source.functions import functions
from assay.text import decode
from assay.toolchains import layout
from assay.toolchains.check import Failure
from assay.toolchains.coverage import Coverage
from assay.workspace.workspace import Workspace

# A slower check is measured on the failing tests and their nearest neighbours alone.
WHOLE_SUITE_SECONDS = 2
# A slower check that cannot run only some of its tests is not run again to be measured.
MAX_MEASURED_SECONDS = 30
MAX_FAILING = 20
MAX_NEIGHBOURS = 120
MAX_FILE_BYTES = 500_000
MAX_TOTAL_BYTES = 4_000_000
# With fewer functions than this there is nothing to narrow down.
MIN_FUNCTIONS = 4
MAX_NAMED = 3
# What is left of the score of code that only describes a value.
REPORTING_SHARE = 0.1

# For each file, the score of every line that a failing test ran, up to 1.
Suspicion: TypeAlias = Mapping[str, Mapping[int, float]]
_Ran: TypeAlias = Mapping[str, Iterable[int]]


def ochiai(failing: Sequence[_Ran], passing: Sequence[_Ran]) -> Suspicion:
    """Ochiai's coefficient, from the lines that each failing test and each passing test ran."""
    failed, passed = (
        Counter((path, line) for test in tests for path, lines in test.items() for line in lines)
        for tests in (failing, passing)
    )
    scores: dict[str, dict[int, float]] = defaultdict(dict)
    for (path, line), count in failed.items():
        scores[path][line] = count / math.sqrt(len(failing) * (count + passed[path, line]))
    return dict(scores)


async def measure_suspicion(runner: CheckRunner, result: CheckResult, failures: Sequence[Failure]) -> Suspicion:
    """Run a failed check again in the project, to see what its `failures` run. Empty if that cannot be measured."""
    failures = [failure for failure in failures if failure.is_test and not failure.is_suite][:MAX_FAILING]
    targets = tests_around(runner.workspace, result, failures)
    if not failures or result.status != "failed" or (result.seconds > MAX_MEASURED_SECONDS and not targets):
        return {}
    texts = await in_thread(_sources, runner.workspace, await runner.tree(), failures)
    if not await in_thread(_is_worth_measuring, texts) or not (watch := await in_thread(watch_all, texts)):
        return {}
    measured = await runner.run_part(result.check, targets, lambda event: None, watch=watch)
    if measured.coverage is None:
        return {}
    suspicion = await in_thread(_suspicion, measured.coverage, failures, measured.failures)
    return await in_thread(_without_reporting, suspicion, texts, failures)


async def name_suspects(runner: CheckRunner, result: CheckResult, failures: Sequence[Failure]) -> str:
    """A line for a model's digest of a failed check. Empty if nothing could be measured."""
    suspicion = await measure_suspicion(runner, result, failures)
    names = await in_thread(_top_suspects, runner.workspace, await runner.tree(), suspicion, failures)
    return f"Likeliest at fault, by what the failing tests ran: {', '.join(names)}" if names else ""


def tests_around(workspace: Workspace, result: CheckResult, failures: Sequence[Failure]) -> list[str]:
    """The failing tests and the passing ones nearest to them. Empty where the whole check is to be run."""
    failing = [failure.id for failure in failures if failure.is_test][:MAX_FAILING]
    if result.seconds < WHOLE_SUITE_SECONDS or result.outcomes.keys().isdisjoint(failing):
        return []
    targets = list(dict.fromkeys([*(test.partition("[")[0] for test in failing), *neighbours(result, failing)]))
    return targets if can_run_only(workspace, result.check, targets) else []


def neighbours(result: CheckResult, failing: Sequence[str]) -> list[str]:
    """The passing tests that ran nearest to these."""
    order = {test: position for position, test in enumerate(result.outcomes)}
    positions = [order[test] for test in failing if test in order] or [0]
    passing = [test for test, outcome in result.outcomes.items() if outcome == "passed"]
    # Tests with parameters can have any text in their ids, which their runner may not read back.
    plain = dict.fromkeys(test.partition("[")[0] for test in sorted(passing, key=lambda t: _gap(order[t], positions)))
    return list(plain)[:MAX_NEIGHBOURS]


def is_named_in(name: str, failures: Sequence[Failure]) -> bool:
    """Whether the name of a failing test, or of its class, holds a function's name in any style."""
    wanted = _words(name)
    return len(wanted) > 3 and any(wanted in _words(re.sub(r"^.*\.\w+::|\[.*", "", f.id)) for f in failures)


def _top_suspects(workspace: Workspace, tree: str, suspicion: Suspicion, failures: Sequence[Failure]) -> list[str]:
    """The likeliest functions, each as `name (path:line)` with its likeliest line."""
    raised_at = {failure.trace[-1] for failure in failures if failure.trace}
    ranked = []
    for path, scores in suspicion.items():
        for function in functions(path, _text(workspace, tree, path)):
            lines = [line for line in range(function.head_last + 1, function.last + 1) if line in scores]
            if lines:
                line = max(lines, key=lambda line: (scores[line], (path, line) in raised_at, line))
                signs = any((path, line) in raised_at for line in lines) + is_named_in(function.name, failures)
                name = ".".join(filter(None, (function.owner, function.name)))
                ranked.append((scores[line] * (1 + 0.25 * signs), len(lines), f"{name} ({path}:{line})"))
    ranked.sort(reverse=True)
    return [text for score, _, text in ranked[:MAX_NAMED] if score >= ranked[0][0] / 2]


def _words(name: str) -> str:
    return "_" + "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z\d]*", name)).lower() + "_"


def _gap(position: int, positions: Sequence[int]) -> int:
    return min(abs(position - other) for other in positions)


def _suspicion(coverage: Coverage, blamed: Sequence[Failure], failed: Sequence[Failure]) -> Suspicion:
    """Some runners tell only test files apart. A test that failed for another reason counts on neither side."""
    guilty, others = ({name for f in failures for name in (f.id, f.path)} for failures in (blamed, failed))
    failing = [ran for test, ran in coverage.by_test.items() if test in guilty]
    passing = [ran for test, ran in coverage.by_test.items() if test not in guilty | others]
    scores = ochiai(failing, passing)
    # The later lines of a statement share the score of its first.
    return {
        path: {line: lines[first] for line, first in coverage.watched.get(path, {}).items() if first in lines}
        for path, lines in scores.items()
    }


def _without_reporting(suspicion: Suspicion, texts: Mapping[str, str], failures: Sequence[Failure]) -> Suspicion:
    """A runner calls `__repr__` to describe a failure, so only failing tests seem to run it and its helpers."""
    if any("_repr_" in _words(" ".join([f.id, *f.quotes])) or "repr(" in f.message for f in failures):
        return suspicion
    traced = {place for failure in failures for place in failure.trace}
    scores = {path: dict(lines) for path, lines in suspicion.items()}
    for path, lines in scores.items():
        for function in functions(path, texts.get(path, "")):
            span = range(function.first, function.last + 1)
            if "_repr_" in _words(function.name) and traced.isdisjoint((path, line) for line in span):
                lines.update({line: lines[line] * REPORTING_SHARE for line in span if line in lines})
    return scores


def _sources(workspace: Workspace, tree: str, failures: Sequence[Failure]) -> dict[str, str]:
    """The project's code. In a large project, the files that errors passed through and those near the tests."""
    traced = {place.path for failure in failures for place in failure.trace}
    near = {word for failure in failures for word in re.findall(r"[^\W_]+", failure.path)}
    paths = [path for path in workspace.snapshots.files(tree) if layout.is_code(path) and not layout.is_test(path)]
    paths.sort(key=lambda path: (path not in traced, -len(near.intersection(re.findall(r"[^\W_]+", path)))))
    texts, room = {}, MAX_TOTAL_BYTES
    for path in paths:
        if room <= 0:
            break
        if text := _text(workspace, tree, path):
            texts[path] = text
            room -= len(text)
    return texts


def _text(workspace: Workspace, tree: str, path: str) -> str:
    data = workspace.snapshots.read(tree, path) or b""
    text = decode(data) if len(data) <= MAX_FILE_BYTES else None
    return text.plain if text else ""


def _is_worth_measuring(texts: Mapping[str, str]) -> bool:
    totals = accumulate(len(functions(path, text)) for path, text in texts.items())
    return any(total >= MIN_FUNCTIONS for total in totals)
