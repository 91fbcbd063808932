"""`assay run`: progress on stderr, the answer on stdout."""

import asyncio
import json
import signal
import sys
from argparse import Namespace
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from assay.cli.progress import Progress
from assay.cli.text import printable
from assay.coder.coder import Coder
from assay.coder.report import Report
from assay.core.events import Event, Finished, json_line
from assay.errors import UsageError
from assay.project.settings import Settings
from assay.text import decode

T = TypeVar("T")
MAX_TASK_BYTES = 2_000_000


def main(args: Namespace, settings: Settings) -> int:
    task = _read_stdin() if args.task == "-" else args.task
    if not task.strip():
        raise UsageError('The task is empty. Say what to do, as in: assay run "Make the tests pass."')
    schema = None
    if args.output_schema is not None:
        from assay.cli.commands import output_schema

        schema = output_schema.read_schema(Path(args.output_schema))
    progress = Progress(sys.stderr, verbose=bool(args.verbose))
    reports: list[Report] = []

    def show(event: Event) -> None:
        if isinstance(event, Finished) and isinstance(event.result, Report):
            reports.append(output_schema.with_output(event.result, schema) if schema else event.result)
            event = Finished(reports[-1])
        if args.events:
            print(json_line(event), flush=True)
        else:
            progress(event)

    async def run() -> None:
        async with Coder(args.root, settings=settings, on_event=show, resume=args.resume) as coder:
            coder.workspace.shell.require()
            progress.status("waiting for the model")
            message = _with_command_expanded(task, coder)
            if schema:
                await coder.aask(message, cast(Any, schema))
            else:
                await coder.arun(message)

    try:
        run_until_signalled(run())
    except (Exception, KeyboardInterrupt):
        if not (reports and reports[-1].exit_code) or args.verbose > 1:
            raise
    finally:
        progress.clear()
    _conclude(reports[-1], args, progress)
    return reports[-1].exit_code


def run_until_signalled(work: Awaitable[T]) -> T:
    """Ctrl-C, SIGTERM and a closed terminal all cancel the work in good order, then raise KeyboardInterrupt."""

    async def guarded() -> T:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await task

    with suppress(asyncio.CancelledError):
        return asyncio.run(guarded())
    raise KeyboardInterrupt


def _with_command_expanded(task: str, coder: Coder) -> str:
    if not task.startswith("/"):
        return task
    from assay.project.commands import by_name, expanded, find_commands

    return expanded(task, by_name(coder.skills, find_commands(coder.root, coder.warnings.append)))


def _conclude(report: Report, args: Namespace, progress: Progress) -> None:
    from assay.coder.receipt import turn_receipt

    if args.json:
        print(json.dumps(report.to_json()), flush=True)
    elif report.text.strip() and not args.events and report.stop not in ("error", "interrupted"):
        print(printable(report.text.strip()), flush=True)
    if report.steps or not report.error:
        progress.receipt(turn_receipt(report, with_totals=True))
    if report.stop == "max_steps":
        progress.line("To allow more steps, raise --max-steps.", "dim")
    if report.error:
        progress.line(f"assay: {report.error}", "red")


def _read_stdin() -> str:
    data = sys.stdin.buffer.read(MAX_TASK_BYTES + 1) if sys.stdin else b""
    if len(data) > MAX_TASK_BYTES:
        raise UsageError(f"The task is over {MAX_TASK_BYTES // 10**6} MB. Save it in the project and name that file.")
    if (text := decode(data)) is None:
        raise UsageError("What came on stdin is not text. Pipe in the task as text.")
    return text.plain
