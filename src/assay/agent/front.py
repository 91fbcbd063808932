"""What `Agent` and `Coder` share: the blocking, streaming and typed forms of one async turn."""

from __future__ import annotations

import asyncio
import os
import queue
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypedDict, TypeVar, Unpack, overload

from assay.agent.forcing import ForcedTool
from assay.core.conversation import Conversation
from assay.core.events import Event, Result
from assay.core.messages import Attachment, UserMessage, encodable
from assay.core.schema.values import as_list
from assay.core.threads import BackgroundTask, block_on
from assay.core.turn import Hook
from assay.errors import UsageError

T = TypeVar("T")
if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from assay.agent.answers import TypedAnswer, TypedResult

Attachments: TypeAlias = Iterable[Attachment | str | os.PathLike[str]]
_Streamed: TypeAlias = "Event | TypedResult[Any]"

MAX_ATTACHMENT_BYTES = 20_000_000


class TurnOptions(TypedDict, total=False):
    """`context` is what this turn's tools receive. `force_tool` names the tool that the model must call first."""

    context: object
    force_tool: str | None


class GivenContext(Hook):
    """Carries one turn's context, among that turn's hooks, to the agent that builds the turn."""

    def __init__(self, context: object) -> None:
        self.context = context


class Front(ABC):
    """Wherever a method takes a text, None in its place goes on with a turn that was paused or cut short."""

    @property
    @abstractmethod
    def conversation(self) -> Conversation: ...

    @abstractmethod
    async def _take_turn(self, message: UserMessage, hooks: Sequence[Hook] = ()) -> Result: ...

    async def _go_on(self, hooks: Sequence[Hook]) -> Result:
        """Go on with an unfinished turn."""
        raise UsageError("The message is empty or is not text. Say what you want done.")

    @abstractmethod
    async def aclose(self) -> None: ...

    def add(self, text: str, attachments: Attachments = ()) -> None:
        """Add to the history without a request."""
        message = user_message(text, attachments)
        if self.conversation.open_calls():  # Nothing may come between a call and its result.
            self.conversation.inbox.append(message)
        else:
            self.conversation.add(message)

    def steer(self, text: str, attachments: Attachments = ()) -> None:
        """Reach the model at the next tool boundary of the running turn. Safe from any thread."""
        self.conversation.inbox.append(user_message(text, attachments))

    async def aask(
        self,
        text: str | None,
        shape: TypeForm[T],
        *,
        attachments: Attachments = (),
        repairs: int = 2,
        **options: Unpack[TurnOptions],
    ) -> T:
        """Run a turn whose answer is an instance of `shape`, or raise `InvalidAnswerError`."""
        answer = typed_answer(shape, repairs)
        value: T = answer.result(await self._run(text, attachments, answer, options)).value
        return value

    def ask(
        self,
        text: str | None,
        shape: TypeForm[T],
        *,
        attachments: Attachments = (),
        repairs: int = 2,
        **options: Unpack[TurnOptions],
    ) -> T:
        return block_on(self.aask(text, shape, attachments=attachments, repairs=repairs, **options))

    @overload
    def astream(
        self, text: str | None, attachments: Attachments = (), *, shape: None = None, **options: Unpack[TurnOptions]
    ) -> AsyncGenerator[Event, None]: ...
    @overload
    def astream(
        self, text: str | None, attachments: Attachments = (), *, shape: TypeForm[T], **options: Unpack[TurnOptions]
    ) -> AsyncGenerator[Event | TypedResult[T], None]: ...
    async def astream(
        self, text: str | None, attachments: Attachments = (), *, shape: Any = None, **options: Unpack[TurnOptions]
    ) -> AsyncGenerator[_Streamed, None]:
        """Run a turn and yield its events, of which `Finished` is the last. Closing the generator cancels the turn.

        With a `shape`, there are `PartialAnswer` events too, and a `TypedResult` follows `Finished`.
        """
        items: asyncio.Queue[_Streamed | None] = asyncio.Queue()
        task = asyncio.ensure_future(self._stream_to(items.put_nowait, text, attachments, shape, options))
        task.add_done_callback(lambda _: items.put_nowait(None))
        try:
            while item := await items.get():
                yield item
            await task
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    @overload
    def stream(
        self, text: str | None, attachments: Attachments = (), *, shape: None = None, **options: Unpack[TurnOptions]
    ) -> Generator[Event, None, None]: ...
    @overload
    def stream(
        self, text: str | None, attachments: Attachments = (), *, shape: TypeForm[T], **options: Unpack[TurnOptions]
    ) -> Generator[Event | TypedResult[T], None, None]: ...
    def stream(
        self, text: str | None, attachments: Attachments = (), *, shape: Any = None, **options: Unpack[TurnOptions]
    ) -> Generator[_Streamed, None, None]:
        items: queue.SimpleQueue[_Streamed | None] = queue.SimpleQueue()

        async def produce() -> None:
            try:
                await self._stream_to(items.put, text, attachments, shape, options)
            finally:
                items.put(None)

        task = BackgroundTask(produce())
        try:
            yield from iter(items.get, None)
            task.result()
        finally:
            task.cancel()

    def close(self) -> None:
        """Release connections and processes."""
        block_on(self.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def _run(
        self, text: str | None, attachments: Attachments, answer: TypedAnswer | None, options: TurnOptions
    ) -> Result:
        if unknown := options.keys() - TurnOptions.__annotations__.keys():
            raise UsageError(f"There is no argument {min(unknown)}. A turn takes context and force_tool.")
        hooks: list[Hook] = []
        if "context" in options:
            hooks.append(GivenContext(options["context"]))
        if name := options.get("force_tool"):
            hooks.append(ForcedTool(name))
        if answer:
            hooks.append(answer)
        if text is None:
            return await self._go_on(hooks)
        return await self._take_turn(user_message(answer.asked(text) if answer else text, attachments), hooks)

    async def _stream_to(
        self,
        put: Callable[[_Streamed], None],
        text: str | None,
        attachments: Attachments,
        shape: Any,
        options: TurnOptions,
    ) -> None:
        answer = None if shape is None else typed_answer(shape)

        def listen(event: Event) -> None:
            put(event)
            if answer and (partial := answer.partial(event)):
                put(partial)

        with self.conversation.listening(listen):
            result = await self._run(text, attachments, answer, options)
        if answer:
            put(answer.result(result))


def typed_answer(shape: Any, repairs: int = 2) -> TypedAnswer:
    from assay.agent.answers import TypedAnswer

    return TypedAnswer(shape, repairs)


def user_message(text: str, attachments: Attachments = ()) -> UserMessage:
    attached = tuple(a if isinstance(a, Attachment) else _read_attachment(Path(a)) for a in as_list(attachments))
    if not isinstance(text, str) or not (text.strip() or attached):
        raise UsageError("The message is empty or is not text. Say what you want done.")
    return UserMessage(encodable(text), attached)


def _read_attachment(path: Path) -> Attachment:
    import mimetypes

    media_type = mimetypes.guess_type(path.name)[0] or ("image/webp" if path.suffix.lower() == ".webp" else "")
    if not (media_type.startswith("image/") or media_type == "application/pdf"):
        raise UsageError(f"{path} is not an image or a PDF. Put text in the message itself.")
    if not path.is_file():
        raise UsageError(f"There is no file at {path} to attach. Check the path.")
    if path.stat().st_size > MAX_ATTACHMENT_BYTES:
        raise UsageError(f"{path} is over the limit of {MAX_ATTACHMENT_BYTES // 10**6} MB. Attach a smaller file.")
    return Attachment(media_type, path.read_bytes(), path.name)
