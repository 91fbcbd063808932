"""All that surrounds one command: its sandbox, variables and caches before, and what to tell about it after."""

import asyncio
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from assay.workspace.fence import Fence
from assay.workspace.network.gate import Gate
from assay.workspace.sandbox.denials import Attempt, explain
from assay.workspace.sandbox.environment import (
    command_environment,
    is_allowed,
    lfs_variables,
    proxy_variables,
    without_proxies,
)
from assay.workspace.sandbox.grants import Grants
from assay.workspace.sandbox.jobs import Job, Jobs
from assay.workspace.sandbox.outcomes import Backend, Completed, Limits
from assay.workspace.sandbox.output import Capture
from assay.workspace.sandbox.pool import Pool, Sandbox
from assay.workspace.sandbox.process import Exit, python_command
from assay.workspace.sandbox.protected import ProtectedPaths, Watcher
from assay.workspace.sandbox.scratch import Scratch

# Linux refuses a single argument of 128 KiB, so a longer command goes through a file.
_MAX_INLINE_BYTES = 100_000
_SEED_SECONDS = 60
_MAX_NOTED = 3
_OUT_OF_MEMORY = re.compile(r"(?i)MemoryError|out of memory|cannot allocate|allocation (of .* )?failed|bad_alloc")


@dataclass(frozen=True)
class Request:
    """One command, as `Shell.run` was given it."""

    command: str | Sequence[str]
    cwd: Path
    timeout: float | None
    env: Mapping[str, str]
    on_output: Callable[[bytes], None] | None
    limit: int
    grants: Grants
    # False where `grants` hold for this command alone.
    lasting: bool
    # Set if the command is to have the proxy.
    gate: Gate | None
    # Whether package managers should try the network, or keep to their caches.
    online: bool
    # An installer that dials `localhost` means a registry on the host, so that goes through the proxy too.
    installs: bool

    @property
    def line(self) -> str:
        return self.command if isinstance(self.command, str) else " ".join(self.command)


