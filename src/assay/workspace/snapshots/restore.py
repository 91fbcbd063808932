"""Take edits back on disk.

`plan` saves what is there now and decides; `apply` changes one path at a time, each in one step. A plan may be applied
again after a kill: what is already in place is skipped. No link is ever followed.
"""

import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from assay.wording import listed
from assay.workspace.diffs import differences, split_lines
from assay.workspace.snapshots.coverage import RESTORING
from assay.workspace.snapshots.entries import Change, Edit, Entry, by_path, is_file, is_folder, lineage
from assay.workspace.snapshots.scan import entry_of, unsaved_entry
from assay.workspace.snapshots.store import Store

CHANGED_SINCE = "changed by someone else since; that change was kept"
NOT_SAVED = "too large or unreadable, so undo holds no copy of it"
MAX_LISTED = 50
MAX_IN_A_LINE = 20
_FOREIGN = Entry("unsaved", 0)  # A pipe, socket or device, or a path that cannot be looked at.


@dataclass(frozen=True)
class Restored:
    """`conflicts` and `uncovered` give the reason for each path that was not put back.

    `skipped` is what snapshots do not hold at all, changed or not. `label` and `turn` name the turn, if it was one.
    `rescued` is a folder with copies of what was overwritten or given up, and might have existed nowhere else.
    """

    changes: list[Change] = field(default_factory=list)
    conflicts: dict[str, str] = field(default_factory=dict)
    uncovered: dict[str, str] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    label: str = ""
    turn: int | None = None
    interrupted: bool = False
    rescued: str = ""

    def lines(self) -> list[str]:
        """An account for the user. File names in it are untrusted text."""
        verbs = {"added": "restored", "modified": "restored", "deleted": "removed"}
        lines = _some([f"{verbs[kind]} {path}" for path, kind in self.changes])
        if not lines and not self.conflicts:
            lines.append("No file needed changing.")
        lines += _some([f"conflict: {path}: {reason}" for path, reason in self.conflicts.items()])
        for reason in dict.fromkeys(self.uncovered.values()):
            paths = [path for path, own in self.uncovered.items() if own == reason]
            lines.append(f"not covered: {listed(paths, MAX_IN_A_LINE)}: {reason}")
        if self.skipped:
            lines.append(f"Undo does not cover: {listed(self.skipped, MAX_IN_A_LINE)}")
        if self.rescued:
            lines.append(f"Versions that would otherwise be lost are in {self.rescued}")
        if self.interrupted:
            lines.append("This turn was killed or cut short, so edits made since may be among these changes.")
        return lines

    def advice(self, command: str) -> list[str]:
        """How to go on after a conflict or a failure."""
        if not self.conflicts:
            return []
        if CHANGED_SINCE not in self.conflicts.values():
            return [f"This is not finished. Remove the cause, then run {command} again."]
        return [f"This is not finished. To replace those changes: {command} --force. To keep them: {command} --keep"]


