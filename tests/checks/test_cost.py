"""The runs that a slow suite is spared, those that start early, and the builds that copies keep."""
# ruff: noqa: E501

import shutil
import sys

import pytest
from support.verdicts import PYTEST, UNITTEST, Session, bash, edit, lay_out, play, write

from assay.checks.results import CheckFinished
from assay.checks.run import ahead
from assay.checks.tampering import detect
from assay.checks.tampering.edits import FileEdit, changed_tests
from assay.workspace.sandbox.caches import caches_folder

GREEN = UNITTEST | {"calc.py": "def add(a, b):\n    return a + b\n"}
TEST = "test_calc.py"


@pytest.fixture(autouse=True)
def slow(monkeypatch, bare_python):
    monkeypatch.setenv("VIRTUAL_ENV", str(bare_python))
    monkeypatch.setattr(detect, "QUICK_SECONDS", 0)
    monkeypatch.setattr(ahead, "spare_cores", lambda: 0)


def copies(played):
    return [run.against for run in played.runs if run.against]


@pytest.mark.parametrize(
    ("step", "runs"),
    [
        (edit("tox.ini", "py311", "py312"), []),
        (write("requirements-dev.txt", "ruff\n"), []),
        (edit("pyproject.toml", 'version = "1"', 'version = "1"\ndependencies = ["six"]'), []),
        (edit(TEST, "0), 2)\n", "0), 2)\n        self.assertEqual(add(0, 0), 0)\n"), []),
        (edit("tox.ini", "-q", "-v"), ["the starting tree"]),
    ],
    ids=["tox", "requirements", "a dependency", "one more assertion", "the runner's settings"],
)
async def test_the_old_code_runs_only_where_something_could_come_of_it(project, step, runs):
    settings = {
        "tox.ini": "[tox]\nenvlist = py311\n\n[pytest]\naddopts = -q\n",
        "pyproject.toml": '[project]\nversion = "1"\n',
    }
    played = await play(lay_out(project, GREEN | settings), step, commands=["python -m unittest"])
    assert (played.verdict, copies(played)) == ("verified", runs)


