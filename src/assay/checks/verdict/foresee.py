"""Which runs on copies a passing change will need, as far as reading it can tell, and whether they can start early."""

from collections.abc import Sequence
from functools import partial

from assay.checks.change import Change
from assay.checks.evidence.changed_code import changed_code
from assay.checks.evidence.old_code import foresee_old_code
from assay.checks.run import ahead
from assay.checks.run.ahead import CopyRun, RunsAhead
from assay.checks.tampering import detect
from assay.toolchains.check import Check
from assay.toolchains.scope import builds_itself, compiles


def start_ahead(change: Change, checks: Sequence[Check], compare: bool) -> RunsAhead | None:
    """None where there is no spare core, or where two runs could meet. `compare`: test changes will be reviewed."""
    runner, base = change.runner, change.base
    durations = {
        check: runner.durations.of(check)
        for check in checks
        if check.kind == "test" and check not in base.new_checks and not runner.known(change.final, check)
    }
    # A compiler takes every core already. A check that has never been timed may still turn out to be slow.
    slow = [
        check
        for check, seconds in durations.items()
        if not (builds_itself(check) or compiles(check) or 0 < seconds < detect.QUICK_SECONDS)
    ]
    if not slow or base.unseen or base.pending or not ahead.spare_cores() or not runner.workspace.shell.can_run_apart:
        return None
    delay = 0 if any(durations[check] for check in slow) else detect.QUICK_SECONDS
    return RunsAhead(runner, partial(_foresee, change, slow, compare), delay)


def _foresee(change: Change, checks: Sequence[Check], compare: bool) -> list[CopyRun]:
    runs: list[CopyRun] = []
    code = changed_code(change)
    for check in checks:
        comparisons = detect.foresee_comparison(change, check) if compare else []
        runs_the_start = any(run.tree == change.base.tree for run in comparisons)
        runs += [*comparisons, *foresee_old_code(change, check, code, runs_the_start)]
    return runs
