"""Events become lines of scrollback, each printed once."""

from collections import deque
from collections.abc import Iterable
from itertools import islice

from rich.text import Text

from assay.checks.results import CheckFinished
from assay.cli.chat.render.highlight import diff_lines
from assay.cli.chat.render.markdown import LineBuffer, MarkdownStream
from assay.cli.chat.render.printer import Printer, fitted, styled
from assay.cli.text import (
    FAILED,
    NEUTRAL,
    PASSED,
    check_title,
    duration,
    mark_of,
    mark_of_check,
    one_line,
    trying_again,
)
from assay.coder.receipt import Receipt
from assay.coder.subagents import SubagentEvent
from assay.core.events import (
    Event,
    FileChanged,
    Finished,
    Notice,
    ReasoningDelta,
    Replied,
    Retrying,
    TextDelta,
    ToolFinished,
    ToolStarted,
)
from assay.wording import plural

MAX_DIFF_LINES = 30
MAX_ECHO_LINES = 12
MAX_FAILURE_LINES = 4
MAX_EXPANDABLE = 200
MAX_TASK_CHARS = 24

_MARK_STYLES = {PASSED: "good", FAILED: "bad", NEUTRAL: "quiet"}
_VERDICT_STYLES = {"verified": "good", "unchanged": "quiet", "unchecked": "warning", "failed": "bad", "suspect": "bad"}


