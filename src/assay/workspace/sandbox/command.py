"""Running one command in a sandbox that has started."""

import asyncio
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from assay.workspace.sandbox.inside import wire
from assay.workspace.sandbox.outcomes import Job
from assay.workspace.sandbox.output import CHUNK_BYTES, follow_job
from assay.workspace.sandbox.session import Session

KILLED = 137
_STOP_SECONDS = 4
# More than any pipe holds, so that the last read has an end even while a background job goes on printing.
_LAST_READ_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Ending:
    exit_code: int
    timed_out: bool
    jobs: tuple[Job, ...]
    # Whether something still holds the command's output, which now goes to the job log.
    logging: bool


async def execute(
    session: Session,
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    timeout: float | None,
    on_output: Callable[[bytes], None],
    job_log: Path | None,
) -> Ending:
    """When this times out or is cancelled, everything that the command started has ended before it returns."""
    request = {
        "argv": [os.fsencode(word) for word in argv],
        "cwd": os.fsencode(cwd),
        "env": {os.fsencode(name): os.fsencode(value) for name, value in env.items()},
    }
    loop = asyncio.get_running_loop()
    channel, pipe = session.open_channel()
    channel.setblocking(False)
    os.set_blocking(pipe, False)
    pipe_open, timed_out = True, False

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
    report = loop.create_task(_exchange(channel, wire.pack(request)))
    try:
        try:
            await asyncio.wait([report], timeout=timeout)
        finally:
            if not report.done():
                timed_out = True
                with suppress(OSError):
                    channel.shutdown(socket.SHUT_WR)
                await asyncio.wait([report], timeout=_STOP_SECONDS)
            drained = 0
            while pipe_open and drained < _LAST_READ_BYTES and (size := read()):
                drained += size
        code, jobs = _parse(report.result() if report.done() else b"")
    except BaseException:
        pipe_open = False
        raise
    finally:
        loop.remove_reader(pipe)
        loop.remove_reader(channel)
        loop.remove_writer(channel)
        report.cancel()
        report.add_done_callback(lambda _: channel.close())
        if pipe_open and job_log:
            follow_job(pipe, job_log)
        else:
            os.close(pipe)
    return Ending(code, timed_out, jobs, pipe_open)


async def _exchange(channel: socket.socket, request: bytes) -> bytes:
    loop, reply = asyncio.get_running_loop(), b""
    with suppress(OSError):
        await loop.sock_sendall(channel, request)
        while not reply.endswith(b"\n") and len(reply) < 4096 and (more := await loop.sock_recv(channel, 4096)):
            reply += more
    return reply


def _parse(report: bytes) -> tuple[int, tuple[Job, ...]]:
    """No report means that the command's minder was killed."""
    try:
        code, *jobs = report.decode(errors="replace").split()
        pairs = (job.split(":", 1) for job in jobs)
        return int(code), tuple(Job(int(pid), "".join(filter(str.isprintable, name))) for pid, name in pairs)
    except ValueError:
        return KILLED, ()
