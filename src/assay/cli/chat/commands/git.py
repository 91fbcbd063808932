"""/commit, and the changes for /review. git runs in the sandbox, since hooks and filters are the project's code."""

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from assay.cli.chat.chat import Chat
from assay.cli.chat.input.questions import Choice
from assay.coder.coder import Coder
from assay.core.dispatch import clip
from assay.core.messages import UserMessage
from assay.core.model import Request
from assay.core.threads import in_thread
from assay.errors import ModelError, UsageError
from assay.wording import plural
from assay.workspace.snapshots.git import GitError

MAX_FILES = 1_000

_STATES = {"?": "new", "A": "new", "D": "deleted", "U": "conflicted"}
_DRAFT = (
    "Write the git commit message for this change: an imperative subject of under 60 characters and, "
    "only if the reason is not obvious, an empty line and a short body. Reply with the message alone."
)

TIMEOUT_SECONDS = 600
MAX_OUTPUT_BYTES = 5_000_000
MAX_NEW_FILES_SHOWN = 20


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
            raise GitError("git finds no usable repository here. To see why, run: !git status")
        return bytes(output)

    async def _run(self, *arguments: str) -> str:
        done = await self._coder.workspace.shell.run(["git", *arguments], timeout=TIMEOUT_SECONDS, limit=4_000)
        if done.exit_code:
            raise GitError(f"git {arguments[0]} failed, so nothing was committed:\n{done.output.strip()}")
        return done.output.strip()


def _exactly(path: str) -> str:
    return f":(top,literal){path}"


async def commit(chat: Chat, message: str) -> None:
    coder, git = chat.coder, Git(chat.coder)
    if coder.policy.denied.grants.git or coder.policy.mode == "read-only":
        raise UsageError("Commits are not allowed here, because of a deny rule or read-only mode. See /permissions.")
    staged = await git.staged()
    changed = [] if staged else await git.unstaged()
    files = staged or await git.may_show(changed)
    if left_out := sorted(set(changed) - set(files)):
        chat.printer.note(f"Left out, as they may hold secrets: {', '.join(e.path for e in left_out)}", "warning")
    if not files:
        chat.printer.note("There is nothing to commit.")
        return
    if len(files) > MAX_FILES:
        raise UsageError(f"Over {MAX_FILES:,} files have changed. Check .gitignore, or commit them with git itself.")
    message = message or await _draft(chat, await git.diff(files, bool(staged)), await git.recent_subjects())
    choices = (Choice("y", "yes"), Choice("n", "no, or type another message"))
    while True:
        show = partial(_show, chat, message, files)
        answer = await chat.view.questions.ask("Commit?", choices, show=show, takes_text=True)
        if answer in (None, "n"):
            chat.printer.note("Nothing was committed.")
            return
        if answer == "y":
            break
        message = str(answer)
    chat.printer.note(await git.commit(message, add=[] if staged else files), "good")


async def changes_to_review(chat: Chat) -> str:
    """What is not committed or, without git, what the last turn changed."""
    try:
        patch = await Git(chat.coder).uncommitted()
    except GitError:
        patch = ""
    patch = patch or await in_thread(chat.coder.journal.diff)
    return await _for_model(chat, patch)


async def _for_model(chat: Chat, patch: str) -> str:
    """A diff with its secrets hidden, cut to about a quarter of the model's window."""
    window = (await chat.coder.agent.model.profile(chat.view)).window
    return clip(chat.coder.redactor.redact(patch), window)


def _show(chat: Chat, message: str, files: Sequence[Entry]) -> None:
    chat.printer.line((message, "heading"))
    chat.printer.gap()
    chat.printer.note(plural(len(files), "file"))
    for entry in files:
        chat.printer.line((f"{_STATES.get(entry.state, 'modified'):<9}", "quiet"), entry.path)


async def _draft(chat: Chat, patch: str, subjects: str) -> str:
    style = f"Earlier subjects, for their style only:\n{subjects}\n" if subjects else ""
    request = Request((UserMessage(f"{style}The change:\n{await _for_model(chat, patch)}\n\n{_DRAFT}"),))
    reply = await chat.coder.agent.model.reply(request, lambda event: None)
    chat.coder.conversation.usage += reply.usage
    if message := re.sub(r"\A```\w*\n|\n```\Z|\0", "", reply.message.text.strip()).strip():
        return message
    raise ModelError("The model wrote no message. Give one: /commit MESSAGE")
