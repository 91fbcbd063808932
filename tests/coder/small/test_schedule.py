"""What is cheapest on this machine is tried first."""

from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from assay.coder.small.guesses import Guesses
from assay.coder.small.patterns.function import Clues
from assay.coder.small.ranking import Suspect
from assay.coder.small.schedule import Schedule
from assay.coder.small.units import functions

UNIT = functions("a.py", "def f(a, b):\n" + "".join(f"    a = min(a + {n}, b - 1) < 0\n" for n in range(12)))[0]


def order(check_seconds, model_seconds, attempts=6):
    schedule, kinds = Schedule(check_seconds, ()), ""
    guessing = partial(Guesses, clues=Clues(), sieve=Mock())
    schedule.aim([Suspect(UNIT, 1, (1,) * len(UNIT.lines))], Mock(prefills=True), guessing, "fix", is_steered=True)
    for _ in range(attempts):
        is_models = schedule.next().is_models
        schedule.record(SimpleNamespace(is_models=is_models), model_seconds if is_models else 8 * check_seconds)
        kinds += "m" if is_models else "g"
    return kinds


@pytest.mark.parametrize(
    ("check_seconds", "model_seconds", "expected"),
    [(0.1, 60, "gggggg"), (1, 60, "ggmggg"), (30, 5, "mmmgmm")],
    ids=["quick checks", "a slow model", "slow checks"],
)
def test_guesses_and_the_model_share_the_time_by_what_they_cost(check_seconds, model_seconds, expected):
    assert order(check_seconds, model_seconds) == expected
