"""apply_patch, for the models that were trained on it.

It changes no file itself. Each file's change is an ordinary call of edit_file or write_file, so that the fence, rules,
approvals, hooks and undo treat it like any other edit, also where they were set up by those tools' names.
"""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from assay.core.dispatch import run_call
from assay.core.events import FileChanged
from assay.core.messages import JsonObject, ToolCall, ToolResult, new_call_id
from assay.core.threads import in_thread
from assay.core.tools import Output, Registry, Tool, built_in
from assay.core.traits import Traits
from assay.core.turn import Turn, current_call
from assay.errors import ToolError
from assay.workspace.files.files import Change, Files
from assay.workspace.workspace import Workspace

if TYPE_CHECKING:
    from assay.workspace.files.patches import Section

# GPT-4.1 and later, Codex, and the o-series from o3, under any provider.
_TRAINED = re.compile(r"(?:^|[:/.])(?:gpt-(?:4\.1|[5-9]|\d\d(?!\d|-turbo)|oss)|codex|o[3-9]\b)", re.IGNORECASE)


def writes_patches(model: str) -> bool:
    return bool(_TRAINED.search(model))


class _Step(NamedTuple):
    """A call of `tool`. One that deletes or copies has the shape of a write_file, with a handler of its own."""

    tool: str
    arguments: JsonObject
    make: Callable[[], Output] | None = None
    preview: Callable[[], Change] | None = None


def patch_tool(workspace: Workspace) -> Tool:
    @built_in("write", Traits(kind="edit", delegates=True, shows_itself=True))
    async def apply_patch(input: str) -> Output:
        """Add, update, move or delete files: *** Begin Patch ... *** End Patch. Prefer it for edits."""
        call = current_call()
        if call is None:
            raise ToolError("apply_patch works only inside a turn.")
        steps = await in_thread(_plan, workspace.files, input)
        if lacking := sorted({step.tool for step in steps if not call.turn.tools.traits_of(step.tool).built_in}):
            raise ToolError(f"nothing was changed: this patch needs {' and '.join(lacking)}, which you were not given.")
        results: list[str] = []
        for step in steps:
            result = await _run(step, call.turn)
            if result.is_error:
                problem = f"{step.arguments['path']}: {result.text.removeprefix('error: ')}"
                made = ["These changes were made first, and stay:", *results] if results else ["Nothing was changed."]
                return Output.error("\n".join([problem, "The rest of the patch was not applied.", *made]))
            results.append(result.text)
        return Output("\n".join(results) or "The files already have this content.")

    return apply_patch


async def _run(step: _Step, turn: Turn) -> ToolResult:
    make, preview, tool = step.make, step.preview, turn.tools.find(step.tool)
    inner = turn
    if make and preview and tool:
        inner = replace(
            turn, tools=Registry([replace(tool, handler=lambda **_: make(), preview=lambda **_: preview())])
        )
    result = await run_call(inner, ToolCall(new_call_id(), step.tool, step.arguments))
    turn.stop = turn.stop or inner.stop
    return result


def _plan(files: Files, patch: str) -> list[_Step]:
    """Each step is tried out first, so that a patch that does not fit changes nothing."""
    from assay.workspace.files.patches import parse

    sections: dict[Path, Section] = {}
    for section in parse(patch):
        real = files.fence.resolve(section.path)
        earlier = sections.setdefault(real, section)
        if earlier is section:
            continue
        if (earlier.action, section.action) == ("delete", "add"):
            sections[real] = section
        elif earlier.action == section.action == "update" and not earlier.move_to:
            earlier.hunks, earlier.move_to = earlier.hunks + section.hunks, section.move_to
        else:
            raise ToolError(f"nothing was changed, because {section.path} has two sections. Join them.")
    steps = []
    for real, section in sections.items():
        try:
            steps += _steps(files, real, section)
        except ToolError as error:
            raise ToolError(f"nothing was changed. In {section.path}, {error}") from None
    return steps


def _steps(files: Files, real: Path, section: "Section") -> list[_Step]:
    from assay.workspace.files.patches import as_one_edit, patched

    path, target = section.path, section.move_to
    if section.action == "add":
        files.plan_write(path, section.content)
        return [_Step("write_file", {"path": path, "content": section.content})]
    if section.action == "delete":
        return [_deletion(files, path)]
    # To place a hunk is to read the file, and to rename the file would unhide it.
    if files.hidden(real) or files.hidden(Path(os.path.normpath(files.fence.root / path))):
        raise ToolError("a patch is not allowed: the file may hold secrets, or a deny rule names it. Use edit_file.")
    steps = []
    if section.hunks:
        if real.suffix == ".ipynb":
            raise ToolError("the cells cannot be patched. Use edit_file on a cell's source.")
        before = files.text_of(path)
        if (after := patched(before, section.hunks)) != before:
            old, new = as_one_edit(before, after)
            files.plan_edit(path, old, new)
            steps.append(_Step("edit_file", {"path": path, "old_string": old, "new_string": new}))
    if target and files.fence.resolve(target) != real:
        steps += [_copy(files, path, target), _deletion(files, path)]
    return steps


def _deletion(files: Files, path: str) -> _Step:
    def delete() -> Output:
        return Output(f"Deleted {_announced(files.delete(path))}.", summary="deleted")

    files.plan_delete(path)
    return _Step("write_file", {"path": path, "content": ""}, delete, lambda: files.plan_delete(path))


def _copy(files: Files, source: str, target: str) -> _Step:
    def copy() -> Output:
        return Output(f"Moved {source} to {_announced(files.copy(source, target))}.", summary=f"moved from {source}")

    arguments = {"path": target, "content": files.plan_copy(source, target).text}
    return _Step("write_file", arguments, copy, lambda: files.plan_copy(source, target))


def _announced(change: Change) -> str:
    if call := current_call():
        call.emit(FileChanged(call.id, change.path, change.diff))
    return change.path
