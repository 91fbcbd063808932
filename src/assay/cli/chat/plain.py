"""The chat through a pipe or on a dumb terminal: a line in is a message, and nothing is redrawn."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any

from assay.cli.chat.terminal import Input, Terminal
from assay.core.threads import in_thread
from assay.errors import UsageError

MAX_LINE_BYTES = 1_000_000


class PlainTerminal(Terminal):
    def __init__(self) -> None:
        super().__init__()
        # A script's next line must never be taken for an approval.
        self.attended = sys.stdin is not None and sys.stdin.isatty()
        self._reader_left = False

    async def run(self, work: Callable[[], Coroutine[Any, Any, int]]) -> int:
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self._interrupt)
        reading = asyncio.create_task(self._read())
        try:
            status = await work()
        finally:
            reading.cancel()
        if reading.done():
            reading.result()  # Raises if the input was refused.
        return status

    def write(self, lines: str) -> None:
        if self._reader_left:
            return
        try:
            sys.stdout.buffer.write(lines.encode(sys.stdout.encoding, "replace"))
            sys.stdout.flush()
        except BrokenPipeError:
            self._reader_left = True
            self.inputs.put_nowait(Input("quit"))

    def _interrupt(self) -> None:
        self.inputs.put_nowait(Input("stop" if self.attended and self.view.busy else "quit"))

    async def _read(self) -> None:
        try:
            # Unbuffered, because a thread that waits on sys.stdin holds a lock that Python needs in order to exit.
            with open(0, "rb", buffering=0, closefd=False) as stdin:
                while line := await in_thread(stdin.readline, MAX_LINE_BYTES + 1):
                    # Its rest must not be taken for another line, which might start with a ! and be run.
                    if len(line) > MAX_LINE_BYTES:
                        self.inputs.put_nowait(Input("finish"))
                        raise UsageError(
                            f"A line of input is over {MAX_LINE_BYTES // 10**6} MB. Save it in a file and name that."
                        )
                    text = line.decode("utf-8-sig", "replace").rstrip("\r\n")
                    self.inputs.put_nowait(Input("send" if self.attended else "queue", text))
        except OSError:
            pass  # A closed input is the end of input.
        self.attended = False
        self.inputs.put_nowait(Input("quit" if self.view.asking else "finish"))
