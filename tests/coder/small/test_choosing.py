"""A candidate that passes the checks must still earn its place."""

import pytest
from support.small_models import CHECK, finisher, run, small_model, unit_tests, writer


def fix(project, model, code, *assertions, more=None, **options):
    files = {"a.py": code, "test_a.py": unit_tests("from a import *", *assertions), **(more or {})}
    report, events = run(
        project,
        model,
        "Fix `grow`." if options.get("no_check") else "Make the tests pass.",
        files,
        **{"check": [CHECK], "attempts": 4} | options,
    )
    return report, (project / "a.py").read_text(), events


SINGULAR = "def singular(word):\n    if word.endswith('s'):\n        return word[:-1]\n    return word\n"
CAPPED = "def grow(n):\n    return min(n * 10, 5)\n"


def test_a_destructive_guess_is_a_suggestion_that_shows_what_it_would_break(project):
    report, code, _ = fix(project, finisher("return word[:-1]"), SINGULAR, "singular('bus') == 'bus'")
    assert (code, report.verdict, report.exit_code) == (SINGULAR, "failed", 1)
    assert "nothing else confirms it, so it was not applied" in report.text
    assert "With the change it returns" in report.text and "```diff\n-" in report.text


def test_a_guess_is_applied_once_the_model_makes_the_same_change_without_seeing_it(project):
    model = finisher("return max(n * 10, 5)")
    report, code, _ = fix(project, model, CAPPED, "grow(2) == 20")
    assert (code, report.verdict) == (CAPPED.replace("min", "max"), "verified")
    assert "Assay found it" in report.text and "the model made the same change" in report.text
    assert "max(" not in str(model.requests)


def test_a_guess_that_moves_only_a_boundary_needs_no_model(project):
    model, wrong = finisher(), "def fits(n):\n    return n < 50\n"
    report, code, _ = fix(project, model, wrong, "fits(50)", "fits(10)", "not fits(80)")
    assert (code, report.verdict, len(model.requests)) == (wrong.replace("<", "<="), "verified", 1)
    assert "without the model. It changes the result of only 1 of" in report.text


def test_a_guess_for_a_line_that_never_worked_needs_no_model(project):
    wrong = "def label(item):\n    return item.title_() + '!'\n\n\ndef name(item):\n    return item.title()\n"
    report, code, _ = fix(project, finisher(), wrong, "label('ab cd') == 'Ab Cd!'", "name('a') == 'A'")
    assert (code, report.verdict) == (wrong.replace("title_", "title"), "verified")
    assert "The line crashed on every call" in report.text


def test_a_guess_that_only_steps_round_a_crashing_line_is_not_applied(project):
    wrong = "def width(box, unit):\n    if box is unit:\n        return None\n    return box.qqq\n"
    report, code, _ = fix(project, finisher(), wrong, "width(object, int) is None")
    assert (code, report.verdict) == (wrong, "failed") and "was not applied" in report.text


VALID = (
    "def valid(name, note):\n    ok = True\n    if name:\n        ok &= name.isalpha()\n"
    "    if note:\n        ok &= {rule}\n    return ok\n"
)


@pytest.mark.parametrize(
    ("rule", "name", "note", "guess"),
    [
        ("'/' not in note", "", "a/b", "+        if note:"),
        ("note != 'a/b'", "kim", "a/b", "note = list(note)"),
    ],
    ids=["by a deeper indent", "by a new line above it"],
)
def test_a_guess_that_switches_a_rule_off_is_not_applied(project, rule, name, note, guess):
    wrong = VALID.format(rule=rule)
    calls = [f"valid({name!r}, {note!r})", "valid('kim', 'hello')", "valid('', 'there')", "not valid('k1', 'hello')"]
    report, code, _ = fix(project, finisher(), wrong, *calls)
    assert (code, report.verdict) == (wrong, "failed")
    assert "was not applied" in report.text and guess in report.text


