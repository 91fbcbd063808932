"""What commands may reach, stated once for every backend."""

import os
import stat
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from assay import places
from assay.workspace.sandbox.grants import Grants
from assay.workspace.sandbox.private import host_sockets, private_paths
from assay.workspace.sandbox.process import INTERPRETER, LIBRARY
from assay.workspace.sandbox.scratch import PREFIX, Scratch

Access: TypeAlias = Literal["write", "read", "hide"]

TMP = Path("/tmp")
MAX_SHOWN_IN_TMP = 64

# Credentials, other conversations, and places that a toolchain needs to make anew.
_NOT_SHOWN_IN_TMP = (".", PREFIX, "ssh-", "tmux-", "krb5cc", "hsperfdata_", "systemd-private-", "snap-private-")


@dataclass(frozen=True)
class Layout:
    """The deepest entry of `access` above a path decides. What has none is read-only."""

    access: dict[Path, Access]
    grants: Grants
    scratch: Scratch

    def having(self, kind: Access) -> list[Path]:
        return [path for path, access in self.access.items() if access == kind]

    def access_to(self, path: Path) -> Access:
        if path in self.access:
            return self.access[path]
        return next((self.access[above] for above in path.parents if above in self.access), "read")

    def mounts(self, cover_sockets: bool) -> list[tuple[Access, str, str]]:
        """The layout as mounts, shallow ones first: an access, a path and a source. No source is an empty folder."""
        access = dict(self.access)
        sources = {}
        if self.access_to(TMP) != "write" and not TMP.is_symlink():
            for path in self._shown_in_tmp():
                access.setdefault(path, "read")
            access[TMP] = "write"
            sources[TMP] = str(self.scratch.slash_tmp)
        for path in host_sockets() if cover_sockets else ():
            shown = TMP not in sources or not path.is_relative_to(TMP) or TMP / path.parts[2] in access
            if shown and self.access_to(path) != "hide" and not path.is_relative_to("/dev"):
                access.setdefault(path, "hide")
        for path in (path for path, kind in access.items() if kind == "hide"):
            stand_in = str(self.scratch.npmrc) if path == (Path.home() / ".npmrc").resolve() else os.devnull
            sources[path] = "" if path.is_dir() else stand_in
        return [(access[path], str(path), sources.get(path, str(path))) for path in _shallow_first(access)]

    def _shown_in_tmp(self) -> list[Path]:
        """/tmp is private, with the host's entries laid in it read-only: all that are in use, then the newest."""
        in_use = [*self.access, *_own_files(), Path.home(), self.scratch.base]
        in_use += [Path(part) for value in os.environ.values() for part in value.split(":") if part.startswith("/tmp/")]
        names = {path.parts[2] for path in in_use if TMP in path.parents} - {".."}
        ages, usable = {}, set()
        with suppress(OSError), os.scandir(TMP) as entries:
            for entry in entries:
                with suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode):
                        usable.add(entry.name)
                        if status.st_uid in (0, os.geteuid()) and not entry.name.startswith(_NOT_SHOWN_IN_TMP):
                            ages[entry.name] = -status.st_mtime
        made_inside = set(os.listdir(self.scratch.slash_tmp)) - self.scratch.borrowed
        newest = sorted(ages, key=ages.__getitem__)[:MAX_SHOWN_IN_TMP]
        self.scratch.borrowed |= (names & usable) | (set(newest) - made_inside)
        return [TMP / name for name in self.scratch.borrowed & usable]


def lay_out(
    folders: Sequence[Path],
    git_folders: Sequence[Path],
    controls: Sequence[Path],
    grants: Grants,
    scratch: Scratch,
    caches: Sequence[Path] = (),
) -> Layout:
    """`folders` are writable unless `grants` say otherwise, and `caches` always. `controls` never are."""
    own = (*caches, scratch.temp)
    opened = [folder for folder in (*folders, *grants.dirs, *own) if os.path.exists(folder)]
    hidden = [path for path in (*private_paths(), scratch.hidden) if path not in opened]
    layout = Layout(dict.fromkeys(hidden, "hide"), grants, scratch)
    access = layout.access
    for path in _shallow_first(opened):
        if grants.read_only and path not in own:
            access[path] = "read"
        elif layout.access_to(path) != "write":
            access[path] = "write"
    access |= dict.fromkeys(git_folders, "write" if grants.git else "read")
    for path in controls:
        if os.path.exists(path) and layout.access_to(real := Path(os.path.realpath(path))) == "write":
            access[real] = "read"
    programs = [Path(entry) for entry in os.get_exec_path() if os.path.isabs(entry)]
    for path in (*_own_files(), places.config_dir().resolve() / "skills", *programs):
        if path not in access and layout.access_to(path) == "hide" and os.path.exists(path):
            access[path] = "read"
    access |= {path: "read" for path in grants.sockets if os.path.exists(path)}
    for path in hidden:
        if layout.access_to(path.parent) == "hide" and access[path] == "hide":
            del access[path]
    return Layout({path: access[path] for path in _shallow_first(access)}, grants, scratch)


def _own_files() -> list[Path]:
    return [INTERPRETER, LIBRARY, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()]


def _shallow_first(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: (len(path.parts), str(path)))
