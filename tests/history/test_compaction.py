import itertools
import json
from dataclasses import replace

import pytest
from support.chat_server import ChatServer, failure
from support.service_servers import SERVERS

from assay.agent.agent import Agent
from assay.core.events import HistoryReset, Notice
from assay.core.messages import AssistantMessage, ToolResult, Usage, UserMessage
from assay.core.model import Model, Profile, Reply
from assay.errors import ContextOverflowError, ModelError
from assay.history.tokens import estimate_tokens
from assay.testing import ScriptedModel, call

TASK = "Port the five modules.\n  Never touch vendor/."


def read(n: int, size: int = 2000) -> str:
    return f"file {n} " + "x" * size + f" end {n}"


class Worker(Model):
    """Makes `steps` replies with `act`, in a window that it enforces. `density` is real tokens per estimated one."""

    def __init__(self, act, steps, window=8000, stated=None, density=1, summary="So far, so good."):
        self.act, self.steps, self.window, self.density, self.summary = act, steps, window, density, summary
        self.stated = stated or window
        self.done = self.summaries = self.refusals = self.most_messages = 0

    async def profile(self, emit):
        return Profile(window=self.stated)

    async def reply(self, request, emit):
        if (tokens := int(estimate_tokens(request) * self.density)) > self.window:
            self.refusals += 1
            raise ContextOverflowError("Too long.")
        if not request.tools:
            self.summaries += 1
            if isinstance(self.summary, Exception):
                raise self.summary
            return Reply(AssistantMessage(self.summary), Usage(tokens, 5))
        asked = [c.id for m in request.messages if isinstance(m, AssistantMessage) for c in m.calls]
        assert asked == [m.call_id for m in request.messages if isinstance(m, ToolResult)]
        self.last, self.most_messages = request, max(self.most_messages, len(request.messages))
        self.done += 1
        message = self.act(self.done) if self.done <= self.steps else AssistantMessage("Done.")
        return Reply(message, Usage(tokens, 5))

    @property
    def sent(self):
        return "\n".join(message.text for message in self.last.messages)


def reads(n):
    return AssistantMessage(calls=(call("read", n=n),))


def talks(n):
    return AssistantMessage(f"Thought {n}. " * 150, (call("read", n=n, size=10),))


def run(model, events=None, task=TASK):
    agent = Agent(model, [read], max_steps=5000, on_event=None if events is None else events.append)
    return agent, agent.chat(task)


def test_a_history_that_fits_is_left_alone():
    events = []
    run(Worker(reads, 8), events)
    assert not any(isinstance(event, HistoryReset) for event in events)


def test_old_output_is_trimmed_before_any_summary_and_the_newest_stays_whole():
    model = Worker(reads, 25)
    assert run(model)[1].text == "Done."
    assert (model.summaries, model.refusals) == (0, 0)
    assert read(25) in model.sent and read(1) not in model.sent and "file 1 " in model.sent


def test_parallel_results_larger_than_the_window_are_cut_without_a_model_call():
    model = Worker(lambda _: AssistantMessage(calls=tuple(call("read", n=n, size=5000) for n in range(16))), 1)
    assert run(model)[1].text == "Done."
    assert (model.summaries, model.refusals) == (0, 0)
    assert all(f"file {n} " in model.sent and f"end {n}" in model.sent for n in range(16))


@pytest.mark.parametrize("act", [talks, reads])
def test_the_task_constraints_and_pinned_state_carry_over_exactly_and_once(act):
    model = Worker(act, 150)
    agent = Agent(model, [read], max_steps=200)
    pinned = {"checklist": "[x] a\n[x] b\n[x] c\n[ ] d\n[ ] e", "changed": "Changed: a.py", "verdict": "failed: test_d"}
    for key, text in pinned.items():
        agent.conversation.remember(f"pinned.{key}", text)
    agent.conversation.remember("private", "not for the model")
    agent.add("Use tabs.")
    assert agent.chat(TASK).text == "Done."
    assert model.summaries and not model.refusals
    assert model.last.messages[:2] == (UserMessage("Use tabs."), UserMessage(TASK))
    assert [model.sent.count(text) for text in (*pinned.values(), model.summary, "not for")] == [1, 1, 1, 1, 0]


