"""The real tools behind the real approval, redaction and undo hooks, driven one call at a time."""

import os
import stat

from assay.coder.hooks.recording import Recorder
from assay.core.conversation import Conversation
from assay.core.dispatch import run_call
from assay.core.events import Notice
from assay.core.tools import Registry
from assay.core.turn import Turn
from assay.policy.policy import Policy
from assay.policy.redaction import Redactor
from assay.testing import ScriptedModel, call
from assay.tools.bash import shell_tools
from assay.tools.editing import editing_tools
from assay.tools.reading import reading_tools
from assay.tools.searching import searching_tools
from assay.workspace.snapshots.snapshots import Snapshots
from assay.workspace.workspace import Workspace


class Guarded:
    """With `answers`, approvals are answered in order and kept in `asked`. Without, it is headless."""

    def __init__(self, root, *, answers=None, sandbox=False, limits=None, extra_dirs=(), **policy):
        self.workspace = Workspace(root, sandbox=sandbox, extra_dirs=extra_dirs)
        self.snapshots = self.workspace.snapshots = Snapshots(root, limits)
        self.journal = self.workspace.journal
        self.recorder = Recorder(self.workspace)
        self.redactor = Redactor(self.workspace)
        self.asked, self.events, self.answers = [], [], answers
        self.policy = Policy(self.workspace, **({} if answers is None else {"approve": self._answer}), **policy)
        makers = (reading_tools, searching_tools, editing_tools, shell_tools)
        tools = Registry(tool for make in makers for tool in make(self.workspace))
        self.turn = Turn(Conversation(), ScriptedModel(), tools, hooks=[self.redactor, self.policy, self.recorder])
        self.turn.conversation.listeners.append(self.events.append)

    @property
    def notices(self):
        return "\n".join(event.text for event in self.events if isinstance(event, Notice))

    async def use(self, tool, **arguments):
        return (await run_call(self.turn, call(tool, **arguments))).text

    async def bash(self, command):
        return await self.use("bash", command=command)

    async def shell_turn(self, *commands):
        self.recorder.begin_turn("; ".join(commands))
        results = [await self.bash(command) for command in commands]
        self.recorder.end_turn()
        return results

    def close(self):
        self.recorder.end_turn()
        self.workspace.close()

    def _answer(self, approval):
        self.asked.append(approval)
        return self.answers.pop(0)


def guarded_factory(project):
    """The body of a fixture that makes `Guarded`s and closes them."""
    made = []

    def make(**options):
        made.append(Guarded(project, **options))
        return made[-1]

    yield make
    for guarded in made:
        guarded.close()


def picture(root):
    """Every path under a folder with its kind, mode and bytes, read without Assay's help."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            else:
                content = os.readlink(path) if stat.S_ISLNK(mode) else None
            found[os.path.relpath(path, root)] = (stat.filemode(mode), content)
    return found


def lay_out(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
