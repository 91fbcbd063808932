"""The conversation with one MCP server, through the official SDK, which negotiates the protocol revision."""

import asyncio
import contextlib
import logging
import math
import os
import signal
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TextIO, TypeVar

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from assay.agent.mcp.config import ServerConfig, expand
from assay.agent.mcp.http import http_client
from assay.agent.mcp.listing import Listing, Prompt
from assay.agent.mcp.oauth import advice, auth_for
from assay.errors import ToolError, UsageError
from assay.version import VERSION

T = TypeVar("T")

MAX_TOOLS = 2_000
MAX_RESOURCES = 1_000
MAX_PAGES = 200
MAX_MESSAGE_BYTES = 50_000_000
# How long the start waits for a server's prompts, and for its resources.
EXTRAS_SECONDS = 5

_LIST_CHANGES = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)

# With no handler, Python would print the SDK's tracebacks about a noisy server to the terminal.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class _Loop(asyncio.SelectorEventLoop):
    """Knows the server's process, which the SDK keeps to itself, and whose lines it would read to any length."""

    server: asyncio.SubprocessTransport | None = None
    is_flooded = False
    _line_bytes = 0

    async def subprocess_exec(self, *arguments: Any, **options: Any) -> Any:
        server, protocol = await super().subprocess_exec(*arguments, **options)
        protocol.pipe_data_received = partial(self._receive, protocol.pipe_data_received)
        self.server = server
        return server, protocol

    def _receive(self, deliver: Callable[[int, bytes], None], descriptor: int, data: bytes) -> None:
        _, newline, unfinished = data.rpartition(b"\n")
        self._line_bytes = len(unfinished) if newline else self._line_bytes + len(unfinished)
        if self._line_bytes > MAX_MESSAGE_BYTES and self.server:
            self.is_flooded = True
            self.terminate_server()
            self.server.close()
        elif not self.is_flooded:
            deliver(descriptor, data)

    def terminate_server(self) -> None:
        if self.server and self.server.get_returncode() is None:
            with contextlib.suppress(OSError):
                os.killpg(self.server.get_pid(), signal.SIGTERM)  # The SDK makes it the leader of its own group.


