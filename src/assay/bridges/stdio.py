"""What the servers that speak on stdin and stdout share."""

import json
import os
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib.util import find_spec
from typing import TextIO

from assay.errors import missing_extra

MAX_MESSAGE_BYTES = 50_000_000
CHUNK_BYTES = 1 << 20
_INVALID_REQUEST = -32600


def require(module: str, feature: str) -> None:
    if find_spec(module) is None:
        raise missing_extra(feature, module)


def claim_stdout() -> TextIO:
    """The protocol's stream. From now on a stray print, as from a plug-in, goes to stderr and cannot corrupt it."""
    if sys.stdin and sys.stdin.isatty():
        print(
            "This command is for another program to start, and waits for it on stdin. Ctrl-C ends it.", file=sys.stderr
        )
    wire = open(os.dup(sys.stdout.fileno()), "w", encoding="utf-8", newline="\n")  # noqa: SIM115
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return wire


async def messages(read: Callable[[], Awaitable[bytes]], send: Callable[[str], object]) -> AsyncIterator[bytes]:
    """The lines of a stream. Neither SDK limits one, so it is refused here as soon as it is too long."""
    line, is_refused = bytearray(), False
    while chunk := await read():
        for piece in re.findall(rb"[^\n]*\n|[^\n]+", chunk):
            if not is_refused:
                line += piece
            if len(line) > MAX_MESSAGE_BYTES:
                send(_refusal(bytes(line[:1_000])))
                line, is_refused = bytearray(), True
            if piece.endswith(b"\n"):
                if line:
                    yield bytes(line)
                line, is_refused = bytearray(), False
    if line:
        yield bytes(line)


def _refusal(start: bytes) -> str:
    """A JSON-RPC error. It names the request if its id comes before its parameters."""
    given = re.search(rb'"id"\s*:\s*(0|[1-9]\d*|"[\w.:-]*")', start.partition(b'"params"')[0])
    text = f"The message is over the limit of {MAX_MESSAGE_BYTES // 10**6} MB. Name a file in place of sending it."
    error = {"code": _INVALID_REQUEST, "message": text}
    return json.dumps({"jsonrpc": "2.0", "id": json.loads(given[1]) if given else None, "error": error}) + "\n"
