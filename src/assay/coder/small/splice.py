"""Put a reply's code into a file, in place of the functions that it rewrites."""

import ast
import difflib
import hashlib
import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import lru_cache

from assay.coder.small.units import Unit, functions, parse_python
from assay.source.languages import language_of

MAX_PARTS = 6
# Each is run on every call that compares behaviour.
MAX_DELETIONS = 4

_EFFECTS = (ast.Assign, ast.AugAssign, ast.Expr, ast.Raise, ast.Assert, ast.Return, ast.Break, ast.Continue)


def code_in(reply: str) -> str:
    """The first fenced block, whose closing fence may be missing; or the whole reply if it has none."""
    fenced = re.search(r"^[ \t]*```[^\n]*\n(.*?)(?:^[ \t]*```|\Z)", reply, re.S | re.M)
    return (fenced[1] if fenced else reply).strip("\n").rstrip()


def replaced(text: str, unit: Unit, lines: Sequence[str]) -> str:
    old = text.split("\n")
    if unit.is_new and unit.start:
        lines = [""] * (2 if language_of(unit.path) == "python" and not unit.owner else 1) + list(lines)
    return "\n".join([*old[: unit.start], *lines, *old[unit.end :]])


def deletions(text: str, unit: Unit, guesses: Sequence[Sequence[str]]) -> list[str]:
    """Versions of a Python file that each skip one statement of `unit`, from where a guess first differs from it."""
    if not guesses or not (tree := parse_python(text)):
        return []
    nodes, old = list(ast.walk(tree)), text.split("\n")
    # Without one of these a loop may never end, which would use up the time for comparing.
    in_loops = {inner for node in nodes if isinstance(node, ast.While) for inner in ast.walk(node)}
    spans = sorted(
        (node.lineno - 1, node.end_lineno or 0)
        for node in nodes
        if isinstance(node, _EFFECTS) and node not in in_loops
        if node.col_offset == len(indentation(old[node.lineno - 1]))
    )
    skipped: set[int] = set()
    for lines in guesses:
        first = unit.start + max(unit.head, agreeing(unit.lines, lines))
        skipped.update([start for start, end in spans if first < end <= unit.end][:MAX_DELETIONS])
    # A statement that is only skipped leaves the function's closure as it was, so the code can be swapped in.
    return sorted(
        "\n".join([*old[:i], f"{indentation(old[i])}if False: {old[i].lstrip()}", *old[i + 1 :]]) for i in skipped
    )


def smallest_edit(before: str, after: str) -> tuple[str, str]:
    """The whole lines that differ, old and new, with as many around them as it takes to find them in one place."""
    old, new = before.split("\n"), after.split("\n")
    same_start = agreeing(old, new)
    same_end = agreeing(old[same_start:][::-1], new[same_start:][::-1])
    for margin in (0, 1, 3, 10):
        start, kept = max(0, same_start - margin), max(0, same_end - margin)
        old_part, new_part = old[start : len(old) - kept], new[start : len(new) - kept]
        passage = "\n".join(old_part)
        if passage.strip() and new_part and before.find(passage) == before.rfind(passage):
            return passage, "\n".join(new_part)
    return before, after


def rewrite_of(unit: Unit, code: str) -> list[str] | None:
    """The new lines for a unit, indented as the file needs them, or None if the code does not hold it."""
    if not unit.name:
        return _indented(code, unit).split("\n") if code.strip() else None
    for candidate in _complete_prefixes(unit, textwrap.dedent(code)):
        for found in functions(unit.path, candidate):
            if found.name == unit.name:
                lines = _indented(found.text, unit).split("\n")
                # A reply that leaves out the comment or decorators above a function does not mean to delete them.
                return lines if _preamble(lines, unit.name) else [*_preamble(unit.lines, unit.name), *lines]
    return None


def partial_rewrites(unit: Unit, lines: Sequence[str]) -> Iterator[list[str]]:
    """Each change of a rewrite on its own: a model that mends one line often breaks another."""
    changes = [op for op in difflib.SequenceMatcher(None, unit.lines, lines).get_opcodes() if op[0] != "equal"]
    parts = []
    for _, start, end, new_start, new_end in changes:
        parts.append((start, end, lines[new_start:new_end]))
        if end - start == new_end - new_start > 1:
            parts += [(start + i, start + i + 1, [lines[new_start + i]]) for i in range(end - start)]
        elif start < end and (extra := (new_end - new_start) - (end - start)) > 0:
            parts += [
                (start, start, lines[new_start : new_start + extra]),
                (end, end, lines[new_end - extra : new_end]),
            ]
    for start, end, new in parts[:MAX_PARTS] if len(parts) > 1 and not unit.is_new else ():
        yield [*unit.lines[:start], *new, *unit.lines[end:]]


@lru_cache(maxsize=8)
def fingerprint(path: str, text: str) -> str | None:
    """Equal for texts that differ only in layout and comments. None for Python that does not parse."""
    if language_of(path) == "python":
        tree = parse_python(text)
        return hashlib.sha256(ast.dump(tree).encode(errors="replace")).hexdigest() if tree else None
    return "\n".join(filter(None, (re.sub(r"^\s*//.*|\s+$|^\s+", "", line) for line in text.split("\n"))))


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def agreeing(one: Sequence[str], other: Sequence[str]) -> int:
    """How many lines or characters are the same at the start of both."""
    return next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _indented(code: str, unit: Unit) -> str:
    code = textwrap.dedent(code)
    if any(line.startswith("\t") for line in unit.lines):
        code = re.sub(r"^(?:    )+", lambda spaces: "\t" * (len(spaces[0]) // 4), code, flags=re.M)
    return textwrap.indent(code, min((indentation(line) for line in unit.lines if line.strip()), key=len, default=""))


def _preamble(lines: Sequence[str], name: str) -> Sequence[str]:
    first = next((i for i, line in enumerate(lines) if name in line and not re.match(r"\s*(//|/?\*|@)", line)), 0)
    return lines[:first]


def _complete_prefixes(unit: Unit, code: str) -> Iterator[str]:
    """The code, then the code without whatever follows the function: a model may ramble on and be cut off."""
    yield code
    for next_statement in list(re.finditer(r"\n(?=[^\s)}\]])", code))[:10]:
        yield code[: next_statement.start()]
