"""Background jobs: what commands have left running, with its output, its ports and its end."""

import asyncio
import os
import selectors
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from assay.errors import ToolError
from assay.wording import listed, shortened
from assay.workspace.sandbox.outcomes import MAX_REPORT_BYTES, Blocked, Limits, Remains, Report
from assay.workspace.sandbox.output import CHUNK_BYTES, LAST_READ_BYTES, Log, clean

MAX_LOG_BYTES = 8 * 1024 * 1024
MAX_ENDED_JOBS = 20
_TAIL_BYTES = 128 * 1024
_STOP_SECONDS = 5
_TITLE_CHARS = 100


class Job:
    """All the processes that one command left running, however they have detached themselves since."""

    def __init__(self, number: int, command: str, first: Report, remains: Remains, log: Path) -> None:
        self.number = number
        self.command = command
        # The first few, by the id that they have inside their own sandbox.
        self.processes = first.processes
        self.ports = first.ports
        self.log = log
        self.exit_code: int | None = None
        self.was_stopped = False
        # Whether the model has been told of it, and so should hear of its end.
        self.is_known = False
        # Whether its ports are out of the user's reach unless they are served.
        self.has_own_loopback = False
        self.take_refusals: Callable[[], list[Blocked]] = list
        self._why_ended = ""
        self._remains = remains
        self._ended = threading.Event()
        self._tail = bytearray()
        self._last_report = b""

    @property
    def is_running(self) -> bool:
        return not self._ended.is_set()

    @property
    def title(self) -> str:
        return shortened(" ".join(self.command.split()), _TITLE_CHARS)

    @property
    def state(self) -> str:
        if self.is_running:
            return f"running, listening on {listed(map(str, sorted(self.ports)))}" if self.ports else "running"
        if self.was_stopped:
            return "stopped"
        if self._why_ended:
            return f"ended. {self._why_ended.removesuffix('.')}"
        return "ended" if self.exit_code is None else f"ended with exit code {self.exit_code}"

    def read(self, limit: int) -> str:
        """The end of its output. It is kept in memory, since a command could put a link where the log file is."""
        text = clean(bytes(self._tail)).rstrip()
        if len(text) <= limit:
            return text
        text = text[-limit:]
        return "[…]\n" + (text.partition("\n")[2] or text)

    async def stop(self) -> None:
        """End all of its processes: SIGTERM first, and SIGKILL for those that stay."""
        if self.is_running:
            self.was_stopped = True
            with suppress(OSError):
                self._remains.channel.shutdown(socket.SHUT_WR)
            await asyncio.to_thread(self._ended.wait, _STOP_SECONDS)

    def follow(self, printed: str, limits: Limits, on_change: Callable[[], None], on_end: Callable[[], None]) -> None:
        """Drain its output in a thread, so that it neither blocks nor dies of a closed pipe, and hear its reports."""
        log = Log(self.log)
        self._keep(printed.encode(), log)

        def run() -> None:
            try:
                self._listen(log, limits, on_change)
            finally:
                log.close()
                self._remains.close()
                self.ports = frozenset()
                on_end()
                self._ended.set()
                on_change()

        threading.Thread(target=run, name="assay-job", daemon=True).start()

    def _listen(self, log: Log, limits: Limits, on_change: Callable[[], None]) -> None:
        channel, pipe = self._remains.channel, self._remains.pipe
        with selectors.DefaultSelector() as selector, suppress(OSError):
            for source in (channel,) if pipe is None else (channel, pipe):
                selector.register(source, selectors.EVENT_READ)
            while True:
                ready = [key.fileobj for key, _ in selector.select(0.1 if log.unfinished else None)]
                if not ready:
                    log.flush()
                if pipe in ready and pipe is not None and not self._keep(os.read(pipe, CHUNK_BYTES), log):
                    selector.unregister(pipe)
                if channel in ready and not self._hear(channel.recv(CHUNK_BYTES), limits, on_change):
                    break
            if pipe is not None:
                drained = 0
                while drained < LAST_READ_BYTES and (size := self._keep(os.read(pipe, CHUNK_BYTES), log)):
                    drained += size

    def _keep(self, data: bytes, log: Log) -> int:
        if log.size > MAX_LOG_BYTES:
            log.start_over()
        log.write(data)
        self._tail += data
        del self._tail[:-_TAIL_BYTES]
        return len(data)

    def _hear(self, data: bytes, limits: Limits, on_change: Callable[[], None]) -> bool:
        """Take in reports. Returns whether the job goes on."""
        *lines, rest = (self._last_report + data).split(b"\n")
        self._last_report = rest[:MAX_REPORT_BYTES]
        for report in map(Report.parse, lines):
            if not report.processes:
                self.exit_code = report.exit_code
                if report.passed_limit:
                    self._why_ended = limits.explain(report.passed_limit)
                return False
            self.processes, self.ports = report.processes, report.ports
            on_change()
        return bool(data)


class Jobs:
    """A conversation's jobs, in the order of their start. The last few that have ended can still be read."""

    def __init__(self) -> None:
        # Each is called, from any thread, when a job starts or ends, or its ports change.
        self.listeners: list[Callable[[Job], None]] = []
        self._jobs: dict[int, Job] = {}
        self._lock = threading.Lock()
        self._count = 0

    def __iter__(self) -> Iterator[Job]:
        return iter(list(self._jobs.values()))

    def get(self, number: int) -> Job:
        if job := self._jobs.get(number):
            return job
        known = f"The jobs are: {listed(map(str, self._jobs), 30)}." if self._jobs else "None has been started."
        raise ToolError(f"there is no job {number}. {known}")

    def add(self, command: str, first: Report, remains: Remains, log: Path) -> Job:
        with self._lock:
            self._count += 1
            job = self._jobs[self._count] = Job(self._count, command, first, remains, log)
            for old in [old for old in self if not old.is_running][:-MAX_ENDED_JOBS]:
                del self._jobs[old.number]
                with suppress(OSError):
                    old.log.unlink()
        return job

    def announce(self, job: Job) -> None:
        for listener in list(self.listeners):
            listener(job)

    def take_news(self) -> list[str]:
        """What the model has not yet heard about the jobs that it knows of: their ends, and hosts they were refused."""
        news = []
        for job in (job for job in self if job.is_known):
            name = f"Job {job.number} (`{job.title}`)"
            news += [f"{name} was blocked. {blocked.explanation}" for blocked in job.take_refusals()]
            if not job.is_running:
                job.is_known = False
                ending = "was stopped by the user" if job.was_stopped else f"has {job.state}"
                news.append(f"{name} {ending}. The jobs tool shows its output.")
        return news
