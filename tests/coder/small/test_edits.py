"""What the small-model search does to a reply's code before the checks see it."""

import ast
import random
import textwrap
from pathlib import Path

import pytest

from assay.coder.small.guesses import MAX_GUESSES, guesses
from assay.coder.small.imports import with_imports
from assay.coder.small.lines import line_edits, sites
from assay.coder.small.outlines import interface_of, types_for
from assay.coder.small.patterns.function import Clues
from assay.coder.small.ranking import Suspect
from assay.coder.small.splice import smallest_edit
from assay.coder.small.units import Unit, functions, split
from assay.source.tokens import code_only


def function(path, text):
    return functions(path, text)[0]


def suspect(unit):
    return Suspect(unit, 1, (1,) * len(unit.lines))


def mutants(unit):
    return [lines for _, (_, lines) in guesses(suspect(unit), Clues())[:MAX_GUESSES]]


def one_liner(path, line):
    return function(path, f"def f(a, b):\n    {line}\n" if path == "a.py" else f"function f(a, b) {{\n    {line}\n}}\n")


@pytest.mark.parametrize(
    ("path", "wrong", "right"),
    [
        ("a.py", "return a < b", "return a <= b"),
        ("a.py", "return min(a, b)", "return max(a, b)"),
        ("a.py", "return a // b", "return a / b"),
        ("a.py", "a.total -= b", "a.total += b"),
        ("a.py", "return a not in b", "return a in b"),
        ("a.py", "return sum(range(1, len(a)))", "return sum(range(1, len(a) + 1))"),
        ("a.py", "return a[b + 1]", "return a[b]"),
        ("a.py", "return sorted(a, key=len)", "return sorted(a, key=len, reverse=True)"),
        ("a.py", "return b.start - a.end", "return a.end - b.start"),
        ("a.py", "a[b] = b", "a[b] += b"),
        ("a.py", "return 1 if a else b", "return 1 if a is not None else b"),
        ("a.py", "return not a or b", "return a is None or b"),
        ("a.js", "return a === b && !a;", "return a !== b && !a;"),
        ("a.js", "return a.some(b);", "return a.every(b);"),
    ],
)
def test_a_common_slip_is_among_the_guesses(path, wrong, right):
    assert right in [lines[1].strip() for lines in mutants(one_liner(path, wrong))]


def test_no_guess_touches_a_string_or_a_comment_or_turns_a_loop_counter_round():
    guessed = mutants(one_liner("a.py", 'return "min or 1 + 2"  # a < b'))
    assert all('return "min or 1 + 2"  # a < b' in "".join(lines) for lines in guessed)
    assert mutants(one_liner("a.js", "return `a && b`; // a < b")) == []
    loop = function("a.py", "def f(i):\n    while i:\n        i -= 1\n")
    assert not any("+=" in "".join(lines) for lines in mutants(loop))


def test_the_guesses_are_distinct_and_nearly_all_are_valid_code():
    files = sorted(Path(__file__).parents[3].glob("src/assay/workspace/*/*.py"))
    valid = []
    for path in random.Random(2).sample(files, 5):
        for unit in functions("a.py", path.read_text()):
            found = mutants(unit)
            assert len(set(map(tuple, found))) == len(found) <= MAX_GUESSES
            for lines in found:
                valid.append(with_imports("a.py", "(", textwrap.dedent("\n".join(lines)), ()) is not None)
    assert len(valid) > 50 and sum(valid) > 0.9 * len(valid)


def test_the_smallest_edit_has_one_match_and_gives_the_new_text():
    rng = random.Random(4)
    for _ in range(3000):
        before, after = ("\n".join(rng.choices(["a", "aa", "b", "", " "], k=rng.randrange(1, 9))) for _ in range(2))
        old, new = smallest_edit(before, after)
        assert before.find(old) == before.rfind(old)
        assert before.replace(old, new, 1) == after
    assert smallest_edit("a\nb\nc\n", "a\nB\nc\n") == ("b", "B")


