"""Tell the model where it is, and what has changed since. One that Assay guides as small is told none of it.

The facts at a conversation's start end its system prompt, and are saved so that a resume sends the same bytes. Later
changes are added to the history. Nothing that was sent is ever rewritten, so prompt caches hold.
"""

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from assay.coder.hooks.checking import Checking
from assay.core.conversation import Conversation
from assay.core.messages import AssistantMessage, UserMessage, encodable, is_from_user
from assay.core.threads import in_thread
from assay.core.turn import Hook, Turn
from assay.errors import AssayError
from assay.policy.policy import Policy
from assay.project.instructions import InstructionFiles
from assay.project.settings import Settings
from assay.wording import listed
from assay.workspace import git_status
from assay.workspace.fence import Fence
from assay.workspace.snapshots.git import Repository
from assay.workspace.workspace import Workspace

MAX_FILES = 5
MAX_LISTED_FILES = 30
MAX_CHECKS = 6
MAX_PATHS = 100

INTERRUPTED = "The user interrupted that turn, so it is unfinished. Take it up again only if they ask."
_STATE_KEY = "surroundings"
_CHANGED = "Your surroundings have changed:"
_MODES = {
    "auto": "auto. You may change files.",
    "ask": "ask. You may change files; the user approves each change.",
    "plan": (
        "plan. Do not carry anything out until the user leaves this mode: edits are refused, and commands see the "
        "project read-only (if one must write, work on a copy in $TMPDIR). Investigate, then answer with a plan."
    ),
    "read-only": "read-only. You can read files, but neither change them nor run commands.",
}
_PATH_IN_TEXT = re.compile(r"""[^\s'"`;|&<>()=:,@]*/[^\s'"`;|&<>()=:,]*|(?<=\bcd )[\w.-]+""")
_PATH_IN_PATCH = re.compile(r"^\*\*\* (?:\w+ File|Move to): *(.+)", re.MULTILINE)


class Surroundings(Hook):
    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        policy: Policy,
        checking: Checking,
        instructions: InstructionFiles,
    ) -> None:
        self._workspace, self._settings, self._policy, self._checking = workspace, settings, policy, checking
        self._nested_instructions = NestedInstructions(workspace.fence, instructions)
        self._facts: dict[str, str] = {}

    async def brief(self, turn: Turn) -> None:
        """Find the facts for a turn, and have it keep the model informed."""
        conversation, is_first = turn.conversation, not _at_start(turn.conversation)
        git, checks = await asyncio.gather(in_thread(self._git, is_first), in_thread(self._checks))
        self._facts = {"Date": time.strftime("%Y-%m-%d"), **git, "Checks": checks, "Sandbox": self._sandbox()}
        if is_first and turn.profile.small:  # It invents paths rather than list them.
            paths = sorted(await in_thread(self._workspace.files.list), key=lambda path: path.count("/"))
            self._facts["Files at the start"] = listed(paths, MAX_LISTED_FILES) or "none"
        if is_first:
            conversation.remember(_STATE_KEY, self._current(conversation))
        turn.system = "\n\n".join((turn.system, prompt_section(conversation)))
        self._join(turn)

    def brief_subagent(self, turn: Turn, parent: Turn) -> None:
        """It shares its parent's system prompt, and so is told what has changed since that was written."""
        if self in parent.hooks:
            turn.conversation.remember(_STATE_KEY, _at_start(parent.conversation))
            self._join(turn)

    async def before_request(self, turn: Turn) -> None:
        told = _told(turn.conversation)
        if changed := {name: fact for name, fact in self._current(turn.conversation).items() if told.get(name) != fact}:
            turn.conversation.tell(f"{_CHANGED}\n{_lines(changed)}")

    def _join(self, turn: Turn) -> None:
        # First, so that compaction counts what they add.
        turn.hooks = [self, self._nested_instructions, *turn.hooks]

    def _current(self, conversation: Conversation) -> dict[str, str]:
        facts = self._facts | {"Mode": _MODES[self._policy.mode]}
        return {name: _safe(conversation, fact) for name, fact in facts.items()}

    def _git(self, with_files: bool) -> dict[str, str]:
        """The files are listed only once: after that, the model knows what it changed."""
        root = str(self._workspace.root)
        if (repository := Repository.around(root, root)) is None:
            return {"Git": "no repository"}
        status = git_status.status(repository) if with_files else None
        if (branch := status.branch if status else git_status.branch(repository)) is None:
            return {}
        facts = {"Git": f"on branch {branch[:100]}" if branch else "HEAD is detached"}
        if status:
            facts["Uncommitted at the start"] = listed(status.uncommitted, MAX_FILES) or "nothing"
        return facts

    def _checks(self) -> str:
        if self._settings.no_check:
            return "turned off"
        commands = [
            f"`{check.command}` in {check.folder}" if check.folder else f"`{check.command}`"
            for check in self._checking.checks
        ]
        return listed(commands, MAX_CHECKS) or "none found"

    def _sandbox(self) -> str:
        shell = self._workspace.shell
        if not shell.sandbox:
            return "off"
        grants = shell.grants
        folders = listed(["the project", *map(str, self._workspace.fence.extra_dirs)])
        opened = {"each network host": grants.network, "writing to .git": grants.git}
        fact = f"commands write only in {folders} and $TMPDIR."
        if closed := [name for name, is_open in opened.items() if not is_open]:
            outcome = "just try, and the user is asked" if self._policy.approve else "nobody can be asked"
            fact += f" Needs permission: {', '.join(closed)}; {outcome}."
        if hosts := sorted({rule.host for rule in grants.hosts}):
            fact += f" Allowed hosts: {listed(hosts)}."
        return fact


