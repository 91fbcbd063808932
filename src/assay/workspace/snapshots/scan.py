"""Read a folder into the store. A file is read again only when its stamp (mode, size, times, inode) has changed.

Each folder gets two listings. Its `tree` holds source alone. Its `whole` also holds presumed build output, and names
what is left out. In most folders they are the same.
"""

import os
import stat
import time
from array import array
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, get_args

from assay.workspace.snapshots import coverage
from assay.workspace.snapshots.coverage import OUTPUT_ENDINGS, ROLE_BY_NAME, Role, Rules
from assay.workspace.snapshots.entries import Entry, Listing
from assay.workspace.snapshots.git import Repository, Tracked
from assay.workspace.snapshots.store import SnapshotError, Store, id_of

if TYPE_CHECKING:
    from assay.workspace.snapshots.watcher import Watcher

MAX_DEPTH = 100
# Below this many entries, a scan costs less than setting up notification and taking it down.
MIN_ENTRIES_TO_WATCH = 300
_TICK_NS = 30_000_000
_COARSE_TICK_NS = 2_000_000_000 + _TICK_NS  # For file systems that keep whole seconds.
_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_KIND_AND_X, _PLAIN = 0o170111, stat.S_IFREG  # A regular file that is not executable needs no closer look.
_HINTS = {name[-2:] for name in OUTPUT_ENDINGS}  # Looking one up is quicker than `endswith`.
_UNTRUSTED = -1  # No hash has this value.
# Unlike a string, a number has the same hash in every process.
_ROLE_NUMBERS = {role: number for number, role in enumerate(get_args(Role))}


class Limits(NamedTuple):
    """In bytes, except `entries`. As the store fills up, what room is left goes to ever smaller files."""

    store: int = 2**30
    file: int = 10 * 2**20
    tracked_file: int = 100 * 2**20
    small_file: int = 2**20
    entries: int = 500_000


def entry_of(store: Store, path: str, found: os.stat_result, largest: int) -> Entry:
    """Save the file or link at `path`. A file above `largest` bytes is only stamped."""
    if stat.S_ISLNK(found.st_mode):
        return Entry("link", 0, store.put(os.fsencode(os.readlink(path))))
    if found.st_size <= largest and (data := coverage.head_of(path, largest)) is not None:
        return Entry("file", stat.S_IMODE(found.st_mode), store.put(data))
    # The stamp is all that will show a later change, so the clock must first move past it.
    if 0 < (wait := _trusted_from(found) - time.time_ns()) <= _COARSE_TICK_NS:
        time.sleep(wait / 1e9)
    return unsaved_entry(found)


def unsaved_entry(found: os.stat_result) -> Entry:
    stamp = (found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)
    return Entry("unsaved", stat.S_IMODE(found.st_mode), id_of(repr(stamp).encode()))


def _trusted_from(found: os.stat_result) -> int:
    """Until this time, another write could leave the file's stamp as it is."""
    return found.st_ctime_ns + (_TICK_NS if found.st_ctime_ns % 10**9 else _COARSE_TICK_NS)


@dataclass(slots=True)
class Folder:
    """What a scan found in a folder. While it `is_current`, the next scan need not enter it."""

    role: Role
    tree: str = ""
    whole: str = ""
    children: dict[str, "Folder"] = field(default_factory=dict)
    # The role of each file directly in it that is not source.
    files: dict[str, Role] = field(default_factory=dict)
    entries: int = 0
    # Everything outside the folder on which the result depends.
    context: object = None
    is_watched: bool = False
    is_current: bool = False
    _left_out: dict[str, Role] | None = None

    def forget(self, path: str) -> None:
        """Take note that a path below has changed."""
        folder: Folder | None = self
        *parents, name = path.split("/")
        for parent in parents:
            if folder:
                folder.is_current = False
                folder = folder.children.get(parent)
        if folder:
            folder.is_current = False
            folder.children.pop(name, None)

    def watches(self, path: str) -> bool:
        """Whether a change to this file would have been announced."""
        folder: Folder | None = self
        for parent in path.split("/")[:-1]:
            folder = folder.children.get(parent) if folder else None
        return folder is not None and folder.is_watched

    def not_source(self, prefix: str = "") -> Iterator[str]:
        """The topmost paths below that are not source."""
        yield from (prefix + name for name in self.files)
        for name, child in self.children.items():
            if child.role == "source":
                yield from child.not_source(f"{prefix}{name}/")
            else:
                yield prefix + name

    def left_out_folders(self) -> dict[str, Role]:
        """The folders below whose contents no snapshot holds, apart from caches and version control."""
        if self._left_out is None:
            self._left_out = {}
            for name, child in self.children.items():
                if child.role in ("packages", "built", "bulk", "data"):
                    self._left_out[name] = child.role
                else:
                    self._left_out |= {f"{name}/{path}": role for path, role in child.left_out_folders().items()}
        return self._left_out