class Disk:
    """The project as it is now. `root` ends in a slash; other paths are relative to it."""

    def __init__(self, store: Store, root: str, largest: int) -> None:
        self._store, self._root, self._largest = store, root, largest
        self._modes: dict[str, int] = {}
        self._times: Mapping[str, int] = {}

    def entry(self, path: str) -> Entry | None:
        """What is at a path, saved to the store."""
        try:
            for parent in lineage(path)[:-1]:
                if not stat.S_ISDIR(os.lstat(self._root + parent).st_mode):
                    return None
            found = os.lstat(self._root + path)
            if stat.S_ISDIR(found.st_mode):
                return Entry("folder", self._modes.get(path, stat.S_IMODE(found.st_mode)))
            if stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode):
                return entry_of(self._store, self._root + path, found, self._largest)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            pass
        return _FOREIGN

    def plan(self, edits: list[Edit], force: bool) -> tuple[list[Edit], Restored]:
        """The moves that take the edits back, and what must be left. With `force`, later changes give way."""
        histories = by_path(edits)
        spellings = Counter(path.casefold() for path in histories)
        moves, left = [], Restored()
        with self._opened(histories):
            for path, history in sorted(histories.items()):
                now = self._stamp_in(history) or self.entry(path)
                if now and spellings[path.casefold()] > 1 and not self._is_spelled_so(path):
                    now = None
                target, whole = (history[0].before, True) if force else rewind(self._store, now, history)
                move = Edit(path, now, target)
                if not whole:
                    left.conflicts[path] = CHANGED_SINCE
                if now != target and move.is_saved:
                    moves.append(move)
                elif now != target:
                    left.uncovered[path] = NOT_SAVED
        return moves, left

    def apply(self, moves: list[Edit], times: Mapping[str, int] | None = None) -> tuple[list[Edit], dict[str, str]]:
        """Returns the moves that are now in place, and the reason for each that failed. Some files get old `times`."""
        self._times = times or {}
        failed: dict[str, str] = {}
        with self._opened(move.path for move in moves):
            for step, ordered in ((self._clear, moves[::-1]), (self._place, moves)):
                for move in ordered:
                    try:
                        if move.path not in failed and not step(move):
                            failed[move.path] = CHANGED_SINCE
                    except (FileExistsError, NotADirectoryError, IsADirectoryError):
                        failed[move.path] = CHANGED_SINCE
                    except OSError as error:
                        failed[move.path] = f"could not be put back: {error.strerror}"
        return [move for move in moves if move.path not in failed], failed

    def _clear(self, move: Edit) -> bool:
        """Remove what the new entry cannot simply replace."""
        path, before, after = move
        if before is None or (after is not None and is_folder(before) == is_folder(after)):
            return True
        if (now := self.entry(path)) in (None, after):
            return True
        if is_folder(now) and is_folder(before):
            self._remove_folder(path)
            return after is None or self.entry(path) is None
        if now == before:
            os.unlink(self._root + path)
        return now == before

    def _remove_folder(self, path: str) -> None:
        """One that holds somebody's files stays."""
        import shutil

        full = self._root + path
        if set(os.listdir(full)) <= {"__pycache__", RESTORING}:
            shutil.rmtree(full)
            self._modes.pop(path, None)

    def _place(self, move: Edit) -> bool:
        path, before, after = move
        if after is None or (now := self.entry(path)) == after:
            return True
        if is_folder(now) and is_folder(after):
            self._modes[path] = after.mode
            return True
        if now != before and not (now is None and is_folder(before) != is_folder(after)):
            return False
        for parent in lineage(path)[:-1]:
            # This fails on a link that now stands where a folder stood.
            if not is_folder(self.entry(parent)):
                os.mkdir(self._root + parent)
        if is_folder(after):
            os.mkdir(self._root + path, after.mode | stat.S_IRWXU)
            self._modes[path] = after.mode
            _give_to_owner(self._root + path, os.path.dirname(self._root + path))
        else:
            self._replace(self._root + path, after, exists=is_file(now))
        return True

    def _replace(self, full: str, entry: Entry, exists: bool) -> None:
        folder, name = os.path.split(full)
        draft = os.path.join(folder, RESTORING)
        with suppress(FileNotFoundError):
            os.unlink(draft)
        try:
            create(draft, entry, self._store.get(entry.id), owned_like=full if exists else folder)
            if moment := self._times.get(full.removeprefix(self._root)):
                os.utime(draft, ns=(moment, moment), follow_symlinks=False)
            os.replace(draft, full)
        except BaseException:
            with suppress(OSError):
                os.unlink(draft)
            raise
        if name.endswith(".py"):
            _drop_bytecode(folder, name.removesuffix(".py"))

    def _stamp_in(self, history: list[Edit]) -> Entry | None:
        """A file that a snapshot had no room for is known only by its stamp, so it is compared by that."""
        stamps = [side for edit in history for side in (edit.before, edit.after) if side and side.kind == "unsaved"]
        with suppress(OSError):
            if stamps and (now := unsaved_entry(os.lstat(self._root + history[0].path))) in stamps:
                return now
        return None

    def _is_spelled_so(self, path: str) -> bool:
        """A file system that ignores case finds `Readme` under `README` too."""
        try:
            return all(
                os.path.basename(part) in os.listdir(self._root + os.path.dirname(part)) for part in lineage(path)
            )
        except OSError:
            return True

    @contextmanager
    def _opened(self, paths: Iterable[str]) -> Iterator[None]:
        """Open the folders on the way that deny their owner access. Afterwards each gets its mode in `_modes`."""
        try:
            for part in sorted({part for path in paths for part in lineage(path)}):
                with suppress(OSError):
                    mode = os.lstat(self._root + part).st_mode
                    if stat.S_ISDIR(mode) and ~mode & stat.S_IRWXU and is_folder(self.entry(part)):
                        os.chmod(self._root + part, stat.S_IMODE(mode) | stat.S_IRWXU)
                        self._modes[part] = stat.S_IMODE(mode)
            yield
        finally:
            for part in sorted(self._modes, reverse=True):
                with suppress(OSError):
                    if is_folder(self.entry(part)):
                        os.chmod(self._root + part, self._modes[part])
            self._modes.clear()


