"""What running a command gives back."""

import os
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from assay.errors import UsageError

CHOICE = "ASSAY_SANDBOX_BACKEND"
MAX_REPORT_BYTES = 4096
# The worker that starts a command is under the same limit.
MIN_MEMORY_MB = 32


class SandboxUnavailable(UsageError):
    """No backend works on this machine."""


class Backend(NamedTuple):
    """`gaps` says in plain words what this backend cannot enforce here."""

    name: str
    gaps: tuple[str, ...] = ()

    @property
    def has_namespaces(self) -> bool:
        """Whether /tmp and loopback are private, and paths are protected by mounts."""
        return self.name in ("bubblewrap", "landlock")


OFF = Backend("off", ("commands run with all of the user's rights",))


class Blocked(NamedTuple):
    """`rule` is the grant to ask the user for. It is empty where the user should not be led to give one.

    `wants_home` marks a program that tried to keep files of its own in the home folder.
    """

    rule: str
    explanation: str
    wants_home: bool = False
    is_about_network: bool = False


@dataclass(frozen=True)
class Limits:
    """What one command may use, with all that it starts. 0 is no limit."""

    memory_mb: int = 0
    processes: int = 0

    def __post_init__(self) -> None:
        if 0 < self.memory_mb < MIN_MEMORY_MB:
            raise UsageError(f"command_memory is {self.memory_mb}. Give at least {MIN_MEMORY_MB} (megabytes).")

    def explain(self, passed: str) -> str:
        most = f"{self.memory_mb:,} MB" if passed == "memory" else f"{self.processes:,} processes"
        return f"It was ended for using more than {most}, the limit in the setting command_{passed}."


class Report(NamedTuple):
    """One line from a command's worker. It comes from inside, so it may be false, but it cannot be malformed."""

    exit_code: int | None
    processes: Mapping[int, str]
    ports: frozenset[int]
    passed_limit: str

    @staticmethod
    def parse(line: bytes) -> "Report":
        code, *words = line.decode("ascii", errors="replace").split() or [""]
        named = (re.fullmatch(r"(-?\d{1,9}):(.{0,64})", word) for word in words)
        ports = (int(word[1:]) for word in words if re.fullmatch(r"@\d{1,5}", word))
        return Report(
            int(code) if re.fullmatch(r"\d{1,3}", code) else None,
            {int(match[1]): "".join(filter(str.isprintable, match[2])) for match in named if match},
            frozenset(port for port in ports if 0 < port < 65536),
            next((limit for limit in ("memory", "processes") if f"!{limit}" in words), ""),
        )


class Remains(NamedTuple):
    """The lines to the processes that outlived a command. Whoever gets them must close them, which ends those."""

    channel: socket.socket
    # None if none of them holds the command's output.
    pipe: int | None

    def close(self) -> None:
        self.channel.close()
        if self.pipe is not None:
            os.close(self.pipe)


@dataclass(frozen=True)
class Completed:
    """Only a command that failed is `blocked`. `notes` are other things that whoever ran it should be told."""

    exit_code: int
    timed_out: bool
    seconds: float
    output: str
    blocked: Blocked | None = None
    notes: tuple[str, ...] = ()
    # The number, in `Shell.jobs`, of what it left running.
    job: int | None = None

    def noting(self, note: str) -> "Completed":
        return replace(self, notes=(*self.notes, note))
