"""Inside the sandbox: offer the meter's Unix socket as a loopback port, and run the agent.

Usage: python relay.py SOCKET PORT COMMAND...
"""

import contextlib
import socket
import subprocess
import sys
import threading


def pump(source, sink):
    with contextlib.suppress(OSError):
        while chunk := source.recv(1 << 16):
            sink.sendall(chunk)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def relay(listener, path):
    while True:
        agent, _ = listener.accept()
        meter = socket.socket(socket.AF_UNIX)
        meter.connect(path)
        for ends in ((agent, meter), (meter, agent)):
            threading.Thread(target=pump, args=ends, daemon=True).start()


if __name__ == "__main__":
    path, port, *command = sys.argv[1:]
    listener = socket.create_server(("127.0.0.1", int(port)))
    threading.Thread(target=relay, args=(listener, path), daemon=True).start()
    sys.exit(subprocess.call(command))
