"""The manual's examples run, its links lead somewhere, and its reference matches the code."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import assay
from assay.cli.arguments import parse
from assay.project.settings import load_settings
from assay.testing import ScriptedModel

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M), 1)
    ]


def agreeable(request):
    """Text, or the simplest object that fits the schema which `ask` put at the end of its message."""
    if "fits this schema:\n" not in request.messages[-1].text:
        return "Done."
    schema = json.loads(request.messages[-1].text.rpartition("\n")[2])
    simplest = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}
    return json.dumps({name: simplest[field["type"]] for name, field in schema["properties"].items()})


@pytest.mark.parametrize("code", blocks("python"))
def test_a_python_example_runs(code, project, monkeypatch):
    shutil.copytree(ROOT / "examples/shop", project / "path/to/repo")
    monkeypatch.chdir(project)
    monkeypatch.setattr("assay.models.providers.open_model", lambda *_, **__: ScriptedModel(*[agreeable] * 20))
    monkeypatch.setenv("ASSAY_MODEL", "local")
    exec(compile(code, "example", "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("code", blocks("toml"))
def test_a_settings_example_loads(code, project):
    (project / "assay.toml").write_text(code)
    if "[project" not in code:
        assert load_settings(project) != load_settings(project.parent)


@pytest.mark.parametrize("code", blocks("sh"))
def test_the_commands_of_a_shell_example_parse(code):
    for line in re.findall(r"(?:^|\| )(?:\w+=\S+ )*assay\b(.*)", code.replace("\\\n", " "), re.M):
        words = shlex.split(line, comments=True)
        parse(words[: next((i for i, word in enumerate(words) if word in (">", ">>", "|", "<", "&&")), len(words))])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_the_reference_is_what_the_code_generates():
    generated = subprocess.run(
        [sys.executable, ROOT / "scripts/reference.py"], capture_output=True, text=True, check=True
    )
    assert generated.stdout == (ROOT / "docs/reference.md").read_text(), "run: make docs"


def test_every_exported_name_exists_has_a_type_and_is_in_the_manual():
    manual, stub = "".join(page.read_text() for page in PAGES), Path(assay.__file__).read_text()
    for name in assay.__all__:
        assert getattr(assay, name)
        assert f"import {name} as {name}" in stub
        assert re.search(rf"\b{name}\b", manual), name
