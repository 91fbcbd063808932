"""Read a project's manifests. One that is missing, broken or huge reads as empty: its own tool will say so."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from assay.errors import AssayError
from assay.text import read_text
from assay.toolchains.check import Check, Kind
from assay.toolchains.output.findings import json_object


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._texts: dict[str, str] = {}

    @cached_property
    def names(self) -> frozenset[str]:
        try:
            return frozenset(os.listdir(self.path))
        except OSError:
            return frozenset()

    def has(self, *names: str) -> bool:
        """A name that starts with `*` stands for any with that ending."""
        endings = tuple(name[1:] for name in names if name.startswith("*"))
        return not self.names.isdisjoint(names) or (bool(endings) and any(n.endswith(endings) for n in self.names))

    def text(self, name: str) -> str:
        if name not in self._texts:
            try:
                self._texts[name] = read_text(self.path / name) if (self.path / name).is_file() else ""
            except (OSError, AssayError):
                self._texts[name] = ""
        return self._texts[name]

    def value(self, name: str, *keys: str) -> Any:
        """What a TOML or JSON file holds under those keys, or None."""
        return dig(parse_manifest(name, self.text(name)), keys)


class Project(Folder):
    """A folder that one toolchain builds. `top` is the repository or workspace around `root`, if there is one."""

    def __init__(self, root: Path, folder: str, top: Path | None = None) -> None:
        super().__init__(Path(os.path.normpath(root / folder)))
        self.root, self.folder, self.top = root, folder, top or root
        # Both are relative to this folder: its own files, and the projects of the same toolchain inside it.
        self.files: list[str] = []
        self.nested: list[str] = []

    def check(self, kind: Kind, command: str, *, optional: bool = False, imports: tuple[str, ...] = ()) -> Check:
        return Check(kind, command, self.folder, imports, optional, detected=True)

    def upward(self) -> list[Folder]:
        """This folder and those around it, as far as the top."""
        if self.path == self.top:  # As it usually is, and this is asked before every command.
            return [self]
        return [self, *(Folder(path) for path in self.path.parents if path.is_relative_to(self.top))]


def parse_manifest(name: str, text: str) -> dict[str, Any]:
    if name.endswith(".json") or not text:
        return json_object(text)
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        return {}


def dig(value: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
