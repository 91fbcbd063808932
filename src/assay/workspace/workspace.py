"""One project folder: its fence, files, commands and snapshots."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from assay.errors import UsageError
from assay.places import expand_home
from assay.workspace.fence import Fence
from assay.workspace.files.files import Files
from assay.workspace.sandbox.grants import Grants
from assay.workspace.sandbox.shell import Limits, Shell

if TYPE_CHECKING:
    from assay.workspace.snapshots.journal import Journal
    from assay.workspace.snapshots.snapshots import Snapshots


class Workspace:
    """Its snapshots and its journal are loaded on first use, so that a first request does not wait for them."""

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        extra_dirs: Iterable[str | os.PathLike[str]] = (),
        allow: Iterable[str] = (),
        sandbox: bool = True,
        limits: Limits | None = None,
    ) -> None:
        self.root = existing_folder(root)
        self.fence = Fence(self.root, [existing_folder(path) for path in extra_dirs])
        self.files = Files(self.fence)
        self.shell = Shell(self.fence, Grants.from_rules(allow), sandbox=sandbox, limits=limits)

    @cached_property
    def snapshots(self) -> "Snapshots":
        from assay.workspace.snapshots.snapshots import Snapshots

        return Snapshots(self.root)

    @cached_property
    def journal(self) -> "Journal":
        from assay.workspace.snapshots.journal import Journal

        return Journal(self.snapshots)

    @property
    def has_snapshots(self) -> bool:
        """Whether `snapshots` has been loaded."""
        return "snapshots" in vars(self)

    def close(self) -> None:
        self.shell.close()


def existing_folder(path: str | os.PathLike[str]) -> Path:
    folder = expand_home(path).resolve()
    if not folder.is_dir():
        raise UsageError(f"{path} is not a folder. Name one that exists.")
    return folder
