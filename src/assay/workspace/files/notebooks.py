"""Jupyter notebooks as their cells: shown without the JSON and the images, and edited in place."""

import json
import re
from typing import Any

from assay.errors import ToolError
from assay.escapes import strip_escapes
from assay.text import Text
from assay.workspace.diffs import split_at_feeds
from assay.workspace.files.editing import Edited, replace
from assay.workspace.files.matching import NoMatchError

MAX_OUTPUT_CHARS = 2_000

# Inside a JSON string the quotes would be escaped, so this finds keys only.
_SOURCE_KEY = re.compile(r'(?<!\\)"source"\s*:\s*')


def render(text: str) -> str | None:
    """Each cell's source and text output, or None if this is no notebook."""
    cells = _cells(text)
    if cells is None:
        return None
    lines = []
    for number, cell in enumerate(cells, 1):
        lines += [f"[cell {number}: {cell.get('cell_type')}]", _joined(cell.get("source")).removesuffix("\n")]
        outputs = cell.get("outputs")
        for output in outputs if isinstance(outputs, list) else []:
            if isinstance(output, dict):
                lines += ["[output]", *_output(output)]
    return "".join(f"{line}\n" for line in lines)


def replace_in_cells(source: Text, old: str, new: str, every: bool) -> Edited:
    """Edit the cells as `render` shows them. Text that is in no cell is looked for in the JSON itself."""
    text, cells = source.text, _cells(source.text)
    if cells is None:
        return replace(source, old, new, every)
    sources = _sources(text, [cell.get("source") for cell in cells])
    # One text, so that a match must be unique across cells. The separator cannot be part of one.
    boundary = "\n\0\n"
    try:
        edited = replace(Text(boundary.join(_joined(value) for _, _, value in sources)), old, new, every)
    except NoMatchError:
        if old not in text:
            raise
        edited = replace(source, old, new, every)
        if _cells(edited.text) is None:
            raise ToolError("this edit would break the notebook's JSON. Quote a cell's source instead.") from None
        return edited
    contents = edited.text.split(boundary)
    if len(contents) != len(sources):
        raise ToolError("old_string reaches past the edge of a cell. Leave out the newlines around it.")
    for (start, end, value), content in reversed(list(zip(sources, contents, strict=True))):
        if content != _joined(value):
            text = text[:start] + _dump_like(text[start:end], content, source.text.isascii()) + text[end:]
    return Edited(text, edited.count, edited.forgave)


def _cells(text: str) -> list[dict[str, Any]] | None:
    try:
        cells = json.loads(text)["cells"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    return cells if isinstance(cells, list) and all(isinstance(cell, dict) for cell in cells) else None


def _sources(text: str, expected: list[Any]) -> list[tuple[int, int, Any]]:
    """Where each cell's source lies. Metadata may have keys of the same name."""
    expected = [value for value in expected if value is not None]
    found: list[tuple[int, int, Any]] = []
    for key in _SOURCE_KEY.finditer(text):
        value, end = json.JSONDecoder().raw_decode(text, key.end())
        if len(found) < len(expected) and value == expected[len(found)]:
            found.append((key.end(), end, value))
    return found


def _dump_like(old: str, content: str, ascii_only: bool) -> str:
    ascii_only = ascii_only and "\\u" in old
    layout = re.fullmatch(r"\[(\s*).*?(\s*)\]", old, re.DOTALL)
    if not layout:
        return json.dumps(content, ensure_ascii=ascii_only)
    lines = [json.dumps(line, ensure_ascii=ascii_only) for line in split_at_feeds(content)]
    return f"[{layout[1]}{(',' + (layout[1] or ' ')).join(lines)}{layout[2]}]" if lines else "[]"


def _output(output: dict[str, Any]) -> list[str]:
    data = output["data"] if isinstance(output.get("data"), dict) else {}
    text = _joined(output.get("text") or data.get("text/plain")) or _joined(output.get("traceback"), "\n")
    if not text and "ename" in output:
        text = f"{output['ename']}: {output.get('evalue')}"
    text = strip_escapes(text).rstrip("\n")
    if len(text) > MAX_OUTPUT_CHARS:
        half = MAX_OUTPUT_CHARS // 2
        text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters of output left out]\n{text[-half:]}"
    notes = []
    for kind, value in data.items():
        if kind != "text/plain":
            size = len(_joined(value) or json.dumps(value))
            in_base64 = kind.startswith("image/") and "svg" not in kind
            notes.append(f"[{kind}, {size * 3 // 4 if in_base64 else size:,} bytes, not shown]")
    return [text, *notes] if text else notes


def _joined(value: Any, separator: str = "") -> str:
    return separator.join(map(str, value)) if isinstance(value, list) else value if isinstance(value, str) else ""
