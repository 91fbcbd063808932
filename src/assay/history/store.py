"""Saved conversations: a folder of logs for each project, and single files for library users."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from assay.core.conversation import Conversation
from assay.core.messages import AssistantMessage, JsonObject, Message
from assay.errors import UsageError
from assay.history.catalog import SUFFIX, Catalog, Saved, describe
from assay.history.header import header_record
from assay.history.log import ConversationLog
from assay.history.masking import Mask
from assay.history.records import read_records, replay, snapshot, usage_record
from assay.places import expand_home, write_whole

_EXCERPT_CHARS = 50
_BLOCK_BYTES = 1 << 16


class Store(Catalog):
    def create(self, conversation: Conversation | None = None) -> ConversationLog:
        """A new log, which follows `conversation` (or a new one) from now on."""
        path = self.folder / f"{os.urandom(6).hex()}{SUFFIX}"
        return ConversationLog(path, conversation or Conversation(), **self._facts())

    def open(self, conversation_id: str | None = None) -> ConversationLog:
        return ConversationLog.resume(self.find(conversation_id), **self._facts())

    def fork(self, source: Conversation | str | None = None) -> ConversationLog:
        """A new conversation that starts as a copy of a live or a saved one."""
        original = source if isinstance(source, Conversation) else load(self.find(source))
        copy = Conversation(original.messages, dict(original.state))
        copy.usage, copy.redact = original.usage, original.redact
        copy.close_open_calls([call.id for call in copy.open_calls()])
        log = self.create(copy)
        log.write(usage_record(copy.usage))
        return log

    def search(self, text: str, everywhere: bool = False) -> Iterator[Saved]:
        """Those that hold `text`, in any case, in a message, a call or a result."""
        words = text.split()
        pattern = re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE)
        # A plain word is saved as it is, so a file without it need not be parsed.
        hint = max(re.findall(r"[a-z0-9_]+", text.lower()), key=len, default="").encode()
        for entry in self._newest_first(everywhere):
            if (excerpt := _excerpt(Path(entry[2]), pattern, hint)) and (saved := describe(*entry, excerpt)):
                yield saved

    def _facts(self) -> JsonObject:
        return {"project": str(self.root), "created": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}


def save(conversation: Conversation, path: Path) -> None:
    """Write one file, all at once, for its owner only."""
    mask = Mask(conversation)
    data = mask.lines([header_record(title=mask.title()), *snapshot(conversation)])
    try:
        target = Path(os.path.realpath(expand_home(path)))
        target.parent.mkdir(parents=True, exist_ok=True)
        write_whole(target, data)
    except OSError as error:
        raise UsageError(f"Cannot save to {path}: {error.strerror}. Choose another path.") from None


def load(path: Path) -> Conversation:
    """A saved conversation, no longer tied to its file."""
    conversation = replay(expand_home(path)).conversation
    conversation.close_unless_paused()
    return conversation


def _excerpt(path: Path, pattern: re.Pattern[str], hint: bytes) -> str:
    try:
        with path.open("rb") as file:
            blocks = iter(lambda: file.read(_BLOCK_BYTES) + file.readline(), b"")
            if not any(hint in block.lower() for block in blocks):
                return ""
        for _, message in read_records(path):
            if message and (found := pattern.search(text := _searchable(message))):
                return " ".join(text[max(0, found.start() - _EXCERPT_CHARS) : found.end() + _EXCERPT_CHARS].split())
    except (OSError, UsageError):
        pass  # One unreadable file must not end the search.
    return ""


def _searchable(message: Message) -> str:
    calls = message.calls if isinstance(message, AssistantMessage) else ()
    return "\n".join([message.text, *(" ".join([call.name, *map(str, call.arguments.values())]) for call in calls)])
