"""Keep caches that go by a file's time, and not by its content, from deciding a check."""

import os
import shutil
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_SECOND = 10**9


def drop_doubtful_bytecode(root: Path, files: Iterable[str], since_ns: int) -> None:
    """Python trusts bytecode while its source keeps the same size and the same whole second.

    So this removes bytecode that is older than the last write to its source, or that appeared after `since_ns`.
    """
    for folder in {os.path.dirname(path) for path in files if path.endswith(".py")}:
        cache = root / folder / "__pycache__"
        with suppress(OSError):
            if cache.is_symlink():
                cache.unlink()
            for name in os.listdir(cache):
                with suppress(OSError):
                    source = os.stat(cache.parent / f"{name.partition('.')[0]}.py")
                    # The kernel's clock for files ticks coarsely, hence the margin.
                    if not source.st_ctime_ns < os.lstat(cache / name).st_ctime_ns < since_ns - _SECOND // 20:
                        os.unlink(cache / name)


def touch_backdated(root: Path, changed: Iterable[str]) -> None:
    """cargo and make rebuild only what is newer than their output, and `mv` or `cp -p` brings in an old time."""
    for path in changed:
        with suppress(OSError):
            found = os.lstat(root / path)
            if stat.S_ISREG(found.st_mode) and found.st_mtime_ns < found.st_ctime_ns - _SECOND // 20:
                os.utime(root / path, follow_symlinks=False)


class MypyCache:
    """mypy trusts its cache as Python does bytecode, so checks use one of their own, and empty it when in doubt."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._last_used = 0

    def prepare(self, root: Path, changed: Iterable[str]) -> None:
        for path in changed:
            with suppress(OSError):
                if path.endswith((".py", ".pyi")) and int(os.stat(root / path).st_mtime) <= self._last_used:
                    shutil.rmtree(self.folder, ignore_errors=True)
        self._last_used = int(time.time())
