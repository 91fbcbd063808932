"""Retries, fallbacks, and the sentences that a user gets when neither helps."""

import asyncio
import email.utils
import itertools
import json
import random
import socket
import time

import pytest
from support.chat_server import ChatServer, Raw, delta, failure, sse
from support.service_servers import SERVERS, AnthropicServer, GeminiServer, ResponsesServer

from assay.agent.agent import Agent
from assay.core.events import Notice, Retrying
from assay.core.messages import ToolResult, UserMessage
from assay.core.model import Request
from assay.errors import ModelError
from assay.models.net import endpoint, failures
from assay.models.wrappers import retry
from assay.models.wrappers.retry import FIRST_WAIT_SECONDS
from assay.testing import call

PARSE_ERROR = failure(500, "error parsing tool call: raw='insufficient_quota', err=invalid character")


def retries(events):
    return [event for event in events if isinstance(event, Retrying)]


@pytest.mark.parametrize(
    ("step", "kind", "mend"),
    [
        (failure(401, "Incorrect API key"), failures.AuthError, "Set COMPATIBLE_API_KEY"),
        (failure(429, "No more", code="insufficient_quota"), failures.QuotaError, "Add credit"),
        (failure(402, "Pay"), failures.QuotaError, "Add credit"),
        (failure(404, "The model `x` does not exist"), failures.UnknownModelError, "--model"),
        (Raw(b"<html><h1>Not Found</h1></html>", 404), failures.ServiceError, "--base-url"),
        (Raw(b"<html>", headers={"content-type": "text/html"}), failures.ServiceError, "--base-url"),
        (failure(503, "Down", {"x-should-retry": "false"}), failures.ServiceError, "Down"),
        (failure(429, "Later", {"retry-after": "7200"}), failures.ServiceError, "120 minutes"),
    ],
)
def test_what_a_retry_cannot_mend_fails_at_once_and_names_the_mend(step, kind, mend, agent_for):
    with ChatServer(step) as server, pytest.raises(kind, match=mend):
        agent_for(server).chat("Hi.")
    assert len(server.requests) == 1


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_dead_server_fails_at_once(scheme, events):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"{scheme}://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(failures.UnreachableError, match=f"Cannot reach {url} .*Start the server"):
            Agent("compatible:x", base_url=url, on_event=events.append).chat("Hi.")
    assert not retries(events)


def test_waits_grow_and_the_tries_are_bounded(agent_for, events):
    with ChatServer(failure(529, "Overloaded"), forever=True) as server, pytest.raises(ModelError, match="7 times"):
        agent_for(server).chat("Hi.")
    waits = [event.seconds for event in retries(events)]
    assert len(waits) == 6 and waits == sorted(waits)


def test_the_servers_hint_sets_the_wait(agent_for, events):
    with ChatServer(failure(429, "Slow down", {"retry-after-ms": "40"}), "Done.") as server:
        agent_for(server).chat("Hi.")
    [shown] = retries(events)
    assert 0.04 <= shown.seconds <= 0.045 and "Slow down" in shown.reason


def test_every_form_of_hint_is_read():
    def hint(value, body=""):
        return failures.classify(429, body, {"retry-after": value}, "there", failures.Advice()).retry_after

    assert hint("3") == 3
    assert hint(email.utils.formatdate(time.time() + 200, usegmt=True)) == pytest.approx(200, abs=60)
    assert hint("", {"error": {"details": [{"retryDelay": "48s"}]}}) == 48
    assert [hint("soon"), hint("nan"), hint("-5")] == [None, None, 0]


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("Please try again in 45.6s. Visit", 45.6),
        ("Please try again in 1m2.5s.", 62.5),
        ("Please try again in 120ms.", 0.12),
        ("Please retry after 20 seconds.", 20),
        ("Try again in 3 months.", None),
    ],
)
def test_a_hint_in_words_is_read_from_an_error_inside_a_stream(words, seconds):
    body = {"error": {"code": "rate_limit_exceeded", "message": words}}
    assert failures.classify(0, body, {}, "there", failures.Advice()).retry_after == seconds


