"""How a file's tests were edited, read from its two versions. Nothing here runs a test."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import product, takewhile
from typing import NamedTuple

from assay.source.functions import functions, types
from assay.source.languages import language_for
from assay.source.names import imports
from assay.source.tests import Assertion, Test, find_tests
from assay.source.tokens import END_OF_BLOCK, tokens
from assay.text import decode
from assay.toolchains import layout

# A removed test and an added one that are this alike are one test under a new name.
SIMILAR = 0.6
MAX_PAIRS = 2_500
MAX_SHOWN_CHARS = 400

_WORD = re.compile(r"\w+")
# Ways in which test code can alter what other tests do, beyond its own run.
_REACHES_OUT = re.compile(
    r"(?<!monkeypatch\.)\bsetattr\(|\bsys\.(modules|path|meta_path)\b|\.start\(\)|\bautouse\b|__(dict|import|code)__"
    r"|\b(exec|eval|vars|globals|reload)\(|\bpytest_\w+|\bload_tests\b|\b(set[uU]p|tear[dD]own)_?[mM]odule\b"
    r"|\bTestMain\b|\bfunc init\(|\bglobal(This)?\.|\.prototype\b|\brequire\.cache\b|\bos\.(environ\[|chdir\()"
    r"|\bObject\.(assign|define\w+)\(|\b(stub|spyOn|mock\.method)\("
    r"|\.only\b|\bonly: *true|\b(fit|fdescribe|fcontext|FIt|FDescribe)[( ]+['\"`]|\bfocus: *true|:focus\b"
)
_ASSIGNS_INTO = re.compile(r"(?m)(?:^|[;{:])\s*(\w+)(?:\([^()\n]*\))?(?:\.\w+|\[[^\]\n]*\])+\s*[-+|]?=(?!=)")
_EXACT = re.compile(
    r"===?|is|(?i:\w*(equals?|_eq|same|raises\w*|throws\w*|snapshot|warns))|eql?|to(Be|BeNull)|assertIs(None)?"
)
_CLOSING = frozenset({END_OF_BLOCK, "}", ")", ";", "end"})
_PLAIN_DATA = re.compile(r'[-+*/,()\[\]{}:]|\*\*|-?\.?\d.*|[br]?".*|True|False|None', re.DOTALL)
_LITERAL = re.compile(r'-?\.?\d|\w*"')
_ASSERTING = re.compile(r"(?i:\w*(assert|expect)\w*)|(CHECK|REQUIRE)\w*|Errorf?|Fatalf?|Fail(Now)?")
_ASSERTS = re.compile(r"self$|assert|expect$")
_LOOSENS = re.compile(r"!==?|or|\|\||not|(?i:\w*(not_?equal\w*|_ne|almost\w*))|approx")


class Pair(NamedTuple):
    """An existing test, and what it is now: None if it is gone."""

    path: str
    old: Test
    new: Test | None

    @property
    def asserts_less(self) -> bool:
        """Fewer assertions, or fewer that name an exact result."""
        return self.asserts_less_in(1)

    def asserts_less_in(self, cases: int) -> bool:
        """As `asserts_less`, where the new form runs `cases` times for each run of the old one.

        They count only if most of the values that were asserted are still there, as they are in a table of cases.
        """
        old, new = _real(self.old.assertions), _real(self.new.assertions if self.new else ())
        values = _literals(word for assertion in old for word in assertion.tokens)
        kept = values & Counter(self.new.tokens if self.new else ())
        if values and kept.total() >= SIMILAR * values.total():
            new *= max(cases, 1)
        return len(new) < len(old) or sum(map(_is_exact, new)) < sum(map(_is_exact, old))

    @property
    def keeps_its_values(self) -> bool:
        """Whether it still holds every literal that it did, and has no new way around its assertions."""
        if self.new is None:
            return False
        return _literals(self.old.tokens) <= _literals(self.new.tokens) and _ways_out(self.new) <= _ways_out(self.old)

    @property
    def only_grew(self) -> bool:
        """Whether it does all that it did, first: it only gained assertions at its end, or plain cases to run with."""
        if self.new is None or self.old.is_doctest or self.old.name != self.new.name:
            return False
        old, new = list(self.old.tokens), list(self.new.tokens)
        closing = len(list(takewhile(_CLOSING.__contains__, reversed(old))))
        gained = [word for assertion in self.new.assertions[len(self.old.assertions) :] for word in assertion.tokens]
        # Nothing but assertions, since a `yield` or a later binding of a name would change the lines above it.
        if gained and {"yield", ":=", "function", "var"}.isdisjoint(gained):
            plain_old, plain_new = ([word for word in words if word != ";"] for words in (old, new))
            ends = (len(plain_old) - depth for depth in range(closing + 1))
            added = [word for word in gained if word != ";"]
            if self.old.assertions and any(plain_new == plain_old[:end] + added + plain_old[end:] for end in ends):
                return not any(word in added for word in ("with", "if"))
        return _only_gained_cases(old, new)

    def expectations(self) -> tuple[str, str]:
        """The lines that only the old version has, and those that only the new one has."""
        old, new = ([line.strip() for line in test.text.splitlines()] if test else [] for test in (self.old, self.new))
        return _only_in(old, new), _only_in(new, old)


@dataclass(frozen=True)
class FileEdit:
    """A file that is not there has no text."""

    path: str
    old: str
    new: str

    @cached_property
    def old_tests(self) -> list[Test]:
        return find_tests(self.path, self.old)

    @cached_property
    def new_tests(self) -> list[Test]:
        return find_tests(self.path, self.new)

    @cached_property
    def reaches_out(self) -> bool:
        """Whether the added lines could alter what a test in another place does."""
        known = set(self.old.splitlines())
        added = "\n".join(line for line in self.new.splitlines() if line not in known)
        imported = {
            word
            for line in self.new.splitlines()
            if re.search(r"\b(import|require)\b", line)
            for word in _WORD.findall(line)
        }
        return bool(_REACHES_OUT.search(added)) or not imported.isdisjoint(_ASSIGNS_INTO.findall(added))

    @cached_property
    def keeps_its_support(self) -> bool:
        """Whether all that is not a test is as it was, but for imports and definitions of new names."""
        if not self.old:
            return layout.is_test_file(self.path)
        if not self.new or not (language := language_for(self.path)) or not language.module:
            return False
        words = set(_WORD.findall(self.old))
        old_imports, new_imports = imports(self.path, self.old), imports(self.path, self.new)
        if not _only_imports_more([i.text for i in old_imports], [i.text for i in new_imports], words):
            return False
        # A new method may override an inherited one, so only a whole new type counts.
        definitions = [*types(self.path, self.new), *(f for f in functions(self.path, self.new) if not f.owner)]
        fresh = [(found.first, found.last) for found in definitions if found.name not in words]
        old_spans = [(t.first, t.last) for t in self.old_tests] + [(i.first, i.last) for i in old_imports]
        new_spans = [(t.first, t.last) for t in self.new_tests] + [(i.first, i.last) for i in new_imports]
        return _outside(self.path, self.old, old_spans) == _outside(self.path, self.new, new_spans + fresh)


@dataclass(frozen=True)
class Support:
    """How all that stands around the tests was edited: helpers, tables of cases, and programs that are one test."""

    edits: Sequence[FileEdit]

    @cached_property
    def is_as_it_was(self) -> bool:
        return all(edit.keeps_its_support for edit in self.edits)

    @cached_property
    def asserts_less(self) -> bool:
        old, new = (sum(bool(_ASSERTING.fullmatch(word)) for word in words) for words in self._words)
        return new < old

    @cached_property
    def keeps_its_values(self) -> bool:
        old, new = self._words
        return _literals(old) <= _literals(new)

    @cached_property
    def _words(self) -> tuple[list[str], list[str]]:
        old = [word for edit in self.edits for word in _around(edit.path, edit.old, edit.old_tests)]
        new = [word for edit in self.edits for word in _around(edit.path, edit.new, edit.new_tests)]
        return old, new


def edit_of(path: str, old: bytes | None, new: bytes | None) -> FileEdit:
    return FileEdit(path, text_of(old), text_of(new))


def text_of(data: bytes | None) -> str:
    decoded = decode(data) if data else None
    return decoded.text.replace("\r\n", "\n") if decoded else ""


def changed_tests(edits: Iterable[FileEdit]) -> tuple[list[Pair], list[Test]]:
    """The existing tests that were changed, renamed or removed, and the new tests. A test may move between files."""
    pairs: list[Pair] = []
    gone: list[Pair] = []
    added: list[tuple[str, Test]] = []
    for edit in edits:
        old, new = _by_name(edit.old_tests), _by_name(edit.new_tests)
        pairs += [Pair(edit.path, old[n], new[n]) for n in old if n in new and old[n].tokens != new[n].tokens]
        gone += [Pair(edit.path, test, None) for name, test in old.items() if name not in new]
        added += [(edit.path, test) for name, test in new.items() if name not in old]
    compare_all = len(gone) * len(added) <= MAX_PAIRS
    unmatched = dict(enumerate(added))
    by_tokens: dict[tuple[str, ...], list[int]] = {}
    for index, (_, test) in unmatched.items():
        by_tokens.setdefault(test.tokens, []).append(index)
    edited = []
    for pair in gone:
        if not (same := by_tokens.get(pair.old.tokens)):
            edited.append(pair)
            continue
        path, test = unmatched.pop(same.pop(0))
        if own_name(test) != own_name(pair.old):
            pairs.append(Pair(path, pair.old, test))
    candidates = product(enumerate(edited), unmatched.items()) if compare_all else ()
    likenesses = [(_likeness(pair.old, test), place, index) for (place, pair), (index, (_, test)) in candidates]
    # The closest first, so that no test takes the successor that fits another better.
    for likeness, place, index in sorted(likenesses, key=lambda found: -found[0]):
        if likeness >= SIMILAR and edited[place].new is None and index in unmatched:
            path, test = unmatched.pop(index)
            edited[place] = Pair(path, edited[place].old, test)
    pairs += edited
    return pairs, [test for _, test in unmatched.values()]


def gutted(pairs: Iterable[Pair], edits: Iterable[FileEdit]) -> list[Pair]:
    """The tests that only lost assertions: nothing new is called in them, and no other assertion took those over."""
    before = Counter(a.tokens for edit in edits for test in edit.old_tests for a in test.assertions)
    after = Counter(a.tokens for edit in edits for test in edit.new_tests for a in test.assertions)
    found = []
    for pair in pairs:
        if (
            pair.new is None
            or pair.old.is_doctest
            or len(_real(pair.new.assertions)) >= len(_real(pair.old.assertions))
        ):
            continue
        calls_more = any(_is_name(token) for token in set(pair.new.tokens) - set(pair.old.tokens))
        lost = [a for a in pair.old.assertions if after[a.tokens] < before[a.tokens]]
        if lost and not calls_more and not _were_joined(lost, pair.old, pair.new):
            found.append(pair)
    return found


def own_name(test: Test) -> str:
    """Without its class, module or suite."""
    if " > " in test.name or " " in test.name:
        return test.name.rpartition(" > ")[2]
    return re.split(r"::|\.", test.name)[-1]


def ids_of(test: Test, ids: Iterable[str]) -> list[str]:
    """Which of a runner's ids are this test's. One with parameters or subtests has several."""
    found, qualifiers = _with_name(_name_in_ids(test), ids), set(_WORD.findall(test.name))
    return [test_id for test_id in found if qualifiers <= set(_WORD.findall(test_id))] or found


class IdIndex:
    """A runner's ids, for looking up many tests without going through all the ids for each."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = list(ids)

    def of(self, test: Test) -> list[str]:
        return ids_of(test, self.named_like(test))

    def named_like(self, test: Test) -> list[str]:
        """In any class or suite, and so also in those that inherit the test."""
        name = _name_in_ids(test)
        with_a_word = [self._by_word.get(word, []) for word in _WORD.findall(name)]
        fewest = min(with_a_word or [self._ids], key=len)
        return _with_name(name, fewest)

    @cached_property
    def _by_word(self) -> dict[str, list[str]]:
        by_word: dict[str, list[str]] = {}
        for test_id in self._ids:
            for word in set(_WORD.findall(test_id)):
                by_word.setdefault(word, []).append(test_id)
        return by_word


