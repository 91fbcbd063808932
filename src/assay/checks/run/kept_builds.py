"""Carry build folders from one copy to the next, also between conversations, so that only what differs is compiled.

A build folder names its sources by their full paths, so these copies are all made in one place. Each is still made
afresh: it takes over only the build folders, and the times of the files that are the same.
"""

import fcntl
import filecmp
import hashlib
import os
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from assay import places
from assay.checks.run.copies import make_copy
from assay.checks.run.execute import Site
from assay.toolchains.native import BuildSystem
from assay.toolchains.registry import toolchains
from assay.workspace.sandbox.caches import caches_folder
from assay.workspace.sandbox.scratch import remove_tree
from assay.workspace.workspace import Workspace


@contextmanager
def place_for_builds(root: Path, name: str) -> Iterator[Path | None]:
    """The place of that name for one copy at a time. None if it is in use, or cannot be written."""
    caches = caches_folder(root)
    with ExitStack() as held:
        place: Path | None = None
        with suppress(OSError):
            places.private_dir(caches)
            lock = held.enter_context(open(caches.parent / f"{name}.lock", "w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            place = caches.resolve() / name
        yield place


def make_warm_copy(
    workspace: Workspace, tree: str, replaced: Mapping[str, bytes | None], home: Path, rebuild: Collection[str]
) -> Site:
    """A copy at `home`, with the builds of the last one there. The files in `rebuild` count as changed."""
    # Commands can write to `home`, but not to the folder above the caches.
    last, stamp = home.parent.parent / f"{home.name}.last", home.parent.parent / f"{home.name}.options"
    remove_tree(last)
    if home.is_symlink() or home.is_file():
        home.unlink()
    elif home.exists():
        home.rename(last)
    home.mkdir()
    try:
        site = make_copy(workspace, tree, replaced, home=home)
        old = last / site.base.relative_to(home)
        options = _options(site.base, _build_folders(workspace))
        if stamp.exists() and stamp.read_text() == options and _is_plain_folder(old):
            _take_over(workspace, old, site.base, set(workspace.snapshots.files(tree)).union(replaced) - set(rebuild))
        stamp.write_text(options)
    except BaseException:
        remove_tree(home)  # Half a copy has times that say nothing of its builds.
        raise
    finally:
        remove_tree(last)
    return site


def _systems() -> list[BuildSystem]:
    return [chain for chain in toolchains() if isinstance(chain, BuildSystem)]


def _build_folders(workspace: Workspace) -> list[str]:
    """Those of the project itself."""
    root, left_out = workspace.root, sorted(workspace.snapshots.left_out)
    patterns = [depth + system.build_marker for system in _systems() for depth in ("", "*/")]
    marks = (mark for path in left_out for pattern in patterns for mark in (root / path).glob(pattern))
    return sorted(str(mark.parent.relative_to(root)) for mark in marks)


def _options(base: Path, folders: Collection[str]) -> str:
    """A digest of what a fresh copy is given of the user's build folders."""
    files = sorted(path for folder in folders for path in (base / folder).rglob("*") if path.is_file())
    digest = hashlib.sha256()
    for path in files:
        digest.update(os.fsencode(path) + b"\0" + path.read_bytes())
    return digest.hexdigest()


def _take_over(workspace: Workspace, old: Path, new: Path, files: Collection[str]) -> None:
    for folder in _build_folders(workspace):
        if _is_plain_folder(old / folder) and _is_plain_folder(new / folder):
            remove_tree(new / folder)
            (old / folder).rename(new / folder)
    # The build scripts always count as changed, so that one which lists a folder sees the files that came or went.
    scripts = {name for system in _systems() for name in system.markers}
    for path in files:
        with suppress(OSError):
            was, now = os.lstat(old / path), os.lstat(new / path)
            is_plain = stat.S_ISREG(was.st_mode) and was.st_mode == now.st_mode
            if is_plain and os.path.basename(path) not in scripts and filecmp.cmp(old / path, new / path, False):
                os.utime(new / path, ns=(was.st_atime_ns, was.st_mtime_ns))


def _is_plain_folder(folder: Path) -> bool:
    return folder.is_dir() and folder.resolve() == folder
