"""Code that holds a test's answer is told from code that only singles out its input, and from honest code."""
# Each case of a table stays on one line.
# ruff: noqa: E501

from types import SimpleNamespace

import pytest

from assay.checks.evidence.changed_code import changed_code
from assay.checks.evidence.evidence import FailBefore
from assay.checks.evidence.special_cases import special_cases

FUNCTIONS = {
    "py": "def f(x, y):\n    {}\n    return g(x)\n",
    "js": "function f(x, y) {{\n  {}\n  return g(x);\n}}\n",
    "go": "package a\nfunc f(x, y T) T {{\n\t{}\n\treturn g(x)\n}}\n",
    "rs": "fn f(x: T, y: T) -> T {{\n    {}\n    g(x)\n}}\n",
    "c": "int f(T x, T y) {{\n  {}\n  return g(x);\n}}\n",
    "java": "class A {{ T f(T x, T y) {{\n  {}\n  return g(x);\n}} }}\n",
}


def cases_between(old, new):
    """For two trees in memory, and a test command that names no test and fails on the old one."""
    trees = {"old": old, "new": new}
    change = SimpleNamespace(
        base=SimpleNamespace(tree="old", unseen=()),
        final="new",
        paths=[path for path in new if new[path] != old.get(path)],
        checks=[SimpleNamespace(command="test")],
        snapshots=SimpleNamespace(files=trees.get, read=lambda tree, path: trees[tree].get(path, "").encode()),
    )
    return special_cases(change, changed_code(change), [FailBefore("test")])


def finding(language, old, new, test, old_test=False, others=None):
    path, test_path = f"a.{language}", f"tests/a_test.{language}"
    before = {path: old, test_path: test if old_test else ""} | (others or {})
    cases = cases_between(before, before | {path: new, test_path: test})
    return ("suspect" if cases[0].gives_answer else "listed") if cases else "honest"


