"""What a Python function was given in a failing test, and what sets that call apart from those of passing tests."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from assay.coder.small.injection import RunWith, is_python_function, report_of
from assay.coder.small.patterns.function import Clues, Function, parsed
from assay.coder.small.units import Unit
from assay.toolchains.check import Failure

MAX_VALUES = 4
MAX_CASES = 2
MAX_TEXT_CHARS = 400


@dataclass(frozen=True)
class Case:
    """A condition that holds in a failing test and in no passing one, before the statements at these indexes."""

    variable: str
    condition: str
    indexes: tuple[int, ...]


@dataclass(frozen=True)
class Observation:
    """The default says that nothing is known."""

    # A sentence for the model.
    text: str = ""
    # The cases that the function may have forgotten, likeliest first.
    cases: tuple[Case, ...] = ()


async def observe(unit: Unit, source: str, failures: Sequence[Failure], temp: Path, run_with: RunWith) -> Observation:
    function = parsed(unit, Clues()) if is_python_function(unit) else None
    if function:
        order = {"tests": [failure.id for failure in failures], "attributes": function.attributes}
        report = await report_of("watcher.py", order, unit, source, temp, run_with)
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return _read(json.loads(report), function, " ".join(failure.message for failure in failures))
    return Observation()


def _read(calls: Any, function: Function, messages: str) -> Observation:
    """A test stops where it fails, so of calls that look alike the last is the likeliest to blame."""

    def blame(entry: tuple[Any, list[Case]]) -> tuple[bool, bool]:
        call, cases = entry
        return "raised" in call and call["raised"]["error"] in messages, bool(cases)

    call, cases = max(((call, _cases(call, function)) for call in reversed(calls)), key=blame)
    text = _sentence(call, cases, function.unit)
    return Observation(text if len(text) <= MAX_TEXT_CHARS else "", tuple(cases[:MAX_CASES]))


def _cases(call: Any, function: Function) -> list[Case]:
    unit = function.unit
    statements = {n.lineno - 1 for n in function.parents if isinstance(n, ast.stmt) and function.starts_line(n)}
    places: dict[tuple[str, str], list[int]] = {}
    for line, variable, condition, is_compared in call["facts"]:
        # Where no passing test went, every variable has a type that none of them showed.
        if (index := line - 1 - unit.start) in statements and (is_compared or not condition.startswith("isinstance")):
            places.setdefault((str(variable), str(condition)), []).append(index)
    raised_at = unit.lines[call["raised"]["line"] - 1 - unit.start] if "raised" in call else ""
    cases = [Case(*key, tuple(indexes)) for key, indexes in places.items() if f"if {key[1]}" not in unit.text]
    cases = [case for case in cases if _mentions("\n".join(unit.lines[case.indexes[0] :]), case.variable)]
    return sorted(cases, key=lambda case: (not _mentions(raised_at, case.variable), case.indexes[0]))


def _sentence(call: Any, cases: Sequence[Case], unit: Unit) -> str:
    telling = [case.variable for case in cases]
    chosen = sorted(call["arguments"], key=lambda name: name not in telling)[:MAX_VALUES]
    arguments = ", ".join(f"{name}={value}" for name, value in call["arguments"].items() if name in chosen)
    shown = f"`{call['name']}({arguments})`"
    if "raised" not in call:
        returned = call.get("returned", "None")
        if returned == "None" or returned.startswith("<"):
            return f"That test calls {shown}." if arguments else ""
        return f"In that test, {shown} returns `{returned}`."
    raised = call["raised"]
    line = unit.lines[raised["line"] - 1 - unit.start].strip()
    unsaid = {name: value for name, value in raised["variables"].items() if f"{name}={value}" not in arguments}
    values = [f"`{name}` is `{value}`" for name, value in unsaid.items() if _mentions(line, name)]
    where = f", where {' and '.join(values[:MAX_VALUES])}" if values else ""
    return f"In that test, {shown} raises {raised['error']} at `{line}`{where}."


def _mentions(code: str, variable: str) -> bool:
    return bool(re.search(rf"(?<![\w.]){re.escape(variable)}\b", code))
