"""grep and glob. Results come in path order and stop at a budget, so they do not depend on ripgrep being there."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import BinaryIO

from assay.errors import ToolError
from assay.wording import plural
from assay.workspace.fence import open_regular
from assay.workspace.files.documents import Document
from assay.workspace.files.files import Files
from assay.workspace.search import globs
from assay.workspace.search.listing import Scope
from assay.workspace.search.outlines import RESERVE, fitting, one_line, skipped
from assay.workspace.search.patterns import Pattern

MAX_MATCHES = 200
# So that one generated file cannot crowd out the rest of a folder.
MAX_MATCHES_PER_FILE = 50
MAX_CONTEXT = 50
MAX_PATHS = 250
MAX_SEARCHED_LINE_CHARS = 16_000_000
SHOWN_LINE_CHARS = 300


@dataclass
class _Results:
    room: int
    rows: list[str] = field(default_factory=list)
    matches: int = 0
    files: int = 0
    # Where the budget ran out.
    stopped_at: str = ""


def grep(files: Files, source: str, path: str, glob: str, context: int, budget: int) -> tuple[str, str]:
    """The text and a summary."""
    if not 0 <= context <= MAX_CONTEXT:
        raise ToolError(f"context must be from 0 to {MAX_CONTEXT}. Use read_file to see more.")
    pattern, results = Pattern(source), _Results(budget - RESERVE)
    if os.path.isdir(files.fence.resolve(path)):
        scope, glob = _narrowed(files, path, glob)
        for found, folder, name in scope.located(scope.files(glob, pattern.for_ripgrep)):
            scope.check_time()
            # Skipped if it is unreadable, or has become a link since it was listed.
            with suppress(OSError), open_regular(folder, name) as file:
                document = _unless_binary(file)
                matches = list(islice(_matches(document, pattern), MAX_MATCHES_PER_FILE + 1)) if document else []
                if document and matches and not files.hidden(scope.base / found):
                    _report_some(document, scope.shown + found, matches, context, results)
            if results.stopped_at:
                break
        advice = "" if results.rows else skipped(scope, files.hidden)
    else:
        _search_named(files, path, pattern, context, results)
        advice = " To see what this file does hold, use read_file."
    rows = results.rows or [f"No matches.{advice}"]
    if results.stopped_at:
        rows.append(f"[More matches, from {results.stopped_at} on, are not shown. Narrow the pattern, path or glob.]")
    summary = f"{plural(results.matches, 'match')} in {plural(results.files, 'file')}"
    if not results.matches:
        summary = "no matches"
    elif results.stopped_at:
        summary += ", and more"
    return "\n".join(filter(None, [pattern.remark, *rows])), summary


def glob(files: Files, pattern: str, path: str, budget: int) -> tuple[str, str]:
    """The text and a summary."""
    scope, pattern = _narrowed(files, path, pattern)
    found = scope.files(pattern)
    rows = [one_line(scope.shown + name) for name, _, _ in scope.located(found[:MAX_PATHS])]
    shown = fitting(rows, budget - RESERVE) or rows[:1]
    if not shown:
        return f"No files match.{skipped(scope)}", "no files"
    if len(found) > len(shown):
        shown.append(f"[{len(found) - len(shown):,} more of {len(found):,} are not shown. Narrow the pattern or path.]")
    return "\n".join(shown), plural(len(found), "file")


def _narrowed(files: Files, path: str, pattern: str) -> tuple[Scope, str]:
    """Start in the folder that a pattern spells out. That is quicker, and naming an ignored folder searches it."""
    if pattern.endswith("/"):
        pattern += "**"
    *folders, _ = pattern.split("/")
    plain = list(takewhile(lambda name: globs.is_literal(name) and not name.startswith("!"), folders))
    if plain:
        lead = "/".join(plain) + "/"
        start = files.fence.resolve(os.path.join(path, lead))
        if os.path.isdir(start):
            return files.scope(start), "/" + pattern[len(lead) :]
    return files.scope(path), pattern


def _search_named(files: Files, path: str, pattern: Pattern, context: int, results: _Results) -> None:
    with files.open(path) as (real, file):
        shown = files.fence.show(real)
        if files.hidden(real):
            raise ToolError(f"{shown} may hold secrets, so grep does not search it. Ask for it with read_file.")
        if (document := Document.of(file)) is None:
            raise ToolError(f"{shown} is a binary file. Use a command to search it.")
        _report(document, shown, list(islice(_matches(document, pattern), MAX_MATCHES + 1)), context, results)


def _unless_binary(file: BinaryIO) -> Document | None:
    """By ripgrep's rule: a NUL makes a file binary, unless a BOM says that it is UTF-16."""
    start = os.pread(file.fileno(), 4096, 0)
    if b"\0" in start and (start[:2] not in (b"\xff\xfe", b"\xfe\xff") or start[2:4] == b"\0\0"):
        return None
    document = Document.of(file)
    return None if document is None or "\0" in document.start.text else document


