"""The lines that change in place: unfinished text, running work, the checklist, a question, and the status line."""

from rich.text import Text

from assay.cli.chat.input.approvals import Approvals
from assay.cli.chat.input.questions import Questions
from assay.cli.chat.render.activity import MAX_LIVE_ITEMS, Activity, checklist_rows
from assay.cli.chat.render.printer import Printer, fitted, styled
from assay.cli.chat.render.status import Status
from assay.cli.chat.render.transcript import Transcript
from assay.cli.chat.terminal import View
from assay.cli.text import one_line
from assay.core.events import Event, MessageAdded, StateChanged
from assay.core.messages import Message, UserMessage, encodable
from assay.project.commands import as_typed
from assay.tools.workflow import STATE_KEY, Entry, settled

MAX_WAITING_ROWS = 3


class ChatView(View):
    """An event listener, which passes each event on to the parts that show it."""

    def __init__(self, printer: Printer, bell: bool) -> None:
        self.printer = printer
        self.transcript = Transcript(printer)
        self.activity = Activity()
        self.questions = Questions(printer, self.ring)
        self.approvals = Approvals(printer, self.questions)
        self.status_line = Status()
        self.checklist: list[Entry] = []
        # What the user has typed and the model has not yet seen.
        self.steering: list[str] = []
        self.queued: list[str] = []
        self.steerable = False
        # That of the last turn or command that failed.
        self.exit_code = 0
        self._bell = bell

    def __call__(self, event: Event) -> None:
        self.transcript(event)
        self.activity(event)
        self.status_line(event)
        if isinstance(event, StateChanged) and event.key == STATE_KEY:
            self.checklist = event.value or []
        elif isinstance(event, MessageAdded):
            self._delivered(event.message)
        self.printer.terminal.refresh()

    def ring(self) -> None:
        if self._bell:
            self.printer.terminal.bell()

    @property
    def busy(self) -> bool:
        return self.activity.busy

    @property
    def asking(self) -> bool:
        return self.questions.open is not None

    @property
    def secret(self) -> bool:
        return self.questions.open is not None and self.questions.open.secret

    def live(self, width: int, height: int) -> str:
        rows = [row for text in self.transcript.preview() for row in self.printer.wrapped(text, width)]
        if self.questions.open:
            rows += self.printer.wrapped(self.questions.open.prompt(), width)
        elif self.busy:
            rows += [] if self.printer.at_gap and not rows else [Text()]
            rows += self.activity.rows(width)
            if settled(self.checklist) < len(self.checklist):
                rows += [Text(), *checklist_rows(self.checklist, MAX_LIVE_ITEMS)]
        waiting = [("steering", text) for text in self.steering] + [("queued", text) for text in self.queued]
        rows += [styled((f"{kind}: {one_line(text, width)}", "quiet")) for kind, text in waiting[-MAX_WAITING_ROWS:]]
        if self.busy and not self.asking:
            rows.append(Text())
        return "\n".join(self.printer.ansi(fitted(row, width)) for row in rows[-height:])

    def status(self, width: int) -> str:
        return self.printer.ansi(self.status_line.text(width))

    def _delivered(self, message: Message) -> None:
        """Steering joins the scrollback at the point where the model got it."""
        if isinstance(message, UserMessage) and self.steering:
            first = encodable(self.steering[0])
            if as_typed(message.text) == as_typed(first):
                self.transcript.echo(self.steering.pop(0))
