"""Where a project's git data lies, and which parts of it make git run programs."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

from assay.errors import AssayError
from assay.places import user_folder

MAX_NESTED = 64
MAX_CONFIG_BYTES = 1024 * 1024

_CONTROLS = ("hooks", "config", "config.worktree", "commondir", "gitdir")
# What an installed hook of these tools goes on to run is written here.
_HOOK_MANAGERS = (".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml", "lefthook-local.yml")
# What `git init`, `git clone` and `git submodule` write, by section. None of it names a program.
_PLAIN_SETTINGS = {
    "core": "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks worktree",
    "remote": "url fetch tagopt promisor partialclonefilter",
    "branch": "remote merge",
    "submodule": "url active",
    "user": "name email",
    "extensions": "objectformat refstorage",
    "lfs": "repositoryformatversion",
}


@dataclass(frozen=True)
class GitLayout:
    """Found from the files alone, without running git."""

    # The `.git` folder or file of the project, or of the repository that the project is part of.
    marker: Path
    # What a commit writes to. A worktree has its own folder and a common one.
    folders: tuple[Path, ...]
    # Where the marker leads, if nothing there points back. The `git` permission does not open such a folder.
    elsewhere: Path | None = None

    @staticmethod
    def around(root: Path) -> "GitLayout":
        for folder in (root, *root.parents):
            marker = folder / ".git"
            if os.path.isdir(marker) and not marker.is_symlink():
                return GitLayout(marker, (marker,))
            if os.path.isfile(marker) and (folders := _linked_folders(marker)):
                return GitLayout(marker, folders)
            if os.path.exists(marker):
                return GitLayout(marker, (), _git_folder_of(marker))
        return GitLayout(root / ".git", ())

    def controls(self, is_writable: Callable[[Path], bool]) -> tuple[list[Path], list[Path]]:
        """Hooks, configuration and the pointers that lead git to them, whether or not they exist.

        The first list is to be kept read-only. The second can only be watched, because git itself must be able to
        check those files out, or to remove a worktree that lies where commands write.
        """
        closed = [] if self.folders[:1] == (self.marker,) else [self.marker]
        watched = list(self._in_the_working_tree())
        queue = [*self.folders, *filter(None, [self.elsewhere])]
        for folder in islice(queue, MAX_NESTED):
            closed += _controls_in(folder)
            for module in _git_folders_in(folder / "modules"):
                queue.append(module)
                if checkout := _follow(module / "config", r"worktree = (.+)", module):
                    closed.append(checkout / ".git")
            for tree in _git_folders_in(folder / "worktrees"):
                pointer = _follow(tree / "gitdir", r"(.+)", tree)
                if tree not in self.folders and pointer and (is_writable(pointer) or not os.path.exists(pointer)):
                    watched += _controls_in(tree)
                else:
                    queue.append(tree)
        return [path for path in dict.fromkeys(closed) if path not in self.folders], watched

    def _in_the_working_tree(self) -> tuple[Path, ...]:
        if not (common := self.folders[-1] if self.folders else self.elsewhere):
            return ()
        top = self.marker.parent
        found: tuple[Path, ...] = ()
        with suppress(OSError):
            found = _named_in_config(top, common, os.stat(common / "config").st_ctime_ns)
        if found or os.path.exists(common / "hooks/pre-commit") or os.path.exists(common / "hooks/pre-push"):
            return (*found, *(top / name for name in _HOOK_MANAGERS))
        return ()


def risky_files(marker: Path) -> list[Path]:
    """The hooks, and the configuration that may name a program, of the repository with this `.git` folder or file."""
    found = []
    if own := _git_folder_of(marker):
        for folder in dict.fromkeys([own, _follow(own / "commondir", r"(.+)", own) or own]):
            with suppress(OSError):
                found += [path for path in (folder / "hooks").iterdir() if path.suffix != ".sample"]
            configs = (folder / "config", folder / "config.worktree")
            found += [path for path in configs if os.path.lexists(path) and not _is_plain_config(path)]
    return found


def is_routine(path: Path) -> bool:
    """Whether one of git's controls is as git itself writes it, in a new repository, submodule or worktree."""
    if path.name == ".git":
        return os.path.isfile(path) and not risky_files(path)
    if path.name == "commondir":
        return path.parent.parent.name == "worktrees" and _follow(path, r"(.+)", path.parent) == path.parents[2]
    is_in_git_folder = os.path.exists(path.parent / "HEAD")
    return is_in_git_folder and (path.name == "gitdir" or (path.name == "config" and _is_plain_config(path)))


