"""The Markdown files that shape the prompt: where they are kept, and how one is read.

They may come from a repository that was only just cloned, so one never brings in a file from outside it.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from assay import places
from assay.errors import AssayError, UsageError
from assay.text import read_text

MAX_HEADER_CHARS = 16_000
MAX_DESCRIPTION_CHARS = 1_024
MAX_FILES = 200
MAX_DEPTH = 3

Warn = Callable[[str], None]

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$\n?", re.S | re.M)
# A key, with its value up to the next key.
_ENTRY = re.compile(r"^([\w-]+):(.*?)(?=^[\w-]+:|\Z)", re.S | re.M)


class PromptFolder(NamedTuple):
    """A folder of skills, commands or subagents. `boundary` is the repository that holds it; the user's has none."""

    path: Path
    boundary: Path | None


def folders_down_to(root: Path) -> list[Path]:
    """From the repository's root down to `root`. Outside a repository, `root` alone."""
    upward = [root := root.resolve(), *root.parents]
    depth = next((depth for depth, folder in enumerate(upward) if os.path.exists(folder / ".git")), 0)
    return upward[depth::-1]


def claude_home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def agents_home() -> Path:
    return Path(os.environ.get("ASSAY_AGENTS_HOME") or Path.home() / ".agents")


def boundary_of(folder: Path, repository: Path) -> Path:
    """What the files in `folder` may bring in. A home that is kept in git does not open it to each project inside."""
    return folder if Path.home().resolve().is_relative_to(repository) else repository


def prompt_folders(root: Path, kind: str, others: Sequence[Path] = ()) -> list[PromptFolder]:
    """The folders named `kind` that exist, the weakest first: other agents', the user's own, then the project's."""
    users = [*others, claude_home() / kind, agents_home() / kind, places.config_dir() / kind]
    folders = folders_down_to(root)
    found = [PromptFolder(folder, None) for folder in users]
    for folder in folders:
        found += [
            PromptFolder(folder / name / kind, boundary_of(folder, folders[0])) for name in (".claude", ".agents")
        ]
    return [each for each in found if os.path.isdir(each.path)]


def markdown_files(folder: Path, warn: Warn) -> list[Path]:
    """The Markdown files in a folder and a few levels below it, sorted."""

    def below(parent: Path, depth: int) -> Iterator[Path]:
        for path in sorted(parent.glob("*")):
            if path.suffix.lower() == ".md" and path.stem.lower() != "readme" and os.path.isfile(path):
                yield path
            elif depth < MAX_DEPTH and os.path.isdir(path) and not os.path.islink(path):
                yield from below(path, depth + 1)

    found = list(below(folder, 1))
    if len(found) > MAX_FILES:
        warn(f"Only the first {MAX_FILES} of the {len(found):,} files in {folder} are used. Remove some.")
    return found[:MAX_FILES]


def read_for_prompt(path: Path, boundary: Path | None, warn: Warn) -> str | None:
    """The text, or None if it cannot be used. A link must not lead out of `boundary`, or to a secret."""
    target = Path(os.path.realpath(path))
    if boundary and not (target.is_relative_to(boundary) and (target == path or target.suffix.lower() == ".md")):
        warn(f"{path} was left out: a link must lead to a Markdown file inside the repository.")
        return None
    try:
        return read_text(path).strip()
    except (AssayError, OSError) as error:
        warn(f"{path} was left out: {error}")
        return None


def split_header(text: str) -> tuple[dict[str, Any], str]:
    """The fields of the YAML header, if there is one, and the text after it. Raises UsageError."""
    header = _FRONT_MATTER.match(text)
    if not header:
        return {}, text
    if len(header[1]) > MAX_HEADER_CHARS:
        raise UsageError(f"its header is over {MAX_HEADER_CHARS:,} characters. Shorten it.")
    return _fields(header[1].replace("\N{NO-BREAK SPACE}", " ")), text[header.end() :].strip()


def description_in(fields: dict[str, Any]) -> str:
    description = fields.get("description")
    return " ".join(description.split())[:MAX_DESCRIPTION_CHARS] if isinstance(description, str) else ""


def list_in(fields: dict[str, Any], key: str) -> list[str]:
    """A field that is written as a YAML list or as `a, b`. A comma inside brackets does not separate."""
    value = fields.get(key, [])
    if isinstance(value, str) and value.startswith("- "):  # A list that YAML refused, as for an unquoted `**/*.ts`.
        value = [line.strip().removeprefix("- ").strip("\"' ") for line in value.split("\n")]
    elif isinstance(value, str):
        value = re.findall(r"(?:[^,({]|\([^()]*\)|\{[^{}]*\})+", value)
    return [item.strip() for item in value if isinstance(item, str) and item.strip()]


def _fields(header: str) -> dict[str, Any]:
    """Published files often hold a value that YAML forbids, such as `Use when: asked`. It is taken as plain text."""
    if (fields := _yaml_mapping(header)) is not None:
        return fields
    fields = {}
    for entry in _ENTRY.finditer(header):
        fields |= _yaml_mapping(entry[0]) or {entry[1]: entry[2].strip()}
    if not fields:
        raise UsageError("its header is not valid YAML. Write one `key: value` a line.")
    return fields


def _yaml_mapping(text: str) -> dict[str, Any] | None:
    import yaml

    try:
        fields = yaml.load(text, yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError, ValueError):
        return None
    return fields if isinstance(fields, dict) else None
