"""Node's own test runner (TAP and spec), Jest, Vitest, Mocha, AVA and Bun's."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import BinaryIO

from assay.escapes import strip_escapes
from assay.toolchains.check import Failure, Outcome
from assay.toolchains.output.findings import MAX_BLOCK_LINES, Findings, blocks, json_report, message_of, places

_WORDS: dict[str, Outcome] = {
    **dict.fromkeys(("pass", "passed", "passing"), "passed"),
    **dict.fromkeys(("fail", "failed", "failing", "cancelled"), "failed"),
    **dict.fromkeys(("skip", "skipped", "pending", "todo"), "skipped"),
}
_NODE_TOTAL = re.compile(r"[#ℹ] (pass|fail|cancelled|skipped|todo) +(\d{1,9})$")
_OTHER_TOTALS = re.compile(r" *Tests:? +(\d+ (?:passed|failed|skipped|todo).*)| {2}(\d+ (?:passing|failing|pending))\b")
_TAP = re.compile(r"( *)(ok|not ok) \d+(?: -)? (.*?)(?: # ((?i:skip|todo)).*)?$")
_SPEC = re.compile(r" *([✔✖﹣]) (.*?) \([\d.]+ms\)( # .*)?$")
_STACK_LINE = re.compile(r"\s*(at |❯ |\d+ ?\||> +\d+ \||\| +\^)")


def read_jest_report(report: BinaryIO) -> Findings:
    """The JSON that both Jest and Vitest write."""
    findings = Findings(counted=True)
    try:
        for file in json_report(report)["testResults"]:
            tests = file["assertionResults"]
            for test in tests:
                name = f"{file['name']} > {test['fullName'].strip()}"
                findings.record(name, _WORDS.get(test["status"], "skipped"))
                if test["status"] == "failed":
                    said = strip_escapes("\n".join(test["failureMessages"] or ())).splitlines()
                    findings.failures.append(_failure(name, said))
            if file["status"] == "failed" and all(test["status"] != "failed" for test in tests):
                findings.record(file["name"], "failed")
                findings.failures.append(_failure(file["name"], strip_escapes(file["message"]).splitlines()))
    except (KeyError, TypeError, AttributeError):
        return Findings()
    return findings


def read_node(lines: Sequence[str]) -> Findings:
    if any(re.match(r"Ran \d+ tests? across \d+ files?", line) for line in lines):
        return _read_bun(lines)
    findings = Findings()
    for line in lines:
        if total := _NODE_TOTAL.match(line):
            findings.add_totals(f"{total[2]} {total[1]}", _WORDS)
        elif totals := _OTHER_TOTALS.match(line):
            findings.add_totals(totals[1] or totals[2], _WORDS)
        elif ava := re.fullmatch(r" {2}(\d{1,9}) tests? (passed|failed|skipped|todo)", line):
            findings.add_totals(f"{ava[1]} {ava[2]}", _WORDS)
        elif line.startswith(("No tests found", "No test files found")):
            findings.counted = True
    if not findings.counted:
        return findings
    _read_tap(lines, findings)
    for line in lines:
        if test := _SPEC.match(line):
            findings.name(test[2], "skipped" if test[3] else "failed" if test[1] == "✖" else "passed")
    if findings.counts["failed"] and not findings.failures:
        titles = r"✖ (.+) \([\d.]+ms\)$| {2}● (?!Console)(.+)| FAIL {2}(.+)| {2}\d+\) (.+)"
        found = blocks(lines, titles, r"test at |Test Suites:|⎯|[ℹ✔▶] |(PASS|FAIL) ")
        named = (_titled(title, body) for title, body in found if body)
        findings.failures = list({failure.id: failure for failure in named}.values())
    if findings.counts["failed"] and not findings.failures:
        findings.failures = _ava_failures(lines)
    return findings


def _ava_failures(lines: Sequence[str]) -> list[Failure]:
    """AVA lists the failures first, and gives each one's details under its bare title further down."""
    names = {found[1] for line in lines if (found := re.match(r" {2}(?:✘ \[fail\]:|✖) (.+)", line))}
    titles = [line.strip() for line in lines if re.match(r" {2}\S", line)]
    failed = {title for title in titles if any(f"{name} ".startswith(f"{title} ") for name in names)}
    pattern = "|".join(map(re.escape, failed)) or "(?!)"
    return [
        Failure(
            title[1],
            "",
            0,
            message_of(line for line in body if not re.match(r" +\d+:|\s*›", line)),
            places("\n".join(body))[:1],
        )
        for title, body in blocks(lines, rf" {{2}}({pattern})$", r" {2}─")
    ]


