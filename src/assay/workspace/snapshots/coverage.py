"""What part each path plays: the project's source, presumed build output, or something that snapshots leave out.

Being ignored by git is not enough to be left out. An ignored `.env` is the user's work, and an ignored `conftest.py`
changes what the tests do. An ignore rule only settles names that could be either, such as `build`. Whatever git tracks
is source.
"""

import os
import re
import stat
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, TypeAlias

from assay import folders
from assay.workspace.search.ignores import Ignores, Matcher, rules_at
from assay.workspace.snapshots.git import Tracked

# `source` is judged, shown and undone. `output` looks like build output, but nothing proves that it can be made again,
# so it is saved for undo alone. The rest is left out: what a tool makes again (`cache`, `packages`, `built`), version
# control's `history`, what is too much to save (`bulk` output, other `data`), and what is `special`, such as a pipe.
Role: TypeAlias = Literal["source", "output", "cache", "packages", "built", "history", "bulk", "data", "special"]

MAX_IGNORED_FOLDER_ENTRIES = 10_000
MAX_IGNORED_FOLDER_BYTES = 200 * 2**20
MAX_OUTPUT_FOLDER_ENTRIES = 3_000
MAX_OUTPUT_FOLDER_BYTES = 50 * 2**20
MAX_IGNORE_FILE_BYTES = 2**20
RESTORING = ".assay-restoring"

CACHES = folders.CACHES | {".coverage", ".eslintcache", ".DS_Store", RESTORING}
VERSION_CONTROL = folders.VERSION_CONTROL
ROLE_BY_NAME: dict[str, Role] = {
    **dict.fromkeys(CACHES, "cache"),
    **dict.fromkeys(VERSION_CONTROL, "history"),
    **dict.fromkeys(folders.PACKAGES | {"conda-meta"}, "packages"),
    **dict.fromkeys(folders.BUILD_OUTPUT | {"CMakeFiles"}, "built"),
}

