"""The test files that a change can most directly reach, going by which files name which."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Sequence

from assay.toolchains import layout

MAX_FILES = 20_000
MAX_DISTANCE = 3
MAX_REACHED = 50

_NAMES_A_MODULE = re.compile(r"(?m)^.*\b(?:import|require|require_relative|use|using|include|mod|from)\b.*$")
# These files stand for their folder.
_INDEXES = ("__init__", "index", "mod", "lib", "main")


def reached_tests(changed: Sequence[str], files: Iterable[str], read: Callable[[str], bytes | None]) -> list[str]:
    """The changed test files, and the nearest ones that import changed code, directly or through other files."""
    code = [path for path in files if layout.is_code(path)][:MAX_FILES]
    imported = {path: _imported_words(read(path) or b"") for path in code}
    tests = [path for path in changed if path in imported and layout.is_test_file(path)]
    frontier = {path for path in changed if layout.is_code(path) and path not in tests}
    seen = set(changed)
    for _ in range(MAX_DISTANCE):
        names = {_module(path) for path in frontier}
        frontier = {
            path
            for path in imported.keys() - seen
            if not names.isdisjoint(imported[path]) or (layout.is_test_file(path) and _subject(path) in names)
        }
        seen |= frontier
        if found := sorted(filter(layout.is_test_file, frontier)):
            return [*tests, *found][:MAX_REACHED]
    return tests[:MAX_REACHED]


def tests_naming(names: Collection[str], files: Iterable[str], read: Callable[[str], bytes | None]) -> list[str]:
    """The test files that use one of the names, in any way."""
    pattern = re.compile(rf"\b(?:{'|'.join(map(re.escape, names))})\b".encode())
    return [path for path in files if names and pattern.search(read(path) or b"")]


def importers(paths: Sequence[str], files: Iterable[str], read: Callable[[str], bytes | None]) -> list[str]:
    """Those of the other files that import one of `paths`."""
    names = set(map(_module, paths))
    return [path for path in files if path not in paths and not names.isdisjoint(_imported_words(read(path) or b""))]


def _imported_words(source: bytes) -> set[str]:
    return set(re.findall(r"[\w-]+", " ".join(_NAMES_A_MODULE.findall(source.decode(errors="surrogateescape")))))


def _module(path: str) -> str:
    folder, name = posixpath.split(path)
    stem = name.partition(".")[0]
    return posixpath.basename(folder) or stem if stem in _INDEXES else stem


def _subject(test_path: str) -> str:
    """The module that a test file is named after."""
    return re.sub(r"^test[_-]?|[_-]?(tests?|spec)$", "", posixpath.basename(test_path).partition(".")[0], flags=re.I)