class Transcript:
    """An event listener."""

    def __init__(self, printer: Printer) -> None:
        self._printer = printer
        self._answer = MarkdownStream(printer)
        self._reasoning = LineBuffer(self._reasoning_line)
        # Blocks of different kinds are set apart by an empty line.
        self._kind = ""
        self._diffs: dict[str, list[FileChanged]] = {}
        self._finished: deque[tuple[ToolFinished, list[FileChanged]]] = deque(maxlen=MAX_EXPANDABLE)
        # The start of each running subagent's task, by its call.
        self._tasks: dict[str, str] = {}
        self._expanded = 0
        # The id of a command that the user typed, and so wants to see the output of.
        self.shown_in_full = ""

    def __call__(self, event: Event) -> None:
        match event:
            case TextDelta(text):
                self._begin("answer")
                self._answer.feed(text)
            case ReasoningDelta(text):
                self._begin("reasoning")
                self._reasoning.feed(text)
            case ToolStarted(call) if event.traits.delegates:
                self._tasks[call.id] = one_line(str(call.arguments.get("prompt", "")), MAX_TASK_CHARS)
                self.flush()
            case Replied() | Finished() | ToolStarted():
                self.flush()
            case FileChanged(call_id):
                self._diffs.setdefault(call_id, []).append(event)
            case SubagentEvent(call_id, ToolFinished() as inner) if call_id in self._diffs or inner.result.is_error:
                self._tool_finished(inner, self._diffs.pop(call_id, []), f"agent [{self._tasks.get(call_id)}] ")
            case ToolFinished(call) if not event.traits.shows_itself or event.result.is_error:
                self._tool_finished(event, self._diffs.pop(call.id, []))
            case CheckFinished(_, _, ok, summary, seconds, against):
                self._begin("tools")
                self._printer.exact(
                    self._outcome(mark_of_check(ok, against, event.is_skipped), check_title(event), summary, seconds)
                )
                self._asides(() if against else event.failures[:MAX_FAILURE_LINES])
            case Notice(text, warning):
                self.note(text, "warning" if warning else "quiet")
            case Retrying(reason, seconds):
                void = " The partial reply above is discarded." if self._kind in ("answer", "reasoning") else ""
                self.note(trying_again(reason, seconds) + void, "warning")

    def preview(self) -> list[Text]:
        return [styled((self._reasoning.tail, "reasoning"))] if self._reasoning.tail else self._answer.preview()

    def flush(self) -> None:
        self._reasoning.close()
        self._answer.close()

    def note(self, text: str, style: str = "quiet") -> None:
        self._begin("notes")
        self._printer.note(text, style)

    def receipt(self, receipt: Receipt) -> None:
        self._begin("receipt")
        self._printer.note(f"● {receipt.headline}", _VERDICT_STYLES[receipt.verdict])
        for label, text in receipt.table():
            self._printer.hanging(styled((f"  {label}  ", "quiet")), styled(text))

    def echo(self, text: str) -> None:
        """What the user said."""
        self._begin("user")
        self._printer.gap()
        lines = text.strip("\n").split("\n")
        self._printer.prose(styled(("› ", "accent"), ("\n".join(lines[:MAX_ECHO_LINES]), "user")))
        if len(lines) > MAX_ECHO_LINES:
            self._printer.note(f"… and {plural(len(lines) - MAX_ECHO_LINES, 'more line')}")
        self._printer.gap()

    def expand(self, back: int | None = None) -> None:
        """Print a tool call in full: the `back`th from the end, or the one before the last that was expanded."""
        back = back or self._expanded + 1
        self._begin("expanded")
        if back > len(self._finished):
            self._expanded = 0
            self._printer.note("There is no earlier tool call.")
            return
        self._expanded = back
        event, changes = self._finished[-back]
        self._printer.gap()
        self._printer.line((event.call.name, "heading"))
        for name, value in event.call.arguments.items():
            if not changes or name == "path":
                self._printer.line((f"{name}: ", "quiet"), str(value))
        self._printer.line(event.result.text.rstrip("\n"))
        for change in changes:
            self._some(diff_lines(change.diff), None)

    def _begin(self, kind: str) -> None:
        if kind != self._kind:
            self.flush()
            self._printer.gap()
            self._kind = kind

    def _reasoning_line(self, line: str) -> None:
        if line.strip():
            self._printer.note(line, "reasoning")

    def _tool_finished(self, event: ToolFinished, changes: list[FileChanged], prefix: str = "") -> None:
        self._begin("tools")
        self._finished.append((event, changes))
        self._tasks.pop(event.call.id, None)
        self._expanded = 0
        result, label = event.result, prefix + event.call.title
        if event.call.id == self.shown_in_full:
            self._printer.line(result.text.rstrip("\n"))
            return
        # An error names its cause and the next step, which one line would cut off.
        explains = result.is_error and event.summary.startswith("error: ")
        self._printer.exact(self._outcome(mark_of(event), label, "" if explains else event.summary, event.seconds))
        if explains:
            cause = styled((one_line(result.text.partition("\n")[0].removeprefix("error: "), 300), "quiet"))
            self._printer.hanging(Text("  "), cause)
        elif result.is_error and event.traits.runs_shell_line and event.summary != "interrupted":
            self._asides(result.text.rstrip().split("\n")[1:])
        for change in changes:
            self._some(diff_lines(change.diff, headers=len(changes) > 1), MAX_DIFF_LINES)
            self._printer.gap()

    def _asides(self, lines: Iterable[str]) -> None:
        """The last few lines that say something, cut to fit. Ctrl-O has them whole."""
        for line in [line for line in lines if any(map(str.isalnum, line))][-MAX_FAILURE_LINES:]:
            self._printer.exact(fitted(styled((f"  {line}", "quiet")), self._printer.width))

    def _outcome(self, mark: str, label: str, summary: str, seconds: float) -> Text:
        width = self._printer.width
        name, space, subject = label.partition(" ")
        head = styled((f"{mark} ", _MARK_STYLES[mark]), (name, "heading"), space + subject)
        details = [one_line(summary, max(width // 3, width - head.cell_len - 12)), duration(seconds)]
        tail = styled(("".join(f" · {detail}" for detail in details if detail), "quiet"))
        return fitted(head, width - tail.cell_len) + tail

    def _some(self, lines: Iterable[Text], limit: int | None) -> None:
        rest = iter(lines)
        for line in islice(rest, limit):
            self._printer.exact(fitted(line, 3 * self._printer.width) if limit and len(line) > 500 else line)
        if hidden := sum(1 for _ in rest):
            self._printer.note(f"… {plural(hidden, 'more line')} (Ctrl-O shows them)")
