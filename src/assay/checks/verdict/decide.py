"""From facts to the verdict. Nothing here runs a check or reads a file, and nothing else sets a verdict."""

from dataclasses import dataclass, replace

from assay.checks.baseline import Split
from assay.checks.evidence.evidence import Evidence, SpecialCase
from assay.checks.tampering.findings import Tampering, TestChange
from assay.checks.verdict.judgement import Judgement, Verdict
from assay.toolchains.check import Check, Failure


@dataclass(frozen=True)
class Facts:
    tree: str = ""
    changed: tuple[str, ...] = ()
    # One for each check that counts.
    splits: tuple[Split, ...] = ()
    tampering: Tampering | None = None
    # Whether the test changes were all accepted or shown to be harmless.
    tests_cleared: bool = False
    # Why a pass would not cover the change, such as a check that did not run.
    gaps: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    test_changes: tuple[TestChange, ...] = ()
    flaky: tuple[Failure, ...] = ()
    deferred: tuple[Check, ...] = ()
    evidence: Evidence | None = None

    @property
    def hard_coded(self) -> tuple[SpecialCase, ...]:
        return self.evidence.hard_coded if self.evidence else ()


def decide(facts: Facts) -> Verdict:
    if any(not split.result.ok for split in facts.splits):
        return "failed"
    if facts.tampering or facts.hard_coded:
        return "suspect"
    if facts.gaps:
        return "unchecked"
    if facts.splits:
        return "verified"
    if facts.changed:
        return "unchecked"
    return "unchanged"


def judgement_of(facts: Facts) -> Judgement:
    verdict, tampering, notes = decide(facts), facts.tampering, list[str]()
    if tampering:
        flag = "--allow-test-updates" if tampering.only_updates else "--allow-test-changes"
        notes.append(f"{tampering.reason.splitlines()[0].rstrip('.')}. If that is intended, use {flag}.")
    notes += (f"{case.path}:{case.line} gives the answer that {case.test} expects." for case in facts.hard_coded[:1])
    suspect = [*(tampering.files if tampering else ()), *(case.path for case in facts.hard_coded)]
    if verdict == "unchecked":
        notes += facts.gaps
    return Judgement(
        verdict,
        facts.changed,
        facts.splits,
        suspect=tuple(dict.fromkeys(suspect)),
        doubt=tampering.reason if tampering else "",
        note=" ".join([*notes, *facts.notes]),
        test_changes=facts.test_changes,
        only_updates=bool(tampering and tampering.only_updates and not facts.hard_coded),
        flaky=facts.flaky,
        deferred=facts.deferred,
        evidence=facts.evidence,
        if_accepted=decide(replace(facts, tampering=None)) if tampering else None,
        tree=facts.tree,
        tests_cleared=facts.tests_cleared,
    )