@pytest.mark.parametrize("headers", [{}, {"retry-after-ms": "0"}])
def test_retries_outlast_a_limit_by_the_minute(headers, agent_for, events):
    with ChatServer(failure(429, "Slow down", headers), forever=True) as server, pytest.raises(ModelError):
        agent_for(server).chat("Hi.")
    assert sum(event.seconds for event in retries(events)) / retry.FIRST_WAIT_SECONDS * FIRST_WAIT_SECONDS > 65


@pytest.mark.parametrize("code", ["bio_policy", "misalignment_policy_violation", "data_residency_mismatch"])
def test_a_block_inside_a_stream_is_sent_once(code, agent_for):
    blocked = sse({"type": "response.failed", "response": {"error": {"code": code, "message": "Not allowed."}}})
    with ResponsesServer(Raw(blocked), forever=True) as server, pytest.raises(ModelError, match="Not allowed"):
        agent_for(server).chat("Hi.")
    assert len(server.requests) == 1


def test_a_request_over_a_whole_minutes_quota_is_too_long_and_not_worth_a_wait():
    body = {"error": {"message": "Request too large for gpt on tokens per min (TPM): Limit 30000, Requested 41000."}}
    error = failures.classify(429, body, {}, "there", failures.Advice())
    assert isinstance(error, failures.TooLongError) and error.window == 30_000


def test_keep_alives_do_not_hide_a_stall(agent_for, monkeypatch):
    def keep_alives():
        while not server.closing.wait(0.01):
            yield b': working\n\ndata: {"type": "ping"}\n\n'

    monkeypatch.setenv("ASSAY_STALL_TIMEOUT", "0.1")
    with ChatServer(Raw(keep_alives())) as server, pytest.raises(ModelError, match=r"sent nothing for 0\.1 s"):
        agent_for(server, retries=0).chat("Hi.")


def test_a_complete_reply_is_used_though_the_server_keeps_the_stream_open(agent_for, monkeypatch):
    monkeypatch.setattr(endpoint, "LINGER_SECONDS", 0.01)
    with ChatServer(Raw(sse(delta(content="Done."), "[DONE]"), then="stall")) as server:
        assert agent_for(server).chat("Hi.").text == "Done."


def test_an_endless_reply_is_cut_short(agent_for, monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_RESPONSE_BYTES", 1 << 20)
    with ChatServer(Raw(iter(lambda: b"x" * 65536, None))) as server, pytest.raises(ModelError, match="over 1 MB"):
        agent_for(server).chat("Hi.")


async def test_cancelling_does_not_wait_for_a_silent_server(agent_for):
    with ChatServer(Raw(then="stall"), "Back.") as server:
        agent = agent_for(server)
        turn = asyncio.ensure_future(agent.achat("Hi."))
        while not server.requests:
            await asyncio.sleep(0.005)
        turn.cancel()
        with pytest.raises(asyncio.CancelledError):
            await turn
        assert (await agent.achat("Again.")).text == "Back."


@pytest.mark.parametrize(
    ("kind", "slip"),
    [
        (ChatServer, PARSE_ERROR),
        (GeminiServer, Raw(sse({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}))),
    ],
)
def test_a_call_that_the_server_could_not_parse_draws_a_correction(kind, slip, agent_for, ran):
    with kind(slip, call("note", n=1), "Done.") as server:
        assert agent_for(server).chat("Count.").text == "Done."
    assert ran == [1]
    assert ["could not be parsed" in json.dumps(body) for body in server.requests[:2]] == [False, True]


def test_corrections_are_bounded(agent_for):
    with ChatServer(PARSE_ERROR, forever=True) as server, pytest.raises(failures.BadCallError):
        agent_for(server).chat("Count.")
    assert len(server.requests) == 3


def test_fallbacks_take_over_in_order_with_the_tool_history_and_their_own_keys(agent_for, events, monkeypatch):
    with (
        AnthropicServer(call("note", n=1), failure(529, "Overloaded"), forever=True) as first,
        ResponsesServer(failure(429, "Spent", code="insufficient_quota")) as second,
        GeminiServer(call("note", n=2), "Done.") as third,
    ):
        for name, value in {"OPENAI_BASE_URL": second.url, "GOOGLE_GEMINI_BASE_URL": third.url}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "key-of-the-first")
        agent = agent_for(first, fallbacks=[second.model, third.model])
        assert agent.chat("Count.").text == "Done."
    assert [len(server.requests) for server in (first, second, third)] == [4, 1, 2]
    assert "noted 1" in json.dumps(third.requests[0]) and agent.model.name == third.model
    assert "key-of-the-first" not in json.dumps(second.headers + third.headers)
    assert sum("takes over" in event.text for event in events if isinstance(event, Notice)) == 2


