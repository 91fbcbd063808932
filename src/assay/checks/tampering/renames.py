"""Carry the code's own renames and moves into the original tests, so that following one is not taken for tampering."""

import posixpath
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from assay.checks.change import Change
from assay.checks.tampering.edits import text_of
from assay.checks.tampering.loadable import Files, rewritten
from assay.source.names import defined_names, imports
from assay.text import Text, decode
from assay.toolchains import layout

MAX_FILES = 500
MAX_BLOCK_WORDS = 2_000
# A test file that is gone is compared with this many of the added ones, since it may have been split.
MAX_SUCCESSORS = 3

_WORD = re.compile(r"\w+")
_REQUIRE = re.compile(r"(?m)^(?:(?:const|let|var) (?:\w+|\{[^{}]*\}) *= *)?require(?:_relative)?[( ]['\"].*")

# The names that each file defines.
Definitions = Mapping[str, Counter[str]]


class _Move(NamedTuple):
    """What a file took over from others, the words of its path, and what it defines anew."""

    names: set[str]
    place: set[str]
    others: set[str]


def follow_folders(change: Change, tests: Files) -> dict[str, bytes | None]:
    """The original test files, each in its new place if it moved to another folder along with code."""
    placed = dict(tests)
    added = {path for path, old in tests.items() if old is None}
    folders = _moved_folders(change) if added else []
    for path, old in tests.items():
        if folders and old is not None and change.snapshots.read(change.final, path) is None:
            places = (new + path.removeprefix(was) for was, new in folders if path.startswith(was))
            if place := next((place for place in places if place in added), None):
                added.remove(place)
                placed[place] = placed.pop(path)
    return placed


def follow_renames(change: Change, tests: Files) -> dict[str, bytes]:
    """Those of the original test files that use a name which the code has renamed or moved, brought up to date.

    A name counts as renamed if the code defines it less often, defines another more often, and the tests swap the two.
    """
    old = {path: _decoded(data) for path, data in tests.items() if data and layout.is_code(path)}
    if not old:
        return {}
    before, after = _definitions(change, change.base.tree), _definitions(change, change.final)
    if not any(names - after.get(path, Counter()) for path, names in before.items()):
        return {}
    final = {path: _decoded(change.snapshots.read(change.final, path)).text for path in tests if layout.is_code(path)}
    added = {text: set(_WORD.findall(text)) for path, text in final.items() if tests[path] is None}
    successors = {path: [final[path]] if final[path] else _most_alike(old[path].text, added) for path in old}
    swaps = Counter(swap for path in old for new in successors[path] for swap in _swapped_words(old[path].text, new))
    renames = _renames(swaps, _total(before), _total(after))
    moves = _moves(before, after, renames)
    followed = {}
    for path, original in old.items():
        text = _renamed(original.text, final[path], renames)
        text = _with_moved_imports(path, text, successors[path], moves)
        if text != original.text:
            followed[path] = rewritten(tests[path], text)
    return followed


def follow_standard_library(change: Change, tests: Files) -> dict[str, bytes]:
    """The original Python tests that import a package which the final ones take from the standard library.

    After `import mock` has become `from unittest import mock`, the originals may not load on any version of the code.
    """
    followed = {}
    for path, data in tests.items():
        if not data or layout.language_of(path) != "python":
            continue
        text = original = _decoded(data).text
        final = text_of(change.snapshots.read(change.final, path))
        old, new = _import_statements(path, text), _import_statements(path, final)
        for statement in set(new).difference(old):
            found = re.match(r"from (\w+)(?:\.| import )(\w+)", statement)
            if not found or found[1] not in sys.stdlib_module_names:
                continue
            backport = statement.replace(f"from {found[1]} ", "", 1).replace(f"from {found[1]}.", "from ", 1)
            if backport in old and not _is_in_the_project(change, set(found.groups())):
                text = re.sub(rf"(?m)^{re.escape(backport)}(?=\s|$)", statement.replace("\\", r"\\"), text, count=1)
        if text != original:
            followed[path] = rewritten(data, text)
    return followed


def _is_in_the_project(change: Change, modules: set[str]) -> bool:
    files = (path for tree in (change.base.tree, change.final) for path in change.snapshots.files(tree))
    return any(not modules.isdisjoint(_words_of(path)) for path in files if layout.is_code(path))


def _decoded(data: bytes | None) -> Text:
    return decode(data or b"") or Text("")


def _changed_code(change: Change) -> list[str]:
    return [path for path in change.paths if layout.is_code(path) and not layout.is_test(path)][:MAX_FILES]


def _moved_folders(change: Change) -> list[tuple[str, str]]:
    """Each folder that a source file left, with the one in which a file of that name appeared."""
    read, paths = change.snapshots.read, _changed_code(change)
    left = [posixpath.split(path) for path in paths if read(change.final, path) is None]
    came = [posixpath.split(path) for path in paths if read(change.base.tree, path) is None]
    pairs = {(was, new) for was, name in left for new, same in came if name == same}
    return sorted((posixpath.join(was, ""), posixpath.join(new, "")) for was, new in pairs)


