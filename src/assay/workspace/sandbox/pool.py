"""The sandbox of one conversation. It starts on first use, and again only when what it must enforce has changed."""

import os
import threading
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace

from assay.errors import UsageError
from assay.workspace.fence import Fence
from assay.workspace.grants import Grants
from assay.workspace.sandbox import backends
from assay.workspace.sandbox.caches import Caches, drop_idle_caches
from assay.workspace.sandbox.environment import command_environment
from assay.workspace.sandbox.layout import Layout, lay_out
from assay.workspace.sandbox.outcomes import OFF, Backend, SandboxUnavailable
from assay.workspace.sandbox.protected import Protected
from assay.workspace.sandbox.scratch import Scratch
from assay.workspace.sandbox.session import Launch, Session, StartError


@dataclass
class Running:
    session: Session
    backend: Backend
    layout: Layout | None
    key: Hashable
    users: int = 0
    had_jobs: bool = False


class Pool:
    def __init__(self, fence: Fence, scratch: Scratch, confined: bool) -> None:
        self._fence = fence
        self._scratch = scratch
        self.caches = Caches(fence.root, scratch.temp) if confined else None
        self.backend: Backend | None = None if confined else OFF
        self._unavailable: SandboxUnavailable | None = None
        self._current: Running | None = None
        self._open: list[Running] = []
        self._closed = False
        self._lock = threading.Lock()
        self._starting = threading.Lock()
        # Set when a restart has ended background jobs, until someone has been told.
        self.lost_jobs = False

    def take_ready(self, grants: Grants, protected: Protected) -> Running | None:
        """The running sandbox, if it still fits. This does not block."""
        key = self._key(grants, protected)
        with self._lock:
            if self._current and self._current.key == key and self._current.session.alive:
                self._current.users += 1
                return self._current
        return None

    def take(self, grants: Grants, protected: Protected, lasting: bool = True) -> Running:
        """A sandbox that fits. One that is not `lasting` ends when it is given back, and disturbs nothing."""
        with self._starting:
            if running := self.take_ready(grants, protected):
                return running
            running = self._start(grants, protected)
            with self._lock:
                running.users = 1
                self._open.append(running)
                if lasting:
                    self.lost_jobs |= self._current is not None and self._current.had_jobs
                    self._current = running
        self._close_idle()
        return running

    def give_back(self, running: Running) -> None:
        with self._lock:
            running.users -= 1
        self._close_idle()

    def close(self) -> None:
        with self._starting:
            self._closed = True
            with self._lock:
                ending, self._open, self._current = self._open, [], None
        for running in ending:
            running.session.close()

    def _close_idle(self) -> None:
        with self._lock:
            idle = [running for running in self._open if running is not self._current and not running.users]
            self._open = [running for running in self._open if running is self._current or running.users]
        for running in idle:
            running.session.close()

    def _start(self, grants: Grants, protected: Protected) -> Running:
        if self._closed:
            raise UsageError("This workspace was closed while a command was starting. Run the command again.")
        if self._unavailable:
            raise self._unavailable
        environment = command_environment((), confined=True)
        if self.caches is None:
            try:
                return Running(Session(Launch(), environment), OFF, None, None)
            except StartError as error:
                raise UsageError(f"Commands cannot be run: {error}. Check Assay's Python installation.") from error
        if self.backend is None:
            self.caches.prepare()
            threading.Thread(target=self._tidy, name="assay-tidy", daemon=True).start()
        folders = [self._fence.root, *self._fence.extra_dirs, self.caches.folder]
        inodes = _inodes(grants, protected)
        layout = lay_out(folders, protected.git_folders, protected.controls, grants, self._scratch)
        try:
            self.backend, session = backends.start(layout, environment, self.backend)
        except SandboxUnavailable as error:
            self._unavailable = None if self.backend else error
            raise
        return Running(session, self.backend, layout, self._key(grants, protected, inodes))

    def _tidy(self) -> None:
        self._scratch.sweep_abandoned()
        drop_idle_caches()

    def _key(self, grants: Grants, protected: Protected, inodes: Hashable = None) -> Hashable:
        if self.caches is None:
            return None
        # A mount, like a Landlock rule, sticks to a file and not to its name: once an editor saves over it, it is gone.
        if self.backend and not self.backend.has_namespaces:
            inodes = _inodes(grants, Protected())
            grants = replace(grants, ports=frozenset())
        folders = frozenset(self._fence.extra_dirs) | grants.dirs
        return replace(grants, variables=frozenset(), dirs=folders), inodes or _inodes(grants, protected)


def _inodes(grants: Grants, protected: Protected) -> Hashable:
    found = []
    for path in (*protected.controls, *protected.git_folders, *sorted(grants.sockets)):
        with suppress(OSError):
            found.append((path, os.stat(path).st_ino))
    return "inodes", tuple(found)
