"""Running commands for a project: in its sandbox, unattended, bounded in time and in output."""

import asyncio
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from assay.errors import AssayError, ToolError
from assay.workspace.fence import Fence
from assay.workspace.network.gate import Approver, Gate
from assay.workspace.network.hosts import EVERY_HOST
from assay.workspace.sandbox.grants import Grants
from assay.workspace.sandbox.jobs import Jobs
from assay.workspace.sandbox.outcomes import CHOICE, OFF, Backend, Blocked, Completed, Limits, SandboxUnavailable

if TYPE_CHECKING:
    from assay.workspace.sandbox.runner import Runner
    from assay.workspace.sandbox.scratch import Scratch

__all__ = ["Backend", "Blocked", "Completed", "Limits", "SandboxUnavailable", "Shell"]

# Which hosts a command may dial: those that rules have `allowed`, or also others, if the user agrees when it does.
# A command that `needs` the network tries it even if nobody can be asked, so that the rule it lacks can be named.
Hosts: TypeAlias = Literal["allowed", "ask", "needs"]

DEFAULT_LIMIT = 200_000
# Starting takes the interpreter's lock for a while, so the first model request gets a head start.
_WARM_AFTER_SECONDS = 0.15
_LAUNCH_SECONDS = 0.1

_once: ContextVar[tuple[tuple["Shell", str], ...]] = ContextVar("granted_once", default=())
_approver: ContextVar[Approver | None] = ContextVar("approver", default=None)
_read_only: ContextVar[tuple["Shell", ...]] = ContextVar("read_only", default=())


@dataclass
class _Standing:
    """The grants for every command. A runner holds this and not its shell, which can then be collected and closed."""

    grants: Grants

    def get(self, more: Sequence[str] = ()) -> Grants:
        grants = self.grants
        for rule in more:
            grants = grants.adding(rule)
        return grants