class Scanner:
    """Paths are absolute, and a folder's prefix ends in a slash."""

    def __init__(self, store: Store, root: str, limits: Limits, private: Collection[str], watch: bool) -> None:
        self.watcher: Watcher | None = None
        # Whether the last scan met a changed file that has another name, perhaps in a folder that it did not enter.
        self.met_hard_link = False
        self._store, self._root, self._limits, self._private = store, root, limits, private
        self._tracked: dict[Repository, Tracked] = {}
        self._may_watch, self._process = watch, os.getpid()
        self._count = self._started = 0
        self._room: int | None = None

    def has_tracking_changed(self) -> bool:
        answers = [tracked.refresh() for tracked in self._tracked.values()]
        return any(answers)

    def scan(self, last: Folder | None) -> Folder:
        """Whatever is still current in `last` is taken as it is."""
        self._count, self._room, self._started, self.met_hard_link = 0, None, time.time_ns(), False
        try:
            descriptor = os.open(self._root, _FOLDER)
        except OSError as error:
            raise SnapshotError(f"{self._root} cannot be read: {error.strerror}. Check that it is there.") from error
        try:
            status, rules = os.fstat(descriptor), self._tracking(self._root, Rules.at(self._root))
            context = (status.st_ino, rules)
            if last and last.is_current and last.context == context:
                return last
            folder = Folder("source", context=context, is_watched=self._watch(self._root, status))
            self._read(folder, last, self._root, descriptor, os.listdir(descriptor), rules)
            return folder
        finally:
            os.close(descriptor)

    def _read(
        self, folder: Folder, last: Folder | None, prefix: str, descriptor: int, names: list[str], rules: Rules
    ) -> None:
        """Fill in `folder`."""
        count_before = self._count
        if rules.role not in ("source", "output") and len(names) > coverage.MAX_IGNORED_FOLDER_ENTRIES:
            names = [name for name in names if rules.tracks(prefix + name)]
            folder.children["."] = Folder(rules.role, is_current=True)  # It stands for all the others.
        self._add_to_count(len(names))
        # Every file passes through the next statements, so they are kept to comprehensions and built-ins.
        found = _stat_all(descriptor, sorted(names))
        stamps = {n: hash((s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino)) for n, s in found.items()}
        unusual: Collection[str] = found
        if rules.role == "source":
            unusual = [
                name
                for name, s in found.items()
                if s.st_mode & _KIND_AND_X != _PLAIN or name[-2:] in _HINTS or s.st_nlink > 1 or name in ROLE_BY_NAME
            ]
        for name in unusual:
            status = found[name]
            if stat.S_ISDIR(status.st_mode):
                known = last.children.get(name) if last else None
                child = folder.children[name] = self._subfolder(known, prefix, descriptor, name, status, found, rules)
                role, stamps[name] = child.role, hash((status.st_mode, int(child.whole or "0", 16)))
            elif (role := rules.role_of_file(prefix, name, status.st_mode)) != "source":
                folder.files[name] = role
            elif status.st_nlink > 1:
                folder.is_watched = False  # A write through its other name is not announced here.
            if role == "cache":
                del stamps[name]
            elif role != "source":
                stamps[name] = hash((stamps[name], _ROLE_NUMBERS[role]))
        folder.entries = self._count - count_before
        folder.is_current = folder.is_watched and all(child.is_current for child in folder.children.values())
        known_row = self._row(prefix)
        if known_row and known_row[0] == _pack(stamps):
            folder.tree, folder.whole = known_row[1:]
        else:
            self._save(folder, prefix, found, stamps, rules, known_row)

    def _save(
        self,
        folder: Folder,
        prefix: str,
        found: dict[str, os.stat_result],
        stamps: dict[str, int],
        rules: Rules,
        row: tuple[bytes, str, str] | None,
    ) -> None:
        """Store a folder's changed files and its listings."""
        old_stamps, old_whole = (_unpack(row[0]), self._store.listing(row[2])) if row else ({}, {})
        whole: Listing = {}
        for name in [name for name in stamps if name not in folder.children]:
            # A file that could not be saved, as on a full disk, is tried again by the next process.
            until_exit = hash((stamps[name], self._process))
            if old_stamps.get(name) in (stamps[name], until_exit) and name in old_whole:
                whole[name], stamps[name] = old_whole[name], old_stamps[name]
                continue
            status = found[name]
            if self._started < _trusted_from(status):
                stamps[name] = _UNTRUSTED
            try:
                whole[name] = self._file(prefix, name, status, folder.files.get(name, "source"), rules)
            except OSError:  # It went away as we looked.
                stamps[name] = _UNTRUSTED
            if stamps[name] != _UNTRUSTED and whole[name].kind == "unsaved":
                stamps[name] = until_exit
        tree = {name: entry for name, entry in whole.items() if name not in folder.files}
        for name, child in folder.children.items():
            if child.role == "source":
                mode = stat.S_IMODE(found[name].st_mode)
                tree[name], whole[name] = Entry("folder", mode, child.tree), Entry("folder", mode, child.whole)
            elif child.role == "output":
                whole[name] = Entry("folder", stat.S_IMODE(found[name].st_mode), child.whole, output_time=1)
            elif child.role != "cache":
                whole[name] = Entry("left_out", 0, child.role)
        folder.whole = row[2] if row and whole == old_whole else self._store.put_listing(whole)
        folder.tree = folder.whole if tree == whole else self._store.put_listing(tree)
        if (new_row := (_pack(stamps), folder.tree, folder.whole)) != row:
            self._store.db.execute("REPLACE INTO folders VALUES (?, ?, ?, ?)", (os.fsencode(prefix), *new_row))

    def _file(self, prefix: str, name: str, status: os.stat_result, role: Role, rules: Rules) -> Entry:
        if role in ("history", "special"):
            return Entry("left_out", 0, role)
        if role not in ("source", "output"):
            return Entry("left_out", 0, f"{role} {status.st_size} {status.st_mtime_ns}")
        if status.st_nlink > 1:
            self.met_hard_link = True
        entry = entry_of(self._store, prefix + name, status, self._largest(prefix, name, status.st_size, role, rules))
        return entry if role == "source" else entry._replace(output_time=status.st_mtime_ns or 1)

    def _subfolder(
        self,
        last: Folder | None,
        parent: str,
        within: int,
        name: str,
        status: os.stat_result,
        siblings: Collection[str],
        rules: Rules,
    ) -> Folder:
        prefix, beside_manifest = f"{parent}{name}/", coverage.is_beside_manifest(name, siblings)
        context = (status.st_ino, status.st_dev, beside_manifest, rules)
        if last and last.is_current and last.context == context:
            self._add_to_count(last.entries)
            return last
        if prefix in self._private:
            return Folder("special", context=context, is_current=True)
        if prefix.count("/") - self._root.count("/") > MAX_DEPTH:
            return Folder("data", context=context, is_current=True)
        role = rules.role_by_name(parent, name)
        if role and (role == "history" or not rules.tracks(prefix)):
            return Folder(role, context=context, is_current=True)
        try:
            descriptor = os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=within)
        except OSError:
            return self._as_last_seen(prefix, rules)
        try:
            is_watched = self._watch(prefix, status)
            names = os.listdir(descriptor)
            ignored = rules.is_ignored(parent, name, folder=True)
            role = role or rules.role_of_folder(name, names, beside_manifest, ignored)
            if ignored and not rules.all_ignored and role in ("source", "output"):
                role = coverage.role_by_size(prefix, role, self._limits.file)
            # A folder with tracked files in it is source itself, whatever the rest of its contents are.
            own_role = "source" if role == "source" or rules.tracks(prefix) else role
            folder = Folder(own_role, context=context, is_watched=is_watched, is_current=is_watched)
            if own_role in ("source", "output"):
                if ".git" in names and own_role == "source":
                    rules = self._tracking(prefix, rules)
                self._read(folder, last, prefix, descriptor, names, rules.entering(prefix, names, role, ignored))
            return folder
        except OSError:
            return self._as_last_seen(prefix, rules)
        finally:
            os.close(descriptor)

    def _as_last_seen(self, prefix: str, rules: Rules) -> Folder:
        """A folder that was closed to us has not lost its files."""
        row = self._row(prefix)
        return Folder("output" if rules.role == "output" else "source", *row[1:]) if row else Folder("special")

    def _row(self, prefix: str) -> tuple[bytes, str, str] | None:
        query = "SELECT stamps, tree, whole FROM folders WHERE path = ?"
        row: tuple[bytes, str, str] | None = self._store.db.execute(query, (os.fsencode(prefix),)).fetchone()
        return row

    def _tracking(self, prefix: str, rules: Rules) -> Rules:
        if (repository := Repository.around(prefix, self._root)) is None:
            return rules
        if repository not in self._tracked:
            self._tracked[repository] = Tracked(repository)
        return replace(rules, tracked=self._tracked[repository])

    def _watch(self, prefix: str, status: os.stat_result) -> bool:
        return self.watcher is not None and self.watcher.watch(prefix, status.st_dev)

    def _add_to_count(self, entries: int) -> None:
        self._count += entries
        if self._count > self._limits.entries:
            raise SnapshotError(
                f"{self._root} holds more than {self._limits.entries:,} files, too many for undo. "
                "Start Assay in the project's own folder, or list data folders in .gitignore."
            )
        if self._count >= MIN_ENTRIES_TO_WATCH and self._may_watch:
            from assay.workspace.snapshots.watcher import Watcher

            self.watcher, self._may_watch = Watcher.start(self._root), False

    def _largest(self, prefix: str, name: str, size: int, role: Role, rules: Rules) -> int:
        """How large this file may be and still be saved."""
        limits = self._limits
        largest = limits.file
        if role == "output" and name.endswith(coverage.REPORT_ENDINGS):
            largest = min(largest, limits.small_file)  # A growing log would be saved again after every command.
        elif size > largest and rules.tracks(prefix + name):
            largest = limits.tracked_file
        reserved = 0.5 if size > limits.small_file else 0.25 if size > limits.small_file // 16 else 0
        needed = size + reserved * limits.store
        # `_room` counts raw sizes, which errs on the safe side, so the store is measured only near a limit.
        if self._room is None or self._room < needed:
            self._room = limits.store - self._store.size()
        if size > largest or self._room < needed or not self._store.has_disk_space_for(size):
            return -1
        self._room -= size + 200
        return largest


def _stat_all(folder: int, names: list[str]) -> dict[str, os.stat_result]:
    try:
        return {name: os.lstat(name, dir_fd=folder) for name in names}
    except FileNotFoundError:
        found = {}
        for name in names:
            with suppress(FileNotFoundError):
                found[name] = os.lstat(name, dir_fd=folder)
        return found


def _pack(stamps: dict[str, int]) -> bytes:
    return os.fsencode("/".join(stamps)) + b"\0" + array("q", list(stamps.values())).tobytes()


def _unpack(packed: bytes) -> dict[str, int]:
    names, _, stamps = packed.partition(b"\0")
    return dict(zip(os.fsdecode(names).split("/"), array("q", stamps), strict=False))
