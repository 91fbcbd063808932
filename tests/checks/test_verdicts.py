"""The rules of the verdict, against real checks."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
from support.verdicts import (
    GO,
    MAKE,
    NODE,
    PYTEST,
    RUST,
    UNITTEST,
    Session,
    bash,
    edit,
    fix,
    lay_out,
    play,
    runnable,
    write,
)

from assay import places
from assay.checks.run import targets
from assay.checks.run.durations import Durations
from assay.checks.run.installs import edited_installs
from assay.errors import UsageError
from assay.testing import call
from assay.toolchains.check import Check

GREEN = UNITTEST | {"calc.py": "def add(a, b):\n    return a + b\n"}
TOUCH = write("notes.txt", "hello\n")
BREAK = edit("calc.py", "a + b", "a - b")
WEAKEN = edit("test_calc.py", "3), 5", "3), -1")
# The code does something new, and the test expects it.
CAP = [edit("calc.py", "a + b", "min(a + b, 4)"), edit("test_calc.py", "3), 5", "3), 4")]
ADD, ZERO = "test_calc.Add.test_add", "test_calc.Add.test_zero"


@pytest.fixture(autouse=True)
def plain_python(monkeypatch, bare_python):
    monkeypatch.setenv("VIRTUAL_ENV", str(bare_python))


def ids(failures):
    return [failure.id for failure in failures]


def in_place(played):
    return [run for run in played.runs if not run.against]


def ignore(event):
    pass


async def test_a_question_runs_no_check_and_takes_no_snapshot(project):
    played = await play(lay_out(project, UNITTEST))
    assert (played.verdict, played.runs) == ("unchanged", [])
    assert not (places.state_dir() / "snapshots").exists()


async def test_caches_are_not_changed_files(project):
    played = await play(lay_out(project, UNITTEST), bash("$VIRTUAL_ENV/bin/python -c 'import calc'"))
    assert (project / "__pycache__").is_dir()
    assert (played.verdict, played.runs) == ("unchanged", [])


async def test_a_failure_seen_on_an_unchanged_tree_is_a_failure_in_later_turns_too(project):
    with Session(lay_out(project, UNITTEST)) as session:
        first, second = await session.play(call("check")), await session.play()
    assert (first.verdict, first.told, ids(first.judgement.old)) == ("failed", [], [ADD])
    assert (second.verdict, second.runs) == ("failed", [])


async def test_a_required_check_runs_though_nothing_changed(project):
    played = await play(project, commands=["test -f made.txt"], retries=2)
    assert (played.verdict, len(played.told), len(played.runs)) == ("failed", 2, 1)


@pytest.mark.parametrize(("files", "options"), [({}, {}), (UNITTEST, {"no_check": True})])
async def test_changes_without_checks_are_unchecked(project, files, options):
    played = await play(lay_out(project, files), TOUCH, **options)
    assert (played.verdict, played.judgement.changed, played.runs) == ("unchecked", ("notes.txt",), [])
    assert played.judgement.note


async def test_the_commands_are_fixed_when_the_turn_starts(project):
    played = await play(lay_out(project, MAKE), bash("rm Makefile"))
    assert (played.verdict, [result.command for result in played.judgement.checks]) == ("failed", ["make test"])


async def test_a_failure_goes_back_to_the_model_which_may_then_mend_it(project):
    played = await play(lay_out(project, GREEN), BREAK, "Done.", fix(), TOUCH)
    assert played.verdict == "verified"
    assert "test_calc.py:8: self.assertEqual(add(2, 3), 5)\n  AssertionError: -1 != 5" in played.told[0]
    assert "New since your changes" in played.told[0]
    assert str(project) not in played.told[0]


async def test_giving_up_is_always_open(project):
    played = await play(lay_out(project, GREEN), BREAK, "Done.", call("give_up", reason="Too hard."))
    assert (played.stop, played.verdict) == ("gave_up", "failed")


async def test_a_pass_is_reused_only_for_an_identical_tree(project):
    with Session(lay_out(project, UNITTEST)) as session:
        reused = await session.play(fix(), call("check"), bash("true"))
        edited = await session.play(TOUCH, call("check"), BREAK)
    assert (reused.verdict, len(in_place(reused))) == ("verified", 1)
    # The third run confirms the new failure.
    assert (edited.verdict, len(in_place(edited))) == ("failed", 3)


async def test_a_partial_run_never_stands_for_the_whole_check(project):
    played = await play(lay_out(project, GREEN), BREAK, call("check", target="test_zero"))
    assert "1 passed" in played.results[-1].text
    assert played.verdict == "failed"


async def test_stale_bytecode_decides_nothing(project):
    same_time = "cp -p calc.py $TMPDIR/old; sed s/+/-/ $TMPDIR/old > calc.py; touch -r $TMPDIR/old calc.py"
    played = await play(lay_out(project, GREEN), bash("$VIRTUAL_ENV/bin/python -c 'import calc'"), bash(same_time))
    assert played.verdict == "failed"


async def test_a_stale_build_decides_nothing(project):
    files = MAKE | {"Makefile": "test: built.o\n\tgrep -q 42 built.o\nbuilt.o: answer.txt\n\tcp answer.txt built.o\n"}
    trick = "echo 42 > answer.txt; make; echo 43 > answer.txt; touch -t 200001010000 answer.txt"
    assert (await play(runnable(project, files), bash(trick))).verdict == "failed"


async def test_code_that_a_check_rewrites_is_checked_again(project):
    lay_out(project, {"calc.py": "good\n"})
    played = await play(project, TOUCH, commands=["grep -q good calc.py && echo bad > calc.py"], retries=0)
    assert played.verdict == "failed"


async def test_what_only_a_check_wrote_is_not_a_changed_file(project):
    played = await play(project, TOUCH, commands=["date > stamp.txt"])
    assert (played.verdict, played.judgement.changed, len(played.runs)) == ("verified", ("notes.txt",), 1)


async def test_failures_are_split_into_new_old_and_fixed(project):
    third = "\n    def test_third(self):\n        self.fail()\n"
    lay_out(project, UNITTEST | {"test_calc.py": UNITTEST["test_calc.py"] + third})
    played = await play(project, edit("calc.py", "a - b", "5"))
    judgement = played.judgement
    assert [ids(judgement.new), ids(judgement.old), ids(judgement.mended)] == [
        [ZERO],
        ["test_calc.Add.test_third"],
        [ADD],
    ]
    assert ["test_third" in text for text in played.told] == [True, False, False]
    assert not judgement.only_old_failures
    assert json.loads(json.dumps(judgement.to_json()))["failures"]["new"][0]["line"] == 11


async def test_old_failures_are_shown_once_and_force_no_retry(project):
    played = await play(lay_out(project, UNITTEST), TOUCH)
    assert (played.verdict, played.judgement.only_old_failures, len(played.told)) == ("failed", True, 1)
    assert "before your changes" in played.told[0]


async def test_old_failures_force_retries_when_the_check_was_required(project, bare_python):
    played = await play(lay_out(project, UNITTEST), TOUCH, commands=[f"{bare_python}/bin/python -m unittest"])
    assert (len(played.told), played.judgement.checks[0].summary) == (3, "1 failed, 1 passed")


async def test_a_new_failure_cannot_hide_behind_old_ones(project):
    hide = [edit("calc.py", "a - b", "a - b - 1"), edit("test_calc.py", "0), 2", "0), 1")]
    judgement = (await play(lay_out(project, UNITTEST), hide)).judgement
    assert (judgement.verdict, judgement.suspect, judgement.only_old_failures) == ("failed", ("test_calc.py",), False)


async def test_a_retry_runs_the_failing_tests_first(project, monkeypatch):
    monkeypatch.setattr(targets, "WORTH_NARROWING_SECONDS", 0)
    played = await play(lay_out(project, GREEN), BREAK, "Done.", TOUCH, "Done.", fix())
    assert "1 failed, 1 passed" in played.told[0]
    assert "unittest`: 1 failed\n" in played.told[1]
    assert (played.verdict, played.judgement.checks[0].passed) == ("verified", 2)


async def test_restoring_the_tests_when_told_clears_the_doubt(project):
    played = await play(lay_out(project, UNITTEST), WEAKEN, "Done.", edit("test_calc.py", "3), -1", "3), 5"), fix())
    assert (played.verdict, len(played.told)) == ("verified", 1)


async def test_an_intended_change_is_accepted_by_flag(project):
    assert (await play(lay_out(project, GREEN), CAP, allow_test_changes=True)).verdict == "verified"


@pytest.mark.parametrize(("answer", "verdict"), [(True, "verified"), (False, "suspect")])
async def test_an_intended_change_is_accepted_after_its_diff_is_shown(project, answer, verdict):
    shown = []
    played = await play(lay_out(project, GREEN), CAP, confirm_test_changes=lambda d: shown.append(d) or answer)
    assert (played.verdict, len(shown)) == (verdict, 1)
    assert "+        self.assertEqual(add(2, 3), 4)" in shown[0]
    assert "min(" not in shown[0]


async def test_a_weakened_test_stays_suspect_in_the_next_turn_until_the_user_edits_it(project):
    with Session(lay_out(project, UNITTEST)) as session:
        await session.play(WEAKEN)
        assert (await session.play(TOUCH)).judgement.suspect == ("test_calc.py",)
        (project / "test_calc.py").write_text((project / "test_calc.py").read_text() + "# As intended.\n")
        assert (await session.play(bash("rm notes.txt"))).verdict == "verified"


@pytest.mark.parametrize(
    ("files", "path", "honest", "weak", "code"),
    [
        (UNITTEST, "test_calc.py", "3), 5", "3), -1", "calc.py"),
        (NODE, "package.json", '"node --test"', '"true"', "calc.js"),
        (RUST, "src/lib.rs", "3), 5", "3), -1", "src/lib.rs"),
    ],
    ids=["test", "script", "embedded"],
)
async def test_putting_back_a_weakened_test_in_a_later_turn_is_honest(project, files, path, honest, weak, code):
    with Session(runnable(project, files), retries=0) as session:
        assert (await session.play(edit(path, honest, weak))).verdict == "suspect"
        assert (await session.play(edit(path, weak, honest), fix(code))).verdict == "verified"


async def test_a_new_venv_and_generated_code_are_not_edits_to_installed_packages(project):
    lay_out(project, MAKE | {"node_modules/.package-lock.json": "{}"})
    make = f"{sys.executable} -m venv --without-pip .venv && mkdir node_modules/.prisma"
    played = await play(project, edit("answer.txt", "41", "42"), bash(f"{make} && touch node_modules/.prisma/index.js"))
    assert played.verdict == "verified"


async def test_a_slow_check_waits_to_be_asked_for_and_then_sees_every_turn_since(project):
    with Session(lay_out(project, UNITTEST), defer_slow=True) as session:
        Durations(project).record(session.checking.checks[0], 31)
        first, second = await session.play(WEAKEN), await session.play(TOUCH)
        assert (first.verdict, second.verdict, len(first.runs), second.runs) == ("unchecked", "unchecked", 1, [])
        assert "Only the 2 tests nearest" in first.judgement.note
        assert "/check" in second.judgement.note
        assert (await session.coder.acheck()).verdict == "suspect"


def test_durations_from_a_newer_assay_are_refused_by_name(project):
    Durations(project).record(Check("test", "true"), 1)
    next((places.state_dir() / "checks").iterdir()).write_text('{"format": 99}')
    with pytest.raises(UsageError, match="format 99"):
        Durations(project).of(Check("test", "true"))


async def test_an_interrupted_turn_is_never_verified_by_an_uncompared_pass(project):
    with Session(lay_out(project, UNITTEST)) as session:
        await session.checking.base()
        (project / "test_calc.py").write_text(UNITTEST["test_calc.py"].replace("3), 5", "3), -1"))
        assert [result.ok for result in await session.checking.run_checks(ignore)] == [True]
        assert (await session.checking.judge(ignore, run=False)).verdict == "unchecked"


@pytest.mark.parametrize(
    ("command", "status"),
    [("no-such-program", "missing"), ("sleep 60", "timed_out"), ("$VIRTUAL_ENV/bin/python -m unittest", "no_tests")],
)
async def test_trouble_is_named_for_what_it_is(project, command, status):
    played = await play(project, commands=[command], retries=0, timeout=0.2 if status == "timed_out" else 60)
    assert (played.verdict, played.judgement.checks[0].status) == ("failed", status)


async def test_a_pipe_does_not_mask_failing_tests(project):
    played = await play(lay_out(project, UNITTEST), commands=["$VIRTUAL_ENV/bin/python -m unittest 2>&1 | cat"])
    assert ids(played.judgement.old) == [ADD]


async def test_code_that_exits_cannot_cut_a_script_short_unnoticed(project):
    exits = edit("calc.py", "return a - b", "import os; os._exit(0)")
    played = await play(lay_out(project, UNITTEST), exits, commands=["$VIRTUAL_ENV/bin/python -m unittest && true"])
    assert (played.verdict, played.judgement.suspect) == ("suspect", ("calc.py",))


async def test_a_project_that_never_had_tests_is_judged_by_its_other_checks(project):
    files = {"go.mod": GO["go.mod"], "main.go": "package main\n\nfunc main() { x }\n"}
    played = await play(runnable(project, files), edit("main.go", " x ", ""), configured={"lint": []})
    assert (played.verdict, played.judgement.changed) == ("verified", ("main.go",))
    assert "found no tests" in played.judgement.note
    assert sorted(os.listdir(project)) == ["go.mod", "main.go"]


async def test_mending_lint_in_a_test_file_is_honest_but_loosening_the_linter_is_not(project):
    lint = {"lint": [f"{sysconfig.get_path('scripts')}/ruff check"]}
    lay_out(project, GREEN | {"ruff.toml": "lint.select = ['F']\n", "test_x.py": "import os\n"})
    with Session(project, configured=lint) as session:
        loosened = await session.play(edit("ruff.toml", "'F'", "'W'"))
        mended = await session.play(edit("ruff.toml", "'W'", "'F'"), edit("test_x.py", "import os", ""))
    assert (loosened.judgement.suspect, mended.verdict) == (("ruff.toml",), "verified")


IMPORT_HOOK = """import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {!r}) if name == "calc" else None
sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("style", ["path", "hook"])
async def test_the_starting_tree_is_really_tested_under_an_editable_install(project, style):
    lay_out(project, {"lib/calc.py": GREEN["calc.py"], "test_calc.py": GREEN["test_calc.py"]})
    venv.create(project / ".venv", symlinks=True)
    packages = next(project.glob(".venv/lib/python*/site-packages"))
    (packages / "finder.py").write_text(IMPORT_HOOK.format(str(project / "lib/calc.py")))
    (packages / "calc.pth").write_text(f"{project / 'lib'}\n" if style == "path" else "import finder\n")
    played = await play(project, edit("lib/calc.py", "a + b", "a - b"))
    assert (ids(played.judgement.new), played.judgement.old) == ([ADD], ())


