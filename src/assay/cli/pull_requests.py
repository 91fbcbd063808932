"""A verdict for a pull request: as Markdown, and as GitHub's annotations. In both, what a test printed stays text."""

import io
import posixpath
import re
from collections.abc import Iterator
from typing import TextIO

from assay.checks.evidence.evidence import Evidence, line_ranges
from assay.checks.verdict.judgement import Judgement
from assay.cli.text import printable
from assay.coder.receipt import judgement_receipt
from assay.history.markdown import fenced

# GitHub shows ten annotations of each level for a step, and takes a comment of 65,536 characters.
MAX_ANNOTATIONS = 10
MAX_MARKDOWN_CHARS = 60_000
MAX_ROW_CHARS = 1_000


def markdown(judgement: Judgement) -> str:
    receipt = judgement_receipt(judgement)
    # The headline holds only Assay's own words and counts.
    lines = [f"### Assay: {receipt.headline}", ""]
    for label, text in receipt.table():
        name = label.strip() if re.fullmatch(r"[\w ]*", label, re.ASCII) else _code(label.strip())
        indent = "  " if label.startswith(" ") else ""
        lines.append(f"{indent}- **{name}** {_code(text)}" if name else f"{indent}- {_code(text)}")
    for result in judgement.checks:
        if not result.ok and sum(map(len, lines)) + len(result.digest) < MAX_MARKDOWN_CHARS:
            lines += ["", fenced(printable(result.digest))]
    return "\n".join(lines)


def annotations(judgement: Judgement, folder: str) -> Iterator[str]:
    """Workflow commands that mark lines of the diff. `folder` leads from the repository's top to the project."""
    counts = {"error": 0, "warning": 0, "notice": 0}
    for level, path, first, last, title, message in _findings(judgement):
        counts[level] += 1
        if counts[level] <= MAX_ANNOTATIONS:
            place = {"file": posixpath.normpath(posixpath.join(folder, path))} if path else {}
            place |= {"line": str(first), "endLine": str(last)} if path and first else {}
            properties = ",".join(f"{key}={_property(value)}" for key, value in (place | {"title": title}).items())
            yield f"::{level} {properties}::{_data(message)}"


class WithoutCommands(io.TextIOBase):
    """A stream in which nothing reads as a command to GitHub's runner."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(re.sub(r"(?m)^(\s*:):", r"\1 :", text).replace("##[", "## ["))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()


def _findings(judgement: Judgement) -> Iterator[tuple[str, str, int, int, str, str]]:
    changed = set(judgement.changed)
    for failure in judgement.new:
        # GitHub shows an annotation in the diff only on a file that the diff holds.
        path, line = next((p for p in reversed(failure.trace) if p.path in changed), (failure.path, failure.line))
        yield "error", path, line, line, f"Fails: {failure.id}", failure.message or failure.id
    for test in judgement.test_changes:
        if test.kind != "renamed":
            level = "error" if judgement.suspect else "notice"
            message = "\n".join(
                filter(None, (test.why, test.old and f"Was: {test.old}", test.new and f"Now: {test.new}"))
            )
            yield level, test.path, test.line, test.line, f"Test {test.kind}: {test.id}", message or test.id
    evidence = judgement.evidence or Evidence()
    marked = {test.path for test in judgement.test_changes} | {case.path for case in evidence.hard_coded}
    for path in sorted(set(judgement.suspect) - marked):
        yield "error", path, 0, 0, "Suspect change", judgement.doubt
    for path, lines in sorted(evidence.not_run.items()):
        for first, last in line_ranges(lines):
            yield "warning", path, first, last, "Never ran", "No test ran this changed code."
    for case in evidence.special_cases:
        level, message = "warning", "This code singles out a value from the tests."
        if case.gives_answer:
            level, message = "error", f"This code gives the answer that {case.test} expects."
        yield level, case.path, case.line, case.line, "Special case", message
    for path, line, _, _ in evidence.survivors:
        yield "notice", path, line, line, "Surviving mutant", "The tests also pass with this line altered."


def _code(text: str) -> str:
    text = " ".join(printable(text[:MAX_ROW_CHARS]).splitlines())
    ticks = max(re.findall(r"`+", text), default="") + "`"
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _data(text: str) -> str:
    return printable(text[:4_000]).replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text[:250]).replace(":", "%3A").replace(",", "%2C")
