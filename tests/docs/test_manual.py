"""The manual's Python examples run, the others parse, its links lead somewhere, and its reference matches the code.

test_walkthroughs.py runs the other examples.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml
from support.manual import DOCS, PAGES, ROOT, examples_in, name_of

import assay
from assay.cli.arguments import parse
from assay.project.settings import load_settings
from assay.testing import ScriptedModel

COLLECTOR = "http://localhost:4318"


def blocks(language):
    return [
        pytest.param(example.code, id=f"{name_of(page)}-{number}")
        for page in PAGES
        for number, example in enumerate(examples_in(page), 1)
        if example.language == language
    ]


def agreeable(request):
    """Text, or the simplest object that fits the schema which `ask` put at the end of its message."""
    if "fits this schema:\n" not in request.messages[-1].text:
        return "Done."
    schema = json.loads(request.messages[-1].text.rpartition("\n")[2])
    simplest = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}
    return json.dumps({name: simplest[field["type"]] for name, field in schema["properties"].items()})


@pytest.fixture
def collector(monkeypatch):
    """The address of a trace collector, which must have received spans by the end of the test."""
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
    assert received


@pytest.fixture
def uvx(tmp_path, monkeypatch):
    """A `uvx` that downloads nothing, and starts the tests' own MCP server."""
    program = tmp_path / "bin/uvx"
    program.parent.mkdir()
    server = shlex.join([sys.executable, str(ROOT / "tests/support/mcp_server.py")])
    program.write_text(f"#!/bin/sh\nexec {server}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)


@pytest.mark.usefixtures("uvx")
@pytest.mark.parametrize("code", blocks("python"))
def test_a_python_example_runs(code, project, monkeypatch, request):
    if COLLECTOR in code:
        code = code.replace(COLLECTOR, request.getfixturevalue("collector"))
    shutil.copytree(ROOT / "examples/shop", project / "path/to/repo")
    monkeypatch.chdir(project)
    monkeypatch.setattr("assay.models.providers.open_model", lambda *_, **__: ScriptedModel(*[agreeable] * 20))
    monkeypatch.setenv("ASSAY_MODEL", "local")
    exec(compile(code, "example", "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("code", blocks("toml"))
def test_a_settings_example_loads(code, project):
    (project / "assay.toml").write_text(code)
    assert load_settings(project) != load_settings(project.parent)


@pytest.mark.parametrize("code", blocks("json"))
def test_a_json_example_parses_and_its_mcp_servers_load(code, project):
    if "mcpServers" in json.loads(code):
        (project / ".mcp.json").write_text(code)
        assert load_settings(project) != load_settings(project.parent)


@pytest.mark.parametrize("code", blocks("yaml"))
def test_a_workflow_example_parses_and_gives_the_action_only_inputs_that_it_has(code):
    inputs = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]
    for job in yaml.safe_load(code).get("jobs", {}).values():
        for step in job["steps"]:
            if step.get("uses", "").startswith("OWNER/assay"):
                assert step.get("with", {}).keys() <= inputs.keys()


@pytest.mark.parametrize("code", blocks("sh") + blocks("console") + blocks("yaml"))
def test_the_commands_of_a_shell_example_parse(code):
    for line in re.findall(r"(?:^|^\$ |\| |- run: )(?:\w+=\S+ )*assay\b(.*)", code.replace("\\\n", " "), re.M):
        words = shlex.split(line, comments=True)
        words = words[: next((i for i, word in enumerate(words) if word in (">", ">>", "|", "<", "&&")), len(words))]
        try:
            parse(words)
        except SystemExit as stop:  # --version and --help leave at once.
            assert stop.code == 0, line


def benchmark_commands():
    """Those that have flags. They take too long to run in full."""
    shown = "".join(example.code for example in examples_in(ROOT / "docs/benchmarks.md"))
    return [shlex.split(line) for line in re.findall(r"^\.venv/bin/python (.* --.*)", shown.replace("\\\n", " "), re.M)]


@pytest.mark.parametrize("words", benchmark_commands(), ids=shlex.join)
def test_a_benchmark_has_the_flags_that_the_manual_gives_it(words):
    program = words[:2] if words[0] == "-m" else words[:1]
    done = subprocess.run([sys.executable, *program, "--help"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {word for word in words if word.startswith("--")} <= set(re.findall(r"--[\w-]+", done.stdout))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


@pytest.mark.parametrize("page", DOCS, ids=name_of)
def test_a_page_uses_only_markdown_that_the_site_renders(page):
    text = page.read_text()
    assert not re.findall(r"^```\w+ .*", text, re.M), (
        "words after a fence's language also hide an example from the tests"
    )
    for target in re.findall(r"\]\((\.\./[^)]*)", text):
        assert (page.parent / target).resolve().is_relative_to(ROOT / "docs"), "the site holds only docs/"
    if page.name != "commands.md":
        assert not re.findall(r"^\|.*\\\|.*", text, re.M), "an escaped bar keeps its backslash in a table's code"


def test_the_reference_is_what_the_code_generates():
    generated = subprocess.run(
        [sys.executable, ROOT / "scripts/reference.py"], capture_output=True, text=True, check=True
    )
    assert generated.stdout == (ROOT / "docs/reference/commands.md").read_text(), "run: make docs"


def test_every_exported_name_exists_has_a_type_and_is_in_the_manual():
    manual, stub = "".join(page.read_text() for page in PAGES), Path(assay.__file__).read_text()
    for name in assay.__all__:
        assert getattr(assay, name)
        assert f"import {name} as {name}" in stub
        assert re.search(rf"\b{name}\b", manual), name
