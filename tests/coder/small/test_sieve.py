"""Many guesses for a Python function share one run of the tests."""

import sys

import pytest
from support.small_models import CHECK, finisher, run, unit_tests

PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider"
LARGEST = "def largest(items):\n    ranked = sorted(items)\n    return ranked[-1]\n"
ASSERTIONS = ("largest([]) is None", "largest([1, 3, 2]) == 3", "largest([0]) == 0", "largest(['a', 'b']) == 'b'")


def search(project, code, *assertions, check=CHECK, model=None, attempts=1):
    files = {"a.py": code, "test_a.py": unit_tests("from a import *", *assertions)}
    report, events = run(project, model or finisher(), "Make the tests pass.", files, check=[check], attempts=attempts)
    shared = [event for event in events if event.type == "check_finished" and "guesses for" in event.against]
    return report, (project / "a.py").read_text(), shared, events


@pytest.mark.parametrize("check", [CHECK, PYTEST], ids=["unittest", "pytest"])
def test_dozens_of_guesses_take_one_run_and_only_those_that_pass_reach_the_project(project, check):
    report, code, [shared], events = search(project, LARGEST, *ASSERTIONS, check=check)
    scope = {}
    exec(code, scope)
    assert report.verdict == "verified" and (scope["largest"]([]), scope["largest"]([5, 9])) == (None, 9)
    tried, passed = int(shared.against.split()[0]), int(shared.summary.split()[0])
    edits = sum(event.type == "tool_finished" for event in events)
    assert tried > 30 and edits < 3 * passed < 30


def test_a_decorated_method_with_a_private_name_and_super_is_sieved_too(project):
    code = (
        "import functools\n\n\nclass Base:\n    def limit(self):\n        return 50\n\n\nclass Box(Base):\n"
        "    __spare = 0\n\n    @functools.cache\n    def fits(self, n):\n"
        "        return n + self.__spare < super().limit()\n"
    )
    report, fixed, shared, _ = search(project, code, "Box().fits(50)", "Box().fits(10)", "not Box().fits(51)")
    assert not shared[0].summary.startswith(("0 passed", "could not"))
    assert (report.verdict, fixed) == ("verified", code.replace(" < ", " <= "))


def test_a_guess_that_never_ends_does_not_hold_up_the_rest(project):
    code = "def steps(n):\n    count = 0\n    while n > 2:\n        n = n // 2\n        count += 1\n    return count\n"
    _, _, [shared], _ = search(project, code, "steps(2) == 1", "steps(8) == 3")
    passed, failed = (int(part.split()[0]) for part in shared.summary.split(", "))
    assert passed and passed + failed == int(shared.against.split()[0])


def test_where_the_run_cannot_be_shared_the_likeliest_guesses_are_tried_one_by_one(project):
    thread = "import threading\n\nthreading.Thread(target=threading.Event().wait, daemon=True).start()\n\n\n"
    code = f"{thread}def fits(n):\n    return n < 50\n"
    report, fixed, shared, _ = search(project, code, "fits(50)", "fits(10)", "not fits(80)")
    assert shared[0].summary == "could not share a run"
    assert (report.verdict, fixed) == ("verified", code.replace("<", "<="))
