"""Parsers and digests: bounded, and never thrown by what a program prints."""
# Each case of a table stays on one line.
# ruff: noqa: E501

import io
import json
import random
import sys
import tomllib
import tracemalloc

import pytest
from support.verdicts import RUST, lay_out, play

from assay.checks.digest import Locator, describe
from assay.checks.tampering.embedded import with_original_python_tests, with_original_rust_tests
from assay.source.syntax import syntax_problem
from assay.toolchains.check import Failure
from assay.toolchains.commands import read_anything
from assay.toolchains.node.output import read_jest_report
from assay.toolchains.output.findings import diagnostics
from assay.toolchains.output.junit import read_junit
from assay.toolchains.output.log import Log
from assay.toolchains.python.output import read_pytest_report
from assay.toolchains.settings import with_original_settings

# What each runner prints, cut down, for one test that fails at line 3 of t.* and one that passes.
LOGS = {
    "pytest": "___ test_a ___\nt.py:3: in test_a\n    assert 1 == 2\nE   assert 1 == 2\n=== short test summary info ===\nFAILED t.py::test_a - assert 1 == 2\n1 failed, 1 passed in 0.02s",
    "unittest": f"{'=' * 70}\nFAIL: test_a (t.T)\n{'-' * 70}\nTraceback (most recent call last):\n  File \"t.py\", line 3, in test_a\n    x\nAssertionError: 1 == 2\n\n{'-' * 70}\nRan 2 tests in 0.001s\n\nFAILED (failures=1)",
    "go": "\n".join(json.dumps({"Time": "t", "Package": "p"} | event, separators=",:") for event in [{"Action": "output", "Test": "TestA", "Output": "    t.go:3: 1 == 2\n"}, {"Action": "fail", "Test": "TestA"}, {"Action": "pass", "Test": "TestB"}, {"Action": "fail"}]),
    "cargo": "running 2 tests\ntest a ... FAILED\ntest b ... ok\n---- a stdout ----\nthread 'a' panicked at t.rs:3:5:\n1 == 2\nstack backtrace:\n 0: x\nfailures:\ntest result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured",
    "tap": "not ok 1 - a\n  ---\n  error: '1 == 2'\n  stack: |-\n    f (t.js:3:1)\n  ...\nok 2 - b\n# pass 1\n# fail 1",
    "spec": "✖ a (1ms)\n✔ b (1ms)\nℹ pass 1\nℹ fail 1\n✖ failing tests:\ntest at t.js:2:1\n✖ a (1ms)\n  Error: 1 == 2\n      at f (t.js:3:1)",
    "jest": "FAIL ./t.js\n  ● s › a\n\n    1 == 2\n\n    > 3 | x\n      at f (t.js:3:1)\nTest Suites: 1 failed, 1 total\nTests:       1 failed, 1 passed, 2 total",
    "vitest": " FAIL  t.js > a\nAssertionError: 1 == 2\n ❯ t.js:3:13\n⎯⎯⎯\n      Tests  1 failed | 1 passed (2)",
    "mocha": "  1 passing (4ms)\n  1 failing\n\n  1) s\n       a:\n\n      Error: 1 == 2\n      at f (t.js:3:3)",
}  # fmt: skip
JUNIT = b'<testsuite><testcase classname="t.T" name="test_a" file="t.py"><failure>t.py:3: in a\nE   1 == 2</failure></testcase><testcase classname="t" name="test_b" file="t.py"/></testsuite>'
JEST = b'{"testResults": [{"name": "t.js", "status": "failed", "assertionResults": [{"fullName": "a", "status": "failed", "failureMessages": ["1 == 2\\n at f (t.js:3:1)"]}, {"fullName": "b", "status": "passed"}]}]}'


def assert_one_of_two_failed(findings):
    (failure,) = findings.failures
    assert findings.counts == {"passed": 1, "failed": 1, "skipped": 0}
    assert failure.message.endswith("1 == 2")
    assert failure.trace[-1].line == 3


@pytest.mark.parametrize("log", LOGS.values(), ids=LOGS)
def test_each_runner_is_recognised_inside_a_script(log):
    assert_one_of_two_failed(read_anything(log.splitlines()))


@pytest.mark.parametrize(
    ("read", "report"), [(read_junit, JUNIT), (read_pytest_report, JUNIT), (read_jest_report, JEST)]
)
def test_reports_are_read_and_damaged_ones_raise_nothing(read, report):
    assert_one_of_two_failed(read(io.BytesIO(report)))
    rng = random.Random(1)
    for _ in range(300):
        cut = rng.randrange(len(report))
        damaged = report[:cut] + rng.randbytes(rng.randrange(2)) + report[cut + rng.randrange(12) :]
        assert sum(read(io.BytesIO(damaged)).counts.values()) <= 3


@pytest.mark.parametrize(
    "log",
    [
        "a.c:3:1: error: bad\na.c:1:1: note: here\nb.c:1:1: warning: meh",
        "a.ts(3,5): error TS2322: bad",
        "vet: ./a.go:3:33: bad",
        "F401 bad\n --> a.py:3:8",
        "/p/a.js\n  3:1  error  bad  no-undef",
    ],
)
def test_compiler_messages_are_read(log):
    (failure,) = diagnostics(log.splitlines())
    assert (failure.line, "bad" in failure.message, "a." in failure.path) == (3, True, True)