def _report_some(document: Document, path: str, found: list[tuple[int, str]], context: int, results: _Results) -> None:
    _report(document, path, found[:MAX_MATCHES_PER_FILE], context, results)
    if len(found) > MAX_MATCHES_PER_FILE and not results.stopped_at:
        results.rows.append(f"[{one_line(path)} has more matches. Name it as path to see them.]")
        results.room -= len(results.rows[-1]) + 1


def _matches(document: Document, pattern: Pattern) -> Iterator[tuple[int, str]]:
    """The number of each matching line, and what to show of it."""
    first = 1
    for block in _blocks(document):
        for index, line, column in pattern.matches(block):
            if len(line) > SHOWN_LINE_CHARS:
                start = max(0, column - SHOWN_LINE_CHARS // 3)
                line = f"{_excerpt(line, start)} [column {column + 1} of {len(line)}]"
            yield first + index, line
        first += block.count("\n")


def _excerpt(line: str, start: int) -> str:
    shown = line[start : start + SHOWN_LINE_CHARS]
    if start + SHOWN_LINE_CHARS < len(line):
        shown += "…"
    return f"…{shown}" if start else shown


def _blocks(document: Document) -> Iterator[str]:
    """The text in runs of whole lines."""
    held: list[str] = []
    size = 0
    for chunk in document.chunks():
        if end := chunk.rfind("\n") + 1:
            yield "".join([*held, chunk[:end]])
            held, size = [], 0
        if size < MAX_SEARCHED_LINE_CHARS:
            held.append(chunk[end:])
            size += len(chunk) - end
    yield "".join(held)


def _report(document: Document, path: str, found: list[tuple[int, str]], context: int, results: _Results) -> None:
    path = one_line(path)
    rows = {number: f"{path}:{number}:{text}" for number, text in found}
    if context and found:
        wanted = {near for number, _ in found for near in range(number - context, number + context + 1)}
        first, last = max(1, min(wanted)), max(wanted)
        for line in islice(document.lines(first, SHOWN_LINE_CHARS), last - first + 1):
            if line.number in wanted:
                text = f"{line.text}…" if line.length > len(line.text) else line.text
                rows.setdefault(line.number, f"{path}-{line.number}-{text}")
    done, before = 0, results.matches
    for number, _ in found:
        group = [n for n in range(max(done + 1, number - context), number + context + 1) if n in rows]
        # Without room for its context, the first match is still worth showing.
        if not results.rows and sum(len(rows[n]) + 1 for n in group) > results.room:
            group = [number]
        texts = [rows[n] for n in group]
        if context and results.rows and group and (not done or group[0] > done + 1):
            texts.insert(0, "--")
        results.room -= sum(len(text) + 1 for text in texts)
        if results.matches == MAX_MATCHES or (results.room < 0 and results.rows):
            results.stopped_at = f"{path}:{number}"
            break
        results.rows += texts
        results.matches += 1
        done = max([done, *group])
    if results.matches > before:
        results.files += 1
