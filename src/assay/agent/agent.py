"""A model, its tools and one history."""

from __future__ import annotations

import copy
import inspect
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, TypeVar, Unpack, overload

from assay.agent import approvals
from assay.agent.arguments import (
    ModelOptions,
    check_approve,
    check_limits,
    check_model,
    checked_hooks,
    checked_listener,
)
from assay.agent.front import Attachments, Front, GivenContext, TurnOptions, typed_answer
from assay.core.approval import Approval, Approve
from assay.core.conversation import Conversation
from assay.core.dispatch import run_calls
from assay.core.events import Emit, Finished, Notice, Result
from assay.core.loop import loop, run_turn
from assay.core.messages import AssistantMessage, JsonObject, Message, Usage, UserMessage
from assay.core.model import Model
from assay.core.schema.values import as_list
from assay.core.threads import block_on, in_thread
from assay.core.tools import Registry
from assay.core.turn import Drive, Extension, Hook, Turn
from assay.errors import UsageError
from assay.history.compaction import Compactor

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from assay.agent.answers import TypedResult

T = TypeVar("T")
# A function is called at the start of each turn, with the turn's context if it takes an argument.
System: TypeAlias = str | Callable[[], str | Awaitable[str]] | Callable[[Any], str | Awaitable[str]]


class AgentOptions(ModelOptions, total=False):
    """What `load` passes on to `Agent`."""

    tools: Iterable[Callable[..., Any]]
    system: System
    max_steps: int
    hooks: Iterable[Hook]
    on_event: Emit | None
    approve: Approve | Literal["pause"] | None
    context: object
    max_tokens: int | None
    max_cost: float | None
    timeout: float | None


