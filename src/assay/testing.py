"""Test an agent without a model."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from assay.core.events import Emit, TextDelta
from assay.core.messages import AssistantMessage, Message, ToolCall, Usage, new_call_id
from assay.core.model import Model, Profile, Reply, Request
from assay.errors import ModelError

__all__ = ["ScriptedModel", "call"]

_Answer: TypeAlias = str | ToolCall | list[str | ToolCall] | list[ToolCall] | Reply | Exception
_Step: TypeAlias = _Answer | Callable[[Request], _Answer | Awaitable[_Answer]]


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A tool call for a script."""
    return ToolCall(new_call_id(), name, arguments)


class ScriptedModel(Model):
    """Gives the replies that it was handed, in order, and keeps every request in `requests`.

    A reply is text, a `call(...)`, a list of both, an exception to raise, or a function from the request to these.
    """

    name = "scripted"

    def __init__(self, *replies: _Step, profile: Profile | None = None) -> None:
        self.requests: list[Request] = []
        self._replies = replies
        self._profile = profile or Profile()

    @property
    def tool_names(self) -> list[str]:
        """The tools offered in the last request."""
        return [spec.name for spec in self.requests[-1].tools]

    @property
    def messages(self) -> tuple[Message, ...]:
        """The messages of the last request."""
        return self.requests[-1].messages

    async def profile(self, emit: Emit) -> Profile:
        return self._profile

    async def reply(self, request: Request, emit: Emit) -> Reply:
        self.requests.append(request)
        if len(self.requests) > len(self._replies):
            raise ModelError(f"The script has no reply for request {len(self.requests)}. Add one to ScriptedModel.")
        step = self._replies[len(self.requests) - 1]
        answer = step(request) if callable(step) else step
        answer = await answer if inspect.isawaitable(answer) else answer
        if isinstance(answer, Exception):
            raise answer
        if not isinstance(answer, Reply):
            parts = answer if isinstance(answer, list) else [answer]
            text = "".join(part for part in parts if isinstance(part, str))
            calls = tuple(part for part in parts if isinstance(part, ToolCall))
            # About four characters a token, so that budgets can be tested.
            usage = Usage(sum(len(m.text) for m in request.messages) // 4 + 1, len(text) // 4 + 1)
            answer = Reply(AssistantMessage(text, calls), usage)
        if answer.message.text:
            emit(TextDelta(answer.message.text))
        return answer
