"""Which failures are new, and which the starting tree had too."""

import re
from typing import NamedTuple

from assay.checks.results import CheckResult
from assay.toolchains.check import Failure


class Split(NamedTuple):
    """One check's failures, against those of the starting tree."""

    result: CheckResult
    new: tuple[Failure, ...] = ()
    old: tuple[Failure, ...] = ()
    fixed: tuple[Failure, ...] = ()
    # Those of the new failures that are in tests which the model itself wrote.
    own: tuple[Failure, ...] = ()

    @property
    def is_setup_problem(self) -> bool:
        """The check could not start or download what it needs, and the change is not the cause."""
        return bool(self.result.setup) and not self.new


def split_failures(now: CheckResult, start: CheckResult | None) -> Split:
    if start is None:
        return Split(now, now.failures)
    if now.setup and start.setup:
        return Split(now, old=now.failures)
    before, after = {_identity(f) for f in start.failures}, {_identity(f) for f in now.failures}
    # A failure that no longer shows because the tests no longer get that far is not fixed.
    reached = now.ok or (now.status == "failed" and all(f.is_test or (f.path and not start.ran) for f in now.failures))
    gone = (f for f in start.failures if _identity(f) not in after and now.outcomes.get(f.id) != "skipped")
    return Split(
        now,
        tuple(failure for failure in now.failures if _identity(failure) not in before),
        tuple(failure for failure in now.failures if _identity(failure) in before),
        tuple(failure for failure in gone if reached and (failure.is_test or failure.path or now.ok)),
    )


def _identity(failure: Failure) -> str:
    if failure.is_test or failure.path:
        return failure.id
    return re.sub(r"\b(line |\w+\.\w+:)\d+(:\d+)?|/tmp/\S+", "", failure.message)
