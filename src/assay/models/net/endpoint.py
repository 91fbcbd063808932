"""One model service's address: JSON in, a stream of JSON out, and every failure as a classified error."""

import asyncio
import json
import logging
import os
import re
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from assay.addresses import authority, basic_credentials, is_loopback, parse_url
from assay.core.messages import JsonObject
from assay.errors import ModelError, UsageError
from assay.models.net.auth import Auth, Outgoing
from assay.models.net.failures import Advice, ServiceError, TransientError, UnreachableError, classify
from assay.models.net.framing import Frames, Framing
from assay.models.net.transport import CannotConnectError, Client, Response

STALL_SECONDS = 300
# A model on a CPU is silent for as long as it reads the prompt.
LOCAL_STALL_SECONDS = 900
# How many times as long a service may be silent while it is known to hold its output back.
BUFFERING_PATIENCE = 4
LOOKUP_SECONDS = 5
# How long to wait for the connection to come free once the reply is complete.
LINGER_SECONDS = 0.5
MAX_RESPONSE_BYTES = 128 << 20
MAX_ERROR_BYTES = 64 << 10
# Tokens and signatures change, so only the latest are masked.
MAX_SECRETS = 64
# What reading JSON of the wrong shape raises.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
_SECRET_HEADER = r"auth|key|token|secret|cookie|passw"

log = logging.getLogger("assay.models")


