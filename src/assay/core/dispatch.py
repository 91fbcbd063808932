"""Run the calls of one reply. Every call gets exactly one result, in call order, whatever happens.

Only a pause for approval leaves calls open, for the turn that goes on from it.
"""

import asyncio
import functools
import inspect
import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from assay.core.conversation import INTERRUPTED
from assay.core.events import Emit, Event, ToolFinished, ToolOutput, ToolStarted
from assay.core.messages import JsonObject, ToolCall, ToolResult, encodable
from assay.core.schema.shapes import Parsed
from assay.core.schema.validation import InvalidValueError
from assay.core.schema.values import to_json
from assay.core.threads import in_thread
from assay.core.tools import Output, Tool
from assay.core.turn import Call, Hook, Proceed, Turn, result_budget, running_call, supply_tool
from assay.errors import AssayError, ToolError

MAX_PARALLEL = 8
MAX_CALLS = 128
MAX_PARTIAL_CHARS = 1_800
MAX_PROBLEM_CHARS = 10_000
BAD_ARGUMENTS = "bad arguments for"

log = logging.getLogger("assay.tools")


async def run_calls(turn: Turn, calls: Sequence[ToolCall]) -> None:
    """Answer the calls of the last reply. Neighbouring reads run together; anything else runs alone."""
    too_many = f"a reply may hold at most {MAX_CALLS} calls. Send the rest again."
    waiting = deque(call if index < MAX_CALLS else replace(call, problem=too_many) for index, call in enumerate(calls))
    unrecorded = deque(call.id for call in calls)
    results: dict[str, ToolResult] = {}

    def record(result: ToolResult) -> None:
        results[result.call_id] = result
        while unrecorded and unrecorded[0] in results:
            turn.conversation.add(results.pop(unrecorded.popleft()))

    try:
        for call in waiting:
            await supply_tool(turn, call.name)
        while waiting and turn.stop is None:
            if turn.review:
                waiting[0] = await turn.review(turn, waiting)
                if turn.stop == "paused":
                    break
            batch = [waiting.popleft()]
            while waiting and len(batch) < MAX_PARALLEL and _reads(turn, batch[0]) and _reads(turn, waiting[0]):
                batch.append(waiting.popleft())
            if len(batch) == 1:
                await run_call(turn, batch[0], record)
                continue
            for outcome in await asyncio.gather(*(run_call(turn, c, record) for c in batch), return_exceptions=True):
                if isinstance(outcome, BaseException):
                    raise outcome
    finally:
        if turn.stop != "paused":
            turn.conversation.close_open_calls()


async def run_call(turn: Turn, call: ToolCall, record: Callable[[ToolResult], None] | None = None) -> ToolResult:
    """Run one call through the hooks. `record` gets the result even when the call is cancelled."""
    log.info("call %s", call.name)
    log.debug("arguments of %s: %r", call.name, turn.conversation.redact(call.arguments))
    printed = ""

    def emit(event: Event) -> None:
        nonlocal printed
        if isinstance(event, ToolOutput):
            printed = (printed + event.text)[-MAX_PARTIAL_CHARS:]
        turn.emit(event)

    traits = turn.tools.traits_of(call.name)
    turn.emit(ToolStarted(call, traits=traits))
    started = time.monotonic()
    output = None
    try:
        output = await _output_of(turn, call, emit)
    finally:
        output = output or _interrupted(printed)
        seconds = time.monotonic() - started
        result = ToolResult(call.id, call.name, output.text, output.is_error, output.attachments)
        log.info("%s %s in %.2f s", call.name, "failed" if output.is_error else "succeeded", seconds)
        turn.emit(ToolFinished(call, result, seconds, output.summary or _summary(output), traits=traits))
        if record:
            record(result)
    turn.stop = turn.stop or output.stop
    return result


def _interrupted(printed: str) -> Output:
    from assay.escapes import strip_escapes

    plain = strip_escapes(printed).strip()
    return Output(INTERRUPTED + (f"\nIt had printed:\n{plain}" if plain else ""), is_error=True, summary="interrupted")


def clip(text: str, limit: int) -> str:
    """Text of at most `limit` characters: its head and tail, and how much was left out."""
    if len(text) <= limit:
        return text
    half = max(0, limit - 60) // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[len(text) - half :]}"


def prepare(turn: Turn, call: ToolCall, emit: Emit) -> tuple[Call, Parsed] | Output:
    """The call with its arguments validated, or the error that answers it."""
    if call.problem:
        return Output.error(call.problem)
    tool = turn.tools.find(call.name)
    if tool is None:
        names = ", ".join(t.name for t in turn.tools) or "none"
        return Output.error(f"unknown tool {call.name[:200]}. The tools are: {names}.")
    try:
        parsed = tool.parse(call.arguments)
        tool.effect_of(parsed.data)
    except Exception as error:  # The user's own validators and effect function run here.
        return _failure(tool, error)
    # Hooks get a copy, so that a change which they make in place can be noticed.
    return Call(call.id, tool, to_json(parsed.data), turn, _from_any_thread(emit)), parsed