class Runner:
    def __init__(
        self, fence: Fence, scratch: Scratch, confined: bool, standing: Callable[[], Grants], jobs: Jobs, limits: Limits
    ) -> None:
        self._fence = fence
        self._scratch = scratch
        self._confined = confined
        self._jobs = jobs
        self._limits = limits
        self.pool = Pool(fence, scratch, confined, standing)
        self._watcher = Watcher(fence)
        # Whether a job may have run since the protected files were last looked at.
        self._had_jobs = False
        self._told: set[object] = set()
        self._variables: tuple[object, dict[str, str]] = None, {}

    def backend(self, grants: Grants) -> Backend:
        if self.pool.backend is None:
            self.pool.give_back(self.pool.take(grants, ProtectedPaths.of(self._fence)))
        assert self.pool.backend
        return self.pool.backend

    def take_warnings(self) -> list[str]:
        had_jobs, self._had_jobs = self._had_jobs, any(job.is_running for job in self._jobs)
        return self._watcher.take_warnings(self._confined and had_jobs)

    async def run(self, request: Request) -> Completed:
        protected, grants = ProtectedPaths.of(self._fence), request.grants
        sandbox = self.pool.take_ready(grants, protected) or await self._start(grants, protected, request.lasting)
        with ExitStack() as held:
            held.callback(self.pool.give_back, sandbox)
            self.pool.forward_ports()
            variables = self._environment(request) | {"PWD": str(request.cwd)}
            closed = sandbox.closed(protected.git_folders)
            variables |= lfs_variables(closed, self._scratch, variables)
            await self._seed_caches(sandbox, request.line, request.cwd, variables | dict(request.env))
            # A job takes the proxy over. Otherwise it is given back with the command.
            proxy = held.enter_context(ExitStack())
            if request.gate:
                port = proxy.enter_context(sandbox.proxy(request.gate))
                variables = without_proxies(variables) | proxy_variables(port, request.installs)
            git_is_open = len(closed) < len(protected.git_folders)
            with self._watcher.over(protected, self._had_jobs, git_is_open) if self._confined else nullcontext():
                done, ending = await self._execute(request, sandbox, variables | dict(request.env))
            done = self._explained(done, request, sandbox, protected)
            done = self._with_notes_on_jobs(done, request, sandbox)
            if ending.remains is None:
                return done
            if not request.lasting and not self.pool.is_current(sandbox):
                ending.remains.close()
                return done.noting("Its background jobs ended with it, since it was allowed only once.")
            job = self._jobs.add(request.line, ending.report, ending.remains, self._scratch.new_log("job"))
            if request.gate:
                job.take_refusals = request.gate.take_refusals
            self._follow(job, sandbox, done.output, proxy.pop_all())
            return replace(done, job=job.number)

    async def _execute(self, request: Request, sandbox: Sandbox, variables: dict[str, str]) -> tuple[Completed, Exit]:
        argv = self._shell_argv(request.command) if isinstance(request.command, str) else request.command
        capture, gate = Capture(self._scratch.new_log("output")), request.gate

        def feed(data: bytes) -> None:
            capture.feed(data)
            if request.on_output:
                request.on_output(data)

        started = time.monotonic()
        try:
            ending = await sandbox.process.execute(
                argv, request.cwd, variables, request.timeout, feed, self._limits, gate
            )
            done = Completed(
                ending.exit_code, ending.timed_out, time.monotonic() - started, capture.text(request.limit)
            )
        finally:
            capture.close()
            if gate:
                gate.stop_asking()
        if capture.saved:
            self._scratch.keep(capture.saved)
        if ending.report.passed_limit:
            done = done.noting(self._limits.explain(ending.report.passed_limit))
        elif self._limits.memory_mb and done.exit_code and _OUT_OF_MEMORY.search(done.output[-2000:]):
            done = done.noting(f"The setting command_memory limits a command to {self._limits.memory_mb:,} MB.")
        return done, ending

    def _explained(self, done: Completed, request: Request, sandbox: Sandbox, protected: ProtectedPaths) -> Completed:
        """What the proxy refused is known. All else that the sandbox stopped has to be read from the output."""
        failed = done.exit_code != 0 or done.timed_out
        causes = request.gate.take_refusals() if request.gate else []
        if sandbox.layout:
            layout = replace(sandbox.layout, grants=request.grants)
            attempt = Attempt(
                request.line,
                request.cwd,
                layout,
                protected.git_folders,
                sandbox.backend.has_namespaces,
                bool(sandbox.closed(protected.git_folders)),
                protected.git_elsewhere,
            )
            blocked = explain(attempt, done.output, failed)
            if blocked and not (causes and blocked.is_about_network):
                causes.append(blocked)
        if failed and causes:
            causes.sort(key=lambda cause: not cause.rule)
            done = replace(done, blocked=causes.pop(0))
        return replace(done, notes=(*done.notes, *(cause.explanation for cause in causes[:_MAX_NOTED])))

    def _with_notes_on_jobs(self, done: Completed, request: Request, sandbox: Sandbox) -> Completed:
        """Each of these is said once."""
        if self.pool.is_current(sandbox):
            for job in self.pool.jobs_outside(sandbox):
                if job.is_known and job not in self._told:
                    self._told.add(job)
                    done = done.noting(
                        f"Job {job.number} runs on in another sandbox. Its ports still answer, "
                        "but kill does not reach it: stop it with the jobs tool."
                    )
        if not sandbox.loopback or request.grants.read_only:
            return done
        for port in sorted(request.grants.served - self._told):
            if not self.pool.is_served(port):
                self._told.add(port)
                done = done.noting(f"Port {port} is in use on the host, so serve({port}) cannot publish it.")
        return done

    def _follow(self, job: Job, sandbox: Sandbox, printed: str, proxy: ExitStack) -> None:
        def on_change() -> None:
            self.pool.forward_ports()
            self._jobs.announce(job)

        def on_end() -> None:
            proxy.close()
            self.pool.drop_job(sandbox, job)

        self._had_jobs = True
        job.has_own_loopback = sandbox.loopback is not None
        self.pool.add_job(sandbox, job)
        job.follow(printed, self._limits, on_change, on_end)
        on_change()

    async def _start(self, grants: Grants, protected: ProtectedPaths, lasting: bool) -> Sandbox:
        def give_back(finished: asyncio.Future[Sandbox]) -> None:
            if not finished.cancelled() and not finished.exception():
                self.pool.give_back(finished.result())

        starting = asyncio.ensure_future(asyncio.to_thread(self.pool.take, grants, protected, lasting))
        try:
            return await asyncio.shield(starting)
        except asyncio.CancelledError:
            starting.add_done_callback(give_back)
            raise

    def _environment(self, request: Request) -> dict[str, str]:
        """Working it out costs as much as a small command, so the last answer is kept."""
        grants = request.grants
        key = grants, request.online, os.environb.copy()
        if self._variables[0] != key:
            user = command_environment(grants.variables, self._confined)
            own = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(self._scratch.temp))
            if self.pool.caches and sys.platform == "darwin":
                # The git and make in /usr/bin cache here where the real ones are, and the user's own trust that cache.
                own["xcrun_db"] = str(self._scratch.temp / "xcrun_db")
            if self.pool.caches:
                own |= self.pool.caches.variables(user, grants, request.online)
            if self._confined and "npm_config_userconfig" not in map(str.lower, user):
                own["npm_config_userconfig"] = str(self._scratch.npmrc)
            allowed = {name: user[name] for name in own if name in user and is_allowed(name, grants.variables)}
            self._variables = key, user | own | allowed
        return self._variables[1]

    def _shell_argv(self, command: str) -> list[str]:
        shell = _bash(os.environ.get("PATH", ""))
        try:
            script = os.fsencode(command)
        except UnicodeEncodeError:
            script = command.encode(errors="replace")
        if len(script) <= _MAX_INLINE_BYTES:
            return [shell, "-c", "--", os.fsdecode(script)]
        path = self._scratch.temp / f"command-{os.urandom(6).hex()}.sh"
        with path.open("xb") as file:
            file.write(script)
        self._scratch.keep(path)
        return [shell, str(path)]

    async def _seed_caches(self, sandbox: Sandbox, line: str, cwd: Path, env: dict[str, str]) -> None:
        if (caches := self.pool.caches) is None:
            return
        for seed, stamp in caches.due(line, cwd):
            argv = [*python_command("seeding"), *caches.seeding_arguments(seed)]
            ending = await sandbox.process.execute(argv, cwd, env, _SEED_SECONDS, lambda _: None, Limits())
            if ending.remains:
                ending.remains.close()
            if ending.exit_code == 0:
                caches.mark_seeded(seed, stamp)


@cache
def _bash(search_path: str) -> str:
    """The user's PATH comes first, because /bin/bash on macOS is version 3.2."""
    folders = [folder for folder in search_path.split(os.pathsep) if os.path.isabs(folder)]
    return shutil.which("bash", path=os.pathsep.join([*folders, "/bin"])) or "/bin/sh"
