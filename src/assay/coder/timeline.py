"""Undo and redo a turn's files and its part of the conversation together."""

from typing import TYPE_CHECKING, Any, NamedTuple

from assay.core.conversation import Conversation
from assay.core.messages import Message, is_from_user
from assay.core.threads import in_thread
from assay.workspace.workspace import Workspace

if TYPE_CHECKING:
    from assay.workspace.snapshots.restore import Restored

MAX_TURNS = 20
_KEY = "turns"
_OPENING_CHARS = 80


class _Undone(NamedTuple):
    messages: tuple[Message, ...]
    state: dict[str, Any]
    recorded: int | None


class Rewound(NamedTuple):
    """`task` opens the turn that was undone or redone. `files` is None if it changed none."""

    task: str
    files: "Restored | None"

    def lines(self) -> list[str]:
        return self.files.lines() if self.files else ["That turn changed no files."]


class Timeline:
    """Where each turn began is kept in the conversation's state, so undo also works after a resume."""

    def __init__(self, conversation: Conversation, workspace: Workspace) -> None:
        self._conversation = conversation
        self._workspace = workspace
        self._undone: list[_Undone] = []

    def mark(self, task: str) -> dict[str, Any]:
        state = {key: value for key, value in self._conversation.state.items() if key != _KEY}
        return {"at": len(self._conversation.messages), "opening": task[:_OPENING_CHARS], "state": state}

    def record(self, mark: dict[str, Any], recorded: int | None) -> None:
        self._undone.clear()
        self._conversation.remember(_KEY, [*self._turns, mark | {"recorded": recorded}][-MAX_TURNS:])

    async def undo(self, force: bool = False, keep: bool = False) -> Rewound | None:
        """The conversation follows only once the files have gone back without a conflict."""
        journal = self._workspace.journal
        unfinished = await in_thread(journal.unfinished)
        if not self._turns or unfinished not in (None, self._turns[-1]["recorded"]):
            files = await in_thread(journal.undo, unfinished, force, keep)
            return self._files_only(files, "took back") if files else None
        *earlier, last = self._turns
        files = None
        if last["recorded"] is not None:
            files = await in_thread(journal.undo, last["recorded"], force, keep)
        if files and files.conflicts:
            return self._files_only(files, "took back")
        conversation = self._conversation
        self._undone.append(_Undone(tuple(conversation.messages), dict(conversation.state), last["recorded"]))
        start = self._start_of(last)
        self._set(conversation.messages[:start], last["state"] | {_KEY: earlier}, "undo")
        if start is None:  # The turn has been summarised, so it cannot be cut out.
            conversation.tell(f"The user took back the turn that began: {last['opening']}")
        return Rewound(last["opening"], files)

    async def redo(self, force: bool = False, keep: bool = False) -> Rewound | None:
        journal = self._workspace.journal
        unfinished = await in_thread(journal.unfinished)
        if not self._undone or unfinished not in (None, self._undone[-1].recorded):
            files = await in_thread(journal.redo, unfinished, force, keep)
            return self._files_only(files, "restored") if files else None
        undone, files = self._undone[-1], None
        if undone.recorded is not None:
            files = await in_thread(journal.redo, undone.recorded, force, keep)
        if files and files.conflicts:
            return self._files_only(files, "restored")
        self._undone.pop()
        self._set(list(undone.messages), undone.state, "redo")
        return Rewound(self._turns[-1]["opening"], files)

    @property
    def _turns(self) -> list[dict[str, Any]]:
        return self._conversation.state.get(_KEY) or []

    def _start_of(self, turn: dict[str, Any]) -> int | None:
        """Compaction only ever moves a message towards the start."""
        for index, message in reversed(list(enumerate(self._conversation.messages[: turn["at"] + 1]))):
            if is_from_user(message) and message.text.startswith(turn["opening"]):
                return index
        return None

    def _set(self, messages: list[Message], state: dict[str, Any], reason: str) -> None:
        self._conversation.reset(messages, reason)
        for key in sorted(self._conversation.state.keys() | state.keys()):
            if self._conversation.state.get(key) != state.get(key):
                self._conversation.remember(key, state.get(key))

    def _files_only(self, files: "Restored", verb: str) -> Rewound:
        if self._conversation.messages and (files.changes or not files.conflicts):
            which = "some of the" if files.conflicts else "the"
            self._conversation.tell(f"The user {verb} {which} file changes of the task: {files.label}")
        return Rewound(files.label, files)
