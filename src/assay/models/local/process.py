"""Start and stop the engine's process. It runs apart so that its output, memory and crashes stay out of Assay's."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import weakref
from typing import IO

from assay.core.events import Emit, Notice, Progress
from assay.core.messages import JsonObject
from assay.core.threads import in_thread
from assay.errors import ModelError, UsageError, missing_extra

LOG_TAIL_BYTES = 500


class EngineProcess:
    """It ends on `stop`, when this object is collected, and when Assay ends, however that happens."""

    url = ""
    key = ""

    def __init__(self, name: str, window: int | None) -> None:
        if not all(map(importlib.util.find_spec, ("xllamacpp", "huggingface_hub", "gguf"))):
            raise missing_extra("The built-in engine", "local")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = subprocess.Popen(
            # -P: a project's own json.py must not be imported from the working folder.
            [sys.executable, "-P", "-m", "assay.models.local.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"},
            bufsize=0,
            # Ctrl-C interrupts a turn, and must not unload the model.
            start_new_session=True,
        )
        self.pid = self._child.pid
        self.stop = weakref.finalize(self, _stop, self._child, self._log)
        assert self._child.stdin
        self._child.stdin.write(json.dumps({"name": name, "window": window}).encode() + b"\n")

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    async def wait_until_ready(self, emit: Emit) -> None:
        try:
            while (report := await in_thread(self._next_report))["type"] != "ready":
                if report["type"] == "error":
                    raise (UsageError if report["usage"] else ModelError)(report["text"])
                kind = Progress if report.pop("type") == Progress.type else Notice
                emit(kind(**report))
        except BaseException:
            self.stop()
            raise
        self.url, self.key = report["url"], report["key"]

    def _next_report(self) -> JsonObject:
        assert self._child.stdout
        if line := self._child.stdout.readline():
            report: JsonObject = json.loads(line)
            return report
        status = self._child.wait()
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES))
        last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise ModelError(
            f"The built-in engine stopped while starting ({last_words or f'status {status}'}). "
            "Check that the model fits in memory, or choose another --model."
        )


def _stop(child: subprocess.Popen[bytes], log: IO[bytes]) -> None:
    # The engine keeps nothing worth saving, and a download or a conversion is built to be cut short.
    child.kill()
    child.wait()
    for stream in (child.stdin, child.stdout, log):
        assert stream
        stream.close()
