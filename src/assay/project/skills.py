"""Skills in the Agent Skills format: a folder with a SKILL.md, of which the prompt holds only name and description."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from assay.errors import UsageError
from assay.project.prompt_files import (
    Warn,
    codex_home,
    description_in,
    prompt_folders,
    read_for_prompt,
    split_header,
)

MAX_SKILLS = 100

_NAME = re.compile(r"\w[\w-]{0,63}")


class Skill(NamedTuple):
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
        """What `/name request` tells the model. `$1` stays, since in a skill it is usually part of a script."""
        return f"Follow this skill. Its files are in {self.folder}.\n\n{self.body.replace('$ARGUMENTS', request)}"


def find_skills(root: Path, warn: Warn = lambda _: None) -> list[Skill]:
    """Sorted by name. Of two with one name, the one nearer to `root` wins. A broken one is reported to `warn`."""
    skills: dict[str, Skill] = {}
    for folder in prompt_folders(root, "skills", [codex_home() / "skills"]):
        for path in sorted(folder.path.glob("*/SKILL.md")):
            if os.path.isfile(path) and (text := read_for_prompt(path, folder.boundary, warn)) is not None:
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
    fields, body = split_header(text)
    if not fields:
        raise UsageError("it must start with a short header, between two --- lines, that holds name and description.")
    # Some give a title, such as "PDF Tools", as the name. The folder's name then stands in.
    names = [name for name in (fields.get("name"), path.parent.name) if isinstance(name, str) and _NAME.fullmatch(name)]
    if not names:
        raise UsageError("its name must be at most 64 letters, digits and hyphens.")
    if not (description := description_in(fields)):
        raise UsageError("its header needs a description that says when to use it.")
    for_model = fields.get("disable-model-invocation") not in ("true", "True", "yes")
    return Skill(names[0], description, path.resolve(), body, for_model)