class NestedInstructions(Hook):
    """Gives the model the instructions of a folder once its work reaches that folder.

    The history is the only record of what was given, so they come again after compaction or undo has dropped them.
    """

    def __init__(self, fence: Fence, instructions: InstructionFiles) -> None:
        self._fence = fence
        self._instructions = instructions

    async def before_request(self, turn: Turn) -> None:
        conversation = turn.conversation
        for path in islice(_paths_last_named(conversation), MAX_PATHS):
            with suppress(AssayError):  # It lies outside, or is no path at all.
                for each in self._instructions.reached_by(self._fence.resolve(path)):
                    if not any(note.startswith(each.heading) for note in _notes(conversation)):
                        conversation.tell(f"{each.heading}For {each.scope}, these outrank the others.\n\n{each.text}")


def prompt_section(conversation: Conversation) -> str:
    """The end of the system prompt. Empty before the first turn."""
    facts = _at_start(conversation)
    return f"# Surroundings\n{_lines(facts)}" if facts else ""


def _at_start(conversation: Conversation) -> dict[str, str]:
    return dict(conversation.state.get(_STATE_KEY) or {})


def _told(conversation: Conversation) -> dict[str, str]:
    """What the model believes: the facts at the start, with the changes that are still in its history."""
    facts = _at_start(conversation)
    for note in _notes(conversation):
        if note.startswith(_CHANGED):
            facts.update(line.partition(": ")[::2] for line in note.split("\n")[1:])
    return facts


def _notes(conversation: Conversation) -> Iterator[str]:
    return (each.text for each in conversation.messages if isinstance(each, UserMessage) and each.from_assay)


def _safe(conversation: Conversation, fact: str) -> str:
    """A command may hold a secret, and a file's name a line break."""
    return encodable(conversation.redact(" ".join(fact.split())))


def _lines(facts: dict[str, str]) -> str:
    return "\n".join(f"{name}: {fact}" for name, fact in facts.items())


def _paths_last_named(conversation: Conversation) -> Iterator[str]:
    """In the model's last calls, and in the @mentions of what the user has said since."""
    for message in reversed(conversation.messages):
        if is_from_user(message):
            yield from re.findall(r'^<attached name="(.*)">$', message.text, re.MULTILINE)
        elif isinstance(message, AssistantMessage):
            for call in message.calls:
                yield from _paths_in(call.arguments)
            return


def _paths_in(arguments: dict[str, object]) -> Iterator[str]:
    for name, value in arguments.items():
        if name in ("path", "paths", "folder"):
            yield from (path for path in (value if isinstance(value, list) else [value]) if isinstance(path, str))
        elif name == "command" and isinstance(value, str):
            yield from _PATH_IN_TEXT.findall(value[:1_000])
        elif name == "input" and isinstance(value, str):
            yield from _PATH_IN_PATCH.findall(value)
