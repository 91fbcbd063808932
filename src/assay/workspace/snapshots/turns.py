"""The journal's rows in the store, and their pruning."""

import json
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from assay.workspace.snapshots.entries import Edit, Entry
from assay.workspace.snapshots.store import Store, try_lock

MAX_TURNS = 100
IDLE_STORE_DAYS = 30
_HOUR, _DAY = 3_600, 86_400

# A `partial` turn is partly undone, because an undo or a redo met a conflict or failed.
State: TypeAlias = Literal["running", "detached", "done", "undoing", "partial", "undone", "redoing"]
Direction: TypeAlias = Literal["undo", "redo"]
# A turn's own edits, the moves of its undos and redos, and those that the running one is about to make.
EditList: TypeAlias = Literal["do", "undo", "redo", "plan"]


@dataclass(frozen=True)
class Mark:
    """The project before a step: the whole tree (or "" when only `paths` can change), and some paths by name."""

    tree: str
    paths: dict[str, Entry | None]
    source: str = ""
    # The left-out folders, with their roles.
    folders: Mapping[str, str] = field(default_factory=dict)
    started: int = 0
    # Whether the step's changes to build output are recorded.
    outputs: bool = False
    # Only in a mark of format 1, whose tree did not name what it left out.
    left_out: list[str] = field(default_factory=list)


@dataclass
class RecordedTurn:
    """`mark` is set while a step runs, so that a step cut short by a kill can still be undone."""

    id: int
    state: State
    label: str
    session: str
    # What undo cannot put back, with the reasons.
    uncovered: dict[str, str] = field(default_factory=dict)
    mark: Mark | None = None
    interrupted: bool = False
    # When it began, and on which source tree.
    started: int = 0
    base: str = ""
    reaches_outside: bool = False
    # The build output among its edits, with each file's time before and after.
    outputs: dict[str, list[int]] = field(default_factory=dict)
    # The files that may hold the only copy of something, with their contents' ids.
    only_copies: dict[str, str] = field(default_factory=dict)
    has_lost_data: bool = False
    was_undone: bool = False
    # Of its latest undo or redo: what could not be moved, and the folder with copies of what was overwritten.
    conflicts: dict[str, str] = field(default_factory=dict)
    rescued: str = ""

    @property
    def is_stale(self) -> bool:
        return time.time_ns() - self.started > _DAY * 10**9

    def copy(self) -> "RecordedTurn":
        return replace(
            self, uncovered=dict(self.uncovered), outputs=dict(self.outputs), only_copies=dict(self.only_copies)
        )


