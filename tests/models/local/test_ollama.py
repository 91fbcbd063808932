import os
import shutil
import socket
import subprocess
import time

import pytest
from support.chat_server import Raw
from support.llama_cpp import SMALL_MODEL
from support.service_servers import OllamaServer

from assay import Agent, Attachment, ModelError, Notice, Profile, Request, UserMessage, tool
from assay.errors import ContextOverflowError, UsageError
from assay.models.local.weights import find_weights
from assay.models.providers.ollama import OLLAMA, ollama_url, running_model
from assay.models.providers.record import Options
from assay.testing import call

HELLO = (UserMessage("Hello"),)


@tool
def stock(item: str) -> int:
    return 7


def ollama(name, url, **options):
    return OLLAMA.open(name, Options(url, **options))


async def send(server, request, **options):
    events = []
    reply = await ollama("tiny", server.url, **options).reply(request, events.append)
    return reply, [event.text for event in events if isinstance(event, Notice)]


def test_every_request_is_native_sets_the_same_window_and_forbids_truncation():
    with OllamaServer(call("stock", item="nail"), "Seven.") as server:
        result = Agent(server.model, tools=[stock], base_url=server.url).chat("How many?")
    assert (result.text, result.usage.input, result.usage.output) == ("Seven.", 40, 6)
    assert server.paths == ["/api/chat"] * 2
    for body in server.requests:
        assert (body["model"], body["options"]) == ("tiny:1b", {"num_ctx": 32_768})
        assert body["truncate"] is body["shift"] is False
    _, asked, answered = server.requests[1]["messages"]
    assert (asked["thinking"], asked["tool_calls"][0]["function"]["arguments"]) == ("Hm.", {"item": "nail"})
    assert (answered["role"], answered["tool_name"], answered["content"]) == ("tool", "stock", "7")


@pytest.mark.parametrize(
    ("shown", "window", "expected"),
    [
        ({"trained": 8192, "size": 1.7e9}, None, {"window": 8192, "small": True}),
        ({"trained": 8192}, 50_000, {"window": 8192}),
        ({"parameters": "stop x\nnum_ctx    65536"}, None, {"window": 65_536}),
        ({"size": 4e9}, 100_000, {"window": 100_000}),
        (
            {"size": 4e9, "capabilities": ["vision"]},
            999,
            {"window": 999, "small": True, "vision": True, "native_tools": False},
        ),
    ],
)
async def test_the_profile_follows_what_ollama_shows(shown, window, expected):
    with OllamaServer(**shown) as server:
        profile = await ollama("tiny", server.url, window=window).profile(print)
    assert profile == Profile(constrained=True, prefill=True, **expected)


@pytest.mark.parametrize(
    ("template", "continues"),
    [
        ("{{ range .Messages }}<s>{{ .Content }}</s>{{ end }}<s>", False),
        ("{{ range $i, $_ := .Messages }}{{ .Content }}{{ if gt (len (slice $.Messages $i)) 1 }}</s>{{ end }}", True),
        ("{{ .Prompt }}<s>{{ .Response }}</s>", True),
    ],
)
async def test_a_reply_is_not_started_where_the_template_would_close_it(template, continues):
    with OllamaServer("Fine.") as server:
        server.shown["template"] = template
        await send(server, Request(HELLO, prefill="def f():"))
    assert (server.requests[0]["messages"][-1]["role"] == "assistant") == continues


@pytest.mark.parametrize(("evaluated", "warnings"), [(2050, 1), (8000, 0)])
async def test_a_large_shortfall_of_evaluated_tokens_draws_a_warning(evaluated, warnings):
    with OllamaServer("Fine.") as server:
        server.evaluated = evaluated
        _, notices = await send(server, Request((UserMessage("some word " * 3200),)))
    assert len(notices) == warnings


async def test_what_cannot_fit_is_never_sent_and_ollamas_own_refusal_is_an_overflow():
    with OllamaServer(Raw({"error": "the input length exceeds the context length"}, 400)) as server:
        for text in ("some word " * 3200, "short"):
            with pytest.raises(ContextOverflowError):
                await send(server, Request((UserMessage(text),)), window=2048)
    assert len(server.requests) == 1


