"""Which files do not count as part of a project: its ignore files, version control and dependency folders."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from assay import folders
from assay.errors import AssayError
from assay.places import user_folder
from assay.text import decode_file, read_text
from assay.workspace.search import globs

# Weakest first. As in ripgrep, a stronger kind wins however far up it lies.
IGNORE_FILES = (".gitignore", ".ignore", ".rgignore")
_BUILT_IN = tuple(f"{name}/" for name in sorted(folders.GENERATED | folders.LIKELY_PACKAGES))


class Ignores(NamedTuple):
    """Lines in gitignore syntax, one tuple for each kind of ignore file, all restated relative to one top folder."""

    kinds: tuple[tuple[str, ...], ...] = ((), (), ())

    @property
    def lines(self) -> tuple[str, ...]:
        return sum(self.kinds, ())

    def entering(self, top: Path, prefix: str, present: Iterable[str] = IGNORE_FILES) -> "Ignores":
        """These rules and those of the folder `prefix`, which is empty or ends with a slash."""
        added = {name: _read(top / prefix / name, prefix) for name in present}
        return Ignores(tuple(own + added.get(name, ()) for name, own in zip(IGNORE_FILES, self.kinds, strict=True)))

    def matcher(self) -> "Matcher":
        return _matcher(self.lines)


class Matcher:
    """Judges one entry by its own path; the caller does not enter ignored folders."""

    def __init__(self, lines: tuple[str, ...]) -> None:
        self._for_files = _grouped([line for line in lines if not line.endswith("/")])
        self._for_folders = _grouped([line.removesuffix("/") for line in lines])

    def ignores(self, prefix: str, name: str, folder: bool) -> bool:
        for group in self._for_folders if folder else self._for_files:
            if name in group.names or group.by_name.matches(name) or group.by_path.matches(prefix + name):
                return not group.keeps
        return False


class _Group:
    """A run of rules that all ignore, or all keep. Most are plain names, which need no expression."""

    def __init__(self, keeps: bool, patterns: list[str]) -> None:
        self.keeps = keeps
        self.names = {pattern for pattern in patterns if "/" not in pattern and globs.is_literal(pattern)}
        self.by_name = _Patterns([pattern for pattern in patterns if "/" not in pattern and pattern not in self.names])
        self.by_path = _Patterns([pattern for pattern in patterns if "/" in pattern])


class _Patterns:
    """They are compiled only once a name comes that holds the plain part of one, which in most scans none does."""

    def __init__(self, patterns: list[str]) -> None:
        self._patterns = patterns
        parts = {re.escape(globs.plain_part(pattern)) for pattern in patterns}
        self._may_match = re.compile("|".join(parts) if parts else "(?!)").search

    def matches(self, text: str) -> bool:
        return bool(self._may_match(text) and self._matches(text))

    @cached_property
    def _matches(self) -> globs.PathTest:
        expressions = []
        for pattern in self._patterns:
            with suppress(AssayError):  # git, too, passes over a line that it cannot understand.
                expressions.append(globs.translate("/" + pattern.removeprefix("/")))
        return globs.any_of(expressions)


def rules_at(home: Path, base: Path) -> tuple[Path, Ignores | None]:
    """The top folder, and the rules in force inside `base`, which lies in the allowed folder `home`.

    There are none in a folder that is itself ignored: whoever names one wants to see what it holds.
    """
    repository = next((folder for folder in (home, *home.parents) if os.path.exists(folder / ".git")), home)
    # A project that the repository around it ignores is no part of that repository.
    top = repository if repository == home or _descend(repository, home) else home
    return top, _descend(top, base)


def is_plain_utf8(path: str) -> bool:
    try:
        text = decode_file(path)
    except AssayError:
        return False
    return text.encoding == "utf-8" and not text.bom


def _descend(top: Path, base: Path) -> Ignores | None:
    general = _BUILT_IN + _read(_user_ignore_file(), "") + _read(top / ".git/info/exclude", "")
    rules, prefix = Ignores((general, (), ())).entering(top, ""), ""
    for name in base.relative_to(top).parts:
        if name == ".git" or rules.matcher().ignores(prefix, name, folder=True):
            return None
        prefix += f"{name}/"
        rules = rules.entering(top, prefix)
    # `gen/*` ignores a folder as surely as `gen/` does.
    return None if prefix and rules.matcher().ignores(prefix, "\1", folder=True) else rules


def _user_ignore_file() -> Path:
    home = Path(os.path.expanduser("~"))
    folder = user_folder("XDG_CONFIG_HOME", ".config") / "git"
    for settings in (home / ".gitconfig", folder / "config"):
        with suppress(AssayError):
            if named := re.search(r'(?im)^\s*excludesfile\s*=\s*"?([^"\n#;]+)', read_text(settings)):
                return Path(os.path.expanduser(named[1].strip()))
    return folder / "ignore"


def _read(path: Path, prefix: str) -> tuple[str, ...]:
    try:
        lines = read_text(path).split("\n")
    except AssayError:
        return ()
    rules = []
    for line in lines:
        line = line if line.endswith("\\ ") else line.rstrip()
        negation, pattern = ("!", line[1:]) if line.startswith("!") else ("", line)
        if pattern.strip("/") and not line.startswith("#"):
            anchored = "/" in pattern.removesuffix("/")
            rules.append(f"{negation}/{globs.escape(prefix)}{pattern.removeprefix('/')}" if anchored else line)
    return tuple(rules)


def _grouped(lines: list[str]) -> list[_Group]:
    """Strongest first."""
    runs = groupby(reversed(lines), key=lambda line: line.startswith("!"))
    return [_Group(keeps, [line.removeprefix("!") for line in run]) for keeps, run in runs]


_matcher = lru_cache(maxsize=256)(Matcher)
