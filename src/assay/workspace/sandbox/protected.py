"""What must stay as it is inside a writable folder, and noticing the changes that a backend cannot prevent."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from assay import places
from assay.wording import listed
from assay.workspace.fence import SETTINGS_NAMES, Fence
from assay.workspace.sandbox.repository import GitLayout, is_routine
from assay.workspace.sandbox.scratch import PREFIX

MAX_WATCHED = 2000

_Stamps: TypeAlias = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class ProtectedPaths:
    git_folders: tuple[Path, ...] = ()
    # Assay's settings, and git's hooks and configuration, whether or not they exist.
    controls: tuple[Path, ...] = ()
    # What git runs or obeys, and yet must stay writable, such as a hook folder in the working tree.
    watched: tuple[Path, ...] = ()
    # The folder that the project's `.git` leads to, if the `git` permission does not open it.
    git_elsewhere: Path | None = None

    @staticmethod
    def of(fence: Fence) -> "ProtectedPaths":
        def is_writable(path: Path) -> bool:
            return fence.holds(path) or any(part.startswith(PREFIX) for part in path.parts)

        paths = fence.protected()
        repositories = list(dict.fromkeys(GitLayout.around(path.parent) for path in paths if path.name == ".git"))
        controls, watched = [path for path in paths if path.name != ".git" and not _is_state(path)], []
        for repository in repositories:
            closed, exposed = repository.controls(is_writable)
            controls += closed
            watched += exposed
        folders = tuple(folder for repository in repositories for folder in repository.folders)
        return ProtectedPaths(folders, tuple(controls), tuple(watched), repositories[0].elsewhere)


def changed_warning(names: Iterable[str]) -> str:
    advice = "Such files can start programs outside the sandbox, so review them."
    return f"Changed while a command ran: {listed(names)}. {advice}"


class Watcher:
    """Notices changes to protected files.

    While there may be background jobs, a change between commands counts too. Otherwise it was the user's doing.
    """

    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        self._last: _Stamps = {}
        self._warnings: dict[str, None] = {}

    def take_warnings(self, jobs: bool) -> list[str]:
        if jobs:
            self._compare(self._last)
        warnings, self._warnings = self._warnings, {}
        return list(warnings)

    @contextmanager
    def over(self, protected: ProtectedPaths, jobs: bool, git_is_open: bool) -> Iterator[None]:
        """Where `.git` can be written to, a command may also add controls that `protected` does not list."""
        before = self._last if jobs else _stamps(protected)
        try:
            yield
        finally:
            if git_is_open or _stamps(protected) != before:
                self._compare(before)
            else:
                self._last = before

    def _compare(self, before: _Stamps) -> None:
        self._last = now = _stamps(ProtectedPaths.of(self._fence))
        changed = {path for path, _ in before.items() ^ now.items()}
        if paths := sorted(path for path in changed if not _is_ordinary(Path(path), path in before, path in now)):
            self._warnings[changed_warning(map(self._fence.show, paths))] = None


def _is_ordinary(path: Path, was_there: bool, is_there: bool) -> bool:
    """Git makes and removes its own pointers and plain configuration with each repository and worktree."""
    if not is_there:
        return path.parent.parent.name == "worktrees" and not path.parent.exists()
    return not was_there and is_routine(path)


def _is_state(path: Path) -> bool:
    """Assay's state is hidden outright, and Assay itself changes it all the time."""
    return path.name not in SETTINGS_NAMES and path == places.state_dir().resolve()


def _stamps(protected: ProtectedPaths) -> _Stamps:
    """A stamp holds the file's change time, which no command can set back."""
    found: _Stamps = {}
    queue = [str(path) for path in (*protected.controls, *protected.watched)]
    for path in islice(queue, MAX_WATCHED):
        with suppress(OSError):
            if stat.S_ISLNK((status := os.lstat(path)).st_mode):
                found[path] = (status.st_ino, status.st_ctime_ns)
                status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                queue += [f"{path}/{name}" for name in os.listdir(path) if not name.endswith(".sample")]
            else:
                found[path] = (*found.get(path, ()), status.st_ino, status.st_size, status.st_ctime_ns)
    return found
