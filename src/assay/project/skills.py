"""Skills in the Agent Skills format: a folder with a SKILL.md, of which the prompt holds only name and description."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from assay import places
from assay.errors import UsageError
from assay.project.instructions import Warn, folders_down_to, read_for_prompt

PROJECT_FOLDERS = (".claude/skills", ".agents/skills")
MAX_SKILLS = 100
MAX_DESCRIPTION_CHARS = 1024
MAX_HEADER_CHARS = 16_000

_NAME = re.compile(r"\w[\w-]{0,63}")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$\n?", re.S | re.M)
_PLAIN_VALUE_WITH_COLON = re.compile(r"""^([\w-]+): +([^\s"'|>].*:(?: .*)?)$""", re.M)


@dataclass(frozen=True)
class Skill:
    """`path` is its SKILL.md. One that is not `for_model` runs only when the user names it."""

    name: str
    description: str
    path: Path
    body: str
    for_model: bool = True

    @property
    def folder(self) -> Path:
        return self.path.parent

    def prompt(self, request: str) -> str:
        """What `/name request` tells the model."""
        return f"Follow this skill. Its files are in {self.folder}.\n\n{self.body.replace('$ARGUMENTS', request)}"


def find_skills(root: Path, warn: Warn = lambda _: None) -> list[Skill]:
    """Sorted by name. Of two with one name, the one nearer to `root` wins. A broken one is reported to `warn`."""
    skills: dict[str, Skill] = {}
    for path, boundary in _skill_files(root):
        if (text := read_for_prompt(path, boundary, warn)) is not None:
            try:
                skill = parse_skill(text, path)
                skills[skill.name] = skill
            except UsageError as error:
                warn(f"{path} was left out: {error}")
    if len(skills) > MAX_SKILLS:
        warn(f"Only {MAX_SKILLS} of {len(skills)} skills are used. Remove those that you do not need.")
    return sorted(list(skills.values())[-MAX_SKILLS:], key=lambda skill: skill.name)


def skills_prompt(skills: Sequence[Skill]) -> str:
    lines = [f"- {skill.name}: {skill.description} ({skill.path})" for skill in skills if skill.for_model]
    if not lines:
        return ""
    return "\n".join(
        ["# Skills", "When a task fits a skill, read its file with read_file first, and follow it.", *lines]
    )


def parse_skill(text: str, path: Path) -> Skill:
    header = _FRONT_MATTER.match(text)
    if not header or len(header[1]) > MAX_HEADER_CHARS:
        raise UsageError("it must start with a short header, between two --- lines, that holds name and description.")
    fields = _fields(header[1].replace("\N{NO-BREAK SPACE}", " "))
    name, description = fields.get("name") or path.parent.name, fields.get("description")
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise UsageError("its name must be at most 64 letters, digits and hyphens.")
    if not isinstance(description, str) or not description.strip():
        raise UsageError("its header needs a description that says when to use it.")
    description = " ".join(description.split())[:MAX_DESCRIPTION_CHARS]
    for_model = fields.get("disable-model-invocation") not in ("true", "True", "yes")
    return Skill(name, description, path.resolve(), text[header.end() :].strip(), for_model)


def _fields(header: str) -> dict[str, Any]:
    import yaml

    # Published skills often leave a colon unquoted, as in "description: Use when: ...", which YAML forbids.
    quoted = _PLAIN_VALUE_WITH_COLON.sub(lambda line: f"{line[1]}: {json.dumps(line[2], ensure_ascii=False)}", header)
    for candidate in (header, quoted):
        try:
            fields = yaml.load(candidate, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError, ValueError):
            continue
        if isinstance(fields, dict):
            return fields
    raise UsageError("its header is not valid YAML. Write one `key: value` a line.")


def _skill_files(root: Path) -> Iterator[tuple[Path, Path | None]]:
    """Each SKILL.md, the weakest first, with the folder that it may not link out of."""
    folders = folders_down_to(root)
    shelves: list[tuple[Path, Path | None]] = [(places.config_dir() / "skills", None)]
    shelves += [(folder / shelf, folders[0]) for folder in folders for shelf in PROJECT_FOLDERS]
    for shelf, boundary in shelves:
        if os.path.isdir(shelf):
            yield from ((path, boundary) for path in sorted(shelf.glob("*/SKILL.md")) if os.path.isfile(path))
