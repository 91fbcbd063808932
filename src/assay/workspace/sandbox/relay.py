"""Carry connections from ports of the sandbox's private loopback to the same ports of the host's."""

import selectors
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress

MAX_CONNECTIONS = 256


class Relay:
    def __init__(self, listeners: Sequence[socket.socket]) -> None:
        self._stop, stopped = socket.socketpair()
        self._room = threading.Semaphore(MAX_CONNECTIONS)
        threading.Thread(target=self._accept, args=(listeners, stopped), name="assay-relay", daemon=True).start()

    def close(self) -> None:
        self._stop.close()

    def _accept(self, listeners: Sequence[socket.socket], stopped: socket.socket) -> None:
        with selectors.DefaultSelector() as selector:
            for source in (*listeners, stopped):
                source.setblocking(False)
                selector.register(source, selectors.EVENT_READ, source)
            while stopped not in (ready := [key.data for key, _ in selector.select()]):
                for listener in ready:
                    with suppress(OSError):
                        self._admit(listener.accept()[0], listener.getsockname()[1])
        for source in (*listeners, stopped):
            source.close()

    def _admit(self, inner: socket.socket, port: int) -> None:
        if self._room.acquire(blocking=False):
            threading.Thread(target=self._carry, args=(inner, port), daemon=True).start()
        else:
            inner.close()

    def _carry(self, inner: socket.socket, port: int) -> None:
        with suppress(OSError), inner, _connect(port) as outer:
            for end in (inner, outer):
                end.setblocking(True)
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=_pour, args=(outer, inner), daemon=True)
            replies.start()
            _pour(inner, outer)
            replies.join()
        self._room.release()


def _connect(port: int) -> socket.socket:
    try:
        return socket.create_connection(("127.0.0.1", port))
    except ConnectionRefusedError:
        return socket.create_connection(("::1", port))


def _pour(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
