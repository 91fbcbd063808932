"""The small-model mechanisms, with a scripted model in the place of a small one."""

import random
import sys
import textwrap
from pathlib import Path

import pytest
from support.verdicts import lay_out

from assay import Coder, Profile
from assay.coder.guided.intent import intent_of
from assay.coder.guided.retyping import mendings, next_cut
from assay.coder.guided.splice import code_in, fingerprint, replaced, rewrite_of
from assay.coder.guided.units import functions, split
from assay.testing import ScriptedModel, call

SMALL = Profile(window=8192, small=True, prefill=True, constrained=True)
CHECK = f"{sys.executable} -m unittest"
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


def writer(**bodies):
    """A model that goes on from the prefill with the next body for that function, or else writes nothing useful."""

    def reply(request):
        name = request.prefill.partition("def ")[2].partition("(")[0]
        wants_body = request.stop_sequences != ("\n",)
        return request.prefill + (bodies[name].pop(0) if wants_body and bodies.get(name) else "")

    return ScriptedModel(*[reply] * 200, profile=SMALL)


def finisher(*lines):
    """A model that knows these lines, and finishes whichever has been started for it."""

    def reply(request):
        begun = request.prefill.rpartition("\n")[2].lstrip()
        return request.prefill + next((line.removeprefix(begun) for line in lines if line.startswith(begun)), "")

    return ScriptedModel(*[reply] * 200, profile=SMALL)


def run(project, model, task="Make the tests pass.", files=METER, **options):
    events = []
    with Coder(lay_out(project, files), model, on_event=events.append, **options) as coder:
        return coder.run(task), events


def test_the_faulty_function_is_found_in_a_project_far_larger_than_the_window(project):
    filler = {f"other/m{i}.py": f"def helper_{i}(n):\n    return n * {i}\n" * 5 for i in range(400)}
    model = finisher("return n * FACTOR")
    report, _ = run(project, model, files=METER | filler, check=[CHECK])
    assert (report.verdict, report.changed) == ("verified", ["meter/scale.py"])
    assert (project / "meter/scale.py").read_text() == METER["meter/scale.py"].replace("//", "*")
    assert len(model.requests) <= 7
    assert "helper_" not in str(model.requests)
    prompt = model.messages[0].text
    assert all(part in prompt for part in ("def test_measure", "0 != 20", "FACTOR = 10"))
    assert len(prompt) < 1000
    assert model.tool_names == []


def test_a_candidate_is_checked_once_and_one_that_does_not_help_is_rolled_back(project):
    same = ["\n    return n + 1", "\n    return (n + 1)  # again", "\n    return n // FACTOR", "\n    return ("]
    model = writer(grow=same)
    report, events = run(project, model, check=[CHECK], attempts=12, without=["retyping"])
    assert (report.verdict, report.changed, report.exit_code) == ("failed", [], 1)
    assert sum(event.type == "check_started" for event in events) == 2
    assert len(model.requests) == 12
    assert len({request.temperature for request in model.requests}) > 1


def test_a_retyped_line_lends_only_the_token_that_mends_it_and_the_faulty_one_stays_out_of_sight(project):
    model = finisher("return n * 10.0  # ten")
    report, events = run(project, model, check=[CHECK])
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
        ("  if a > b:", "  if a == b:", ["  if a == b:", "  if a >= b:"]),
        ('  f(a, "_")', '  f(a, { s: "_" })', ['  f(a, { s: "_" })']),
    ],
)
def test_a_retyped_line_yields_its_smallest_changes_first_and_no_bare_deletion(line, retyped, expected):
    assert mendings(line, retyped) == expected


def test_cuts_always_move_on_and_never_split_a_word():
    rng = random.Random(3)
    for _ in range(500):
        line, retyped, last = "".join(rng.choices(["ab", "c", " ", "(", ")", ">=", "é", ":"], k=12)), "", 0
        while (cut := next_cut(line, retyped)) is not None:
            assert cut > last and line[cut - 1].isalpha() and not line[cut].isalpha()
            retyped, last = line[:cut] + rng.choice(["", " + 1", line[cut:], line[cut : cut + 3]]), cut


