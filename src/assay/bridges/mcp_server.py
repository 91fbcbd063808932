"""`assay mcp serve`: the project's tools for any MCP client, behind the same guards as for Assay's own model."""

import asyncio
import base64
import json
import os
import sys
from argparse import Namespace
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, cast

from assay.bridges.stdio import CHUNK_BYTES, claim_stdout, messages, require
from assay.coder.coder import Coder
from assay.core.events import Event, Notice
from assay.core.messages import Attachment, JsonObject, ToolCall, ToolResult, new_call_id
from assay.core.model import Profile
from assay.core.threads import in_thread
from assay.models.absent import NoModel
from assay.project.settings import Settings
from assay.version import VERSION

if TYPE_CHECKING:
    from mcp import types

INSTRUCTIONS = (
    "Tools for the project in {root}. Files are fenced to it and commands run in a sandbox. "
    "Before you say that a change works, call check: it runs the project's own build, tests and linters."
)


class ToolServer:
    def __init__(self, root: Path, settings: Settings) -> None:
        # The project's `.mcp.json` may well list this very server.
        self._coder = Coder(root, NoModel(), settings=replace(settings, mcp_servers={}), on_event=_log)
        self._coder.tools.remove("give_up")
        self._changing = asyncio.Lock()
        for warning in self._coder.warnings:
            _log(Notice(warning))

    async def serve(self, wire: TextIO) -> None:
        import anyio
        from mcp.server import Server
        from mcp.server.stdio import stdio_server

        server = Server(
            "assay",
            version=VERSION,
            instructions=INSTRUCTIONS.format(root=self._coder.root),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        try:
            async with stdio_server(cast(Any, _stdin_lines(wire)), anyio.wrap_file(wire)) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
        finally:
            await self._coder.aclose()

    async def _list_tools(self, context: Any, params: Any) -> "types.ListToolsResult":
        from mcp import types

        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name,
                    description=tool.description,
                    input_schema=tool.parameters,
                    annotations=types.ToolAnnotations(read_only_hint=tool.effect == "read"),
                )
                for tool in self._coder.tools
            ]
        )

    async def _call_tool(self, context: Any, params: "types.CallToolRequestParams") -> "types.CallToolResult":
        import anyio
        from mcp import types

        # The SDK cancels every await again and again. A task of its own is cancelled once, and can then clean up.
        running = asyncio.create_task(self._run(params.name, params.arguments or {}))
        try:
            result = await asyncio.shield(running)
        finally:
            running.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.wait([running])
        content = [types.TextContent(text=result.text), *map(_content_of, result.attachments)]
        return types.CallToolResult(content=content, is_error=result.is_error)

    async def _run(self, name: str, arguments: JsonObject) -> ToolResult:
        call, profile = ToolCall(new_call_id(), name, arguments), Profile(vision=True)
        if (tool := self._coder.tools.find(name)) is None or tool.effect == "read":
            return await self._coder.serve_call(call, profile)
        async with self._changing:
            return await self._coder.serve_call(call, profile)


def main(args: Namespace, settings: Settings) -> int:
    require("mcp", "assay mcp serve")
    wire = claim_stdout()
    asyncio.run(ToolServer(args.root, settings).serve(wire))
    return 0


async def _stdin_lines(wire: TextIO) -> AsyncIterator[str]:
    """The SDK's own reader cannot be cancelled, so Ctrl-C would wait for the next line."""
    read = partial(in_thread, os.read, os.dup(sys.stdin.fileno()), CHUNK_BYTES)
    async for line in messages(read, partial(print, end="", file=wire, flush=True)):
        yield line.decode(errors="replace")


def _content_of(attachment: Attachment) -> "types.ContentBlock":
    from mcp import types

    data = base64.b64encode(attachment.data).decode()
    if attachment.media_type.startswith("image/"):
        return types.ImageContent(data=data, mime_type=attachment.media_type)
    resource = types.BlobResourceContents(uri=f"assay:{new_call_id()}", blob=data, mime_type=attachment.media_type)
    return types.EmbeddedResource(resource=resource)


def _log(event: Event) -> None:
    if isinstance(event, Notice):
        print(json.dumps(event.text, ensure_ascii=False), file=sys.stderr)