@lru_cache(maxsize=MAX_NESTED)
def _controls_in(git_folder: Path) -> tuple[Path, ...]:
    """Needed before every command, and building a path costs more than looking at the file."""
    return tuple(git_folder / name for name in _CONTROLS)


def _is_plain_config(path: Path) -> bool:
    """Any line that is not known to be harmless counts against it."""
    text, allowed = _head(path), ""
    for line in filter(None, map(str.strip, text.split("\n"))):
        if section := re.fullmatch(r'\[(\w+)( "[^"\\]*")?\]', line):
            allowed = _PLAIN_SETTINGS.get(section[1].lower(), "")
        elif (
            not (setting := re.fullmatch(r"(\w+) = ([^\\]*)", line))
            or "::" in setting[2]
            or setting[1].lower() not in allowed.split()
        ):
            return False
    return text != "" and os.path.getsize(path) <= MAX_CONFIG_BYTES


@lru_cache(maxsize=16)
def _named_in_config(top: Path, common: Path, _config_time: int) -> tuple[Path, ...]:
    """The hook folder, file monitor and included files that git's configuration names."""
    files = (common / "config", Path.home() / ".gitconfig", user_folder("XDG_CONFIG_HOME", ".config") / "git/config")
    if not any(re.search(r"(?i)hookspath|fsmonitor|\[include", _head(file)) for file in files):
        return ()
    from assay.workspace.snapshots.git import Repository

    try:
        words = Repository(str(top), str(top), str(top)).run("config", "--list", "--show-origin", "-z").split(b"\0")
    except AssayError:
        return ()
    found = []
    for origin, entry in zip(map(os.fsdecode, words[::2]), map(os.fsdecode, words[1::2]), strict=False):
        key, _, value = entry.partition("\n")
        if not origin.startswith("file:") or not value:
            continue
        if key in ("core.hookspath", "core.fsmonitor"):
            path = top / os.path.expanduser(value)
            found.append(path.parent if path.name == "_" else path)  # Husky's hooks call those one folder up.
        elif re.fullmatch(r"include(if\..*)?\.path", key):
            found.append((top / origin.removeprefix("file:")).parent / os.path.expanduser(value))
    return tuple(path for path in (Path(os.path.normpath(path)) for path in found) if not top.is_relative_to(path))


def _git_folder_of(marker: Path) -> Path | None:
    if os.path.isdir(marker):
        return Path(os.path.realpath(marker))
    return _follow(marker, r"gitdir: (.+)", marker.parent)


def _linked_folders(marker: Path) -> tuple[Path, ...]:
    """Follow a `.git` file, but only to a folder that points back: a command may have written the file."""
    own = _follow(marker, r"gitdir: (.+)", marker.parent)
    if own is None or own.is_relative_to(marker.parent) or not os.path.isfile(own / "HEAD"):
        return ()
    if _follow(own / "gitdir", r"(.+)", own) == marker:
        return (own, own.parent.parent) if own.parent.name == "worktrees" else (own,)
    return (own,) if _follow(own / "config", r"worktree = (.+)", own) == marker.parent else ()


def _follow(file: Path, pattern: str, base: Path) -> Path | None:
    with suppress(OSError, ValueError):
        if match := re.search(pattern, _head(file)):
            return Path(os.path.realpath(base / match[1].strip()))
    return None


def _head(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                return os.fsdecode(stream.read(MAX_CONFIG_BYTES))
    return ""


def _git_folders_in(parent: Path, depth: int = 4) -> list[Path]:
    """A submodule's name may have slashes in it, so its folder may lie some levels down."""
    found = []
    with suppress(OSError), os.scandir(parent) as entries:
        for entry in islice(entries, MAX_NESTED):
            if entry.is_dir(follow_symlinks=False):
                path = Path(entry.path)
                if os.path.exists(path / "HEAD"):
                    found.append(path)
                elif depth:
                    found += _git_folders_in(path, depth - 1)
    return sorted(found)