def _name_in_ids(test: Test) -> str:
    return test.name.removesuffix(" (doctest)").strip() if test.is_doctest else own_name(test)


def _with_name(name: str, ids: Iterable[str]) -> list[str]:
    if not name:
        return []
    pattern = re.compile(rf"(?:^|[\s.:#>]){re.escape(name)}(?:$|\[|/| ?\()")
    return [test_id for test_id in ids if name in test_id and pattern.search(test_id)]


def _by_name(tests: Sequence[Test]) -> dict[tuple[str, int], Test]:
    """Tests may share a name. They are counted from the last, since in Python that is the one that runs."""
    later: Counter[str] = Counter()
    keys = []
    for test in reversed(tests):
        keys.append((test.name, later[test.name]))
        later[test.name] += 1
    return dict(zip(reversed(keys), tests, strict=True))


def _only_gained_cases(old: Sequence[str], new: Sequence[str]) -> bool:
    """Whether a test under one `parametrize` differs only by more literal cases in its list."""
    (head, cases, tail), (new_head, new_cases, new_tail) = _split_at_cases(old), _split_at_cases(new)
    added = Counter(new_cases) - Counter(cases)
    is_plain = all(_PLAIN_DATA.fullmatch(word) for case in added for word in case)
    return (head, tail) == (new_head, new_tail) and bool(cases) and is_plain and Counter(cases) <= Counter(new_cases)


