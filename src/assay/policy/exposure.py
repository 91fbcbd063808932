"""Report a command's work inside the project that reaches outside it, through a nested repository or a hard link."""

import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from assay import folders
from assay.core.events import Emit, Notice
from assay.core.threads import in_thread
from assay.core.tools import Output
from assay.core.turn import Call, Hook, Proceed
from assay.wording import listed
from assay.workspace.workspace import Workspace

MAX_REPOSITORIES = 500
MAX_NAMED_WORDS = 200

# Compilers link their own output, which is no way out.
_NOT_SEARCHED = folders.VERSION_CONTROL | folders.CACHES | folders.BUILD_OUTPUT | folders.LIKELY_OUTPUT


class Exposure(Hook):
    """No backend can prevent these, so the user is warned. Put it outside `Recorder`, whose snapshots it reads."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._root = workspace.root
        # When the first command began that has not been followed by a thorough look.
        self._since: int | None = None
        self._markers: set[str] | None = None
        self._reported: set[tuple[str, int]] = set()

    async def around_call(self, call: Call, proceed: Proceed) -> Output:
        if call.effect == "read" or not call.tool.traits.runs_commands or not self._workspace.shell.sandbox:
            return await proceed(call)
        from assay.workspace.snapshots.left_out import file_time

        since = self._since = self._since or file_time(exact=True)
        output = await proceed(call)
        warnings = self._nested_repositories(since)
        # Searching all installed packages takes too long to do after every command, unless it names a linked file.
        words = re.findall(r"[^\s'\"<>|;&()=\0]+", str(call.arguments.get("command", "")))[:MAX_NAMED_WORDS]
        if named := [path for path, _ in self._linked(words, since)]:
            warnings += await in_thread(self._hard_links, named, since)
        for warning in warnings:
            call.emit(Notice(warning, warning=True))
        return replace(output, text=output.text + "".join(f"\n[{warning}]" for warning in warnings))

    async def end_turn(self, changed: Iterable[str], emit: Emit) -> None:
        """Look thoroughly, if any command has run. `changed` are the project's files that the turn has changed."""
        since, self._since = self._since, None
        if since is not None:
            for warning in self._nested_repositories(since) + await in_thread(self._hard_links, changed, since):
                emit(Notice(warning, warning=True))

    def _nested_repositories(self, since: int) -> list[str]:
        from assay.workspace.sandbox.protected import changed_warning
        from assay.workspace.sandbox.repository import risky_files

        earlier, changed = self._markers, []
        self._markers = {path for path in self._workspace.snapshots.left_out if path.endswith("/.git")}
        own = self._root / ".git"  # The sandbox itself watches what a submodule or a worktree keeps in there.
        for name in sorted(self._markers)[:MAX_REPOSITORIES]:
            marker = self._root / name
            is_new = (earlier is not None and name not in earlier) or (
                marker.is_file() and _changed_at(marker) >= since
            )
            for path in risky_files(marker):
                stamp = str(path), _changed_at(path)
                if (is_new or stamp[1] >= since) and stamp not in self._reported and not path.is_relative_to(own):
                    self._reported.add(stamp)
                    changed.append(self._workspace.fence.show(path))
        return [changed_warning(changed)] if changed else []

    def _hard_links(self, changed: Iterable[str], since: int) -> list[str]:
        left_out = (path for path in self._workspace.snapshots.left_out if os.path.basename(path) not in _NOT_SEARCHED)
        names: dict[tuple[int, int, int], set[str]] = {}
        for path, found in chain(self._linked(changed, since), *(self._linked_below(p, since) for p in left_out)):
            names.setdefault((found.st_ino, found.st_nlink, found.st_mtime_ns), set()).add(path)
        # A file whose every name was found here is no concern.
        stamps = {(min(paths), moment) for (_, links, moment), paths in names.items() if len(paths) < links}
        new = sorted(path for path, _ in stamps - self._reported)
        self._reported |= stamps
        if not new:
            return []
        return [
            f"Changed through a hard link: {listed(new)}. The same file under another name has changed too, "
            "perhaps in a package store outside the project."
        ]

    def _linked(self, names: Iterable[str], since: int) -> Iterator[tuple[str, os.stat_result]]:
        """Those of these files of the project that have another name, and were written to lately."""
        for name in names:
            with suppress(OSError, ValueError):
                if _is_linked_and_written(found := os.stat(self._root / name), since):
                    path = Path(os.path.realpath(self._root / name)).relative_to(self._root)
                    if path.parts[0] not in _NOT_SEARCHED:
                        yield str(path), found

    def _linked_below(self, name: str, since: int) -> Iterator[tuple[str, os.stat_result]]:
        yield from self._linked([name], since)
        waiting = [] if (self._root / name).is_symlink() else [str(self._root / name)]
        while waiting:
            with suppress(OSError), os.scandir(waiting.pop()) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
                    elif _is_linked_and_written(found := entry.stat(follow_symlinks=False), since):
                        yield os.path.relpath(entry.path, self._root), found


def _is_linked_and_written(found: os.stat_result, since: int) -> bool:
    return found.st_nlink > 1 and stat.S_ISREG(found.st_mode) and since <= found.st_mtime_ns <= time.time_ns()


def _changed_at(path: Path) -> int:
    """The change time, which no command can set back."""
    try:
        return max(os.lstat(path).st_ctime_ns, os.stat(path).st_ctime_ns)
    except OSError:
        return 0