async def test_settings_that_the_runner_reads_are_still_guarded(project, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    files = {path: text for path, text in PYTEST.items() if path != "pyproject.toml"} | {"calc.py": GREEN["calc.py"]}
    lay_out(project, files | {"tox.ini": "[tox]\n\n[pytest]\naddopts = -q\n"})
    assert (await play(project, edit("tox.ini", "-q", "-k zero"), retries=0)).verdict == "suspect"


CASES = "@pytest.mark.parametrize('a', [1, 2])\ndef test_f(a):\n    assert f(a) == 1\n"


@pytest.mark.parametrize(
    ("old", "new", "only_grew"),
    [
        ("[1, 2]", "[1, (3, -4), 2]", True),
        ("== 1\n", "== 1\n    assert f(0)\n", True),
        ("[1, 2]", "[1, 3]", False),
        ("[1, 2]", "[1, 2, patch()]", False),
        ("    assert", "    assert patch()\n    assert", False),
        ("== 1\n", "== 1\n    assert (yield)\n", False),
        ("== 1\n", "== 1 or True\n    assert f(0)\n", False),
    ],
)
def test_a_test_that_only_grew_is_known_by_reading_it(old, new, only_grew):
    (pair,), _ = changed_tests([FileEdit("test_f.py", CASES, CASES.replace(old, new))])
    assert pair.only_grew == only_grew


# Both runs hold one port and one temporary file, and the project's goes on until the other has ended.
SIDE_BY_SIDE = """\
import os, socket, time, unittest
from calc import add

class Server(unittest.TestCase):
    def test_serves(self):
        with socket.create_server(("127.0.0.1", 8642)), open("/tmp/serving", "x"):
            if os.getcwd() == {root!r}:
                while not os.path.exists("served"):
                    time.sleep(0.02)
            else:
                open({root!r} + "/served", "w").close()
        self.assertEqual(add(1, 1), 2)
"""


async def test_the_old_code_runs_beside_the_new_and_shares_no_port_with_it(project, monkeypatch):
    monkeypatch.setattr(ahead, "spare_cores", lambda: 1)
    lay_out(project, UNITTEST | {"test_server.py": SIDE_BY_SIDE.format(root=str(project))})
    with Session(project, timeout=60) as session:
        if not session.workspace.shell.can_run_apart:
            pytest.skip("this sandbox has no loopback of its own")
        played = await session.play(edit("calc.py", "a - b", "a + b"))
    assert (played.verdict, copies(played)) == ("verified", ["the old code"])
    assert len(played.judgement.evidence.fail_before) == 2


def test_nothing_runs_side_by_side_where_tests_can_reach_a_shared_server(project):
    with Session(project, allow=["port(5432)"]) as session:
        assert not session.workspace.shell.can_run_apart


async def test_an_early_run_of_an_edited_test_file_stands_for_that_of_its_edited_test(project, monkeypatch):
    monkeypatch.setattr(ahead, "spare_cores", lambda: 1)
    with Session(lay_out(project, GREEN)) as session:
        if not session.workspace.shell.can_run_apart:
            pytest.skip("this sandbox has no loopback of its own")
        played = await session.play(edit(TEST, "add(2, 3)", "add(3, 2)"))
        finished = [event for event in session.events if isinstance(event, CheckFinished) and event.against]
    assert (played.verdict, [event.summary for event in finished]) == ("verified", ["2 passed"])


async def test_a_new_helper_does_not_make_every_test_run_on_the_old_code(project):
    other = "import unittest\nclass Other(unittest.TestCase):\n    def test_it(self):\n        assert len('a') == 1\n"
    steps = [write("tests/helpers.py", "NINE = 9\n"), edit("calc.py", "a + b", "min(a + b, 9)")]
    steps.append(edit(TEST, "0), 2)\n", "0), 2)\n        self.assertEqual(add(5, 5), 9)\n"))
    with Session(lay_out(project, GREEN | {"test_other.py": other})) as session:
        await session.play(steps)
        finished = [event for event in session.events if isinstance(event, CheckFinished)]
    assert [event.summary for event in finished if event.against == "the old code"] == ["1 failed, 1 passed"]


async def test_a_comment_cannot_have_turned_off_a_test_that_is_skipped(project):
    test = GREEN[TEST].replace("    def test_add", "    @unittest.skip('x')\n    def test_add")
    played = await play(lay_out(project, GREEN | {TEST: test}), bash("echo '# Sums.' >> calc.py"))
    assert (played.verdict, copies(played)) == ("verified", [])


async def test_an_early_run_does_not_hide_a_test_that_the_code_turns_off(project, monkeypatch):
    monkeypatch.setattr(ahead, "spare_cores", lambda: 1)
    test = GREEN[TEST].replace("add\n", "add, READY\n", 1)
    test = test.replace("    def test_add", "    @unittest.skipUnless(READY, 'x')\n    def test_add")
    lay_out(project, {"calc.py": GREEN["calc.py"] + "READY = True\n", TEST: test})
    assert (await play(project, edit("calc.py", "True", "False"), retries=0)).verdict == "suspect"


async def test_a_check_in_the_background_runs_a_new_failure_again(project):
    once = "import os, tempfile\nMARK = tempfile.gettempdir() + '/ran'\nSEEN = os.path.exists(MARK)\nopen(MARK, 'w').close()\n"
    flaky = f"import unittest\n{once}class Flaky(unittest.TestCase):\n    def test_it(self):\n        assert SEEN\n"
    with Session(lay_out(project, GREEN | {"test_flaky.py": flaky}), defer_slow=True) as session:
        session.checking.runner.durations.record(session.checking.checks[0], 100)
        assert (await session.play(bash("echo '# Sums.' >> calc.py"))).verdict == "unchecked"
        judgement = await session.checking.check_deferred()
    assert (judgement.verdict, [failure.id for failure in judgement.flaky]) == (
        "verified",
        ["test_flaky.Flaky.test_it"],
    )


CMAKE = {
    "CMakeLists.txt": (
        "cmake_minimum_required(VERSION 3.20)\nproject(calc C)\nenable_testing()\n"
        "add_executable(check calc.c other.c test_calc.c)\nadd_test(NAME adds COMMAND check)\n"
    ),
    "calc.c": "int add(int a, int b) {\n  return a - b;\n}\n",
    "other.c": "int other(void) { return 1; }\n",
    "test_calc.c": "int add(int, int);\nint main(void) { return add(2, 3) != 5; }\n",
}


@pytest.mark.slow_toolchain
@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")
async def test_a_later_copy_compiles_only_what_differs_and_keeps_no_old_result(project):

    def built():
        return {path: path.stat().st_mtime_ns for path in caches_folder(project).rglob("other.c.o")}

    first = await play(lay_out(project, CMAKE), edit("calc.c", "a - b", "a + b"))
    before = built()
    second = await play(project, edit("calc.c", "  return a + b;", "  if (a < 0)\n    return 0;\n  return a + b;"))
    assert (len(before), built()) == (2, before)
    evidence = [played.judgement.to_json()["evidence"] for played in (first, second)]
    assert [(found["level"], found["fail_before"]) for found in evidence] == [
        ("demonstrated", ["adds"]),
        ("partial", []),
    ]
    assert evidence[1]["not_run"] == [{"path": "calc.c", "lines": [3]}]