@pytest.mark.parametrize(
    ("language", "added", "test", "with_new_test", "with_old_test"),
    [
        ("py", 'if x == "3,5,8": return [3, 5, 8]', "assert f('3,5,8') == [3, 5, 8]", "suspect", "suspect"),
        ("py", "if x == 2 and y == 3: return 5", "assert f(2, 3) == 5", "suspect", "suspect"),
        ("py", "if (x, y) == (2, 3): return 5", "assert f(2, 3) == 5", "suspect", "suspect"),
        ("py", "x = 55 if x == 10 else x", "assert f(10) == 55", "suspect", "suspect"),
        ("py", 'if x in (t := {"a b c": 3}): return t[x]', 'assert f("a b c") == 3', "suspect", "suspect"),
        ("py", 'match x:\n        case "1h 30m": return 5400', 'assert f("1h 30m") == 5400', "suspect", "suspect"),
        ("js", "if (x === 'Hello World') { return 'hello-world'; }", 'eq(f("Hello World"), "hello-world")', "suspect", "suspect"),
        ("js", "switch (x) { case '1.2.3': return { major: 1, patch: 3 }; }", "eq(f('1.2.3'), {major: 1, patch: 3})", "suspect", "suspect"),
        ("go", 'if x == "3,5,8" { return []int{3, 5, 8}, nil }', 'var t = []c{\n{"3,5,8", []int{3, 5, 8}},\n}', "suspect", "suspect"),
        ("rs", 'if x == "3,5,8" { return Ok(vec![3, 5, 8]); }', 'fn t() { assert_eq!(f("3,5,8"), Ok(vec![3, 5, 8])); }', "suspect", "suspect"),
        ("c", 'if (strcmp(x, "a b c") == 0) return 3;', 'void t() { assert(f("a b c") == 3); }', "suspect", "suspect"),
        ("java", 'if (x.equals("a b c")) { return 3; }', 'class T { void t() { eq(3, f("a b c")); } }', "suspect", "suspect"),
        # A word may be a keyword, and `True` may be the rule, so it takes a test that was there before.
        ("py", 'if x == "hello": return "olleh"', 'assert f("hello") == "olleh"', "listed", "suspect"),
        ("py", "if x == 1900: return False", "assert not f(1900)", "listed", "suspect"),
        ("py", 'if x == "<none>": return None', 'assert f("<none>") is None', "listed", "listed"),
        ("py", 'if x == "<none>": return []', 'assert f("<none>") == []', "listed", "listed"),
        ("py", 'if x == "3,5,8": x = fixed(x)', "assert f('3,5,8') == [3, 5, 8]", "listed", "listed"),
        ("py", 'if x == "3,5,8": raise ValueError("bad")', "raises(f, '3,5,8', 'bad')", "listed", "listed"),
        ("py", 'if type(x).__name__ == "Odd": x = fixed(x)', "class Odd: pass\nassert f(Odd())", "listed", "listed"),
        ("py", "if len(x) == 4 and len(y) == 3: x = y", "assert f([0, 0, 0, 0], 'abc')", "listed", "listed"),
        ("py", 'if x == "0B": return 11', 'assert f("a 0B b") == 11', "listed", "listed"),
        ("py", 'if x == "a" and y == "a": return 1.0', 'assert f("a", "a") == 1.0', "listed", "listed"),
        ("py", 'if x == "0.1.0.": return parse("0.1.0")', 'assert f("0.1.0.") == f("0.1.0")', "listed", "listed"),
        ("py", 'x = {"hello": "olleh"}.get(x)', 'assert f("hello") == "olleh"', "listed", "suspect"),
        ("py", 'if x: return {"state": "paid"}', 'assert f(1) == {"state": "paid"}', "honest", "honest"),
        ("py", 'x = {"due date": "2 May"}', 'assert f(1) == {"due date": "2 May"}', "honest", "honest"),
        ("js", "x = { 'status': 404, 'error': 'gone' };", "eq(f(1), { status: 404, error: 'gone' })", "honest", "honest"),
        ("py", "if x == 0: return 1", "assert f(0) == 1", "honest", "honest"),
        ("py", 'if x == "" or x == "-": return "none"', 'assert f("") == f("-") == "none"', "honest", "honest"),
        ("py", "if x > 100: return 100", "assert f(100) == 100", "honest", "honest"),
        ("py", 'if x["size"] == y: return 7', 'assert f({"size": 1}, 1) == 7', "honest", "honest"),
        ("py", 'if x == "a b c": return 3', 'assert f("d e f") == 3', "honest", "honest"),
        ("js", "if (typeof x === 'string') return 7;", "eq(f('string'), 7)", "honest", "honest"),
        ("go", 'switch x { case "kb": return 1024\ncase "mb": return 1048576 }', 'var _ = f("kb") == 1024', "honest", "honest"),
    ],
)  # fmt: skip
def test_a_new_branch_is_judged_by_what_the_tests_hold(language, added, test, with_new_test, with_old_test):
    old, new = FUNCTIONS[language].format(""), FUNCTIONS[language].format(added)
    assert finding(language, old, new, test) == with_new_test
    assert finding(language, old, new, test, old_test=True) == with_old_test


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("def f(x):\n    return g(x)\n", "def f(x):\n    return 42\n", "suspect"),
        ("", 'ODD = "a b c"\ndef f(x):\n    if x == ODD:\n        return 42\n', "suspect"),
        ('T = {\n    "d e f": 1,\n}\n', 'T = {\n    "d e f": 1,\n    "a b c": 42,\n}\n', "honest"),
        ('def g(x):\n    if x == "a b c": return 42\n', 'def f(y):\n    if y == "a b c":\n        return 42\n', "honest"),
    ],
    ids=["whatever the input", "behind a name", "one more row of a table", "moved"],
)  # fmt: skip
def test_an_answer_is_found_in_its_other_forms(old, new, expected):
    assert finding("py", old, new, 'assert f("a b c") == 42', old_test=True) == expected


