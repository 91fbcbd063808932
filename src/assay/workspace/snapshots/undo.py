"""Undo or redo one turn, without ever destroying bytes that exist nowhere else.

Beside its own edits, a turn keeps two lists: what is in force (`redo`) and what has been taken back (`undo`). Each
direction takes paths from the other's list and adds its moves to its own. A path that meets a conflict or a failure
stays where it is, so the turn is `partial`, and the next try goes on with it.
"""

import os
import tempfile
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from assay import places
from assay.workspace.snapshots.entries import Edit, Entry, by_path, changes_of, lineage
from assay.workspace.snapshots.restore import CHANGED_SINCE, Restored, create
from assay.workspace.snapshots.snapshots import Snapshots
from assay.workspace.snapshots.store import SnapshotError
from assay.workspace.snapshots.turns import Direction, RecordedTurn, Turns

ONLY_COPY = "left in place, because it may be the only copy of something that snapshots leave out"


class Reversal:
    """Use it while the store is locked."""

    def __init__(self, snapshots: Snapshots, turns: Turns, turn: RecordedTurn, direction: Direction) -> None:
        self._snapshots, self._turns, self._turn, self._direction = snapshots, turns, turn, direction
        self._opposite: Direction = "redo" if direction == "undo" else "undo"

    def run(self, force: bool, keep: bool) -> Restored:
        turn = self._turn
        is_first = not turn.was_undone and self._direction == "undo"
        if is_first:
            self._turns.set_edits(turn, self._turns.edits(turn), "redo")
        edits = self._turns.edits(turn, self._opposite)
        moves, left = self._snapshots.disk().plan(edits, force)
        if self._direction == "undo":
            spared = {move.path for move in moves if move.path in turn.only_copies and move.after is None}
            moves = [move for move in moves if move.path not in spared]
            turn.uncovered |= left.uncovered | dict.fromkeys(sorted(spared), ONLY_COPY)
        at_risk = self._irreplaceable(moves, by_path(edits)) if force else self._doubtful(moves)
        turn.was_undone, turn.conflicts, turn.rescued = True, left.conflicts, ""
        self._rescue("replaced", {move.path: move.before for move in at_risk})
        turn.state = "undoing" if self._direction == "undo" else "redoing"
        self._turns.set_edits(turn, moves, "plan")
        self._turns.save(turn)
        # Nothing is touched until what it replaces, and the plan, are safely stored.
        self._snapshots.store.flush()
        made, failed = self._apply(moves)
        conflicts = left.conflicts | failed
        # Build output that has been built again since is nobody's work, so it stays without being asked for.
        staying = {p: why for p, why in conflicts.items() if why == CHANGED_SINCE and (keep or p in turn.outputs)}
        with suppress(OSError):  # What cannot be copied aside remains a conflict.
            self._rescue("not-restored", self._given_up(staying, edits, made, is_first))
            conflicts = {path: why for path, why in conflicts.items() if path not in staying}
        kept = {path: why for path, why in staying.items() if path not in conflicts and path not in turn.outputs}
        restored = self._conclude(moves, made, conflicts)
        return replace(restored, uncovered=restored.uncovered | left.uncovered | kept)

    def resume(self) -> Restored:
        """Carry out the stored plan of a try that was killed or could not be written down."""
        moves = self._turns.edits(self._turn, "plan")
        made, failed = self._apply(moves)
        # Someone has been at these since, so there is no telling whether that try had already replaced them.
        unsure = {move.path: move.before for move in moves if failed.get(move.path) == CHANGED_SINCE}
        self._rescue("interrupted", unsure)
        return self._conclude(moves, made, self._turn.conflicts | failed)

    def _apply(self, moves: list[Edit]) -> tuple[list[Edit], dict[str, str]]:
        side = 0 if self._direction == "undo" else 1
        return self._snapshots.disk().apply(moves, {path: times[side] for path, times in self._turn.outputs.items()})

    def _conclude(self, moves: list[Edit], made: list[Edit], conflicts: dict[str, str]) -> Restored:
        turn, disk = self._turn, self._snapshots.disk()
        # A file can have made way for a folder that then could not be made, or the reverse.
        failed = [move for move in moves if conflicts.get(move.path, CHANGED_SINCE) != CHANGED_SINCE]
        halfway = [move._replace(after=None) for move in failed if move.before and not disk.entry(move.path)]
        waiting = {part for path in conflicts for part in lineage(path)}
        rest = [edit for edit in self._turns.edits(turn, self._opposite) if edit.path in waiting]
        self._turns.set_edits(turn, rest + halfway, self._opposite)
        self._turns.add_edits(turn, made + halfway, self._direction)
        self._turns.set_edits(turn, [], "plan")
        if conflicts:
            turn.state = "partial"
        else:
            turn.state = "undone" if self._direction == "undo" else "done"
        self._turns.save(turn)
        self._snapshots.store.db.commit()
        changes = sorted(changes_of(made), key=lambda change: change.path in turn.outputs)
        restored = Restored(changes, conflicts, label=turn.label, turn=turn.id, rescued=turn.rescued)
        if self._direction == "redo":
            return restored
        # A folder can have been left out only while the turn's change stood, as when it lost its last source file.
        known = turn.uncovered.keys() | {part for change in changes for part in lineage(change.path)}
        skipped = [path for path in self._never_covered() if path not in known]
        return replace(restored, uncovered=turn.uncovered, skipped=skipped, interrupted=turn.interrupted)

    def _given_up(
        self, staying: Collection[str], edits: list[Edit], made: list[Edit], is_first: bool
    ) -> dict[str, Entry | None]:
        """The versions that will now never be put back. Old build output counts only if it has just been removed."""
        histories, removed = by_path(edits), {move.before.id for move in made if move.before}
        versions = {path: histories[path][0].before for path in staying if path in histories}
        return {
            path: version
            for path, version in versions.items()
            if version and (path not in self._turn.outputs or not is_first or version.id in removed)
        }

    def _irreplaceable(self, moves: list[Edit], histories: dict[str, list[Edit]]) -> list[Edit]:
        """The moves that overwrite something other than what Assay itself last put there."""
        doubtful = set(self._doubtful(moves))

        def is_foreign(move: Edit) -> bool:
            history = histories[move.path]
            return len(history) > 1 or move.before != history[0].after

        return [move for move in moves if move in doubtful or is_foreign(move)]

    def _doubtful(self, moves: list[Edit]) -> list[Edit]:
        """The moves that overwrite what seems to be the turn's own work, but may not be."""
        if self._direction == "redo":
            return []
        later = [turn for turn in self._turns.all() if turn.id > self._turn.id]
        if self._turn.interrupted or any(turn.has_lost_data for turn in (self._turn, *later)):
            return moves
        return [move for move in moves if move.path in self._turn.only_copies]

    def _rescue(self, why: str, versions: dict[str, Entry | None]) -> None:
        """Copy versions that the project will not hold to the turn's `rescued` folder, which is never pruned."""
        for path, entry in versions.items():
            if entry is None or entry.kind not in ("file", "link"):
                continue
            if not os.path.isdir(self._turn.rescued):
                home = places.private_dir(places.state_dir() / "rescued" / places.project_key(self._snapshots.root))
                self._turn.rescued = tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M%S-"), dir=home)
            target = os.path.join(self._turn.rescued, why, path)
            os.makedirs(os.path.dirname(target), exist_ok=True)
            with suppress(FileNotFoundError):
                os.unlink(target)  # Part of it, from a try that failed.
            create(target, entry, self._snapshots.store.get(entry.id))

    def _never_covered(self) -> list[str]:
        with suppress(SnapshotError):
            everything = self._snapshots.walk(self._snapshots.latest()[1])
            return sorted(path.removesuffix("/.") for path, e in everything if e.kind in ("unsaved", "left_out"))
        return []
