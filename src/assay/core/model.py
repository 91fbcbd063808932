"""What the loop needs from a model: request in, reply out, deltas emitted on the way."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from assay.core.events import Emit
from assay.core.messages import AssistantMessage, JsonObject, Message, Usage


@dataclass(frozen=True)
class ToolSpec:
    """A tool as the model is told of it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: JsonObject


@dataclass(frozen=True)
class Request:
    """Fields left at their defaults are not sent, and a service ignores those that it cannot honour."""

    messages: tuple[Message, ...]
    system: str = ""
    tools: tuple[ToolSpec, ...] = ()
    tool_choice: Literal["auto", "none", "required"] = "auto"
    output_schema: JsonObject | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    seed: int | None = None
    # Starts the reply for the model. The reply's text, and its deltas, include it.
    prefill: str = ""
    stop_sequences: tuple[str, ...] = ()
    # With a `tool_choice` of "required", the one tool that must be called.
    forced_tool: str = ""
    # Lets the service search the web itself. Only for a request without tools.
    web_search: bool = False


@dataclass(frozen=True)
class Reply:
    """No call runs from a reply that was `cut_off` or `refused`."""

    message: AssistantMessage
    usage: Usage = field(default_factory=Usage)
    finish: Literal["complete", "cut_off", "refused"] = "complete"
    # Why it was refused, in the service's words.
    reason: str = field(default="", kw_only=True)


@dataclass(frozen=True)
class Profile:
    """What a model can do. The defaults stand wherever a look-up fails."""

    window: int = 128_000
    vision: bool = False
    native_tools: bool = True
    # The server enforces a JSON Schema while it decodes.
    constrained: bool = False
    prefill: bool = False
    # Too weak to drive tools unaided.
    small: bool = False
    web_search: bool = False


# Whether replies carry a cost, cost nothing, or cost an amount that nobody can tell.
CostBasis: TypeAlias = Literal["priced", "free", "unknown"]


class Model(ABC):
    """A model holds no history and runs no tool. `name` is `provider:name`."""

    name: str = "custom"

    @abstractmethod
    async def reply(self, request: Request, emit: Emit) -> Reply:
        """Answer one request, or raise `ModelError`."""

    async def profile(self, emit: Emit) -> Profile:
        """Asked before every request, so any look-up behind it is cached."""
        return Profile()

    async def cost_basis(self) -> CostBasis:
        """Asked before each request of a turn that has a cost limit."""
        return "priced"

    async def aclose(self) -> None:  # noqa: B027
        """Release connections and processes. The model opens them again if it is used again."""


class ModelWrapper(Model):
    """The base of models that add one feature to another model."""

    def __init__(self, inner: Model) -> None:
        self.inner = inner
        self.name = inner.name

    async def profile(self, emit: Emit) -> Profile:
        return await self.inner.profile(emit)

    async def cost_basis(self) -> CostBasis:
        return await self.inner.cost_basis()

    async def aclose(self) -> None:
        await self.inner.aclose()
