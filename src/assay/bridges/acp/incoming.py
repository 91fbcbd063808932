"""What an editor sends, in Assay's terms."""

import base64
import binascii
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema

from assay.core.messages import Attachment
from assay.errors import UsageError

MAX_PROMPT_CHARS = 2_000_000


def prompt_of(blocks: Iterable[Any], root: Path) -> tuple[str, list[Attachment]]:
    """A link becomes a path for the model to read, so that the fence and the secret-file rules still apply."""
    words: list[str] = []
    contexts: list[str] = []
    attachments: list[Attachment] = []
    for block in blocks:
        if isinstance(block, schema.TextContentBlock):
            words.append(block.text)
        elif isinstance(block, schema.ResourceContentBlock):
            words.append(_shown(block.uri, root))
        elif isinstance(block, schema.ImageContentBlock):
            attachments.append(Attachment(block.mime_type, _decoded(block.data)))
        elif not isinstance(block, schema.EmbeddedResourceContentBlock):
            raise UsageError("Assay takes text, files and images. Send this as one of those.")
        else:
            resource, name = block.resource, _shown(block.resource.uri, root)
            words.append(name)
            if isinstance(resource, schema.TextResourceContents):
                contexts.append(f'<file name="{name}">\n{resource.text}\n</file>')
            elif (kind := resource.mime_type or "").startswith(("image/", "application/pdf")):
                attachments.append(Attachment(kind, _decoded(resource.blob), name))
    text = "\n\n".join([" ".join(word.strip(" ") for word in words), *contexts])
    if len(text) > MAX_PROMPT_CHARS:
        raise UsageError(f"The message is over {MAX_PROMPT_CHARS:,} characters. Name files in place of pasting them.")
    return text, attachments


def mcp_servers_of(servers: Iterable[Any]) -> dict[str, dict[str, Any]]:
    """The editor's MCP servers, shaped as in `.mcp.json`."""
    entries: dict[str, dict[str, Any]] = {}
    for server in servers:
        if isinstance(server, schema.McpServerStdio):
            variables = {variable.name: variable.value for variable in server.env}
            entries[server.name] = {"command": server.command, "args": server.args, "env": variables}
        elif isinstance(server, schema.HttpMcpServer | schema.SseMcpServer):
            headers = {header.name: header.value for header in server.headers}
            entries[server.name] = {"type": server.type, "url": server.url, "headers": headers}
    return entries


def _shown(uri: str, root: Path) -> str:
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    path = Path(unquote(parts.path))
    lines = f"#{parts.fragment}" if parts.fragment else ""
    return f"{path.relative_to(root) if path.is_relative_to(root) else path}{lines}"


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except (binascii.Error, ValueError):
        raise UsageError("An attachment is not valid base64. Attach it again.") from None
