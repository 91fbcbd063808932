"""Subagents that are written as Markdown files: a header that names one and its tools, then its instructions."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from assay.errors import UsageError
from assay.project.prompt_files import (
    Warn,
    description_in,
    list_in,
    markdown_files,
    prompt_folders,
    read_for_prompt,
    split_header,
)

MAX_AGENTS = 50

# Claude Code's names for the tools.
_OUR_TOOLS = {
    "read": ("read_file", "read_files"),
    "glob": ("glob", "list_files", "tree"),
    "ls": ("list_files", "tree"),
    "edit": ("edit_file", "apply_patch"),
    "multiedit": ("edit_file", "apply_patch"),
    "notebookedit": ("edit_file",),
    "write": ("write_file",),
    "bash": ("bash", "check", "jobs", "add_dependency"),
    "webfetch": ("web_fetch",),
}


@dataclass(frozen=True)
class AgentDefinition:
    """`tools` and `without` hold patterns of our tools' names. `fields` names what its header holds."""

    name: str
    description: str
    prompt: str
    path: Path
    tools: tuple[str, ...]
    without: tuple[str, ...]
    fields: tuple[str, ...]
    plans: bool

    def may_use(self, tool: str) -> bool:
        def named_in(patterns: tuple[str, ...]) -> bool:
            return any(fnmatchcase(tool.lower(), pattern) for pattern in patterns)

        return named_in(self.tools) and not named_in(self.without)

    @property
    def only_inspects(self) -> bool:
        """With no tool that edits, its commands cannot change the project either."""
        return self.plans or not (self.may_use("edit_file") or self.may_use("write_file"))


def find_agents(root: Path, warn: Warn = lambda _: None) -> list[AgentDefinition]:
    """Sorted by name. Of two with one name, the one nearer to `root` wins."""
    agents: dict[str, AgentDefinition] = {}
    for folder in prompt_folders(root, "agents"):
        for path in markdown_files(folder.path, warn):
            try:
                if agent := _parse(read_for_prompt(path, folder.boundary, warn) or "", path):
                    agents[agent.name] = agent
            except UsageError as error:
                warn(f"{path} was left out: {error}")
    if len(agents) > MAX_AGENTS:
        warn(f"Only {MAX_AGENTS} of {len(agents)} subagents are used. Remove those that you do not need.")
    return sorted(list(agents.values())[-MAX_AGENTS:], key=lambda agent: agent.name)


def _parse(text: str, path: Path) -> AgentDefinition | None:
    """None for a file with no header, which is a note that lies among the subagents."""
    fields, body = split_header(text)
    if not fields:
        return None
    if not (description := description_in(fields)):
        raise UsageError("its header needs a description that says when to use it.")
    written = fields.get("name") or path.stem
    if not isinstance(written, str):
        raise UsageError("its name must be plain text.")
    name = "-".join(written.split())[:64]
    tools = _ours(list_in(fields, "tools")) if fields.get("tools", "") != "" else ("*",)
    without = _ours(list_in(fields, "disallowedTools"))
    plans = fields.get("permissionMode") == "plan"
    others = tuple(str(field) for field in fields if not (plans and field == "permissionMode"))
    return AgentDefinition(name, description, body, path, tools, without, others, plans)


def _ours(written: list[str]) -> tuple[str, ...]:
    names = [name.partition("(")[0].strip().lower() for name in written]
    return tuple(ours for name in names for ours in _OUR_TOOLS.get(name, (name,)))
