"""What running a command gives back."""

from dataclasses import dataclass, replace
from pathlib import Path

from assay.errors import UsageError

CHOICE = "ASSAY_SANDBOX_BACKEND"


class SandboxUnavailable(UsageError):
    """No backend works on this machine."""


@dataclass(frozen=True)
class Backend:
    """`gaps` says in plain words what this backend cannot enforce here."""

    name: str
    gaps: tuple[str, ...] = ()

    @property
    def has_namespaces(self) -> bool:
        """Whether /tmp and loopback are private, and paths are protected by mounts."""
        return self.name in ("bubblewrap", "landlock")


OFF = Backend("off", ("commands run with all of the user's rights",))


@dataclass(frozen=True)
class Blocked:
    """`rule` is the grant to ask the user for. It is empty where the user should not be led to give one.

    `wants_home` marks a program that tried to keep files of its own in the home folder.
    """

    rule: str
    explanation: str
    wants_home: bool = False


@dataclass(frozen=True)
class Job:
    """A process that outlived its command. `pid` is what `kill` takes in a later command."""

    pid: int
    name: str


@dataclass(frozen=True)
class Completed:
    """Only a command that failed is `blocked`. `notes` are other things that whoever ran it should be told."""

    exit_code: int
    timed_out: bool
    seconds: float
    output: str
    blocked: Blocked | None = None
    notes: tuple[str, ...] = ()
    jobs: tuple[Job, ...] = ()
    job_log: Path | None = None

    def noting(self, note: str) -> "Completed":
        return replace(self, notes=(*self.notes, note))