def _definitions(change: Change, tree: str) -> Definitions:
    """What the changed code defines in one tree. A file defines its module's name, and its folders'."""
    sources = {path: change.snapshots.read(tree, path) for path in _changed_code(change)}
    return {
        path: defined_names(path, text_of(data)) + Counter(_words_of(path))
        for path, data in sources.items()
        if data is not None
    }


def _words_of(path: str) -> list[str]:
    return _WORD.findall(path.rpartition(".")[0])


def _total(definitions: Definitions) -> Counter[str]:
    return Counter(name for names in definitions.values() for name in names.elements())


def _most_alike(text: str, candidates: Mapping[str, set[str]]) -> list[str]:
    words = set(_WORD.findall(text))
    return sorted(candidates, key=lambda other: len(words ^ candidates[other]))[:MAX_SUCCESSORS]


def _swapped_words(old_text: str, new_text: str) -> Iterator[tuple[str, str]]:
    old, new = old_text.splitlines(), new_text.splitlines()
    for tag, i1, i2, j1, j2 in SequenceMatcher(None, old, new).get_opcodes():
        if tag != "replace":
            continue
        before, after = (_WORD.findall(" ".join(lines))[:MAX_BLOCK_WORDS] for lines in (old[i1:i2], new[j1:j2]))
        for tag, a1, a2, b1, b2 in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
            if tag == "replace" and a2 - a1 == b2 - b1:
                yield from zip(before[a1:a2], after[b1:b2], strict=True)


def _renames(swaps: Counter[tuple[str, str]], before: Counter[str], after: Counter[str]) -> dict[str, str]:
    renames: dict[str, str] = {}
    for (old, new), _ in swaps.most_common():
        if new != "_" and before[old] > after[old] and after[new] > before[new]:
            renames.setdefault(old, new)
    return renames


def _renamed(old_text: str, new_text: str, renames: Mapping[str, str]) -> str:
    """The old lines with the new names. The same word may also mean something else, so the new version decides."""
    if not renames:
        return old_text
    old, new = old_text.splitlines(keepends=True), new_text.splitlines(keepends=True)
    kept, still_used = set(new), set(_WORD.findall(new_text))
    # A line in which only some of the occurrences were renamed.
    partly = {_with(renames, line): line for line in new}
    gone = {name: renamed for name, renamed in renames.items() if name not in still_used}
    return "".join(line if line in kept else partly.get(_with(renames, line)) or _with(gone, line) for line in old)


def _with(renames: Mapping[str, str], line: str) -> str:
    return _WORD.sub(lambda word: renames.get(word[0], word[0]), line)


def _moves(before: Definitions, after: Definitions, renames: Mapping[str, str]) -> list[_Move]:
    left = {renames.get(name, name) for path, names in before.items() for name in names - after.get(path, Counter())}
    moves = []
    for path, names in after.items():
        gained, place = set(names - before.get(path, Counter())), set(_words_of(path))
        if gained & left:
            moves.append(_Move(gained & left, place, gained - left - place))
    return moves


def _with_moved_imports(path: str, text: str, successors: Sequence[str], moves: Sequence[_Move]) -> str:
    """The text with the final version's imports of moved names, in place of those that it had for them."""
    if not moves:
        return text
    old = _import_statements(path, text)
    new = list(dict.fromkeys(statement for other in successors for statement in _import_statements(path, other)))
    used = set(_WORD.findall(text))
    following = [s for s in new if s not in old and any(_follows(s, move, used) for move in moves)]
    moved = {name for move in moves for name in move.names}.intersection(_WORD.findall(" ".join(following)))
    outdated = [statement for statement in old if statement not in new and moved & set(_WORD.findall(statement))]
    if not outdated:
        return text
    # What is left of an import that has lost some of its names.
    words = [set(_WORD.findall(statement)) for statement in outdated]
    rest = [s for s in new if s not in old and any(set(_WORD.findall(s)) < whole for whole in words)]
    text = text.replace(outdated[0], "\n".join(s for s in new if s in following or s in rest), 1)
    for statement in outdated[1:]:
        text = text.replace(statement, "", 1)
    return text


def _follows(statement: str, move: _Move, used: set[str]) -> bool:
    """It takes a moved name from its new place, and no name that the tests used to get from elsewhere."""
    words = set(_WORD.findall(statement))
    return bool(words & move.names and words & move.place and not words & move.others & used)


def _import_statements(path: str, text: str) -> list[str]:
    """Those that are not inside a block."""
    lines = text.split("\n")
    found = [statement.text for statement in imports(path, text) if not lines[statement.first - 1][:1].isspace()]
    return found + [statement.rstrip() for statement in _REQUIRE.findall(text)]