def test_2000_steps_in_an_8k_window_keep_the_history_bounded():
    model = Worker(lambda n: talks(n) if n % 7 == 0 else reads(n), 2000)
    assert run(model)[1].steps == 2001
    assert model.most_messages < 100 and model.summaries < 200 and not model.refusals


def test_the_services_own_count_corrects_the_estimate():
    model = Worker(reads, 60, density=1.8)
    assert run(model)[1].text == "Done."
    assert not model.refusals


@pytest.mark.parametrize("act", [talks, reads])
def test_a_window_that_is_smaller_than_stated_is_learned_from_the_refusal(act):
    model = Worker(act, 120, stated=128_000)
    assert run(model)[1].text == "Done."
    assert 1 <= model.refusals <= 2


@pytest.mark.parametrize("kind", SERVERS)
def test_every_service_accepts_the_history_after_an_overflow(kind):
    steps, refused = itertools.count(), []

    def answer(body):
        if len(json.dumps(body)) > 24_000:
            refused.append(body)
            return failure(400, "prompt is too long: 9000 tokens > 6000 maximum")
        if "tools" not in body:
            return "So far, so good."
        return ["Thinking. " * 150, call("read", n=n)] if (n := next(steps)) < 30 else "Done."

    with kind(answer, forever=True) as server:
        assert Agent(server.model, [read], max_steps=50, base_url=server.url).chat(TASK).text == "Done."
    assert refused and not server.rejected and "So far" in json.dumps(server.requests[-1])


def test_a_failed_summary_does_not_end_the_work():
    events, model = [], Worker(talks, 30, summary=ModelError("Down."))
    assert run(model, events)[1].text == "Done."
    assert any(isinstance(event, Notice) and "summary failed" in event.text for event in events)


def test_a_rambling_summary_is_cut_to_size():
    model = Worker(talks, 40, summary="word " * 50_000)
    assert run(model)[1].text == "Done." and not model.refusals


def test_compacting_again_and_again_without_progress_stops():
    model = Worker(lambda n: AssistantMessage(calls=(call("read", n=n % 17, size=4000),)), 1000)
    assert run(model)[1].stop == "stuck"
    assert model.done < 100


def test_summaries_that_free_no_room_stop():
    class AlwaysFull(Worker):
        async def reply(self, request, emit):
            return replace(await super().reply(request, emit), usage=Usage(7900, 5))

    model = AlwaysFull(talks, 1000)
    assert run(model)[1].stop == "stuck"
    assert model.summaries < 10


def test_a_message_too_long_for_any_window_fails_clearly_and_does_not_block_the_next():
    events, model = [], Worker(reads, 0)
    agent = Agent(model, [read], on_event=events.append)
    with pytest.raises(ContextOverflowError):
        agent.chat("log line\n" * 20_000)
    assert agent.chat("Never mind. Hello.").text == "Done."
    assert any(isinstance(event, Notice) and "were shortened" in event.text for event in events)


def test_hundreds_of_turns_keep_the_first_and_the_latest_messages():
    model = Worker(reads, 0)
    agent, _ = run(model)
    for turn in range(400):
        agent.chat(f"Question {turn}. " * 10)
    assert TASK in model.sent and "Question 399. " * 10 in model.sent
    assert not model.refusals and model.summaries < 60


async def test_compacting_on_request_summarises_whatever_room_is_left():
    model = ScriptedModel(call("read", n=1), "Done.", "It read a file.")
    agent = Agent(model, [read])
    await agent.achat(TASK)
    await agent.compactor.compact(agent.new_turn(), focus="the file names")
    assert [message.text.splitlines()[-1] for message in agent.messages] == [
        "  Never touch vendor/.",
        "It read a file.",
    ]
    assert "the file names" in model.requests[-1].system


def test_a_token_budget_stops_the_turn():
    with ChatServer(lambda body: call("read", n=len(body["messages"])), forever=True) as server:
        assert Agent(server.model, [read], base_url=server.url, max_tokens=3000).chat(TASK).stop == "budget"
