"""The one HTTP client for model services: h11 over asyncio, with TLS, proxies and connections that are kept open.

A general client takes about as long to load as all of Assay, and every run would wait for it before its first request.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple, cast
from urllib.parse import SplitResult, unquote

import h11

from assay.addresses import authority, basic_credentials, is_loopback, port_of, proxy_for
from assay.errors import missing_extra
from assay.models.net.certificates import tls_context

CONNECT_SECONDS = 10
# Long enough to outlast most tool calls, which saves a TLS handshake a step.
IDLE_SECONDS = 55
# How long one of a host's addresses has before the next is tried as well.
NEXT_ADDRESS_SECONDS = 0.25


class CannotConnectError(ConnectionError):
    """The request was never sent. Any other OSError means that the exchange broke off."""


class Response(NamedTuple):
    """Header names are in lower case. `read` returns no bytes at the end."""

    status: int
    headers: Mapping[str, str]
    read: Callable[[], Awaitable[bytes]]


class Client:
    """Sends requests to one server, from any event loop. A server on this machine is never reached through a proxy."""

    def __init__(self, address: SplitResult) -> None:
        self._address = address
        # Plain connections to this machine cost nothing to open.
        self._keeps_connections = address.scheme == "https" or not is_loopback(address)
        self._idle: dict[_Connection, asyncio.TimerHandle] = {}

    @asynccontextmanager
    async def send(self, target: str, headers: Mapping[str, str], content: bytes | None) -> AsyncIterator[Response]:
        """POST `content` to `target`, a path with its query, or GET it when there is no content."""
        fields = {"host": authority(self._address), "accept-encoding": "identity", **headers}
        if content is not None:
            fields["content-length"] = str(len(content))
        if not self._keeps_connections:
            fields["connection"] = "close"
        connection, head = await self._begin(target, fields, content)
        try:
            named = {name.decode(): value.decode("latin-1") for name, value in head.headers}
            yield Response(head.status_code, named, connection.read_body)
        finally:
            self._release(connection)

    async def aclose(self) -> None:
        for connection in list(self._idle):
            if connection.loop is asyncio.get_running_loop():
                self._discard(connection)
            elif connection.loop.is_running():
                connection.loop.call_soon_threadsafe(self._discard, connection)
            else:
                self._idle.pop(connection, None)

    async def _begin(
        self, target: str, fields: dict[str, str], content: bytes | None
    ) -> tuple["_Connection", h11.Response]:
        """Send the request, and wait for the head of the response."""
        while True:
            kept = self._take_idle()
            connection = kept or await self._connect()
            try:
                return connection, await connection.request(
                    "GET" if content is None else "POST", target, fields, content
                )
            except BaseException as error:
                connection.close()
                # A server may close a kept connection just as it is used again.
                if not (kept and isinstance(error, ConnectionError)):
                    raise

    def _take_idle(self) -> "_Connection | None":
        for connection in list(self._idle):
            if connection.loop.is_closed():
                self._idle.pop(connection, None)
            elif connection.loop is asyncio.get_running_loop():
                self._idle.pop(connection).cancel()
                if connection.is_quiet:
                    return connection
                connection.close()
        return None

    def _release(self, connection: "_Connection") -> None:
        if connection.start_next():
            self._idle[connection] = connection.loop.call_later(IDLE_SECONDS, self._discard, connection)
        else:
            connection.close()

    def _discard(self, connection: "_Connection") -> None:
        if expiry := self._idle.pop(connection, None):
            expiry.cancel()
            connection.close()

    async def _connect(self) -> "_Connection":
        address, proxy, connection = self._address, proxy_for(self._address), _Connection()
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await connection.open(proxy or address)
                if proxy:
                    await connection.pass_through(proxy, address)
        except BaseException as error:
            connection.close()
            if not isinstance(error, OSError | UnicodeError):
                raise
            way = f", through the proxy at {authority(proxy)}" if proxy else ""
            raise CannotConnectError(f"{_reason(error)}{way}") from None
        return connection


class _Connection(asyncio.Protocol):
    """One HTTP/1.1 connection. It belongs to the event loop that made it."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport | None = None
        self._received: asyncio.Queue[bytes] = asyncio.Queue()
        self._http = h11.Connection(h11.CLIENT)
        # A proxy that forwards plain HTTP needs the whole URL, and its own credentials, in every request.
        self._origin = ""
        self._proxy_fields: dict[str, str] = {}

    def data_received(self, data: bytes) -> None:
        self._received.put_nowait(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._received.put_nowait(b"")

    @property
    def is_quiet(self) -> bool:
        """The server has neither closed it nor sent anything unasked."""
        return self._received.empty()

    async def open(self, address: SplitResult) -> None:
        tls = await tls_context() if address.scheme == "https" else None
        self._transport, _ = await self.loop.create_connection(
            lambda: self,
            address.hostname or "",
            port_of(address),
            ssl=tls,
            happy_eyeballs_delay=None if is_loopback(address) else NEXT_ADDRESS_SECONDS,
        )

    async def pass_through(self, proxy: SplitResult, address: SplitResult) -> None:
        """Turn a connection to `proxy` into one to `address`."""
        fields = {"proxy-authorization": credentials} if (credentials := basic_credentials(proxy)) else {}
        if proxy.scheme.startswith("socks"):
            await self._socks_tunnel(proxy, address)
        elif address.scheme == "https":
            await self._http_tunnel(address, fields)
        else:
            self._origin, self._proxy_fields = f"http://{authority(address)}", fields
        if address.scheme == "https":
            assert self._transport
            secured = self.loop.start_tls(self._transport, self, await tls_context(), server_hostname=address.hostname)
            self._transport = cast(asyncio.Transport, await secured)

    async def request(self, method: str, target: str, fields: dict[str, str], content: bytes | None) -> h11.Response:
        headers = list((fields | self._proxy_fields).items())
        head = self._http.send(h11.Request(method=method, target=self._origin + target, headers=headers))
        body = self._http.send(h11.Data(content)) if content else b""
        self._write(head + body + self._http.send(h11.EndOfMessage()))
        while not isinstance(event := await self._next_event(), h11.Response):
            if not isinstance(event, h11.InformationalResponse):
                raise ConnectionError("the server closed it without an answer")
        return event

    async def read_body(self) -> bytes:
        if self._http.their_state is not h11.SEND_BODY:
            return b""
        return bytes(event.data) if isinstance(event := await self._next_event(), h11.Data) else b""

    def start_next(self) -> bool:
        """Get ready for another request, if the last was read to its end and both sides allow one."""
        if self._http.our_state is not h11.DONE or self._http.their_state is not h11.DONE:
            return False
        self._http.start_next_cycle()
        return True

    def close(self) -> None:
        if self._transport:
            self._transport.abort()

    def _write(self, data: bytes) -> None:
        assert self._transport
        self._transport.write(data)

    async def _next_event(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(await self._received.get())
        except h11.RemoteProtocolError:
            raise ConnectionError("the server closed it early, or does not speak HTTP") from None
        return event

    async def _http_tunnel(self, address: SplitResult, fields: dict[str, str]) -> None:
        place = authority(address, with_port=True)
        head = await self.request("CONNECT", place, {"host": place, **fields}, None)
        if head.status_code >= 300:
            raise ConnectionError(f"refused with HTTP {head.status_code}")
        self._http = h11.Connection(h11.CLIENT)

    async def _socks_tunnel(self, proxy: SplitResult, address: SplitResult) -> None:
        try:
            from socksio import ProtocolError, socks5
        except ImportError:
            raise missing_extra("A SOCKS proxy", "socks") from None
        socks = socks5.SOCKS5Connection()

        async def exchange(message: object) -> object:
            socks.send(message)
            self._write(socks.data_to_send())
            return socks.receive_data(await self._received.get())

        methods, place = socks5.SOCKS5AuthMethod, (address.hostname or "", port_of(address))
        try:
            method = methods.USERNAME_PASSWORD if proxy.username else methods.NO_AUTH_REQUIRED
            await exchange(socks5.SOCKS5AuthMethodsRequest([method]))
            if proxy.username:
                login = (unquote(part or "").encode() for part in (proxy.username, proxy.password))
                await exchange(socks5.SOCKS5UsernamePasswordRequest(*login))
            reply = await exchange(socks5.SOCKS5CommandRequest.from_address(socks5.SOCKS5Command.CONNECT, place))
        except ProtocolError:
            raise ConnectionError("the sign-in was refused, or this is not SOCKS 5") from None
        if isinstance(reply, socks5.SOCKS5Reply) and reply.reply_code is not socks5.SOCKS5ReplyCode.SUCCEEDED:
            raise ConnectionError(reply.reply_code.name.lower().replace("_", " "))


def _reason(error: OSError | UnicodeError) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno).lower()
    # asyncio joins the errors of a host's addresses into one text.
    return "connection refused" if "Connect call failed" in str(error) else str(error) or type(error).__name__
