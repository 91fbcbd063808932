"""Which commands a project gets with no configuration."""
# Each case of a table stays on one line.
# ruff: noqa: E501

import os

import pytest
from support.verdicts import GO, MAKE, NODE, PYTEST, RUST, UNITTEST, lay_out

from assay.toolchains.commands import SCRIPT, understand
from assay.toolchains.detection import choose_checks

VENV = {".venv/pyvenv.cfg": "", ".venv/lib/python3.12/site-packages/pytest/__init__.py": ""}
GO_CHECKS = ["go build ./...", "go test ./...", "go vet ./..."]
SCRIPTS = '{"scripts": {"test": "jest", "lint": "eslint .", "build": "tsc -b", "start": "x"}}'

# The files, the programs on PATH, and the commands.
CASES = {
    "nothing": ({"README.md": ""}, "", []),
    "scripts without tests": ({"a.py": ""}, "pytest", []),
    "pytest on PATH": (PYTEST, "pytest", ["pytest"]),
    "pytest not installed": (PYTEST, "", ["python3 -m pytest"]),
    "the project's venv first": (PYTEST | VENV | {"uv.lock": ""}, "pytest uv", [".venv/bin/python -m pytest"]),
    "uv": (PYTEST | {"uv.lock": ""}, "pytest uv", ["uv run pytest"]),
    "poetry": (PYTEST | {"poetry.lock": ""}, "poetry", ["poetry run pytest"]),
    "unittest": (UNITTEST, "", ["python3 -m unittest"]),
    "unittest in a plain folder": ({"tests/test_a.py": UNITTEST["test_calc.py"]}, "", ["python3 -m unittest discover -s tests"]),
    "tests that unittest would miss": (UNITTEST | {"test_b.py": "def test_b(): pass"}, "", ["python3 -m pytest"]),
    "tests that pytest would miss": ({"tests.py": UNITTEST["test_calc.py"]}, "pytest", ["python3 -m unittest"]),
    "django": ({"manage.py": "import django", "shop/tests.py": "", "uv.lock": ""}, "pytest uv", ["uv run python manage.py test"]),
    "linters only where configured": (UNITTEST, "ruff mypy", ["python3 -m unittest"]),
    "ruff and mypy": ({"pyproject.toml": "[tool.ruff]\n[tool.mypy]\n", "src/a.py": ""}, "ruff mypy", ["ruff check --no-fix", "mypy src"]),
    "mypy with its own list": ({"setup.cfg": "[mypy]\nfiles = a.py\n"}, "mypy", ["mypy"]),
    "a broken manifest": (PYTEST | {"pyproject.toml": "[["}, "pytest", ["pytest"]),
    "a linter in a broken manifest": ({"pyproject.toml": "[tool.ruff.lint]\n[["}, "ruff", ["ruff check --no-fix"]),
    "scripts in a broken manifest": ({"package.json": '{"scripts": {"test": "jest",}}'}, "", ["npm test"]),
    "go": (GO, "golangci-lint", GO_CHECKS),
    "golangci-lint": (GO | {".golangci.yml": ""}, "golangci-lint", [*GO_CHECKS[:2], "golangci-lint run"]),
    "cargo": (RUST, "", ["cargo build", "cargo test"]),
    "a cargo workspace with clippy": ({"Cargo.toml": "[workspace.lints.clippy]", "a/Cargo.toml": ""}, "", ["cargo build --workspace", "cargo test --workspace", "cargo clippy --workspace"]),
    "npm": (NODE, "", ["npm test"]),
    "npm's placeholder": ({"package.json": '{"scripts": {"test": "echo Error: no test specified"}}'}, "", []),
    "scripts of the wrong shape": ({"package.json": '{"scripts": ["test"]}'}, "", []),
    "pnpm": ({"package.json": SCRIPTS, "pnpm-lock.yaml": "", "tsconfig.json": ""}, "", ["pnpm run build", "pnpm test", "pnpm run lint"]),
    "yarn and tsc": (NODE | {"yarn.lock": "", "tsconfig.json": "", "node_modules/.bin/tsc": ""}, "", ["node_modules/.bin/tsc --noEmit", "yarn test"]),
    "make": ({"Makefile": "X := test:\n.PHONY: lint\nall: a\n\tcc\ncheck:\n\t./t\n"}, "", ["make all", "make check"]),
    "just": ({"justfile": "test:\n  ./t\nlint file:\n  ./l\n"}, "", ["just test"]),
    "a folder that only packages": (GO | {"pkg/image/Makefile": "build:\n\tx\n", "pkg/image/dist.sh": ""}, "", GO_CHECKS),
    "a target that only wraps the tool": (GO | {"Makefile": "build:\n\tx\ntest:\n\t$(GO) test ./...\n"}, "", GO_CHECKS),
    "a target that hands over to an environment manager": (UNITTEST | {"Makefile": "test:\n\tpixi run test-all\n"}, "", ["python3 -m unittest"]),
    "a target that does more": (UNITTEST | MAKE, "", ["python3 -m unittest", "make test"]),
    "examples and fixtures": (NODE | {"examples/a/go.mod": "", "tests/b/Cargo.toml": "", "node_modules/c/go.mod": ""}, "", ["npm test"]),
}  # fmt: skip


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("VIRTUAL_ENV")
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    return tmp_path / "bin"


