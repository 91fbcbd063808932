"""Private toolchain caches. They last between conversations, and draw on what the user has already downloaded.

Each project has its own, so that one project's commands can poison neither another's builds nor the user's.
"""

import glob
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from assay import places
from assay.toolchains.registry import toolchains
from assay.toolchains.toolchain import PrivateCaches, Seed
from assay.workspace.sandbox.grants import Grants
from assay.workspace.sandbox.scratch import remove_tree

KEEP_DAYS = 30
_LAYOUT = "sandbox-v1"


def caches_folder(root: Path) -> Path:
    return places.cache_dir() / _LAYOUT / places.project_key(root) / "caches"


class Caches:
    def __init__(self, root: Path, fallback: Path) -> None:
        self._root = root
        try:
            self._home = places.private_dir(caches_folder(root).parent).resolve()
            os.utime(self._home)
            self.folder = places.private_dir(self._home / "caches")
        except OSError:  # A read-only home folder: caches last only for the conversation.
            self._home = fallback
            self.folder = places.private_dir(fallback / "caches")
        self._pending = {seed.name: seed for seed in _seeds()}

    def variables(self, user: Mapping[str, str], grants: Grants, online: bool) -> dict[str, str]:
        caches = PrivateCaches(self.folder, user, grants.shares_network, offline=not online)
        variables = {"XDG_CACHE_HOME": str(self.folder / "xdg")}
        for chain in toolchains():
            variables |= {variable: str(self.folder / name) for variable, name in chain.cache_folders.items()}
            variables |= chain.cache_variables(caches)
        return variables

    def due(self, command: str, cwd: Path) -> list[tuple[Seed, str]]:
        """The seeds that this command may need and that are out of date, each with its stamp. None is due twice."""
        due, folders = [], {str(cwd), str(self._root)}
        for seed in list(self._pending.values()):
            marked = any(os.access(f"{folder}/{name}", os.F_OK) for folder in folders for name in seed.markers)
            if marked or re.search(seed.uses, command):
                self._pending.pop(seed.name, None)
                stamp = _stamp(seed, cwd)
                if stamp != _read(self._home / seed.name) or (stamp and not (self.folder / seed.name).is_dir()):
                    due.append((seed, stamp))
        return due

    def mark_seeded(self, seed: Seed, stamp: str) -> None:
        with suppress(OSError):
            (self._home / seed.name).write_text(stamp)

    def seeding_arguments(self, seed: Seed) -> list[str]:
        head = [str(seed.source), str(self.folder / seed.name), ",".join(seed.markers + seed.manifests)]
        return head + [word for step in _steps(seed) for word in step]


def drop_idle_caches() -> None:
    with suppress(OSError):
        for folder in (places.cache_dir() / _LAYOUT).iterdir():
            if time.time() - folder.stat().st_mtime > KEEP_DAYS * 86400:
                remove_tree(folder)


def _seeds() -> list[Seed]:
    downloads = {"link": " ".join(chain.downloads for chain in toolchains())}
    shared = Seed("xdg", places.user_folder("XDG_CACHE_HOME", ".cache"), downloads, uses="")
    return [shared, *(seed for chain in toolchains() for seed in chain.seeds())]


def _steps(seed: Seed) -> list[tuple[str, str]]:
    return [(pattern, action) for action, patterns in seed.actions.items() for pattern in patterns.split()]


def _stamp(seed: Seed, root: Path) -> str:
    """Text that changes with the user's cache or the project's manifests. It is empty when there is no cache."""
    folders = {"/".join(pattern.removesuffix("/*").split("/")[:3]) for pattern, _ in _steps(seed)}
    patterns = {*seed.watched, *folders}
    paths = [seed.source / path for pattern in patterns for path in glob.glob(pattern, root_dir=seed.source)]
    if not paths:
        return ""
    paths += [root / name for name in seed.markers + seed.manifests]
    return f"{seed.source!r} {sum(os.stat(path).st_mtime_ns for path in paths if os.path.exists(path))}"


def _read(path: Path) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read(65536)
    except OSError:
        return ""