def faulty(server, rng, step):
    """A response that goes wrong, at a random point of what would have been `step`."""
    chunks = server.chunks(step, {})
    # The last three may already say that the reply is complete.
    start = chunks[: rng.randrange(max(1, len(chunks) - 3) + 1)]
    return rng.choice(
        [
            failure(429, "Slow down", {"retry-after": "0"}),
            failure(rng.choice([408, 500, 502, 503, 529]), "Trouble"),
            Raw(b"<html>Bad gateway</html>", 502),
            Raw([*start, chunks[len(start)][:20]], then="drop"),
            Raw(start),
            Raw(start, then="stall"),
            Raw([*start, b'data: {"broken\n\n', *chunks[len(start) + 1 :]]),
            Raw([*start, *sse({"type": "content_block_delta", "choices": 5, "candidates": 5})]),
            Raw([*start, *sse({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})]),
        ]
    )


async def test_200_runs_through_faults_lose_no_step_and_repeat_none(monkeypatch):
    monkeypatch.setenv("ASSAY_STALL_TIMEOUT", "0.3")
    room = asyncio.Semaphore(8)

    async def run(seed):
        rng, ran, faults = random.Random(seed), [], []
        steps = [["Now.", call("note", n=0), call("note", n=1)], call("note", n=2), "Done."]

        async def note(n: int):
            ran.append(n)
            return f"noted-{n}"

        def answer(body):
            step = steps[max(0, json.dumps(body).count("noted-") - 1)]
            faults.append(not faults or rng.random() < 0.4)
            return faulty(server, rng, step) if faults[-1] else step

        async with room:
            with SERVERS[seed % len(SERVERS)](answer, forever=True) as server:
                agent = Agent(server.model, [note], base_url=server.url, retries=30)
                result = await agent.achat("Count.")
        assert (result.text, ran, server.rejected) == ("Done.", [0, 1, 2], []), seed
        assert [m.text for m in agent.messages if isinstance(m, ToolResult)] == ["noted-0", "noted-1", "noted-2"]
        assert [m.text for m in agent.messages if not isinstance(m, ToolResult)] == ["Count.", "Now.", "", "Done."]

    await asyncio.gather(*map(run, range(200)))


def mangled(value, rng):
    """`value` with one part, at any depth, replaced by JSON of another shape."""
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = mangled(value[key], rng)
        return value
    return rng.choice([None, 5, "text", [], [5], {}, {"a": []}, True])


@pytest.mark.parametrize("kind", SERVERS)
async def test_an_event_of_any_shape_gives_a_usable_reply_or_a_model_error(kind, agent_for):
    rng = random.Random(kind.model)

    def answer(body):
        chunks = server.chunks(["Now.", call("note", n=1)], body)
        at = rng.choice([index for index, chunk in enumerate(chunks) if b"{" in chunk])
        return Raw([*chunks[:at], *sse(json.dumps(mangled(json.loads(chunks[at][6:]), rng))), *chunks[at + 1 :]])

    with kind(answer, forever=True) as server:
        server.check = lambda body: None
        model, history, usable = agent_for(server, retries=0).model, (UserMessage("Hi."),), 0
        for _ in range(120):
            try:
                message = (await model.reply(Request(history), lambda _: None)).message
            except ModelError:
                continue
            usable += 1
            history = (history[0], message, *(ToolResult(c.id, c.name, "ok") for c in message.calls), history[0])
    assert 0 < usable < 120


async def test_a_missing_page_is_not_read_without_end():
    pages = {"/v1/models": Raw(itertools.repeat(b"x" * 4096), 404)}
    with ChatServer(pages=pages) as server, pytest.raises(failures.ServiceError, match="has nothing at /models"):
        await endpoint.Endpoint(server.url).fetch("/models")