@pytest.mark.parametrize(
    ("top", "body", "expected"),
    [
        ("", "math.ceil(x)", "import math\n\n\n"),
        ('"""Doc."""\n\n', "Counter(x)", '"""Doc."""\n\nfrom collections import Counter\n\n'),
        ("#!/bin/env python\nimport os\n\n", "re.sub(os)", "#!/bin/env python\nimport os\nimport re\n\n"),
        ("import os\n", "Box(x)", "import os\nfrom shop.boxes import Box\n"),
        ("", "datetime.now()", "from datetime import datetime\n\n\n"),
        ("from a import *\n", "anything(x)", "from a import *\n"),
        ("", "[y for y in x if len(y)]", ""),
    ],
)
def test_a_name_that_a_reply_newly_uses_is_imported(top, body, expected):
    units = split("src/shop/boxes.py", "class Box:\n    size = 1\n")
    code = f"def f(x):\n    return {body}\n"
    after = with_imports("src/shop/a.py", top, top + code, units)
    assert after == expected + code
    ast.parse(after)


def test_a_reply_that_invents_a_name_is_not_worth_a_check_but_an_old_unknown_name_is_no_bar():
    assert with_imports("a.py", "", "def f():\n    return INVENTED\n", ()) is None
    assert with_imports("a.py", "", "def f():\n    return random\n", ()) is None
    unfit = [*split("wipe.py", "result = wipe()\n"), *split("my-tools/b.py", "def g():\n    pass\n")]
    assert [with_imports("a.py", "", f"x = {name}\n", unfit) for name in ("result", "g")] == [None, None]
    assert with_imports("a.py", "x = _('a')\n", "x = _('b')\n", ()) == "x = _('b')\n"


def test_go_imports_come_and_go_with_their_use():
    plain, using = "package a\n\nfunc F() {}\n", "package a\n\nfunc F() { sort.Ints(nil) }\n"
    assert with_imports("a.go", plain, f"{plain}// Like sort.Ints.\n", ()).startswith(plain)
    imported = with_imports("a.go", plain, using, ())
    assert imported == using.replace("\n\n", '\n\nimport "sort"\n\n')
    assert with_imports("a.go", imported, imported.replace(" sort.Ints(nil) ", ""), ()) == plain


def test_blanking_keeps_every_offset_and_all_that_is_code():
    assert code_only("a.py", "a(f'x {b}', 'c')  # d").replace("\0", "") == "a({b}, )  "
    rng = random.Random(6)
    for _ in range(1000):
        text = "".join(rng.choices(["a", "f", "'", '"', "`", "{", "}", "#", "//", "\\", "\n", "é"], k=20))
        for path in ("a.py", "a.js"):
            assert all(new in (old, "\0") for old, new in zip(text, code_only(path, text), strict=True))


def test_the_lines_to_patch_name_what_changed_or_use_its_result():
    text = "def f(path):\n    log(1)\n    pair = load_all(path)\n    log(2)\n    return pair[0]\n"
    assert sites(suspect(function("a.py", text)), "load_all now returns a dict.")[:2] == [2, 4]


def test_a_new_function_is_shown_the_fields_of_the_type_that_it_takes_and_no_other():
    text = (
        "class Lid:\n    colour: str\n\n\n@dataclass\nclass Box:\n    size: int\n\n    def open(self):\n        pass\n"
    )
    new = Unit("b.py", "largest", 0, ("def largest(boxes)",), 1, is_new=True)
    assert types_for(new, "Add largest(boxes).", (), split("a.py", text)) == ["@dataclass\nclass Box:\n    size: int"]


def test_a_long_function_is_shown_by_its_declaration_and_results():
    unit = function("a.py", "def f(a):\n" + "    a += 1\n" * 40 + "    return {'a': a}\n")
    assert interface_of(unit) == "def f(a):\n    return {'a': a}"


def test_a_word_that_the_model_puts_in_takes_the_models_spacing():
    assert line_edits("    part = path + end", "    part = self.path + end") == ["    part = self.path + end"]