async def test_options_prefill_images_and_schema_reach_the_server():
    message = UserMessage("See.", (Attachment("image/png", b"png"), Attachment("application/pdf", b"pdf")))
    options = {"max_tokens": 9, "temperature": 0, "seed": 0, "stop_sequences": ("```",)}
    with OllamaServer(" pass", "{}", capabilities=["vision"]) as server:
        reply, _ = await send(server, Request((message,), prefill="def f():", **options))
        await send(server, Request(HELLO, output_schema={"type": "object"}))
    first, second = server.requests
    assert reply.message.text == "def f(): pass"
    assert first["messages"][0]["images"] == ["cG5n"]
    assert first["messages"][1] == {"role": "assistant", "content": "def f():"}
    assert first["options"] == {"num_ctx": 32_768, "num_predict": 9, "temperature": 0, "seed": 0, "stop": ["```"]}
    assert second["format"] == {"type": "object"}


async def test_effort_steps_down_to_what_the_model_takes():
    errors = ('think value "high" is not supported for this model', '"tiny" does not support thinking')
    with OllamaServer(*(Raw({"error": error}, 400) for error in errors), "Fine.") as server:
        await send(server, Request(HELLO), effort="max")
    assert [body.get("think") for body in server.requests] == ["high", True, None]


async def test_a_missing_model_and_a_dead_server_each_name_the_mend():
    missing = Raw({"error": "model 'tiny' not found"}, 404)
    with OllamaServer(missing) as server, pytest.raises(ModelError, match="ollama pull tiny"):
        await send(server, Request(HELLO))
    with socket.socket() as unused, pytest.raises(ModelError, match="ollama serve"):
        unused.bind(("127.0.0.1", 0))
        await ollama("tiny", f"127.0.0.1:{unused.getsockname()[1]}").reply(Request(HELLO), print)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("box", "http://box:11434"),
        (":9", "http://127.0.0.1:9"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("box:9/path/", "http://box:9/path"),
        ("[::1]", "http://[::1]:11434"),
        ("::", "http://[::1]:11434"),
        ("http://box", "http://box"),
        (' "https://box:9/v1/" ', "https://box:9"),
        ("http://api", "http://api"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert ollama_url() == url


def test_a_mistyped_ollama_host_is_named(monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", "box:port")
    with pytest.raises(UsageError, match="OLLAMA_HOST"):
        ollama_url()


def test_the_model_chosen_unasked_is_a_chat_model_on_this_machine(monkeypatch):
    models = [{"name": "nomic-embed-text"}, {"name": "big:cloud", "remote_host": "elsewhere"}, {"name": "tiny:1b"}]
    with OllamaServer(pages={"/api/tags": {"models": models}}) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        assert running_model() == "tiny:1b"
        server.pages.clear()
        assert running_model() is None


@pytest.fixture
def real_ollama(tmp_path):
    program = os.environ.get("ASSAY_TEST_OLLAMA") or shutil.which("ollama")
    if not program:
        pytest.skip("Ollama is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        host = f"127.0.0.1:{free.getsockname()[1]}"
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    (tmp_path / "Modelfile").write_text(f"FROM {find_weights(SMALL_MODEL, print)}")
    with subprocess.Popen([program, "serve"], env=environment) as server:
        try:
            while subprocess.run([program, "list"], env=environment).returncode and server.poll() is None:
                time.sleep(0.2)
            subprocess.run([program, "create", "small"], env=environment, cwd=tmp_path, check=True)
            yield host
        finally:
            server.terminate()


@pytest.mark.real_model
async def test_a_real_ollama_refuses_an_overflow_and_its_cache_hits_draw_no_warning(real_ollama):
    model, events = ollama("small", real_ollama, window=1536), []
    request = Request((UserMessage("understanding " * 400),), max_tokens=1)
    first, again = [await model.reply(request, events.append) for _ in range(2)]
    assert first.usage.input == again.usage.input > 400
    assert not [event for event in events if isinstance(event, Notice)]
    with pytest.raises(ContextOverflowError):
        await model.reply(Request((UserMessage("1 " * 2000),)), events.append)