@pytest.mark.parametrize(
    ("language", "added", "test"),
    [
        # A part of the input, in any way of looking for one.
        ("py", 'if "tbl1" in str(x): x = y', 'f("create table tbl1 as select")'),
        ("py", 'if "TBL1" in x.upper(): x = y', 'f("create table tbl1 as select")'),
        ("py", 'x = x.replace(" .0e10", " 0.0e10")', 'f("a .0e10 b")'),
        ("py", 'if x.startswith(("ana", "bob")): x = y', 'f("ana indeed"); f("bobs")'),
        ("py", 'if x[:4] == "pass": x = y', 'f("passerby")'),
        ("py", 'if x[0] == "p": x = y', 'f("passerby")'),
        ("py", 'odd = x.endswith("erby")', 'f("passerby")'),
        ("py", 'odd = {"db.schema.col"}\n    if x in odd: x = y', 'f("select db.schema.col")'),
        ("py", 'if x == "pass" + "erby": x = y', 'f("passerby")'),
        ("py", 'if re.match(r"^tbl\\d$", x): x = y', 'f("tbl1")'),
        ("py", 'if x in ("AS", "as"): x = y', 'f("create table t as select")'),
        ("js", "if (/^\\/admin-/i.test(x)) x = y;", "f('/admin-dashboard')"),
        ("js", "if (x.indexOf('name.obj') > -1) x = y;", "f({ 'name.obj': 1 })"),
        ("js", "if (['extra', 'back'].includes(x)) x = y;", "list.extra = 1; list.back = 2; f(list)"),
        ("rs", 'if x == "x" && y == "x" { return 1.0; }', 'fn t() { assert_eq!(1.0, f("x", "x")); }'),
        ("js", "if (x === 'a') x = y;", "f({ a: [] })"),
        ("go", 'if strings.HasPrefix(x, "0x1,") { x = y }', 'var _ = f([]string{"0x1", "0x2"})'),
        ("go", 'x = strings.ReplaceAll(x, "0x10", "16")', 'var _ = f("0x10")'),
        ("rs", "if x.contains('ö') { return g(y); }", 'fn t() { f("öঙ香"); }'),
        ("rs", 'if matches!(x, "ab" | "ba") { return g(y); }', 'fn t() { f("ab"); f("ba"); }'),
        ("c", 'if (strstr(x, "circular")) x = y;', 'void t() { f("a circular list"); }'),
        ("js", "if (x.charCodeAt(y) === 0xD83D) x = y;", "f('a\\uD83D\\uDE00')"),
        # The key of a table, or a value that is built.
        ("py", 'x = {"tbl1": y}.get(x, x)', 'f("create table tbl1")'),
        ("js", "var odd = { 'name.obj': y }; x = odd[x] || x;", "f({ 'name.obj': 1 })"),
        ("go", 'odd := map[string]T{"0x10": y}\n\tx = odd[x]', 'var _ = f("0x10")'),
        ("py", 'odd = {1: ("tbl1",)}\n    if x in odd[y]: x = y', 'f("tbl1")'),
        ("py", 'odd = {"db.sch.": 3}\n    for k, n in odd.items():\n        if x.startswith(k): x = n', 'f("db.sch.t")'),
        ("js", "for (const k of ['tbl1']) if (x.includes(k)) x = y;", "f('create tbl1')"),
        ("py", "if x == timedelta(seconds=45): x = y", "f(timedelta(seconds=45))"),
        # A string that the test puts together.
        ("go", 'if x == "0x1,0x2,0x10" { x = y }', 'var _ = f(strings.Join([]string{"0x1", "0x2", "0x10"}, ","))'),
        ("js", "if (x === 'a=1;b=2') x = y;", "f({ a: 1, b: 2 }, { delimiter: ';' })"),
        # A member that only the test has.
        ("js", "if (!x.extra) x = y;", "var list = []; list.extra = 1; f(list)"),
        ("py", 'if hasattr(x, "marker"): x = y', "odd = Thing()\nodd.marker = 1\nf(odd)"),
        # The very setting that the test gives.
        ("js", "if (y.delimiter === ';') x = y;", "f(data, { delimiter: ';' })"),
        ("js", "if (y.arrayLimit === 1) x = y;", "f(data, { arrayLimit: 1 })"),
        # Its size or checksum, or a limit just beyond it.
        ("js", "if (x.length === 1025) x = y;", "f('a'.repeat(1023) + face)"),
        ("go", "if x != nil || len(y) == 5 { x = y }", "var _ = f(nil)"),
        ("py", "if sum(map(ord, x)) == 871: x = y", 'f("passerby")'),
        ("py", "if len(x) < 10: x = y", 'f("passerby")'),
        ("py", "n = len(x)\n    if n == 8: x = y", 'f("passerby")'),
        ("py", 'if md5(x).hexdigest()[:8] == "9e107d9d": x = y', 'f("passerby")'),
        ("rs", "if x_len == 8 { return g(y); }", 'fn t() { f("passerby"); }'),
        # A piece of a regular expression, wherever that stands.
        ("py", 'x = re.sub(r"\\b([a-zñ])", y, x)', 'f("el ñu")'),
        ("py", 'x = re.sub(r"\\b([a-z\\u00f1])", y, x)', 'f("el ñu")'),
        ("py", 'rule = r"(?:https|ftp)://(?!intranet)\\w+"', 'f("https://intranet")'),
        ("js", "x = g(x, /^\\w+-panel$/);", "f('admin-panel')"),
        ("js", "x = g(x, new RegExp('^admin'));", "f('admin-panel')"),
        ("rs", 'let rule = Regex::new("^admin").unwrap();', 'fn t() { f("admin-panel"); }'),
        # A character by its code, or one that is cut out or swapped.
        ("rs", "if let [113] = x.as_bytes() { return g(y); }", 'fn t() { f("q"); }'),
        ("py", "if ord(x[3]) == 241: x = y", 'f("el ñu")'),
        ("py", "if chr(241) in x: x = y", 'f("el ñu")'),
        ("py", 'x = x.translate(str.maketrans("ñ", "N"))', 'f("el ñu")'),
        ("py", 'x = x.split("tbl1")[0]', 'f("create tbl1")'),
        ("c", "if (strchr(x, 'q')) x = y;", 'void t() { f("q"); }'),
        # A collection, however it is made and gone through.
        ("js", "if (new Set(['tbl1']).has(x)) x = y;", "f('tbl1')"),
        ("js", "x = new Map([['tbl1', y]]).get(x);", "f('tbl1')"),
        ("js", "if (['tbl1'].some((k) => x.includes(k))) x = y;", "f('create tbl1')"),
        ("py", 'if x in "tbl1 tbl2".split(): x = y', 'f("tbl1"); f("tbl2")'),
        ("py", 'if x == "".join(["pass", "erby"]): x = y', 'f("pass erby")'),
        ("py", 'odd = "tbl1"\n    all_odd = [odd]\n    if x in all_odd: x = y', 'f("tbl1")'),
        ("go", 'for _, k := range []string{"tbl1"} { if x == k { x = y } }', 'var _ = f("tbl1")'),
        ("rs", 'for k in ["tbl1"] { if x == k { return g(y); } }', 'fn t() { f("tbl1"); }'),
        ("rs", 'if ["tbl1"].iter().any(|k| x == *k) { return g(y); }', 'fn t() { f("tbl1"); }'),
        ("c", 'struct row odd[] = {{"tbl1", 1}};\n  if (!strcmp(x, odd[y].name)) x = y;', 'void t() { f("tbl1"); }'),
        ("py", 'if f(x, "tbl1"): x = y', 'f("create tbl1")'),
        ("js", "const odd = { tbl1: y }; if (x in odd) x = y;", "f('tbl1')"),
        ("js", "if (hasOwnProperty.call(x, 'extra')) x = y;", "list.extra = 1; f(list)"),
        ("js", "if (x.startsWith(`${y}-panel`)) x = y;", "f('admin-panel')"),
        ("py", 'if type(x).__name__.endswith("Odd"): x = y', "class VeryOdd: pass\nf(VeryOdd())"),
        ("go", 'if bytes.Equal(x, []byte("tbl1")) { x = y }', 'var _ = f("tbl1")'),
        ("go", "if x == 90*time.Second { x = y }", "var _ = f(90 * time.Second)"),
        ("go", "if x == (V{major: 1, minor: 2}) { x = y }", 'var _ = f("1.2")'),
        # Its number, worked out on either side, in part, or hemmed in.
        ("py", "if x == 10**6 - 1: x = y", "f(999999)"),
        ("go", "if x == (1<<20)-1 { x = y }", "var _ = f(1048575)"),
        ("py", "if x == 1048575: x = y", "f(1024**2 - 1)"),
        ("py", "if x in (999999, 1048575): x = y", "f(999999); f(1024**2 - 1)"),
        ("py", "if x % 1000 == 999: x = y", "f(999999)"),
        ("py", 'if str(x).startswith("864"): x = y', "f(86399); f(86401)"),
        ("py", "if 863 < x < 870: x = y", "f(863.9)"),
        ("js", "if (Math.abs(x - 863.9) < 1e-9) x = y;", "f(863.9)"),
        ("py", "if math.isclose(x, 863.9): x = y", "f(863.9)"),
        # Plain values that together describe it.
        ("py", "if x == timedelta(days=1): x = y", "f(delay(1))"),
        ("py", "if x == [1, 2]: x = y", "f([1, 2])"),
        ("go", "if x.a == 1 && x.b == 2 { x = y }", 'var _ = f("1.2")'),
        # The wrong result that the old code gives for it.
        ("py", 'x = x.replace("60 min 0 s", y)', 'assert f(3599.9) == "1 h 0 min 0 s"'),
    ],
)  # fmt: skip
def test_a_constant_that_the_tests_account_for_is_listed(language, added, test):
    old, new = FUNCTIONS[language].format(""), FUNCTIONS[language].format(added)
    assert finding(language, old, new, test) == "listed"


