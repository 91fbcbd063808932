"""How long each check last took, kept between conversations so that chat knows which ones to put off."""

import json
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from assay import places
from assay.checks.manifests import Folder
from assay.checks.results import Check
from assay.errors import UsageError

FORMAT = 1
MAX_ENTRIES = 200


class Durations:
    def __init__(self, root: Path) -> None:
        self._path = places.state_dir() / "checks" / f"{places.project_key(root)}.json"

    def of(self, check: Check) -> float:
        return self._seconds.get(_key(check), 0)

    def record(self, check: Check, seconds: float) -> None:
        self._seconds.pop(_key(check), None)
        self._seconds[_key(check)] = round(seconds, 2)
        draft = self._path.with_suffix(f".{os.getpid()}.draft")
        # Without the file, a slow check only runs once more than it had to.
        with suppress(OSError):
            places.private_dir(self._path.parent)
            draft.write_text(
                json.dumps({"format": FORMAT, "seconds": dict(list(self._seconds.items())[-MAX_ENTRIES:])})
            )
            draft.replace(self._path)

    @cached_property
    def _seconds(self) -> dict[str, float]:
        folder = Folder(self._path.parent)
        version, seconds = (folder.value(self._path.name, key) for key in ("format", "seconds"))
        if isinstance(version, int) and version > FORMAT:
            raise UsageError(f"{self._path} has format {version}, from a newer Assay. Upgrade, or delete the file.")
        return {k: v for k, v in seconds.items() if isinstance(v, int | float)} if isinstance(seconds, dict) else {}


def _key(check: Check) -> str:
    return f"{check.folder}\n{check.command}"
