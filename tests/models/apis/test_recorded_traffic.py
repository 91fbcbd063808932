"""Real services' responses, recorded by other projects. See docs/reference/providers.md for where they are."""

import json
import os
import random
import re
from pathlib import Path

import pytest
from support.chat_server import Raw, ScriptedServer

from assay.core.events import ReasoningDelta, TextDelta
from assay.core.messages import ToolResult, UserMessage
from assay.core.model import Request
from assay.errors import ModelError
from assay.models.apis.anthropic import AnthropicModel
from assay.models.apis.chat_completions import ChatCompletionsModel
from assay.models.apis.gemini import GeminiModel
from assay.models.apis.responses import ResponsesModel
from assay.models.net import failures
from assay.models.net.endpoint import Endpoint
from assay.models.net.framing import Frames

FOLDER = Path(os.environ.get("ASSAY_TEST_RECORDINGS") or Path(__file__).parents[4] / "shared" / "recorded")
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="no recordings: set ASSAY_TEST_RECORDINGS")

KINDS = {"anthropic": AnthropicModel, "gemini": GeminiModel, "openai-responses": ResponsesModel}
ASK = UserMessage("Go on.")
WEATHER = ("weather", {"latitude": "52.5200", "longitude": "13.4050"})
MULTIPLY = ("multiply", {"a": 1231, "b": 2331})
PELICAN = ("pelican_name_generator", {})
FAMILY = [("retrieve_entity_info", {"name": name}) for name in ("Alice", "Bob", "Charlie", "Daisy")]
EDINBURGH = ("GetWeatherArgs", {"city": "Edinburgh", "country": "GB", "units": "c"})
STOCK = ("get_stock_price", {"ticker": "AAPL", "exchange": "NASDAQ"})


def reply(usage, *calls, text=("", 0), reasoning=0, finish="complete"):
    """`usage` is input, output and cached tokens; `text` is its start and length."""
    return {"usage": (*usage, 0)[:3], "calls": list(calls), "text": text, "reasoning": reasoning, "finish": finish}


EXPECTED = {
    "openai-chat": {
        "tool_call.sse": reply((54, 20), MULTIPLY),
        "parallel_tool_calls.sse": reply((149, 60), EDINBURGH, STOCK),
        "refusal.sse": reply((79, 11), text=("I'm sorry", 44), finish="refused"),
        "length.sse": reply((79, 1), text=('{"', 2), finish="cut_off"),
        "error_model_not_found.json": failures.UnknownModelError,
    },
    "openai-responses": {
        "tool_call.sse": reply((58, 23), MULTIPLY),
        "reasoning_phase_tool_call.sse": reply((63, 69), ("get_capital", {"country": "PotatoLand"}), text=("I’ll", 52)),
        "reasoning_tool_call.sse": reply((87, 339), WEATHER),
        "parallel_tool_calls.json": reply((112, 284), WEATHER, ("best_language_to_learn", {})),
        "error_orphan_reasoning.json": failures.ServiceError,
        "error_context_overflow.json": failures.TooLongError,
        "error_auth.json": failures.AuthError,
    },
    "anthropic": {
        "tool_call.sse": reply((633, 75), WEATHER),
        "parallel_tool_calls_no_args.sse": reply((542, 62), PELICAN, PELICAN),
        "thinking_tool_call.sse": reply((598, 92), ("fixed_version", {}), reasoning=180),
        "redacted_thinking.sse": reply((92, 189), text=("I notice", 359)),
        "adaptive_thinking.sse": reply((34, 44), text=("\n\n1. **Captain", 36), reasoning=40),
        "parallel_tool_calls.json": reply((423, 202), *FAMILY, text=("I'll help", 156)),
        "error_context_overflow.json": failures.TooLongError,
        "error_auth.json": failures.AuthError,
    },
    "gemini": {
        "tool_call_signature_id.sse": reply((29, 81), ("get_user_country", {})),
        "text_trailing_signature.sse": reply((128, 51), text=('{\n  "city": "Mexico City"', 51)),
        "tool_call_no_id.sse": reply((52, 5), ("get_capital", {"country": "France"})),
        "thinking.sse": reply((34, 1256), text=("This is a great", 1938), reasoning=1575),
        "parallel_tool_calls.json": reply((83, 220), *[("generate_topic", {})] * 3),
        "array_stream_tool_call.json": reply((32, 54), PELICAN, reasoning=236),
        "max_tokens_no_parts.json": reply((15, 2), finish="cut_off"),
        "safety_block.json": reply((14, 0), finish="refused"),
        "error_auth.json": failures.AuthError,
        "error_quota_retry_info.json": failures.TransientError,
    },
    "openai-compatible": {
        "deepseek_tool_call.sse": reply((348, 65), WEATHER),
        "deepseek_reasoning_tool_call.json": reply(
            (563, 116, 512), ("load_capability", {"id": "DICE_ROLL"}), text=("Let me load", 40), reasoning=233
        ),
        "deepseek_error_context_overflow.json": failures.TooLongError,
        "mistral_tool_call.sse": reply((159, 28, 128), WEATHER),
        "mistral_thinking_list_content.sse": reply((10, 232), text=("To cross", 607), reasoning=421),
        "mistral_error_auth.json": failures.AuthError,
        "groq_reasoning_tool_call.sse": reply((304, 49), ("get_something_by_name", {"name": "example"}), reasoning=92),
        "groq_midstream_error.sse": failures.BadCallError,
        "groq_error_tool_use_failed.json": failures.BadCallError,
        "openrouter_reasoning_details_tool_call.sse": reply(
            (626, 106), ("reasoning_weather", {"city": "Berlin"}), reasoning=211
        ),
        "openrouter_midstream_error.sse": failures.ServiceError,
        "openrouter_error_rate_limit.json": failures.TransientError,
        "ollama_v1_reasoning_tool_call.sse": reply((169, 55), WEATHER, reasoning=81),
        "quirk_repeated_name_no_finish.sse": reply((57, 17), ("llm_version", {})),
        "quirk_null_arguments.sse": reply((57, 17), ("llm_version", {})),
    },
}
NAMES = [f"{folder}/{name}" for folder, files in EXPECTED.items() for name in files]