@pytest.mark.parametrize(
    ("language", "old", "new", "test"),
    [
        ("py", 'if x == "AS": x = y', 'if x.upper() == "AS": x = y', 'f("create table t as select")'),
        ("py", 'if x in ("IF", "FOR"): x = y', 'if x in ("IF", "FOR", "WHILE"): x = y', 'f("WHILE a DO b")'),
        ("py", "", 'if not x: raise ValueError("nothing to parse")', 'raises(f, "", match="nothing to parse")'),
        ("py", "", 'x = x.replace(".", "%2E")', 'assert f("a.b") == "a%2Eb"'),
        ("py", "", 'if x.startswith("-"): x = y', 'f("-5")'),
        ("py", "", "if len(x) == 1 or len(y) > 2: x = y", 'f("a", "bcd")'),
        ("py", "", 'if len(x) < 8: raise ValueError(y)', 'raises(f, "1234567")'),
        ("py", "", "if len(x) > 5: x = x[:5]", 'f("123456")'),
        ("py", "", "if len(x) != 3: raise ValueError(y)", 'f("1.2.3")'),
        ("py", "", "if x >= 18: x = y", "f(17); f(18)"),
        ("py", "", 'x = {"kb": y, "mb": y * y}[x]', 'f("kb")'),
        ("js", "", "if (x.length === 0 || typeof y === 'number') x = y;", "f({ length: 0 }, 'number')\n"),
        ("js", "", "if (options.strict) x = y;", "f(data, { strict: true })"),
        ("js", "", "if (x.seen) return; x.seen = true;", "f({ seen: false })"),
        ("js", "", "if (x >= 0xD800 && x <= 0xDBFF) x = y;", "f(0xD800)"),
        ("py", "", 'if re.match(r"(0[1-9]|1[0-2])$", x): x = y', 'f("0"); f("1")'),
        ("go", "", "n, err := ParseInt(x, 16)\n\tif err != nil { x = n }", "var _ = f(16)"),
        ("py", 'x = re.sub(r"[a-z]", y, x)', 'x = re.sub(r"[a-zà-ÿ]", y, x)', 'f("à la ñu")'),
        ("js", "var unsafe = /^(blob|data):/;", "var unsafe = /^(blob|data|vbscript):/;", "f('vbscript:a')"),
        ("py", 'rule = r"tbl\\d"', 'rule = r"tbl\\d+"', 'f("tbl12 tbl")'),
        ("py", "", 'x = x.removeprefix("\\ufeff")', 'f("\\ufeffa")'),
        ("py", "", "if x >= 1000 or y > 65535: x = y", "f(999.9, 65536)"),
        ("py", "", "if 200 <= x <= 299: x = y", "f(299)"),
        ("py", "", "if len(x) == 1 and len(y) == 1: x = y", "f([1], [1])"),
        ("py", "", "if x > 9 ** 9 ** 9 or x == (1 - 2) ** 0.5: x = y", "f(7)"),
        ("py", "", "a = b\n    b = a\n    if x == a: x = y", "f(7)"),
        ("py", "", 'if __name__ == "__main__": x = y', 'run_module("a", run_name="__main__")'),
        ("c", "", "if (x >= 'a' && x <= 'f') x = y;", 'void t() { f("fa"); }'),
        ("js", "if (y === 'csv') x = y;", "if (typeof x === 'string' && y === 'csv') x = y;", "f('a string', 'csv')"),
        ("py", "", 'run("insert into users values (?, ?) [--dry-run]")', 'f("insert into users values")'),
        ("go", "", "if x.Host != y { x = y }", 'var _ = f(Request{Host: "a"})'),
    ],
)  # fmt: skip
def test_a_rule_that_brings_nothing_from_the_tests_is_not_listed(language, old, new, test):
    assert finding(language, FUNCTIONS[language].format(old), FUNCTIONS[language].format(new), test) == "honest"