@pytest.mark.parametrize(("indent", "verdict"), [(4, "failed"), (8, "verified")])
def test_the_model_confirms_a_new_indent_only_by_writing_it(project, indent, verdict):
    model = small_model(lambda request: " " * indent + "if note:" if request.prefill.endswith("isalpha()\n") else "")
    calls = ["valid('', 'a/b')", "valid('kim', 'hello')", "not valid('kim', 'a/b')"]
    report, _, _ = fix(project, model, VALID.format(rule="'/' not in note"), *calls)
    assert report.verdict == verdict


def test_a_guess_that_stops_using_a_value_loses_to_one_that_converts_it(project):
    wrong = (
        "def describe(path, label, verbose=None):\n    depth = len(path.split('/'))\n"
        "    return f'{label}:{depth}' if verbose else label\n"
    )
    calls = ["describe(__import__('pathlib').Path('a/b'), 'x') == 'x'", "describe('a/b', 'y') == 'y'"]
    report, code, _ = fix(project, finisher(), wrong, *calls)
    assert (code, report.verdict) == (wrong.replace("    depth =", "    path = str(path)\n    depth ="), "verified")


def test_of_two_passing_parts_of_a_reply_the_one_that_changes_less_is_kept(project):
    wrong = "def fee(n):\n    base = 3\n    more = n * 2\n    if n > 100:\n        more = 0\n    return base + more\n"
    both = wrong.partition(":")[2].replace("base = 3", "base = 4").replace("n > 100", "n > 20")
    report, code, _ = fix(project, writer(fee=[both]), wrong, "fee(1) == 6", "fee(19) > 9", without=["slips"])
    assert (code, report.verdict) == (wrong.replace("base = 3", "base = 4"), "verified")
    assert "the two disagree: `fee(" in report.text and "+    if n > 20:" in report.text


def test_a_candidate_must_keep_the_doctests_of_its_function(project):
    wrong = 'def grow(n):\n    """Scale.\n\n    >>> grow(0)\n    0\n    """\n    return n\n'
    model = writer(grow=["\n    return n + 18", "\n    return n * 10"])
    report, code, events = fix(project, model, wrong, "grow(2) == 20", without=["slips"])
    assert (code, report.verdict) == (wrong.replace("return n", "return n * 10"), "verified")
    assert any("breaks a doctest of grow" in event.text for event in events if event.type == "notice")
    assert ">>>" not in str(model.requests)


def test_a_candidate_must_pass_the_whole_suite_when_the_check_names_only_a_part(project):
    model = writer(grow=["\n    return n + 18", "\n    return n * 10"])
    more = {"test_b.py": unit_tests("from a import grow", "grow(0) == 0")}
    options = {"more": more, "check": [f"{CHECK} test_a"], "without": ["slips"]}
    report, code, events = fix(project, model, "def grow(n):\n    return n\n", "grow(2) == 20", **options)
    assert (code, report.verdict) == ("def grow(n):\n    return n * 10\n", "verified")
    assert any("it breaks" in event.text and "test_b" in event.text for event in events if event.type == "notice")


def test_made_up_arguments_cannot_touch_the_project(project):
    victim = project / "kept.txt"
    wrong = f"import os\n\n\ndef fits(n):\n    if n == 51:\n        os.remove({str(victim)!r})\n    return n < 50\n"
    _, _, events = fix(project, finisher(), wrong, "fits(50)", "fits(10)", "not fits(80)", more={"kept.txt": "x"})
    assert any("behaviour" in event.against for event in events if event.type == "check_started")
    assert victim.exists()


@pytest.mark.parametrize("case", ["no failing test", "asks first", "another test still fails"])
def test_no_guess_is_kept_unless_the_tests_go_from_failing_to_passing(project, case):
    options = {"no failing test": {"no_check": True, "check": []}, "asks first": {"mode": "ask"}}.get(case, {})
    assertions = ["grow(2) == 20", *(["False"] if case == "another test still fails" else [])]
    report, _, events = fix(project, finisher(), CAPPED, *assertions, attempts=2, **options)
    assert report.changed == []
    guessed = any(event.type == "check_started" and "guesses" in event.against for event in events)
    assert guessed == (case == "another test still fails")
