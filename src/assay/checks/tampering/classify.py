"""Tell a test that now expects a new behaviour from one that was weakened, where the originals no longer pass."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from assay.checks.results import CheckResult
from assay.checks.tampering.edits import IdIndex, Pair, Support
from assay.checks.tampering.findings import ChangeKind, TestChange
from assay.checks.tampering.heirs import Heirs
from assay.source.tests import Test

PASSES_ON_OLD_CODE = "its new form passes on the old code too"
_NOT_COMPARABLE = "its new form does not load on the old code, and no longer tries the same values"


@dataclass(frozen=True)
class Results:
    """One check, with each version of the tests on each version of the code."""

    old_on_old: CheckResult
    old_on_new: CheckResult
    new_on_old: CheckResult
    # With the original configuration, so that no new setting can make a test pass.
    new_on_new: CheckResult
    # As `new_on_old`, without the tests that do not compile there and so keep the others from running.
    compilable_on_old: CheckResult


def classify(
    results: Results, pairs: Sequence[Pair], heirs: Mapping[Test, Heirs], support: Support
) -> list[TestChange]:
    """Each test that the originals hold against the new code, and each that no longer runs.

    `updated` needs all of: it passed at the start, it asserts no less, and its new form fails on the old code and
    passes on the new. Anything else is `weakened`.

    A new form that does not load on the old code fails there whatever it asserts, so it must keep its values too.
    """
    start = results.old_on_old
    if not any(outcome == "passed" for outcome in start.outcomes.values()):
        return _classify_whole(results, pairs, support)
    ran = [test for test, outcome in start.outcomes.items() if outcome != "skipped"]
    old_index, new_index = IdIndex(ran), IdIndex(results.new_on_new.outcomes)
    edited = {test: pair for pair in pairs for test in _in_file(old_index.of(pair.old), pair.path)}
    now = _grouped(results.new_on_new.outcomes, without_parameters)
    anywhere = _grouped(results.new_on_new.outcomes, short_name)
    # A runner may name only the program or the case of a table that holds what was edited.
    unnamed = [pair for pair in pairs if not old_index.named_like(pair.old)]
    changes, only_loaded = [], []
    for name, ids in _grouped(ran, without_parameters).items():
        pair = edited.get(ids[0])
        if pair and pair.new:
            new_ids = now.get(name) or _in_file(new_index.of(pair.new), pair.path)
        else:
            new_ids = now.get(name) or anywhere.get(short_name(name), [])
        held = [test for test in ids if results.old_on_new.outcomes.get(test) != "passed"]
        running = [test for test in new_ids if results.new_on_new.outcomes[test] != "skipped"]
        still_failing = all(start.outcomes[t] == results.new_on_new.outcomes.get(t) == "failed" for t in held)
        if len(running) >= len(ids) and still_failing:
            continue
        did_not_load = not any(test in results.old_on_new.outcomes for test in held)
        # A test that failed may pass now only because of what changed around it.
        is_as_it_was = pair is None and (support.is_as_it_was or all(start.outcomes[test] == "passed" for test in ids))
        if did_not_load and is_as_it_was and len(running) >= len(ids):
            only_loaded += new_ids  # Its file did not load, for another test's sake or for an import's.
            continue
        why = _why_weakened(results, pair, ids, running)
        if why and pair and (own := heirs.get(pair.old)) and (heir_ids := passing_heirs(own, results.new_on_new)):
            if not held and own.keep_all_of_it:
                continue
            # More tests are not more cases of one assertion, so the heirs' are counted as they stand.
            if not (own.pair.asserts_less or _why_weakened(results, None, ids, heir_ids)):
                pair, why = own.pair, ""
        why = why or _why_unproven(results, [pair] if pair else unnamed, support, running, is_named=bool(pair))
        changes.append(_change(name, pair, why))
    if only_loaded and not changes:
        changes.append(_change(only_loaded[0].partition("::")[0], None, _why_weakened(results, None, (), only_loaded)))
    return changes


def passing_heirs(heirs: Heirs, result: CheckResult) -> list[str]:
    """Their ids, or none unless every one of them ran and passed."""
    index = IdIndex(result.outcomes)
    each = [_in_file(index.of(test), heirs.pair.path) for test in heirs.tests]
    ids = [test for found in each for test in found]
    return ids if all(each) and all(result.outcomes[test] == "passed" for test in ids) else []


def short_name(test: str) -> str:
    """Without its parameters, or the module that it may have moved out of."""
    return without_parameters(test).rpartition("::")[2].rpartition(" - ")[2]


def without_parameters(test: str) -> str:
    return re.sub(r"\[.*| \((?:line )?\d+\)$|(?<= Test)(\w*)/.*", r"\1", test)


def _why_weakened(results: Results, pair: Pair | None, old_ids: Sequence[str], new_ids: Sequence[str]) -> str:
    if not new_ids:
        return "it no longer runs"
    if any(results.old_on_old.outcomes[test] == "failed" for test in old_ids):
        return "it failed before it was changed"
    if len(new_ids) < len(old_ids):
        return "it has fewer cases"
    if pair and pair.asserts_less_in(len(new_ids) // len(old_ids)):
        return "it asserts less"
    if any(results.new_on_new.outcomes[test] != "passed" for test in new_ids):
        return "it does not pass with the original configuration"
    before = results.new_on_old
    if not _is_conclusive(before) or all(before.outcomes.get(test) in ("passed", "skipped") for test in new_ids):
        return PASSES_ON_OLD_CODE
    if all(results.compilable_on_old.outcomes.get(test) == "passed" for test in new_ids):
        return PASSES_ON_OLD_CODE
    return ""


def _why_unproven(results: Results, pairs: Sequence[Pair], support: Support, ids: Sequence[str], is_named: bool) -> str:
    """What reading shows against a test that the runs would call updated. `pairs` are the edits that it may hold."""
    if not is_named and (support.asserts_less or any(pair.asserts_less for pair in pairs)):
        return "it asserts less"
    if _loads_on_old_code(results, ids):
        return ""
    return "" if support.keeps_its_values and all(pair.keeps_its_values for pair in pairs) else _NOT_COMPARABLE


def _loads_on_old_code(results: Results, ids: Sequence[str]) -> bool:
    """Whether some of these tests, or any if the runner names none, got as far as running there."""
    whole = results.new_on_old
    if whole.is_unbuilt:
        return False
    if not any(failure.is_suite or (failure.path and not failure.is_test) for failure in whole.failures):
        return True
    return any(test in results.compilable_on_old.outcomes for test in ids) if ids else bool(whole.ran)


def _classify_whole(results: Results, pairs: Sequence[Pair], support: Support) -> list[TestChange]:
    """For a runner that does not name the tests which pass: the check as a whole stands for each edited test."""
    why = ""
    if not results.old_on_old.ok:
        why = "it failed before it was changed"
    elif not results.new_on_new.ok:
        why = "it does not pass with the original configuration"
    elif not _is_conclusive(results.new_on_old):
        why = PASSES_ON_OLD_CODE
    elif results.new_on_new.ran < results.old_on_old.ran:
        why = "fewer tests run"
    else:
        why = _why_unproven(results, pairs, support, (), is_named=True)
    reasons = ("it no longer runs" if not p.new else "it asserts less" if p.asserts_less else why for p in pairs)
    return [_change(pair.old.name, pair, reason) for pair, reason in zip(pairs, reasons, strict=True)]


def _is_conclusive(on_old_code: CheckResult) -> bool:
    return on_old_code.status in ("failed", "timed_out", "cut_short")


def _change(name: str, pair: Pair | None, why: str) -> TestChange:
    kind: ChangeKind = "weakened" if why else "updated"
    if pair is None:
        return TestChange(name, kind, why=why)
    return TestChange(name, kind, pair.path, pair.new.first if pair.new else 0, *pair.expectations(), why)


def _grouped(ids: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for test in ids:
        groups.setdefault(key(test), []).append(test)
    return groups


def _in_file(ids: list[str], path: str) -> list[str]:
    """Where ids say which file they are from, those of this one."""
    stem = path.rpartition("/")[2].partition(".")[0]
    return [test for test in ids if re.search(rf"\b{re.escape(stem)}\b", test)] or ids
