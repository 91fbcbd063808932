"""For tests that run commands in a sandbox."""

import fcntl
import shlex
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import pytest


def python(code, *arguments):
    return shlex.join([sys.executable, "-S", "-c", code, *map(str, arguments)])


async def succeed(shell, command, **options):
    done = await shell.run(command, **{"timeout": 150} | options)
    assert done.exit_code == 0, done.output
    return done.output


def git(folder, *arguments):
    return subprocess.run(["git", *map(str, arguments)], cwd=folder, check=True, capture_output=True, text=True).stdout


def make_repository(folder):
    (folder / "a.txt").write_text("one\n")
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "first")
    (folder / ".git/hooks").mkdir(exist_ok=True)


def need_namespaces(shell):
    if not shell.backend.has_namespaces:
        pytest.skip(f"{shell.backend.name} has no namespaces")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def stubborn_daemon(lock):
    """A shell line that leaves a daemon, deaf to SIGTERM and in a session of its own, and then prints `held`.

    The daemon holds a lock on a file for as long as it lives, which shows across process namespaces.
    """
    code = """
import fcntl, os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
fcntl.flock(os.open(sys.argv[1], os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX)
if os.fork() == 0:
    if sys.platform == "linux":
        os.setsid()
    time.sleep(170)
"""
    return f"{python(code, lock)}; echo held"


def is_held(lock):
    with open(lock) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@contextmanager
def greeter(path=None):
    """A server of the test's own that says `hello`, on a socket file or else on loopback. Yields its path or port."""
    server = socket.socket(socket.AF_UNIX if path else socket.AF_INET)
    server.bind(str(path) if path else ("127.0.0.1", 0))
    server.listen()

    def serve():
        with suppress(OSError):
            while True:
                with server.accept()[0] as client:
                    client.sendall(b"hello")

    threading.Thread(target=serve, daemon=True).start()
    with server:
        yield path or server.getsockname()[1]
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)


def call_greeter(address):
    """A shell line that prints the greeting, or an error that names the address, as real clients do."""
    code = """
import socket, sys
on_port = sys.argv[1].isdigit()
client = socket.socket(socket.AF_INET if on_port else socket.AF_UNIX)
try:
    client.connect(("127.0.0.1", int(sys.argv[1])) if on_port else sys.argv[1])
except OSError as error:
    sys.exit(f"client: {'127.0.0.1:' * on_port}{sys.argv[1]}: {error.strerror}")
print(client.recv(5).decode())
"""
    return python(code, address)
