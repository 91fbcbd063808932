"""pytest and unittest."""

import re
from collections.abc import Sequence
from typing import BinaryIO

from assay.toolchains.check import Failure, Outcome
from assay.toolchains.output.findings import Findings, blocks, diagnostics, message_of, places
from assay.toolchains.output.junit import Case, read_junit

_PYTEST_TOTALS = re.compile(r"=* ?((?:\d+ [a-z ]+?, )*\d+ [a-z ]+?|no tests ran) in [\d.]+ ?s")
_PYTEST_WORDS: dict[str, Outcome] = {
    "passed": "passed",
    "xpassed": "passed",
    "failed": "failed",
    "error": "failed",
    "errors": "failed",
    "skipped": "skipped",
    "xfailed": "skipped",
}
_PYTEST_EXIT = re.compile(r"!+ (_pytest\.outcomes\.Exit|KeyboardInterrupt)")
_UNITTEST_NAME = r"(\w+) \(([\w.]+)\)"


def read_build(lines: Sequence[str]) -> Findings:
    """A `setup.py` may pass over an extension that does not compile, and so leave the old one in place."""
    return Findings([found for found in diagnostics(lines) if re.match(r"(fatal )?error", found.message)])


def read_pytest_report(report: BinaryIO) -> Findings:
    return read_junit(report, _pytest_id, lambda test, case: _pytest_failure(test, case.file, case.text.splitlines()))


def _pytest_id(case: Case) -> str:
    module = case.file.removesuffix(".py").replace("/", ".")
    if not case.owner:  # A module that could not be collected.
        return case.file or case.name
    if case.file and f"{case.owner}.".startswith(f"{module}."):
        return "::".join([case.file, *filter(None, case.owner[len(module) :].split(".")), case.name])
    # An inherited test's `file` is that of its base class. Its own module is told from its classes by their capitals.
    if case.file.endswith(".py") and (found := re.fullmatch(r"((?:.+\.)?[a-z_]\w*)((?:\.[A-Z]\w*)*)", case.owner)):
        return f"{found[1].replace('.', '/')}.py{found[2].replace('.', '::')}::{case.name}"
    return f"{case.owner}::{case.name}"


def read_pytest(lines: Sequence[str]) -> Findings:
    """pytest's terminal output, for when it runs inside a script."""
    findings = Findings()
    for line in lines:
        if totals := _PYTEST_TOTALS.match(line):
            findings.add_totals(totals[1], _PYTEST_WORDS)
    if not findings.counted:
        return findings
    findings.cut_short = pytest_was_stopped(lines)
    sections = blocks(lines, r"_+ (?:ERROR (?:collecting|at \w+ of) )?([^_ ].*) _+$", r"={3,} |-{3,} Captured")
    tracebacks = {title[1]: body for title, body in sections}
    for line in lines:
        if found := re.match(r"(?:FAILED|ERROR) (\S+\.\w+(?:::.+?)?)(?: - (.*))?$", line):
            file, _, name = found[1].partition("::")
            body = tracebacks.get(name.replace("::", ".") or file, [found[2] or ""])
            findings.failures.append(_pytest_failure(found[1], file, body))
    return findings


def pytest_was_stopped(lines: Sequence[str]) -> bool:
    return any(_PYTEST_EXIT.match(line) for line in lines[-10:])


def _pytest_failure(test: str, file: str, traceback: Sequence[str]) -> Failure:
    said = [line[1:] for line in traceback if line.startswith("E ") and not re.match(r"E +(Use -v|[\^~]+$)", line)]
    frames = "\n".join(line for line in traceback if re.match(r'\S+:\d+: ?|E +File "', line))
    return Failure(test, file, 0, message_of(said or traceback[-8:]), places(frames), is_suite="::" not in test)


def read_unittest(lines: Sequence[str]) -> Findings:
    findings = Findings()
    total = sum(int(ran[1]) for line in lines if (ran := re.match(r"Ran (\d{1,9}) tests? in ", line)))
    endings = [line for line in lines if re.fullmatch(r"(OK|FAILED|NO TESTS RAN)( \([a-z =,\d]+\))?", line)]
    if not any(re.match(r"Ran \d+ tests? in ", line) for line in lines):
        return findings
    findings.counted = True
    for title, body in blocks(lines, _UNITTEST_NAME, r"={70}|-{70}"):
        skipped = any(re.search(r"\.\.\. (skipped|expected failure)", line) for line in (title.string, *body))
        findings.outcomes[_unittest_id(title)] = "skipped" if skipped else "passed"
    failures: dict[str, Failure] = {}
    for title, body in blocks(lines, rf"(?:FAIL|ERROR|UNEXPECTED SUCCESS): {_UNITTEST_NAME}", r"={70}|Ran \d+ test"):
        body = [line for line in body if not line.startswith("-" * 70)]
        last_frame = max((i for i, line in enumerate(body) if line.startswith("  File ")), default=0)
        said = next((body[i:] for i in range(last_frame, len(body)) if body[i][:1].strip()), [])
        test = _unittest_id(title)
        is_suite = "._FailedTest" in title[2] or title[1].startswith(("setUp", "tearDown"))
        failures.setdefault(test, Failure(test, "", 0, message_of(said), places("\n".join(body)), is_suite=is_suite))
        if findings.outcomes:
            findings.outcomes[test] = "failed"
    findings.failures = list(failures.values())
    skips = sum(map(int, re.findall(r"(?:skipped|expected failures)=(\d{1,9})", " ".join(endings))))
    failed = len(failures) or sum(line.startswith("FAILED") for line in endings)
    findings.counts = {"passed": max(0, total - skips - failed), "failed": failed, "skipped": skips}
    return findings


def _unittest_id(title: re.Match[str]) -> str:
    name, owner = title[1], title[2]
    if "._FailedTest" in owner or ".ModuleSkipped" in owner:
        return name
    # Before Python 3.11 the brackets held the class alone.
    return owner if owner.endswith(f".{name}") else f"{owner}.{name}"