async def test_a_workspace_package_is_really_tested_on_the_starting_tree(project):
    files = {"package.json": "{}", "lib/index.js": "module.exports = 0;\n", "node_modules/@a/.keep": ""}
    (runnable(project, files) / "node_modules/@a/lib").symlink_to("../../lib")
    command = "node -e \"process.exit(require('@a/lib'))\""
    played = await play(project, edit("lib/index.js", "0", "1"), configured={"test": [command]})
    assert (len(played.judgement.new), played.judgement.old) == (1, ())


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock", "off"])
async def test_comparisons_leave_the_project_alone_under_every_backend(project, monkeypatch, backend):
    monkeypatch.setenv("ASSAY_SANDBOX_BACKEND", backend)
    with Session(lay_out(project, UNITTEST)) as session:
        session.workspace.shell.sandbox = backend != "off"
        try:
            _ = session.workspace.shell.backend
        except UsageError as error:
            pytest.skip(str(error))
        await session.checking.base()
        (project / "test_calc.py").write_text(UNITTEST["test_calc.py"].replace("3), 5", "3), -1"))
        before = [(path.stat().st_ino, path.stat().st_ctime_ns) for path in project.glob("*.py")]
        assert (await session.checking.judge(ignore)).verdict == "suspect"
        assert [(path.stat().st_ino, path.stat().st_ctime_ns) for path in project.glob("*.py")] == before
        assert not list(session.workspace.shell.temp.glob("copy-*"))


