"""Which paths the file tools may touch, and how to open them so that the answer stays true.

`resolve` follows every symlink and judges the real path. `folder` and `open` then reach that path one step at a time
and follow none, so a path that was swapped for a link in between fails instead of leading outside.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from assay import places
from assay.errors import ToolError
from assay.spelling import as_stored

SETTINGS_NAMES = ("assay.toml", ".mcp.json", ".assay")
MAX_PATH_CHARS = 4096

# What in a git folder makes git run a program, or take its settings from somewhere else.
_GIT_CONTROLS = {"hooks", "config", "config.worktree", "commondir"}
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Passing through a folder needs no permission to list it, where the system has O_PATH.
_PASSAGE = _FOLDER | getattr(os, "O_PATH", 0)
_SPECIAL_KINDS = {stat.S_IFIFO: "a named pipe", stat.S_IFSOCK: "a socket", stat.S_IFDIR: "a folder"}

AnyPath = str | os.PathLike[str]


class GitClosedError(ToolError):
    """A write that the `git` permission would allow."""


class Fence:
    def __init__(self, root: AnyPath, extra_dirs: Iterable[AnyPath] = ()) -> None:
        self.root = _real(root)
        self.extra_dirs = [_real(folder) for folder in extra_dirs]
        self.git_open = False
        self._readable: list[Path] = []
        self._state = _real(places.state_dir())
        self._config = _real(places.config_dir())
        self._project_settings = [self.root / name for name in SETTINGS_NAMES]

    def add_dir(self, folder: AnyPath) -> None:
        """Open another folder for reading and writing."""
        if (real := _real(folder)) not in self.extra_dirs:
            self.extra_dirs.append(real)

    def allow_reading(self, folder: AnyPath) -> None:
        if (real := _real(folder)) not in self._readable:
            self._readable.append(real)

    def protected(self) -> list[Path]:
        """What is read-only although it lies inside. The paths need not exist."""
        return [folder / ".git" for folder in (self.root, *self.extra_dirs)] + self._settings()

    def resolve(self, path: AnyPath, write: bool = False) -> Path:
        """The real path, if it may be used. A relative path starts at the project's root."""
        given = os.fspath(path)
        if "\0" in given or len(given) > MAX_PATH_CHARS:
            raise ToolError(f"a path cannot hold a NUL or more than {MAX_PATH_CHARS:,} characters. Correct it.")
        named = self.root / (os.path.expanduser(given) if given.partition("/")[0] == "~" else given)
        try:
            named = as_stored(self.root, named)
            real = Path(os.path.realpath(named))
        except UnicodeError:
            raise ToolError(f"{given!r} is not a possible file name. Correct it.") from None
        except OSError as error:
            raise ToolError(f"{given} changed while it was looked up ({error.strerror}). Try again.") from None
        if not (self.holds(real) or (not write and any(real.is_relative_to(f) for f in self._readable))):
            leads = "" if real == named else f" (it resolves to {real})"
            raise ToolError(f"path is outside of allowed directory: {given}{leads}. {self._way_in(real)}")
        if write:
            self._refuse_protected(real)
        return real

    def holds(self, real: Path) -> bool:
        """Whether a real path lies in a writable folder. Assay's state stays out even if the project contains it."""
        folders = [folder for folder in (self.root, *self.extra_dirs) if real.is_relative_to(folder)]
        return any(folder.is_relative_to(self._state) or not _within(real, self._state) for folder in folders)

    def unreachable(self) -> list[Path]:
        """Folders that a search must not enter."""
        return [] if self.holds(self._state) else [self._state]

    def show(self, path: AnyPath) -> str:
        """A path as the model should name it: relative inside the project, absolute elsewhere."""
        full = self.root / path
        return str(full.relative_to(self.root) if full.is_relative_to(self.root) else full)

    def anchor(self, real: Path) -> Path:
        """The outermost allowed folder around a real path. Nothing inside the fence can move it."""
        around = [f for f in (self.root, *self.extra_dirs, *self._readable) if real.is_relative_to(f)]
        if not around:
            raise ToolError(f"path is outside of allowed directory: {real}. Use a path inside {self.root}.")
        return min(around, key=lambda folder: len(folder.parts))

    def _way_in(self, real: Path) -> str:
        from assay.toolchains.enclosing import top_of

        advice, top = f"Use a path inside {self.root}.", top_of(self.root)
        if real.is_relative_to(top):
            return f"{advice} To work on the whole project, the user can start Assay with -C {top}."
        return advice

    @contextmanager
    def folder(self, real: Path, create: bool = False) -> Iterator[int]:
        """A descriptor of a resolved folder. Raises OSError."""
        anchor = self.anchor(real)
        with descend(None, [str(anchor), *real.parts[len(anchor.parts) :]], create) as descriptor:
            yield descriptor

    def open(self, real: Path) -> BinaryIO:
        """Open a resolved regular file for reading. Raises OSError."""
        if real == self.anchor(real):
            raise IsADirectoryError(errno.EISDIR, "it is a folder, not a regular file")
        with self.folder(real.parent) as parent:
            return open_regular(parent, real.name)

    def _settings(self) -> list[Path]:
        folders = (self.root, *self.extra_dirs)
        own = [path for path in (self._config, self._state) if any(_within(path, folder) for folder in folders)]
        return self._project_settings + own

    def _refuse_protected(self, real: Path) -> None:
        shown = self.show(real)
        if any(_within(real, _real(path)) for path in self._settings()):
            raise ToolError(f"{shown} holds Assay's settings and is read-only. Ask the user to change it.")
        inner = self._inside_git(real)
        if inner is None:
            return
        controls = not inner or (inner[0] not in ("refs", "logs") and not _GIT_CONTROLS.isdisjoint(inner))
        if controls:
            raise ToolError(f"{shown} is read-only: git's hooks and config always are. Ask the user to change it.")
        if not self.git_open:
            raise GitClosedError(f"{shown} is read-only without the git permission, which --allow git gives.")

    def _inside_git(self, real: Path) -> list[str] | None:
        """The steps from a git folder down to this path, or None if it is in none."""
        steps = [part.casefold() for part in real.parts[len(self.anchor(real).parts) :]]
        if ".git" in steps:
            return steps[steps.index(".git") + 1 :]
        # Links and `gitdir:` files keep a repository's insides under other names.
        git = _git_folder(self.root)
        for name in _GIT_CONTROLS:
            if _within(real, _real(git / name)):
                return [name]
        return [part.casefold() for part in real.parts[len(git.parts) :]] if _within(real, git) else None


