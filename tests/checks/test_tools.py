"""`check`, `add_dependency` and `give_up`."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest
from support.verdicts import GO, NODE, PYTEST, RUST, Session, fix, lay_out, play, runnable

from assay.errors import ToolError
from assay.testing import call
from assay.toolchains.dependencies import plan_install

NOT_NAMES = [
    "--index-url=x",
    "-e",
    "a b",
    "a;b",
    "$(x)",
    "a\nb",
    "../x",
    "https://example.test/a",
    "a.whl@x y",
    "",
    "a" * 300,
]


def test_the_schemas_stay_small(project):
    with Session(project) as session:
        specs = [vars(tool.spec) for tool in session.coder.tools if tool.name in ("check", "add_dependency", "give_up")]
    assert len(specs) == 3
    assert len(json.dumps(specs, separators=",:")) < 750


async def test_a_target_is_run_in_the_project_that_owns_it(project):
    lay_out(project / "a", PYTEST)
    lay_out(project / "b", PYTEST)
    played = await play(project, call("check", target="b/tests/test_calc.py::test_zero"))
    assert (played.results[0].text, played.verdict) == ("`python -m pytest` in b/: 1 passed", "unchanged")


@pytest.mark.parametrize("target", ["--rootdir=/", "@arguments", "../other/test_a.py", "a\nb"])
async def test_a_target_is_never_a_flag_or_outside_the_project(project, target):
    played = await play(lay_out(project, PYTEST), call("check", target=target), expect_errors=True)
    assert (played.results[0].is_error, played.runs) == (True, [])


async def test_asking_for_a_kind_that_the_project_lacks_names_those_it_has(project):
    played = await play(lay_out(project, PYTEST), call("check", kind="lint"), expect_errors=True)
    assert "The kinds here are: test" in played.results[0].text


@pytest.mark.parametrize("files", [PYTEST, GO, RUST, NODE], ids=["python", "go", "rust", "node"])
def test_a_package_name_is_never_a_flag_a_path_or_a_shell_word(project, files):
    lay_out(project, files)
    for name in NOT_NAMES:
        with pytest.raises(ToolError, match="not a package name"):
            plan_install(project, name, project)


@pytest.mark.parametrize(
    ("files", "package", "first"),
    [
        (PYTEST | {"uv.lock": ""}, "a[b]>=1,<2", "uv add --"),
        (GO, "example.test/x/text@v0.1.0", "go get"),
        (RUST, "serde@1", "cargo add --"),
        (NODE, "@types/node@^20.1", "npm install --"),
        (NODE | {"pnpm-lock.yaml": ""}, "a", "pnpm add --"),
        (GO | NODE, "left-pad", "npm install --"),
    ],
)
def test_a_package_goes_to_the_projects_own_manager(project, tmp_path, monkeypatch, files, package, first):
    (tmp_path / "uv").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert plan_install(lay_out(project, files), package, project).commands[0] == [*first.split(), package]


def test_with_several_projects_the_folder_decides(project):
    lay_out(project / "api", RUST)
    lay_out(project / "web", NODE)
    with pytest.raises(ToolError, match="rust in api, node in web"):
        plan_install(project, "uuid", project)
    assert plan_install(project, "uuid", project / "web").folder == project / "web"


async def test_adding_a_package_names_the_host_that_it_needs(project, monkeypatch):
    monkeypatch.setenv("npm_config_registry", "https://registry.invalid")
    played = await play(lay_out(project, NODE), call("add_dependency", package="a"), expect_errors=True)
    assert "--allow 'network(registry.invalid)'" in played.results[0].text


async def test_a_new_dependency_is_installed_and_is_not_suspect(project, monkeypatch):
    if not shutil.which("uv"):
        pytest.skip("uv is not installed")
    test = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_n(self):\n        assert calc.N == 1\n"
    lay_out(project, {"requirements.txt": "", "calc.py": "from tiny import N\n", "test_n.py": test, "wheels/.keep": ""})
    with zipfile.ZipFile(project / "wheels/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "N = 1\n")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    (project / "uv.toml").write_text('no-index = true\noffline = true\nfind-links = ["wheels"]\n')
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    steps = call("check"), call("add_dependency", package="tiny"), call("bash", command="echo tiny >> requirements.txt")
    played = await play(project, *steps, allow=["network"])
    assert "No module named 'tiny'" in played.results[0].text
    assert played.results[1].text == "Added tiny. Now list it in requirements.txt."
    assert played.verdict == "verified"


@pytest.mark.install
async def test_a_package_from_npm_is_installed_and_is_not_suspect(project):
    steps = call("add_dependency", package="is-number@7.0.0"), fix("calc.js")
    played = await play(runnable(project, NODE), *steps, allow=["network"])
    assert played.verdict == "verified"
    assert "is-number" in json.loads((project / "package.json").read_text())["dependencies"]


async def test_an_install_that_the_sandbox_blocks_says_so(project, tmp_path, monkeypatch):
    lay_out(tmp_path, {"tools/npm": f"#!/bin/sh\nmkdir {tmp_path}/tools/store\n"})
    (tmp_path / "tools/npm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/tools", prepend=":")
    played = await play(
        lay_out(project, NODE), call("add_dependency", package="a"), allow=["network"], expect_errors=True
    )
    assert f"--add-dir {tmp_path}/tools" in played.results[0].text


async def test_a_linter_that_is_not_installed_is_not_shown_as_a_failure(project):
    runnable(project, PYTEST | {"Makefile": "lint:\n\tno-such-linter\n"})
    played = await play(project, call("check"), fix(), call("check"))
    for result in (played.results[0], played.results[2]):
        assert "`make lint`: program not found, so it is left out" in result.text
        assert "nothing was checked" not in result.text
