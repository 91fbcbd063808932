import json
from dataclasses import replace
from typing import Literal

import jsonschema
import pytest
from support.chat_server import ChatServer, Raw, delta, failure, sse

from assay import Agent, Coder, ModelError, Notice, Profile, Request, TextDelta, Tool, UserMessage, tool
from assay.core.model import ToolSpec
from assay.models.text_calls.protocol import TextProtocol
from assay.testing import ScriptedModel, call

PROMPTED = Profile(native_tools=False)
CONSTRAINED = replace(PROMPTED, constrained=True)
NO_TOOLS = failure(400, "registry.ollama.ai/library/tiny does not support tools")


@tool
def read(path: Literal["a.py", "b.py"], lines: int = 5) -> str:
    """Read a file."""
    return f"{lines} lines of {path}"


@tool
def search(pattern: str) -> str:
    return pattern


def written(name, **arguments):
    return json.dumps({"name": name, "arguments": arguments})


def agent_on(*replies, profile=PROMPTED, **options):
    model = ScriptedModel(*replies, profile=profile)
    return Agent(TextProtocol(model), tools=[read, search], system="Be brief.", **options), model


async def first_request(*replies, profile=CONSTRAINED, **fields):
    tools = tuple(ToolSpec(t.name, t.description, t.parameters) for t in (read, search))
    model = ScriptedModel(*replies, profile=profile)
    reply = await TextProtocol(model).reply(Request((UserMessage("Go."),), tools=tools, **fields), lambda event: None)
    return reply, model.requests


def test_a_server_that_refuses_tools_is_prompted_instead_and_the_user_hears_of_it_once():
    events = []
    with ChatServer(NO_TOOLS, written("read", path="a.py"), "Done.") as server:
        agent = Agent(server.model, tools=[read], base_url=server.url, on_event=events.append)
        assert agent.chat("Go.").text == "Done."
    assert ["tools" in request for request in server.requests] == [True, False, False]
    assert server.requests[-1]["messages"][-1] == {"role": "user", "content": "Result of read:\n5 lines of a.py"}
    assert sum(isinstance(event, Notice) for event in events) == 1
    assert "".join(event.text for event in events if isinstance(event, TextDelta)) == "Done."


def test_native_mode_never_switches_and_text_mode_never_sends_tools():
    with ChatServer(NO_TOOLS, "Done.") as server:
        with pytest.raises(ModelError, match="--tool-protocol text"):
            Agent(server.model, tools=[read], base_url=server.url, tool_protocol="native").chat("Go.")
        Agent(server.model, tools=[read], base_url=server.url, tool_protocol="text").chat("Go.")
    assert ["tools" in request for request in server.requests] == [True, False]


def test_the_prompt_lists_signatures_and_each_request_extends_the_last():
    both = written("read", path="a.py") + "\n" + written("search", pattern="é")
    agent, model = agent_on(both, written("read", path="b.py"), "Done.")
    agent.chat("Go.")
    first, second, third = model.requests
    assert first.system.startswith("Be brief.") and len(first.system) < 300
    assert '- read(path: "a.py"|"b.py", lines?: integer): Read a file.' in first.system
    assert first.system == third.system and third.messages[:3] == second.messages
    assert second.messages[2].text == "Result of read:\n5 lines of a.py\n\nResult of search:\né"


@pytest.mark.parametrize(
    ("reply", "says"),
    [(written("delete"), "unknown tool delete"), ('{"name": "search", "arguments": {"pattern": "a"b"}}', "valid JSON")],
)
def test_a_faulty_call_draws_an_error_that_the_model_can_mend(reply, says):
    agent, model = agent_on(reply, "Sorry.")
    agent.chat("Go.")
    assert says in model.messages[-1].text


async def test_a_required_call_is_decoded_under_a_schema_of_only_valid_calls():
    reply, [request] = await first_request(written("read", path="b.py"), tool_choice="required")
    accepts = jsonschema.Draft202012Validator(request.output_schema).is_valid
    assert accepts(json.loads(written("read", path="a.py", lines=1)))
    assert accepts(json.loads(written("search", pattern="x")))
    for wrong in (written("read", path="c.py"), written("read"), written("rm"), written("search", pattern="", x=1)):
        assert not accepts(json.loads(wrong))
    assert (reply.message.text, reply.message.calls[0].arguments) == ("", {"path": "b.py"})


