"""The model is told what a function was given in the failing test, and which case it may have forgotten."""

import sys

import pytest
from support.small_models import CHECK, run, small_model, unit_tests

PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider"
LABEL = "def label(value, unit='m'):\n    text = value.strip()\n    return text + unit\n"


def ask(project, code, *assertions, check=CHECK, reply=lambda request: "", **options):
    files = {"a.py": code, "test_a.py": unit_tests("from a import *\nfrom fractions import Fraction", *assertions)}
    model = small_model(reply)
    report, _ = run(
        project, model, "Make the tests pass.", files, check=[check], attempts=3, without=["slips"], **options
    )
    return report, model.requests[1:]


def cases(requests):
    starts = (request.prefill.rpartition("\n")[2].strip() for request in requests)
    return list(dict.fromkeys(start for start in starts if start.startswith("if")))


@pytest.mark.parametrize("check", [CHECK, PYTEST], ids=["unittest", "pytest"])
def test_the_prompt_shows_the_failing_call_and_not_a_passing_one(project, check):
    _, requests = ask(project, LABEL, "label(' 1') == '1m'", "label(2, 'kg') == '2kg'", "label('3')", check=check)
    expected = "`label(value=2, unit='kg')` raises AttributeError at `text = value.strip()`."
    assert expected in requests[0].messages[0].text
    assert cases(requests) == ["if isinstance(value, int):"]


def test_a_case_that_the_model_completes_is_kept_with_its_import(project):
    def reply(request):
        return "\n        value = str(value)" if request.prefill.endswith("Fraction):") else ""

    report, _ = ask(project, LABEL, "label(' 1') == '1m'", "label(Fraction(1, 2)) == '1/2m'", reply=reply)
    code = (project / "a.py").read_text()
    assert report.verdict == "verified" and code.startswith("import fractions\n")
    assert "    if isinstance(value, fractions.Fraction):\n        value = str(value)\n    text =" in code


def test_what_is_also_true_in_a_passing_test_is_no_case(project):
    code = "def total(items, extra):\n    count = len(items)\n    return count + extra\n"
    _, requests = ask(project, code, "total([], 1) == 1", "total([], None) == 0")
    assert cases(requests) == ["if extra is None:"]


def test_an_error_that_passes_through_a_with_block_is_shown_with_the_values_on_its_line(project):
    code = (
        "import contextlib\n\n\nclass Box:\n    def __init__(self, rows):\n        self.rows = rows\n\n"
        "    def first(self):\n        with contextlib.nullcontext():\n            return self.rows[0]\n"
    )
    _, requests = ask(project, code, "Box([1]).first() == 1", "Box([]).first() is None")
    assert "raises IndexError at `return self.rows[0]`, where `self.rows` is `[]`." in requests[0].messages[0].text
    assert cases(requests)[0] == "if not self.rows:"


def test_an_error_that_the_function_catches_is_not_blamed(project):
    code = "def number(text):\n    try:\n        return int(text)\n    except ValueError:\n        return -1\n"
    _, requests = ask(project, code, "number('x') == 0")
    assert "`number(text='x')` returns `-1`." in requests[0].messages[0].text


def test_a_long_value_is_named_by_its_type_and_never_cut(project):
    _, requests = ask(project, LABEL, "label('ab' * 40) == ''")
    assert "`label(value=<str>, unit='m')`" in requests[0].messages[0].text and "abab" not in str(requests)


def test_without_a_sandbox_nothing_is_watched(project):
    _, requests = ask(project, LABEL, "label(2) == '2m'", sandbox="off", mode="auto")
    assert "label(value=" not in str(requests)


def test_one_line_of_a_longer_function_is_asked_for_first(project):
    steps = "".join(f"    n += {step}\n" for step in range(6))
    code = f"def check(n):\n{steps}    if n > 10:\n        raise ValueError(n)\n    return n\n"

    def reply(request):
        return "if n > 20:  # Wider." if "wrong:\n```python\nif n > 10:" in request.prefill else ""

    report, requests = ask(project, code, "check(0) == 15", "check(-9) == 6", reply=reply)
    assert (report.verdict, len(requests)) == ("verified", 1)
    assert (project / "a.py").read_text() == code.replace("n > 10", "n > 20")
