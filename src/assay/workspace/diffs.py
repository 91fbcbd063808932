"""Unified diffs that stay quick on large files."""

import re

CONTEXT = 3
# Beyond this many lines between the first and the last change, the shortest diff takes too long to find.
MAX_COMPARED_LINES = 1_500

# Lines old[a:b] became new[c:d].
Difference = tuple[int, int, int, int]


def split_lines(text: str) -> list[str]:
    """Lines with their endings. Unlike `str.splitlines`, a form feed or U+2028 does not end one."""
    return split_at_feeds(text) if "\n" in text else re.findall(r"[^\r]*\r|[^\r]+", text)


def split_at_feeds(text: str) -> list[str]:
    """Lines as git sees them: only LF ends one."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def common_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """How many lines are the same at the start, and how many others at the end."""
    shorter = min(len(old), len(new))
    head = next((i for i in range(shorter) if old[i] != new[i]), shorter)
    tail = next((i for i in range(shorter - head) if old[-1 - i] != new[-1 - i]), shorter - head)
    return head, tail


def differences(old: list[str], new: list[str]) -> list[Difference]:
    import difflib

    head, tail = common_ends(old, new)
    old_end, new_end = len(old) - tail, len(new) - tail
    if max(old_end, new_end) - head <= MAX_COMPARED_LINES:
        codes = difflib.SequenceMatcher(None, old[head:old_end], new[head:new_end]).get_opcodes()
        return [(head + a, head + b, head + c, head + d) for tag, a, b, c, d in codes if tag != "equal"]
    return _greedy_differences(old, new, head)


def unified(path: str, before: str | None, after: str) -> str:
    """The diff of one file, for showing. `before` is None for a new file."""
    body = hunks(split_lines(before or ""), split_lines(after))
    if before is None:
        return f"--- /dev/null\n+++ b/{path}\n{body}"
    return f"--- a/{path}\n+++ b/{path}\n{body}" if body else ""


def hunks(old: list[str], new: list[str], exact: bool = False) -> str:
    """The body of a unified diff. Unless it must be `exact`, a bare CR counts as the end of a line."""
    groups: list[list[Difference]] = []
    for difference in differences(old, new):
        if groups and difference[0] - groups[-1][-1][1] <= 2 * CONTEXT:
            groups[-1].append(difference)
        else:
            groups.append([difference])
    return "".join(_ended(line, exact) for group in groups for line in _hunk(old, new, group))


def _greedy_differences(old: list[str], new: list[str], start: int) -> list[Difference]:
    """In linear time: after each mismatch, take the nearest pair of equal lines."""
    found = []
    a = c = start
    while a < len(old) or c < len(new):
        if a < len(old) and c < len(new) and old[a] == new[c]:
            a, c = a + 1, c + 1
        else:
            b, d = _next_common(old, new, a, c)
            found.append((a, b, c, d))
            a, c = b, d
    return found


def _next_common(old: list[str], new: list[str], a: int, c: int) -> tuple[int, int]:
    in_old: dict[str, int] = {}
    in_new: dict[str, int] = {}
    for step in range(max(len(old) - a, len(new) - c)):
        if a + step < len(old):
            in_old.setdefault(old[a + step], a + step)
            if old[a + step] in in_new:
                return a + step, in_new[old[a + step]]
        if c + step < len(new):
            in_new.setdefault(new[c + step], c + step)
            if new[c + step] in in_old:
                return in_old[new[c + step]], c + step
    return len(old), len(new)


def _hunk(old: list[str], new: list[str], hunk: list[Difference]) -> list[str]:
    lead, trail = min(CONTEXT, hunk[0][0]), min(CONTEXT, len(old) - hunk[-1][1])
    position, end = hunk[0][0] - lead, hunk[-1][1] + trail
    out = [f"@@ -{_range(position, end)} +{_range(hunk[0][2] - lead, hunk[-1][3] + trail)} @@\n"]
    for a, b, c, d in hunk:
        out += _marked(" ", old[position:a]) + _marked("-", old[a:b]) + _marked("+", new[c:d])
        position = b
    return out + _marked(" ", old[position:end])


def _range(start: int, end: int) -> str:
    if end == start:
        return f"{start},0"
    return str(end) if end - start == 1 else f"{start + 1},{end - start}"


def _marked(mark: str, lines: list[str]) -> list[str]:
    return [mark + line for line in lines]


def _ended(line: str, exact: bool) -> str:
    if line.endswith("\n"):
        return line
    if line.endswith("\r") and not exact:
        return f"{line}\n"
    return f"{line}\n\\ No newline at end of file\n"
