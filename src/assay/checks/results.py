"""What came of running a check."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from assay.core.events import Event
from assay.toolchains.check import Check, Failure, Location, Outcome
from assay.toolchains.coverage import Coverage

# `missing`: the program is not installed. `cut_short`: the tests exited before their runner had finished.
Status: TypeAlias = Literal["passed", "failed", "timed_out", "missing", "no_tests", "cut_short"]


@dataclass(frozen=True)
class CheckResult:
    """Paths are relative to the project. The counts are None where the output holds none."""

    check: Check
    status: Status
    seconds: float = 0
    passed: int | None = None
    failed: int | None = None
    skipped: int = 0
    failures: tuple[Failure, ...] = ()
    locations: tuple[Location, ...] = ()
    digest: str = ""
    # Empty where the runner does not name the tests that pass.
    outcomes: dict[str, Outcome] = field(default_factory=dict, repr=False)
    # The permission, such as `network`, that the sandbox withheld.
    needs: str = ""
    # The sandbox kept it from making its own files in the home folder.
    wants_home: bool = False
    # What is wrong with the machine's set-up, such as a missing runner or a blocked download, and how to fix it.
    setup: str = ""
    # It runs compiled programs, and the build before it failed.
    is_unbuilt: bool = False
    # Which lines it ran, of those that it was asked to watch.
    coverage: Coverage | None = field(default=None, repr=False, compare=False)

    @property
    def name(self) -> str:
        return self.check.name

    @property
    def command(self) -> str:
        return self.check.command

    @property
    def ok(self) -> bool:
        return self.status == "passed"

    @property
    def is_absent_linter(self) -> bool:
        """Assay only detected it, so the project is not held to it."""
        return self.status == "missing" and self.check.kind == "lint" and self.check.detected

    @property
    def ran(self) -> int:
        """How many tests came to a pass or a failure."""
        return (self.passed or 0) + (self.failed or 0)

    @property
    def summary(self) -> str:
        """A few words, such as `1 failed, 3 passed`."""
        if self.status == "no_tests" and self.skipped:
            return f"{self.skipped} skipped, and none ran"
        if self.status in _TROUBLE:
            return _TROUBLE[self.status]
        problems = sum(bool(failure.path) and not failure.is_test for failure in self.failures)
        counts = {
            "problem" if problems == 1 else "problems": problems,
            "failed": self.failed,
            "passed": self.passed,
            "skipped": self.skipped,
        }
        counted = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        if counted and not (self.ok or problems or self.failed):
            return f"failed, though {counted}"
        return counted or self.status

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "command": self.command,
            "ok": self.ok,
            "status": self.status,
            "seconds": round(self.seconds, 2),
            "passed": self.passed,
            "failed": self.failed,
            "skipped": self.skipped,
        }


_TROUBLE = {
    "timed_out": "timed out",
    "missing": "program not found",
    "no_tests": "no tests ran",
    "cut_short": "the tests exited before they finished",
}


@dataclass(frozen=True)
class CheckStarted(Event):
    """`against` is empty for the project as it stands, or names a comparison, such as `the starting tree`."""

    name: str
    command: str
    against: str = ""


@dataclass(frozen=True)
class CheckFinished(Event):
    name: str
    command: str
    ok: bool
    summary: str
    seconds: float
    against: str = ""
    # The first few, a line each.
    failures: tuple[str, ...] = ()
    # A detected linter that is not installed. It is not `ok`, and it fails nothing.
    is_skipped: bool = False
