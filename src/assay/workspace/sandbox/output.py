"""A command's output as a model should read it: no escapes, head and tail, and the rest in a file."""

import os
from contextlib import suppress
from pathlib import Path

from assay.escapes import strip_escapes

KEPT_BYTES = 256 * 1024
MAX_SAVED_BYTES = 32 * 1024 * 1024
CHUNK_BYTES = 64 * 1024
# More than any pipe holds, so that the last read has an end even while a background job goes on printing.
LAST_READ_BYTES = 1024 * 1024


def clean(data: bytes | bytearray) -> str:
    return strip_escapes(data.decode(errors="replace"))


class Log:
    """A file of cleaned output. It is made afresh and never through a link, since commands can write beside it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        self.failed = False
        self.unfinished = b""
        self._descriptor = -1
        try:
            self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        except OSError:
            self.failed = True

    def write(self, data: bytes) -> None:
        """A line is cleaned whole, so its start waits for its end, within reason."""
        data = self.unfinished + data
        end = data.rfind(b"\n") + 1 or (len(data) if len(data) > CHUNK_BYTES else 0)
        self.unfinished = data[end:]
        self._put(data[:end])

    def flush(self) -> None:
        self._put(self.unfinished)
        self.unfinished = b""

    def start_over(self) -> None:
        with suppress(OSError):
            os.ftruncate(self._descriptor, 0)
        self.size = 0
        self._put(b"[earlier output dropped]\n")

    def close(self) -> None:
        self.flush()
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def _put(self, data: bytes) -> None:
        self.size += len(data)
        try:
            os.write(self._descriptor, clean(data).encode())
        except OSError:  # A full disk must not stop the command.
            self.failed = True


class Capture:
    """Holds the head and tail of any amount of output."""

    def __init__(self, overflow: Path) -> None:
        self.total = 0
        self._overflow = overflow
        self._log: Log | None = None
        self._head = bytearray()
        self._tail = bytearray()

    def feed(self, data: bytes) -> None:
        self.total += len(data)
        if self._log is None:
            self._head += data
            if self.total <= 2 * KEPT_BYTES:
                return
            self._log = Log(self._overflow)
            data = bytes(self._head)
            del self._head[KEPT_BYTES:]
        if self._log.size < MAX_SAVED_BYTES:
            self._log.write(data)
        self._tail += data
        del self._tail[:-KEPT_BYTES]

    @property
    def saved(self) -> Path | None:
        return self._overflow if self._log else None

    def close(self) -> None:
        if self._log:
            self._log.close()

    def text(self, limit: int) -> str:
        """At most `limit` characters. What is left out is counted, and saved."""
        if self._log is None:
            head = tail = clean(self._head)
            if len(head) <= limit:
                return head
            self._log = Log(self._overflow)
            self._log.write(bytes(self._head))
            size = len(head.encode())
        else:
            head, tail, size = clean(self._head), clean(self._tail), self.total
        self.close()
        saved = "All of it is" if self._log.size >= self.total else f"The first {MAX_SAVED_BYTES >> 20} MB are"
        where = "" if self._log.failed else f" {saved} in {self._overflow}"
        room = max(0, limit - len(where) - 60)
        # Failures are reported at the end, so the tail gets more. Cuts fall between lines where there are any.
        head, tail = head[: room // 3], tail[max(0, len(tail) - (room - room // 3)) :]
        head = head[: head.rfind("\n")] if "\n" in head[len(head) // 2 :] else head
        tail = tail[tail.find("\n") + 1 :] if "\n" in tail[: len(tail) // 2] else tail
        return f"{head}\n[… {size - len(head.encode()) - len(tail.encode()):,} bytes left out.{where} …]\n{tail}"