class Session:
    def __init__(self, config: ServerConfig, on_listing: Callable[[Listing], None]) -> None:
        self._config = config
        self._on_listing = on_listing
        self._loop = _Loop()
        self._stopped = asyncio.Event()
        self._lists_changed = asyncio.Event()
        self._refusal = ""
        # Whether the server answered the last thing that it was asked.
        self._answering = False

    def run(self, stderr: TextIO) -> str:
        """Serve calls until stopped. Returns what went wrong, if anything did."""
        problem = ""
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._until_stopped(stderr))
        except Exception as error:
            cause = _innermost(error)
            problem = (
                advice(self._config, cause) if isinstance(cause, OAuthError) else self._refusal or _explained(cause)
            )
        if self._loop.is_flooded:
            return f"it sent a message of over {MAX_MESSAGE_BYTES // 10**6} MB, so it was stopped. Ask it for less"
        return problem

    def stop_from_any_thread(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has ended already.
            self._loop.call_soon_threadsafe(self._stopped.set)

    async def request_from_any_loop(self, send: Callable[[Client], Awaitable[T]]) -> T:
        """Raises ConnectionError once the server is gone."""
        if self._loop.is_closed():
            raise ConnectionError
        name, seconds = self._config.name, self._config.call_seconds
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._request(send), self._loop))
        except TimeoutError:
            raise ToolError(f"MCP server {name} gave no answer in {seconds:g} s. Ask it for less.") from None

    async def _request(self, send: Callable[[Client], Awaitable[T]]) -> T:
        self._answering = False
        try:
            result = await send(self._client)
            self._answering = True
            return result
        # When the session ends, its calls are cancelled. That must not look like the user's interrupt.
        except (ConnectionClosedError, SessionNotFoundError, asyncio.CancelledError):
            raise ConnectionError from None
        except OAuthError as error:
            self._answering = True
            raise ToolError(f"MCP server {self._config.name} needs the user: {advice(self._config, error)}.") from None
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
                self._on_listing(await self._list())
                start.deadline, self._refusal, self._answering = math.inf, "", True
                await self._follow_changes()
        raise UsageError(f'it did not answer in {self._config.start_seconds:g} s. Raise "startSeconds" if it is slow')

    async def _transport(self, stack: contextlib.AsyncExitStack, stderr: TextIO) -> Any:
        config = self._config
        if config.transport == "stdio":
            parameters = StdioServerParameters(
                command=os.path.expanduser(expand(config.command)),
                args=[expand(word) for word in config.args],
                env=config.environment(),
                cwd=config.cwd,
            )
            return stdio_client(parameters, errlog=stderr)
        url, headers = expand(config.url), {name: expand(value) for name, value in config.headers.items()}
        auth = await auth_for(config)
        if config.transport == "sse":
            return sse_client(url, headers, config.start_seconds, 24 * 3600, self._http_client, auth)
        # Each request has its own deadline, and the stream of notifications may rightly stay silent.
        timeout = httpx2.Timeout(config.start_seconds, read=None)
        http = self._http_client(headers, timeout, auth)
        return streamable_http_client(url, http_client=await stack.enter_async_context(http))

    def _http_client(
        self,
        headers: dict[str, str] | None = None,
        timeout: httpx2.Timeout | None = None,
        auth: httpx2.Auth | None = None,
    ) -> httpx2.AsyncClient:
        return http_client(headers=headers, timeout=timeout, auth=auth, event_hooks={"response": [self._note_refusal]})

    async def _note_refusal(self, response: httpx2.Response) -> None:
        """Only the last response counts: a refused token may have been refreshed since."""
        is_refused = response.status_code in (401, 403)
        self._refusal = f'it answered HTTP {response.status_code}. Give it a token in "headers"' if is_refused else ""

    async def _list(self) -> Listing:
        client, config = self._client, self._config
        capabilities = client.server_capabilities
        tools = await _pages(client.list_tools, "tools") if capabilities.tools else []
        offered = tuple(tool for tool in tools if config.offers(tool.name))
        if len(offered) > MAX_TOOLS:
            raise UsageError(f'it has over {MAX_TOOLS} tools. Choose some with "tools"')
        # The tools are still of use if the server cannot list the rest.
        prompts, has_resources = [], capabilities.resources is not None
        with anyio.move_on_after(EXTRAS_SECONDS), contextlib.suppress(MCPError, ValueError, UsageError):
            prompts = await _pages(client.list_prompts, "prompts") if capabilities.prompts else []
        with anyio.move_on_after(EXTRAS_SECONDS), contextlib.suppress(MCPError, ValueError):
            if has_resources and not (await client.list_resources()).resources:
                has_resources = False  # Most servers that declare resources have none.
                has_resources = bool((await client.list_resource_templates()).resource_templates)
        described = tuple(_described(config.name, prompt) for prompt in prompts)
        return Listing(offered, described, has_resources, client.instructions or "")

    async def _on_message(self, message: object) -> None:
        if isinstance(message, _LIST_CHANGES):
            self._lists_changed.set()

    async def _follow_changes(self) -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(self._subscribe)
            while await self._lists_changed.wait():
                self._lists_changed.clear()
                self._on_listing(await self._list())

    async def _subscribe(self) -> None:
        """Newer servers announce changes only to a subscriber. Older ones announce them unasked, and refuse this."""
        can = self._client.server_capabilities
        tools, prompts, resources = (bool(one and one.list_changed) for one in (can.tools, can.prompts, can.resources))
        if tools or prompts or resources:
            with contextlib.suppress(Exception):
                async with self._client.listen(
                    tools_list_changed=tools, prompts_list_changed=prompts, resources_list_changed=resources
                ) as changes:
                    async for _ in changes:
                        self._lists_changed.set()


async def list_resources(client: Client) -> tuple[list[types.Resource], list[types.ResourceTemplate]]:
    """The first of a server's resources, as many as a model could be shown, and its patterns for more."""
    resources, templates = await _pages(client.list_resources, "resources", MAX_RESOURCES), []
    with contextlib.suppress(MCPError):
        templates = await _pages(client.list_resource_templates, "resource_templates", MAX_RESOURCES)
    return resources, templates


async def _pages(list_page: Callable[..., Awaitable[Any]], field: str, enough: float = math.inf) -> list[Any]:
    items, cursor = [], None
    for _ in range(MAX_PAGES):
        page = await list_page(cursor=cursor)
        items += getattr(page, field)
        if (cursor := page.next_cursor) is None or len(items) >= enough:
            return items
    raise UsageError(f"its list of {field} is over {MAX_PAGES} pages long")


def _described(server: str, prompt: types.Prompt) -> Prompt:
    arguments = prompt.arguments or []
    names, required = tuple(a.name for a in arguments), tuple(a.name for a in arguments if a.required)
    return Prompt(server, prompt.name, prompt.description or prompt.title or "", names, required)


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _explained(error: BaseException) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "its certificate is not trusted. To trust your own authority, set SSL_CERT_FILE to its PEM file"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ConnectionClosedError):
        return "it closed the connection"
    return str(error)[:300] or type(error).__name__
