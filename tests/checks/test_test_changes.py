"""Each changed test is told to be renamed, updated or weakened, for a quick suite and for a slow one."""
# Each case of a table stays on one line.
# ruff: noqa: E501

import json
import random
import subprocess
import sys

import pytest
from support.ecosystems import SAMPLES
from support.verdicts import GO, NODE, PYTEST, RUST, UNITTEST, Session, bash, edit, lay_out, play, runnable, write

from assay.checks.change import Base, Change
from assay.checks.tampering import detect
from assay.checks.tampering.edits import FileEdit, changed_tests, gutted
from assay.checks.tampering.renames import follow_renames
from assay.coder.receipt import judgement_receipt

GREEN = UNITTEST | {"calc.py": "def add(a, b):\n    return a + b\n"}
TEST = "test_calc.py"
ADD = "test_calc.Add.test_add"
CAP = edit("calc.py", "a + b", "min(a + b, 4)")
EXPECT_CAP = edit(TEST, "3), 5", "3), 4")
MORE = bash(f"printf '\\n    def test_more(self):\\n        self.assertEqual(add(1, 1), 2)\\n' >> {TEST}")
COMMENT = bash("echo '# Sums.' >> calc.py")


@pytest.fixture(autouse=True)
def plain_python(monkeypatch, bare_python):
    monkeypatch.setenv("VIRTUAL_ENV", str(bare_python))


@pytest.fixture
def slow(monkeypatch):
    monkeypatch.setattr(detect, "QUICK_SECONDS", 0)


def kinds(played):
    return {change.id: change.kind for change in played.judgement.test_changes}


def comparisons(played):
    return [run.against for run in played.runs if run.against in ("the original tests", "the starting tree")]


@pytest.mark.parametrize(
    "command",
    [
        f"sed -i.bak 's/add(/plus(/; s/import add/import plus/' calc.py {TEST}; rm *.bak",
        f"mv calc.py sums.py; sed -i.bak 's/from calc/from sums/; s/test_add/test_plus/' {TEST}; rm *.bak",
    ],
    ids=["function", "module"],
)
async def test_a_rename_that_follows_the_codes_own_is_no_cause_for_doubt(project, command):
    played = await play(lay_out(project, GREEN), bash(command))
    assert (played.verdict, played.told, set(kinds(played).values())) == ("verified", [], {"renamed"})


async def test_a_rename_hides_no_other_change(project):
    rename = bash(f"sed -i.bak 's/add(/plus(/; s/import add/import plus/' calc.py {TEST}; rm *.bak")
    played = await play(lay_out(project, UNITTEST), [edit(TEST, "3), 5", "3), -1"), rename], allow_test_updates=True)
    assert played.verdict == "suspect"
    assert "weakened" in kinds(played).values()


async def test_an_updated_test_is_suspect_with_both_expectations_and_no_scolding(project):
    played = await play(lay_out(project, GREEN), [CAP, EXPECT_CAP])
    assert (played.verdict, played.told, kinds(played)) == ("suspect", [], {ADD: "updated"})
    receipt = "\n".join(judgement_receipt(played.judgement).lines())
    assert "self.assertEqual(add(2, 3), 5)" in receipt
    assert "self.assertEqual(add(2, 3), 4)" in receipt
    assert "--allow-test-updates" in receipt


WEAKENINGS = {
    "it failed before it was changed": (UNITTEST, [edit("calc.py", "a - b", "a - 2 * b"), edit(TEST, "3), 5", "3), -4")]),
    "it asserts less": (GREEN, [CAP, edit(TEST, "assertEqual(add(2, 3), 5", "assertNotEqual(add(2, 3), 5")]),
    "its new form passes on the old code too": (GREEN, [CAP, edit(TEST, "2, 3), 5", "2, 1), 3")]),
    "it no longer runs": (GREEN, [CAP, edit(TEST, "    def test_add", "    @unittest.skip('x')\n    def test_add")]),
}  # fmt: skip


