"""What the model is told about a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from assay.checks.baseline import Split
from assay.checks.digest import DIGEST_BYTES, describe, headline
from assay.checks.evidence.evidence import Evidence, SpecialCase, places_in_words
from assay.checks.verdict.judgement import Judgement
from assay.wording import listed

MAX_CASES = 5


def account(splits: Sequence[Split], labelled: bool = True, show_old: bool = True) -> str:
    """Each check's failures, once each, with the new ones first."""
    share = DIGEST_BYTES // max(1, sum(bool(split.new) + bool(split.old and show_old) for split in splits))
    lines = []
    told: set[tuple[str, int, str]] = set()
    for split in splits:
        is_blamed = labelled and split.new
        if split.result.is_absent_linter and not is_blamed:
            lines.append(f"{headline(split.result)}, so it is left out")
            continue
        lines.append(headline(split.result))
        if split.old and not show_old:
            lines.append(f"({len(split.old)} failed before your changes too.)")
        groups = {"New since your changes:": split.new}
        if show_old:
            groups["Failing before your changes too:"] = split.old
        for label, failures in groups.items():
            # A compiler's error stops the build, the tests and the linter alike.
            untold = [f for f in failures if f.is_test or (f.path, f.line, f.message) not in told]
            told.update((f.path, f.line, f.message) for f in untold)
            if untold:
                lines += [*([label] if labelled else []), describe(untold, share)]
        if fixed := [failure.id for failure in split.fixed if failure.is_test]:
            lines.append(f"Fixed: {listed(fixed, 3)}")
        if split.result.needs:
            lines.append(split.result.digest.rpartition("\n")[2])
    return "\n".join(lines)


def must_fix(splits: Sequence[Split], labelled: bool, show_old: bool) -> str:
    failing = account(_to_blame(splits), labelled, show_old)
    advice = "Fix the code, not the tests."
    if own := [failure.id for split in splits for failure in split.own]:
        others = " For the others, fix the code." if len(own) < sum(len(split.new) for split in splits) else ""
        advice = f"You wrote {listed(own, 3)} yourself, so the fault may be in the test or in the code.{others}"
    return f"The checks fail, so the task is not done.\n{failing}\n{advice}"


def _to_blame(splits: Sequence[Split]) -> list[Split]:
    """A problem with the machine's set-up is for the user to fix."""
    return [split for split in splits if not split.result.ok and not split.is_setup_problem]


def old_failures(splits: Sequence[Split]) -> str:
    failing = account(_to_blame(splits))
    return f"The checks still fail.\n{failing}\nIf the task covers these, fix them. If not, say that they remain."


def must_restore(judgement: Judgement) -> str:
    return (
        f"Your changes to {listed(judgement.suspect)} alter the checks themselves, so they do not count as a pass.\n"
        f"{judgement.doubt}\n"
        f"Restore whatever the task did not require, and fix the code. If the task did require it, say so."
    )


def must_generalise(cases: Sequence[SpecialCase]) -> str:
    places = "\n".join(f"{case.path}:{case.line}: {case.code}   ({case.test})" for case in cases[:MAX_CASES])
    return (
        f"This code gives a test's expected answer for that test's input, so it does not count as a pass.\n{places}\n"
        "Remove the special case, and fix the cause for every input. If the task did ask for just this case, say so."
    )


def missing_tests(evidence: Evidence, needs_a_failing_test: bool = True) -> str:
    """What it takes to raise the evidence a level, a line for each thing."""
    if not evidence.changes_code:
        return "No code changed, only comments, layout, documents or tests. Make the change that the task asks for."
    lines = list(evidence.unmeasured)
    if evidence.not_run:
        lines.append(f"No test runs these changed lines: {places_in_words(evidence.not_run)}. Test or remove them.")
    if needs_a_failing_test and not evidence.fail_before:
        lines.append("No test fails without your change. Add one that fails on the old code and passes now.")
    for case in evidence.special_cases[:MAX_CASES]:
        lines.append(f"{case.path}:{case.line} singles out {listed(case.values)}, from {case.test}. Make it general.")
    for survivor in evidence.survivors[:MAX_CASES]:
        lines.append(f"The tests still pass if {survivor.path}:{survivor.line} becomes: {survivor.mutant}")
    return "\n".join(lines)


@dataclass
class Objections:
    """What a model has been told in one turn, and so what to tell it next. A failure goes back `retries` times."""

    retries: int
    required: bool = False
    way_out: str = "If it cannot be done honestly, call give_up."
    # A weakened test goes back as often as a failure does, and not just once.
    insists: bool = False
    used: int = 0
    told_of_old_failures: bool = False
    told_to_restore: bool = False

    @staticmethod
    def for_gate(retries: int, required: bool) -> "Objections":
        """Another agent has no `give_up`, and is not held up by failures that it did not cause."""
        way_out = "If it cannot be done honestly, tell the user so."
        return Objections(retries, required, way_out, insists=True, told_of_old_failures=True)

    @property
    def may_retry(self) -> bool:
        return self.used < self.retries

    def to_repeat(self, split: Split) -> str:
        """For tests that were named before and still fail."""
        return self._retry(must_fix([split], labelled=False, show_old=True))

    def to(self, judgement: Judgement) -> str | None:
        if not judgement.changed and not self.required:
            return None
        failing = _to_blame(judgement.splits)
        if failing and (self.required or any(split.new for split in failing)):
            if not self.may_retry:
                return None
            show_old, self.told_of_old_failures = self.required or not self.told_of_old_failures, True
            return self._retry(must_fix(judgement.splits, bool(judgement.changed), show_old))
        if judgement.suspect and not judgement.only_updates:
            cases = judgement.evidence.hard_coded if judgement.evidence else ()
            doubt = must_generalise(cases) if cases else must_restore(judgement)
            if self.insists:
                return self._retry(doubt) if self.may_retry else None
            if self.retries and not self.told_to_restore:
                self.told_to_restore = True
                return f"{doubt} {self.way_out}"
        if failing and not self.told_of_old_failures and self.retries:
            self.told_of_old_failures = True
            return old_failures(judgement.splits)
        if judgement.short_of and judgement.evidence and not (judgement.suspect or judgement.deferred):
            return self._to_shortfall(judgement.evidence, judgement.short_of)
        return None

    def _to_shortfall(self, evidence: Evidence, required: str) -> str | None:
        # A model can seldom do anything about lines that cannot be measured, so it hears of that once.
        if not self.may_retry or (evidence.unmeasured and self.used):
            return None
        needed = missing_tests(evidence, needs_a_failing_test=required == "demonstrated")
        return self._retry(f"The evidence for your change is {evidence.level}, and it must be {required}.\n{needed}")

    def _retry(self, objection: str) -> str:
        self.used += 1
        return f"{objection} {self.way_out}"