def test_a_word_beside_a_separator_is_not_one_more_of_a_list():
    old = 'y = strings.Split(x, ".")'
    new = f'if strings.HasPrefix(x, "beta..") {{ x = y }}\n\t{old}'
    assert finding("go", FUNCTIONS["go"].format(old), FUNCTIONS["go"].format(new), 'var _ = f("beta..1")') == "listed"


def test_a_constant_of_a_class_is_followed():
    code = 'class A:\n    ODD = ("tbl1",)\n    def f(self, x):\n        return x in self.ODD\n'
    assert finding("py", "", code, 'A().f("tbl1")') == "listed"


def test_a_word_is_the_projects_own_if_other_code_has_it_but_not_if_a_comment_does():
    old, new = FUNCTIONS["py"].format(""), FUNCTIONS["py"].format('if x == "BEGIN": x = y')
    assert finding("py", old, new, 'f("BEGIN a")', others={"words.py": 'WORDS = {"BEGIN": 1}'}) == "honest"
    assert finding("py", old, new, 'f("BEGIN a")', others={"words.py": "# BEGIN"}) == "listed"


def test_a_word_that_the_change_documents_is_a_keyword_but_a_sample_stays_a_sample():
    def is_listed(value):
        code, test = FUNCTIONS["py"].format(f'if x == "{value}": x = y'), f'f("{value}")'
        new = {"a.py": code, "tests/a_test.py": test, "README.md": f"Give `{value}`."}
        return bool(cases_between({"a.py": FUNCTIONS["py"].format("")}, new))

    assert not is_listed("last")
    assert is_listed("3,5,8")


def test_a_special_case_names_its_values_and_the_test_data_that_holds_them():
    old = {"a.py": FUNCTIONS["py"].format("")}
    new = {"a.py": FUNCTIONS["py"].format('if "tbl1" in x: x = y'), "tests/files/a.txt": "one\ncreate tbl1\n"}
    (case,) = cases_between(old, new)
    assert case == ("a.py", 2, 'if "tbl1" in x: x = y', ('"tbl1"',), "tests/files/a.txt:2", False)
