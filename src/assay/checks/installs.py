"""The packages installed inside a project, which snapshots do not hold."""

import os
from collections.abc import Iterable
from pathlib import Path


def environments(root: Path, left_out: Iterable[str]) -> dict[Path, list[Path]]:
    """Each folder of installed packages in the project, with the files that its installer writes last."""
    found = {}
    for folder in (root / path for path in sorted(left_out)):
        if folder.name == "node_modules":
            found[folder] = [
                folder / name for name in (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
            ]
        elif os.path.isfile(folder / "pyvenv.cfg"):
            found[folder] = list(folder.glob("lib/python*/site-packages/*.dist-info/RECORD"))
    return found


def edited_installs(root: Path, left_out: Iterable[str], since_ns: int) -> list[str]:
    """Installed code that was written during the turn, and later than any installer ran."""
    edited = []
    for folder, receipts in environments(root, left_out).items():
        limit = max([since_ns, *map(modified_ns, receipts)])
        for parent, folders, names in os.walk(folder):
            folders[:] = [
                name for name in folders if name not in ("__pycache__", ".cache", ".vite", ".vite-temp", ".tmp")
            ]
            for name in names:
                runnable = name.endswith((".py", ".pth", ".js", ".cjs", ".mjs")) or parent.endswith(("/bin", "/.bin"))
                if runnable and not name.lower().startswith("activate") and modified_ns(f"{parent}/{name}") > limit:
                    edited.append(os.path.relpath(f"{parent}/{name}", root))
    return sorted(edited)


def modified_ns(path: str | Path) -> int:
    try:
        return os.lstat(path).st_mtime_ns
    except OSError:
        return 0
