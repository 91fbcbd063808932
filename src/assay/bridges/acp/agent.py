"""The protocol's methods. Each finds its session and hands over."""

import asyncio
import contextlib
import datetime
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO, cast

import acp
from acp import RequestError, schema
from acp.connection import StreamDirection, StreamEvent

from assay.bridges.acp.incoming import mcp_servers_of, prompt_of
from assay.bridges.acp.session import EditorSession
from assay.bridges.acp.sign_in import auth_methods, require_model
from assay.bridges.stdio import CHUNK_BYTES, messages
from assay.coder.wiring import model_options
from assay.core.messages import JsonObject
from assay.errors import AssayError, UsageError
from assay.history.store import Store
from assay.models.providers import choose_model, open_model
from assay.models.providers.record import NotSignedInError
from assay.project.settings import load_settings, with_overrides
from assay.version import VERSION

MAX_SESSIONS = 100
MAX_LISTED = 200

_AUTH_REQUIRED, _INVALID_PARAMS, _INTERNAL_ERROR = -32000, -32602, -32603


class EditorAgent:
    def __init__(self, flags: JsonObject) -> None:
        self._flags = flags
        self._sessions: dict[str, EditorSession] = {}

    async def serve(self, wire: TextIO) -> None:
        with contextlib.redirect_stdout(wire):
            try:
                stdin, writer = await acp.stdio_streams(limit=CHUNK_BYTES)
            except (ValueError, OSError):
                raise UsageError("assay acp talks to an editor through pipes. Add it to one as an agent.") from None
        reader = asyncio.StreamReader()
        reading = asyncio.create_task(_pass_on_messages(stdin, reader, writer))
        try:
            # The SDK answers "method not found" for the methods that are left out.
            await acp.run_agent(cast(acp.Agent, self), writer, reader, observers=[self._greet_new_session])
        finally:
            reading.cancel()
            await asyncio.gather(*(session.close() for session in self._sessions.values()))

    def on_connect(self, editor: acp.Client) -> None:
        self._editor = editor

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="assay", title="Assay", version=VERSION),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(), close=schema.SessionCloseCapabilities()
                ),
            ),
            auth_methods=auth_methods(client_capabilities),
        )

    async def authenticate(self, method_id: str, **_: Any) -> schema.AuthenticateResponse:
        """Signing in happens outside the protocol. This only says whether it has."""
        with _as_request_errors():
            settings = load_settings(Path.cwd(), **self._flags)
            require_model(settings)
            model = settings.model or choose_model(settings.base_url, settings.api_key)[0]
            await open_model(model, **model_options(settings)).aclose()
        return schema.AuthenticateResponse()

    async def new_session(self, cwd: str, mcp_servers: list[Any] | None = None, **_: Any) -> schema.NewSessionResponse:
        session = self._open(cwd, mcp_servers)
        return schema.NewSessionResponse(session_id=session.id, modes=session.modes)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        await self.close_session(session_id)
        with _as_request_errors():
            if Store(_root(cwd)).find(session_id).stem != session_id:
                raise UsageError(f"There is no conversation {session_id!r}. Give its whole id.")
        session = self._open(cwd, mcp_servers, session_id)
        await session.replay()
        return schema.LoadSessionResponse(modes=session.modes)

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with _as_request_errors():
            recent = Store(_root(cwd or "/")).recent(everywhere=not cwd)
        return schema.ListSessionsResponse(
            sessions=[
                schema.SessionInfo(
                    session_id=saved.id,
                    cwd=cwd or saved.project,
                    title=saved.title,
                    updated_at=datetime.datetime.fromtimestamp(saved.updated, datetime.UTC).isoformat(),
                )
                for saved in itertools.islice(recent, MAX_LISTED)
            ]
        )

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        if session := self._sessions.pop(session_id, None):
            await session.close()
        return schema.CloseSessionResponse()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> schema.SetSessionModeResponse:
        with _as_request_errors():
            self._find(session_id).set_mode(mode_id)
        return schema.SetSessionModeResponse()

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _as_request_errors():
            session = self._find(session_id)
            return await session.prompt(*prompt_of(prompt, session.root))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.cancel()

    def _open(self, cwd: str, mcp_servers: list[Any] | None, resume: str | None = None) -> EditorSession:
        with _as_request_errors():
            if len(self._sessions) >= MAX_SESSIONS:
                raise UsageError(f"{MAX_SESSIONS} conversations are open. Close some, or restart the agent.")
            root = _root(cwd)
            settings = with_overrides(load_settings(root, **self._flags), mcp_servers=mcp_servers_of(mcp_servers or ()))
            require_model(settings)
            session = EditorSession(self._editor, root, settings, resume)
        self._sessions[session.id] = session
        return session

    def _find(self, session_id: str) -> EditorSession:
        if session_id not in self._sessions:
            raise UsageError(f"Session {session_id!r} is not open. Start a new one, or load it.")
        return self._sessions[session_id]

    def _greet_new_session(self, event: StreamEvent) -> None:
        """An editor drops updates for a session whose id it has not yet been told."""
        if event.direction == StreamDirection.OUTGOING:
            session_id = (event.message.get("result") or {}).get("sessionId")
            if session_id in self._sessions:
                self._sessions[session_id].announce_commands()


async def _pass_on_messages(
    stdin: asyncio.StreamReader, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        async for line in messages(lambda: stdin.read(CHUNK_BYTES), lambda refusal: writer.write(refusal.encode())):
            reader.feed_data(line)
    finally:
        reader.feed_eof()


def _root(cwd: str) -> Path:
    if not Path(cwd).is_absolute() or not Path(cwd).is_dir():
        raise UsageError(f"{cwd} is not the absolute path of a folder. Open a project first.")
    return Path(cwd).resolve()


@contextlib.contextmanager
def _as_request_errors() -> Iterator[None]:
    try:
        yield
    except NotSignedInError as error:
        raise RequestError(_AUTH_REQUIRED, f"{error} To sign in, run: assay --login") from None
    except (AssayError, OSError) as error:
        raise RequestError(_INVALID_PARAMS if isinstance(error, UsageError) else _INTERNAL_ERROR, str(error)) from None
