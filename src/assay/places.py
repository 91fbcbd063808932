"""Where Assay keeps its own files: the XDG folders, on macOS too, and never the project."""

import os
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


def _xdg(variable: str, fallback: str) -> Path:
    base = os.environ.get(variable, "")
    # The XDG specification says to ignore a relative path.
    return (Path(base) if os.path.isabs(base) else Path.home() / fallback) / "assay"
