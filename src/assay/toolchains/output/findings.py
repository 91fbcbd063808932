"""What a parser found in a run's output, and the readers that all parsers share."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from assay.toolchains.check import Failure, Location, Outcome

MAX_MESSAGE_CHARS = 1_000
MAX_BLOCK_LINES = 400
MAX_REPORT_BYTES = 30_000_000

_PLACE = re.compile(
    r'File "([^"\n]{1,400})", line (\d{1,9})|(?<![\w./@+-])(?:file://)?([\w./@+-]{1,400}\.[A-Za-z]\w{0,5})[:(](\d{1,9})'
)
# The form that gcc, go, mypy, ruff and tsc share.
_DIAGNOSTIC = re.compile(r"(?:vet: )?([\w./@+-]{1,400}\.[A-Za-z]\w{0,5})[:(](\d{1,9})(?:[:,]\d+)?\)?(?::| -) (\S.*)")
_ESLINT = re.compile(r" +(\d{1,9}):\d+ +error +(.*)")


@dataclass
class Findings:
    """Paths are as the tool printed them."""

    failures: list[Failure] = field(default_factory=list)
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    counts: dict[Outcome, int] = field(default_factory=lambda: {"passed": 0, "failed": 0, "skipped": 0})
    # Whether a test runner's own totals were seen.
    counted: bool = False
    cut_short: bool = False

    def record(self, test: str, outcome: Outcome) -> None:
        self.counts[outcome] += 1
        self.name(test, outcome)

    def name(self, test: str, outcome: Outcome) -> None:
        """For a test that the runner's totals count already. Of tests that share a name, a failure stands."""
        if self.outcomes.get(test) != "failed":
            self.outcomes[test] = outcome

    def add_totals(self, summary: str, words: dict[str, Outcome]) -> None:
        """Take in a line such as `1 failed, 2 passed`."""
        self.counted = True
        for count, word in re.findall(r"(?<!\d)(\d{1,9}) ([a-z]+)", summary):
            if word in words:
                self.counts[words[word]] += int(count)

    def add_counts(self, total: int, failed: int, skipped: int) -> None:
        self.counted = True
        self.counts["passed"] += max(0, total - failed - skipped)
        self.counts["failed"] += failed
        self.counts["skipped"] += skipped

    def merge(self, other: "Findings") -> None:
        self.failures += other.failures
        self.outcomes |= other.outcomes
        self.counted |= other.counted
        self.cut_short |= other.cut_short
        for outcome, count in other.counts.items():
            self.counts[outcome] += count


def places(text: str) -> tuple[Location, ...]:
    """Every file and line that the text mentions, in order."""
    return tuple(Location(found[1] or found[3], int(found[2] or found[4])) for found in _PLACE.finditer(text))


def message_of(lines: Iterable[str]) -> str:
    return "\n".join(line.strip() for line in lines if line.strip())[:MAX_MESSAGE_CHARS]


def problem(path: str, line: int, message: str) -> Failure:
    return Failure("", path, line, message[:MAX_MESSAGE_CHARS], is_test=False)


def blocks(lines: Sequence[str], start: str, end: str) -> Iterator[tuple[re.Match[str], list[str]]]:
    """Each line that matches `start`, with the lines after it up to the next such line or one that matches `end`."""
    starts, ends = re.compile(start), re.compile(end)
    title: re.Match[str] | None = None
    body: list[str] = []
    for line in lines:
        found = starts.match(line)
        if title and (found or ends.match(line)):
            yield title, body
            title = None
        if found:
            title, body = found, []
        elif title and len(body) < MAX_BLOCK_LINES:
            body.append(line)
    if title:
        yield title, body


def json_object(text: str) -> dict[str, Any]:
    """The object that the text holds, or an empty one."""
    try:
        value = json.loads(text) if text.lstrip().startswith("{") else {}
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def json_report(report: BinaryIO) -> dict[str, Any]:
    return json_object(report.read(MAX_REPORT_BYTES).decode(errors="replace"))


def diagnostics(lines: Sequence[str], other_forms: Sequence[str] = ()) -> list[Failure]:
    """The messages of compilers and linters. Each of the `other_forms` has groups for the path, line and text."""
    forms = [_DIAGNOSTIC, *map(re.compile, other_forms)]
    found = []
    heading = ""
    for index, line in enumerate(lines):
        if simple := next(filter(None, (form.match(line) for form in forms)), None):
            if not simple[3].startswith(("note:", "in ")):
                found.append(problem(simple[1], int(simple[2]), simple[3]))
        elif line.lstrip().startswith("--> ") and index and not lines[index - 1].startswith(("note", "help")):
            found += [problem(*place, lines[index - 1].strip()) for place in places(line)[:1]]
        elif eslint := _ESLINT.match(line):
            found.append(problem(heading, int(eslint[1]), " ".join(eslint[2].split())))
        elif line.startswith("/"):
            heading = line
    # Warnings fail a check only where nothing worse does.
    return [failure for failure in found if not failure.message.startswith("warning")] or found