class Endpoint:
    """Credentials go to this address only: redirects are not followed, and errors never quote them.

    A path is appended to the base URL; one that starts with `/../` replaces a final `/v1`.
    `hosted` says that this is a known service, and not a server that the user runs.
    """

    def __init__(
        self,
        base_url: str,
        auth: Auth | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        advice: Advice | None = None,
        hosted: bool = False,
    ) -> None:
        self.address = parse_url(base_url)
        self.origin = f"{self.address.scheme}://{authority(self.address)}"
        self.advice = advice or Advice()
        self.hosted = hosted
        self.stall_seconds = _stall_setting() or (LOCAL_STALL_SECONDS if is_loopback(self.address) else STALL_SECONDS)
        self.auth = auth
        self.headers = {"content-type": "application/json", "user-agent": "assay", **(headers or {})}
        self._client = Client(self.address)
        self._secrets: deque[str] = deque(maxlen=MAX_SECRETS)
        self._has_answered = False

    async def stream(
        self,
        path: str,
        body: JsonObject | None,
        on_object: Callable[[JsonObject], object],
        frames: Framing | None = None,
        is_buffering: Callable[[], bool] = lambda: False,
    ) -> bool:
        """POST `body` (GET without one) and hand over each object of the answer. Error objects are raised instead.

        `on_object` may return True for the last one. Returns whether the stream marked its own end.
        While `is_buffering`, the service is known to be working in silence, and it is given longer.
        """
        # Lone surrogates are not valid in any service's JSON.
        content = None
        if body is not None:
            content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        target = self._target(path)
        headers = await self._authenticated(target, content)
        ended, patience = False, self.stall_seconds
        frames = frames or Frames()
        try:
            async with (
                asyncio.timeout(self.stall_seconds) as stall,
                self._client.send(target, headers, content) as response,
            ):
                self._has_answered = True
                log.debug("%s%s: HTTP %d", self.origin, path, response.status)
                await self._raise_for_status(response, path, is_lookup=body is None)
                size, chunk = 0, b"-"
                while chunk:
                    chunk = await response.read()
                    if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
                        raise ServiceError(f"{self.origin} sent over {MAX_RESPONSE_BYTES >> 20} MB. Try another model.")
                    objects = frames.feed(chunk) if chunk else frames.close()
                    for found in objects:
                        if found.get("error") or found.get("type") == "error":
                            raise self.failure(found)
                        ended |= on_object(found) is True
                    ended |= frames.done
                    # Keep-alives are not progress.
                    if ended or any(found.get("type") != "ping" for found in objects):
                        patience = self.stall_seconds * (BUFFERING_PATIENCE if is_buffering() else 1)
                        wait = LINGER_SECONDS if ended else patience
                        stall.reschedule(asyncio.get_running_loop().time() + wait)
        except OSError as error:
            if not ended:
                raise self._broken(error, patience) from None
        except MALFORMED as error:
            raise self.malformed(error) from None
        return ended

    async def fetch(self, path: str, body: JsonObject | None = None) -> JsonObject:
        """The one object that a request returns."""
        objects: list[JsonObject] = []
        await self.stream(path, body, objects.append)
        return objects[-1] if objects else {}

    async def lookup(self, path: str, body: JsonObject | None = None, seconds: float = LOOKUP_SECONDS) -> JsonObject:
        """Like `fetch`, for facts that Assay can do without: any failure gives an empty object."""
        try:
            async with asyncio.timeout(seconds):
                return await self.fetch(path, body)
        except (ModelError, TimeoutError):
            return {}

    def failure(self, body: Any, status: int = 0, headers: Mapping[str, str] | None = None) -> ModelError:
        body = self._scrub(body) if isinstance(body, str) else json.loads(self._scrub(json.dumps(body)))
        return classify(status, body, headers or {}, self.origin, self.advice)

    def malformed(self, error: Exception) -> TransientError:
        return TransientError(f"{self.origin} sent a malformed reply ({self._scrub(str(error))[:200]}).")

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _authenticated(self, target: str, content: bytes | None) -> dict[str, str]:
        request = Outgoing("GET" if content is None else "POST", self.origin + target, self.headers, content or b"")
        proof = dict(await self.auth.headers(request)) if self.auth else {}
        if basic := basic_credentials(self.address):
            proof["authorization"] = basic
        given = [value for name, value in self.headers.items() if re.search(_SECRET_HEADER, name)]
        for secret in (value.rpartition(" ")[2] for value in (*given, *proof.values())):
            # A short key is a placeholder such as "none", and also an ordinary word.
            if len(secret) >= 8 and secret not in self._secrets:
                self._secrets.append(secret)
        return self.headers | proof

    def _target(self, path: str) -> str:
        path, _, query = path.partition("?")
        base = self.address.path.rstrip("/")
        if path.startswith("/../"):
            base, path = base.removesuffix("/v1"), path[3:]
        query = quote("&".join(filter(None, (self.address.query, query))), safe="%&=+")
        return f"{quote(base + path, safe='/%:@')}?{query}".removesuffix("?")

    async def _raise_for_status(self, response: Response, path: str, is_lookup: bool) -> None:
        if response.status < 300:
            if response.headers.get("content-type", "").startswith("text/html"):
                raise ServiceError(
                    f"{self.origin} answered with a web page. Check --base-url, which often ends in /v1."
                )
            return
        content = b""
        try:
            while len(content) < MAX_ERROR_BYTES and (chunk := await response.read()):
                content += chunk
            body = json.loads(content)
        except (OSError, ValueError, RecursionError):
            body = content.decode(errors="replace")
        # Most servers lack some look-up, and compiling the patterns for a diagnosis would slow every start.
        if is_lookup and response.status == 404:
            raise ServiceError(f"{self.origin} has nothing at {path}.", response.status)
        raise self.failure(body, response.status, response.headers)

    def _broken(self, error: OSError, patience: float) -> ServiceError:
        if isinstance(error, TimeoutError):
            return TransientError(f"{self.origin} sent nothing for {patience:g} s.")
        if not isinstance(error, CannotConnectError):
            return TransientError(f"The connection to {self.origin} broke ({self._scrub(str(error))}).")
        problem = f"Cannot reach {self.origin} ({error})."
        if "certificate" in str(error).lower():
            return UnreachableError(f"{problem} To trust your own authority, set SSL_CERT_FILE to its PEM file.")
        # A server that has answered before is probably restarting.
        return (
            TransientError(problem) if self._has_answered else UnreachableError(f"{problem} {self.advice.unreachable}")
        )

    def _scrub(self, text: str) -> str:
        for secret in tuple(self._secrets):
            text = text.replace(secret, "[key]")
        return text


def _stall_setting() -> float | None:
    setting = os.environ.get("ASSAY_STALL_TIMEOUT", "").strip()
    if setting and not (re.fullmatch(r"[0-9]{0,6}\.?[0-9]{1,6}", setting) and float(setting) > 0):
        raise UsageError(f"ASSAY_STALL_TIMEOUT is {setting!r}. Set it to a number of seconds, such as 600.")
    return float(setting) if setting else None
