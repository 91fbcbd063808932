"""One turn in progress, and the three seams through which everything else joins the loop."""

import weakref
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from assay.core.conversation import Conversation
from assay.core.events import Emit, Event, Replied, Result, Stop, TextDelta
from assay.core.messages import JsonObject, ToolCall, Usage
from assay.core.model import Model, Profile, Reply, Request
from assay.core.tools import Effect, Output, Registry, Tool
from assay.errors import ContextOverflowError, UsageError

MAX_RESULT_CHARS = 50_000


@dataclass
class Turn:
    """All from a user's message to the model's last answer: first its set-up and limits, then how far it has come."""

    conversation: Conversation
    model: Model
    tools: Registry
    system: str = ""
    hooks: Sequence["Hook"] = ()
    max_steps: int = 20
    max_tokens: int | None = None
    timeout: float | None = None
    output_schema: JsonObject | None = None
    tool_choice: Literal["auto", "none", "required"] = "auto"
    # With a `tool_choice` of "required", the one tool that must be called.
    forced_tool: str = ""
    max_cost: float | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None
    # What the program gave for tools and hooks to use. The model never sees it.
    context: Any = None
    # Given the calls that are yet to run, it returns the first, with a `problem` if it may not run, or pauses the turn.
    review: Callable[["Turn", Sequence[ToolCall]], Awaitable[ToolCall]] | None = None

    profile: Profile = field(default_factory=Profile)
    steps: int = 0
    usage: Usage = field(default_factory=Usage)
    text: str = ""
    # A hook sets this to end the turn.
    stop: Stop | None = None
    # Set while the service refuses the request for its size: a `before_request` hook should shorten the history.
    overflow: ContextOverflowError | None = None

    def emit(self, event: Event) -> None:
        self.conversation.emit(event)

    def request(self) -> Request:
        return Request(
            tuple(self.conversation.messages),
            self.system,
            tuple(tool.spec for tool in self.tools),
            self.tool_choice,
            self.output_schema,
            self.max_output_tokens,
            self.temperature,
            forced_tool=self.forced_tool,
        )

    def spend(self, usage: Usage) -> None:
        """Count tokens used on this turn's behalf, by a summary or a subagent too."""
        self.usage += usage
        self.conversation.usage += usage

    @property
    def over_budget(self) -> bool:
        if self.max_cost is not None and (self.usage.cost or 0) >= self.max_cost:
            return True
        return self.max_tokens is not None and self.usage.input + self.usage.output >= self.max_tokens

    async def send(self, request: Request, *, quiet: bool = False) -> Reply:
        """A quiet reply's words are not shown."""
        emit: Emit = (lambda event: None if isinstance(event, TextDelta) else self.emit(event)) if quiet else self.emit
        if self.max_cost is not None and await self.model.cost_basis() == "unknown":
            raise self._unknown_price()
        reply = await self.model.reply(request, emit)
        self.spend(reply.usage)
        self.emit(Replied(reply.usage))
        is_uncounted = self.max_cost is not None and reply.usage.cost is None and reply.usage.input
        if is_uncounted and await self.model.cost_basis() != "free":
            raise self._unknown_price()
        return reply

    def _unknown_price(self) -> UsageError:
        return UsageError(
            f"The cost limit cannot be kept, because the price of {self.model.name} is not known. "
            "Give it in the prices setting, or use a limit on tokens."
        )

    def result(self) -> Result:
        return Result(self.text, self.stop or "finished", self.steps, self.usage)


@dataclass(frozen=True)
class Call:
    """A validated call on its way to its handler. `emit` may be used from any thread."""

    id: str
    tool: Tool
    arguments: JsonObject
    turn: Turn
    emit: Emit

    @property
    def effect(self) -> Effect:
        return self.tool.effect_of(self.arguments)


Proceed: TypeAlias = Callable[[Call], Awaitable[Output]]
Drive: TypeAlias = Callable[[Turn], Awaitable[None]]


class Hook:
    """Override any of the three seams. Hooks run in order; around a call, the first is outermost."""

    async def before_request(self, turn: Turn) -> None:
        """Runs before each model request. It may change the history or the tools, or set `turn.stop`."""

    async def around_call(self, call: Call, proceed: Proceed) -> Output:
        """Runs in place of a tool's handler. It may refuse the call, or alter it or its output."""
        return await proceed(call)

    async def before_stop(self, turn: Turn) -> str | None:
        """Runs when the model has answered. Text that it returns goes to the model, and the turn goes on."""
        return None

    async def aclose(self) -> None:
        """Runs when the agent is closed."""


class Extension(Hook):
    """One of Assay's own hooks, which several agents may share. It is closed with the last of its `users`."""

    def __init__(self) -> None:
        self.users: weakref.WeakSet[object] = weakref.WeakSet()

    async def around_turn(self, turn: Turn, drive: Drive) -> None:
        await drive(turn)

    async def supply(self, turn: Turn, name: str) -> None:
        """A tool of this name is wanted and not on offer. Add it to `turn.tools` if it can be had."""


async def supply_tool(turn: Turn, name: str) -> None:
    for hook in turn.hooks:
        if isinstance(hook, Extension) and turn.tools.find(name) is None:
            await hook.supply(turn, name)


running_call: ContextVar[Call | None] = ContextVar("running_call", default=None)


def current_call() -> Call | None:
    """The call that this handler is serving, or None when it was called as a plain function."""
    return running_call.get()


def result_budget() -> int:
    """How many characters the running tool may return: about a fifth of the model's window."""
    call = current_call()
    return MAX_RESULT_CHARS if call is None else max(2_000, min(MAX_RESULT_CHARS, call.turn.profile.window * 2 // 3))
