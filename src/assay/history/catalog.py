"""Which conversations are saved. It reads headers only, and loads nothing of the library, so that a list is instant."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from assay.errors import UsageError
from assay.history.header import MAX_HEADER_BYTES, parse_header
from assay.places import project_key, state_dir

SUFFIX = ".jsonl"
_USUAL_HEADER_BYTES = 512


class Saved(NamedTuple):
    """`updated` is in seconds since the epoch. `excerpt` is the text around a search's match."""

    id: str
    title: str
    updated: float
    project: str
    path: str
    excerpt: str = ""


class Catalog:
    """The conversations of one project. A unique start of an id will do for the id, and None is the latest."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.folder = state_dir() / "conversations" / project_key(self.root)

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
            if name.startswith(wanted) and (saved := describe(modified, name, path)):
                raise UsageError(f"Conversation {saved.id} belongs to another project. Add: -C {saved.project}")
        raise UsageError(f"There is no conversation {wanted!r}. List them with: assay sessions")

    def recent(self, everywhere: bool = False) -> Iterator[Saved]:
        """Newest first. Only the header of each is read, and only when it is reached."""
        return filter(None, (describe(*entry) for entry in self._newest_first(everywhere)))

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


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def describe(modified: float, name: str, path: str, excerpt: str = "") -> Saved | None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            if b"\n" not in (start := os.read(descriptor, _USUAL_HEADER_BYTES)):
                start += os.read(descriptor, MAX_HEADER_BYTES)
        finally:
            os.close(descriptor)
        header = parse_header(start.partition(b"\n")[0].decode(errors="replace").removeprefix("\ufeff"), name)
    except OSError:
        return None
    except UsageError as problem:
        header = {"title": f"({problem})"}
    return Saved(name, str(header.get("title", "")), modified, str(header.get("project", "")), path, excerpt)
