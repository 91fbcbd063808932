"""The file tools, called the way the loop calls them."""

from assay.core.conversation import Conversation
from assay.core.dispatch import run_call
from assay.core.events import FileChanged, ToolFinished
from assay.core.messages import ToolCall
from assay.core.model import Profile
from assay.core.threads import block_on
from assay.core.tools import Registry
from assay.core.turn import Turn
from assay.testing import ScriptedModel
from assay.tools.editing import editing_tools
from assay.tools.reading import reading_tools
from assay.tools.searching import searching_tools
from assay.workspace.workspace import Workspace


class FileTools:
    """`tools("grep", pattern="x")` gives the text that the model would get."""

    def __init__(self, root, profile=None, **options):
        self.root = root
        self.workspace = Workspace(root, **options)
        self.files, self.fence = self.workspace.files, self.workspace.fence
        made = [tool for make in (reading_tools, editing_tools, searching_tools) for tool in make(self.workspace)]
        self.turn = Turn(Conversation(), ScriptedModel(), Registry(made), profile=profile or Profile())
        self.events = []
        self.turn.conversation.listeners.append(self.events.append)

    def __call__(self, name, /, **arguments):
        self.result = block_on(run_call(self.turn, ToolCall("call", name, arguments)))
        return self.result.text

    def put(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def edit(self, before, old, new, name="f.txt", **options):
        """The bytes of a file after an edit."""
        self.put({name: before})
        self("edit_file", path=name, old_string=old, new_string=new, **options)
        return (self.root / name).read_bytes()

    @property
    def diffs(self):
        return [event.diff for event in self.events if isinstance(event, FileChanged)]

    @property
    def summary(self):
        return next(event.summary for event in reversed(self.events) if isinstance(event, ToolFinished))
