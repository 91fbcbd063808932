"""Fill a private cache from the user's. This runs confined, since commands may have left links in the target."""

import glob
import os
import shutil
import sys
from contextlib import suppress


def main() -> None:
    """Arguments: the source, the target, then pairs of a glob and one of `link`, `link-files` and `copy`.

    Links suit what a toolchain never alters in place. Nothing that the target has is replaced, unless it is older.
    """
    source, target, *steps = sys.argv[1:]
    os.makedirs(target, exist_ok=True)
    for pattern, action in zip(steps[::2], steps[1::2], strict=True):
        for match in glob.glob(pattern, root_dir=source):
            match = match.rstrip("/")
            with suppress(OSError):
                os.makedirs(os.path.dirname(f"{target}/{match}"), exist_ok=True)
                _carry(f"{source}/{match}", f"{target}/{match}", action)


def _carry(source: str, target: str, action: str) -> None:
    if action == "link":
        os.symlink(source, target)
    elif os.path.islink(source):
        os.symlink(os.readlink(source), target)
    elif os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
        for name in os.listdir(source):
            if not name.endswith(".lock"):  # A lock must be the cache's own, to be opened for writing.
                with suppress(OSError):
                    _carry(f"{source}/{name}", f"{target}/{name}", action)
    elif action == "link-files":
        os.symlink(source, target)
    elif not os.path.exists(target) or os.path.getmtime(target) < os.path.getmtime(source):
        shutil.copy2(source, draft := f"{target}.{os.getpid()}")
        os.replace(draft, target)
