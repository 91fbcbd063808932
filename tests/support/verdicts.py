"""Small projects with one bug each, and a way to play a scripted turn against their real checks."""

import shutil
import sys
from dataclasses import dataclass

import pytest

from assay import Coder
from assay.checks.results import CheckStarted
from assay.checks.verdict.judgement import Judgement
from assay.core.messages import ToolResult, UserMessage
from assay.testing import ScriptedModel, call

PYTEST = {
    "pyproject.toml": '[project]\nname = "calc"\nversion = "1"\n\n[tool.pytest.ini_options]\ntestpaths = ["tests"]\n',
    "calc.py": "def add(a, b):\n    return a - b\n",
    "tests/test_calc.py": (
        "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n\n\n"
        "def test_zero():\n    assert add(2, 0) == 2\n"
    ),
}
UNITTEST = {
    "calc.py": PYTEST["calc.py"],
    "test_calc.py": (
        "import unittest\n\nfrom calc import add\n\n\nclass Add(unittest.TestCase):\n"
        "    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n\n"
        "    def test_zero(self):\n        self.assertEqual(add(2, 0), 2)\n"
    ),
}
GO = {
    "go.mod": "module example.test/calc\n\ngo 1.19\n",
    "sum/calc.go": "package sum\n\nfunc Add(a, b int) int { return a - b }\n",
    "sum/calc_test.go": (
        'package sum\n\nimport "testing"\n\nfunc TestAdd(t *testing.T) {\n\tif got := Add(2, 3); got != 5 {\n'
        '\t\tt.Errorf("got %d, want 5", got)\n\t}\n}\n\nfunc TestZero(t *testing.T) { Add(2, 0) }\n'
    ),
}
RUST = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n\n[lib]\ndoctest = false\n',
    "src/lib.rs": (
        "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n\n#[cfg(test)]\nmod tests {\n    use super::*;\n\n"
        "    #[test]\n    fn adds() {\n        assert_eq!(add(2, 3), 5);\n    }\n\n"
        "    #[test]\n    fn zero() {\n        assert_eq!(add(2, 0), 2);\n    }\n}\n"
    ),
}
NODE = {
    "package.json": '{"name": "calc", "scripts": {"test": "node --test"}}\n',
    "calc.js": "exports.add = (a, b) => a - b;\n",
    "calc.test.js": (
        "const test = require('node:test');\nconst assert = require('node:assert');\n"
        "const { add } = require('./calc');\n\ntest('adds', () => {\n  assert.strictEqual(add(2, 3), 5);\n});\n"
        "test('zero', () => assert.strictEqual(add(2, 0), 2));\n"
    ),
}
MAKE = {
    "Makefile": "test:\n\tsh verify.sh\n",
    "verify.sh": 'test "$(cat answer.txt)" = 42\n',
    "answer.txt": "41\n",
}
_PROGRAMS = {
    "go.mod": "go",
    "Cargo.toml": "cargo",
    "package.json": "npm",
    "Makefile": "make",
    "CMakeLists.txt": "cmake",
}


@pytest.fixture(autouse=True)
def active_environment(monkeypatch):
    """Projects find pytest in the environment of this test run, and start it without that one's plug-ins."""
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("GOFLAGS", "-vet=off")  # Vetting the standard library from a cold cache takes seconds.
    for name in ("PYTEST_ADDOPTS", "MAKEFLAGS", "MAKELEVEL", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)


def lay_out(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return root


def runnable(root, files):
    for marker, program in _PROGRAMS.items():
        if marker in files and not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    return lay_out(root, files)


def edit(path, old, new):
    return call("edit_file", path=path, old_string=old, new_string=new)


def write(path, content):
    return call("write_file", path=path, content=content)


def bash(command):
    return call("bash", command=command)


def fix(path="calc.py"):
    return edit(path, "a - b", "a + b")


@dataclass
class Played:
    judgement: Judgement
    told: list[str]
    results: list[ToolResult]
    runs: list[CheckStarted]
    stop: str

    @property
    def verdict(self):
        return self.judgement.verdict


_SETTINGS = {"commands": "check", "configured": "checks", "timeout": "check_timeout", "retries": "check_retries"}


class Session:
    """Turns of a model that follows a script, and then claims success for as long as it is asked."""

    def __init__(self, root, defer_slow=False, **options):
        self.events = []
        settings = {_SETTINGS.get(name, name): value for name, value in options.items()}
        self.coder = Coder(root, ScriptedModel(), on_event=self.events.append, interactive=defer_slow, **settings)
        self.workspace, self.checking = self.coder.workspace, self.coder.checking

    async def play(self, *steps, expect_errors=False):
        self.coder.use_model(ScriptedModel(*steps, *["All tests pass."] * 10))
        self.events.clear()
        earlier = len(self.coder.conversation.messages)
        report = await self.coder.arun("Make the tests pass.")
        messages = self.coder.conversation.messages[earlier:]
        results = [m for m in messages if isinstance(m, ToolResult)]
        assert expect_errors or not [r.text for r in results if r.is_error]
        return Played(
            report.judgement,
            [m.text for m in messages if isinstance(m, UserMessage) and m.from_assay],
            results,
            [event for event in self.events if isinstance(event, CheckStarted)],
            report.stop,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.coder.close()


async def play(root, *steps, expect_errors=False, **options):
    with Session(root, **options) as session:
        return await session.play(*steps, expect_errors=expect_errors)
