"""Work on one line at a time: which to doubt, where to cut it for the model, and what to take from its version."""

import difflib
import re
from collections.abc import Iterator

from assay.coder.small.ranking import Suspect
from assay.coder.small.splice import agreeing, indentation
from assay.coder.small.words import code_names, words_of

MAX_LINES = 16
MAX_SITES = 3
MAX_LINE_CHARS = 200
MAX_TOKENS_CHANGED = 3

# A word before a choice: a statement's value, an operator, an index, a literal or a method. A cut anywhere but after a
# word would split one of the model's tokens, and it would stumble.
_HINGE = re.compile(
    r"\b(?:return|if|elif|while|in|and|or)\b(?= \S)"
    r"|(?<!for )\b\w+(?=[])]*(?: ?(?:[-+*/%<>=!&|^]|:=)| (?:and|or|not|in|is)\b|[\[(,] ?[-\d:\"']))"
    r"|\b\w+(?=\.\w+\(.*\);?$)(?!.*=)"
)
_OPERATOR = re.compile(r"\s*(?:[-+*/%<>=!&|^]+|and|or)")
_ASSIGNED = re.compile(r"\s*(?:const |let |var |for )?([\w, \[\]{}()]+?) (?::?=|in|of) ")
_TOKEN = re.compile(r"\s*(?:\w+|[-+*/%<>=!&|^]+|\S)")
_RAISES = re.compile(r"\s*(raise|throw)\b")
_CONDITION = re.compile(r"[\s}]*(if|elif|else if)\b")
_NO_LOGIC = re.compile(r"""\s*(#|//|/?\*|import\b|from\b|\W*(else|try|finally|pass)?\W*$)""")


def doubtful_lines(suspect: Suspect) -> list[int]:
    """The indexes of the lines that hold logic and that a failing test may have run, likeliest first."""
    unit, weights = suspect.unit, suspect.weights
    indexes = [i for i in range(unit.head, len(unit.lines)) if weights[i] and not _NO_LOGIC.match(unit.lines[i])]
    indexes = [i for i in indexes if len(unit.lines[i]) <= MAX_LINE_CHARS]
    return sorted(indexes, key=lambda i: -weights[i])[:MAX_LINES]


def deciding_lines(suspect: Suspect) -> list[int]:
    """The few likeliest lines. For one that raises, the fault mostly lies in the condition above it."""
    lines, found = suspect.unit.lines, []
    for index in doubtful_lines(suspect):
        is_guarded = _RAISES.match(lines[index]) and _CONDITION.match(lines[index - 1])
        found.append(index - 1 if is_guarded else index)
    return list(dict.fromkeys(found))[:MAX_SITES]


def sites(suspect: Suspect, task: str) -> list[int]:
    """The few doubtful lines that most deserve a patch: those that the task bears on, or that use their results."""
    names, words = code_names(task), set(words_of(task))
    scores: dict[int, float] = {}
    results: set[str] = set()
    for index in sorted(doubtful_lines(suspect)):
        line = suspect.unit.lines[index]
        identifiers = set(re.findall(r"\w+", line))
        scores[index] = 3 * suspect.weights[index] + 0.5 * len(words & set(words_of(line)))
        if identifiers & results:
            scores[index] += 1.5
        if identifiers & names:
            scores[index] += 4
            if assigned := _ASSIGNED.match(line):
                results |= set(re.findall(r"\w+", assigned[1]))
    return sorted(scores, key=lambda index: -scores[index])[:MAX_SITES]


def cut_before_change(old: str, new: str) -> int:
    """The end of the last whole word that two versions of a line start with, if there is one."""
    same = agreeing(old, new)
    ends = [word.end() for word in re.finditer(r"\w+", old) if word.end() <= same]
    whole = [end for end in ends if not re.match(r"\w", new[end:])]
    return whole[-1] if whole else 0


def repeats_change(old: str, new: str, written: str) -> bool:
    """Whether `written` follows `new` through all that sets it apart from `old`, and for one token beyond."""
    if indentation(old) != indentation(new) and indentation(written) != indentation(new):
        return False
    before, after, own = ([token.strip() for token in _TOKEN.findall(line)] for line in (old, new, written))
    start = agreeing(before, after)
    unchanged_end = agreeing(before[start:][::-1], after[start:][::-1])
    if not unchanged_end:
        return own == after
    return agreeing(own, after) > max(len(after) - unchanged_end, start)


def next_cut(line: str, retyped: str = "") -> int | None:
    """Where the model takes over: at the first hinge past its last difference. None once the line is used up."""
    agreed = agreeing(line, retyped)
    return next((hinge.end() for hinge in _HINGE.finditer(line) if hinge.end() > agreed), None)


def line_edits(line: str, retyped: str, *, complete: bool = True, may_delete: bool = False) -> list[str]:
    """The line with each small replacement on its own, then the retyped line if it is still the same statement."""
    whole = [retyped] if complete and may_delete and retyped.strip() else []
    distinct, balance = dict.fromkeys([*_replacements(line, retyped, complete), *whole]), _left_open(line)
    return [edited for edited in distinct if _left_open(edited) == balance]


def _left_open(line: str) -> list[int]:
    return [line.count(opening) - line.count(closing) for opening, closing in ("()", "[]", "{}")]


def _replacements(line: str, retyped: str, complete: bool) -> Iterator[str]:
    old, new = _TOKEN.findall(line), _TOKEN.findall(retyped)
    matcher = difflib.SequenceMatcher(None, [t.strip() for t in old], [t.strip() for t in new], autojunk=False)
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        # Deleting a condition often passes a weak test, and is seldom the fix.
        if kind not in ("replace", "insert"):
            continue
        if kind == "replace" and _OPERATOR.fullmatch(old[start]) and _OPERATOR.fullmatch(new[new_start]):
            yield "".join([*old[:start], new[new_start], *old[start + 1 :]])
        if max(end - start, new_end - new_start) <= MAX_TOKENS_CHANGED and (complete or new_end < len(new)):
            # The token after the change is the same in both, but for the space before it.
            following = new[new_end : new_end + 1] or old[end : end + 1]
            yield "".join([*old[:start], *new[new_start:new_end], *following, *old[end + 1 :]])
    if complete and matcher.ratio() >= 0.4 and 2 * len(new) >= len(old):
        yield retyped
