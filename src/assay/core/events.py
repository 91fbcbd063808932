"""One stream of typed events feeds the terminal, the JSON output, the saved log and the bridges.

Other packages add their own by subclassing `Event`. Text in an event is untrusted: front ends show it as text.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeAlias

from assay.core.messages import Message, ToolCall, ToolResult, Usage
from assay.core.schema.values import NOT_IN_JSON, to_json
from assay.core.traits import Traits

Stop: TypeAlias = Literal["finished", "max_steps", "gave_up", "stuck", "budget", "interrupted", "error", "paused"]


@dataclass(frozen=True)
class Result:
    """How a turn ended."""

    text: str
    stop: Stop
    steps: int
    usage: Usage


class Event:
    """`type` is the class's name in snake case, and names the event in JSON."""

    type: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.type = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()


Emit: TypeAlias = Callable[[Event], None]


def json_line(event: Event) -> str:
    """An event as one line of JSON, as `--events` prints it."""
    return json.dumps({"type": event.type, **to_json(event)})


@dataclass(frozen=True)
class TextDelta(Event):
    """The next piece of the model's answer."""

    text: str


@dataclass(frozen=True)
class ReasoningDelta(Event):
    """The next piece of the model's reasoning, where its service shows that."""

    text: str


@dataclass(frozen=True)
class Retrying(Event):
    """The request is about to be sent again, so the deltas of the failed try are void."""

    reason: str
    seconds: float = 0


@dataclass(frozen=True)
class Replied(Event):
    """A model round is complete. `usage.input + usage.output` is the context in use."""

    usage: Usage


@dataclass(frozen=True)
class MessageAdded(Event):
    """The history was extended by one message."""

    message: Message


@dataclass(frozen=True)
class HistoryReset(Event):
    """The history was replaced, not extended."""

    messages: tuple[Message, ...]
    reason: str


@dataclass(frozen=True)
class StateChanged(Event):
    """An entry of the conversation's state was set."""

    key: str
    value: Any


@dataclass(frozen=True)
class ToolStarted(Event):
    """A call is about to be validated, approved and run."""

    call: ToolCall
    traits: Traits = field(default=Traits(), repr=False, compare=False, kw_only=True, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class ToolOutput(Event):
    """What a running command has just printed."""

    call_id: str
    text: str


@dataclass(frozen=True)
class FileChanged(Event):
    """A tool changed a file. `diff` is a unified diff of the real bytes; `path` is relative to the project."""

    call_id: str
    path: str
    diff: str


@dataclass(frozen=True)
class ToolFinished(Event):
    """`summary` is a few words on the outcome, for a one-line display."""

    call: ToolCall
    result: ToolResult
    seconds: float
    summary: str
    traits: Traits = field(default=Traits(), repr=False, compare=False, kw_only=True, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Notice(Event):
    """Something that the user should know and the model need not."""

    text: str
    warning: bool = False


@dataclass(frozen=True)
class Progress(Event):
    """A long job, such as a download or a local model's reading of a prompt."""

    label: str
    done: int
    total: int
    unit: Literal["bytes", "tokens"] = "bytes"


@dataclass(frozen=True)
class Finished(Event):
    """The last event of a turn."""

    result: Result
