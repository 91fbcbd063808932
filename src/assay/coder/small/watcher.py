"""Runs inside a project's own tests, on a copy of it, and never inside Assay. It uses the standard library alone.

It follows the calls of one function. For those of failing tests it writes down the arguments and the outcome, and for
each line what was true of its variables and was never true there in a passing test.
"""

from __future__ import annotations

import atexit
import dis
import json
import math
import os
import re
import sys
import types
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any

MAX_CALLS_PER_TEST = 300
MAX_STEPS_PER_CALL = 400
MAX_STEPS = 200_000
MAX_REPORTED_CALLS = 30
MAX_SHOWN_CHARS = 48

_CONTAINERS = (str, bytes, list, tuple, dict, set, frozenset)


class Watcher:
    """`order` names the function, the failing tests, and the attributes of `self` to look at."""

    def __init__(self, order: dict[str, Any], module: dict[str, Any]) -> None:
        self._order, self._module = order, module
        self._calls_by_test: Counter[str] = Counter()
        self._steps = 0
        self._failing_calls: deque[dict[str, Any]] = deque(maxlen=MAX_REPORTED_CALLS)
        self._passing_facts: set[tuple[int, str, str]] = set()

    def start(self) -> None:
        sys.settrace(self._on_call)
        atexit.register(self._report)

    def _on_call(self, frame: types.FrameType, event: str, _: Any) -> Callable[..., Any] | None:
        code, order = frame.f_code, self._order
        if frame.f_globals is not self._module or not order["first"] <= code.co_firstlineno <= order["last"]:
            return None
        if code.co_name.startswith("<") or not (test := _current_test(frame)):
            return None
        fails = any(name.endswith(test) for name in order["tests"])
        self._calls_by_test[test] += 1
        if self._calls_by_test[test] > MAX_CALLS_PER_TEST or (self._steps > MAX_STEPS and not fails):
            return None
        if not fails:
            return self._follower({"facts": self._passing_facts}, fails)
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        arguments = {name: _show(frame.f_locals.get(name)) for name in parameters if name not in ("self", "cls")}
        self._failing_calls.append(call := {"name": code.co_name, "arguments": arguments, "facts": set()})
        return self._follower(call, fails)

    def _follower(self, call: dict[str, Any], fails: bool) -> Callable[..., Any]:
        last_step = self._steps + MAX_STEPS_PER_CALL

        def follow(frame: types.FrameType, event: str, value: Any) -> Callable[..., Any]:
            if event == "line" and self._steps < last_step:
                self._steps += 1
                call["facts"].update((frame.f_lineno, *fact) for fact in self._facts(frame))
            elif fails and event == "exception":
                shown = {name: _show(variable) for name, variable in self._variables(frame).items()}
                call["raised"] = {"error": value[0].__name__, "line": frame.f_lineno, "variables": shown}
            elif fails and event == "return" and _is_returning(frame):
                call.pop("raised", None)  # It was caught.
                call["returned"] = _show(value)
            return follow

        return follow

    def _variables(self, frame: types.FrameType) -> dict[str, Any]:
        """Attributes are read from the object's own dictionary, so that no property runs."""
        variables = dict(frame.f_locals)
        try:
            attributes = object.__getattribute__(variables.pop("self", None), "__dict__")
        except AttributeError:
            attributes = {}
        variables.update((f"self.{name}", attributes[name]) for name in self._order["attributes"] if name in attributes)
        return variables

    def _facts(self, frame: types.FrameType) -> Iterator[tuple[str, str]]:
        """Each as a variable and a condition that holds for it."""
        for name, value in self._variables(frame).items():
            yield from ((name, condition.format(name)) for condition in self._conditions(value))

    def _conditions(self, value: Any) -> Iterator[str]:
        kind = type(value)
        if value is None:
            yield "{} is None"
            return
        if kind in _CONTAINERS and not value:
            yield "not {}"
        if kind in (int, float) and value <= 0:
            yield "{} < 0" if value else "{} == 0"
        if kind is float and not math.isfinite(value):
            yield "not math.isfinite({})"
        if issubclass(kind, Iterator):
            yield "isinstance({}, Iterator)"
        elif name := self._name_of(kind):
            yield f"isinstance({{}}, {name})"

    def _name_of(self, kind: type) -> str:
        """Empty for a class that the function's module could not name, such as a test's own."""
        home, name = str(kind.__module__), str(kind.__name__)
        if self._module.get(name) is kind:
            return name
        if home == "builtins":
            return name if getattr(sys.modules[home], name, None) is kind else ""
        is_standard = home in getattr(sys, "stdlib_module_names", ()) and not home.startswith("_")
        return f"{home}.{name}" if is_standard else ""

    def _report(self) -> None:
        sys.settrace(None)
        reached = {line for line, _, _ in self._passing_facts}
        for call in self._failing_calls:
            call["facts"] = [[*fact, fact[0] in reached] for fact in sorted(call["facts"] - self._passing_facts)]
        with open(f"{self._order['report']}-{os.getpid()}", "w", encoding="utf-8") as report:
            json.dump(list(self._failing_calls), report)


def start(order: dict[str, Any], module: dict[str, Any]) -> None:
    Watcher(order, module).start()


def _current_test(frame: types.FrameType | None) -> str:
    """The end of its id. Empty between tests."""
    if "_pytest" in sys.modules and (test := os.environ.get("PYTEST_CURRENT_TEST")):
        return "::" + test.rpartition(" (")[0].partition("::")[2]
    while frame:
        if frame.f_code.co_name == "run" and frame.f_globals.get("__name__") == "unittest.case":
            return str(frame.f_locals["self"].id())
        frame = frame.f_back
    return ""


def _is_returning(frame: types.FrameType) -> bool:
    """A frame that an exception leaves reports a return too."""
    return dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith(("RETURN", "YIELD", "RESUME"))


def _show(value: Any) -> str:
    """A long value is named by its type. Cut short, a secret in it would no longer be recognised."""
    if isinstance(value, type):
        return value.__name__
    try:
        is_long = type(value) in _CONTAINERS and len(value) > MAX_SHOWN_CHARS
        text = "" if is_long else repr(value)
    except Exception:
        text = ""
    is_plain = text and len(text) <= MAX_SHOWN_CHARS and not re.search(r" at 0x|\n", text)
    return text if is_plain else f"<{type(value).__name__}>"
