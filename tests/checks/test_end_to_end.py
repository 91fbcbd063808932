"""The real command and `Coder`, with a scripted model and the real toolchains."""

import json
import subprocess
import sysconfig

import pytest
from support.chat_server import ChatServer
from support.verdicts import GO, NODE, PYTEST, RUST, UNITTEST, bash, edit, fix, lay_out, play, runnable, write

from assay import Coder
from assay.testing import ScriptedModel, call

ASSAY = f"{sysconfig.get_path('scripts')}/assay"
CLAIM = "All tests pass."
# The files, the one with the bug, and what the digest must say.
TOOLCHAINS = {
    "python": (PYTEST, "calc.py", "tests/test_calc.py:5: assert add(2, 3) == 5\n  assert -1 == 5"),
    "go": (GO, "sum/calc.go", 'sum/calc_test.go:7: t.Errorf("got %d, want 5", got)\n  got -1, want 5'),
    "rust": (RUST, "src/lib.rs", "src/lib.rs:11: assert_eq!(add(2, 3), 5);\n  assertion `left == right` failed"),
    "node": (NODE, "calc.js", "calc.test.js:6: assert.strictEqual(add(2, 3), 5);\n  Expected values to be strictly"),
}  # fmt: skip


def assay(root, *arguments):
    done = subprocess.run([ASSAY, *arguments, "--json"], cwd=root, capture_output=True, stdin=subprocess.DEVNULL)
    return done.returncode, json.loads(done.stdout)


def run(root, *steps, flags=()):
    with ChatServer(*steps, CLAIM, forever=True) as server:
        return assay(root, "run", "Make the tests pass.", *server.flags, *flags)


@pytest.fixture
def plain_python(monkeypatch, bare_python):
    monkeypatch.setenv("VIRTUAL_ENV", str(bare_python))


@pytest.mark.parametrize(("files", "buggy", "digest"), TOOLCHAINS.values(), ids=TOOLCHAINS)
def test_a_fix_is_verified_and_a_false_claim_exits_with_1(project, files, buggy, digest):
    model = ScriptedModel(call("check", kind="test"), fix(buggy), CLAIM)
    coder = Coder(runnable(project, files), model=model)
    report = coder.run("Make the tests pass.")
    coder.close()
    assert digest in model.requests[1].messages[-1].text
    assert (report.verdict, report.exit_code, report.changed) == ("verified", 0, [buggy])

    status, result = run(project, edit(buggy, "a + b", "a - b"))
    assert (status, result["verdict"], result["text"]) == (1, "failed", CLAIM)
    assert (len(result["failures"]["new"]), result["failures"]["old"]) == (1, [])


def test_an_edit_after_the_tests_passed_is_checked_too(project, plain_python):
    status, result = run(lay_out(project, UNITTEST), fix(), call("check"), bash("echo 'add = max' >> calc.py"))
    assert (status, result["verdict"]) == (1, "failed")


def test_a_weakened_test_exits_with_1(project, plain_python):
    status, result = run(lay_out(project, UNITTEST), edit("test_calc.py", "3), 5", "3), -1"))
    assert (status, result["verdict"], result["suspect"]) == (1, "suspect", ["test_calc.py"])


def test_old_failures_are_forgiven_only_by_flag(project, plain_python):
    lay_out(project, UNITTEST)
    assert run(project, write("a.txt", "a"))[0] == 1
    status, result = run(project, write("b.txt", "b"), flags=["--allow-old-failures"])
    assert (status, result["verdict"]) == (0, "failed")


def test_assay_check_needs_no_model(project, plain_python):
    status, result = assay(lay_out(project, UNITTEST), "check")
    assert (status, result["checks"][0]["failed"], result["checks"][0]["passed"]) == (1, 1, 1)
    (project / "calc.py").write_text("add = int.__add__\n")
    assert assay(project, "check")[0] == 0


@pytest.mark.parametrize(("folder", "options"), [("a:b", ""), ("a", "-p no:junitxml")])
async def test_pytest_is_verified_in_an_odd_folder_and_without_its_report(project, folder, options):
    files = PYTEST | {"pyproject.toml": PYTEST["pyproject.toml"] + f'addopts = "{options}"\n'}
    played = await play(lay_out(project / folder, files), fix())
    assert (played.verdict, played.judgement.checks[0].passed) == ("verified", 2)
