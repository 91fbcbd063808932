"""Where a project's git data lies, and which parts of it make git run programs."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

MAX_NESTED = 64

_CONTROLS = ("hooks", "config", "config.worktree", "commondir", "gitdir")


@dataclass(frozen=True)
class Repository:
    # The `.git` folder or file of the project, or of the repository that the project is part of.
    marker: Path
    # What a commit writes to. A worktree has its own folder and a common one.
    folders: tuple[Path, ...]

    @staticmethod
    def around(root: Path) -> "Repository":
        for folder in (root, *root.parents):
            marker = folder / ".git"
            if os.path.isdir(marker):
                return Repository(marker, () if marker.is_symlink() else (marker,))
            if os.path.isfile(marker):
                return Repository(marker, _linked_folders(marker))
        return Repository(root / ".git", ())

    def controls(self) -> list[Path]:
        """Hooks, configuration and the pointers that lead git to them, whether or not they exist."""
        found = [] if self.folders[:1] == (self.marker,) else [self.marker]
        queue = list(self.folders)
        for folder in islice(queue, MAX_NESTED):
            found += [folder / name for name in _CONTROLS]
            queue += _git_folders_in(folder / "modules") + _git_folders_in(folder / "worktrees")
        return list(dict.fromkeys(found))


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
        if file.is_file():
            with file.open("rb") as stream:
                match = re.search(pattern, os.fsdecode(stream.read(65536)))
            return Path(os.path.realpath(base / match[1].strip())) if match else None
    return None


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
