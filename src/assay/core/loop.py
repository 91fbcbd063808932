"""The loop: reason, act, observe."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from assay.core.dispatch import run_calls
from assay.core.events import Notice, Result
from assay.core.messages import AssistantMessage, ToolCall, new_call_id
from assay.core.model import Reply
from assay.core.repeats import NUDGE, NUDGE_AT, STUCK_AT, Repeats
from assay.core.turn import Turn
from assay.errors import ContextOverflowError

MAX_OVERFLOWS = 4
LAST_ROUND = "You have reached the step limit. Without calling any tool, say what you found and what is left to do."
_NEVER_RAN = {
    "cut_off": "the reply was cut off at the output limit, so this call did not run. Send it in smaller pieces.",
    "refused": "the service refused this reply, so this call did not run.",
}


async def run_turn(turn: Turn, drive: Callable[[Turn], Awaitable[None]]) -> Result:
    """Drive a turn, usually with `loop`, within its time limit. However it ends, `turn.stop` says how."""
    try:
        async with asyncio.timeout(turn.timeout) as deadline:
            await drive(turn)
    except asyncio.CancelledError:
        turn.stop = "interrupted"
        raise
    except Exception as error:
        if not (isinstance(error, TimeoutError) and deadline.expired()):
            turn.stop = "error"
            raise
        turn.stop = "budget"
    return turn.result()


async def loop(turn: Turn) -> None:
    """Run until the model answers or something stops it."""
    conversation, repeats = turn.conversation, Repeats()
    while turn.stop is None:
        if turn.over_budget:
            turn.stop = "budget"
        elif turn.steps >= turn.max_steps:
            conversation.tell(LAST_ROUND)
            turn.tool_choice = "none"
            await _reason(turn)
            turn.steps, turn.stop = turn.max_steps, turn.stop or "max_steps"
        elif calls := await _reason(turn):
            await run_calls(turn, calls)
            count = repeats.record(calls, conversation.messages[-len(calls) :])
            if count >= STUCK_AT:
                turn.stop = turn.stop or "stuck"
            elif count == NUDGE_AT:
                conversation.tell(NUDGE)
        elif turn.stop is None and not conversation.inbox:
            await _try_to_stop(turn)


async def _try_to_stop(turn: Turn) -> None:
    for hook in turn.hooks:
        if objection := await hook.before_stop(turn):
            turn.conversation.tell(objection)
            return
    if not turn.conversation.inbox:
        turn.stop = turn.stop or "finished"


async def _reason(turn: Turn) -> tuple[ToolCall, ...]:
    """One model round. Returns the calls that now await their results."""
    conversation = turn.conversation
    while conversation.inbox:
        conversation.add(conversation.inbox.pop(0))
    reply = await _request(turn)
    if reply is None:
        return ()
    turn.steps += 1
    message = _without_calls(reply.message) if turn.tool_choice == "none" else _runnable(reply)
    turn.text = message.text
    if message.text or message.calls:
        conversation.add(message)
    if reply.finish == "refused":
        turn.emit(Notice("The model service refused to answer.", warning=True))
        turn.stop = "gave_up"
    elif reply.finish == "cut_off" and not message.calls:
        turn.emit(Notice("The reply was cut off at the model's output limit.", warning=True))
    return message.calls


async def _request(turn: Turn) -> Reply | None:
    refused = None
    for _ in range(MAX_OVERFLOWS):
        turn.profile = await turn.model.profile(turn.emit)
        for hook in turn.hooks:
            await hook.before_request(turn)
        if turn.stop:
            return None
        request = turn.request()
        if request == refused:
            break
        try:
            turn.overflow = None
            return await turn.send(request)
        except ContextOverflowError as overflow:
            turn.overflow, refused = overflow, request
    assert turn.overflow is not None
    raise turn.overflow


def _without_calls(message: AssistantMessage) -> AssistantMessage:
    return AssistantMessage(message.text) if message.calls else message


def _runnable(reply: Reply) -> AssistantMessage:
    """The reply's message, with ids that tell its calls apart and with calls that must not run marked."""
    calls: dict[str, ToolCall] = {}
    for call in reply.message.calls:
        call_id = call.id if call.id and call.id not in calls else new_call_id()
        calls[call_id] = replace(call, id=call_id, problem=_NEVER_RAN.get(reply.finish, call.problem))
    return replace(reply.message, calls=tuple(calls.values()))
