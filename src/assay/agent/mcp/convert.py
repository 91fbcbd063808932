"""MCP's tools and results as Assay's."""

import base64
import binascii
import hashlib
import json
import re
from typing import TYPE_CHECKING

from assay.core.messages import Attachment, JsonObject
from assay.core.tools import Output

if TYPE_CHECKING:
    from mcp import types

MAX_NAME = 64
MAX_ATTACHMENTS = 8
MAX_ATTACHMENT_BYTES = 5_000_000

_VIEWABLE = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


def tool_name(server: str, tool: str) -> str:
    """A name that every model service accepts. One that had to be altered ends in a hash, so it stays distinct."""
    name = f"mcp__{server}__{tool}"
    portable = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if portable == name and len(name) <= MAX_NAME and "__" not in server and not server.endswith("_"):
        return name
    digest = hashlib.sha256(ascii((server, tool)).encode()).hexdigest()[:6]
    return f"{portable[: MAX_NAME - 7]}_{digest}"


def parameters_of(tool: "types.Tool") -> JsonObject:
    schema = {key: value for key, value in tool.input_schema.items() if key != "$schema"}
    return schema | {"type": "object", "properties": schema.get("properties") or {}}


def output_of(result: "types.CallToolResult", vision: bool) -> Output:
    texts: list[str] = []
    attachments: list[Attachment] = []

    def attach(media_type: str | None, encoded: str) -> None:
        try:
            data = base64.b64decode(encoded)
        except binascii.Error:
            data = b""
        fits = 0 < len(data) <= MAX_ATTACHMENT_BYTES and len(attachments) < MAX_ATTACHMENTS
        if vision and fits and media_type in _VIEWABLE:
            attachments.append(Attachment(media_type, data))
            texts.append(f"[{media_type}, attached]")
        else:
            texts.append(f"[{media_type or 'binary data'}, {len(data):,} bytes, not shown]")

    for block in result.content:
        if block.type == "text":
            texts.append(block.text)
        elif block.type == "resource_link":
            texts.append(f"[{block.name}: {block.uri}]")
        elif block.type != "resource":
            attach(block.mime_type, block.data)
        elif hasattr(block.resource, "blob"):
            attach(block.resource.mime_type, block.resource.blob)
        else:
            texts.append(f"{block.resource.uri}:\n{block.resource.text}")
    # Servers are asked to repeat structured content as text, so it is added only when they have not.
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    text = "\n".join(texts)
    return Output.error(text or "the tool failed.") if result.is_error else Output(text, tuple(attachments))
