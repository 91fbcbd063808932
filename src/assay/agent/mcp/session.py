"""The conversation with one MCP server, through the official SDK, which negotiates the protocol revision."""

import asyncio
import contextlib
import logging
import math
import os
import signal
from collections.abc import Callable
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from assay.agent.mcp.config import ServerConfig, expand
from assay.core.messages import JsonObject
from assay.errors import ToolError, UsageError
from assay.version import VERSION

MAX_TOOLS = 2_000
MAX_PAGES = 200

# With no handler, Python would print the SDK's tracebacks about a noisy server to the terminal.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class _Loop(asyncio.SelectorEventLoop):
    """Knows the server's process, which the SDK keeps to itself."""

    server: asyncio.SubprocessTransport | None = None

    async def subprocess_exec(self, *arguments: Any, **options: Any) -> Any:
        started = await super().subprocess_exec(*arguments, **options)
        self.server = started[0]
        return started

    def terminate_server(self) -> None:
        if self.server and self.server.get_returncode() is None:
            with contextlib.suppress(OSError):
                os.killpg(self.server.get_pid(), signal.SIGTERM)  # The SDK makes it the leader of its own group.


class Session:
    def __init__(self, config: ServerConfig, on_tools: Callable[[list[types.Tool]], None]) -> None:
        self._config = config
        self._on_tools = on_tools
        self._loop = _Loop()
        self._stopped = asyncio.Event()
        self._tools_changed = asyncio.Event()
        self._refusal = ""
        # Whether the server answered the last thing that it was asked.
        self._answering = False

    def run(self, stderr: TextIO) -> str:
        """Serve calls until stopped. Returns what went wrong, if anything did."""
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._until_stopped(stderr))
        except Exception as error:
            return self._refusal or _cause(error)
        return ""

    def stop_from_any_thread(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has ended already.
            self._loop.call_soon_threadsafe(self._stopped.set)

    async def call_from_any_loop(self, tool: str, arguments: JsonObject) -> types.CallToolResult:
        """Raises ConnectionError once the server is gone."""
        if self._loop.is_closed():
            raise ConnectionError
        name, seconds = self._config.name, self._config.call_seconds
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.wrap_future(
                    asyncio.run_coroutine_threadsafe(self._call(tool, arguments), self._loop)
                )
        except TimeoutError:
            raise ToolError(f"MCP server {name} gave no answer in {seconds:g} s. Ask it for less.") from None

    async def _call(self, tool: str, arguments: JsonObject) -> types.CallToolResult:
        self._answering = False
        try:
            result = await self._client.call_tool(tool, arguments)
            self._answering = True
            return result
        # When the session ends, its calls are cancelled. That must not look like the user's interrupt.
        except (ConnectionClosedError, SessionNotFoundError, asyncio.CancelledError):
            raise ConnectionError from None
        except MCPError as error:
            self._answering = True
            raise ToolError(f"MCP server {self._config.name} refused the call: {error}") from None

    async def _until_stopped(self, stderr: TextIO) -> None:
        # The SDK shields its shutdown from anyio's cancellation only, and the server must not be left running.
        async with anyio.create_task_group() as group:
            group.start_soon(self._serve, stderr)
            await self._stopped.wait()
            if not self._answering:  # It would not notice its input closing either, which the SDK waits 2 s for.
                self._loop.terminate_server()
            group.cancel_scope.cancel()

    async def _serve(self, stderr: TextIO) -> None:
        with anyio.move_on_after(self._config.start_seconds) as start:
            async with contextlib.AsyncExitStack() as stack:
                client = Client(
                    await self._transport(stack, stderr),
                    client_info=types.Implementation(name="assay", version=VERSION),
                    message_handler=self._on_message,
                    validate_tool_results=False,
                    cache=None,
                )
                self._client = await stack.enter_async_context(client)
                self._on_tools(await self._list_tools())
                start.deadline, self._refusal, self._answering = math.inf, "", True
                await self._follow_changes()
        raise UsageError(f'it did not answer in {self._config.start_seconds:g} s. Raise "startSeconds" if it is slow')

    async def _transport(self, stack: contextlib.AsyncExitStack, stderr: TextIO) -> Any:
        config = self._config
        if config.transport == "stdio":
            parameters = StdioServerParameters(
                command=os.path.expanduser(expand(config.command)),
                args=[expand(word) for word in config.args],
                env={name: expand(value) for name, value in config.env.items()},
                cwd=config.cwd,
            )
            return stdio_client(parameters, errlog=stderr)
        url, headers = expand(config.url), {name: expand(value) for name, value in config.headers.items()}
        if config.transport == "sse":
            return sse_client(url, headers, timeout=config.start_seconds, sse_read_timeout=24 * 3600)
        # Each request has its own deadline, and the stream of notifications may rightly stay silent.
        timeout = httpx2.Timeout(config.start_seconds, read=None)
        http = httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks={"response": [self._note_refusal]})
        return streamable_http_client(url, http_client=await stack.enter_async_context(http))

    async def _note_refusal(self, response: httpx2.Response) -> None:
        if response.status_code in (401, 403):
            self._refusal = f'it answered HTTP {response.status_code}. Give it a token in "headers"'

    async def _list_tools(self) -> list[types.Tool]:
        if self._client.server_capabilities.tools is None:
            return []
        tools: list[types.Tool] = []
        cursor = None
        for _ in range(MAX_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools += [tool for tool in page.tools if self._config.offers(tool.name)]
            if len(tools) > MAX_TOOLS:
                raise UsageError(f'it has over {MAX_TOOLS} tools. Choose some with "tools"')
            if (cursor := page.next_cursor) is None:
                return tools
        raise UsageError(f"its list of tools is over {MAX_PAGES} pages long")

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tools_changed.set()

    async def _follow_changes(self) -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(self._subscribe)
            while await self._tools_changed.wait():
                self._tools_changed.clear()
                self._on_tools(await self._list_tools())

    async def _subscribe(self) -> None:
        """Newer servers announce changes only to a subscriber. Older ones announce them unasked, and refuse this."""
        tools = self._client.server_capabilities.tools
        if tools is not None and tools.list_changed:
            with contextlib.suppress(Exception):
                async with self._client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._tools_changed.set()


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ConnectionClosedError):
        return "it closed the connection"
    return str(error)[:300] or type(error).__name__
