"""Runs inside a project's own tests, on a copy of it, and never inside Assay. It uses the standard library alone.

It notes how the tests call one function. When they end, it calls each version of that function on those arguments
and on ones near them, runs its doctests, and writes down what happened.
"""

from __future__ import annotations

import ast
import atexit
import contextlib
import copy
import doctest
import gc
import hashlib
import inspect
import itertools
import json
import os
import re
import signal
import sys
import time
import types
from collections.abc import Callable, Iterator
from typing import Any

MAX_SEEN_CALLS = 40
MAX_CALLS = 300
MAX_ITEMS = 30
MAX_SHOWN_CHARS = 120
CALL_SECONDS = 0.25
DOCTEST_SECONDS = 5
TOTAL_SECONDS = 3

# An argument that was made up must not lead the function to delete, start or send something.
_FORBIDDEN = re.compile(r"(subprocess|socket|shutil|ctypes|sqlite3|webbrowser)\.|os\.(?!listdir|scandir|walk)")


class _Stopped(BaseException):
    """Not an `Exception`, so that the function cannot catch it by accident."""


class Probe:
    """`order` names the function and its lines, and holds the text of each version of its file."""

    def __init__(self, order: dict[str, Any], module: dict[str, Any]) -> None:
        self._order, self._module = order, module
        self._code: types.CodeType | None = None
        self._frames: list[types.FrameType] = []
        self._seen: dict[str, dict[str, Any]] = {}

    def start(self) -> None:
        sys.setprofile(self._notice)
        atexit.register(self._compare)

    def _notice(self, frame: types.FrameType, event: str, _: Any) -> None:
        code = frame.f_code
        if event != "call" or code.co_name != self._order["name"] or frame.f_globals is not self._module:
            return
        # A generator's frame is entered again for each item.
        if not self._order["first"] <= code.co_firstlineno <= self._order["last"] or frame in self._frames:
            return
        self._code = code
        self._frames.append(frame)
        with contextlib.suppress(Exception):
            arguments = copy.deepcopy({name: frame.f_locals[name] for name in _parameters(code)})
            self._seen[_describe(arguments)] = arguments
        if len(self._seen) >= MAX_SEEN_CALLS or len(self._frames) >= 10 * MAX_SEEN_CALLS:
            sys.setprofile(None)

    def _compare(self) -> None:
        sys.setprofile(None)
        found = [owner for owner in gc.get_referrers(self._code) if isinstance(owner, types.FunctionType)]
        if self._code is None or not found:
            return
        codes = [self._code, *map(self._compiled, self._order["versions"])]
        with open(f"{self._order['report']}-{os.getpid()}", "w", encoding="utf-8") as report:
            sys.addaudithook(_forbid_effects)
            signal.signal(signal.SIGVTALRM, _stop)
            doctests = [self._failing_examples(found[0], code) for code in codes]
            json.dump({"doctests": doctests, "calls": list(self._calls(found[0], codes))}, report)

    def _compiled(self, text: str) -> types.CodeType:
        """The function in another version of its file, with whatever that version newly imports."""
        for statement in ast.parse(text).body:
            if isinstance(statement, (ast.Import, ast.ImportFrom)):
                imported = dict(self._module)
                exec(compile(ast.Module([statement], []), "<version>", "exec"), imported)
                self._module.update({name: imported[name] for name in imported.keys() - self._module.keys()})
        codes = [compile(text, "<version>", "exec", dont_inherit=True)]
        for code in codes:
            codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
        named = (code for code in codes if code.co_name == self._order["name"])
        return min(named, key=lambda code: abs(code.co_firstlineno - self._order["first"]))

    def _failing_examples(self, function: types.FunctionType, code: types.CodeType) -> list[int]:
        """The positions of the examples in its docstring that fail."""
        failing: list[int] = []

        class Runner(doctest.DocTestRunner):
            def report_failure(self, out: Any, test: Any, example: Any, got: Any) -> None:
                failing.append(example.lineno)

            report_unexpected_exception = report_failure  # type: ignore[assignment]

        function.__code__ = code
        try:
            test = doctest.DocTestParser().get_doctest(function.__doc__ or "", dict(self._module), "", None, None)
            _limited(lambda: Runner(verbose=False, optionflags=doctest.ELLIPSIS).run(test), DOCTEST_SECONDS)
        except (Exception, _Stopped):
            failing.append(-1)
        return failing

    def _calls(self, function: types.FunctionType, codes: list[types.CodeType]) -> Iterator[dict[str, Any]]:
        seen = list(self._seen.values())
        near = (arguments for row in itertools.zip_longest(*map(_nearby, seen)) for arguments in row if arguments)
        calls = {_describe(arguments): arguments for arguments in itertools.islice(near, MAX_CALLS)}
        deadline = time.process_time() + TOTAL_SECONDS
        for arguments in {**self._seen, **calls}.values():
            if time.process_time() > deadline:
                return
            lines: dict[int, bool] = {}
            traced = _outcome(function, codes[0], arguments, lines)
            outcomes = [_outcome(function, code, arguments) for code in codes]
            if traced == outcomes[0]:  # Otherwise it depends on chance or on the clock.
                shown = ", ".join(_describe(value) for value in arguments.values())
                call, raising = _short(f"{function.__name__}({shown})"), [line for line in lines if lines[line]]
                yield {"call": call, "lines": list(lines), "raising": raising, "outcomes": outcomes}


