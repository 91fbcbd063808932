"""The small-model mechanisms, with a scripted model in the place of a small one."""

import random
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import small_models
from support.small_models import CHECK, SMALL, finisher, small_model, writer

from assay import tool
from assay.checks.results import CheckResult
from assay.coder.small.intent import Task, ends_in_question
from assay.coder.small.lines import line_edits, next_cut, repeats_change
from assay.coder.small.ranking import Ranking
from assay.coder.small.splice import code_in, fingerprint, replaced, rewrite_of
from assay.coder.small.units import functions, split
from assay.testing import ScriptedModel, call
from assay.toolchains.check import Check, Failure, Location

METER = {
    "meter/__init__.py": "",
    "meter/scale.py": "FACTOR = 10\n\n\ndef label():\n    return 'cm'\n\n\ndef grow(n):\n    return n // FACTOR\n",
    "meter/ruler.py": (
        "from meter.scale import grow\n\n\nclass Ruler:\n    def measure(self, n):\n        return grow(n)\n\n"
        "    def half(self, n):\n        return n / 2\n"
    ),
    "test_meter.py": (
        "import unittest\n\nfrom meter.ruler import Ruler\n\n\nclass T(unittest.TestCase):\n"
        "    def test_measure(self):\n        self.assertEqual(Ruler().measure(2), 20)\n\n"
        "    def test_half(self):\n        self.assertEqual(Ruler().half(2), 1)\n"
    ),
}


def run(project, model, task="Make the tests pass.", files=METER, **options):
    return small_models.run(project, model, task, files, **options)


def test_the_faulty_function_is_found_in_a_project_far_larger_than_the_window(project):
    filler = {f"other/m{i}.py": f"def helper_{i}(n):\n    return n * {i}\n" * 5 for i in range(400)}
    model = writer(grow=["\n    return n * FACTOR"])
    report, _ = run(project, model, files=METER | filler, check=[CHECK], without=["slips"])
    assert (report.verdict, report.changed) == ("verified", ["meter/scale.py"])
    assert (project / "meter/scale.py").read_text() == METER["meter/scale.py"].replace("//", "*")
    assert len(model.requests) <= 1 + 2
    assert "helper_" not in str(model.requests)
    prompt = model.messages[0].text
    assert all(part in prompt for part in ("Ruler().measure(2), 20", "0 != 20", "FACTOR = 10"))
    assert len(prompt) < 1000
    assert model.tool_names == []


def test_a_candidate_is_checked_once_and_one_that_does_not_help_is_rolled_back(project):
    same = ["\n    return n + 1", "\n    return (n + 1)  # again", "\n    return n // FACTOR", "\n    return ("]
    model = writer(grow=same)
    report, events = run(project, model, check=[CHECK], attempts=12, without=["retyping", "patching", "slips"])
    assert (report.verdict, report.changed, report.exit_code) == ("failed", [], 1)
    assert sum(event.type == "check_started" for event in events) == 2
    assert len(model.requests) == 1 + 12
    assert len({request.temperature for request in model.requests}) > 1


def test_a_retyped_line_lends_only_the_token_that_mends_it_and_the_faulty_one_stays_out_of_sight(project):
    model = finisher("return n * 10.0  # ten")
    report, events = run(project, model, check=[CHECK], without=["slips", "patching"])
    assert report.verdict == "verified"
    assert (project / "meter/scale.py").read_text() == METER["meter/scale.py"].replace("//", "*")
    assert "n // FACTOR" not in str(model.requests[-1])
    assert not any(event.type == "text_delta" and "def " in event.text for event in events)


@pytest.mark.parametrize(
    ("line", "retyped", "expected"),
    [
        ("  if a and b > c:", "  if b >= c:", ["  if a and b >= c:", "  if b >= c:"]),
        ("  x = xs[0]", "  x = xs[-1]", ["  x = xs[-1]"]),
        ("  return a + b - c", "  return None", []),
        ("  if a > b:", "  if a == b:", ["  if a == b:"]),
        ('  f(a, "_")', '  f(a, { s: "_" })', ['  f(a, { s: "_" })']),
    ],
)
def test_a_retyped_line_yields_its_smallest_changes_first_and_no_bare_deletion(line, retyped, expected):
    assert line_edits(line, retyped) == expected


