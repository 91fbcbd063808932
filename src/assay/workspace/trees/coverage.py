"""What snapshots leave out: version control, installed packages, caches and build output.

Being ignored by git is not enough. An ignored `.env` is the user's work, and an ignored `conftest.py` changes what
the tests do. An ignore rule only settles names that could be either, such as `build`.
"""

import os
import stat
from collections.abc import Collection
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_IGNORED_FOLDER_ENTRIES = 2_000
MAX_IGNORE_FILE_BYTES = 2**20
RESTORING = ".assay-restoring"

VERSION_CONTROL = frozenset({".git", ".hg", ".svn", ".jj", ".bzr"})
CACHES = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".pytype", ".pyre", ".coverage"}
    | {".import_linter_cache", ".eslintcache", ".nyc_output", ".parcel-cache", ".turbo", ".sass-cache", ".gradle"}
    | {".zig-cache", ".DS_Store", RESTORING}
)
_PACKAGES_AND_OUTPUT = frozenset(
    {"node_modules", "bower_components", "__pypackages__", ".venv", ".tox", ".nox", ".eggs", ".terraform"}
    | {".next", ".nuxt", ".svelte-kit", ".dart_tool", ".stack-work", "dist-newstyle"}
)
ALWAYS_LEFT_OUT = VERSION_CONTROL | CACHES | _PACKAGES_AND_OUTPUT

# A folder that holds one of these was made by a tool, whatever it is called.
_MARKERS = frozenset({"CACHEDIR.TAG", "pyvenv.cfg", "conda-meta", "CMakeCache.txt"})
_MANIFESTS_BESIDE_OUTPUT = {
    "target": ("Cargo.toml", "pom.xml", "build.sbt"),
    "build": ("build.gradle", "build.gradle.kts"),
}
_OUTPUT_FOLDERS = frozenset(
    {"build", "_build", ".build", "dist", "out", "target", "obj", "coverage", "htmlcov", ".cache", "DerivedData"}
    | {"test-results", "playwright-report", "zig-out", "Pods"}
)
OUTPUT_ENDINGS = (
    *(".pyc", ".pyo", ".o", ".obj", ".a", ".so", ".dylib", ".dll", ".exe", ".class", ".gcda", ".gcno", ".profraw"),
    *(".tsbuildinfo", ".log", ".swp", "coverage.xml", "coverage.out", "lcov.info", "junit.xml"),
)
_PROGRAM_MAGIC = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


class Ignores:
    """The ignore rules in force in one folder. They are compiled only when a question is asked."""

    def __init__(self, outer: "Ignores | None" = None, prefix: str = "", text: bytes = b"") -> None:
        self._outer, self._prefix, self._text = outer, prefix, text
        self._answers: dict[str, bool] = {}

    def covers(self, path: str) -> bool:
        """`path` is absolute, and ends in a slash if it is a folder's."""
        if self._outer is None:
            return False
        if path not in self._answers:
            answer = self._spec.check_file(path.removeprefix(self._prefix)).include
            self._answers[path] = self._outer.covers(path) if answer is None else answer
        return self._answers[path]

    def extended(self, prefix: str, file: str = ".gitignore") -> "Ignores":
        """These rules and those of an ignore file in the folder `prefix`, if there is one."""
        text = head_of(prefix + file, MAX_IGNORE_FILE_BYTES)
        return _shared(self, prefix, text) if text else self

    @cached_property
    def _spec(self) -> "GitIgnoreSpec":
        from pathspec import GitIgnoreSpec

        lines = os.fsdecode(self._text).removeprefix("\ufeff").splitlines()
        try:
            return GitIgnoreSpec.from_lines(lines, backend="simple")
        except Exception:  # Git skips a malformed pattern; pathspec refuses the whole file, in several ways.
            return GitIgnoreSpec.from_lines(filter(_is_pattern, lines), backend="simple")


_shared = lru_cache(maxsize=1024)(Ignores)
NO_RULES = Ignores()


def rules_above(root: str) -> Ignores:
    """The rules that the repository around a folder lays on it."""
    prefixes = [root]
    while not os.path.exists(prefixes[-1] + ".git"):
        if prefixes[-1] == "/":
            return NO_RULES
        prefixes.append(os.path.dirname(prefixes[-1][:-1]).rstrip("/") + "/")
    rules = NO_RULES.extended(prefixes[-1], ".git/info/exclude")
    for prefix in reversed(prefixes[1:]):
        rules = rules.extended(prefix)
    # A project inside an ignored folder is still a project, though a rule such as `tmp/` matches all of it.
    return NO_RULES if len(prefixes) > 1 and rules.covers(root) else rules


def is_output_folder(name: str, names: Collection[str], siblings: Collection[str], ignored: bool) -> bool:
    return (
        name.endswith(".egg-info")
        or not _MARKERS.isdisjoint(names)
        or any(manifest in siblings for manifest in _MANIFESTS_BESIDE_OUTPUT.get(name, ()))
        or (ignored and (name in _OUTPUT_FOLDERS or name.startswith("cmake-build-")))
    )


def is_compiled(path: str) -> bool:
    return head_of(path, 4) in _PROGRAM_MAGIC


def is_crowded(folder: str) -> bool:
    count = 0
    for _, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in ALWAYS_LEFT_OUT]
        count += len(folders) + len(files)
        if count > MAX_IGNORED_FOLDER_ENTRIES:
            return True
    return False


def head_of(path: str, limit: int) -> bytes | None:
    """The first bytes of a regular file, or None. It follows no link and never waits on a pipe."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            found = os.fstat(file.fileno())
            return file.read(min(limit, found.st_size + 1)) if stat.S_ISREG(found.st_mode) else None
    except OSError:
        return None


def _is_pattern(line: str) -> bool:
    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([line], backend="simple")
    except Exception:
        return False
    return True
