"""The user's own /commands: skills, and Markdown files like Claude Code's commands and Codex's prompts."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from assay.errors import UsageError
from assay.project.prompt_files import (
    Warn,
    codex_home,
    description_in,
    markdown_files,
    prompt_folders,
    read_for_prompt,
    split_header,
)
from assay.project.skills import Skill

_ATTACHED = "\n\n<attached "
_NAME = re.compile(r"[\w-]+(?::[\w-]+)*")
# A path such as /etc/hosts starts a message, not a command.
_TYPED = re.compile(rf"/({_NAME.pattern})(?:\s+(.*))?", re.DOTALL)
_PLACEHOLDER = re.compile(r"\$ARGUMENTS\b|\$([1-9])(?![\w]|[.,]\d)")
_SHELL_LINE = re.compile(r"!`[^`\n]+`")
# The model runs them, so that they meet the same rules and approvals as any other command.
_RUN_FIRST = "\n\nEach !`command` above stands for that command's output. Run them first."


@dataclass(frozen=True)
class FileCommand:
    """`scope` is `user` or `project`. `fields` names what its header holds."""

    name: str
    description: str
    body: str
    path: Path
    scope: str
    fields: tuple[str, ...]

    def prompt(self, request: str) -> str:
        return _with_arguments(self.body, request) + (_RUN_FIRST if _SHELL_LINE.search(self.body) else "")


def split_command(text: str) -> tuple[str, str] | None:
    """The name and the request in `/name request`."""
    typed = _TYPED.fullmatch(text)
    return (typed[1].lower(), typed[2] or "") if typed else None


def by_name(
    skills: Sequence[Skill], files: Sequence[FileCommand], taken: Collection[str] = ()
) -> dict[str, Skill | FileCommand]:
    """One whose name is taken gets a prefix, as in /skill:review, so that a cloned project cannot redefine /undo."""
    named: dict[str, Skill | FileCommand] = {}
    commands: list[Skill | FileCommand] = [*skills, *files]
    for command in commands:
        name = command.name.lower()
        if name in taken or name in named:
            name = f"{'skill' if isinstance(command, Skill) else command.scope}:{name}"
        named[name] = command
    return named


def message_for(command: Skill | FileCommand, request: str) -> str:
    if isinstance(command, Skill):
        return command_message(command.name, request, command.prompt(request), "skill")
    return command_message(command.name, request, command.prompt(request))


def command_message(name: str, request: str, prompt: str, label: str = "instructions for this turn") -> str:
    """What the model is sent for a command: the line as it was typed, with the command's prompt attached."""
    return f"/{name} {request}".strip() + attached(label, prompt)


def expanded(text: str, commands: Mapping[str, Skill | FileCommand]) -> str:
    """The message that a typed line stands for: itself, unless it names one of the commands."""
    name, request = split_command(text.strip()) or ("", "")
    return message_for(commands[name], request) if name in commands else text


def attached(name: str, body: str) -> str:
    """A block to put after what the user typed."""
    return f'{_ATTACHED}name="{name}">\n{body}\n</attached>'


def as_typed(text: str) -> str:
    """A message without what was attached to it."""
    return text.partition(_ATTACHED)[0]


def find_commands(root: Path, warn: Warn = lambda _: None) -> list[FileCommand]:
    """Of two with one name, the one nearer to `root` wins. `git/sync.md` is the command `git:sync`."""
    commands: dict[str, FileCommand] = {}
    for folder in prompt_folders(root, "commands", [codex_home() / "prompts"]):
        for path in markdown_files(folder.path, warn):
            if not (text := read_for_prompt(path, folder.boundary, warn)):
                continue
            name = re.sub(r"[ .]", "-", ":".join(path.relative_to(folder.path).with_suffix("").parts)).lower()
            try:
                commands[name] = _parse(name, text, path, "project" if folder.boundary else "user")
            except UsageError as error:
                warn(f"{path} was left out: {error}")
    return sorted(commands.values(), key=lambda command: command.name)


def _parse(name: str, text: str, path: Path, scope: str) -> FileCommand:
    if not _NAME.fullmatch(name):
        raise UsageError("its name must be letters, digits and hyphens. Rename it.")
    fields, body = split_header(text)
    description = description_in(fields) or body.partition("\n")[0].lstrip("# ")
    return FileCommand(name, description, body, path, scope, tuple(map(str, fields)))


def _with_arguments(prompt: str, request: str) -> str:
    """`$ARGUMENTS` becomes the request, and `$1` to `$9` its words. A word that was not given stays as written."""
    words = [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', request)]

    def value(found: re.Match[str]) -> str:
        if found[1] is None:
            return request
        return words[int(found[1]) - 1] if int(found[1]) <= len(words) else found[0]

    return _PLACEHOLDER.sub(value, prompt)
