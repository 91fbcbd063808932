"""Which changes each turn made, so that they, and nobody else's, can be shown, undone and redone.

A turn is a series of steps, such as tool calls. Only what changes during a step belongs to it. The journal lives in
the snapshot store, so every Assay in a project shares it.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, BinaryIO

from assay.errors import AssayError
from assay.workspace.snapshots import left_out
from assay.workspace.snapshots.entries import Change, Edit, by_path, changes_of, lineage
from assay.workspace.snapshots.restore import Restored, rewind
from assay.workspace.snapshots.snapshots import Snapshots
from assay.workspace.snapshots.steps import Step, is_worth_undoing
from assay.workspace.snapshots.store import try_lock
from assay.workspace.snapshots.turns import Direction, Mark, RecordedTurn, Turns

if TYPE_CHECKING:
    from assay.workspace.snapshots.undo import Reversal

MAX_LABEL_CHARS = 200


class Journal:
    """Every method but `begin` blocks."""

    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._store = snapshots.store
        self._turns = Turns(self._store)
        self._label = self._session = ""
        self._is_detached = self._reaches_outside = False
        self._turn: RecordedTurn | None = None
        self._alive: BinaryIO | None = None
        # The first command's mark, until the turn has had its closer look.
        self._unsettled: Mark | None = None

    def begin(self, label: str, session: str = "", *, detached: bool = False, reaches_outside: bool = False) -> None:
        """Start a turn. Nothing is stored before its first step.

        A `detached` turn outlives this process, and another one goes on with it through `resume`. `reaches_outside`
        says that commands can move files in from other folders of the user's.
        """
        self._label, self._session = " ".join(label[: 10 * MAX_LABEL_CHARS].split())[:MAX_LABEL_CHARS], session
        self._is_detached, self._reaches_outside = detached, reaches_outside

    def resume(self, session: str) -> str | None:
        """Take up a session's detached turn, which stays open until `end`. Returns the tree that it began with."""
        if not self._store.exists:
            return None
        with self._store.locked():
            waiting = [turn for turn in self._turns.all() if turn.state == "detached" and turn.session == session]
        if not waiting:
            return None
        self._turn = waiting[-1]
        return self._turn.base

    def mark(self, paths: Iterable[str] = (), whole: bool = True, outputs: bool = True) -> Mark:
        """Save the project before a step. `paths` are saved even where snapshots would leave them out.

        Without `outputs`, as for a check, what the step does to build output is not recorded.
        """
        with self._store.locked():
            if self._turn is None:
                self._close_detached(self._session if self._is_detached else None)
                self._recover()
                self._turns.prune(self._snapshots.limits.store, self._snapshots.latest())
            return self._mark([part for path in paths for part in lineage(path)], whole, outputs)

    def open_step(self, mark: Mark) -> None:
        with self._store.locked():
            if self._turn is None:
                self._turn = self._create_turn(mark)
            self._add_unannounced(self._turn)
            # An open mark means that the last step could not be closed. Its changes then count with this one's.
            if not (self._turn.mark and self._store.has(self._turn.mark.tree)):
                self._turn.mark = mark
            if mark.tree and (self._unsettled is None or not self._unsettled.outputs):
                self._unsettled = mark
            self._turns.save(self._turn)

    def close_step(self) -> dict[str, str]:
        """Record what changed since `open_step`. Returns the losses that undo cannot make good, with the reasons."""
        if self._turn is None:
            return {}
        # On a copy, so that a step which cannot be stored stays open.
        turn = self._turn.copy()
        with self._store.locked():
            lost = self._close_step(turn)
        self._turn = turn
        return lost

    def settle(self) -> dict[str, str]:
        """Look for what is too costly to look for after every step. Returns further losses."""
        lost = self.close_step()
        if self._turn is None or (first := self._unsettled) is None:
            return lost
        with self._store.locked():
            if self._snapshots.is_watching:
                self._snapshots.take()
                self._add_unannounced(self._turn)
            if first.outputs:
                lost |= Step(self._snapshots, self._turns, self._turn).look_into(first, thoroughly=True)
            self._turns.save(self._turn)
        self._unsettled = None
        return lost

    def end(self) -> int | None:
        """Returns the turn's number, or None if it changed nothing."""
        try:
            self.settle()
            if self._turn is None:
                return None
            with self._store.locked():
                return self._turn.id if self._end(self._turn) else None
        finally:
            self._turn = self._unsettled = None
            if self._alive:
                self._alive.close()

    def roll_back(self, tree: str) -> Restored:
        """Within a step, set the paths that this turn has changed to what they are in a tree."""
        with self._store.locked():
            left_as = {edit.path: edit.after for edit in self._turns.edits(self._turn)} if self._turn else {}
            spared = self._turn.only_copies if self._turn else {}
            differing = self._snapshots.edits(tree, self._snapshots.take())
            own = [e._replace(after=left_as[e.path]) for e in differing if e.path in left_as]
            disk = self._snapshots.disk()
            moves, left = disk.plan([edit for edit in own if edit.before or edit.path not in spared], False)
            made, failed = disk.apply(moves)
            return replace(left, changes=changes_of(made), conflicts=left.conflicts | failed)

    def turns(self) -> list[RecordedTurn]:
        """The finished turns, oldest first."""
        if not self._store.exists:
            return []
        with self._store.locked():
            self._close_abandoned()
            return [turn for turn in self._turns.all() if turn.state not in ("running", "detached")]

    def unfinished(self) -> int | None:
        """The turn whose undo or redo has not got to its end."""
        return next((turn.id for turn in self.turns() if turn.state not in ("done", "undone")), None)

    def edits(self, turn: int | None = None) -> list[Edit]:
        """What a turn changed, one edit for each path; by default the latest turn that is not undone."""
        found = self._find("undo", turn)
        return self._net_edits([found]) if found else []

    def edits_of_conversation(self, session: str | None = None) -> list[Edit]:
        """What a conversation's turns have changed and not undone; by default that of the latest such turn."""
        turns = [turn for turn in self.turns() if turn.state != "undone"]
        if not turns:
            return []
        wanted = turns[-1].session if session is None else session
        return self._net_edits([turn for turn in turns if turn.session == wanted])

    def changes(self, turn: int | None = None) -> list[Change]:
        return changes_of(self.edits(turn))

    def diff(self, turn: int | None = None) -> str:
        return self._snapshots.patch(self.edits(turn))

    def undo(self, turn: int | None = None, force: bool = False, keep: bool = False) -> Restored | None:
        """Take back a turn; by default the latest one that is not wholly undone. None if there is no such turn.

        After a conflict the turn is not done with. `force` lets the later change give way, and `keep` lets it stand.
        """
        return self._reverse("undo", turn, force, keep)

    def redo(self, turn: int | None = None, force: bool = False, keep: bool = False) -> Restored | None:
        return self._reverse("redo", turn, force, keep)

    def _create_turn(self, first: Mark) -> RecordedTurn:
        turn = self._turns.create(self._label, self._session)
        turn.started, turn.base, turn.reaches_outside = first.started, first.source, self._reaches_outside
        self._snapshots.unannounced.clear()
        if self._is_detached:
            turn.state = "detached"
        else:
            self._alive = (self._store.folder / f"turn-{turn.id}").open("wb")
            try_lock(self._alive.fileno())
        return turn

    def _mark(self, paths: Collection[str], whole: bool, outputs: bool) -> Mark:
        disk = self._snapshots.disk()
        named = {path: disk.entry(path) for path in paths}
        if not whole:
            return Mark("", named, started=left_out.file_time())
        is_first = self._unsettled is None
        found = self._snapshots.capture(quick=not is_first)
        folders = found.left_out_folders()
        started = left_out.file_time(exact=is_first and bool(folders))
        return Mark(found.whole, named, found.tree, folders, started, outputs)

    def _close_step(self, turn: RecordedTurn) -> dict[str, str]:
        if turn.mark is None:
            return {}
        lost = Step(self._snapshots, self._turns, turn).record(turn.mark)
        turn.mark = None
        self._turns.save(turn)
        return lost

    def _add_unannounced(self, turn: RecordedTurn) -> None:
        """Nobody else's writes are known to go unannounced, so they count as the turn's."""
        if self._unsettled and turn.mark is None:
            self._turns.add_edits(turn, [e for e in self._snapshots.unannounced if not e.is_of_output])
        self._snapshots.unannounced.clear()

    def _end(self, turn: RecordedTurn) -> bool:
        self._close_step(turn)
        (self._store.folder / f"turn-{turn.id}").unlink(missing_ok=True)
        edits = _joined(self._turns.edits(turn))
        if not is_worth_undoing(turn, edits):
            self._turns.delete([turn])
            return False
        turn.state, turn.base = "done", ""
        self._turns.set_edits(turn, edits)
        self._turns.save(turn)
        self._turns.forget_redo()
        return True

    def _close_abandoned(self) -> None:
        for turn in self._turns.all():
            if turn.state == "running":
                with (self._store.folder / f"turn-{turn.id}").open("ab") as alive:
                    if try_lock(alive.fileno()):
                        turn.interrupted = turn.mark is not None
                        self._end(turn)

    def _close_detached(self, session: str | None) -> None:
        """Close the detached turns of a session whose agent never reached its stop, and any that are long forgotten."""
        for turn in self._turns.all():
            if turn.state == "detached" and turn.is_stale:
                self._turns.delete([turn])  # By now most of what has changed is not its work.
            elif turn.state == "detached" and turn.session == session:
                turn.interrupted = True
                self._end(turn)

    def _recover(self) -> tuple[Direction, Restored] | None:
        """Close the turns of Assays that were killed, and finish an undo or redo that was cut short."""
        self._close_abandoned()
        for turn in self._turns.all():
            if turn.state in ("undoing", "redoing"):
                direction: Direction = "undo" if turn.state == "undoing" else "redo"
                return direction, self._reversal(turn, direction).resume()
        return None

    def _find(self, direction: Direction, number: int | None) -> RecordedTurn | None:
        if direction == "undo":
            ready = [turn for turn in reversed(self.turns()) if turn.state != "undone"]
        else:
            ready = [turn for turn in self.turns() if turn.state != "done"]
        return next((turn for turn in ready if number in (None, turn.id)), None)

    def _net_edits(self, turns: list[RecordedTurn]) -> list[Edit]:
        """Where someone else changed a file in between, their change is on both sides if it can be."""
        if not turns:
            return []
        with self._store.locked():
            edits = [edit for turn in turns for edit in self._turns.edits(turn) if edit.path not in turn.outputs]
            net = []
            for path, history in by_path(_joined(edits)).items():
                before, is_clean = rewind(self._store, history[-1].after, history)
                net.append(Edit(path, before if is_clean else history[0].before, history[-1].after))
            return [edit for edit in net if edit.before != edit.after]

    def _reverse(self, direction: Direction, number: int | None, force: bool, keep: bool) -> Restored | None:
        if not self._store.exists:
            return None
        with self._store.locked():
            recovered = self._recover()
            if recovered and recovered[0] == direction and number in (None, recovered[1].turn):
                if not (recovered[1].conflicts and (force or keep)):
                    return recovered[1]
                number = recovered[1].turn
            if number is None:
                if any(turn.state == "running" for turn in self._turns.all()):
                    raise AssayError(
                        f"Assay is in the middle of a turn in this project. Let it finish, then {direction}."
                    )
                for session in {turn.session for turn in self._turns.all() if turn.state == "detached"}:
                    self._close_detached(session)
            if (turn := self._find(direction, number)) is None:
                return None
            return self._reversal(turn, direction).run(force, keep)

    def _reversal(self, turn: RecordedTurn, direction: Direction) -> "Reversal":
        from assay.workspace.snapshots.undo import Reversal

        return Reversal(self._snapshots, self._turns, turn, direction)


def _joined(edits: list[Edit]) -> list[Edit]:
    """One edit for each unbroken run of edits to a path. A run breaks where someone else changed it in between."""
    runs: dict[str, list[Edit]] = {}
    for edit in edits:
        run = runs.setdefault(edit.path, [])
        if run and run[-1].after == edit.before:
            edit = edit._replace(before=run.pop().before)
        run.append(edit)
    return [edit for path in sorted(runs) for edit in runs[path] if edit.before != edit.after]
