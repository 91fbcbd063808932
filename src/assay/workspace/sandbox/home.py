"""A stand-in home folder, for test runners that insist on making files there.

It links to all that the real one holds, so it opens nothing: each link leads to what is read-only or hidden.
"""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

# Where programs make their own files and folders, parents first.
_OPEN = (".", ".cache", ".config", ".local", ".local/share", ".local/state")


def would_take(path: Path, nearest_folder: Path) -> bool:
    """Whether a write to a real path is a program's own new file, for which a stand-in has room."""
    home = Path.home().resolve()
    is_open = any(nearest_folder == home / name for name in _OPEN)
    return is_open and not os.path.lexists(path) and path.relative_to(home).parts[0].startswith(".")


def make_stand_in(temp: Path) -> Path:
    home, stand_in = Path.home(), Path(tempfile.mkdtemp(prefix="home-", dir=temp))
    for folder in _OPEN:
        (stand_in / folder).mkdir(exist_ok=True)
    for folder in _OPEN:
        with suppress(OSError):
            for name in os.listdir(home / folder):
                with suppress(FileExistsError):
                    (stand_in / folder / name).symlink_to(home / folder / name)
    return stand_in