@contextmanager
def descend(start: int | None, steps: list[str], create: bool = False) -> Iterator[int]:
    """A descriptor of the folder that lies `steps` below `start`, reached without following a link."""
    opened: list[int] = []
    try:
        for remaining, step in zip(range(len(steps) - 1, -1, -1), steps, strict=True):
            parent = opened[-1] if opened else start
            if create and parent is not None:
                with suppress(FileExistsError):
                    os.mkdir(step, dir_fd=parent)
            opened.append(os.open(step, _PASSAGE if remaining else _FOLDER, dir_fd=parent))
            if len(opened) > 1:
                os.close(opened.pop(0))
        yield opened[-1]
    finally:
        for descriptor in opened:
            os.close(descriptor)


def open_regular(folder: int, name: str) -> BinaryIO:
    """Open a regular file in a folder. A link is not followed, and a pipe or a device is not waited for."""
    # Merely opening a device can act on it, so look first; and again afterwards, in case of a swap.
    _require_regular(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode)
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
    try:
        _require_regular(os.fstat(descriptor).st_mode)
    except OSError:
        os.close(descriptor)
        raise
    return open(descriptor, "rb")


def _require_regular(mode: int) -> None:
    if stat.S_ISLNK(mode):
        raise OSError(errno.ELOOP, "it is a symlink that loops or has just changed")
    if not stat.S_ISREG(mode):
        kind = _SPECIAL_KINDS.get(stat.S_IFMT(mode), "a device")
        raise OSError(errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL, f"it is {kind}, not a regular file")


def _git_folder(root: Path) -> Path:
    git = _real(root / ".git")
    with suppress(OSError), descend(None, [str(git.parent)]) as parent, open_regular(parent, git.name) as file:
        if (line := file.readline(MAX_PATH_CHARS)).startswith(b"gitdir:") and b"\0" not in line:
            return _real(root / os.fsdecode(line.removeprefix(b"gitdir:").strip()))
    return git


def _within(path: Path, folder: Path) -> bool:
    """Without regard to case, because on macOS `.GIT` is `.git`."""
    return f"{path}/".casefold().startswith(os.path.join(folder, "").casefold())


def _real(path: AnyPath) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))
