"""Noticing changes to protected files that a backend cannot prevent."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeAlias

MAX_WATCHED = 2000

Stamps: TypeAlias = dict[str, tuple[int, ...]]


def stamps(paths: Iterable[Path]) -> Stamps:
    """A stamp for each file at or under `paths`. It holds the change time, which no command can set back."""
    found: Stamps = {}
    queue = [str(path) for path in paths]
    for path in islice(queue, MAX_WATCHED):
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISDIR(status.st_mode):
                queue += [f"{path}/{name}" for name in os.listdir(path) if not name.endswith(".sample")]
            else:
                found[path] = (status.st_ino, status.st_size, status.st_ctime_ns)
    return found


def changed(before: Stamps, after: Stamps) -> list[Path]:
    return sorted(Path(path) for path in before.keys() | after.keys() if before.get(path) != after.get(path))
