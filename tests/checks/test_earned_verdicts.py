"""No pass that the checks did not earn, and no failure that the project does not have."""

import json
import subprocess
import sys

import pytest
from support.verdicts import UNITTEST, Session, bash, edit, lay_out, play, write

from assay.checks.results import CheckFinished
from assay.checks.run.durations import Durations
from assay.checks.run.reach import reached_tests
from assay.testing import call

GREEN = UNITTEST | {"calc.py": "def add(a, b):\n    return a + b\n"}
COMMENT = bash("echo '# Sums.' >> calc.py")
BREAK = edit("calc.py", "a + b", "a - b")
ADD = "test_calc.Add.test_add"


@pytest.fixture(autouse=True)
def plain_python(monkeypatch, bare_python):
    monkeypatch.setenv("VIRTUAL_ENV", str(bare_python))


async def test_a_source_file_that_no_check_covers_is_unchecked(project):
    played = await play(
        lay_out(project, GREEN | {"tool/Main.java": "class Main {}\n"}), bash("echo not java >> tool/Main.java")
    )
    assert played.verdict == "unchecked"
    assert "tool/Main.java" in played.judgement.note


@pytest.mark.parametrize(("files", "verdict"), [(UNITTEST, "failed"), (GREEN, "verified")])
async def test_a_project_that_the_turn_makes_is_checked_at_its_end(project, files, verdict):
    with Session(project, retries=1) as session:
        played = await session.play([write(*file) for file in files.items()])
        assert (played.verdict, (await session.coder.acheck()).verdict) == (verdict, verdict)
    assert len(played.told) == (verdict == "failed")


async def test_a_new_projects_commands_need_approval_where_there_is_no_sandbox(project):
    asked = []
    with Session(project, approve=lambda approval: asked.append(approval.command) and False) as session:
        session.workspace.shell.sandbox, session.coder.policy.ask_for_commands = False, True
        played = await session.play(write("Makefile", "test:\n\ttouch ran\n"))
    assert (played.verdict, asked, (project / "ran").exists()) == ("unchecked", ["make test"], False)


async def test_a_detected_linter_that_is_not_installed_is_a_note(project, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    played = await play(lay_out(project, GREEN | {"setup.cfg": "[mypy]\n"}), COMMENT)
    assert (played.verdict, played.told) == ("verified", [])
    assert "mypy" in played.judgement.note


async def test_the_reason_for_a_verdict_comes_before_the_note_on_a_skipped_linter(project, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    with Session(lay_out(project, GREEN | {"setup.cfg": "[mypy]\n"})) as session:
        played = await session.play(write("Main.java", "not java"))
    assert played.judgement.note.startswith("No check builds or runs Main.java.")
    skipped = [event.summary for event in session.events if isinstance(event, CheckFinished) and event.is_skipped]
    assert skipped == ["not installed"]


async def test_a_failure_that_comes_and_goes_is_flaky_and_nobody_is_blamed(project):
    once = (
        "\n    def test_once(self):\n        import os\n        mark = os.environ['TMPDIR'] + '/ran'\n"
        "        if 'Sums' in open('calc.py').read() and not os.path.exists(mark):\n"
        "            os.mkdir(mark)\n            self.fail()\n"
    )
    played = await play(lay_out(project, GREEN | {"test_calc.py": GREEN["test_calc.py"] + once}), COMMENT)
    assert (played.verdict, played.told) == ("verified", [])
    assert [failure["id"] for failure in played.judgement.to_json()["flaky"]] == ["test_calc.Add.test_once"]


def test_assay_check_with_no_known_check_says_unchecked(project):
    done = subprocess.run([sys.executable, "-m", "assay", "check", "--json"], cwd=project, capture_output=True)
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (2, "unchecked")


FAR = {
    "total.py": "from calc import add\n",
    "test_far.py": "import unittest, total\nclass Far(unittest.TestCase):\n    def test_big(self):\n        self.assertEqual(total.add(9, 9), 18)\n",  # noqa: E501
}


async def test_of_a_slow_suite_the_nearest_tests_run_at_once_and_the_rest_in_the_background(project):
    with Session(lay_out(project, GREEN | FAR), defer_slow=True, retries=0) as session:
        Durations(project).record(session.checking.checks[0], 31)
        near = await session.play(BREAK)
        assert (near.verdict, [failure.id for failure in near.judgement.new]) == ("failed", [ADD])
        far = await session.play(edit("calc.py", "a - b", "min(a + b, 9)"))
        assert far.verdict == "unchecked"
        assert "Only the 2 tests nearest" in far.judgement.note
        shown = []
        session.coder.check_in_background(shown.append)
        (project / "calc.py").write_text("the user goes on editing")
        await session.coder.wait_for_background()
    assert (shown[0].verdict, [failure.id for failure in shown[0].new]) == ("failed", ["test_far.Far.test_big"])


def test_reach_follows_imports_only_as_far_as_the_first_tests():
    files = {
        "app/tax.py": b"",
        "app/cart.py": b"from app.tax import rate\n",
        "tests/test_cart.py": b"from app import cart\n",
        "tests/test_other.py": b"import os  \ntax = 1\n",
        "sum/calc.go": b"",
        "sum/calc_test.go": b"",
    }
    assert reached_tests(["app/tax.py"], files, files.get) == ["tests/test_cart.py"]
    assert reached_tests(["sum/calc.go", "tests/test_other.py"], files, files.get) == [
        "tests/test_other.py",
        "sum/calc_test.go",
    ]


BUILT = {"build": ["cp answer.txt build/out"], "test": ["grep -qx 42 build/out"]}


@pytest.mark.parametrize(
    "steps",
    [
        [call("check"), write("answer.txt", "43\n"), call("check", kind="test")],
        [
            *(write("answer.txt", "43\n"), call("check", kind="build")),
            *(write("answer.txt", "42\n"), call("check", kind="build")),
            write("answer.txt", "43\n"),
        ],
    ],
    ids=["tests alone", "an earlier tree again"],
)
async def test_tests_never_run_on_the_build_of_other_sources(project, steps):
    lay_out(project, {"answer.txt": "42\n", ".gitignore": "build\n", "build/out": ""})
    assert (await play(project, call("read_file", path="answer.txt"), *steps, configured=BUILT)).verdict == "failed"


async def test_a_target_that_names_no_test_is_not_flaky(project):
    played = await play(lay_out(project, GREEN), COMMENT, call("check", target="no_such_test"), expect_errors=True)
    assert (played.verdict, played.judgement.flaky) == ("verified", ())
