"""Saved conversations: a folder of logs for each project, and single files for library users."""

import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from assay.core.conversation import Conversation
from assay.core.messages import AssistantMessage, JsonObject, Message
from assay.errors import UsageError
from assay.history.log import ConversationLog, encode, keys_in_environment, title_of
from assay.history.records import (
    MAX_HEADER_BYTES,
    header_record,
    parse_header,
    read_records,
    replay,
    snapshot,
    usage_record,
)
from assay.places import project_key, state_dir

SUFFIX = ".jsonl"
_EXCERPT_CHARS = 50


@dataclass(frozen=True)
class Saved:
    """`updated` is in seconds since the epoch. `excerpt` is the text around a search's match."""

    id: str
    title: str
    updated: float
    project: str
    path: str
    excerpt: str = ""


class Store:
    """The conversations of one project. A unique start of an id will do for the id, and None is the latest."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.folder = state_dir() / "conversations" / project_key(self.root)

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
        copy.usage = original.usage
        copy.close_open_calls([call.id for call in copy.open_calls()])
        log = self.create(copy)
        log.write(usage_record(copy.usage))
        return log

    def find(self, conversation_id: str | None = None) -> Path:
        wanted = (conversation_id or "").strip().lower()
        matches = [path for _, name, path in self._newest_first() if name.startswith(wanted)]
        if len(matches) == 1 or (matches and not wanted):
            return Path(matches[0])
        if matches:
            raise UsageError(f"{len(matches)} conversations start with {wanted!r}. Give more of the id.")
        if not wanted:
            raise UsageError(f"There is no saved conversation for {self.root}. Start one with: assay")
        for modified, name, path in self._newest_first(everywhere=True):
            if name.startswith(wanted) and (saved := _describe(modified, name, path)):
                raise UsageError(f"Conversation {saved.id} belongs to another project. Add: -C {saved.project}")
        raise UsageError(f"There is no conversation {wanted!r}. List them with: assay sessions")

    def recent(self, everywhere: bool = False) -> Iterator[Saved]:
        """Newest first. Only the header of each is read, and only when it is reached."""
        return filter(None, (_describe(*entry) for entry in self._newest_first(everywhere)))

    def search(self, text: str, everywhere: bool = False) -> Iterator[Saved]:
        """Those that hold `text`, in any case, in a message, a call or a result."""
        words = text.split()
        pattern = re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE)
        # A plain word is saved as it is, so a file without it need not be parsed.
        hint = max(re.findall(r"[a-z0-9_]+", text.lower()), key=len, default="").encode()
        for entry in self._newest_first(everywhere):
            if (excerpt := _excerpt(Path(entry[2]), pattern, hint)) and (saved := _describe(*entry, excerpt)):
                yield saved

    def _facts(self) -> JsonObject:
        return {"project": str(self.root), "created": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}

    def _newest_first(self, everywhere: bool = False) -> list[tuple[float, str, str]]:
        found = []
        for folder in [entry.path for entry in _entries(self.folder.parent)] if everywhere else [str(self.folder)]:
            for entry in _entries(folder):
                try:
                    if entry.name.endswith(SUFFIX) and entry.is_file() and (status := entry.stat()).st_size:
                        found.append((status.st_mtime, entry.name.removesuffix(SUFFIX), entry.path))
                except OSError:
                    continue
        return sorted(found, reverse=True)


def save(conversation: Conversation, path: Path) -> None:
    """Write one file, all at once, for its owner only."""
    import tempfile

    keys = keys_in_environment()
    data = encode([header_record(title=title_of(conversation, keys)), *snapshot(conversation)], keys)
    try:
        target = Path(os.path.realpath(path.expanduser()))
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".assay-") as folder:
            draft = Path(folder, "conversation")
            draft.touch(0o600)
            draft.write_bytes(data)
            draft.replace(target)
    except OSError as error:
        raise UsageError(f"Cannot save to {path}: {error.strerror}. Choose another path.") from None


def load(path: Path) -> Conversation:
    """A saved conversation, no longer tied to its file."""
    conversation = replay(path.expanduser()).conversation
    # Whoever wrote the file may have gone on to run them.
    conversation.close_open_calls([call.id for call in conversation.open_calls()])
    return conversation


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _describe(modified: float, name: str, path: str, excerpt: str = "") -> Saved | None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            start = os.read(descriptor, MAX_HEADER_BYTES)
        finally:
            os.close(descriptor)
        header = parse_header(start.partition(b"\n")[0].decode(errors="replace").removeprefix("\ufeff"), name)
    except OSError:
        return None
    except UsageError as problem:
        header = {"title": f"({problem})"}
    return Saved(name, str(header.get("title", "")), modified, str(header.get("project", "")), path, excerpt)


def _excerpt(path: Path, pattern: re.Pattern[str], hint: bytes) -> str:
    try:
        with path.open("rb") as file:
            if not any(hint in line.lower() for line in file):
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
