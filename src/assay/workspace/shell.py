"""Running commands for a project: in its sandbox, unattended, bounded in time and in output."""

import asyncio
import itertools
import os
import shutil
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from assay.errors import AssayError, ToolError
from assay.workspace.fence import Fence
from assay.workspace.grants import Grants
from assay.workspace.sandbox.outcomes import OFF, Backend, Blocked, Completed, SandboxUnavailable

if TYPE_CHECKING:
    from assay.workspace.sandbox.pool import Pool, Protected, Running
    from assay.workspace.sandbox.scratch import Scratch
    from assay.workspace.sandbox.watch import Stamps

__all__ = ["Backend", "Blocked", "Completed", "SandboxUnavailable", "Shell"]

DEFAULT_LIMIT = 200_000
MAX_SAVED_OUTPUTS = 20
# Linux refuses a single argument of 128 KiB, so a longer command goes through a file.
_MAX_INLINE_BYTES = 100_000
_SEED_SECONDS = 60

_once: ContextVar[tuple[tuple["Shell", str], ...]] = ContextVar("granted_once", default=())


class Shell:
    """Constructing one costs nothing. It may be used from any thread or event loop, and by many commands at once."""

    def __init__(self, fence: Fence, grants: Grants, sandbox: bool = True) -> None:
        self.fence = fence
        self.sandbox = sandbox
        self._grants = grants
        self._lock = threading.RLock()
        self._scratch: Scratch | None = None
        self._pools: dict[bool, Pool] = {}
        self._numbers = itertools.count(1)
        self._saved: list[Path] = []
        self._stamps: Stamps | None = None
        self._warnings: list[str] = []
        self._open_fence()

    @property
    def grants(self) -> Grants:
        grants = self._grants
        for shell, rule in _once.get():
            grants = grants.adding(rule) if shell is self else grants
        return grants

    def grant(self, rule: str) -> None:
        self._grants = self._grants.adding(rule)
        self._open_fence()

    @contextmanager
    def granted(self, rule: str) -> Iterator[None]:
        """Allow `rule` to the commands that this task runs in the block, and to no others."""
        opens_git = self.grants.adding(rule).git
        token = _once.set((*_once.get(), (self, rule)))
        self.fence.git_open = opens_git
        try:
            yield
        finally:
            _once.reset(token)
            self.fence.git_open = self.grants.git

    @property
    def temp(self) -> Path:
        """The conversation's temp folder, by the same path inside the sandbox and out."""
        return self._own_scratch().temp

    @property
    def backend(self) -> Backend:
        """Starts the sandbox if need be, and raises SandboxUnavailable if none works."""
        if not self.sandbox:
            return OFF
        from assay.workspace.sandbox.pool import Protected

        pool = self._pool()
        if pool.backend is None:
            pool.give_back(pool.take(self._grants, Protected.of(self.fence)))
        assert pool.backend
        return pool.backend

    def warm(self) -> None:
        """Start the sandbox in the background. A failure waits for whoever first needs it."""

        def start() -> None:
            with suppress(AssayError):
                _ = self.backend

        threading.Thread(target=start, name="assay-sandbox", daemon=True).start()

    def take_warnings(self) -> list[str]:
        """What the user must be told: changes to hooks, config or settings that were seen and not prevented."""
        with self._lock:
            warnings, self._warnings = self._warnings, []
        return warnings

    async def run(
        self,
        command: str | Sequence[str],
        *,
        cwd: str | os.PathLike[str] | None = None,
        timeout: float | None = 60,
        env: Mapping[str, str] | None = None,
        on_output: Callable[[bytes], None] | None = None,
        limit: int = DEFAULT_LIMIT,
    ) -> Completed:
        """Run a shell line, or a program and its arguments. `env` is added; `limit` bounds the output's characters."""
        from assay.workspace.sandbox.command import execute
        from assay.workspace.sandbox.output import Capture
        from assay.workspace.sandbox.pool import Protected

        line = command if isinstance(command, str) else " ".join(command)
        if "\0" in line or not command:
            raise ToolError("a command cannot be empty or hold a NUL character. Correct it.")
        folder, grants, number = self.fence.root / (cwd or ""), self.grants, next(self._numbers)
        pool, protected = self._pool(), Protected.of(self.fence)
        running = pool.take_ready(grants, protected) or await self._start(pool, grants, protected)
        capture, job_log = Capture(self.temp / f"output-{number}.log"), self.temp / f"job-{number}.log"

        def feed(data: bytes) -> None:
            capture.feed(data)
            if on_output:
                on_output(data)

        try:
            variables = self._environment(pool, grants) | {"PWD": str(folder)} | dict(env or {})
            await self._seed_caches(pool, running, line, folder, variables)
            before = self._stamp(protected, running)
            started = time.monotonic()
            try:
                ending = await execute(running.session, self._argv(command), folder, variables, timeout, feed, job_log)
            finally:
                self._report_tampering(before, running)
            running.had_jobs |= bool(ending.jobs)
            output = capture.text(limit)
        finally:
            capture.close()
            pool.give_back(running)
        seconds = time.monotonic() - started
        self._keep_few(capture.saved)

        failed = ending.exit_code != 0 or ending.timed_out
        blocked = _explain(running, protected, line, folder, grants, output, failed)
        notes = [blocked.explanation] if blocked and not failed else []
        if pool.lost_jobs:
            pool.lost_jobs = False
            notes.append("The sandbox restarted before this command, which ended any earlier background jobs.")
        jobs = ending.jobs if running.session.alive else ()
        if ending.jobs and not jobs:
            notes.append("Its background jobs ended with it, since it was allowed only once.")
        log = job_log if jobs and ending.logging else None
        blocked = blocked if failed else None
        return Completed(ending.exit_code, ending.timed_out, seconds, output, blocked, tuple(notes), jobs, log)

    def close(self) -> None:
        """End every process that was started, and remove the temp folder. A later command starts afresh."""
        with self._lock:
            if self._scratch:
                self._release()
                self._scratch, self._pools = None, {}

    def _open_fence(self) -> None:
        self.fence.git_open = self._grants.git
        for folder in self._grants.dirs:
            self.fence.add_dir(folder)

    def _own_scratch(self) -> "Scratch":
        from assay.workspace.sandbox.scratch import Scratch

        with self._lock:
            if self._scratch is None:
                self._scratch = Scratch(self.fence.root)
                self._release = weakref.finalize(self, _release, self._pools, self._scratch, os.getpid())
                self.fence.allow_reading(self._scratch.temp)
                threading.Thread(target=self._scratch.sweep_abandoned, daemon=True).start()
            return self._scratch

    def _pool(self) -> "Pool":
        from assay.workspace.sandbox.pool import Pool

        with self._lock:
            if self.sandbox not in self._pools:
                self._pools[self.sandbox] = Pool(self.fence, self._own_scratch(), self.sandbox)
            return self._pools[self.sandbox]

    async def _start(self, pool: "Pool", grants: Grants, protected: "Protected") -> "Running":
        lasting = grants == self._grants or not self.sandbox
        starting = asyncio.ensure_future(asyncio.to_thread(pool.take, grants, protected, lasting))
        try:
            return await asyncio.shield(starting)
        except asyncio.CancelledError:
            starting.add_done_callback(lambda t: t.cancelled() or t.exception() or pool.give_back(t.result()))
            raise

    def _environment(self, pool: "Pool", grants: Grants) -> dict[str, str]:
        from assay.workspace.sandbox.environment import command_environment, is_allowed

        variables = command_environment(grants.variables, self.sandbox)
        own = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(self.temp))
        own |= pool.caches.variables(variables, grants) if pool.caches else {}
        kept = {name: value for name, value in variables.items() if is_allowed(name, grants.variables)}
        return variables | own | kept

    def _argv(self, command: str | Sequence[str]) -> Sequence[str]:
        if not isinstance(command, str):
            return command
        shell = "/bin/bash" if os.path.exists("/bin/bash") else shutil.which("bash") or "/bin/sh"
        script = command.encode(errors="replace")
        if len(script) <= _MAX_INLINE_BYTES:
            return [shell, "-c", "--", command]
        path = self.temp / f"command-{os.urandom(6).hex()}.sh"
        with path.open("xb") as file:
            file.write(script)
        return [shell, str(path)]

    async def _seed_caches(self, pool: "Pool", running: "Running", line: str, cwd: Path, env: dict[str, str]) -> None:
        from assay.workspace.sandbox.command import execute
        from assay.workspace.sandbox.session import python_command

        if pool.caches is None:
            return
        for seed, stamp in pool.caches.due(line, cwd):
            steps = [word for step in seed.steps for word in step]
            argv = [*python_command("seeding"), str(seed.source), str(pool.caches.folder / seed.name), *steps]
            ending = await execute(running.session, argv, Path("/"), env, _SEED_SECONDS, lambda _: None, None)
            if ending.exit_code == 0:
                pool.caches.mark_seeded(seed, stamp)

    def _stamp(self, protected: "Protected", running: "Running") -> "Stamps":
        from assay.workspace.sandbox.watch import stamps

        # A background job may act between commands. Without one, what changed in between was the user's doing.
        return self._stamps if running.had_jobs and self._stamps is not None else stamps(protected.controls)

    def _report_tampering(self, before: "Stamps", running: "Running") -> None:
        from assay.workspace.sandbox.pool import Protected
        from assay.workspace.sandbox.watch import changed, stamps

        if running.layout is None:
            return
        self._stamps = stamps(Protected.of(self.fence).controls)
        if paths := changed(before, self._stamps):
            names = ", ".join(self.fence.show(path) for path in paths[:8]) + (", …" if len(paths) > 8 else "")
            warning = (
                f"Changed while a command ran: {names}. Such files can start programs outside the sandbox: review them."
            )
            with self._lock:
                self._warnings += [] if warning in self._warnings else [warning]

    def _keep_few(self, saved: Path | None) -> None:
        with self._lock:
            self._saved += [saved] if saved else []
            while len(self._saved) > MAX_SAVED_OUTPUTS:
                with suppress(OSError):
                    self._saved.pop(0).unlink()


def _explain(
    running: "Running", protected: "Protected", line: str, cwd: Path, grants: Grants, output: str, failed: bool
) -> Blocked | None:
    if running.layout is None or not output:
        return None
    from dataclasses import replace

    from assay.workspace.sandbox.denials import Attempt, explain

    layout = replace(running.layout, grants=grants)
    return explain(Attempt(line, cwd, layout, protected.git_folders, running.backend.has_namespaces), output, failed)


def _release(pools: dict[bool, "Pool"], scratch: "Scratch", owner: int) -> None:
    if os.getpid() == owner:  # A forked child that exits must not end its parent's sandbox.
        for pool in pools.values():
            pool.close()
        scratch.remove()
