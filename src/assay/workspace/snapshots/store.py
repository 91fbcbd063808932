"""One project's private store: a SQLite file of compressed objects, each named by its content.

A transaction makes every write whole or absent, whenever the process dies. A file lock, which the kernel releases
with its holder, lets one Assay at a time use the store.
"""

import fcntl
import hashlib
import json
import os
import sqlite3
import threading
import time
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from assay.errors import AssayError
from assay.places import private_dir
from assay.workspace.snapshots.entries import Entry, Listing

FORMAT = 2
LOCK_SECONDS = 120
_COMMIT_EVERY_BYTES = 32 * 2**20
_REMEMBERED_ENTRIES = 300_000
# Space that the store holds back and gives up on a full disk, so that the command that filled it is still recorded.
_RESERVE_BYTES = 512 * 2**10
_AMPLE_BYTES = 16 * 2**20

_LISTING_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)

_SCHEMA = f"""
PRAGMA synchronous = OFF;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE objects (id TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE folders (path BLOB PRIMARY KEY, stamps BLOB NOT NULL, tree TEXT NOT NULL, whole TEXT NOT NULL);
CREATE TABLE trees (id TEXT PRIMARY KEY, used REAL NOT NULL);
CREATE TABLE turns (id INTEGER PRIMARY KEY, state TEXT NOT NULL, record TEXT NOT NULL);
CREATE TABLE edits (turn INTEGER NOT NULL, direction TEXT NOT NULL, edits TEXT NOT NULL);
CREATE INDEX edits_by_turn ON edits (turn);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# In format 1, the edits of an undo or redo were its plan while it ran, and stayed after the opposite had used them.
_FROM_FORMAT_1 = """
BEGIN;
DELETE FROM folders;
ALTER TABLE folders ADD COLUMN whole TEXT NOT NULL DEFAULT '';
DELETE FROM edits WHERE direction = 'redo' AND turn NOT IN (SELECT id FROM turns WHERE state = 'redoing');
DELETE FROM edits WHERE direction = 'undo' AND turn IN (SELECT id FROM turns WHERE state = 'done');
UPDATE edits SET direction = 'plan' WHERE (turn, direction || 'ing') IN (SELECT id, state FROM turns);
UPDATE turns SET record = json_set(record, '$.was_undone', json('true')) WHERE state NOT IN ('running', 'done');
PRAGMA user_version = 2;
COMMIT;
"""


class SnapshotError(AssayError):
    """A snapshot could not be taken, read or put back."""


def id_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class Store:
    """Use it only inside `with store.locked()` or `reading()`, which any thread may enter. The first may be nested."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._threads = threading.RLock()
        self._held = False
        self._db: sqlite3.Connection | None = None
        self._uncommitted = self._free = 0
        self._listings: dict[str, Listing] = {}
        self._listed_entries = 0

    @property
    def exists(self) -> bool:
        return os.path.exists(f"{self.folder}/store.db")

    @property
    def db(self) -> sqlite3.Connection:
        assert self._held and self._db is not None
        return self._db

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._threads:
            if self._held:
                yield
                return
            with self._in_use(), self._file_lock():
                self._manage_reserve()
                self._db = self._db or self._connect()
                if self._free < _AMPLE_BYTES:
                    self._db.execute("PRAGMA wal_checkpoint(RESTART)")  # The log then reuses its space.
                self._uncommitted = 0
                with self._db:
                    yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        """For reading objects only. They never change, so other processes need not be shut out."""
        with self._threads, self._in_use() if self._db and not self._held else self.locked():
            yield

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        self._held = True
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            self._disconnect()
            raise SnapshotError(
                f"The undo store in {self.folder} cannot be used: {error}. "
                "Free some space, or point XDG_STATE_HOME at a folder that you can write to."
            ) from error
        except (sqlite3.DatabaseError, zlib.error) as error:
            self._disconnect()
            raise SnapshotError(
                f"The undo store is damaged: {error}. Delete {self.folder} to start a new one."
            ) from error
        finally:
            self._held = False

    def put(self, data: bytes) -> str:
        name = id_of(data)
        if not self.has(name):
            self.db.execute("INSERT INTO objects VALUES (?, ?)", (name, _compressed(data)))
            self._uncommitted += len(data)
            self._free -= 2 * len(data)  # Once in the write-ahead log, and once in its place.
            if self._uncommitted > _COMMIT_EVERY_BYTES:
                # Bounds the write-ahead log, and lets an interrupted first snapshot keep its work.
                self.db.commit()
                self._uncommitted = 0
        return name

    def has(self, name: str) -> bool:
        return self.db.execute("SELECT 1 FROM objects WHERE id = ?", (name,)).fetchone() is not None

    def has_disk_space_for(self, size: int) -> bool:
        """Whether a file can be saved with room to spare for the journal."""
        if 2 * size + _RESERVE_BYTES // 2 > self._free:
            self._free = self._free_space() - 2 * self._uncommitted
        return 2 * size + _RESERVE_BYTES // 2 <= self._free

    def get(self, name: str) -> bytes:
        row = self.db.execute("SELECT data FROM objects WHERE id = ?", (name,)).fetchone()
        if row is None:
            raise SnapshotError(f"The undo store no longer holds {name}: it was pruned to stay within its size cap.")
        return zlib.decompress(row[0])

    def put_listing(self, listing: Listing) -> str:
        rows = {name: entry if entry.output_time else entry[:3] for name, entry in listing.items()}
        return self.put(_LISTING_ENCODER.encode(rows).encode())

    def listing(self, tree: str) -> Listing:
        """It is shared, so it must not be changed."""
        if not tree:
            return {}
        if tree not in self._listings:
            if self._listed_entries > _REMEMBERED_ENTRIES:
                self._listings, self._listed_entries = {}, 0
            self._listings[tree] = {name: Entry(*fields) for name, fields in json.loads(self.get(tree)).items()}
            self._listed_entries += len(self._listings[tree]) + 1
        return self._listings[tree]

    def size(self) -> int:
        """The bytes in use."""
        pages, free, page_size = (
            self.db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * page_size)

    def flush(self) -> None:
        """Commit, and wait until it is on the disk, so that it outlasts a power cut too."""
        self.db.commit()
        self.db.execute("PRAGMA wal_checkpoint(FULL)")

    def keep_only(self, trees: Iterable[str], entries: Iterable[str]) -> None:
        """Delete every object that is neither named nor part of one of the trees, and give the space back."""
        waiting, opened, alive = set(trees), set[str](), set(entries)
        while waiting:
            opened.add(tree := waiting.pop())
            for entry in self.listing(tree).values():
                if entry.kind != "folder":
                    alive.add(entry.id)
                elif entry.id not in opened:
                    waiting.add(entry.id)
        objects = self.db.execute("SELECT rowid, id FROM objects")
        dead = [(row,) for row, name in objects if name not in alive and name not in opened]
        self.db.executemany("DELETE FROM objects WHERE rowid = ?", dead)
        folders = self.db.execute("SELECT rowid, tree, whole FROM folders")
        dead = [(row,) for row, *listings in folders if not opened.issuperset(listings)]
        self.db.executemany("DELETE FROM folders WHERE rowid = ?", dead)
        self.db.commit()
        self.db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    def _free_space(self) -> int:
        disk = os.statvfs(self.folder)
        if not disk.f_blocks:  # Some virtual file systems give no figures.
            return 2**60
        return (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize

    def _manage_reserve(self) -> None:
        reserve, self._free = f"{self.folder}/reserve", self._free_space()
        if self._free < _RESERVE_BYTES // 2:
            with suppress(FileNotFoundError):
                os.unlink(reserve)
            self._free = self._free_space()
        elif self._free > 3 * _RESERVE_BYTES and not os.path.exists(reserve):
            with suppress(OSError), open(reserve, "wb") as file:
                file.write(os.urandom(_RESERVE_BYTES))  # A file system may compress zeros away.

    @contextmanager
    def _file_lock(self) -> Iterator[None]:
        if not self.exists:  # Also when the user deleted it under a running Assay.
            self._disconnect()
            private_dir(self.folder)
        descriptor = os.open(f"{self.folder}/lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            deadline = time.monotonic() + LOCK_SECONDS
            while not try_lock(descriptor):
                if time.monotonic() > deadline:
                    raise SnapshotError(
                        f"Another Assay has held this project's undo store for {LOCK_SECONDS} s. Resume it or end it."
                    )
                time.sleep(0.002)
            try:
                yield
            finally:
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may still share the descriptor.
        finally:
            os.close(descriptor)

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self.folder / "store.db", check_same_thread=False)
        self._close = weakref.finalize(self, db.close)
        self._close.atexit = False  # A snapshot may still be running in a thread.
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise SnapshotError(
                f"The undo store in {self.folder} has format {version}, and this Assay reads {FORMAT}. Upgrade Assay."
            )
        if version == 0:
            db.executescript(_SCHEMA)
        elif version == 1:
            db.executescript(_FROM_FORMAT_1)
        db.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304;")
        os.utime(self.folder / "lock")  # Shows that the store is still in use.
        return db

    def _disconnect(self) -> None:
        if self._db is not None:
            self._close()
            self._db = None
        self._listings, self._listed_entries = {}, 0


def _compressed(data: bytes) -> bytes:
    # For a small file, clearing zlib's default tables takes longer than compressing.
    packer = zlib.compressobj(1, wbits=12, memLevel=4) if len(data) < 8_192 else zlib.compressobj(1)
    return packer.compress(data) + packer.flush()


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
