import json
import os
import subprocess
import sys

import pytest
from support.chat_server import ChatServer
from uv import find_uv_bin

from assay.testing import call

pytestmark = pytest.mark.install

# The protocol's own reference server, on the first generation of the SDK and so on an older revision.
SERVER = ["mcp-server-time==2026.1.26", "mcp<2"]
USER_ENVIRONMENT = dict(os.environ)


def test_assay_uses_a_published_server_once_the_project_is_trusted(project, tmp_path):
    venv, uv = tmp_path / "venv", find_uv_bin()
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, venv], check=True, env=USER_ENVIRONMENT)
    subprocess.run([uv, "pip", "install", "-q", "--python", venv, *SERVER], check=True, env=USER_ENVIRONMENT)
    entry = {"command": str(venv / "bin" / "mcp-server-time"), "args": ["--local-timezone", "UTC"]}
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": {"time": entry}}))
    assay = [sys.executable, "-m", "assay", "-C", project]
    subprocess.run([*assay, "trust"], check=True, stdin=subprocess.DEVNULL)

    convert = call("mcp__time__convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo")
    with ChatServer(call("find_tools", query="convert time"), convert, "Nine at night.") as server:
        command = [*assay, "run", "What is noon UTC in Tokyo?", "--allow", convert.name, *server.flags]
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
    answer = json.loads(server.requests[-1]["messages"][-1]["content"])
    assert answer["target"]["datetime"].endswith("T21:00:00+09:00")
