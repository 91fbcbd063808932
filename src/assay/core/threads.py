"""Crossing between blocking code and asyncio."""

import asyncio
import concurrent.futures
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from assay.errors import UsageError

T = TypeVar("T")


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Like `asyncio.to_thread`, but a function that never returns cannot keep the program from exiting."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    context = contextvars.copy_context()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(function, *args, **kwargs))
            except (StopIteration, SystemExit) as error:  # Neither can pass through an asyncio future.
                future.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)


class BackgroundTask:
    """A coroutine on Assay's own event loop. Blocking calls use it, so they also work where a loop already runs."""

    def __init__(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._loop, thread = _background_loop()
        if thread is threading.current_thread():
            coroutine.close()
            raise UsageError("A blocking call inside an async tool or hook would hang. Await its async form instead.")
        self._done = threading.Event()
        self._loop.call_soon_threadsafe(self._start, coroutine)

    def _start(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._task = self._loop.create_task(coroutine)
        self._task.add_done_callback(lambda _: self._done.set())

    def cancel(self) -> None:
        """Stop it, and wait until it has put its history in order."""
        self._loop.call_soon_threadsafe(lambda: self._task.cancel())
        self._done.wait()

    def result(self) -> Any:
        try:
            self._done.wait()
        except BaseException:
            self.cancel()
            raise
        return self._task.result()


def block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    result: T = BackgroundTask(coroutine).result()
    return result


@functools.cache
def _background_loop() -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            # asyncio lets these two out of a task and stops. The task holds them too, and its caller gets them.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    thread = threading.Thread(target=serve, name="assay", daemon=True)
    thread.start()
    return loop, thread


# A forked child, as under multiprocessing, inherits the loop but not the thread that runs it.
os.register_at_fork(after_in_child=_background_loop.cache_clear)