def create(path: str, entry: Entry, data: bytes, owned_like: str | None = None) -> None:
    """Make a new file or link."""
    if entry.kind == "link":
        os.symlink(data, os.fsencode(path))
    else:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
    if owned_like:
        _give_to_owner(path, owned_like)
    if entry.kind != "link":
        os.chmod(path, entry.mode)


def _drop_bytecode(folder: str, module: str) -> None:
    """Python trusts bytecode whose source has the same size and the same second, which a quick undo can bring about."""
    cache = os.path.join(folder, "__pycache__")
    if os.path.islink(cache):
        return
    with suppress(OSError), os.scandir(cache) as entries:
        for entry in entries:
            if entry.name.startswith(f"{module}.") and entry.name.endswith(".pyc"):
                with suppress(OSError):
                    os.unlink(entry.path)


def _some(items: list[str]) -> list[str]:
    return items if len(items) <= MAX_LISTED else [*items[:MAX_LISTED], f"and {len(items) - MAX_LISTED:,} more"]


def _give_to_owner(path: str, like: str) -> None:
    """Root, as in a container, must not take over the user's files."""
    if os.geteuid() == 0:
        with suppress(OSError):
            found = os.lstat(like)
            os.chown(path, found.st_uid, found.st_gid, follow_symlinks=False)


def rewind(store: Store, now: Entry | None, history: list[Edit]) -> tuple[Entry | None, bool]:
    """How far back the path can go, and whether that is all the way."""
    if now == history[0].before:
        return now, True
    whole = True
    for edit in reversed(history):
        if now == edit.after or (is_folder(now) and is_folder(edit.after) and not is_folder(edit.before)):
            now = edit.before
        elif now != edit.before:
            merged = _merged(store, edit.after, edit.before, now)
            now, whole = merged or now, whole and merged is not None
    return now, whole


def merge_text(base: str, ours: str, theirs: str) -> str | None:
    """Both sets of changes to `base`, or None if any two touch."""
    lines = split_lines(base)
    changes = set()
    for side in (split_lines(ours), split_lines(theirs)):
        changes |= {(start, end, "".join(side[c:d])) for start, end, c, d in differences(lines, side)}
    pieces: list[str] = []
    position = 0
    for start, end, replacement in sorted(changes):
        if pieces and start <= position:
            return None
        pieces += [*lines[position:start], replacement]
        position = end
    return "".join(pieces + lines[position:])


def _merged(store: Store, base: Entry | None, ours: Entry | None, theirs: Entry | None) -> Entry | None:
    if not (base and ours and theirs and base.kind == ours.kind == theirs.kind == "file"):
        return None
    mode = ours.mode if theirs.mode == base.mode else theirs.mode
    if base.id in (ours.id, theirs.id):
        return Entry("file", mode, theirs.id if base.id == ours.id else ours.id)
    # Latin-1 gives every byte back as it was.
    texts = [store.get(entry.id).decode("latin-1") for entry in (base, ours, theirs)]
    merged = None if any("\0" in text for text in texts) else merge_text(*texts)
    return None if merged is None else Entry("file", mode, store.put(merged.encode("latin-1")))