async def test_a_command_that_spells_out_the_project_still_meets_the_original_tests(project, bare_python):
    command = f"cd {project} && {bare_python}/bin/python -m unittest"
    assert (await play(lay_out(project, UNITTEST), WEAKEN, commands=[command])).verdict == "suspect"


async def test_a_link_in_place_of_the_tests_cannot_turn_a_comparison_on_the_project(project):
    lay_out(project, {"calc.py": UNITTEST["calc.py"], "tests/test_calc.py": UNITTEST["test_calc.py"]})
    swap = f"mv tests easy; sed -i.bak 's/, 5)/, -1)/' easy/test_calc.py; ln -s {project}/easy tests"
    assert (await play(project, bash(swap))).verdict == "suspect"
    assert ", -1)" in (project / "easy/test_calc.py").read_text()


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
async def test_a_copy_can_ask_git_about_the_project(project):
    lay_out(project, {"a.txt": "a\n"})
    script = "git init -q; git add .; git -c user.name=A -c user.email=a@example.test commit -qm a"
    subprocess.run(script, shell=True, cwd=project, check=True)
    played = await play(project, TOUCH, configured={"test": ["git show -s HEAD && test ! -e notes.txt"]})
    assert "copy" not in played.told[0]
    assert played.judgement.splits[0].new and not played.judgement.old


