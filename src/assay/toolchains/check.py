"""A check, and the failures that it can report."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

Kind: TypeAlias = Literal["build", "test", "lint"]
KINDS: tuple[Kind, ...] = ("build", "test", "lint")
Outcome: TypeAlias = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Check:
    """A shell command, and the folder of the project that it runs in."""

    kind: Kind
    command: str
    folder: str = ""
    # Folders, relative to `folder`, whose modules must be found before anything installed.
    import_paths: tuple[str, ...] = ()
    # A guess of ours: tests that the project may never have had, or a linter that it did not ask for.
    optional: bool = False
    # Assay found it; the user did not name it.
    detected: bool = field(default=False, compare=False)
    # The names of the toolchains whose programs it runs, also through a Makefile or a package script.
    toolchains: tuple[str, ...] = field(default=(), compare=False)

    # Languages that it builds besides those of its toolchains, such as the C of an extension.
    also_covers: tuple[str, ...] = field(default=(), compare=False)
    # Folders inside its own, relative to it, that it does not reach.
    excluded: tuple[str, ...] = field(default=(), compare=False)
    # It must run on a copy: it belongs to a folder around the project, or it is a linter that may write.
    on_copy: bool = field(default=False, compare=False)

    @property
    def is_outside(self) -> bool:
        """Whether its folder lies around the project, as when Assay starts in a subfolder."""
        return set(self.folder.split("/")) == {".."}

    def contains(self, path: str) -> bool:
        """Whether a path in the project lies in the check's folder."""
        return not self.folder or self.is_outside or f"{path}/".startswith(f"{self.folder}/")

    def relative(self, path: str, root: Path) -> str:
        """A path in the project at `root`, as seen from the check's folder."""
        return os.path.relpath(root / path, root / self.folder)

    @property
    def name(self) -> str:
        return f"{self.kind} {self.folder}" if self.folder and not self.is_outside else self.kind


class Location(NamedTuple):
    path: str
    line: int


@dataclass(frozen=True)
class Failure:
    """A failing test, or one message of a compiler or linter. `id` stays the same when lines move."""

    id: str
    path: str = ""
    line: int = 0
    message: str = ""
    # Outermost call first.
    trace: tuple[Location, ...] = ()
    is_test: bool = True
    # It stands for a whole file or package, whose tests could not even be listed.
    is_suite: bool = False
    # The source lines that it points at, as `path:line: text`.
    quotes: tuple[str, ...] = ()

    @property
    def brief(self) -> str:
        if self.is_test:
            return ": ".join(filter(None, (self.id, self.message.partition("\n")[0])))[:200]
        if not self.path:
            return self.id[:200]
        return self.id.replace(self.path, f"{self.path}:{self.line}", 1)[:200]

    def to_json(self) -> dict[str, Any]:
        return {"id": self.id, "path": self.path or None, "line": self.line or None, "message": self.message}