def _read_bun(lines: Sequence[str]) -> Findings:
    """A file's name heads its tests, and what went wrong comes before the line that names the test."""
    findings = Findings()
    file, ended = "", False
    said: list[str] = []
    for line in lines:
        if total := re.fullmatch(r" +\d+ (pass|fail|skip|todo)", line):
            findings.add_totals(total[0], _WORDS)
        elif re.fullmatch(r"\d+ tests? (failed|skipped|todo):", line):  # It names them all again.
            ended = True
        elif heading := re.fullmatch(r"(?:::group::)?(\S+\.[cm]?[jt]sx?):", line):
            file, said = heading[1], []
        elif not ended and (
            test := re.fullmatch(r"(?:\((pass|fail|skip|todo)\)|([✓✗»])) (.+?)(?: \[[\d.]+m?s\])?", line)
        ):
            name = f"{file} > {test[3]}"
            findings.outcomes[name] = _WORDS[test[1] or {"✓": "pass", "✗": "fail", "»": "skip"}[test[2]]]
            if findings.outcomes[name] == "failed":
                start = next((i for i, text in enumerate(said) if re.match(r"\w*[eE]rror:", text)), 0)
                findings.failures.append(replace(_failure(name, said[start:]), path=file))
            said = []
        elif len(said) < MAX_BLOCK_LINES:
            said.append(line)
    return findings


def _titled(title: re.Match[str], body: list[str]) -> Failure:
    name = title[title.lastindex or 0]
    # Mocha spreads a name over several lines, and ends it with a colon.
    while title[4] and body and body[0].strip() and not name.endswith(":"):
        name += " " + body.pop(0).strip()
    return _failure(name.removesuffix(":"), body)


def _read_tap(lines: Sequence[str], findings: Findings) -> None:
    comments: list[str] = []
    for index, line in enumerate(lines):
        if line.startswith("# ") and not line.startswith("# Subtest") and len(comments) < MAX_BLOCK_LINES:
            comments.append(line[2:])
        if not (test := _TAP.match(line)):
            continue
        outcome: Outcome = "skipped" if test[4] else "passed" if test[2] == "ok" else "failed"
        findings.name(test[3], outcome)
        if outcome == "failed":
            fields = _yaml_fields(lines[index + 1 : index + MAX_BLOCK_LINES], len(test[1]) + 2)
            if fields.get("failureType") != ["subtestsFailed"]:
                findings.failures.append(_tap_failure(test[3], fields, comments))
        comments = []


def _tap_failure(name: str, fields: dict[str, list[str]], printed: list[str]) -> Failure:
    if "exitCode" in fields:  # The file itself crashed, and the reason is in what it printed.
        said = [line for line in printed if re.match(r"[\w.]*Error\b", line)] or printed
        return Failure(name, "", 0, message_of(said), places("\n".join(printed))[::-1], is_suite=True)
    values = [f"{key}: {' '.join(fields[key])}" for key in ("expected", "actual") if key in fields]
    said = fields.get("error", [])
    trace = places("\n".join(fields.get("stack", [])))[::-1] or places(
        "".join(fields.get("location") or fields.get("at", []))
    )
    return Failure(name, "", 0, message_of([*said, *(values if len(said) < 2 else [])]), trace)


def _yaml_fields(lines: Sequence[str], indent: int) -> dict[str, list[str]]:
    fields: dict[str, list[str]] = {}
    value: list[str] = []
    if not lines or lines[0].strip() != "---":
        return fields
    depth = max(indent, len(lines[0]) - 3)
    for line in lines[1:]:
        if line[depth:] == "...":
            break
        if key := re.match(r"(\w+):(?: (?:\|-?|'?(.*?)'?))?$", line[depth:]):
            value = fields[key[1]] = [key[2]] if key[2] else []
        else:
            value.append(line.strip())
    return fields


def _failure(name: str, body: Sequence[str]) -> Failure:
    stack = next((i for i, line in enumerate(body) if _STACK_LINE.match(line)), len(body))
    is_suite = re.search(r"\.[cm]?[jt]sx?( \])?$|^Test suite failed", name) is not None
    return Failure(name, "", 0, message_of(body[:stack]), places("\n".join(body))[::-1], is_suite=is_suite)