def statuses():
    rows = (line.split("\t") for line in (FOLDER / "INDEX.tsv").read_text().splitlines()[1:])
    return {row[0]: int(row[1]) for row in rows}


def split(data, rng, pieces):
    cuts = sorted(rng.sample(range(len(data)), min(pieces, len(data))))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def test_every_recording_has_an_expectation():
    assert set(statuses()) == set(NAMES)


@pytest.mark.parametrize("name", NAMES)
async def test_a_recording_gives_its_reply_or_error_however_its_bytes_are_split(name):
    folder, file = name.split("/")
    data, expected, rng = (FOLDER / name).read_bytes(), EXPECTED[folder][file], random.Random(name)
    responses = [Raw(split(data, rng, pieces), statuses()[name]) for pieces in (0, 5, 200)]
    with ScriptedServer(*responses) as server:
        model = KINDS.get(folder, ChatCompletionsModel)("recorded:model", Endpoint(server.url))
        for _ in responses:
            events = []
            if isinstance(expected, type):
                with pytest.raises(ModelError) as raised:
                    await model.reply(Request((ASK,)), events.append)
                assert type(raised.value) is expected
                continue
            answer = await model.reply(Request((ASK,)), events.append)
            message, usage = answer.message, answer.usage
            assert expected == {
                "usage": (usage.input, usage.output, usage.cached),
                "calls": [(call.name, call.problem or call.arguments) for call in message.calls],
                "text": (message.text[: len(expected["text"][0])], len(message.text)),
                "reasoning": len(message.reasoning),
                "finish": answer.finish,
            }
            assert "".join(e.text for e in events if isinstance(e, TextDelta)) == message.text
            assert "".join(e.text for e in events if isinstance(e, ReasoningDelta)) == message.reasoning
    if not isinstance(expected, type):
        results = (ToolResult(call.id, call.name, "ok") for call in message.calls)
        sent_back = json.dumps(model.body(Request((ASK, message, *results, ASK)), model.refused))
        signed = re.findall(r'"(?:signature|thoughtSignature|data|encrypted_content)": ?"([^"]+)"', data.decode())
        # Responses encrypts an item afresh each time that it reports it.
        assert not signed or (any if folder == "openai-responses" else all)(text in sent_back for text in signed)


@pytest.mark.parametrize("name", NAMES)
def test_framing_does_not_depend_on_where_the_bytes_are_split(name):
    def objects(chunks):
        frames = Frames()
        return [found for chunk in chunks for found in frames.feed(chunk)] + frames.close()

    data, rng = (FOLDER / name).read_bytes(), random.Random(name)
    whole = objects([data])
    assert whole
    for pieces in (1, 2, 10, 100, 3000):
        assert objects(split(data, rng, pieces)) == whole


async def test_a_prompt_over_geminis_quota_for_a_minute_is_an_overflow():
    with ScriptedServer(Raw((FOLDER / "gemini/error_quota_retry_info.json").read_bytes(), 429)) as server:
        model = GeminiModel("gemini:any", Endpoint(server.url))
        with pytest.raises(failures.TooLongError):
            await model.reply(Request((UserMessage("word " * 1_000_000),)), print)
