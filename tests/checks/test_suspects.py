"""A fault is found from what the failing tests ran, and every model is told."""

import sys

import pytest
from support.small_models import CHECK, run, unit_tests

from assay.checks.suspects import is_named_in, ochiai
from assay.testing import ScriptedModel, call
from assay.toolchains.check import Failure

# The failing test names only `price`, and no error passes through the faulty function.
SHOP = {
    "shop.py": (
        "def plain(n):\n    return n\n\n\ndef bulk(n):\n    return n * 2\n\n\ndef unused(n):\n    return n\n\n\n"
        "def price(kind, n):\n    return globals()[kind](n)\n"
    ),
    "test_shop.py": unit_tests("from shop import price", "price('plain', 1) == 1", "price('bu' 'lk', 4) == 2"),
}


def test_a_line_scores_by_ochiais_formula():
    failing, passing = [{"a": [1, 2, 3]}, {"a": [1, 2]}], [{"a": [1, 4]}, {"a": [1], "b": [1]}]
    assert ochiai(failing, passing) == {"a": pytest.approx({1: 2 / 8**0.5, 2: 1, 3: 1 / 2**0.5})}


@pytest.mark.parametrize(
    ("name", "test", "expected"),
    [
        ("with_tax", "tests/test_a.py::test_with_tax_rounds[1]", True),
        ("withTax", "TestWithTax", True),
        ("tax", "tests/tax.py::test_syntax", False),
        ("__eq__", "test_sequence", False),
    ],
)
def test_a_tests_name_points_at_a_function_only_by_whole_words(name, test, expected):
    assert is_named_in(name, [Failure(test)]) == expected


@pytest.mark.parametrize("first", [call("check"), "Done."], ids=["the check tool", "an objection"])
def test_a_strong_model_is_given_the_top_suspects(project, first):
    model = ScriptedModel(first, *["Done."] * 3)
    run(project, model, "Fix it.", SHOP, check=[CHECK], check_retries=1)
    told = model.requests[1].messages[-1].text
    assert "by what the failing tests ran: bulk (shop.py:6), price (shop.py:14)" in told
    assert "unused" not in told


@pytest.mark.parametrize(
    ("assertion", "blames_repr"),
    [("double(Box(2)) == Box(4)", False), ("repr(Box(2)) == 'Box(2)'", True)],
    ids=["a runner describes the values", "the test asks for it"],
)
def test_repr_is_a_suspect_only_if_the_test_itself_calls_it(project, assertion, blames_repr):
    files = {
        "box.py": (
            "class Box:\n    def __init__(self, n):\n        self.n = n\n\n    def __eq__(self, other):\n"
            "        return self.n == other.n\n\n    def __repr__(self):\n        return f'<{self.n}>'\n\n\n"
            "def double(box):\n    return Box(box.n * 3)\n"
        ),
        "test_box.py": (
            "from box import *\n\n\ndef test_zero():\n    assert double(Box(0)) == Box(0)\n\n\n"
            f"def test_two():\n    assert {assertion}\n"
        ),
    }
    model = ScriptedModel(*["Done."] * 3)
    run(project, model, "Fix it.", files, check=[f"{sys.executable} -m pytest"], check_retries=1)
    suspects = model.requests[1].messages[-1].text.partition("by what the failing tests ran:")[2]
    assert suspects and ("__repr__" in suspects) == blames_repr