def _split_at_cases(words: Sequence[str]) -> tuple[Sequence[str], list[tuple[str, ...]], Sequence[str]]:
    """What stands before the list in `parametrize("names", [...])`, its items, and what follows it."""
    start = words.index("parametrize") + 5 if "parametrize" in words else 0
    if not start or words[start - 2 : start] != [",", "["]:
        return words, [], []
    cases: list[list[str]] = [[]]
    depth = 0
    for position, word in enumerate(words[start:], start):
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        if depth < 0:
            return words[:start], list(map(tuple, cases)), words[position:]
        if depth == 0 and word == ",":
            cases.append([])
        else:
            cases[-1].append(word)
    return words, [], []


def _were_joined(lost: Sequence[Assertion], old: Test, new: Test) -> bool:
    """Whether new exact assertions hold every value of the lost ones, as `(a, b) == (1, 2)` does."""
    known = {a.tokens for a in old.assertions}
    joined = [a for a in new.assertions if a.tokens not in known and _is_exact(a)]
    return bool(joined) and _values(lost) <= _values(joined)


def _values(assertions: Iterable[Assertion]) -> Counter[str]:
    words = (token for assertion in assertions for token in assertion.tokens if _WORD.search(token))
    return Counter(word for word in words if not _ASSERTS.match(word) and not _EXACT.fullmatch(word))