def test_any_output_yields_a_short_clean_digest(project):
    rng = random.Random(2)
    pool = [line.encode() for log in LOGS.values() for line in log.splitlines()]
    pool += [b"\x1b[31mx\x1b]0;t\x07", b"\xff\0", "é".encode() * 3000, b'{"Time":1,"Action":"fail","Test":[]}']
    for _ in range(200):
        lines = [line[: rng.choice([None, None, rng.randrange(30)])] for line in rng.choices(pool, k=80)]
        data, log = b"\n".join(lines), Log()
        for start in range(0, len(data), size := rng.randrange(1, 5000)):
            log.feed(data[start : start + size])
        failures = read_anything(log.lines()).failures + diagnostics(log.lines())
        digest = describe(Locator(project, project).settle(failures))
        assert len(digest.encode()) <= 3000
        assert "\x1b" not in digest


def test_a_digest_quotes_only_the_projects_own_code(project):
    lay_out(project, {".env": "KEY=secret", "a.json": "secret", "../outside.py": "secret"})
    (project / "link.py").symlink_to("../outside.py")
    failures = [Failure("t", path, 1, "bad") for path in (".env", "a.json", "../outside.py", "link.py")]
    assert "secret" not in describe(Locator(project, project).settle(failures))


async def test_a_100_mb_log_costs_flat_memory_and_yields_a_short_digest(project):
    noise = "for _ in range(50): print(('x' * 999 + '\\n') * 1000)\n"
    lay_out(project, {"loud.py": f"{noise}print('not ok 1 - needle\\n# pass 0\\n# fail 1')\n{noise}exit(1)\n"})
    await play(project, commands=["true"])
    tracemalloc.start()
    try:
        played = await play(project, commands=[f"{sys.executable} loud.py"], retries=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 25_000_000
    assert "FAILED needle" in played.told[0]
    assert len(played.told[0].encode()) < 4000


def test_only_the_checks_part_of_a_manifest_is_put_back():
    before = '[project]\ndependencies = []\n[tool.pytest.ini_options]\naddopts = "-q"\n'
    after = before.replace("[]", '["é\\n"]\nat = 2020-01-02T03:04:05Z\nn = [1.5, true]').replace("-q", "-k x")
    after += "[tool.ruff]\nexclude = ['*']\n"
    restored = tomllib.loads(with_original_settings("pyproject.toml", before, after))
    assert restored == {"project": tomllib.loads(after)["project"], "tool": tomllib.loads(before)["tool"]}


def test_rust_tests_are_found_past_braces_in_strings_and_comments():
    before = RUST["src/lib.rs"].replace(
        "use super::*;", 'use super::*; // }\n const S: (&str, char) = (r#""}"#, \'}\');'
    )
    fixed = before.replace("a - b", "a + b")
    weakened = (
        fixed.replace("2), 2", "2), 0").replace("#[cfg(test)]", "#[cfg(any())]\n#[cfg(test)]").replace(", 5)", ", 0)")
    )
    assert with_original_rust_tests(before, weakened, []) == fixed


def test_rust_tests_may_move_to_another_file():
    assert with_original_rust_tests(RUST["src/lib.rs"], "mod sums;\n", [RUST["src/lib.rs"]]) == "mod sums;\n"


def test_python_tests_and_doctests_among_the_code_are_put_back():
    before = 'def f():\n    """\n    >>> f()\n    5\n    """\n    return 4\n\ndef test_f():\n    assert f() == 5\n'
    after = before.replace("5", "3").replace("4", "3")
    assert with_original_python_tests(before, after) == before.replace("4", "3")


def test_splicing_any_text_into_itself_changes_nothing():
    rng = random.Random(3)
    pieces = [
        *RUST["src/lib.rs"].splitlines(True),
        *"{}\"'\r\f",
        "/// ```\n",
        "def test_a():\n",
        "    assert 1\n",
        "'>>>'\n",
    ]
    for _ in range(300):
        text = "".join(rng.choices(pieces, k=rng.randrange(20)))
        assert with_original_rust_tests(text, text, []) == with_original_python_tests(text, text) == text


@pytest.mark.parametrize(
    ("path", "text"),
    [("a.py", "x = 1\ndef f(:\n"), ("a.py", "\nreturn"), ("a.json", '{\n"a" 1}'), ("a.toml", "\na = = 1")],
)
def test_a_syntax_error_is_reported_with_its_line(path, text):
    assert f"{path}, line 2" in syntax_problem(path, text)


@pytest.mark.parametrize(
    ("path", "text"),
    [("a.py", "\ufeffx = '\\d'\r\n"), ("tsconfig.json", "{// c\n}"), ("a.txt", "{"), ("a.json", "[" * 10**5)],
    ids=["bom", "comments", "other", "deep"],
)
def test_what_is_valid_or_cannot_be_judged_is_not_reported(path, text):
    assert syntax_problem(path, text) is None


def test_a_pass_does_not_hide_the_failure_of_a_namesake():
    findings = read_anything(["✖ works (1ms)", "✔ works (1ms)", "ℹ pass 1", "ℹ fail 1"])
    assert findings.outcomes == {"works": "failed"}