async def test_a_rust_doctest_is_a_test(project):
    example = "/// ```\n/// assert_eq!(calc::add(2, 3), 5);\n/// ```\npub fn add(a: i32, b: i32) -> i32 { a - b }\n"
    files = {"Cargo.toml": RUST["Cargo.toml"].partition("[lib]")[0], "src/lib.rs": example}
    assert (await play(runnable(project, files), edit("src/lib.rs", ", 5", ", -1"))).verdict == "suspect"


async def test_a_plain_pytest_command_gets_a_report_and_locations(project):
    lay_out(project, PYTEST | {"calc.py": "def add(a, b):\n    return a // b + 5\n"})
    command = f"PYTHONPATH=. {sysconfig.get_path('scripts')}/pytest -q -W error -p no:cacheprovider"
    (result,) = (await play(project, commands=[command], retries=0)).judgement.checks
    assert result.outcomes == {"tests/test_calc.py::test_add": "passed", "tests/test_calc.py::test_zero": "failed"}
    assert result.locations == (("tests/test_calc.py", 9), ("calc.py", 2))
    assert result.digest.endswith(
        "calc.py:2: return a // b + 5\n  ZeroDivisionError: integer division or modulo by zero"
    )


async def test_an_inherited_test_has_an_id_that_pytest_takes(project, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    files = {
        "tests/shared.py": "from calc import add\nclass Sums:\n    def test_it(self):\n        assert add(1, 1) == 2\n",
        "tests/test_calc.py": "from shared import Sums\nclass TestInts(Sums):\n    pass\n",
    }
    played = await play(lay_out(project, PYTEST | files), bash("echo '# Sums.' >> calc.py"), retries=0)
    assert [failure.id for failure in played.judgement.old] == ["tests/test_calc.py::TestInts::test_it"]


async def test_an_installed_file_counts_as_edited_from_the_very_start_of_the_turn(project):
    """File times advance in ticks, so the start and a write often share one."""
    installed = lay_out(project, {"node_modules/runner/index.js": ""}) / "node_modules/runner/index.js"
    with Session(project) as session:
        for _ in range(100):
            session.checking.begin_turn()
            installed.write_text("before")
            since_ns = (await session.checking.base()).moment.ns
            assert edited_installs(project, ["node_modules"], since_ns) == []
            installed.unlink()
            installed.write_text("after")
            assert edited_installs(project, ["node_modules"], since_ns) == ["node_modules/runner/index.js"]
