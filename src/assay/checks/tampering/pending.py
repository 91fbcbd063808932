"""Test changes that nobody has accepted. They stay suspect in later turns, also those of another process."""

import base64
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from assay import places
from assay.checks.change import Change
from assay.checks.state_files import keep_newest, load, save
from assay.checks.tampering.edits import changed_tests, edit_of
from assay.checks.tampering.originals import Originals, find_originals
from assay.toolchains import layout
from assay.toolchains.check import Check
from assay.toolchains.scope import may_hold_tests
from assay.workspace.snapshots.snapshots import Snapshots
from assay.workspace.snapshots.store import SnapshotError

FORMAT = 1
MAX_CONVERSATIONS = 200

_PENDING, _WRITTEN = "disputes", "written-tests"


@dataclass(frozen=True)
class _Pending:
    """`left_as` holds a digest of each file as the model left it."""

    originals: Originals = field(default_factory=Originals)
    left_as: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def over(originals: Originals, snapshots: Snapshots, tree: str) -> "_Pending":
        return _Pending(originals, {path: _digest(snapshots.read(tree, path)) for path in originals.everything})

    def still_in(self, snapshots: Snapshots, tree: str) -> Originals:
        """A file that the user has edited since is theirs, and so is the new original."""

        def kept(files: dict[str, bytes | None]) -> dict[str, bytes | None]:
            now = {path: _digest(snapshots.read(tree, path)) for path in files}
            return {path: old for path, old in files.items() if self.left_as[path] == now[path] != _digest(old)}

        return Originals(kept(self.originals.tests), kept(self.originals.configuration))


class PendingChanges:
    """What one turn's test changes mean for the next.

    A weakened test does not become the original just because a new turn has begun, and nor does a test that the
    conversation wrote. `forgive` drops all that is pending.
    """

    def __init__(self, snapshots: Snapshots, forgive: bool = False) -> None:
        self._snapshots, self._forgive = snapshots, forgive
        self._pending = _Pending()

    def open(self, session: str, tree: str, checks: Sequence[Check]) -> tuple[Originals, Originals]:
        """For the tree that a turn starts from, `Base.pending` and `Base.written`."""
        if self._forgive:
            return Originals(), Originals()
        pending = self._pending.still_in(self._snapshots, tree)
        if not session:
            return pending, Originals()
        file = _PendingFile(self._snapshots, _PENDING, session)
        pending |= file.still_in(tree, checks)
        file.save(_Pending.over(pending, self._snapshots, tree), running_since=tree)
        return pending, _PendingFile(self._snapshots, _WRITTEN, session).still_in(tree, checks)

    def close(self, session: str, change: Change, cleared: bool) -> None:
        """Keep what a turn leaves pending: nothing if its test changes were `cleared`."""
        self._pending = _Pending()
        if not (cleared or self._forgive):
            own, carried = change.originals
            self._pending = _Pending.over(own | carried, self._snapshots, change.final)
        if session:
            _PendingFile(self._snapshots, _PENDING, session).save(self._pending)
            written = _Pending.over(_written(change), self._snapshots, change.final)
            _PendingFile(self._snapshots, _WRITTEN, session).save(written)


def forget_pending(snapshots: Snapshots, session: str) -> None:
    _PendingFile(snapshots, _PENDING, session).save(_Pending())


def _written(change: Change) -> Originals:
    """What each test file was before the conversation, if all that it has done there is add tests.

    A test that it moved from another file, or removed and brought back, is not one that it wrote.
    """
    read, earlier = change.snapshots.read, change.base.written.tests
    written = {path: old for path, old in earlier.items() if path not in change.paths}
    known = change.base.pending.tests | earlier
    before = {
        path: known[path] if path in known else read(change.base.tree, path)
        for path in (*change.paths, *change.base.pending.tests)
        if layout.is_code(path) and (layout.is_test_file(path) or may_hold_tests(path))
    }
    edits = [edit_of(path, old, read(change.final, path)) for path, old in before.items()]
    pairs, new = changed_tests(edits)
    # A test that is gone may live on, rewritten, as any of the new ones.
    fresh = set() if any(pair.new is None for pair in pairs) else set(new)
    for edit in edits:
        changed, added = changed_tests([edit])
        only_adds = edit.keeps_its_support or (edit.old and not layout.is_test(edit.path))
        if added and not changed and only_adds and fresh.issuperset(added):
            written[edit.path] = before[edit.path]
    return Originals(written)


class _PendingFile:
    """One conversation's. It holds the originals themselves, because snapshots are pruned."""

    def __init__(self, snapshots: Snapshots, folder: str, session: str) -> None:
        self._snapshots = snapshots
        self._path = places.state_dir() / folder / places.project_key(snapshots.root) / f"{session}.json"

    def still_in(self, tree: str, checks: Sequence[Check]) -> Originals:
        record = load(self._path, FORMAT)
        try:
            groups = ({path: _bytes(text) for path, text in record[key].items()} for key in ("tests", "configuration"))
            saved = _Pending(Originals(*groups), record["left_as"]).still_in(self._snapshots, tree)
        except (KeyError, TypeError, ValueError, AttributeError):
            return Originals()
        with suppress(SnapshotError):
            if killed := record.get("running_since"):
                return find_originals(self._snapshots, killed, tree, checks) | saved
        return saved

    def save(self, pending: _Pending, running_since: str = "") -> None:
        """`running_since` is the starting tree of a turn in progress, which a kill would leave unjudged."""
        if not pending.originals and not running_since:
            with suppress(OSError):
                self._path.unlink()
            return
        groups = {
            key: {path: _text(old) for path, old in files.items()} for key, files in vars(pending.originals).items()
        }
        save(self._path, FORMAT, groups | {"left_as": pending.left_as, "running_since": running_since})
        keep_newest(self._path.parent, MAX_CONVERSATIONS)


def _digest(data: bytes | None) -> str:
    return "" if data is None else hashlib.sha256(data).hexdigest()


def _text(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()


def _bytes(text: str | None) -> bytes | None:
    return None if text is None else base64.b64decode(text)