class Agent(Front):
    """`model` is `provider:name`, a `Model`, or None for the first one that is set up.

    `max_steps`, `max_tokens`, `max_cost` (dollars) and `timeout` (seconds) each bound one turn. `approve` is asked
    before every call whose effect is not `read`. `history` is what `dump` gave. Other keywords configure the model.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        system: System = "",
        max_steps: int = 20,
        *,
        hooks: Iterable[Hook] = (),
        on_event: Emit | None = None,
        approve: Approve | Literal["pause"] | None = None,
        context: object = None,
        history: Mapping[str, object] | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        timeout: float | None = None,
        conversation: Conversation | None = None,
        **model_options: Unpack[ModelOptions],
    ) -> None:
        check_limits(max_steps, max_tokens, timeout, max_cost)
        check_approve(approve)
        self.tools = Registry(as_list(tools))
        self.system = system or ""
        self.max_steps = max_steps
        self.max_tokens = max_tokens
        self.max_cost = max_cost
        self.timeout = timeout
        self.approve = approve
        self.context = context
        self.hooks = checked_hooks(hooks)
        self.compactor = Compactor()
        self._on_event = on_event and checked_listener(on_event)
        self._begin(conversation or _conversation_from(history))
        self._busy = False
        self._retired: list[Model] = []
        self._notice = ""
        self._open(model, model_options)
        self._is_spawned = False
        for hook in self.hooks:
            if isinstance(hook, Extension):
                hook.users.add(self)

    @property
    def conversation(self) -> Conversation:
        return self._conversation

    @conversation.setter
    def conversation(self, conversation: Conversation) -> None:
        self._conversation = conversation

    @property
    def messages(self) -> tuple[Message, ...]:
        return tuple(self.conversation.messages)

    @property
    def usage(self) -> Usage:
        """Tokens used by all turns so far."""
        return self.conversation.usage

    @property
    def pending(self) -> tuple[Approval, ...]:
        """The calls that a paused turn is waiting on."""
        return approvals.pending(self.conversation)

    @overload
    async def achat(
        self, text: str | None, attachments: Attachments = (), *, shape: None = None, **options: Unpack[TurnOptions]
    ) -> Result: ...
    @overload
    async def achat(
        self, text: str | None, attachments: Attachments = (), *, shape: TypeForm[T], **options: Unpack[TurnOptions]
    ) -> TypedResult[T]: ...
    async def achat(
        self, text: str | None, attachments: Attachments = (), *, shape: Any = None, **options: Unpack[TurnOptions]
    ) -> Result:
        """Run the loop until the model answers. With a `shape`, the result also has the answer as a `value`."""
        answer = None if shape is None else typed_answer(shape)
        result = await self._run(text, attachments, answer, options)
        return answer.result(result) if answer else result

    @overload
    def chat(
        self, text: str | None, attachments: Attachments = (), *, shape: None = None, **options: Unpack[TurnOptions]
    ) -> Result: ...
    @overload
    def chat(
        self, text: str | None, attachments: Attachments = (), *, shape: TypeForm[T], **options: Unpack[TurnOptions]
    ) -> TypedResult[T]: ...
    def chat(
        self, text: str | None, attachments: Attachments = (), *, shape: Any = None, **options: Unpack[TurnOptions]
    ) -> Result:
        result: Result = block_on(self.achat(text, attachments, shape=shape, **options))
        return result

    def decide(self, decisions: approvals.Decisions) -> None:
        """Answer the pending calls, all alike or each by its id, without going on yet."""
        approvals.decide(self.conversation, decisions)

    async def aresume(self, decisions: approvals.Decisions, **options: Unpack[TurnOptions]) -> Result:
        """Answer the pending calls and go on with the paused turn."""
        self.decide(decisions)
        return await self._run(None, (), None, options)

    def resume(self, decisions: approvals.Decisions, **options: Unpack[TurnOptions]) -> Result:
        return block_on(self.aresume(decisions, **options))

    def spawn(self, history: Mapping[str, object] | None = None, *, context: object = None) -> Self:
        """An agent for another conversation. It borrows this one's model, tools and hooks, and need not be closed."""
        other = copy.copy(self)
        other.tools, other.hooks = Registry(self.tools), list(self.hooks)
        other.context = self.context if context is None else context
        other._is_spawned, other._owns_model = True, False
        other._busy, other._retired = False, []
        other._begin(_conversation_from(history))
        return other

    def use_model(self, model: str | Model, **model_options: Unpack[ModelOptions]) -> None:
        """Go on with another model, keeping the history."""
        previous = [self.model] if self._owns_model else []
        self._open(model, model_options)
        self._retired += previous
        if self.messages:
            self.conversation.reset(self.messages, "model")

    def dump(self) -> JsonObject:
        """The conversation, with any paused turn, as plain JSON data. `history=` and `spawn` take it back."""
        from assay.history.plain import to_data

        return to_data(self.conversation)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the conversation to a file. Model, tools and system prompt are code, and are given again to `load`."""
        from assay.history.store import save

        save(self.conversation, Path(path))

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], model: str | Model | None = None, **options: Unpack[AgentOptions]
    ) -> Self:
        from assay.history.store import load

        return cls(model, conversation=load(Path(path)), **options)

    async def aclose(self) -> None:
        if self._owns_model:
            self._retired.append(self.model)
        await self._close_retired()
        if self._is_spawned:
            return
        for hook in self.hooks:
            if isinstance(hook, Extension):
                hook.users.discard(self)
                if hook.users:
                    continue
            await hook.aclose()

    def new_turn(self, hooks: Sequence[Hook] = ()) -> Turn:
        return Turn(
            self.conversation,
            self.model,
            self.tools,
            system=self.system if isinstance(self.system, str) else "",
            hooks=[*self.hooks, *hooks, self.compactor],
            max_steps=self.max_steps,
            max_tokens=self.max_tokens,
            max_cost=self.max_cost,
            timeout=self.timeout,
            temperature=self._temperature,
            max_output_tokens=self._max_output_tokens,
            context=next((hook.context for hook in hooks if isinstance(hook, GivenContext)), self.context),
            review=self.approve and approvals.Reviewer(self.approve),
        )

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        if self._busy:
            raise UsageError(
                "A turn is already running on this conversation. Wait for it, use steer(), or spawn() another agent."
            )
        self._busy = True
        try:
            yield
        finally:
            self._busy = False

    async def drive(self, turn: Turn, message: UserMessage, driver: Drive) -> Result:
        await self._make_ready(turn)
        approvals.abandon(self.conversation)
        self.conversation.close_open_calls()
        self.conversation.add(message)
        return await run_turn(turn, driver)

    async def _take_turn(self, message: UserMessage, hooks: Sequence[Hook] = ()) -> Result:
        with self._turn(hooks) as turn:
            return await self.drive(turn, message, loop)

    async def _go_on(self, hooks: Sequence[Hook]) -> Result:
        async def finish_the_calls(turn: Turn) -> None:
            await run_calls(turn, turn.conversation.open_calls())
            await loop(turn)

        with self._turn(hooks) as turn:
            conversation = turn.conversation
            is_answered = not self.messages or isinstance(self.messages[-1], AssistantMessage)
            if is_answered and not conversation.is_paused:
                raise UsageError("The message is empty, and there is no unfinished turn. Say what you want done.")
            await self._make_ready(turn)
            turn.profile = await turn.model.profile(turn.emit)
            conversation.close_unless_paused()
            if conversation.is_paused:
                turn.review = approvals.Reviewer(self.approve, approvals.unpause(conversation))
            return await run_turn(turn, finish_the_calls)

    @contextmanager
    def _turn(self, hooks: Sequence[Hook]) -> Iterator[Turn]:
        turn = self.new_turn(hooks)
        with self.exclusively():
            try:
                yield turn
            except Exception:
                turn.stop = "error"
                raise
            finally:
                turn.emit(Finished(turn.result()))

    async def _make_ready(self, turn: Turn) -> None:
        """What may fail here does so before the history has changed."""
        await self._close_retired()
        for tool in turn.tools:
            tool.from_context(turn.context)
        if callable(self.system):
            turn.system = await _system_prompt(self.system, turn.context)
        if self._notice:
            turn.emit(Notice(self._notice))
            self._notice = ""

    def _begin(self, conversation: Conversation) -> None:
        self._conversation = conversation
        if self._on_event:
            conversation.listeners.append(self._on_event)

    def _open(self, model: str | Model | None, options: ModelOptions) -> None:
        check_model(model, options)
        temperature, max_output_tokens = None, None
        if isinstance(model, Model):
            from assay.models.wrappers.adjusted import check_sampling

            # A model that is opened by name applies these two itself.
            temperature, max_output_tokens = options.get("temperature"), options.get("max_output_tokens")
            check_sampling(temperature, max_output_tokens)
        else:
            from assay.models.providers import choose_model, open_model

            if model is None:
                model, why = choose_model(options.get("base_url"), options.get("api_key"))
                self._notice = f"Using {model}: {why}."
            model = open_model(model, **options)
        self.model: Model = model
        self._temperature, self._max_output_tokens = temperature, max_output_tokens
        self._owns_model = True

    async def _close_retired(self) -> None:
        while self._retired:
            await self._retired.pop().aclose()


def _conversation_from(history: Mapping[str, object] | None) -> Conversation:
    if history is None:
        return Conversation()
    from assay.history.plain import from_data

    return from_data(history)


async def _system_prompt(function: Callable[..., Any], context: object) -> str:
    """A plain function runs in a thread, since it may read a database."""
    first = next(iter(inspect.signature(function).parameters.values()), None)
    takes_context = first is not None and first.kind in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD)
    if first and context is None and first.default is not first.empty:
        takes_context = False
    arguments = [context] if takes_context else []
    text = function(*arguments) if inspect.iscoroutinefunction(function) else await in_thread(function, *arguments)
    text = await text if inspect.isawaitable(text) else text
    if not isinstance(text, str):
        raise UsageError(f"The system function gave a {type(text).__name__}. It must give text.")
    return text
