"""Notice what a turn did to the files that no snapshot holds, by their times alone."""

import os
import sys
import time
from collections import deque

from assay.workspace.snapshots.coverage import CACHES

# Tools write to these inside `node_modules` whenever they run.
_SCRATCH = CACHES | {".cache", ".vite", ".vite-temp", ".vitest", ".tmp", ".lock"}
_COARSE_CLOCK = 5  # Linux stamps files with CLOCK_REALTIME_COARSE, which lags by up to one tick.
_CURRENT_FOLDER, _NO_FOLLOW, _BIRTH_TIME = -100, 0x100, 0x800


def file_time(exact: bool = False) -> int:
    """No later change has an earlier time than this. With `exact`, which takes a tick, every earlier change has."""
    if sys.platform != "linux":
        return time.time_ns()
    now = time.time_ns()
    while (coarse := time.clock_gettime_ns(_COARSE_CLOCK)) <= now <= time.time_ns() and exact:
        time.sleep(0.0005)
    return coarse


def has_changed(folder: str, since: int, budget: int) -> bool:
    """Whether anything in a folder was written, added or removed. It looks at `budget` entries, upper levels first."""
    waiting = deque([folder])
    while waiting and budget > 0:
        current = waiting.popleft()
        try:
            if _is_since(os.lstat(current).st_mtime_ns, since) and not _has_new_cache(current, since):
                return True
            with os.scandir(current) as found:
                for entry in found:
                    if entry.name in _SCRATCH:
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
                    elif _is_since(entry.stat(follow_symlinks=False).st_mtime_ns, since):
                        return True
                    if (budget := budget - 1) <= 0:
                        break
        except OSError:
            continue
    return False


def was_moved_in(path: str, since: int, across_file_systems: bool) -> bool:
    """Whether a file that has just appeared is older than that. Between file systems, a move looks like `cp -p`."""
    try:
        found = os.lstat(path)
    except OSError:
        return False
    if found.st_mtime_ns >= since or found.st_nlink > 1:
        return False
    return across_file_systems or 0 < _birth_time(path, found) < since


def _has_new_cache(folder: str, since: int) -> bool:
    """Which would explain the folder's new time."""
    paths = (os.path.join(folder, name) for name in _SCRATCH)
    return any(_is_since(os.lstat(path).st_ctime_ns, since) for path in paths if os.path.lexists(path))


def _is_since(moment: int, since: int) -> bool:
    """A time in the future says nothing. Some file systems keep only whole seconds."""
    return (since if moment % 10**9 else since - since % 10**9) <= moment <= time.time_ns()


def _birth_time(path: str, found: os.stat_result) -> int:
    """0 where the system does not tell."""
    if sys.platform != "linux":
        return int(getattr(found, "st_birthtime", 0) * 1e9)
    import ctypes
    import struct

    statx, result = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(256)
    if statx is None or statx(_CURRENT_FOLDER, os.fsencode(path), _NO_FOLLOW, _BIRTH_TIME, result):
        return 0
    (known,), (seconds, nanoseconds) = struct.unpack_from("I", result), struct.unpack_from("qI", result, 80)
    return int(seconds * 10**9 + nanoseconds) if known & _BIRTH_TIME else 0