class Turns:
    """Use it only while the store is locked."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def all(self) -> list[RecordedTurn]:
        """Oldest first."""
        turns = []
        for number, state, record in self._store.db.execute("SELECT id, state, record FROM turns ORDER BY id"):
            fields = json.loads(record)
            if mark := fields.pop("mark"):
                paths = {path: _entry(entry) for path, entry in mark["paths"].items()}
                mark = Mark(**mark | {"paths": paths})
            turns.append(RecordedTurn(number, state, mark=mark, **fields))
        return turns

    def create(self, label: str, session: str) -> RecordedTurn:
        # From the clock, so that a number in a saved conversation never names a turn of a later store.
        (highest,) = self._store.db.execute("SELECT max(id) FROM turns").fetchone()
        turn = RecordedTurn(max(time.time_ns() // 1_000, (highest or 0) + 1), "running", label, session)
        self.save(turn)
        return turn

    def save(self, turn: RecordedTurn) -> None:
        record = {name: value for name, value in vars(turn).items() if name not in ("id", "state")}
        self._store.db.execute(
            "REPLACE INTO turns VALUES (?, ?, ?)", (turn.id, turn.state, json.dumps(record, default=vars))
        )

    def delete(self, turns: Iterable[RecordedTurn]) -> None:
        for turn in turns:
            self._store.db.execute("DELETE FROM turns WHERE id = ?", (turn.id,))
            self._store.db.execute("DELETE FROM edits WHERE turn = ?", (turn.id,))

    def forget_redo(self) -> None:
        """After a new turn, what was taken back stays so."""
        for turn in self.all():
            if turn.state == "undone":
                self.delete([turn])
            elif turn.state == "partial":
                turn.state = "done"
                self.set_edits(turn, [], "undo")
                self.save(turn)

    def edits(self, turn: RecordedTurn, direction: EditList = "do") -> list[Edit]:
        query = "SELECT edits FROM edits WHERE turn = ? AND direction = ? ORDER BY rowid"
        return _edits(self._store.db.execute(query, (turn.id, direction)))

    def add_edits(self, turn: RecordedTurn, edits: list[Edit], direction: EditList = "do") -> None:
        if edits:
            self._store.db.execute("INSERT INTO edits VALUES (?, ?, ?)", (turn.id, direction, json.dumps(edits)))

    def set_edits(self, turn: RecordedTurn, edits: list[Edit], direction: EditList = "do") -> None:
        self._store.db.execute("DELETE FROM edits WHERE turn = ? AND direction = ?", (turn.id, direction))
        self.add_edits(turn, edits, direction)

    def prune(self, cap: int, current: Sequence[str]) -> None:
        """Daily, drop what is old. Near the cap, go on with the oldest turns until there is room."""
        finished = [turn for turn in self.all() if turn.state in ("done", "undone")]
        self.delete(finished[:-MAX_TURNS])
        if _is_due(self._store.folder / "pruned"):
            self._collect(_DAY, current)
        if _is_due(self._store.folder.parent / "pruned"):
            _remove_idle_stores(self._store.folder.parent)
        if self._store.size() < cap * 7 // 8:
            return
        others_run = any(turn.state in ("running", "detached") for turn in self.all())
        self._collect(_HOUR if others_run else 0, current)
        while self._store.size() > cap * 3 // 4 and len(finished) > 1:
            half = len(finished) // 2
            self.delete(finished[:half])
            del finished[:half]
            self._collect(_HOUR if others_run else 0, current)

    def _collect(self, seconds: float, current: Sequence[str]) -> None:
        """Keep the current trees, those taken in the last `seconds`, and what the turns need."""
        db = self._store.db
        db.execute("DELETE FROM trees WHERE used < ? AND id NOT IN (?, ?)", (time.time() - seconds, *current))
        turns = self.all()
        marks = [turn.mark for turn in turns if turn.mark]
        entries = [side for edit in _edits(db.execute("SELECT edits FROM edits")) for side in (edit.before, edit.after)]
        entries += [entry for mark in marks for entry in mark.paths.values()]
        trees = [*current, *(mark.tree for mark in marks), *(turn.base for turn in turns)]
        trees += [tree for (tree,) in db.execute("SELECT id FROM trees")]
        self._store.keep_only(trees, (entry.id for entry in entries if entry))


def _entry(fields: list[Any] | None) -> Entry | None:
    return None if fields is None else Entry(*fields)


def _edits(rows: Iterable[tuple[str]]) -> list[Edit]:
    return [Edit(path, _entry(old), _entry(new)) for (text,) in rows for path, old, new in json.loads(text)]


def _is_due(stamp: Path) -> bool:
    """True at most once a day, starting a day after the first call."""
    try:
        if time.time() - stamp.stat().st_mtime < _DAY:
            return False
    except FileNotFoundError:
        stamp.touch()
        return False
    stamp.touch()
    return True


def _remove_idle_stores(parent: Path) -> None:
    import shutil

    for lock in parent.glob("*/lock"):
        with suppress(OSError), lock.open("rb") as held:
            last_used = max(os.path.getmtime(path) for path in lock.parent.iterdir())
            if time.time() - last_used > IDLE_STORE_DAYS * _DAY and try_lock(held.fileno()):
                shutil.rmtree(lock.parent)
