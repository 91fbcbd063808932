"""The words that end a turn. `assay run`, `assay check`, the chat, editors and batches all show these."""

import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from assay.checks.evidence.evidence import Evidence, places_in_words
from assay.checks.tampering.findings import TestChange
from assay.checks.verdict.judgement import Judgement, Verdict
from assay.coder.report import Report
from assay.policy.policy import DeniedCall
from assay.wording import listed, plural, shortened

MAX_FAILURES = 5
MAX_DENIED = 5
MAX_SURVIVORS = 10
MAX_CALL_CHARS = 80
MAX_REASON_CHARS = 300

# Why a turn ended, where the model did not finish.
STOPS = {
    "max_steps": "stopped at the step limit",
    "gave_up": "the model gave up",
    "stuck": "stopped because the model kept repeating itself",
    "budget": "stopped at the limit of time, tokens or cost",
    "interrupted": "interrupted",
    "error": "stopped by an error",
}


class Row(NamedTuple):
    """A fact under the verdict. One with no text is left out."""

    label: str
    text: str


@dataclass(frozen=True)
class Receipt:
    """The text is untrusted: a front end escapes it."""

    verdict: Verdict
    rows: list[Row]
    stop: str = "finished"
    # What the verdict rests on, such as `2 tests fail without this change`.
    grounds: Sequence[str] = ()

    @property
    def headline(self) -> str:
        return " · ".join([headline(self.verdict, self.stop), *self.grounds])

    def table(self) -> list[Row]:
        """The rows that say something, each on one line, with their labels padded to one width."""
        rows = [row for row in self.rows if row.text]
        width = max((len(row.label) for row in rows), default=0)
        return [Row(label.ljust(width), text.replace("\n", " ")) for label, text in rows]

    def lines(self) -> list[str]:
        return [self.headline, *(f"  {label}  {text}" for label, text in self.table())]


def headline(verdict: str, stop: str) -> str:
    return f"{verdict} ({STOPS[stop]})" if stop in STOPS else verdict


def is_worth_showing(report: Report) -> bool:
    """In a conversation, an answer that changed nothing needs no receipt. An error or Esc speaks for itself."""
    stopped_short = report.stop not in ("finished", "interrupted", "error")
    return bool(report.changed or report.kept) or report.verdict in ("failed", "suspect") or stopped_short


def judgement_receipt(judgement: Judgement) -> Receipt:
    return Receipt(judgement.verdict, _judgement_rows(judgement), grounds=_grounds(judgement))


def turn_receipt(report: Report, with_totals: bool = False) -> Receipt:
    """`with_totals` adds the sandbox and the tokens, for a front end that has no status line."""
    rows = [*_judgement_rows(report.judgement), Row("kept", report.kept)]
    rows += [Row("denied", _denial(call)) for call in report.denied[:MAX_DENIED]]
    if len(report.denied) > MAX_DENIED:
        rows.append(Row("denied", plural(len(report.denied) - MAX_DENIED, "more call")))
    if report.judgement.only_updates:
        rows.append(Row("reason", textwrap.shorten(report.text, MAX_REASON_CHARS, placeholder=" …")))
        rows.append(Row("to accept", "assay accept" if with_totals else "/check"))
    if with_totals:
        rows += [Row("sandbox", report.sandbox), *(Row("", gap) for gap in report.sandbox_gaps)]
        rows.append(Row("used", _usage(report)))
    grounds = _grounds(report.judgement)
    if report.denied:
        grounds.append(f"{plural(len(report.denied), 'call')} refused")
    return Receipt(report.verdict, rows, report.stop, grounds)


def _grounds(judgement: Judgement) -> list[str]:
    if judgement.verdict in ("failed", "unchanged"):
        return []
    # Where no check ran, the verdict has said it all.
    grounds = judgement.evidence.in_words() if judgement.evidence and judgement.checks else []
    if skipped := sum(result.skipped for result in judgement.checks):
        grounds.append(f"{plural(skipped, 'test')} skipped")
    return grounds


def _evidence_rows(evidence: Evidence, fixed: Collection[str]) -> list[Row]:
    rows = [
        Row("evidence", f"{evidence.level}. {evidence.note}".removesuffix(". ")),
        Row("fail before", listed([f.test for f in evidence.fail_before if f.test not in fixed], MAX_FAILURES)),
        Row("never ran", places_in_words(evidence.not_run)),
    ]
    for case in evidence.special_cases[:MAX_FAILURES]:
        rows.append(Row("special case", f"{case.path}:{case.line}: {case.code}  ({case.test})"))
    for survivor in evidence.survivors[:MAX_SURVIVORS]:
        rows.append(Row("survivor", f"{survivor.path}:{survivor.line}: {survivor.code}  →  {survivor.mutant}"))
    if len(evidence.survivors) > MAX_SURVIVORS:
        rows.append(Row("", f"and {len(evidence.survivors) - MAX_SURVIVORS:,} more: assay diff --evidence"))
    return rows


def _judgement_rows(judgement: Judgement) -> list[Row]:
    rows = [Row(run.name, f"{run.command}: {run.summary} in {run.seconds:.1f} s") for run in judgement.checks]
    if judgement.changed:
        groups = {"new failures": judgement.new, "old failures": judgement.old, "fixed": judgement.mended}
        for label, failures in groups.items():
            rows.append(Row(label, listed([failure.id for failure in failures], MAX_FAILURES)))
    if judgement.evidence and judgement.checks:
        rows += _evidence_rows(judgement.evidence, {failure.id for failure in judgement.mended})
    rows.append(Row("flaky", listed([failure.id for failure in judgement.flaky], MAX_FAILURES)))
    rows += _test_change_rows(judgement.test_changes)
    rows.append(Row("suspect", listed(judgement.suspect)))
    rows.append(Row("changed", listed(judgement.changed)))
    rows.append(Row("note", judgement.note))
    return rows


def _test_change_rows(changes: Sequence[TestChange]) -> list[Row]:
    rows = [Row("renamed", listed([change.id for change in changes if change.kind == "renamed"], MAX_FAILURES))]
    others = sorted((change for change in changes if change.kind != "renamed"), key=lambda change: not change.why)
    for change in others[:MAX_FAILURES]:
        rows.append(Row(change.kind, f"{change.id}: {change.why}" if change.why else change.id))
        rows += [Row("  was", change.old), Row("  now", change.new)]
    if len(others) > MAX_FAILURES:
        rows.append(Row("", f"and {plural(len(others) - MAX_FAILURES, 'more changed test')}"))
    return rows


def _denial(call: DeniedCall) -> str:
    title = shortened(call.title, MAX_CALL_CHARS)
    return f"{title} (needs permission: {listed(call.rules, 3)})" if call.rules else f"{title} ({call.why})"


def _usage(report: Report) -> str:
    usage = report.usage
    cached = f" ({usage.cached:,} cached)" if usage.cached else ""
    cost = "" if usage.cost is None else f", ${usage.cost:.4f}"
    return f"{plural(report.steps, 'step')}, {usage.input:,} tokens in{cached}, {usage.output:,} out{cost}"
