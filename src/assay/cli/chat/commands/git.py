"""git, for /commit and /review. It runs in the sandbox, since hooks and filters are the project's code."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from assay.coder.coder import Coder
from assay.errors import AssayError

TIMEOUT_SECONDS = 600
MAX_OUTPUT_BYTES = 5_000_000
MAX_NEW_FILES_SHOWN = 20


class GitError(AssayError):
    pass


class Entry(NamedTuple):
    """`path` is relative to the repository's root. `state` is git's letter, with ? for a new file."""

    state: str
    path: str


class Git:
    def __init__(self, coder: Coder) -> None:
        self._coder = coder

    async def staged(self) -> list[Entry]:
        """In the whole repository, because a commit takes them all."""
        return [Entry(states[0], path) for states, path in await self._status() if states[0] not in " ?"]

    async def unstaged(self) -> list[Entry]:
        """In the project's folder."""
        return [Entry(states[1], path) for states, path in await self._status(".") if states[1] != " "]

    async def may_show(self, entries: Sequence[Entry]) -> list[Entry]:
        """Without the files that hold secrets, or that a deny rule names."""
        up = await self._way_up()
        root, hidden = self._coder.root, self._coder.workspace.files.hidden
        return [entry for entry in entries if not hidden(Path(os.path.normpath(root / up / entry.path)))]

    async def uncommitted(self) -> str:
        return await self.diff(await self.staged(), staged=True) + await self.diff(await self.unstaged(), staged=False)

    async def diff(self, entries: Sequence[Entry], staged: bool) -> str:
        entries, up = await self.may_show(entries), await self._way_up()
        diff = ["diff", "--no-color", "--no-ext-diff"]
        tracked = [_exactly(entry.path) for entry in entries if entry.state != "?"]
        parts = [await self._data(*diff, *(["--cached"] if staged else []), "--", *tracked)] if tracked else []
        for path in [entry.path for entry in entries if entry.state == "?"][:MAX_NEW_FILES_SHOWN]:
            parts.append(await self._data(*diff, "--no-index", "--", os.devnull, up + path, accept=(0, 1)))
        return b"".join(parts).decode(errors="replace")

    async def recent_subjects(self) -> str:
        return (await self._data("log", "-8", "--format=%s", accept=(0, 128))).decode(errors="replace")

    async def commit(self, message: str, add: Sequence[Entry]) -> str:
        with self._coder.workspace.shell.granted("git"):
            if add:
                await self._run("add", "--", *(_exactly(entry.path) for entry in add))
            return await self._run("commit", f"--message={message}")

    async def _status(self, *within: str) -> list[tuple[str, str]]:
        listing = await self._data(
            "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--", *within
        )
        return [(record[:2], record[3:]) for record in os.fsdecode(listing).split("\0") if record]

    async def _way_up(self) -> str:
        return os.fsdecode(await self._data("rev-parse", "--show-cdup")).strip()

    async def _data(self, *arguments: str, accept: Sequence[int] = (0,)) -> bytes:
        """Standard output, byte for byte."""
        output = bytearray()

        def keep(data: bytes) -> None:
            output.extend(data[: max(0, MAX_OUTPUT_BYTES - len(output))])

        command = ["sh", "-c", 'exec git --no-optional-locks "$@" 2>/dev/null', "sh", *arguments]
        done = await self._coder.workspace.shell.run(command, timeout=TIMEOUT_SECONDS, on_output=keep)
        if done.exit_code not in accept:
            raise GitError("This folder is not in a git repository that git can read. `!git status` says why.")
        return bytes(output)

    async def _run(self, *arguments: str) -> str:
        done = await self._coder.workspace.shell.run(["git", *arguments], timeout=TIMEOUT_SECONDS, limit=4_000)
        if done.exit_code:
            raise GitError(f"git {arguments[0]} failed, so nothing was committed:\n{done.output.strip()}")
        return done.output.strip()


def _exactly(path: str) -> str:
    return f":(top,literal){path}"
