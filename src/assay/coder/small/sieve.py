"""Runs inside a project's own tests, on a copy of it, and never inside Assay. It uses the standard library alone.

When the tests are about to start, the process forks once for each version of one function. Each child goes on with
the tests under its version, so the runner starts, imports and collects only once. The report has a 1 for each version
that passes and a 0 for each that fails, as far as the time reached.
"""

from __future__ import annotations

import dis
import gc
import os
import signal
import sys
import threading
import time
import types
from typing import Any

# For the failing tests. A version that loops for ever often fills the memory too, so it is stopped early.
MIN_SECONDS = 0.2
SLOWDOWN = 5
# The limit is on processor time. This is how much longer the clock may run.
BUSY_MACHINE = 3

# What pytest and unittest call before the first test and its fixtures.
_STARTS = ("pytest_runtestloop", "startTestRun")


class Sieve:
    """`order` names the function and the failing tests, and holds the text of each version."""

    def __init__(self, order: dict[str, Any], module: dict[str, Any]) -> None:
        self._order, self._module = order, module
        self._tests = set(order["tests"])
        self._tests_to_pass = len(order["tests"])

    def fork_at_start(self, frame: types.FrameType, event: str, _: Any) -> None:
        if event != "call" or frame.f_code.co_name not in _STARTS:
            return
        functions = self._functions()
        # A fork has only the thread that made it.
        if not functions or threading.active_count() > 1:
            os._exit(1)
        order = self._order
        deadline = time.monotonic() + BUSY_MACHINE * order["total_seconds"]
        gc.freeze()  # Or each child copies the memory that its collector visits.
        report = os.open(f"{order['report']}-{os.getpid()}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        limit = order["suite_seconds"]
        for position, text in enumerate(order["versions"]):
            started = time.monotonic()
            child = os.fork()
            if not child:
                self._go_on_with(functions, text, limit)
                return
            passes = os.waitpid(child, 0)[1] == 0
            if position:
                os.write(report, b"1" if passes else b"0")
            else:  # The code as it is shows how long the failing test takes, and that this run sees it fail.
                limit = min(limit, max(MIN_SECONDS, SLOWDOWN * (time.monotonic() - started)))
            spent = os.times().children_user + os.times().children_system
            if (passes and not position) or spent > order["total_seconds"] or time.monotonic() > deadline:
                break
        os._exit(1)

    def _functions(self) -> list[types.FunctionType]:
        """Decorators may have hidden it behind another object."""
        order = self._order
        return [
            found
            for found in gc.get_objects()
            if type(found) is types.FunctionType
            and found.__globals__ is self._module
            and found.__code__.co_name == order["name"]
            and order["first"] <= found.__code__.co_firstlineno <= order["last"]
        ]

    def _go_on_with(self, functions: list[types.FunctionType], text: str, limit: float) -> None:
        try:
            for function in functions:
                function.__code__ = self._compiled(text)
        except (SyntaxError, ValueError):
            os._exit(1)
        signal.setitimer(signal.ITIMER_VIRTUAL, limit)
        signal.alarm(int(SLOWDOWN * self._order["suite_seconds"]) + 1)
        sys.setprofile(self._stop_at_failure)

    def _compiled(self, text: str) -> types.CodeType:
        """A method is compiled in a class of its own name, as `super()` and private names need."""
        if text[:1].isspace():
            text = f"class {self._order['owner']}:\n{text}" if self._order["owner"] else f"if 1:\n{text}"
        codes = [compile(text, "<version>", "exec")]
        for code in codes:
            codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
        return next(code for code in codes if code.co_name == self._order["name"])

    def _stop_at_failure(self, frame: types.FrameType, event: str, _: Any) -> None:
        """A runner takes far longer to describe a failure than the test took to fail."""
        if event != "return" or frame.f_code.co_name not in self._tests:
            return
        if not dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith(("RETURN", "YIELD", "RESUME")):
            os._exit(1)
        signal.setitimer(signal.ITIMER_VIRTUAL, self._order["suite_seconds"])
        self._tests_to_pass -= 1
        if not self._tests_to_pass:
            sys.setprofile(None)


def start(order: dict[str, Any], module: dict[str, Any]) -> None:
    sys.setprofile(Sieve(order, module).fork_at_start)