def start(order: dict[str, Any], module: dict[str, Any]) -> None:
    Probe(order, module).start()


def _parameters(code: types.CodeType) -> tuple[str, ...]:
    starred = sum(bool(code.co_flags & flag) for flag in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS))
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


def _nearby(arguments: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for name, value in arguments.items():
        for other in _neighbours(value):
            yield {**arguments, name: other}


def _neighbours(value: Any) -> list[Any]:
    if isinstance(value, bool):
        return [not value]
    if type(value) in (int, float):
        return [value + 1, value - 1, 0, value * 2, value // 2, -value, value + 7, value * 10 + 3, value - 2, value + 2]
    if type(value) not in (str, bytes, list, tuple):
        return []
    parts = [value[:-1], value[1:], value[:0], value + value, value[::-1], value[:1], value[:1] + value]
    if isinstance(value, (str, bytes)):
        return [*parts, value.swapcase()]
    return parts + [type(value)([*value[:-1], last]) for item in value[-1:] for last in _neighbours(item)[:4]]


def _outcome(
    function: types.FunctionType, code: types.CodeType, arguments: dict[str, Any], lines: dict[int, bool] | None = None
) -> str:
    """What a call returns or raises, and what it leaves of its arguments.

    `lines` gets those that it ran, each with whether it raised.
    """

    def trace(frame: types.FrameType, event: str, _: Any) -> Any:
        if lines is None or frame.f_code.co_filename != code.co_filename:
            return None
        lines[frame.f_lineno] = lines.get(frame.f_lineno, False) or event == "exception"
        return trace

    def call() -> str:
        given = copy.deepcopy(arguments)
        signature = inspect.signature(types.FunctionType(code, {}, closure=function.__closure__))
        bound = inspect.BoundArguments(signature, given)
        result = _describe(function(*bound.args, **bound.kwargs))
        after = _describe(given)
        return f"returns {result}" if after == _describe(arguments) else f"returns {result} and leaves {after}"

    function.__code__ = code
    sys.settrace(None if lines is None else trace)
    try:
        return _short(_limited(call, CALL_SECONDS))
    except (Exception, SystemExit) as error:
        return f"raises {type(error).__name__}"
    except _Stopped:
        return "does not finish"
    finally:
        sys.settrace(None)


def _describe(value: Any, depth: int = 0) -> str:
    """Like `repr`, but it reads an iterator's first items, looks into plain objects, and leaves out addresses."""
    if depth > 4:
        return "..."
    if isinstance(value, Iterator):
        return _describe(list(itertools.islice(value, MAX_ITEMS)), depth + 1)
    if type(value) in (list, tuple):
        items = ", ".join(_describe(item, depth + 1) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if type(value) is dict:
        return "{" + ", ".join(f"{key!r}: {_describe(item, depth + 1)}" for key, item in value.items()) + "}"
    if type(value).__repr__ is object.__repr__ and hasattr(value, "__dict__"):  # type: ignore[comparison-overlap]
        return type(value).__name__ + _describe(vars(value), depth + 1)
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _short(text: str) -> str:
    """Texts that differ anywhere still differ."""
    if len(text) <= MAX_SHOWN_CHARS:
        return text
    return f"{text[:MAX_SHOWN_CHARS]}... #{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:6]}"


def _limited(action: Callable[[], Any], seconds: float) -> Any:
    """The limit is on processor time, so that a busy machine does not change the outcome."""
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        return action()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _stop(*_: Any) -> None:
    raise _Stopped


def _forbid_effects(event: str, arguments: tuple[Any, ...]) -> None:
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
    if writes or _FORBIDDEN.match(event):
        raise PermissionError(f"{event} is not allowed here")