def test_cuts_always_move_on_and_never_split_a_word():
    rng = random.Random(3)
    for _ in range(500):
        line, retyped, last = "".join(rng.choices(["ab", "c", " ", "(", ")", ">=", "é", ":"], k=12)), "", 0
        while (cut := next_cut(line, retyped)) is not None:
            assert cut > last and line[cut - 1].isalpha() and not line[cut].isalpha()
            retyped, last = line[:cut] + rng.choice(["", " + 1", line[cut:], line[cut : cut + 3]]), cut


def test_a_task_about_callers_does_not_blame_the_function_that_they_call(project):
    model = finisher(intent="update")
    run(project, model, "grow now takes tenths. Update the code that calls it.", check=[CHECK], attempts=1)
    assert model.requests[1].prefill == "```diff\n-        return grow(n)\n+"


def test_faults_in_two_files_are_mended_one_after_the_other(project):
    files = METER | {"meter/ruler.py": METER["meter/ruler.py"].replace("n / 2", "n * 2")}
    report, _ = run(
        project, writer(grow=["\n    return n * FACTOR"], half=["\n    return n / 2"]), files=files, without=["slips"]
    )
    assert (report.verdict, report.changed) == ("verified", ["meter/ruler.py", "meter/scale.py"])
    assert (project / "meter/ruler.py").read_text() == METER["meter/ruler.py"]


def test_a_missing_step_is_taken_from_a_model_that_finishes_the_function(project):
    faulty = "def grow(n):\n    total = 0\n    for _ in range(10):\n        step = n\n    return total\n"

    def reply(request):
        ending = "\n        step = n\n        total += step\n    return -total"
        return ending if request.prefill.endswith("range(10):") else ""

    model = small_model(reply)
    run(project, model, files=METER | {"meter/scale.py": faulty}, check=[CHECK], without=["slips"])
    assert (project / "meter/scale.py").read_text() == faulty.replace("= n\n", "= n\n        total += step\n")


def test_a_caller_is_not_rewritten_to_do_without_its_faulty_helper(project):
    model = writer(measure=["\n    return n * 10"] * 5)
    report, _ = run(project, model, "Fix `measure`.", check=[CHECK], attempts=8, without=["slips"])
    assert any("def measure" in request.prefill for request in model.requests)
    assert report.changed == []


def test_a_function_that_the_task_asks_for_is_added_where_the_task_says(project):
    files = {"a.py": "def one():\n    return 1\n"}
    report, _ = run(project, writer("add", twice=["\n    return 2 * n"]), "Add twice(n) to a.py.", files)
    assert report.verdict == "unchecked"
    assert (project / "a.py").read_text() == "def one():\n    return 1\n\n\ndef twice(n):\n    return 2 * n\n"


