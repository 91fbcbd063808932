"""A sandbox's first process, seen from outside: starting it, running commands through it, and ending it."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from assay.errors import ToolError
from assay.workspace.network.gate import Gate, wait_for
from assay.workspace.sandbox.inside import protocol
from assay.workspace.sandbox.outcomes import MAX_REPORT_BYTES, Limits, Remains, Report
from assay.workspace.sandbox.output import CHUNK_BYTES, LAST_READ_BYTES

START_SECONDS = 30
_CLOSE_SECONDS = 5
KILLED = 137
_STOP_SECONDS = 4

INTERPRETER = Path(os.path.realpath(sys.executable))
LIBRARY = Path(__file__).resolve().parents[3]


@dataclass(frozen=True)
class Launch:
    """How a backend starts the supervisor: a program to wrap it in, and settings for `inside.start`."""

    wrapper: Sequence[str] = ()
    config: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Exit:
    report: Report
    timed_out: bool
    remains: Remains | None

    @property
    def exit_code(self) -> int:
        """No code means that the command's worker was killed."""
        return KILLED if self.report.exit_code is None else self.report.exit_code


class StartError(Exception):
    """A backend did not start, or failed its probe."""


def python_command(module: str) -> list[str]:
    """A command that runs `main` of a module in `inside`, deaf to the project, the environment and site-packages."""
    program = f"import sys; sys.path.append(sys.argv.pop(1)); import {__package__}.inside.{module} as m; m.main()"
    return [str(INTERPRETER), "-I", "-S", "-X", "utf8", "-c", program, str(LIBRARY)]


class SandboxProcess:
    def __init__(
        self, launch: Launch, environment: Mapping[str, str], on_launch: Callable[[], None] = lambda: None
    ) -> None:
        """Blocks until the sandbox has passed its probe."""
        self._control, theirs = socket.socketpair()
        self._lock = threading.Lock()
        try:
            with theirs:
                self._process = subprocess.Popen(
                    [*launch.wrapper, *python_command("start")],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    cwd="/",
                    env=environment,
                    start_new_session=True,
                )
        except OSError as error:
            self._control.close()
            raise StartError(str(error)) from error
        on_launch()
        assert self._process.stderr
        with self._process.stderr as complaints:
            if self._greet(launch.config) != protocol.READY:
                self.close()
                os.set_blocking(complaints.fileno(), False)
                lines = (complaints.read(65536) or b"").decode(errors="replace").strip().splitlines()
                raise StartError(lines[-1][:300] if lines else "it ended without a word")

    def _greet(self, config: dict[str, Any]) -> bytes:
        self._control.settimeout(START_SECONDS)
        try:
            self._control.sendall(protocol.pack(config))
            return self._control.recv(len(protocol.READY))
        except OSError:
            return b""

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    async def execute(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        timeout: float | None,
        on_output: Callable[[bytes], None],
        limits: Limits,
        gate: Gate | None = None,
    ) -> Exit:
        """When this times out or is cancelled, everything that the command started has ended before it returns.

        Time in which `gate` waits for the user does not count.
        """
        request = {
            "argv": [os.fsencode(word) for word in argv],
            "cwd": os.fsencode(cwd),
            "env": _encoded(tuple(env.items())),
            "limits": (limits.memory_mb * 2**20, limits.processes) if sys.platform == "linux" else (0, 0),
        }
        loop = asyncio.get_running_loop()
        channel, pipe = self._open_channel()
        channel.setblocking(False)
        os.set_blocking(pipe, False)
        pipe_open, timed_out, remains = True, False, None

        def read() -> int:
            nonlocal pipe_open
            try:
                data = os.read(pipe, CHUNK_BYTES)
            except BlockingIOError:
                return 0
            if data:
                on_output(data)
            else:
                pipe_open = False
                loop.remove_reader(pipe)
            return len(data)

        loop.add_reader(pipe, read)
        report = loop.create_task(_exchange(channel, protocol.pack(request)))
        try:
            try:
                await wait_for(report, timeout, gate)
            finally:
                if not report.done():
                    timed_out = True
                    with suppress(OSError):
                        channel.shutdown(socket.SHUT_WR)
                    await asyncio.wait([report], timeout=_STOP_SECONDS)
                drained = 0
                while pipe_open and drained < LAST_READ_BYTES and (size := read()):
                    drained += size
            first = Report.parse(report.result() if report.done() else b"")
            if first.processes and not timed_out:
                remains = Remains(channel, pipe if pipe_open else None)
        finally:
            loop.remove_reader(pipe)
            loop.remove_reader(channel)
            loop.remove_writer(channel)
            report.cancel()
            if remains is None:
                report.add_done_callback(lambda _: channel.close())
            if remains is None or remains.pipe is None:
                os.close(pipe)
        return Exit(first, timed_out, remains)

    def new_socket(self, family: socket.AddressFamily) -> socket.socket:
        """A TCP socket of the sandbox's own network. Raises OSError."""
        with self._lock:
            self._control.sendall(protocol.SOCKET_OF[family])
            descriptors = socket.recv_fds(self._control, 1, 1)[1]
        if not descriptors:
            raise OSError("the sandbox gave no socket")
        os.set_inheritable(descriptors[0], False)
        return socket.socket(fileno=descriptors[0])

    def _open_channel(self) -> tuple[socket.socket, int]:
        """Ask for a new command's worker. Returns a socket to it, and the pipe that the command will print to."""
        channel, theirs = socket.socketpair()
        output, printed_to = os.pipe()
        try:
            with self._lock, theirs:
                protocol.send_descriptors(self._control, protocol.RUN, [theirs.fileno(), printed_to])
        except OSError as error:
            channel.close()
            os.close(output)
            raise ToolError("The sandbox has stopped. Run the command again to start a new one.") from error
        finally:
            os.close(printed_to)
        return channel, output

    def close(self) -> None:
        """End the sandbox and every process in it."""
        with self._lock, self._control:
            try:
                self._control.shutdown(socket.SHUT_RDWR)
            except OSError:
                pass
        try:
            self._process.wait(_CLOSE_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


async def _exchange(channel: socket.socket, request: bytes) -> bytes:
    """Send the request and read the first report. Later ones stay unread, for whoever follows the job."""
    loop, reply = asyncio.get_running_loop(), b""
    with suppress(OSError):
        await loop.sock_sendall(channel, request)
        while (
            not reply.endswith(b"\n") and len(reply) < MAX_REPORT_BYTES and (more := await loop.sock_recv(channel, 1))
        ):
            reply += more
    return reply


@lru_cache(maxsize=4)
def _encoded(variables: tuple[tuple[str, str], ...]) -> dict[bytes, bytes]:
    """Most commands get the same hundred variables as the last."""
    return {os.fsencode(name): os.fsencode(value) for name, value in variables}
