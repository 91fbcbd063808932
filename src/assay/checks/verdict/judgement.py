"""The verdict on a tree, and the reasons for it."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from assay.checks.baseline import Split
from assay.checks.evidence.evidence import Evidence, Requirement
from assay.checks.results import CheckResult
from assay.checks.tampering.findings import TestChange
from assay.toolchains.check import Check, Failure

Verdict: TypeAlias = Literal["verified", "unchanged", "unchecked", "failed", "suspect"]

MAX_LISTED = 200
NO_CHECK = "No check is known for this project. Name one with --check, or under [checks] in assay.toml."


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    changed: tuple[str, ...] = ()
    splits: tuple[Split, ...] = ()
    # The files that cast doubt on a pass, and what the comparison with the originals showed.
    suspect: tuple[str, ...] = ()
    doubt: str = ""
    # One line for the user where the verdict needs it, such as why nothing was checked.
    note: str = ""
    test_changes: tuple[TestChange, ...] = ()
    # Whether the only doubt is that some tests now expect a new behaviour.
    only_updates: bool = False
    # Tests that failed, and then passed on the same files.
    flaky: tuple[Failure, ...] = ()
    # Slow checks that have not yet run in full.
    deferred: tuple[Check, ...] = ()
    # None where nothing changed, or where the checks did not get far enough to show anything.
    evidence: Evidence | None = None
    # The level of evidence that was required, if the change is below it.
    short_of: Requirement | None = None
    # What the verdict becomes if the user accepts the test changes.
    if_accepted: Verdict | None = field(default=None, repr=False, compare=False)
    # The tree that was judged, and whether its test changes were all accepted or shown to be harmless.
    tree: str = field(default="", repr=False, compare=False)
    tests_cleared: bool = field(default=False, repr=False, compare=False)

    @property
    def checks(self) -> tuple[CheckResult, ...]:
        return tuple(split.result for split in self.splits)

    @property
    def new(self) -> tuple[Failure, ...]:
        return tuple(failure for split in self.splits for failure in split.new)

    @property
    def old(self) -> tuple[Failure, ...]:
        return tuple(failure for split in self.splits for failure in split.old)

    @property
    def mended(self) -> tuple[Failure, ...]:
        return tuple(failure for split in self.splits for failure in split.fixed)

    @property
    def only_old_failures(self) -> bool:
        """Whether `--allow-old-failures` forgives it. A changed test, or tests that never ran, can hide a new one."""
        unfinished = any(r.check.kind == "test" and r.status not in ("passed", "failed") for r in self.checks)
        return self.verdict == "failed" and bool(self.old) and not (self.new or self.suspect or unfinished)

    def requiring(self, level: Requirement | None) -> "Judgement":
        """The same verdict, held to a level of evidence. Where nothing changed, the level is `no_code`."""
        evidence = self.evidence or (None if self.changed else Evidence())
        if level is None or self.short_of or (evidence and evidence.meets(level)):
            return self
        said = f"The evidence is {evidence.level}" if evidence else "There is no evidence"
        return replace(self, short_of=level, note=f"{self.note} {said}, and --require asks for {level}.".lstrip())

    def to_json(self) -> dict[str, Any]:
        failures = {"new": self.new, "old": self.old, "mended": self.mended}
        return {
            "verdict": self.verdict,
            "changed": list(self.changed),
            "checks": [result.to_json() for result in self.checks],
            "failures": {age: [failure.to_json() for failure in found[:MAX_LISTED]] for age, found in failures.items()},
            "suspect": list(self.suspect),
            "test_changes": [change.to_json() for change in self.test_changes[:MAX_LISTED]],
            "flaky": [failure.to_json() for failure in self.flaky[:MAX_LISTED]],
            "evidence": self.evidence.to_json() if self.evidence else None,
            "note": self.note,
        }