def test_no_part_of_a_secret_in_the_code_reaches_the_model(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", secret := "9fA3kQ7zLm2Xw8Rt5Yb1/Hq4")
    model = finisher()
    files = METER | {"meter/scale.py": f"def grow(n):\n    n = n + 1\n    return len('{secret}') + n\n"}
    run(project, model, files=files, check=[CHECK], without=["slips"], attempts=12)
    assert any(request.prefill.endswith("n = n") for request in model.requests)
    assert secret[:12] not in str(model.requests)


def test_a_new_function_is_reminded_of_its_task_and_gets_its_imports(project):
    model = writer("add", last=["\n    return copy.copy(xs[-1])"])
    run(project, model, "Add last(xs) to a.py. It must not change the list.", {"a.py": "import os\n"})
    assert '"""It must not change the list."""' in model.requests[1].prefill
    assert (project / "a.py").read_text() == "import os\nimport copy\n\n\ndef last(xs):\n    return copy.copy(xs[-1])\n"


def test_a_candidate_that_never_ends_does_not_hold_up_the_search(project, monkeypatch):
    monkeypatch.setattr("assay.coder.search.search.MIN_CANDIDATE_SECONDS", 1)
    monkeypatch.setattr("assay.coder.search.search.CANDIDATE_SLOWDOWN", 4)
    model = writer(grow=["\n    while True:\n        pass", "\n    return n * FACTOR"])
    assert run(project, model, check=[CHECK], without=["slips"])[0].verdict == "verified"


def test_a_guided_edit_needs_the_same_approval_as_any_other(project):
    report, _ = run(project, writer(grow=["\n    return n * FACTOR"]), mode="ask", check=[CHECK])
    assert (report.changed, report.exit_code) == ([], 1)


def test_a_model_that_cannot_be_prefilled_answers_with_a_fenced_block(project):
    model = ScriptedModel(*["Sure:\n```python\ndef grow(n):\n    return n * FACTOR\n```\nDone."] * 10)
    assert run(project, model, check=[CHECK], small="on", without=["slips"])[0].verdict == "verified"
    assert model.requests[0].prefill == ""


@pytest.mark.parametrize(
    ("question", "tool", "shown"),
    [("What files are in meter?", "list_files", "ruler.py"), ("What is the scale factor?", "read_file", "FACTOR = 10")],
)
def test_a_question_is_answered_from_a_real_tool_result(project, question, tool, shown):
    model = ScriptedModel("An answer.", profile=SMALL)
    report, events = run(project, model, question)
    assert (report.text, report.verdict) == ("An answer.", "unchanged")
    assert tool in [event.call.name for event in events if event.type == "tool_finished"]
    assert shown in model.messages[0].text


def test_a_question_sees_a_long_file_in_order_and_each_line_once(project):
    filler = "".join(f"\n\ndef other_{i}():\n    return {i}\n" for i in range(60))
    text = f"PARCEL_LIMIT = 7\n{filler}\n\ndef parcel_fits(n):\n    return n <= PARCEL_LIMIT\n"
    model = ScriptedModel("7", profile=SMALL)
    run(project, model, "What is the limit for a parcel to fit?", {"a.py": text})
    assert "```\nPARCEL_LIMIT = 7\ndef parcel_fits(n):\n    return n <= PARCEL_LIMIT\n```" in model.messages[0].text


def test_with_nothing_to_go_on_the_model_gets_few_tools_real_paths_and_must_look_first(project):
    model = ScriptedModel(call("read_file", path="meter/scale.py"), "No.", profile=SMALL)
    run(project, model, "Is Zanzibar mentioned?")
    first, second = model.requests
    assert [tool.name for tool in first.tools] == ["read_file", "list_files", "grep"]
    assert sorted(first.tools[0].parameters["properties"]["path"]["enum"]) == sorted(METER)
    assert (first.tool_choice, second.tool_choice) == ("required", "auto")


@pytest.mark.parametrize(
    "question",
    [
        "What is the difference between sub and add?",
        "Can you fix grow?  ",
        "¿Qué hace grow?",
        "grow 是做什么的\uff1f",
        "ماذا تفعل grow\u061f",
        'Is it "wrong?"',
        "Why does this fail?\n```\ngrow(2)\n```",
    ],
)
def test_a_question_mark_in_any_script_makes_a_question(question):
    assert ends_in_question(question)


@pytest.mark.parametrize(
    "task", ["Why does it fail? Fix it.", "Use `a ? b : c` here", "Fix:\n```\nread()?\n```", "x = 1;"]
)
def test_a_mark_elsewhere_does_not(task):
    assert not ends_in_question(task)


@pytest.mark.parametrize(("task", "label"), [("Fix grow, or is it right?", "fix"), ("Erkläre grow", "question")])
def test_a_question_never_edits_whatever_the_model_replies(project, task, label):
    model = small_model(lambda request: "```python\ndef grow(n):\n    return n * FACTOR\n```", label)
    report, _ = run(project, model, task, check=[CHECK])
    assert (report.changed, report.verdict) == ([], "failed")


def test_a_question_is_not_offered_a_users_tool_that_changes_things(project):
    @tool(effect="write")
    def wipe() -> str:
        """Delete everything."""
        return ""

    model = ScriptedModel("No.", profile=SMALL)
    run(project, model, "Is Zanzibar mentioned?", tools=[wipe])
    assert model.tool_names == ["read_file", "list_files", "grep"]


def test_a_request_in_any_words_is_searched_for_if_the_model_takes_it_for_one(project):
    def reply(request):
        return request.prefill.split("\n")[-2][1:].replace("grow(n)", "grow(n * 100)") if "+" in request.prefill else ""

    task = "Percentages are stored as fractions these days. Bring the callers up to speed."
    report, _ = run(project, small_model(reply, "update"), task)
    assert (report.verdict, report.changed) == ("verified", ["meter/ruler.py"])


def test_a_reply_that_abbreviates_does_not_end_the_search(project):
    steps = "".join(f"    step_{n} = n\n" for n in range(8))
    files = METER | {"meter/scale.py": f"def grow(n):\n{steps}    return n\n"}
    model = writer(grow=["\n    # ... rest unchanged\n    return 0", f"\n{steps}    return n * 10"])
    assert run(project, model, files=files, check=[CHECK])[0].verdict == "verified"


@pytest.mark.parametrize(
    ("failing", "started", "condition"),
    [("[]", "if not xs:", "if not xs:"), ("[None]", "if", "if None in xs:")],
    ids=["the values show its condition", "the model writes its condition"],
)
def test_a_missing_case_is_put_in_above_the_line_that_fails(project, failing, started, condition):
    code = "def mean(xs):\n    return sum(xs) / len(xs)\n"
    files = {
        "a.py": code,
        "test_a.py": small_models.unit_tests("from a import mean", f"mean({failing}) == 0", "mean([2]) == 2"),
    }
    rest = condition.removeprefix(started) + "\n        return 0\n    else:"
    model = small_model(lambda request: rest if request.prefill.endswith(f" {started}") else "")
    run(project, model, files=files, check=[CHECK], without=["slips"])
    assert (project / "a.py").read_text() == code.replace(":\n", f":\n    {condition}\n        return 0\n")


def test_every_request_about_a_failure_starts_with_the_same_words(project):
    model = finisher()
    run(project, model, check=[CHECK], attempts=6, without=["slips"])
    starts = {request.messages[0].text.partition("0 != 20")[0] for request in model.requests[1:]}
    assert len(model.requests) > 4 and len(starts) == 1


def test_a_test_among_rust_code_is_never_a_suspect():
    code = "pub fn add(a: u8) -> u8 {\n    a - 1\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() {\n"
    code += "        assert_eq!(super::add(1), 2);\n    }\n}\n"
    sources = SimpleNamespace(named_in=lambda task: [], texts={"src/lib.rs": code})
    sources.units = lambda *_: list(split("src/lib.rs", code))
    place = Location("src/lib.rs", 9)
    failure = Failure("tests::adds", *place, "assertion failed", (place,))
    result = CheckResult(Check("test", "cargo test"), "failed", failures=(failure,), locations=(place,))
    ranking = Ranking(sources, Task("Make the tests pass.", "fix"), [result], {})
    assert [suspect.unit.name for suspect in ranking.suspects] == ["add"]
    assert [test.name for test in ranking.failing_tests] == ["adds"]


@pytest.mark.parametrize(
    ("new", "written", "agrees"),
    [
        ("if a <= b[:-1]:", "if a <= b", True),
        ("if a <= b[:-1]:", "if a <=", False),
        ("if a < b[:]:", "if a < b[:-1]:", False),
        ("if a < b[:]:", "if a < b[:]", True),
        ("    if a < b[:-1]:", "if a < b[:-1]:", False),
        ("    if a < b[:-1]:", "    if a < b[:-1]:", True),
    ],
)
def test_a_model_agrees_with_a_guess_only_if_it_writes_all_of_the_change(new, written, agrees):
    assert repeats_change("if a < b[:-1]:", new, written) == agrees


def test_secret_files_never_reach_the_prompt(project):
    model = ScriptedModel(*["No."] * 3, profile=SMALL)
    run(project, model, "What is the database password?", METER | {".env": "DATABASE_PASSWORD=hunter2hunter2\n"})
    assert "hunter2" not in str(model.requests)


@pytest.mark.parametrize(
    ("path", "text", "names"),
    [
        ("a.go", 'package a\n\n// F does.\nfunc F() string {\n\treturn "}"\n}\n\nfunc (s *S) G() {}\n', ["F", "G"]),
        ("a.js", "export const f = (a) =>\n  a;\nclass C {\n  g(x) {\n    if (x) {\n    }\n  }\n}\n", ["f", "g"]),
        ("a.rs", "impl S {\n    pub fn f(&self) -> u8 {\n        1 // }\n    }\n}\n", ["f"]),
    ],
)
def test_functions_are_found_in_brace_languages(path, text, names):
    found = functions(path, text)
    assert [unit.name for unit in found] == names
    assert all(unit.text.count("(") == unit.text.count(")") for unit in found)


def test_units_cover_every_line_once_and_rewriting_one_with_itself_changes_nothing():
    rng = random.Random(5)
    for path in rng.sample(sorted(Path(__file__).parents[3].glob("src/assay/core/*.py")), 5):
        text = path.read_text()
        # Whole files as Python, and damaged ones as every language.
        cut = text[rng.randrange(len(text) // 2) :]
        for name, source in [("a.py", text), ("a.py", cut), ("a.js", cut), ("a.go", cut)]:
            assert "".join("".join(unit.text for unit in split(name, source)).split()) == "".join(source.split())
        for unit in functions("a.py", text):
            reply = f"```python\n{textwrap.dedent(unit.text)}\n\nprint(cut off"
            rewritten = replaced(text, unit, rewrite_of(unit, code_in(reply)))
            assert fingerprint("a.py", rewritten) == fingerprint("a.py", text)
