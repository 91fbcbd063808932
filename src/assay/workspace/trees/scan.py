"""Read a folder into the store. A file is read again only when its stamp (mode, size, times, inode) has changed."""

import os
import stat
import time
from array import array
from collections.abc import Collection
from dataclasses import dataclass

from assay.workspace.trees import coverage
from assay.workspace.trees.coverage import ALWAYS_LEFT_OUT, OUTPUT_ENDINGS, Rules
from assay.workspace.trees.entries import Entry, Listing
from assay.workspace.trees.store import SnapshotError, Store, id_of

MAX_DEPTH = 100
_TICK_NS = 30_000_000
_COARSE_TICK_NS = 2_000_000_000 + _TICK_NS  # For file systems that keep whole seconds.
_UNTRUSTED = -1  # No hash has this value.


@dataclass(frozen=True)
class Limits:
    """In bytes, except `entries`. As the store fills up, what room is left goes to ever smaller files."""

    store: int = 2**30
    file: int = 10 * 2**20
    small_file: int = 2**20
    entries: int = 500_000


def entry_of(store: Store, path: str, found: os.stat_result, largest: int) -> Entry:
    """Save the file or link at `path`. A file above `largest` bytes is only stamped."""
    if stat.S_ISLNK(found.st_mode):
        return Entry("link", 0, store.put(os.fsencode(os.readlink(path))))
    mode = stat.S_IMODE(found.st_mode)
    if found.st_size <= largest and (data := coverage.head_of(path, largest)) is not None:
        return Entry("file", mode, store.put(data))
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


class Scan:
    """One pass over a project. Paths are absolute, and a folder's ends in a slash."""

    def __init__(self, store: Store, root: str, limits: Limits, private: Collection[str]) -> None:
        self.left_out: list[str] = []
        self._store, self._root, self._limits, self._private = store, root, limits, private
        self._count = 0
        self._room: int | None = None
        self._started = time.time_ns()

    def run(self) -> str:
        try:
            names = os.listdir(self._root)
        except OSError as error:
            raise SnapshotError(f"{self._root} cannot be read: {error.strerror}. Check that it is there.") from error
        return self._folder(self._root, names, Rules.at(self._root))

    def _folder(self, prefix: str, names: list[str], rules: Rules) -> str:
        self._count += len(names)
        if self._count > self._limits.entries:
            raise SnapshotError(
                f"{self._root} holds more than {self._limits.entries:,} files, too many for undo. "
                "Start Assay in the project's own folder, or list data folders in .gitignore."
            )
        found: dict[str, os.stat_result] = {}
        folders: Listing = {}
        stamps = array("q")
        for name, st in self._stat_all(prefix, names):
            mode = st.st_mode
            if stat.S_ISDIR(mode):
                if (tree := self._subfolder(prefix, name, names, rules)) is None:
                    self.left_out.append(prefix + name)
                    continue
                folders[name] = Entry("folder", stat.S_IMODE(mode), tree)
                stamps.append(hash((mode, int(tree, 16))))
            elif (mode & 0o111 or name.endswith(OUTPUT_ENDINGS)) and _is_output(prefix, name, st, rules):
                self.left_out.append(prefix + name)
                continue
            else:
                stamps.append(hash((mode, st.st_size, st.st_mtime_ns, st.st_ctime_ns, st.st_ino)))
            found[name] = st

        known = self._known(prefix)
        if known and known[0] == _pack(found, stamps):
            return known[1]
        old_stamps, old_listing = (_unpack(known[0]), self._store.listing(known[1])) if known else ({}, {})
        listing = dict(folders)
        for index, (name, st) in enumerate(found.items()):
            if name in folders:
                continue
            if old_stamps.get(name) == stamps[index] and name in old_listing:
                listing[name] = old_listing[name]
                continue
            if self._started < _trusted_from(st):
                stamps[index] = _UNTRUSTED
            try:
                listing[name] = entry_of(self._store, prefix + name, st, self._largest(prefix, name, st, rules))
            except OSError:  # It went away as we looked.
                stamps[index] = _UNTRUSTED
        tree = known[1] if known and listing == old_listing else self._store.put_listing(listing)
        if (row := (_pack(found, stamps), tree)) != known:
            self._store.db.execute("REPLACE INTO folders VALUES (?, ?, ?)", (os.fsencode(prefix), *row))
        return tree

    def _stat_all(self, prefix: str, names: list[str]) -> list[tuple[str, os.stat_result]]:
        found = []
        for name in sorted(names):
            if name in ALWAYS_LEFT_OUT:
                self.left_out.append(prefix + name)
                continue
            try:
                st = os.lstat(prefix + name)
            except OSError:  # It went away as we looked, or its path is longer than the system allows.
                continue
            if stat.S_IFMT(st.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                found.append((name, st))
            else:
                self.left_out.append(prefix + name)
        return found

    def _subfolder(self, parent: str, name: str, siblings: list[str], rules: Rules) -> str | None:
        prefix = f"{parent}{name}/"
        if prefix in self._private or prefix.count("/") - self._root.count("/") > MAX_DEPTH:
            return None
        try:
            names = os.listdir(prefix + ".")  # The dot also asks for the right to enter it.
        except OSError:
            # A folder that was closed to us has not lost its files.
            known = self._known(prefix)
            return known[1] if known else None
        ignored = rules.cover(parent, name, folder=True)
        if coverage.is_output_folder(name, names, siblings, ignored):
            return None
        if ignored and not rules.all_ignored and coverage.is_crowded(prefix):
            return None
        return self._folder(prefix, names, rules.entering(prefix, names, ignored))

    def _largest(self, prefix: str, name: str, st: os.stat_result, rules: Rules) -> int:
        """How large this file may be and still be saved."""
        limits = self._limits
        if st.st_size > limits.file:
            return -1
        reserved = 0.5 if st.st_size > limits.small_file else 0.25 if st.st_size > limits.small_file // 16 else 0
        needed = st.st_size + reserved * limits.store
        # `_room` counts raw sizes, which errs on the safe side, so the store is measured only near a limit.
        if self._room is None or self._room < needed:
            self._room = limits.store - self._store.size()
        if self._room < needed or (st.st_size > limits.small_file and rules.cover(prefix, name)):
            return -1
        self._room -= st.st_size + 200
        return limits.file

    def _known(self, prefix: str) -> tuple[bytes, str] | None:
        query = "SELECT stamps, tree FROM folders WHERE path = ?"
        row: tuple[bytes, str] | None = self._store.db.execute(query, (os.fsencode(prefix),)).fetchone()
        return row


def _is_output(prefix: str, name: str, st: os.stat_result, rules: Rules) -> bool:
    if stat.S_ISLNK(st.st_mode) or not rules.cover(prefix, name):
        return False
    return name.endswith(OUTPUT_ENDINGS) or coverage.is_compiled(prefix + name)


def _pack(names: Collection[str], stamps: "array[int]") -> bytes:
    return os.fsencode("/".join(names)) + b"\0" + stamps.tobytes()


def _unpack(packed: bytes) -> dict[str, int]:
    names, _, stamps = packed.partition(b"\0")
    return dict(zip(os.fsdecode(names).split("/"), array("q", stamps), strict=False))
