"""What the checks keep between processes. No run fails because such a file is lost, damaged or cannot be written."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from assay import places
from assay.errors import UsageError


def load(path: Path, known_format: int) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    if not isinstance(record, dict):
        return {}
    if isinstance(version := record.get("format"), int) and version > known_format:
        raise UsageError(f"{path} has format {version}, from a newer Assay. Upgrade, or delete the file.")
    return record


def save(path: Path, own_format: int, record: dict[str, Any]) -> None:
    with suppress(OSError):
        places.private_dir(path.parent)
        places.write_whole(path, json.dumps({"format": own_format, **record}).encode())


def keep_newest(folder: Path, count: int) -> None:
    with suppress(OSError):
        for path in sorted(folder.iterdir(), key=os.path.getmtime)[:-count]:
            path.unlink()
