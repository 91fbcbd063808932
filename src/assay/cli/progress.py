"""A headless run's progress, on stderr: one line for each call and check, rewritten in place on a terminal."""

import os
import shutil
from typing import TYPE_CHECKING, TextIO

from assay.checks.results import CheckFinished, CheckStarted
from assay.cli.text import (
    FAILED,
    NEUTRAL,
    PASSED,
    check_title,
    mark_of,
    mark_of_check,
    one_line,
    printable,
    trying_again,
)
from assay.core import events
from assay.core.messages import AssistantMessage
from assay.wording import plural

if TYPE_CHECKING:
    from assay.coder.receipt import Receipt

MAX_DIFF_LINES = 60
_COLOURS = {"red": 31, "green": 32, "yellow": 33, "dim": 2, "bold": 1}
DIFF_COLOURS = {"+": "green", "-": "red", "@": "dim"}
_MARK_COLOURS = {PASSED: "green", FAILED: "red", NEUTRAL: "dim"}
VERDICT_COLOURS = {"verified": "green", "failed": "red", "suspect": "red", "unchecked": "yellow"}


class Progress:
    def __init__(self, stream: TextIO, verbose: bool = False) -> None:
        self._stream = stream
        self._verbose = verbose
        self._live = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._coloured = self._live and not os.environ.get("NO_COLOR")
        self._showing = False
        self._written = ""
        self._diffs: list[str] = []
        self._last_tenth = -1

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.TextDelta(text) | events.ReasoningDelta(text) | events.ToolOutput(_, text):
                self._written = (self._written + text)[-200:]
                self.status(" ".join(self._written.split())[-(self._width - 4) :])
            case events.MessageAdded(AssistantMessage(text=text, calls=calls)) if calls and text.strip():
                self.line(text.strip(), "dim")
            case events.ToolStarted(call):
                self._written = ""
                self.status(call.title)
            case events.FileChanged(diff=diff):
                self._diffs.append(diff)
            case events.ToolFinished(result=result) if event.traits.shows_itself and not result.is_error:
                pass
            case events.ToolFinished(call, result, seconds, summary):
                self._outcome(mark_of(event), call.title, summary, seconds)
                while self._diffs:
                    self.diff(self._diffs.pop(0), MAX_DIFF_LINES, "    ")
                if self._verbose:
                    self.line("\n".join(f"    {line}" for line in result.text.splitlines()), "dim")
            case CheckStarted():
                self.status(check_title(event))
            case CheckFinished(_, _, ok, summary, seconds, against):
                self._outcome(mark_of_check(ok, against, event.is_skipped), check_title(event), summary, seconds)
                for failure in event.failures[:3] if not against else ():
                    self.line(f"    {one_line(failure, self._width - 5)}", "dim")
            case events.Notice(text, warning):
                self.line(text, "yellow" if warning else "dim")
            case events.Retrying(reason, seconds):
                self.line(trying_again(reason, seconds), "yellow")
            case events.Progress(label, done, total, "tokens"):
                self._reading(label, done, total)
            case events.Progress(label, done, total):
                self._bar(label, done, total)
            case events.Replied():
                self._written = ""

    def status(self, text: str) -> None:
        """A line that the next one replaces."""
        if self._live:
            # With wrapping off, wide characters cannot spill onto a row that would then be left behind.
            self._stream.write(f"\r\x1b[K\x1b[?7l{self._paint('… ' + one_line(text, self._width - 3), 'dim')}\x1b[?7h")
            self._stream.flush()
            self._showing = True

    def clear(self) -> None:
        if self._showing:
            self._stream.write("\r\x1b[K")
            self._stream.flush()
            self._showing = False

    def line(self, text: str, colour: str = "") -> None:
        self._write(self._paint(printable(text), colour))

    def diff(self, diff: str, limit: int | None = None, indent: str = "") -> None:
        lines = diff.rstrip("\n").split("\n")
        if limit:
            lines = lines[next((i for i, line in enumerate(lines) if line.startswith("@@")), 0) :]
        for line in lines[:limit]:
            self.line(indent + line.removesuffix("\r"), DIFF_COLOURS.get(line[:1], ""))
        if limit and len(lines) > limit:
            self.line(f"{indent}… {plural(len(lines) - limit, 'more line')}: assay diff", "dim")

    def receipt(self, receipt: "Receipt") -> None:
        headline, *details = receipt.lines()
        self.line(headline, VERDICT_COLOURS.get(receipt.verdict, "bold"))
        for line in details:
            self.line(line)

    @property
    def _width(self) -> int:
        return max(40, shutil.get_terminal_size((120, 24)).columns)

    def _outcome(self, mark: str, title: str, summary: str, seconds: float) -> None:
        detail = self._paint(f"· {one_line(summary, 200)} · {seconds:.1f} s", "dim")
        self._write(f"{self._paint(mark, _MARK_COLOURS[mark])} {one_line(title, 100)} {detail}")

    def _reading(self, label: str, done: int, total: int) -> None:
        """This comes with every request, so it leaves no line on a terminal, and one in a log."""
        if self._live:
            self.status(f"{label}: {done:,} of {total:,} tokens" if done < total else "Thinking")
        elif not done:
            self.line(f"{label} ({total:,} tokens).", "dim")

    def _bar(self, label: str, done: int, total: int) -> None:
        share = min(1.0, done / total) if total else 0
        text = f"{label} {'█' * int(share * 20):░<20} {done / 1e6:,.0f} of {total / 1e6:,.0f} MB"
        if self._live and share < 1:
            self.status(text)
        elif int(share * 10) != self._last_tenth:
            self.line(text, "dim")
        self._last_tenth = int(share * 10)

    def _write(self, text: str) -> None:
        self.clear()
        print(text, file=self._stream, flush=True)

    def _paint(self, text: str, colour: str) -> str:
        return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m" if colour and self._coloured else text