class Shell:
    """Constructing one costs nothing. It may be used from any thread or event loop, and by many commands at once."""

    def __init__(self, fence: Fence, grants: Grants, sandbox: bool = True, limits: Limits | None = None) -> None:
        self.fence = fence
        self.sandbox = sandbox
        self.jobs = Jobs()
        self._limits = limits or Limits()
        self._standing = _Standing(grants)
        self._lock = threading.RLock()
        self._scratch: Scratch | None = None
        # By whether they confine: a user with no working backend may turn `sandbox` off midway.
        self._runners: dict[bool, Runner] = {}
        self._warming: threading.Timer | None = None
        self._open_fence()

    @property
    def grants(self) -> Grants:
        """What holds for a command that this task runs now."""
        grants = self._standing.get(self._rules_once())
        if self in _read_only.get():
            return replace(grants, read_only=True, git=False)
        return grants

    def grant(self, rule: str) -> None:
        self._standing.grants = self._standing.grants.adding(rule)
        self._open_fence()
        self._forward_ports()

    def deny(self, denied: Grants) -> None:
        """Keep closed the hosts and ports that `denied` names, whatever is granted."""
        self._standing.grants = self._standing.grants.less(denied)
        self._forward_ports()

    def is_served(self, port: int) -> bool:
        """Whether the host's `port` leads into the sandbox now."""
        return any(runner.pool.is_served(port) for runner in list(self._runners.values()))

    @contextmanager
    def asking(self, approver: Approver) -> Iterator[None]:
        """Send to `approver` the questions about hosts that this task's commands raise in the block."""
        token = _approver.set(approver)
        try:
            yield
        finally:
            _approver.reset(token)

    def new_gate(self, may_ask: bool = True) -> Gate:
        """A gate for one command or fetch of this task. It follows later grants, as a job may outlast them."""
        return Gate(partial(self._standing.get, self._rules_once()), _approver.get() if may_ask else None)

    @contextmanager
    def granted(self, rule: str) -> Iterator[None]:
        """Allow `rule` to the commands that this task runs in the block, and to no others."""
        self.fence.git_open = self.grants.adding(rule).git
        token = _once.set((*_once.get(), (self, rule)))
        try:
            yield
        finally:
            _once.reset(token)
            self.fence.git_open = self.grants.git

    @contextmanager
    def read_only(self) -> Iterator[None]:
        """Keep the project, `.git` and added folders read-only for the commands that this task runs in the block."""
        if not self.sandbox:
            raise ToolError("without a sandbox, a command cannot be kept from changing files. Use the reading tools.")
        token = _read_only.set((*_read_only.get(), self))
        try:
            yield
        finally:
            _read_only.reset(token)

    @property
    def temp(self) -> Path:
        """The conversation's temp folder, by the same path inside the sandbox and out."""
        return self._own_scratch().temp

    @property
    def backend(self) -> Backend:
        """Starts the sandbox if need be, and raises SandboxUnavailable if none works."""
        return self._runner().backend(self._standing.grants) if self.sandbox else OFF

    @property
    def can_run_apart(self) -> bool:
        """Whether the commands of a `twin` can neither meet this shell's, nor miss a server that these reach."""
        grants = self.grants
        leads_out = grants.network or grants.hosts or grants.ports or grants.served or grants.sockets or grants.dirs
        has_jobs = any(job.is_running for job in self.jobs)
        return self.sandbox and not (leads_out or has_jobs or self.fence.extra_dirs) and self.backend.has_namespaces

    def twin(self) -> "Shell":
        """A shell with the same grants, and with a loopback and temporary folders of its own. The caller closes it."""
        return Shell(self.fence, self.grants, self.sandbox, self._limits)

    def require(self) -> None:
        """Raise SandboxUnavailable if no backend works, without holding up a start where one is all but sure to.

        Should the probe then fail after all, every command is refused.
        """
        if self.sandbox and sys.platform == "linux" and not os.environ.get(CHOICE):
            from assay.workspace.sandbox.inside import landlock

            if landlock.version() >= landlock.MOVES:
                self.warm()
                return
        _ = self.backend

    def warm(self, delay: float = _WARM_AFTER_SECONDS) -> None:
        """Start the sandbox in the background. A failure waits for whoever first needs it."""

        def start() -> None:
            with suppress(AssayError, OSError):
                with self._lock:
                    if not self._warming:  # Closed meanwhile.
                        return
                    runner = self._runner()
                runner.backend(self._standing.grants)

        if self.sandbox and not self._warming:
            self._warming = threading.Timer(delay, start)
            self._warming.daemon = True
            self._warming.start()

    async def launch(self) -> None:
        """For a caller with work to do before its command: return once the sandbox's process can start by itself.

        Work that began sooner would hold the interpreter's lock, and the launch would wait for it.
        """
        if self.sandbox and not self._runners:
            with suppress(AssayError, OSError):
                launched = self._runner().pool.launched
                if self._warming:
                    self._warming.cancel()
                self._warming = None
                self.warm(0)
                await asyncio.to_thread(launched.wait, _LAUNCH_SECONDS)

    def take_warnings(self) -> list[str]:
        """What the user must be told: changes to hooks, config or settings that were seen and not prevented."""
        return [warning for runner in list(self._runners.values()) for warning in runner.take_warnings()]

    async def run(
        self,
        command: str | Sequence[str],
        *,
        cwd: str | os.PathLike[str] | None = None,
        timeout: float | None = 60,
        env: Mapping[str, str] | None = None,
        on_output: Callable[[bytes], None] | None = None,
        limit: int = DEFAULT_LIMIT,
        hosts: Hosts = "allowed",
    ) -> Completed:
        """Run a shell line, or a program and its arguments. `env` is added; `limit` bounds the output's characters."""
        from assay.workspace.sandbox.runner import Request

        if not command or any("\0" in word for word in ([command] if isinstance(command, str) else command)):
            raise ToolError("a command cannot be empty or hold a NUL character. Correct it.")
        folder, grants = self.fence.root / (cwd or ""), self.grants
        lasting = not self.sandbox or not self._rules_once()
        gate, online = self._way_out(grants, hosts)
        try:
            request = Request(
                command, folder, timeout, env or {}, on_output, limit, grants, lasting, gate, online, hosts == "needs"
            )
            return await self._runner().run(request)
        except OSError as error:
            raise ToolError(f"the command could not be started ({error}). Fix that and run it again.") from error

    def close(self) -> None:
        """End every process that was started, and remove the temp folder. A later command starts afresh."""
        with self._lock:
            self._warming = None
            if self._scratch:
                self._release()
                self._scratch, self._runners = None, {}

    def _rules_once(self) -> list[str]:
        return [rule for shell, rule in _once.get() if shell is self]

    def _way_out(self, grants: Grants, hosts: Hosts) -> tuple[Gate | None, bool]:
        """The gate of a command's proxy, if it is to have one, and whether its package managers should go online."""
        if not self.sandbox or grants.shares_network:
            return None, True
        if EVERY_HOST in grants.denied_hosts:
            return None, bool(grants.ports)
        has_hosts = grants.network or bool(grants.hosts)
        approver = _approver.get()
        would_ask = hosts == "needs" or (hosts == "ask" and approver is not None and approver.attended)
        gate = self.new_gate(may_ask=hosts != "allowed") if has_hosts or hosts != "allowed" else None
        return gate, has_hosts or would_ask or bool(grants.ports)  # An open port may lead to a registry.

    def _forward_ports(self) -> None:
        for runner in list(self._runners.values()):
            runner.pool.forward_ports()

    def _open_fence(self) -> None:
        self.fence.git_open = self._standing.grants.git
        for folder in self._standing.grants.dirs:
            self.fence.add_dir(folder)

    def _own_scratch(self) -> "Scratch":
        from assay.workspace.sandbox.scratch import Scratch

        with self._lock:
            if self._scratch is None:
                self._scratch = Scratch(self.fence.root)
                self._release = weakref.finalize(self, _release, self._runners, self._scratch, os.getpid())
                self.fence.allow_reading(self._scratch.temp)
            return self._scratch

    def _runner(self) -> "Runner":
        from assay.workspace.sandbox.runner import Runner

        with self._lock:
            if self.sandbox not in self._runners:
                self._runners[self.sandbox] = Runner(
                    self.fence, self._own_scratch(), self.sandbox, self._standing.get, self.jobs, self._limits
                )
            return self._runners[self.sandbox]


def _release(runners: dict[bool, "Runner"], scratch: "Scratch", owner: int) -> None:
    if os.getpid() == owner:  # A forked child that exits must not end its parent's sandbox.
        for runner in runners.values():
            runner.pool.close()
        scratch.remove()
