import asyncio
import json
import random
import subprocess
import sys

import pytest

from assay import McpServers
from assay.bridges import stdio


async def test_lines_are_the_same_however_the_stream_is_cut_and_only_long_ones_are_refused(monkeypatch):
    monkeypatch.setattr(stdio, "MAX_MESSAGE_BYTES", 20)
    chance = random.Random(0)
    for _ in range(200):
        lines = [b"x" * chance.randint(0, 60) + b"\n" for _ in range(5)]
        stream, refusals = asyncio.StreamReader(), []
        stream.feed_data(b"".join(lines))
        stream.feed_eof()
        found = [line async for line in stdio.messages(lambda s=stream: s.read(chance.randint(1, 50)), refusals.append)]
        assert found == [line for line in lines if len(line) <= 20]
        assert len(refusals) == len(lines) - len(found)


@pytest.mark.parametrize("command", [["acp"], ["mcp", "serve"]])
def test_a_server_refuses_a_huge_message_before_its_end_and_goes_on(project, command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "assay", *command], cwd=project, **pipes) as server:

        def answer_to(data):
            server.stdin.write(data)
            server.stdin.flush()
            return json.loads(server.stdout.readline())

        refusal = answer_to(b'{"jsonrpc": "2.0", "id": 7, "params": "' + b"x" * stdio.MAX_MESSAGE_BYTES)
        assert refusal["id"] == 7 and "limit of 50 MB" in refusal["error"]["message"]
        assert answer_to(b'xx"}\n{"jsonrpc": "2.0", "id": 8, "method": "ping"}\n')["id"] == 8


async def test_an_mcp_server_that_never_ends_its_line_is_stopped(monkeypatch):
    monkeypatch.setattr("assay.agent.mcp.session.MAX_MESSAGE_BYTES", 2_000_000)
    servers = McpServers({"flood": {"command": "cat", "args": ["/dev/zero"]}})
    [status] = await servers.status()
    await servers.aclose()
    assert "over 2 MB" in status.problem
