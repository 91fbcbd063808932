"""The process that does one job. It reads `job` in its scratch folder, and leaves `log`, `patch` and `report` there."""

import asyncio
import json
import os
import shutil
import signal
import sys
import threading
import time
from pathlib import Path
from typing import TextIO

from assay.bridges.batch.copies import make_copy, make_patch
from assay.bridges.batch.results import Outcome
from assay.bridges.batch.runners import Job
from assay.coder.coder import Coder
from assay.coder.receipt import turn_receipt
from assay.coder.report import Report
from assay.core.events import Event, Finished, Notice, json_line
from assay.core.messages import JsonObject
from assay.core.schema.values import build
from assay.errors import AssayError, UsageError
from assay.places import write_whole
from assay.project.settings import load_settings
from assay.version import VERSION
from assay.wording import listed
from assay.workspace.snapshots.git import patch_prefix

SETUP_SECONDS = 1_800
GRACE_SECONDS = 10

# Whole messages follow these, so they would only repeat.
_UNLOGGED = ("text_delta", "reasoning_delta", "tool_output", "progress")


class _Log:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.report: JsonObject = {}

    def __call__(self, event: Event) -> None:
        if event.type not in _UNLOGGED:
            print(json_line(event), file=self._stream)
        if isinstance(event, Finished) and isinstance(report := event.result, Report):
            self.report = report.to_json() | {"exit_code": report.exit_code, "headline": turn_receipt(report).headline}
            del self.report["session"]


def main(scratch: Path) -> None:
    threading.Thread(target=_stop_when_abandoned, args=[scratch], daemon=True).start()
    job: Job = build(json.loads((scratch / "job").read_bytes()), Job)
    started = time.monotonic()
    with (scratch / "log").open("w", buffering=1) as stream:
        log = _Log(stream)
        try:
            asyncio.run(_work(job, scratch, log))
            report = log.report
        except AssayError as error:
            # Steps and tokens still count when the model service fails midway.
            report = Outcome.of_error(str(error)).report | log.report
            report |= {"stop": "error", "error": str(error), "exit_code": error.exit_code}
        except KeyboardInterrupt:
            shutil.rmtree(scratch, ignore_errors=True)
            return
    report |= {"seconds": round(time.monotonic() - started, 2), "host": os.uname().nodename}
    write_whole(scratch / "report", json.dumps(report).encode())


async def _work(job: Job, scratch: Path, log: _Log) -> None:
    task = job.task
    if job.version != VERSION:
        raise UsageError(f"This node has Assay {VERSION}, and the batch {job.version}. Install the same on both.")
    copy = scratch / "copy" / (Path(task.repo).name.removesuffix(".git") or "repo")
    copy.parent.mkdir()
    make_copy(task, copy)
    # Trust belongs to the folder that the user trusted, so a commit that was fetched has none.
    source = Path(task.repo) if task.is_local and not task.commit else copy
    checks = {"check": [*job.flags.get("check", ()), *task.check], "no_check": None} if task.check else {}
    settings = load_settings(source, **job.flags | checks)
    # The copy is about to vanish, so its conversation and snapshots must not pile up among the user's.
    os.environ["XDG_STATE_HOME"] = str(scratch / "state")
    async with Coder(copy, settings=settings, on_event=log) as coder:
        shell, snapshots = coder.workspace.shell, coder.workspace.snapshots
        shell.backend  # noqa: B018  With no sandbox, this refuses the task.
        for command in task.setup:
            done = await shell.run(command, timeout=SETUP_SECONDS)
            log(Notice(coder.redactor.redact(f"$ {command}\n{done.output}")))
            if done.exit_code != 0:
                hint = f" It needs --allow '{done.blocked.rule}'." if done.blocked and done.blocked.rule else ""
                raise UsageError(f"The setup command failed: {command}. Its output is in the log.{hint}")
        before = snapshots.take()
        try:
            await coder.arun(task.task)
        finally:
            prefix = patch_prefix(task.repo) if source != copy else ""
            patch, ignored = make_patch(snapshots, before, snapshots.take(), scratch / "patch.git", prefix)
            (scratch / "patch").write_bytes(patch)
            if ignored:
                log(Notice(f"The patch lacks new files that git ignores: {listed(ignored)}.", warning=True))
                log.report["not_in_patch"] = ignored


def _stop_when_abandoned(scratch: Path) -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(GRACE_SECONDS)
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)  # Its runner made it the leader of its own group.


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits "ignore".
    main(Path(sys.argv[1]))
