"""Where Assay keeps its own files: the XDG folders, on macOS too, and never the project. And how it writes them."""

import os
import sys
from pathlib import Path


def config_dir() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def state_dir() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state")


def cache_dir() -> Path:
    return _xdg("XDG_CACHE_HOME", ".cache")


def project_key(root: Path) -> str:
    """A folder name that stands for one project, readable and unique."""
    import hashlib

    label = "".join(c if c.isascii() and c.isalnum() else "-" for c in root.name)[:32]
    return f"{label}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:12]}"


def private_dir(path: Path) -> Path:
    """Make a folder, and any missing parents, that only its owner can enter."""
    if not path.is_dir():
        private_dir(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_whole(path: Path, data: bytes, private: bool = True) -> None:
    """Replace a file in one step, so that no reader sees a part. One that is not `private` keeps its mode."""
    draft = path.with_name(f".assay-{os.urandom(6).hex()}.draft")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666), "wb") as file:
            file.write(data)
        if not private and path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def user_folder(variable: str, fallback: str) -> Path:
    """The folder that a variable names, or else one in the home folder. A relative path is ignored, as XDG says."""
    value = os.environ.get(variable, "")
    return Path(value) if os.path.isabs(value) else Path.home() / fallback


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Unlike `Path.expanduser`, this leaves a `~name` that is nobody's home as it is, as a shell does."""
    return Path(os.path.expanduser(path))


def system_cache() -> Path:
    """Where other programs keep their caches. On macOS most of them do not follow XDG."""
    return Path.home() / "Library/Caches" if sys.platform == "darwin" else user_folder("XDG_CACHE_HOME", ".cache")


def _xdg(variable: str, fallback: str) -> Path:
    return user_folder(variable, fallback) / "assay"
