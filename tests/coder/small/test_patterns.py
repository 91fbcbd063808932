"""The common shapes of small Python fixes are among the guesses."""

import random
import textwrap
from pathlib import Path

import pytest

from assay.coder.small.patterns import python_fixes
from assay.coder.small.patterns.function import Clues
from assay.coder.small.units import functions, parse_python
from assay.toolchains.check import Failure


def clues(message, text):
    return Clues.of([Failure("test_a.py::test", message=message)], {"a.py": text})


def versions(body, message="", around=""):
    text = f"{around}\ndef f(a, b):\n{textwrap.indent(body, '    ')}\n"
    unit = functions("a.py", text)[-1]
    found = python_fixes(unit, range(len(unit.lines)), clues(message, text))
    return [textwrap.dedent("\n".join(lines[1:])) for _, lines in found]


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("if a:\n    return b", "if a is not None:\n    return b"),
        ("return a or 10", "return 10 if a is None else a"),
        ("c = a.strip()\nreturn len(a)", "c = a.strip()\nreturn len(c)"),
        ("return a.split(b)", "return a.rsplit(b)"),
        ("return g(a)", "return g(a, b=b)"),
        ("return g(a, b)", "return g(a)"),
        ("return isinstance(a, list)", "return isinstance(a, (list, tuple))"),
        ("return b(r'\\d+-\\d+', a)", "return b(r'\\d*-\\d+', a)"),
        ("return a / b + 1", "return a / (b + 1)"),
        ("return a[:b]", "return a[:b + 1]"),
        ("for c in a:\n    a.remove(c)", "for c in list(a):\n    a.remove(c)"),
        ("return 'é' + str(a)", "return 'é' + a"),
        ("if a[0]:\n    return b", "if a and a[0]:\n    return b"),
        ("return a and b and g()", "return a and g()"),
        ("b.append(a)", "if a is not None:\n    b.append(a)"),
        ("for c in a:\n    b += c\n    return b", "for c in a:\n    b += c\nreturn b"),
        ("if a:\n    b = 1\ng(b)", "if a:\n    b = 1\n    g(b)"),
        ("a.clear()\nb.extend(a)", "b.extend(a)\na.clear()"),
        ("return a == 'ON'", "return a.upper() == 'ON'"),
        ("if a.get(b):\n    g()", "if b in a:\n    g()"),
        ("return a.__name__", 'return getattr(a, "__name__", repr(a))'),
        ("return a and b or g()", "return a and (b or g())"),
        ("g(self.c)", "if self.c is not None:\n    g(self.c)"),
        ("if a:\n    g()\nelse:\n    b.c = 1", "if a:\n    b.c = 1\n    g()\nelse:\n    b.c = 1"),
        ("return min(a), max(a)", "a = list(a)\nreturn min(a), max(a)"),
    ],
)
def test_a_common_fix_is_tried(wrong, right):
    assert right in versions(wrong)


@pytest.mark.parametrize(
    ("message", "wrong", "right"),
    [
        ("IndexError: list index out of range", "return a[0]", "if not a:\n    return None\nreturn a[0]"),
        ("IndexError: x", "if a[1] == b:\n    g()", "if len(a) > 1 and a[1] == b:\n    g()"),
        ("TypeError: 'NoneType' object is not iterable", "return [*a]", "return [*(a or [])]"),
        (
            "AttributeError: x",
            "c = g()\na.add(c)\nreturn c",
            "c = g()\nif a is None:\n    return c\na.add(c)\nreturn c",
        ),
        ("KeyError: 'x'", "return a[b]", "return a.get(b)"),
        ("StopIteration", "yield next(a)", "try:\n    yield next(a)\nexcept StopIteration:\n    return"),
        *(
            (message, "return g(a)", 'if a < 0:\n    raise ValueError("a must not be negative")\nreturn g(a)')
            for message in ("Failed: DID NOT RAISE <class 'ValueError'>", "AssertionError: ValueError not raised")
        ),
    ],
)
def test_some_fixes_are_tried_only_for_the_error_that_calls_for_them(message, wrong, right):
    assert right in versions(wrong, message)
    assert right not in versions(wrong, "assert 1 == 2")


def test_a_name_is_swapped_for_a_similar_one_of_its_file():
    around = "from shapes import (\n    parse_date,\n    parse_time,\n    unrelated,\n)"
    found = versions("return parse_date(a)", around=around)
    assert "return parse_time(a)" in found and "return unrelated(a)" not in found


def test_on_real_code_each_version_keeps_the_declaration_and_nearly_all_compile():
    files = sorted(Path(__file__).parents[3].glob("src/assay/workspace/*/*.py"))
    units = [(unit, text) for text in map(Path.read_text, files) for unit in functions("a.py", text)]
    tried = valid = 0
    for unit, text in random.Random(3).sample([entry for entry in units if len(entry[0].lines) < 15], 40):
        indexes = range(unit.head, len(unit.lines))
        for index, lines in python_fixes(unit, indexes, clues("KeyError, ValueError not raised", text)):
            assert index in indexes and tuple(lines[: unit.head]) == unit.lines[: unit.head]
            tried += 1
            valid += parse_python(textwrap.dedent("\n".join(lines))) is not None
    assert tried > 1_000 and valid > 0.97 * tried