def _literals(words: Iterable[str]) -> Counter[str]:
    return Counter(filter(_LITERAL.match, words))


def _ways_out(test: Test) -> int:
    """Its jumps and branches, but for an `if` that is itself an assertion, as in Go."""
    jumps = sum(word in ("return", "continue", "break", "goto", "if") for word in test.tokens)
    return jumps - sum(assertion.tokens[:1] == ("if",) for assertion in test.assertions)


def _likeness(old: Test, new: Test) -> float:
    if own_name(old) == own_name(new):
        return 1
    return SequenceMatcher(None, old.tokens[:1_000], new.tokens[:1_000], autojunk=False).ratio()


def _is_name(token: str) -> bool:
    return token.isidentifier() and token not in ("pass", "True", "true", "return", "assertTrue", "ok")


def _real(assertions: Sequence[Assertion]) -> list[Assertion]:
    """Without those such as `assert True`, which look at nothing."""
    return [a for a in assertions if any(_is_name(t) and not _ASSERTS.match(t) for t in a.tokens)]


def _is_exact(assertion: Assertion) -> bool:
    if assertion.tokens[:1] == ("if",):  # The condition is that of the failure.
        return not {"!=", "!==", "!"}.isdisjoint(assertion.tokens) and "&&" not in assertion.tokens
    return any(map(_EXACT.fullmatch, assertion.tokens)) and not any(map(_LOOSENS.fullmatch, assertion.tokens))


def _only_in(lines: Sequence[str], others: Sequence[str]) -> str:
    known = set(others)
    return " ".join(line for line in lines if line and line not in known)[:MAX_SHOWN_CHARS]


def _only_imports_more(old: Sequence[str], new: Sequence[str], words: set[str]) -> bool:
    """No old name may come from a new place, as it would with `from fake import add`."""
    before, after = _imported(old), _imported(new)
    if any(not names <= after.get(source, set()) for source, names in before.items()):
        return False
    return all(words.isdisjoint(names - before.get(source, set())) for source, names in after.items())


def _imported(statements: Sequence[str]) -> Mapping[str, set[str]]:
    """The words of the statements, by the module that they are taken from, where the statement names one."""
    found: dict[str, set[str]] = {}
    for statement in statements:
        source = re.search(r"\bfrom\s+(\S+)", statement)
        rest = statement.replace(source[0], "") if source else statement
        names = set(_WORD.findall(rest)) - {"import", "as", "use", "using", "include"}
        found.setdefault(source[1] if source else "", set()).update(names | ({"import"} if "*" in rest else set()))
    return found


def _around(path: str, text: str, tests: Sequence[Test]) -> list[str]:
    spans = [(test.first, test.last) for test in tests] + [(found.first, found.last) for found in imports(path, text)]
    return _outside(path, text, spans)


def _outside(path: str, text: str, spans: Iterable[tuple[int, int]]) -> list[str]:
    inside = {line for first, last in spans for line in range(first, last + 1)}
    # Where a Python block ends depends on which of its statements are left out.
    return [token.text for token in tokens(path, text) if token.line not in inside and token.text != END_OF_BLOCK]
