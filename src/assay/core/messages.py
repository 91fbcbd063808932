"""What a conversation is made of. Messages are immutable and belong to no provider."""

import os
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeGuard

JsonObject: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Attachment:
    """An image or a PDF."""

    media_type: str
    data: bytes = field(repr=False)
    name: str = ""


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run a tool. One with a `problem` (cut off, not JSON) is answered with it and never runs."""

    id: str
    name: str
    arguments: JsonObject
    problem: str | None = None

    @property
    def title(self) -> str:
        """The tool and its main argument, for a one-line display. It is still untrusted text."""
        for key in ("command", "pattern", "path", "paths", "prompt", *self.arguments):
            value = self.arguments.get(key)
            if value and isinstance(value, str | int | list):
                return f"{self.name} {', '.join(map(str, value)) if isinstance(value, list) else value}"
        return self.name


@dataclass(frozen=True)
class Opaque:
    """JSON that a service wants back unchanged, such as signed reasoning. Only `model` may be sent it."""

    model: str
    data: Any


@dataclass(frozen=True)
class UserMessage:
    """`from_assay` marks what the harness wrote: a nudge, a failed check, a summary."""

    text: str
    attachments: tuple[Attachment, ...] = ()
    from_assay: bool = False


@dataclass(frozen=True)
class AssistantMessage:
    """A reply of the model: what it said, and the calls that it asked for."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    opaque: Opaque | None = None


@dataclass(frozen=True)
class ToolResult:
    """What one call gave, as the model reads it."""

    call_id: str
    name: str
    text: str
    is_error: bool = False
    attachments: tuple[Attachment, ...] = ()


Message: TypeAlias = UserMessage | AssistantMessage | ToolResult


@dataclass(frozen=True)
class Usage:
    """Tokens. `input` includes `cached`, `output` includes reasoning, and `cost` is None where no price is set."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cost: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        cost = None if self.cost is None and other.cost is None else (self.cost or 0) + (other.cost or 0)
        return Usage(self.input + other.input, self.output + other.output, self.cached + other.cached, cost)


def is_from_user(message: Message) -> TypeGuard[UserMessage]:
    """Whether the user wrote it, and not the harness."""
    return isinstance(message, UserMessage) and not message.from_assay


def new_call_id() -> str:
    """Nine alphanumerics: the one form that every service accepts."""
    return os.urandom(5).hex()[:9]


def encodable(text: str) -> str:
    """Lone surrogates, as in undecodable file names, cannot be sent to any service."""
    return text.encode(errors="replace").decode()