def _reads(turn: Turn, call: ToolCall) -> bool:
    tool = turn.tools.find(call.name)
    if tool is None or not callable(tool.effect):
        return tool is not None and tool.effect == "read"
    ready = prepare(turn, call, turn.emit)
    return not isinstance(ready, Output) and ready[0].effect == "read"


async def _output_of(turn: Turn, call: ToolCall, emit: Emit) -> Output:
    prepared = prepare(turn, call, emit)
    if isinstance(prepared, Output):
        return _sendable(turn.conversation.redact(prepared), MAX_PROBLEM_CHARS)
    ready, parsed = prepared
    token = running_call.set(ready)
    try:
        output = await through(turn.hooks, functools.partial(_invoke, ready.tool, parsed), ready)
        return _sendable(output, result_budget())
    finally:
        running_call.reset(token)


def _sendable(output: Output, limit: int) -> Output:
    return replace(output, text=encodable(clip(output.text, limit)) or "(no output)")


async def through(hooks: Sequence[Hook], invoke: Proceed, call: Call) -> Output:
    """Pass a call through hooks. A failure becomes a result where it happens, so that the hooks around it see it."""
    try:
        if not hooks:
            return await invoke(call)
        return await hooks[0].around_call(call, functools.partial(through, hooks[1:], invoke))
    except (Exception, SystemExit) as error:
        return _failure(call.tool, error)
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise
        return _failure(call.tool, error)  # Something that the tool awaited was cancelled; the turn was not.


async def _invoke(validated_for: Tool, parsed: Parsed, call: Call) -> Output:
    tool = call.tool
    is_as_validated = tool is validated_for and call.arguments == parsed.data
    values = parsed.value if is_as_validated and tool.types is not None else _values_of(call, parsed.data)
    try:
        async with asyncio.timeout(tool.timeout) as deadline:
            return await run_handler(tool.handler, values | tool.from_context(call.turn.context))
    except TimeoutError:
        if not deadline.expired():
            raise
        return Output.error(
            f"{tool.name} gave no answer in {tool.timeout:g} s. It may have taken effect: look before you repeat it."
        )


def _values_of(call: Call, sent: JsonObject) -> JsonObject:
    """The handler's arguments after a hook has changed them. What a hook adds of its own is passed on as it is."""
    if call.tool.types is None:
        return call.arguments
    known = call.tool.parameters.get("properties", {})
    own = {name: item for name, item in call.arguments.items() if name not in known or to_json(item) != item}
    data = {name: sent[name] for name in own if name in sent and name in known}
    data |= {name: item for name, item in call.arguments.items() if name not in own}
    values: JsonObject = call.tool.parse(data).value
    return values | own


async def run_handler(handler: Callable[..., Any], arguments: JsonObject) -> Output:
    """Call a tool's function, in a thread unless it is async, and turn what it returns into an `Output`."""

    def call_and_convert() -> Any:
        # A cursor or a generator is read here too: it may block, or belong to the thread that made it.
        value = handler(**arguments)
        return value if inspect.isawaitable(value) or inspect.isasyncgen(value) else _as_output(value)

    value = handler(**arguments) if inspect.iscoroutinefunction(handler) else await in_thread(call_and_convert)
    if inspect.isawaitable(value):
        value = await value
    if inspect.isasyncgen(value):
        value = [item async for item in value]
    return _as_output(value)


def _as_output(value: Any) -> Output:
    if isinstance(value, Output):
        return value
    return Output(value if isinstance(value, str) else json.dumps(to_json(value, _refuse), ensure_ascii=False))


def _refuse(value: object) -> NoReturn:
    raise ToolError(
        f"the tool ran, but its result holds a {type(value).__name__}, which has no JSON form. "
        "Do not repeat the call. Its author should return a dict, a dataclass or a pydantic model."
    )


def _failure(tool: Tool, error: BaseException) -> Output:
    if isinstance(error, InvalidValueError):
        return Output.error(f"{BAD_ARGUMENTS} {tool.name}: {error}. Correct them and call it again.")
    if isinstance(error, AssayError):
        return Output.error(str(error))
    log.debug("%s raised", tool.name, exc_info=error)
    return Output.error(f"{type(error).__name__}: {error}")


def _summary(output: Output) -> str:
    lines = output.text.strip().splitlines() or [""]
    return lines[0][:200] if output.is_error or len(lines) == 1 else f"{len(lines)} lines"


def _from_any_thread(emit: Emit) -> Emit:
    loop, thread = asyncio.get_running_loop(), threading.current_thread()

    def deliver(event: Event) -> None:
        if threading.current_thread() is thread:
            emit(event)
        elif not loop.is_closed():
            loop.call_soon_threadsafe(emit, event)

    return deliver
