"""cargo: the compiler's JSON messages, and the text of the test harness, which has no stable JSON."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from assay.toolchains.check import Failure, Outcome
from assay.toolchains.output.findings import Findings, blocks, json_object, message_of, places, problem

_WORDS: dict[str, Outcome] = {"ok": "passed", "passed": "passed", "FAILED": "failed", "failed": "failed"}
_TEST = re.compile(r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (ok|FAILED|ignored)")


def read_cargo(lines: Sequence[str]) -> Findings:
    findings = Findings()
    unfinished = 0
    for line in lines:
        if line.startswith('{"reason":"compiler-message"'):
            findings.failures += _compiler_error(json_object(line).get("message"))
        elif re.fullmatch(r"running \d+ tests?", line):
            unfinished += 1
        elif line.startswith("test result: "):
            unfinished -= 1
            findings.add_totals(line, _WORDS | {"ignored": "skipped"})
        elif test := _TEST.match(line):
            findings.name(_test_id(test[1]), _WORDS.get(test[2], "skipped"))
    findings.cut_short = unfinished > 0
    # Each target that includes a file reports its errors again.
    findings.failures = list(dict.fromkeys(findings.failures))
    panics = {_test_id(title[1]): body for title, body in blocks(lines, r"---- (.+) stdout ----", r"failures:$")}
    for name in dict.fromkeys([*panics, *(n for n, outcome in findings.outcomes.items() if outcome == "failed")]):
        findings.failures.append(_panic(name, panics.get(name, [])))
    return findings


def _test_id(name: str) -> str:
    return re.sub(r" \(line \d+\)", "", name)


def _panic(name: str, body: Sequence[str]) -> Failure:
    start = next((i for i, line in enumerate(body) if " panicked at " in line), -1)
    said = takewhile(lambda line: not line.startswith(("note: run with", "stack backtrace:")), body[start + 1 :])
    return Failure(name, "", 0, message_of(said), places("\n".join(body[max(0, start) :]))[:1])


def _compiler_error(message: Any) -> list[Failure]:
    try:
        span = next(span for span in message["spans"] if span["is_primary"])
        hints = [f"help: {child['message']}" for child in message["children"] if child["level"] == "help"]
        code = f"[{message['code']['code']}]" if message["code"] else ""
        text = message_of([f"error{code}: {message['message']}", span["label"] or "", *hints[:1]])
        return [problem(str(span["file_name"]), int(span["line_start"]), text)] if message["level"] == "error" else []
    except (StopIteration, KeyError, TypeError, ValueError, AttributeError):
        return []
