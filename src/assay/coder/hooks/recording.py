"""Put every change that a turn makes into the journal, so that it can be undone."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from assay.core.events import Emit, Notice
from assay.core.threads import in_thread
from assay.core.tools import Output
from assay.core.turn import Call, Hook, Proceed
from assay.errors import AssayError
from assay.wording import listed
from assay.workspace.workspace import Workspace

if TYPE_CHECKING:
    from assay.workspace.snapshots.restore import Restored

T = TypeVar("T")
MAX_NAMED = 5
SLOW_SECONDS = 2


class Recorder(Hook):
    """A change that cannot be recorded does not run. Put it after `Policy`, so that no step waits on the user."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # The label and the session of a turn that the journal has not yet been told of.
        self._opening: tuple[str, str] | None = None
        self._mentioned: set[str] = set()
        self._in_step = False
        self._emit: Emit | None = None

    def begin_turn(self, label: str, session: str = "") -> None:
        """The journal hears of it at the first step, so a turn that only reads never loads the snapshots."""
        self._opening = label, session
        if self._workspace.has_snapshots:
            self._workspace.snapshots.require_scan()

    def end_turn(self) -> int | None:
        """Returns the turn's number in the journal, or None if it changed nothing."""
        if not self._workspace.has_snapshots:
            return None
        journal = self._workspace.journal
        try:
            try:
                self._tell_of(journal.settle())
            finally:
                number = journal.end()
            return number
        except AssayError as error:
            self._tell(f"This turn could not be recorded for undo. {error}")
            return None

    async def around_call(self, call: Call, proceed: Proceed) -> Output:
        if call.effect == "read" or call.tool.traits.delegates:
            return await proceed(call)
        paths = self._target_of(call)
        whole = not (paths and self._changes_one_file(call, paths[0]))
        async with self.recording(call.emit, paths, whole, outputs=not call.tool.traits.runs_checks):
            return await proceed(call)

    @asynccontextmanager
    async def recording(
        self, emit: Emit | None = None, paths: Sequence[str] = (), whole: bool = True, outputs: bool = False
    ) -> AsyncIterator[None]:
        """What changes inside the block belongs to the turn. For work outside a tool call, such as a check.

        Changes to build output do so only with `outputs`.
        """
        if self._in_step:
            yield
            return
        self._emit, journal = emit, self._workspace.journal
        if self._opening:
            journal.begin(*self._opening, reaches_outside=bool(self._workspace.fence.extra_dirs))
            self._opening = None
        slow = asyncio.get_running_loop().call_later(SLOW_SECONDS, self._tell, "Taking a snapshot for undo…", False)
        try:
            journal.open_step(await in_thread(journal.mark, paths, whole, outputs))
        except AssayError as error:
            self._tell(f"No snapshot could be taken, so nothing may be changed. {error}")
            raise AssayError(f"this did not run, because it could not have been undone. {error}") from error
        finally:
            slow.cancel()
        self._in_step = True
        try:
            yield
        finally:
            try:
                self._tell_of(await _to_the_end(journal.close_step))
            except AssayError as error:
                self._tell(f"The last change could not be recorded for undo. {error}")
            finally:
                self._in_step = False

    async def roll_back(self, tree: str, emit: Emit | None = None) -> "Restored":
        """Set the files that this turn changed to what they are in a snapshot. Other people's changes stay."""
        async with self.recording(emit):
            return await _to_the_end(lambda: self._workspace.journal.roll_back(tree))

    def _tell_of(self, uncovered: dict[str, str]) -> None:
        """A loss is a warning. What was only made or built is mentioned, and only once."""
        if not uncovered:
            return
        from assay.workspace.snapshots.steps import CREATED, REBUILT

        made = {path for path, reason in uncovered.items() if reason in (CREATED, REBUILT)}
        if lost := uncovered.keys() - made:
            self._tell(f"Undo does not cover the change to {listed(sorted(lost), MAX_NAMED)}.")
        if new := made - self._mentioned:
            self._tell(f"Undo does not cover {listed(sorted(new), MAX_NAMED)}, which snapshots leave out.", False)
            self._mentioned |= new

    def _tell(self, text: str, warning: bool = True) -> None:
        if self._emit:
            self._emit(Notice(text, warning))

    def _target_of(self, call: Call) -> list[str]:
        path = call.arguments.get("path")
        if call.effect != "write" or not isinstance(path, str):
            return []
        with suppress(AssayError):  # The tool itself will say what is wrong with the path.
            target: Path = self._workspace.fence.resolve(path, write=True)
            if target.is_relative_to(self._workspace.root):
                return [target.relative_to(self._workspace.root).as_posix()]
            if any(target.is_relative_to(folder) for folder in self._workspace.fence.extra_dirs):
                call.emit(Notice(f"Undo does not cover {target}: it is outside the project.", warning=True))
        return []

    def _changes_one_file(self, call: Call, path: str) -> bool:
        """If so, the project need not be scanned. A hook inside this one, such as a formatter, could change more."""
        with suppress(OSError):
            if (self._workspace.root / path).stat().st_nlink > 1:
                return False
        hooks = list(call.turn.hooks)
        inner = hooks[hooks.index(self) + 1 :] if self in hooks else hooks
        plain = all(type(hook).around_call is Hook.around_call for hook in inner)
        return plain and call.tool.traits.edits_one_file


async def _to_the_end(work: Callable[[], T]) -> T:
    """Run in a thread. A cancellation takes effect only afterwards, so the next step cannot overlap it."""
    task = asyncio.ensure_future(in_thread(work))
    cancelled = False
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            cancelled = True
    if cancelled:
        task.exception()
        raise asyncio.CancelledError
    return task.result()