@pytest.mark.parametrize("repeats", ["", '{"name":'])
async def test_a_small_models_forced_call_is_begun_for_it(repeats):
    small = replace(CONSTRAINED, small=True, prefill=True)
    reply, [request] = await first_request(
        repeats + written("read", path="b.py"), profile=small, tool_choice="required"
    )
    assert request.prefill == '{"name":'
    assert reply.message.calls[0].arguments == {"path": "b.py"}


async def test_an_invalid_call_is_decoded_again_under_its_tools_schema():
    reply, (free, forced) = await first_request(written("read", path="/home/user/a.py"), written("read", path="a.py"))
    assert free.output_schema is None and replace(forced, output_schema=None) == free
    assert len(forced.output_schema["anyOf"]) == 1
    assert [call.arguments for call in reply.message.calls] == [{"path": "a.py"}]
    assert reply.usage.input == 2


async def test_with_tools_off_the_prompt_is_the_same_and_no_call_comes_back():
    _, [usual] = await first_request("Hi.")
    reply, [off] = await first_request(written("read", path="a.py"), tool_choice="none")
    assert off == usual and not reply.message.calls


async def test_a_request_without_tools_passes_untouched():
    model, request = ScriptedModel(written("read"), profile=CONSTRAINED), Request((UserMessage("Go."),), prefill="{")
    reply = await TextProtocol(model, "text").reply(request, lambda event: None)
    assert model.requests[0] is request and reply.message.text == written("read")


@pytest.mark.parametrize("deny", [(), ("write_file",)])
def test_a_leaked_call_goes_through_the_usual_permissions(project, deny):
    text = "Writing.\n<function=write_file><parameter=path>a</parameter><parameter=content>b</parameter></tool_call>"
    chunks = sse(*(delta(content=text[at : at + 5]) for at in range(0, len(text), 5)), delta("stop"), "[DONE]")
    events = []
    with ChatServer(Raw(chunks), "Done.") as server:
        coder = Coder(project, server.model, base_url=server.url, deny=deny, sandbox="off", on_event=events.append)
        coder.run("Write it.")
        coder.close()
    assert (project / "a").exists() != bool(deny)
    assert "".join(event.text for event in events if isinstance(event, TextDelta)) == "Writing.\nDone."


@pytest.mark.parametrize("rows", ['[{"n": 1}]', ['{"n": 1}']])
@pytest.mark.parametrize("form", [call, written])
def test_stringified_arguments_and_a_capitalised_name_are_mended_but_strings_are_left_alone(form, rows):
    received = []

    @tool
    def save(rows: list[dict[str, int]], count: int, content: str) -> None:
        received.append((rows, count, content))

    model = ScriptedModel(form("Save", rows=rows, count="5", content='{"a": [1]}'), "Done.")
    Agent(TextProtocol(model), tools=[save]).chat("Go.")
    assert received == [([{"n": 1}], 5, '{"a": [1]}')]


@pytest.mark.parametrize("mode", ["text", "auto"])
@pytest.mark.parametrize(
    "odd",
    [
        {"properties": {"a": {"type": "object", "properties": {"b": {"type": "string"}}, "required": True}}},
        {"properties": {"a": {"anyOf": None, "allOf": None}}, "required": None},
        {"properties": {"a": {"type": None, "$ref": 5}}, "$defs": None},
    ],
)
def test_a_schema_that_is_not_quite_valid_does_not_end_the_turn(odd, mode):
    echo = Tool("echo", "Echo.", {"type": "object", **odd}, lambda a: a["b"])
    model = ScriptedModel('{"name": "echo", "arguments": {"a": {"b": "heard"}}}', "Done.")
    assert Agent(TextProtocol(model, mode), [echo]).chat("Go.").text == "Done."
    assert model.messages[-1].text.endswith("heard")