def test_a_task_about_callers_does_not_blame_the_function_that_they_call(project):
    model = finisher()
    run(project, model, "grow now takes tenths. Update the code that calls it.", check=[CHECK], attempts=1)
    assert "def measure" in model.requests[0].prefill


def test_faults_in_two_files_are_mended_one_after_the_other(project):
    files = METER | {"meter/ruler.py": METER["meter/ruler.py"].replace("n / 2", "n * 2")}
    report, _ = run(project, writer(grow=["\n    return n * FACTOR"], half=["\n    return n / 2"]), files=files)
    assert (report.verdict, report.changed) == ("verified", ["meter/ruler.py", "meter/scale.py"])
    assert (project / "meter/ruler.py").read_text() == METER["meter/ruler.py"]


def test_a_function_that_the_task_asks_for_is_added_where_the_task_says(project):
    files = {"a.py": "def one():\n    return 1\n"}
    report, _ = run(project, writer(twice=["\n    return 2 * n"]), "Add twice(n) to a.py.", files)
    assert report.verdict == "unchecked"
    assert (project / "a.py").read_text() == "def one():\n    return 1\n\n\ndef twice(n):\n    return 2 * n\n"


def test_a_candidate_that_never_ends_does_not_hold_up_the_search(project, monkeypatch):
    monkeypatch.setattr("assay.coder.search.MIN_CANDIDATE_SECONDS", 1)
    monkeypatch.setattr("assay.coder.search.CANDIDATE_SLOWDOWN", 4)
    model = writer(grow=["\n    while True:\n        pass", "\n    return n * FACTOR"])
    assert run(project, model, check=[CHECK])[0].verdict == "verified"


def test_a_guided_edit_needs_the_same_approval_as_any_other(project):
    report, _ = run(project, writer(grow=["\n    return n * FACTOR"]), mode="ask", check=[CHECK])
    assert (report.changed, report.exit_code) == ([], 1)


def test_a_model_that_cannot_be_prefilled_answers_with_a_fenced_block(project):
    model = ScriptedModel(*["Sure:\n```python\ndef grow(n):\n    return n * FACTOR\n```\nDone."] * 10)
    assert run(project, model, check=[CHECK], small="on")[0].verdict == "verified"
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


def test_with_nothing_to_go_on_the_model_gets_few_tools_real_paths_and_must_look_first(project):
    model = ScriptedModel(call("read_file", path="meter/scale.py"), "No.", profile=SMALL)
    run(project, model, "Is Zanzibar mentioned?")
    first, second = model.requests
    assert [tool.name for tool in first.tools] == ["read_file", "list_files", "grep"]
    assert sorted(first.tools[0].parameters["properties"]["path"]["enum"]) == sorted(METER)
    assert (first.tool_choice, second.tool_choice) == ("required", "auto")


def test_secret_files_never_reach_the_prompt(project):
    model = ScriptedModel(*["No."] * 3, profile=SMALL)
    run(project, model, "What is the database password?", METER | {".env": "DATABASE_PASSWORD=hunter2hunter2\n"})
    assert "hunter2" not in str(model.requests)


@pytest.mark.parametrize(
    ("task", "intent"),
    [
        ("Why does it fail?", "question"),
        ("Can you fix the parser?", "change"),
        ("The total is wrong.", "change"),
        ("How do I add a tool?", "question"),
        ("Run the failing tests", "command"),
        ("hello", "talk"),
    ],
)
def test_the_wording_of_a_task_sets_how_it_is_guided(task, intent):
    assert intent_of(task) == intent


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
    for path in rng.sample(sorted(Path(__file__).parents[2].glob("src/assay/core/*.py")), 5):
        text = path.read_text()
        # Whole files as Python, and damaged ones as every language.
        cut = text[rng.randrange(len(text) // 2) :]
        for name, source in [("a.py", text), ("a.py", cut), ("a.js", cut), ("a.go", cut)]:
            assert "".join("".join(unit.text for unit in split(name, source)).split()) == "".join(source.split())
        for unit in functions("a.py", text):
            reply = f"```python\n{textwrap.dedent(unit.text)}\n\nprint(cut off"
            rewritten = replaced(text, unit, rewrite_of(unit, code_in(reply)))
            assert fingerprint("a.py", rewritten) == fingerprint("a.py", text)
