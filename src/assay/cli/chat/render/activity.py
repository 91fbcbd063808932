"""What is going on now, for the lines that change in place above the input: running work and the checklist."""

import time
from dataclasses import dataclass, field

from rich.text import Text

from assay.checks.results import CheckFinished, CheckStarted
from assay.cli.chat.render.printer import fitted, styled
from assay.cli.text import check_title, duration
from assay.coder.subagents import SubagentEvent
from assay.core.events import Event, Finished, Progress, ToolFinished, ToolOutput, ToolStarted
from assay.escapes import strip_escapes
from assay.tools.workflow import Entry, settled
from assay.wording import plural

MAX_OUTPUT_ROWS = 5
MAX_OUTPUT_CHARS = 4_000
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
TICK_SECONDS = 0.125
MAX_LIVE_ITEMS = 6

_LOOKS = {
    "pending": ("[ ]", "quiet", ""),
    "active": ("[>]", "accent", "heading"),
    "done": ("[x]", "good", "quiet"),
    "failed": ("[!]", "bad", ""),
    "skipped": ("[-]", "quiet", "quiet"),
}


@dataclass
class Job:
    label: str
    started: float = field(default_factory=time.monotonic)
    output: str = ""
    calls: int = 0
    step: str = ""

    def rows(self, width: int) -> list[Text]:
        elapsed = time.monotonic() - self.started
        clock = styled((f" · {duration(elapsed, precise=False)}" if elapsed >= 1 else "", "quiet"))
        mark = SPINNER[int(time.monotonic() / TICK_SECONDS) % len(SPINNER)]
        head = fitted(styled((mark, "accent"), f" {self.label}"), width - clock.cell_len) + clock
        lines = strip_escapes(self.output).rstrip().split("\n")[-MAX_OUTPUT_ROWS:]
        below = [line for line in lines if line]
        if self.step:
            below = [f"{plural(self.calls, 'call')} · {self.step}"]
        return [head, *(styled((f"  {line}", "quiet")) for line in below)]


class Activity:
    """An event listener."""

    def __init__(self) -> None:
        self._whole: Job | None = None
        self._jobs: dict[str, Job] = {}
        self._progress: Progress | None = None

    @property
    def busy(self) -> bool:
        return self._whole is not None

    def begin(self, label: str) -> None:
        self._whole = Job(label)

    def end(self) -> None:
        self._whole = self._progress = None
        self._jobs.clear()

    def __call__(self, event: Event) -> None:
        self._progress = event if isinstance(event, Progress) and event.done != event.total else None
        match event:
            case ToolStarted(call):
                self._jobs[call.id] = Job(call.title)
            case ToolOutput(call_id, text) if job := self._jobs.get(call_id):
                job.output = (job.output + text)[-MAX_OUTPUT_CHARS:]
            case SubagentEvent(call_id, ToolStarted(call)) if job := self._jobs.get(call_id):
                job.calls, job.step = job.calls + 1, call.title
            case ToolFinished(call):
                self._jobs.pop(call.id, None)
            case CheckStarted(name):
                self._jobs[f"check {name}"] = Job(check_title(event))
            case CheckFinished(name):
                self._jobs.pop(f"check {name}", None)
            case Finished():
                self._jobs.clear()

    def rows(self, width: int) -> list[Text]:
        if self._progress:
            return [_progress_row(self._progress)]
        jobs = list(self._jobs.values()) or ([self._whole] if self._whole else [])
        return [row for job in jobs for row in job.rows(width)]


def _progress_row(progress: Progress) -> Text:
    filled = 20 * min(progress.done, progress.total) // progress.total if progress.total > 0 else 0
    scale, unit = (10**6, "MB") if progress.unit == "bytes" else (1, progress.unit)
    amount = f"{progress.done // scale:,}" + (f" of {progress.total // scale:,}" if progress.total > 0 else "")
    return styled(("━" * filled, "accent"), ("─" * (20 - filled), "quiet"), f" {amount} {unit} · {progress.label}")


def checklist_rows(entries: list[Entry], limit: int | None = None) -> list[Text]:
    """With a limit, only the items around the first that is still open."""
    if not entries:
        return []
    shown = entries
    if limit:
        current = next((i for i, entry in enumerate(entries) if entry["status"] in ("pending", "active")), 0)
        start = max(0, min(current - 1, len(entries) - limit))
        shown = entries[start : start + limit]
    rows = [styled(("Checklist", "heading"), (f" · {settled(entries)} of {len(entries)}", "quiet"))]
    for entry in shown:
        mark, mark_style, text_style = _LOOKS[entry["status"]]
        rows.append(styled((mark, mark_style), " ", (entry["text"], text_style)))
    return rows
