"""`assay batch`: a progress bar on stderr, and a summary on stdout."""

import json
import os
import sys
from argparse import Namespace
from collections import Counter
from contextlib import closing
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from assay.bridges.batch.results import Results
from assay.bridges.batch.runners import Finishing, Job, run_locally, run_on_ray
from assay.bridges.batch.tasks import read_tasks
from assay.cli.text import printable
from assay.coder.receipt import headline
from assay.coder.wiring import model_options
from assay.core.messages import JsonObject
from assay.errors import UsageError
from assay.models.providers import choose_model, open_model
from assay.places import expand_home
from assay.policy.rules import Rules
from assay.project.settings import Settings

MAX_JOBS = 1_024
MAX_ROWS = 30


def main(args: Namespace, settings: Settings) -> int:
    if args.jobs is not None and not 1 <= args.jobs <= MAX_JOBS:
        raise UsageError(f"--jobs is {args.jobs}. Give a number from 1 to {MAX_JOBS}.")
    source = expand_home(args.tasks)
    tasks = read_tasks(source, args.root, args.task, expand_home(args.repos) if args.repos else None)
    flags = _flags_for_every_task(args.flags, settings)
    results = Results(expand_home(args.out) if args.out else source.with_suffix(".results"), flags["model"])
    with results.exclusively():
        jobs = [Job(task, flags) for task in results.resume(tasks, args.retry_errors)]
        if len(jobs) < len(tasks):
            print(f"Resuming: {len(tasks) - len(jobs)} of {len(tasks)} tasks have a result.", file=sys.stderr)
        if jobs:
            finishing = run_locally(jobs, args.jobs) if args.ray is None else run_on_ray(jobs, args.jobs, args.ray)
            _collect(finishing, results, done=len(tasks) - len(jobs), total=len(tasks))
    records = [results.records[task.id] for task in tasks]
    if args.json:
        print(json.dumps({"out": str(results.folder), "outcomes": Counter(map(_outcome, records)), "results": records}))
    else:
        _print_summary(records, results.folder)
    return int(any(record["exit_code"] for record in records))


def _flags_for_every_task(flags: JsonObject, settings: Settings) -> JsonObject:
    """The model is chosen once, here, so that every task on every machine uses the same."""
    model = settings.model
    if model is None:
        model, why = choose_model(settings.base_url, settings.api_key)
        print(printable(f"Using {model}: {why}."), file=sys.stderr)
    # A bad name, effort or rule should fail once, and not once a task.
    open_model(model, **model_options(settings))
    Rules([*settings.allow, *settings.deny])
    folders = [os.path.abspath(os.path.expanduser(folder)) for folder in flags.get("add_dirs", ())]
    server = {"model": model, "base_url": settings.base_url, "api_key": settings.api_key, "headers": settings.headers}
    return flags | server | {"add_dirs": folders}


def _collect(finishing: Finishing, results: Results, done: int, total: int) -> None:
    console = Console(stderr=True, highlight=False)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    with (
        closing(finishing),
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar,
    ):
        row = bar.add_task("", total=total, completed=done)
        for count, (job, outcome) in enumerate(finishing, done + 1):
            record = results.add(job.task, outcome)
            said = _headline(record) if record["stop"] == "error" else record.get("headline")
            line = ": ".join(filter(None, (f"[{count}/{total}] {job.task.id}", said, record.get("error"))))
            console.print(Text(" ".join(printable(line).split())), soft_wrap=True)
            bar.advance(row)


def _outcome(record: JsonObject) -> str:
    """The key under `outcomes` in the JSON."""
    verdict, stop = record["verdict"], record["stop"]
    if stop == "error":
        return "error"
    return str(verdict) if stop == "finished" else f"{verdict}, {stop}"


def _headline(record: JsonObject) -> str:
    return "error" if record["stop"] == "error" else headline(record["verdict"], record["stop"])


def _print_summary(records: list[JsonObject], folder: Path) -> None:
    table = Table("task", "outcome", "evidence", box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    for heading in ("files", "steps", "tokens", "seconds"):
        table.add_column(heading, justify="right")
    # Those that need attention come first.
    for record in sorted(records, key=lambda record: not record["exit_code"])[:MAX_ROWS]:
        numbers = (len(record.get("changed", ())), record.get("steps", 0), _tokens(record), record.get("seconds", 0))
        outcome = Text(printable(_headline(record)), "red" if record["exit_code"] else "green")
        level = Text(printable(str((record.get("evidence") or {}).get("level", ""))))
        table.add_row(Text(record["id"]), outcome, level, *(f"{number:,.0f}" for number in numbers))
    Console(highlight=False).print(table)
    if len(records) > MAX_ROWS:
        print(f"… and {len(records) - MAX_ROWS:,} more")
    outcomes = Counter(map(_headline, records))
    counts = "; ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())
    print(printable(f"\n{counts}. {sum(map(_tokens, records)):,} tokens. Patches and logs are in {folder}"))
    if outcomes["error"]:
        print("To run those that ended in an error again, add --retry-errors.")


def _tokens(record: JsonObject) -> int:
    return sum(record.get("usage", {}).get(kind, 0) for kind in ("input", "output"))
