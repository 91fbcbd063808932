"""Fetch files from the Hugging Face hub.

`hf_hub_download` starts again from nothing in each process, so the transfer is done here, where it can resume.
"""

import hashlib
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
import huggingface_hub as hf
from huggingface_hub.errors import OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from assay.core.events import Emit, Notice, Progress
from assay.errors import ModelError

LOOKUP_SECONDS = 15
STALL_SECONDS = 300
MAX_TRIES = 4


class HubRefusedError(ModelError):
    """The hub will not serve this repository."""


class HubUnreachableError(ModelError):
    """The hub gave no answer, or a transfer broke off."""


@dataclass(frozen=True)
class _File:
    name: str
    url: str
    size: int
    etag: str


class Repository:
    """One commit of a model repository."""

    def __init__(self, name: str) -> None:
        self.name = name
        with self._explained():
            info = hf.HfApi().model_info(name, timeout=LOOKUP_SECONDS)
        self._commit = info.sha
        self.files = sorted(file.rfilename for file in info.siblings or ())

    def fetch(self, names: Sequence[str], folder: Path, emit: Emit) -> None:
        """Put the files in `folder` under their base names. What the user's hub cache holds is linked, not fetched."""
        with self._explained():
            missing = [self._describe(name) for name in names if not self._is_at_hand(name, folder)]
            if not missing:
                return
            total = sum(file.size for file in missing)
            begun = sum(part.stat().st_size for file in missing if (part := _part(file, folder)).exists())
            if shutil.disk_usage(folder).free < total - begun:
                raise ModelError(f"{self.name} needs {_size(total)} in {folder}. Free some space and run again.")
            resuming = f", resuming at {_size(begun)}" if begun else ""
            emit(Notice(f"Downloading {self.name} ({_size(total)}{resuming}) to {folder}."))
            finished = 0

            def progress(done: int) -> None:
                emit(Progress(f"Downloading {self.name}", finished + done, total))

            for file in missing:
                _download(file, folder, progress)
                finished += file.size

    def _is_at_hand(self, name: str, folder: Path) -> bool:
        target = folder / Path(name).name
        if not target.exists():
            cached = hf.try_to_load_from_cache(self.name, name, revision=self._commit)
            if isinstance(cached, str):
                target.unlink(missing_ok=True)
                target.symlink_to(cached)
        return target.exists()

    def _describe(self, name: str) -> _File:
        url = hf.hf_hub_url(self.name, name, revision=self._commit)
        metadata = hf.get_hf_file_metadata(url, timeout=LOOKUP_SECONDS)
        return _File(Path(name).name, url, metadata.size or 0, re.sub(r"\W", "", metadata.etag or "")[:64])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (httpx2.HTTPError, OfflineModeIsEnabled) as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status in (401, 403, 404):
                raise HubRefusedError(
                    f"The model hub refused {self.name} (HTTP {status}). Check the name; a gated model needs HF_TOKEN."
                ) from error
            cause = f"HTTP {status}" if status else type(error).__name__
            raise HubUnreachableError(
                f"Could not get {self.name} from the model hub ({cause}). Check the network and run again: "
                "a download resumes where it stopped."
            ) from error


def _download(file: _File, folder: Path, progress: Callable[[int], None]) -> None:
    part = _part(file, folder)
    part.touch()
    for tries_left in reversed(range(MAX_TRIES)):
        try:
            if part.stat().st_size < file.size:
                _append(file, part, progress)
            break
        except httpx2.TransportError:
            if not tries_left:
                raise
    with part.open("rb") as stream:
        # A large file's ETag is its SHA-256.
        intact = len(file.etag) != 64 or hashlib.file_digest(stream, "sha256").hexdigest() == file.etag
    if not intact or part.stat().st_size != file.size:
        part.unlink()
        raise ModelError(f"The download of {file.name} was damaged and has been deleted. Run again.")
    part.replace(folder / file.name)
    progress(file.size)


def _append(file: _File, part: Path, progress: Callable[[int], None]) -> None:
    headers = build_hf_headers() | {"Range": f"bytes={part.stat().st_size}-", "Accept-Encoding": "identity"}
    timeout = httpx2.Timeout(STALL_SECONDS, connect=LOOKUP_SECONDS)
    with hf.get_session().stream("GET", file.url, headers=headers, timeout=timeout, follow_redirects=True) as response:
        response.raise_for_status()
        # A server that ignores the range answers 200, with the whole file.
        with part.open("ab" if response.status_code == 206 else "wb") as stream:
            for chunk in response.iter_bytes():
                stream.write(chunk)
                if stream.tell() > file.size:
                    return
                progress(stream.tell())


def _part(file: _File, folder: Path) -> Path:
    return folder / f"{file.name}.{file.etag[:16]}.part"


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