# All that Python's environments and Cargo put beside their markers.
_MADE_WITH_MARKER = re.compile(
    r"pyvenv\.cfg|conda-meta|CACHEDIR\.TAG|\.(gitignore|lock|Python|rustc_info\.json|DS_Store)|s?bin|Scripts|[Ll]ib(64)?"
    r"|[Ii]nclude|share|etc|man|ssl|libexec|compiler_compat|[\w-]+-linux-gnu|debug|release|tmp"
)
_MANIFESTS_BESIDE_OUTPUT = {
    "target": ("Cargo.toml", "pom.xml", "build.sbt"),
    "build": ("build.gradle", "build.gradle.kts"),
}
# No headers: a build often writes a config.h.
_SOURCE_ENDINGS = (
    *(".py", ".c", ".cc", ".cpp", ".cxx", ".cu", ".m", ".go", ".rs", ".java", ".kt", ".scala", ".cs", ".swift"),
    *(".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".rb", ".php", ".sh", ".f90", ".zig", "CMakeLists.txt"),
)
_COMPILED_ENDINGS = (".pyc", ".pyo", ".o", ".a", ".so", ".dylib", ".class", ".gcda", ".gcno", ".profraw", ".swp")
REPORT_ENDINGS = (".log", ".tsbuildinfo", "coverage.xml", "coverage.out", "lcov.info", "junit.xml")
OUTPUT_ENDINGS = (*_COMPILED_ENDINGS, *REPORT_ENDINGS, ".obj", ".dll", ".exe")
_PROGRAM_MAGIC = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


@dataclass(frozen=True)
class Rules:
    """What is in force in one folder. Paths are absolute, and a folder's prefix ends in a slash.

    `role` is that of the folder's untracked contents.
    """

    top: str
    ignores: Ignores
    tracked: Tracked | None = None
    role: Role = "source"
    all_ignored: bool = False
    has_tracked_source: bool = False

    @staticmethod
    def at(root: str) -> "Rules":
        own = (head_of(root + name, MAX_IGNORE_FILE_BYTES) for name in (".gitignore", ".git/info/exclude"))
        return _rules_at(root, *own)

    def entering(self, prefix: str, names: Collection[str], role: Role, ignored: bool) -> "Rules":
        if role != "source":
            has_source = role in ("output", "bulk", "data") and any(
                is_source(n) and self.tracks(prefix + n) for n in names
            )
            return replace(self, role=role, all_ignored=True, has_tracked_source=has_source)
        if ignored:
            return replace(self, all_ignored=True)
        if ".gitignore" not in names:
            return self
        ignores = self.ignores.entering(Path(self.top), prefix.removeprefix(self.top), [".gitignore"])
        return replace(self, ignores=ignores)

    def is_ignored(self, prefix: str, name: str, folder: bool = False) -> bool:
        return self.all_ignored or self._matcher.ignores(prefix.removeprefix(self.top), name, folder)

    def tracks(self, path: str) -> bool:
        return self.tracked is not None and self.tracked.holds(path)

    def role_of_file(self, prefix: str, name: str, mode: int) -> Role:
        role = ROLE_BY_NAME.get(name, self.role)
        if not stat.S_ISREG(mode) and not stat.S_ISLNK(mode):
            return "special"
        if self.has_tracked_source and is_source(name):
            return "source"
        if role in ("source", "output") and stat.S_ISREG(mode):
            role = self._role_of_product(prefix, name, mode) or role
        return "source" if role == "source" or self.tracks(prefix + name) else role

    def role_by_name(self, parent: str, name: str) -> Role | None:
        """The role of a folder that need not be opened to know it."""
        if name == "site-packages" and os.path.basename(parent[:-1]).startswith(("python", "pypy", "Lib")):
            return "packages"
        if name.endswith(".egg-info"):
            return "built"
        return ROLE_BY_NAME.get(name) or (None if self.role in ("source", "output") else self.role)

    def role_of_folder(self, name: str, names: Collection[str], beside_manifest: bool, ignored: bool) -> Role:
        """Before its size is looked at. A marker or a manifest proves nothing about a folder that holds source."""
        is_named_as_output = name in folders.LIKELY_OUTPUT or name.startswith("cmake-build-")
        is_environment = not folders.ENVIRONMENT_MARKERS.isdisjoint(names)
        is_marked = is_environment or not folders.BUILD_MARKERS.isdisjoint(names)
        if (is_marked or beside_manifest) and not any(map(is_source, names)):
            is_configured = "CMakeFiles" in names or "meson-info" in names
            if ignored or is_named_as_output or is_configured or all(map(_MADE_WITH_MARKER.fullmatch, names)):
                return "packages" if is_environment else "built"
        return "output" if ignored and is_named_as_output else self.role

    def _role_of_product(self, prefix: str, name: str, mode: int) -> Role | None:
        if name.endswith(OUTPUT_ENDINGS):
            if self.is_ignored(prefix, name):
                return "built" if name.endswith(_COMPILED_ENDINGS) else "output"
        elif mode & 0o111 and self.is_ignored(prefix, name) and head_of(prefix + name, 4) in _PROGRAM_MAGIC:
            return "built"
        return None

    @cached_property
    def _matcher(self) -> Matcher:
        return self.ignores.matcher()


@lru_cache(maxsize=16)
def _rules_at(root: str, *own_files: bytes | None) -> Rules:
    """Rules from above the project are read again only when its own change."""
    top, ignores = rules_at(Path(root), Path(root))
    return Rules(os.path.join(top, ""), ignores or Ignores())


def is_only_an_environment(name: str, names: Collection[str]) -> bool:
    """Whether a folder is a Python environment, and not a folder of the project in which one was made."""
    if "pyvenv.cfg" not in names or any(map(is_source, names)):
        return False
    return name in folders.PACKAGES | folders.LIKELY_PACKAGES or all(map(_MADE_WITH_MARKER.fullmatch, names))


def is_beside_manifest(name: str, siblings: Collection[str]) -> bool:
    """Whether a folder is where the build tool of a manifest beside it writes."""
    return any(manifest in siblings for manifest in _MANIFESTS_BESIDE_OUTPUT.get(name, ()))


def role_by_size(folder: str, role: Role, largest: int) -> Role:
    """An ignored folder keeps its role unless it is too much to save. Files above `largest` would not be saved."""
    if role == "output":
        return "bulk" if _exceeds(folder, MAX_OUTPUT_FOLDER_ENTRIES, MAX_OUTPUT_FOLDER_BYTES, largest) else role
    if not _exceeds(folder, MAX_IGNORED_FOLDER_ENTRIES, MAX_IGNORED_FOLDER_BYTES, largest):
        return role
    return "packages" if os.path.basename(folder[:-1]) in folders.VENDORED | folders.LIKELY_PACKAGES else "data"


def _exceeds(folder: str, entries: int, size: int, largest: int) -> bool:
    waiting = [folder]
    while waiting:
        try:
            with os.scandir(waiting.pop()) as found:
                for entry in found:
                    entries -= 1
                    if entry.is_dir(follow_symlinks=False):
                        if entry.name not in ROLE_BY_NAME:
                            waiting.append(entry.path)
                    elif (own := entry.stat(follow_symlinks=False).st_size) <= largest:
                        size -= own
                    if entries < 0 or size < 0:
                        return True
        except OSError:
            continue
    return False


def is_source(name: str) -> bool:
    return name.endswith(_SOURCE_ENDINGS)


def head_of(path: str, limit: int) -> bytes | None:
    """The first bytes of a regular file, or None. It follows no link and never waits on a pipe."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode):
            return None
        wanted = min(limit, found.st_size)
        data = os.read(descriptor, wanted)
        while len(data) < wanted and (more := os.read(descriptor, wanted - len(data))):
            data += more
        return data
    except OSError:
        return None
    finally:
        os.close(descriptor)
