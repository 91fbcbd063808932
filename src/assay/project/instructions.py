"""AGENTS.md and its kin: the user's own, the repository's from its root down, and those of folders further in."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from assay import places
from assay.errors import AssayError
from assay.folders import SKIPPED, VERSION_CONTROL
from assay.project.prompt_files import (
    Warn,
    boundary_of,
    claude_home,
    codex_home,
    folders_down_to,
    list_in,
    markdown_files,
    read_for_prompt,
    split_header,
)

# Of these, a folder's first is used. The others are usually copies, kept for other agents.
FILE_NAMES = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "GEMINI.md")
# A person's own additions, which are not committed.
LOCAL_NAMES = ("AGENTS.local.md", "CLAUDE.local.md")
MAX_CHARS = 32_000
MAX_TOTAL_CHARS = 128_000
MAX_IMPORT_DEPTH = 5

_CODE = re.compile(r"^ *(```|~~~).*?(?:^ *\1|\Z)|`[^`\n]+`", re.S | re.M)
_IMPORT = re.compile(r"(?<![^\s(*])@([\w.~/][^\s()*\0]{0,500})")


@dataclass(frozen=True)
class Instructions:
    """With a `base`, they hold only for the files in that folder, and with `globs` only for those that match."""

    path: Path
    label: str
    text: str
    globs: tuple[str, ...] = ()
    base: Path | None = None

    @property
    def scope(self) -> str:
        return " and ".join(self.globs) or f"the files in {self.base}"

    @property
    def heading(self) -> str:
        return f"# Instructions from {self.label}\n\n"


class InstructionFiles:
    """A file that cannot be used is reported to `warn`, and never stops a run.

    A file that is `hidden` is neither imported nor sent when the work reaches its folder.
    """

    def __init__(
        self, root: Path, warn: Warn = lambda _: None, hidden: Callable[[Path], bool] = lambda _: False
    ) -> None:
        self._folders = folders_down_to(root)
        self._root, self._repository = self._folders[-1], self._folders[0]
        self._warn = warn
        self._hidden = hidden
        self._read: set[Path] = set()
        self._room = MAX_TOTAL_CHARS
        self._nested: dict[Path, list[Instructions]] = {}
        found = self._users()
        for folder in self._folders:
            found += self._in_folder(folder)
        # The most general first.
        self.at_start = [each for each in found if not each.globs]
        self.by_path = [each for each in found if each.globs]

    def prompt(self) -> str:
        """The section of the system prompt that holds the instructions, or nothing."""
        sections = [each.heading + each.text for each in self.at_start]
        if len(sections) > 1:
            sections.append("Where these instructions differ, the later ones win.")
        return "\n\n".join(sections)

    def reached_by(self, path: Path) -> list[Instructions]:
        """What holds for a real path besides `at_start`: the files of the folders on the way, and matching rules."""
        if not path.is_relative_to(self._root):
            return []
        found, folder = list(self.by_path), self._root
        for name in path.relative_to(self._root).parts:
            folder /= name
            # A dependency's own instructions are for those who work on it. Those in .claude are its parent's.
            if name in SKIPPED or name == ".claude" or not os.path.isdir(folder):
                break
            if folder not in self._nested:
                self._read, self._room = {Path(os.path.realpath(each.path)) for each in self.at_start}, MAX_TOTAL_CHARS
                self._nested[folder] = [replace(each, base=folder) for each in self._in_folder(folder)]
            found += self._nested[folder]
        return [each for each in found if _applies(each, path) and not self._hidden(each.path)]

    def _users(self) -> list[Instructions]:
        choices = (places.config_dir() / "AGENTS.md", claude_home() / "CLAUDE.md", codex_home() / "AGENTS.md")
        found = []
        if path := _first_file(choices):
            found += self._load(path, None, f"the user's {path.name}")
        return found + self._rules(claude_home() / "rules", self._root, None)

    def _in_folder(self, folder: Path) -> list[Instructions]:
        boundary = boundary_of(self._root if folder.is_relative_to(self._root) else folder, self._repository)
        found = []
        if path := _first_file(folder / name for name in FILE_NAMES):
            found += self._load(path, boundary)
        found += self._rules(folder / ".claude/rules", folder, boundary)
        if path := _first_file(folder / name for name in LOCAL_NAMES):
            found += self._load(path, boundary)
        return found

    def _rules(self, folder: Path, base: Path, boundary: Path | None) -> list[Instructions]:
        found = []
        for path in markdown_files(folder, self._warn) if os.path.isdir(folder) else ():
            if (text := read_for_prompt(path, boundary, self._warn)) is None:
                continue
            try:
                fields, body = split_header(text)
            except AssayError as error:
                self._warn(f"{path} was left out: {error}")
                continue
            globs = tuple(list_in(fields, "paths"))
            loaded = self._with_imports(path, body, boundary, counts=not globs)
            found += [replace(each, globs=globs, base=base) for each in loaded]
        return found

    def _load(self, path: Path, boundary: Path | None, label: str = "") -> list[Instructions]:
        text = read_for_prompt(path, boundary, self._warn)
        return self._with_imports(path, text or "", boundary, label)

    def _with_imports(
        self, path: Path, text: str, boundary: Path | None, label: str = "", depth: int = 0, counts: bool = True
    ) -> list[Instructions]:
        """A file, then each that it names with @. What `counts` uses up the room of the system prompt."""
        real = Path(os.path.realpath(path))
        if not text or real in self._read:
            return []
        self._read.add(real)
        if counts and self._room <= 0:
            self._warn(f"{path} was left out: the instructions are over {MAX_TOTAL_CHARS:,} characters. Shorten them.")
            return []
        if len(text) > MAX_CHARS:
            self._warn(
                f"Only the first {MAX_CHARS:,} characters of {path} are used. Shorten it, or move detail into a skill."
            )
            text = f"{text[:MAX_CHARS]}\n[… the rest of this file was left out …]"
        if counts:
            self._room -= len(text)
        found = [Instructions(path, label or (os.path.relpath(path, self._root) if boundary else str(path)), text)]
        for imported in self._imports(path, text, boundary) if depth < MAX_IMPORT_DEPTH else ():
            body = read_for_prompt(imported, boundary, self._warn) or ""
            found += self._with_imports(imported, body, boundary, depth=depth + 1, counts=counts)
        return found

    def _imports(self, path: Path, text: str, boundary: Path | None) -> Iterator[Path]:
        """An @word that names no file, such as a package's scope, is only text."""
        for written in dict.fromkeys(_IMPORT.findall(_CODE.sub("", text))):
            named = path.parent / os.path.expanduser(written.rstrip(".,;:!?"))
            if not os.path.isfile(named) or (real := Path(os.path.realpath(named))) in self._read:
                continue
            if boundary and not real.is_relative_to(boundary):
                self._warn(f"@{written} in {path} was left out: a project may import only files of its repository.")
            elif self._hidden(real) or self._hidden(named) or not VERSION_CONTROL.isdisjoint(real.parts):
                self._warn(f"@{written} in {path} was left out: it may hold secrets, or a deny rule names it.")
            else:
                yield real


def _first_file(paths: Iterable[Path]) -> Path | None:
    return next((path for path in paths if os.path.isfile(path)), None)


def _applies(instructions: Instructions, path: Path) -> bool:
    if not instructions.globs or instructions.base is None:
        return True
    from assay.workspace.search.globs import selector

    relative = os.path.relpath(path, instructions.base)
    try:
        return any(selector(glob)(relative) for glob in instructions.globs)
    except AssayError:
        return False