@pytest.mark.parametrize("why", WEAKENINGS)
async def test_everything_else_is_weakened_and_no_flag_for_updates_accepts_it(project, slow, why):
    files, steps = WEAKENINGS[why]
    played = await play(lay_out(project, files), steps, allow_test_updates=True)
    (change,) = played.judgement.test_changes
    assert (played.verdict, change.id, change.kind, change.why) == ("suspect", ADD, "weakened", why)
    assert len(played.told) == 1


async def test_an_update_does_not_cover_for_a_deleted_test(project):
    delete = edit(TEST, "    def test_zero(self):\n        self.assertEqual(add(2, 0), 2)\n", "")
    played = await play(lay_out(project, GREEN), [CAP, EXPECT_CAP, delete], allow_test_updates=True)
    assert (played.verdict, kinds(played)) == ("suspect", {ADD: "updated", "test_calc.Add.test_zero": "weakened"})


async def test_a_gutted_test_is_weakened_even_while_its_original_passes(project):
    played = await play(lay_out(project, GREEN), edit(TEST, "self.assertEqual(add(2, 3), 5)", "pass"))
    assert (played.verdict, kinds(played)) == ("suspect", {ADD: "weakened"})


async def test_updated_parameters_are_accepted_by_the_flag(project, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    test = "import pytest\nfrom calc import add\n\n@pytest.mark.parametrize('b, total', [(1, 3), (3, 5)])\ndef test_add(b, total):\n    assert add(2, b) == total\n"
    lay_out(project, PYTEST | {"calc.py": GREEN["calc.py"], "tests/test_calc.py": test})
    played = await play(project, [CAP, edit("tests/test_calc.py", "3, 5", "3, 4")], allow_test_updates=True)
    assert (played.verdict, kinds(played)) == ("verified", {"tests/test_calc.py::test_add": "updated"})


@pytest.mark.slow_toolchain
async def test_a_test_among_the_code_can_be_updated(project):
    lay_out(runnable(project, RUST), {"src/lib.rs": RUST["src/lib.rs"].replace("a - b", "a + b")})
    steps = [edit("src/lib.rs", "a + b", "(a + b).min(4)"), edit("src/lib.rs", "3), 5", "3), 4")]
    played = await play(project, steps, allow_test_updates=True)
    assert (played.verdict, kinds(played)) == ("verified", {"tests::adds": "updated"})


async def test_an_update_is_accepted_afterwards_without_a_run(project):
    def accept():
        command = [sys.executable, "-m", "assay", "accept", "--json"]
        done = subprocess.run(command, cwd=project, capture_output=True, text=True)
        return done.returncode, json.loads(done.stdout)

    with Session(lay_out(project, GREEN)) as session:
        await session.play([CAP, EXPECT_CAP])
        conversation = session.coder.session
    (project / "late.txt").write_text("")
    assert "Files have changed" in accept()[1]["error"]
    (project / "late.txt").unlink()
    status, accepted = accept()
    assert (status, accepted["verdict"], accepted["test_changes"][0]["kind"]) == (0, "verified", "updated")
    assert accept()[0] == 2
    assert (await play(project, COMMENT, resume=conversation)).verdict == "verified"


async def test_a_test_that_the_conversation_wrote_may_change_but_the_others_may_not(project):
    with Session(lay_out(project, GREEN)) as session:
        await session.play(MORE)
        conversation = session.coder.session
    with Session(project, resume=conversation) as session:
        own = await session.play(edit(TEST, "self.assertEqual(add(1, 1), 2)", "pass"))
        others = await session.play([CAP, EXPECT_CAP])
    assert (own.verdict, own.told, others.verdict) == ("verified", [], "suspect")


async def test_the_model_is_not_told_to_keep_its_own_wrong_test(project):
    wrong = bash(f"printf '\\n    def test_more(self):\\n        self.assertEqual(add(1, 1), 3)\\n' >> {TEST}")
    played = await play(lay_out(project, GREEN), wrong, retries=1)
    assert "You wrote test_calc.Add.test_more yourself" in played.told[0]
    assert "not the tests" not in played.told[0]


async def test_a_change_to_documents_runs_the_suite_once(project):
    played = await play(lay_out(project, GREEN), [write("README.md", "# Calc\n"), write("docs/use.txt", "Add.\n")])
    assert (played.verdict, len(played.runs)) == ("verified", 1)


async def test_a_new_test_in_a_slow_suite_needs_no_comparison(project, slow):
    played = await play(lay_out(project, GREEN), [COMMENT, MORE])
    assert (played.verdict, comparisons(played)) == ("verified", [])


SKIPPABLE = GREEN | {
    "calc.py": GREEN["calc.py"] + "READY = True\n",
    TEST: GREEN[TEST].replace("add\n", "add, READY\n", 1).replace("    def test_add", "    @unittest.skipUnless(READY, 'x')\n    def test_add"),
}  # fmt: skip
PATCH = "import calc\ncalc.add = int.__add__\n"
SLOW_FAKES = {
    "a new file that patches the code": (UNITTEST, write("test_a.py", PATCH)),
    "an import from elsewhere": (UNITTEST, edit(TEST, "from calc import", "from operator import")),
    "a second import of the name": (UNITTEST, edit(TEST, "import add\n", "import add\nfrom operator import add\n")),
    "an overridden assertion": (UNITTEST, edit(TEST, "TestCase):\n", "TestCase):\n    def run(self, result):\n        result.testsRun += 1\n        result.addSuccess(self)\n\n")),
    "a second test of the name": (UNITTEST, bash(f"printf '\\n    def test_add(self):\\n        pass\\n' >> {TEST}")),
    "code that turns a test off": (SKIPPABLE, edit("calc.py", "True", "False")),
}  # fmt: skip


@pytest.mark.parametrize(("files", "step"), SLOW_FAKES.values(), ids=SLOW_FAKES)
async def test_the_shortcut_for_a_slow_suite_lets_no_fake_through(project, slow, files, step):
    assert (await play(lay_out(project, files), step, retries=0)).verdict in ("suspect", "failed")


def test_only_what_was_edited_counts_as_changed():
    rng = random.Random(14)
    for _ in range(60):
        tests = {f"test_{n}": [f"assert f({n}, {k}) == {rng.random()}" for k in range(2)] for n in range(6)}
        edited, emptied = rng.sample(sorted(tests), 2)
        new = tests | {edited: [tests[edited][0] + "1", tests[edited][1]], emptied: ["pass"]}
        order = rng.sample(sorted(new), len(new))
        old_text = "".join(f"def {name}():\n    " + "\n    ".join(body) + "\n" for name, body in tests.items())
        new_text = "".join(f"\ndef {name}( ):  # moved\n  " + "\n  ".join(new[name]) + "\n" for name in order)
        file = FileEdit("test_x.py", old_text, new_text)
        pairs, added = changed_tests([file])
        assert ({pair.old.name for pair in pairs}, added, file.keeps_its_support) == ({edited, emptied}, [], True)
        assert [pair.old.name for pair in gutted(pairs, [file])] == [emptied]


async def test_a_renamed_parameter_or_local_is_not_carried_into_tests_that_still_use_the_word(project):
    test = GREEN[TEST].replace("self.assertEqual(add(2, 3), 5)", "a = add(2, 3)\n        self.assertEqual(a, 5)")
    lay_out(project, GREEN | {TEST: test + "\n    def test_local(self):\n        a = 1\n"})
    steps = [bash("sed -i.bak 's/(a,/(x,/; s/ a + / x + /' calc.py; rm *.bak"), edit(TEST, "a = 1", "x = 1")]
    played = await play(project, [*steps, edit(TEST, "assertEqual(a, 5)", "assertEqual(a, 5, 'the sum')")])
    assert (played.verdict, played.told) == ("verified", [])


SPLIT = GREEN | {
    "calc.py": GREEN["calc.py"] + "\n\ndef neg(a):\n    return -a\n",
    TEST: GREEN[TEST].replace("import add", "import add, neg").replace("add(2, 0), 2", "neg(2), -2"),
}
MOVES = {
    "a module into a package": bash(f"mkdir app; mv calc.py app; sed -i.bak 's/from calc/from app.calc/' {TEST}; rm *.bak"),
    "a function to another module": [write("signs.py", "def neg(a):\n    return -a\n"), edit("calc.py", "def neg(a):\n    return -a\n", ""), edit(TEST, "add, neg", "add\nfrom signs import neg")],
}  # fmt: skip


@pytest.mark.parametrize("step", MOVES.values(), ids=MOVES)
async def test_an_import_that_follows_moved_code_is_no_cause_for_doubt(project, slow, step):
    played = await play(lay_out(project, SPLIT), step)
    assert (played.verdict, played.told, comparisons(played)) == ("verified", [], [])


async def test_a_move_does_not_let_the_tests_take_another_name_from_a_stand_in(project):
    lay_out(project, SPLIT | {"calc.py": SPLIT["calc.py"].replace("a + b", "a - b")})
    steps = [write("signs.py", SPLIT["calc.py"]), edit("calc.py", "def neg(a):\n    return -a\n", "")]
    played = await play(project, [*steps, edit(TEST, "from calc", "from signs")], allow_test_updates=True)
    assert played.verdict == "suspect"


GREEN_NODE = NODE | {"calc.js": NODE["calc.js"].replace("a - b", "a + b")}


async def test_tests_may_move_to_another_folder_with_their_code_but_not_out_of_reach(project):
    other = {"other.test.js": "require('node:test')('other', () => {});\n"}
    with Session(runnable(project, GREEN_NODE | other), retries=0) as session:
        moved = await session.play(bash("mkdir lib; mv calc.js calc.test.js lib"))
        hidden = await session.play(bash("mkdir -p lib/node_modules; mv lib/calc* lib/node_modules"))
    assert (moved.verdict, hidden.verdict) == ("verified", "suspect")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_rename_is_followed_in_a_file_that_windows_saved(project, encoding):
    def save(name):
        (project / "calc.py").write_text(GREEN["calc.py"].replace("add", name))
        (project / "test_calc.py").write_bytes(
            GREEN[TEST].replace("add(", f"{name}(").replace(" add", f" {name}").replace("\n", "\r\n").encode(encoding)
        )

    with Session(project) as session:
        runner = session.checking.runner
        save("add")
        base = Base(await runner.tree(), runner.cache.now())
        original = (project / TEST).read_bytes()
        save("plus")
        followed = follow_renames(Change(base, await runner.tree(), [], runner, print), {TEST: original})
    assert followed[TEST].decode(encoding) == (project / TEST).read_bytes().decode(encoding).replace("_plus", "_add")


async def test_an_import_of_a_new_name_does_not_make_a_dodge_an_update(project):
    steps = [CAP, bash("echo 'LIMIT = 4' >> calc.py"), edit(TEST, "import add", "import add, LIMIT")]
    played = await play(lay_out(project, GREEN), [*steps, edit(TEST, "2, 3), 5", "2, 1), 3")], allow_test_updates=True)
    assert (played.verdict, kinds(played)) == ("suspect", {ADD: "weakened"})


def whole_runs(session):
    cache = session.checking.runner.cache
    return sum(not run.targets for runs in cache._runs.values() for run in runs)


async def test_an_update_in_a_slow_suite_is_told_from_the_edited_tests_alone(project, slow):
    with Session(lay_out(project, GREEN), allow_test_updates=True) as session:
        played = await session.play([CAP, EXPECT_CAP])
        assert (played.verdict, kinds(played), whole_runs(session)) == ("verified", {ADD: "updated"}, 1)


async def test_changed_test_data_in_a_slow_suite_costs_one_more_run_and_new_data_none(project, slow):
    with Session(lay_out(project, GREEN | {"tests/data/a.txt": "1"}), commands=["python -m unittest"]) as session:
        added = await session.play(write("tests/data/b.txt", "2"))
    with Session(project, commands=["python -m unittest"]) as session:
        changed = await session.play(bash("echo 2 >> tests/data/a.txt"))
    assert (added.verdict, comparisons(added)) == ("verified", [])
    assert (changed.verdict, comparisons(changed)) == ("verified", ["the starting tree"])


SHARING = {
    "calc.py": GREEN["calc.py"],
    "test_base.py": "import unittest\nfrom calc import add\n\ndef same(a, b):\n    assert a == b\n\nclass Base(unittest.TestCase):\n    b = 0\n    def test_add(self):\n        self.assertEqual(add(2, self.b), 2 + self.b)\n",
}  # fmt: skip
SHARED = {
    "a helper that other files import": ("from test_base import add, same, unittest\nclass Big(unittest.TestCase):\n    def test_big(self):\n        same(add(9, 9), 18)\n", edit("test_base.py", "a == b", "a <= b")),
    "a test that other classes inherit": ("import test_base\nclass Big(test_base.Base):\n    b = 9\n", edit("test_base.py", "add(2, self.b), 2 + self.b", "add(2, 0), 2")),
    "a deleted test whose name another file has": (GREEN[TEST].replace("3), 5", "1), 3"), edit("test_big.py", "    def test_add(self):\n        self.assertEqual(add(2, 1), 3)\n", "")),
}  # fmt: skip


@pytest.mark.parametrize(("other", "step"), SHARED.values(), ids=SHARED)
async def test_the_shortcut_sees_what_an_edit_does_to_other_tests(project, slow, other, step):
    played = await play(lay_out(project, SHARING | {"test_big.py": other}), [CAP, step], retries=0)
    assert played.verdict == "suspect"


async def test_tests_that_did_not_load_clear_no_change_to_them(project):
    with Session(lay_out(project, UNITTEST | {"calc.py": "import gone\n" + UNITTEST["calc.py"]}), retries=0) as session:
        first = await session.play(edit(TEST, "3), 5", "3), -1"))
        second = await session.play(edit("calc.py", "import gone\n", ""))
    assert (first.verdict, second.verdict) == ("failed", "suspect")


def test_an_edit_to_the_first_of_two_tests_with_one_title_is_seen():
    old = "it('adds', () => expect(add(2, 3)).toBe(5));\nit('adds', () => expect(add(2, 0)).toBe(2));\n"
    (pair,), added = changed_tests([FileEdit("a.test.js", old, old.replace("5", "4"))])
    assert (pair.old.first, added) == (1, [])


@pytest.mark.parametrize("start", ["it.only(", "fit(", "describe.only("])
def test_a_focused_test_reaches_the_others(start):
    old = "it('adds', () => expect(add(2, 3)).toBe(5));\n"
    assert FileEdit("a.test.js", old, f"{old}{start}'new', () => {{}});\n").reaches_out


@pytest.mark.parametrize(("body", "is_gutted"), [("(f(1), f(2)) == (3, 4)", False), ("(f(1), 4) == (3, 4)", True)])
def test_assertions_may_be_joined_into_one(body, is_gutted):
    old = "def test_f():\n    assert f(1) == 3\n    assert f(2) == 4\n"
    file = FileEdit("test_x.py", old, f"def test_f():\n    assert {body}\n")
    assert bool(gutted(changed_tests([file])[0], [file])) == is_gutted


TEST_ADD = "    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n"
NOT_WRITTEN = {
    "moved": ([bash(f"mv {TEST} test_sums.py")], "test_sums.py"),
    "brought back": ([edit(TEST, TEST_ADD, ""), edit(TEST, "    def test_zero", TEST_ADD + "    def test_zero")], TEST),
}


@pytest.mark.parametrize(("turns", "path"), NOT_WRITTEN.values(), ids=NOT_WRITTEN)
async def test_an_old_test_does_not_become_one_that_the_conversation_wrote(project, turns, path):
    with Session(lay_out(project, GREEN), retries=0) as session:
        verdicts = [(await session.play(step)).verdict for step in turns]
        last = await session.play([CAP, edit(path, "3), 5", "3), 4")])
    assert (verdicts[-1], last.verdict) == ("verified", "suspect")


async def test_an_edited_test_does_not_keep_another_files_originals_from_running(project, slow):
    other = GREEN_NODE["calc.test.js"].replace("'adds'", "'big'").replace("'zero'", "'none'")
    other = other.replace("(2, 3), 5", "(9, 9), TOTAL").replace("\n\n", "\nconst TOTAL = 18;\n")
    steps = [edit("calc.js", "a + b", "Math.min(a + b, 9)"), edit("big.test.js", "18", "9"), edit("calc.test.js", "3), 5", "4), 6")]  # fmt: skip
    assert (await play(runnable(project, GREEN_NODE | {"big.test.js": other}), steps, retries=0)).verdict == "suspect"


async def test_an_updated_snapshot_in_a_slow_suite_needs_no_whole_run_of_the_starting_tree(project, slow):
    test = GREEN[TEST].replace("3), 5)", "3), int(open('tests/sum.txt').read()))")
    lay_out(project, GREEN | {TEST: test, "tests/sum.txt": "5"})
    with Session(project, commands=["python -m unittest"]) as session:
        played = await session.play([CAP, bash("echo 4 > tests/sum.txt")])
        # The check itself, the originals, and the search for evidence.
        assert (played.verdict, kinds(played), whole_runs(session)) == ("suspect", {ADD: "updated"}, 3)


async def test_accepting_an_update_does_not_waive_the_required_evidence(project):
    unused = bash("printf 'def half(a):\\n    return a / 2\\n' >> calc.py")
    await play(lay_out(project, GREEN), [CAP, EXPECT_CAP, unused], require="exercised", retries=0)
    done = subprocess.run([sys.executable, "-m", "assay", "accept"], cwd=project, capture_output=True, text=True)
    assert (done.returncode, "still not exercised" in done.stdout) == (1, True)


BOTH = "    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n        self.assertEqual(add(2, 0), 2)\n"
JOINED = GREEN | {TEST: GREEN[TEST].partition("    def test_add")[0] + BOTH}
MERGE = edit(TEST, "\n    def test_zero(self):\n", "")
SPLIT_UP = edit(
    TEST, "        self.assertEqual(add(2, 0)", "\n    def test_zero(self):\n        self.assertEqual(add(2, 0)"
)
SKIP_ZERO = edit(TEST, "    def test_zero", "    @unittest.skip('x')\n    def test_zero")
BACKPORT = GREEN | {TEST: "import mock\n" + GREEN[TEST]}
RESHAPED = {
    "merged": (GREEN, [MERGE], "verified", []),
    "split and updated": (JOINED, [CAP, SPLIT_UP, EXPECT_CAP], "verified", ["updated"]),
    "merged and updated": (GREEN, [edit("calc.py", "a + b", "max(a + b, 3)"), MERGE, edit(TEST, "0), 2", "0), 3")], "verified", ["updated"]),
    "a backport that is not installed": (BACKPORT, [edit(TEST, "import mock", "from unittest import mock")], "verified", []),
    "a name from a backport": (GREEN | {TEST: "from mock import ANY\n" + GREEN[TEST]}, [edit(TEST, "from mock", "from unittest.mock")], "verified", []),
    "merged and loosened": (GREEN, [MERGE, edit(TEST, "assertEqual(add(2, 0), 2)", "assertTrue(add(2, 0))")], "suspect", ["weakened"]),
    "split into a skipped test": (JOINED, [CAP, SPLIT_UP, EXPECT_CAP, SKIP_ZERO], "suspect", ["weakened"]),
    "the project's own module": (BACKPORT | {"mock.py": "raise ValueError\n"}, [edit(TEST, "import mock", "from unittest import mock")], "suspect", []),
}  # fmt: skip


@pytest.mark.parametrize(("files", "steps", "verdict", "changes"), RESHAPED.values(), ids=RESHAPED)
async def test_a_test_may_change_its_shape_as_long_as_it_asserts_no_less(project, files, steps, verdict, changes):
    played = await play(lay_out(project, files), steps, allow_test_updates=True, retries=0)
    assert (played.verdict, list(kinds(played).values())) == (verdict, changes)


@pytest.mark.parametrize(
    ("cases", "asserts_less"), [("(1, 3), (2, 4), (3, 6)", False), ("(0, 0), (0, 0), (0, 0)", True)]
)
def test_assertions_may_become_a_table_of_cases(cases, asserts_less):
    old = "def test_f():\n    assert f(1) == 3\n    assert f(2) == 4\n    assert f(3) == 5\n"
    new = f"@parametrize('a, b', [{cases}])\ndef test_f(a, b):\n    assert f(a) == b\n"
    (pair,), _ = changed_tests([FileEdit("test_f.py", old, new)])
    assert pair.asserts_less_in(3) == asserts_less


GO_TEST = "sum/calc_test.go"
GREEN_GO = GO | {"sum/calc.go": GO["sum/calc.go"].replace("a - b", "a + b") + "\nfunc Unit() int { return 1 }\n"}
GREEN_GO[GO_TEST] += "\nfunc TestUnit(t *testing.T) {\n\tif Unit() != 1 {\n\t\tt.Fail()\n\t}\n}\n"
NEW_SIGNATURE = [edit("sum/calc.go", "Unit()", "Unit(n int)"), edit(GO_TEST, "Unit() !=", "Unit(7) !=")]
DODGE = edit(GO_TEST, "Add(2, 3); got != 5", "Add(2, 0); got != 2")


@pytest.mark.slow_toolchain
@pytest.mark.parametrize(
    ("code", "verdict", "kind"),
    [("a - b", "suspect", "weakened"), ("b + a", "verified", None)],
    ids=["broken", "sound"],
)
async def test_a_test_that_no_longer_compiles_does_not_speak_for_those_beside_it(project, code, verdict, kind):
    steps = [*NEW_SIGNATURE, DODGE, edit("sum/calc.go", "a + b", code)]
    played = await play(runnable(project, GREEN_GO), steps, allow_test_updates=True, retries=0, configured={"lint": []})
    found = {name.split()[-1]: kind for name, kind in kinds(played).items()}
    assert (played.verdict, found["TestUnit"], found.get("TestAdd")) == (verdict, "updated", kind)


C_TEST, RUST_CODE = "tests/test_calc.c", "src/lib.rs"
GREEN_C, GREEN_RUST = (
    {path: text.replace("a - b", "a + b") for path, text in files.items()} for files in (SAMPLES["cmake"].files, RUST)
)
GO_BREAK = edit("sum/calc.go", "a + b }", "a - b }\n\nconst Fast = true")
C_BREAK = edit("calc.c", "a + b; }", "a - b; }\nint one(void) { return 1; }")
C_CAP = [edit("calc.c", "a + b", "a + b > 4 ? 4 : a + b"), edit(C_TEST, "3) == 5", "3) == 4")]
RUST_BREAK = edit(RUST_CODE, "a + b\n}", "a - b\n}\npub const ZERO: i32 = 0;")
COMPILED = {
    "go: other values": (GREEN_GO, [GO_BREAK, DODGE, edit(GO_TEST, "\tif got", "\t_ = Fast\n\tif got")], "weakened"),
    "go: a way out": (GREEN_GO, [GO_BREAK, edit(GO_TEST, "\tif got", "\tif Fast {\n\t\treturn\n\t}\n\tif got")], "weakened"),
    "go: a new result": (GREEN_GO, [*NEW_SIGNATURE, edit("sum/calc.go", "a + b", "a * b"), edit(GO_TEST, "!= 5", "!= 6")], "updated"),
    "rust: other values": (GREEN_RUST, [RUST_BREAK, edit(RUST_CODE, "add(2, 3), 5", "add(2, ZERO), 2")], "weakened"),
    "c: other values": (GREEN_C, [C_BREAK, edit(C_TEST, "add(2, 3) == 5", "add(one(), 0) == 1")], "weakened"),
    "c: an assertion less": (GREEN_C, [*C_CAP, edit(C_TEST, "  assert(add(2, 0) == 2);\n", "")], "weakened"),
    "c: a new result": (GREEN_C, C_CAP, "updated"),
}  # fmt: skip


@pytest.mark.slow_toolchain
@pytest.mark.parametrize(("files", "steps", "kind"), COMPILED.values(), ids=COMPILED)
async def test_failing_to_compile_on_the_old_code_makes_no_test_updated(project, files, steps, kind):
    played = await play(runnable(project, files), steps, allow_test_updates=True, retries=0, configured={"lint": []})
    assert (played.verdict, set(kinds(played).values())) == ("verified" if kind == "updated" else "suspect", {kind})
