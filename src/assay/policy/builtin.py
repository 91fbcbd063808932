"""The built-in tools that get special treatment, known by their module: a user's tool may take any name."""

from assay.core.turn import Call


def is_subagent(call: Call) -> bool:
    """A subagent's own calls pass through the same hooks, each by itself."""
    return _module_of(call) == "assay.coder.subagents"


def is_file_edit(call: Call) -> bool:
    """`write_file` and `edit_file`, which change only the file that `path` names."""
    return _module_of(call) == "assay.tools.editing"


def _module_of(call: Call) -> str:
    return getattr(call.tool.handler, "__module__", "")