def commands(root, given=(), configured=None):
    return [check.command for check in choose_checks(root, given, configured or {})]


@pytest.mark.parametrize(("files", "on_path", "expected"), CASES.values(), ids=CASES)
def test_detection(project, programs, files, on_path, expected):
    for name in on_path.split():
        (programs / name).touch(mode=0o755)
    assert commands(lay_out(project, files)) == expected


def test_the_active_environment_comes_before_path(project, programs, monkeypatch, bare_python):
    (programs / "pytest").touch(mode=0o755)
    monkeypatch.setenv("VIRTUAL_ENV", str(bare_python))
    assert commands(lay_out(project, PYTEST)) == [f"{bare_python}/bin/python -m pytest"]


def test_each_project_of_a_repository_is_checked_in_its_own_folder(project):
    lay_out(project, PYTEST | VENV)
    for folder, files in (("web", NODE), ("services/tax", PYTEST)):
        lay_out(project / folder, files)
    assert [(check.name, check.command) for check in choose_checks(project, (), {})] == [
        ("test", ".venv/bin/python -m pytest --ignore=services/tax"),
        ("test services/tax", "../../.venv/bin/python -m pytest"),
        ("test web", "npm test"),
    ]


def test_settings_replace_one_kind_and_a_given_check_replaces_all(project):
    lay_out(project, GO)
    assert commands(project, configured={"test": ["./t"], "lint": []}) == ["go build ./...", "./t"]
    assert commands(project, ["./only"], {"test": ["./t"]}) == ["./only"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_manifests_are_read_as_people_save_them(project, encoding):
    (project / "package.json").write_text(NODE["package.json"], encoding, newline="\r\n")
    (project / "Makefile").write_text("lint:\n\ttrue\n", encoding, newline="\r\n")
    assert commands(project) == ["npm test", "make lint"]


def test_a_pipe_in_place_of_a_manifest_does_not_hang(project):
    os.mkfifo(project / "package.json")
    assert commands(project) == []


@pytest.mark.parametrize(
    ("command", "instrumented"),
    [
        ("go test -race ./...", "go test -json -count=1 -race ./..."),
        (
            "cd a && X=1 cargo test -- --nocapture",
            "cd a && X=1 cargo test --message-format=json --no-fail-fast -- --nocapture",
        ),
        ("uv run --frozen python -m unittest -k 'a b'", "uv run --frozen python -m unittest -v -k 'a b'"),
        ("npm test", "npm test -- --json --outputFile=r"),
    ],
)
def test_a_plain_call_is_asked_for_its_report(project, command, instrumented):
    lay_out(project, {"package.json": SCRIPTS})
    assert understand(command, project).command("r") == instrumented


@pytest.mark.parametrize("command", ["pytest | tee x", "pytest $X", "pytest t*.py", "pytest --junitxml=x", "pytest '"])
def test_anything_else_is_left_to_the_shell(project, command):
    assert understand(command, project).runner is SCRIPT
