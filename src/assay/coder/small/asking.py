"""Ask a small model for a few lines at a time, with the code as plain text and the reply started."""

import re
import textwrap
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from itertools import takewhile

from assay.coder.small.briefing import Briefing
from assay.coder.small.excerpts import Excerpt
from assay.coder.small.lines import (
    cut_before_change,
    deciding_lines,
    doubtful_lines,
    line_edits,
    next_cut,
    repeats_change,
    sites,
)
from assay.coder.small.observation import Observation
from assay.coder.small.splice import code_in, indentation, partial_rewrites, rewrite_of
from assay.coder.small.units import Unit
from assay.core.loop import ask
from assay.core.messages import UserMessage
from assay.core.model import Reply, Request
from assay.core.turn import Turn
from assay.source.languages import language_of

MAX_CUTS_PER_LINE = 5
MAX_RETYPED_LINES = 6
MAX_RETYPED_TOKENS = 14
MAX_CASE_TOKENS = 48
# By round: the likeliest reply first, then samples.
TEMPERATURES = (0, 0.7, 0.7, 0.9)
# A reply of one line costs far less than its prompt, so the likeliest line gets this many samples more.
MORE_SAMPLES = 2
SYSTEM = "You are an expert programmer."

# Where a function has ended and a model would go on with examples.
_AFTER_PYTHON = ("\ndef ", "\nclass ", "\n#", "\nprint", "\nassert", "\nif ", "\n\n\n")
_CLOSING_BRACE = "\n}"
_COMMENT = re.compile(r"  # .*|(?<=;) +//.*")

# For each reply, the versions of an excerpt's lines that it suggests, smallest change first.
Replies = AsyncIterator[list[list[str]]]
# A way is given an excerpt, and how often that has been through all the ways.
Way = Callable[[Excerpt, int], Replies]
Observe = Callable[[Unit], Awaitable[Observation]]


class TurnStoppedError(Exception):
    """The budget or a hook ended the turn in the middle of an attempt."""


class Asking:
    """Each way to ask is a method."""

    def __init__(self, turn: Turn, briefing: Briefing, observe: Observe, prefills: bool) -> None:
        self._turn = turn
        self._briefing = briefing
        self._observe = observe
        self._observations: dict[Unit, Observation] = {}
        self.prefills = prefills

    async def correct(self, excerpt: Excerpt, rounds: int) -> Replies:
        prompt = await self._to_correct(excerpt)
        if excerpt.is_partial and excerpt.unit.name:
            replies = self._rewrite_lines(excerpt, prompt, rounds)
        else:
            replies = self._rewrite(excerpt.unit, prompt, rounds)
        async for versions in replies:
            yield versions

    async def correct_line(self, excerpt: Excerpt, rounds: int) -> Replies:
        """Told which line is wrong, a model changes it. Asked for a longer function, it mostly copies it."""
        unit = excerpt.unit
        indexes = self._without_secrets(unit, deciding_lines(excerpt.suspect))
        samples = [(index, len(TEMPERATURES)) for index in indexes[:1]] * MORE_SAMPLES
        for index, heat in [*((index, rounds) for index in indexes), *samples]:
            if new := await self._corrected(excerpt, unit.lines[index], heat):
                yield [[*unit.lines[:index], *lines, *unit.lines[index + 1 :]] for lines in (new[:1], new)]

    def write_afresh(self, excerpt: Excerpt, rounds: int, with_helpers: bool = True) -> Replies:
        """Shown a faulty body, a small model tends to copy it. So here it sees only the declaration."""
        briefing = self._briefing
        prompt = briefing.to_write(excerpt.whole, with_helpers)
        return self._rewrite(excerpt.unit, prompt, rounds, briefing.purpose(excerpt.unit))

    def write_alone(self, excerpt: Excerpt, rounds: int) -> Replies:
        """The functions around a new one show the project's ways, but the model may imitate them too closely."""
        return self.write_afresh(excerpt, rounds, with_helpers=False)

    async def finish(self, excerpt: Excerpt, rounds: int) -> Replies:
        """Given its first lines, a model keeps a function's names, so a step that was missing can be put in alone."""
        unit, prompt = excerpt.unit, self._briefing.to_write(excerpt.whole)
        body = range(unit.head, len(unit.lines) - 2)
        in_loop = next((index + 1 for index in body if re.match(r"\s*(for|while)\b", unit.lines[index])), 0)
        for kept in sorted({in_loop or unit.head + 1, (unit.head + len(unit.lines)) // 2}) if body else ():
            async for versions in self._rewrite(replace(unit, head=kept), prompt, rounds):
                yield versions

    def patch_line(self, excerpt: Excerpt, rounds: int) -> Replies:
        return self._patch(excerpt, rounds, lambda line: self._briefing.of_line(excerpt.whole, line))

    async def patch_in_function(self, excerpt: Excerpt, rounds: int) -> Replies:
        prompt = await self._to_correct(excerpt)
        async for versions in self._patch(excerpt, rounds, lambda _: prompt):
            yield versions

    async def add_case(self, excerpt: Excerpt, rounds: int) -> Replies:
        """Many a fix is one more `if`. Where the failing test's values show its condition, the model gets that."""
        unit, prompt = excerpt.unit, await self._to_correct(excerpt)
        margin = _margin(unit)
        for index, start in _case_starts(excerpt, await self._observed(excerpt)) if unit.name else ():
            indent = indentation(unit.lines[index])
            opening = _opened(unit, _without(margin, [*unit.lines[:index], indent + start]))
            old_line = "\n" + unit.lines[index].removeprefix(margin)
            reply = await self._send(prompt, opening, ("\n\n", "\n```", old_line), MAX_CASE_TOKENS, rounds)
            written = [margin + line for line in reply.message.text.split("\n")[opening.count("\n") :]]
            if reply.finish != "complete":
                written = written[:-1]
            if case := _first_block(written, indent):
                yield [[*unit.lines[:index], *case, *unit.lines[index:]]]

    async def retype(self, excerpt: Excerpt, rounds: int) -> Replies:
        """One line at a time, so that a fix leaves the rest as it was, and with nothing in sight to copy."""
        unit = excerpt.unit
        for index in self._without_secrets(unit, doubtful_lines(excerpt.suspect))[:MAX_RETYPED_LINES]:
            line, retyped = unit.lines[index], ""
            for _ in range(MAX_CUTS_PER_LINE):
                if (cut := next_cut(line, retyped)) is None:
                    break
                retyped, is_complete = await self._retyped(excerpt, index, cut, rounds)
                yield [unit.with_line(index, edited) for edited in line_edits(line, retyped, complete=is_complete)]

    async def agrees_with(self, excerpt: Excerpt, old: str, new: str) -> bool:
        """Whether the model, asked for a line and not shown a guess, makes the same change to it as the guess does."""
        unit = excerpt.unit
        indexes = self._without_secrets(unit, [index for index, line in enumerate(unit.lines) if line == old])
        if not (self.prefills and indexes):
            return False
        cut = cut_before_change(old, new)
        retyped, _ = await self._retyped(excerpt, indexes[0], cut, 0)
        # The model sees a method without its margin, so a line that it starts has none.
        if repeats_change(old, new, retyped if cut else _margin(unit) + retyped):
            return True
        return any(repeats_change(old, new, line) for line in (await self._corrected(excerpt, old, 0))[:1])

    async def _observed(self, excerpt: Excerpt) -> Observation:
        if excerpt.whole not in self._observations:
            self._observations[excerpt.whole] = await self._observe(excerpt.whole)
        return self._observations[excerpt.whole]

    async def _to_correct(self, excerpt: Excerpt) -> str:
        return self._briefing.to_correct(excerpt, (await self._observed(excerpt)).text)

    async def _corrected(self, excerpt: Excerpt, line: str, rounds: int) -> list[str]:
        """The lines that the model would put in place of one."""
        fence, code = _opened(excerpt.unit, ""), line.strip()
        opening = f"This line is wrong:\n{fence}\n{code}\n```\nIt should be:\n{fence}\n"
        prompt = await self._to_correct(excerpt)
        reply = await self._send(prompt, opening, ("\n```", "\n\n"), 24 + len(code) // 2, rounds)
        written = reply.message.text.split("\n")[opening.count("\n") :]
        if reply.finish != "complete":
            written = written[:-1]
        lines = textwrap.dedent("\n".join(_COMMENT.sub("", new).rstrip() for new in written)).splitlines()
        # Out of its list, an item loses its comma.
        if lines and code.endswith(",") and not lines[-1].endswith(","):
            lines[-1] += ","
        return [indentation(line) + new for new in lines if new]

    async def _retyped(self, excerpt: Excerpt, index: int, cut: int, rounds: int) -> tuple[str, bool]:
        """A line as the model finishes it from `cut`, and whether it came to the end."""
        unit, line = excerpt.unit, excerpt.unit.lines[index]
        opening = _opened(unit, _without(_margin(unit), [*unit.lines[:index], line[:cut]]))
        if not cut:
            opening += "\n"
        limit = min(MAX_RETYPED_TOKENS, 6 + (len(line) - cut) // 2)
        reply = await self._send(self._briefing.to_write(excerpt.whole), opening, ("\n",), limit, rounds)
        return line[:cut] + _added(reply, opening), reply.finish == "complete"

    async def _patched(self, prompt: str, line: str, rounds: int) -> tuple[str, bool]:
        """The new side of a one-line diff. There a model seldom copies the old line, as it does in a rewrite."""
        opening = f"```diff\n-{line}\n+"
        reply = await self._send(prompt, opening, ("\n",), 20 + len(line) // 2, rounds)
        return indentation(line) + _added(reply, opening).lstrip(), reply.finish == "complete"

    async def _patch(self, excerpt: Excerpt, rounds: int, prompt: Callable[[str], str]) -> Replies:
        unit = excerpt.unit
        together = list(unit.lines)
        for index in self._without_secrets(unit, sites(excerpt.suspect, self._briefing.task.text)):
            line = unit.lines[index]
            patched, is_complete = await self._patched(prompt(line), line, rounds)
            edits = line_edits(line, patched, complete=is_complete, may_delete=True)
            versions = [unit.with_line(index, edited) for edited in edits]
            if is_complete and patched in edits:
                together[index] = patched
                versions.append(list(together))
            yield versions

    async def _rewrite(self, unit: Unit, prompt: str, rounds: int, purpose: str = "") -> Replies:
        head = "\n".join(textwrap.dedent(unit.text).split("\n")[: unit.head])
        # The likeliest reply is the one most apt to repeat itself without end.
        limit = (300 if rounds else 180) if unit.is_new else 80 + len(unit.text) // 3
        opening, note = _documented(unit, head, purpose)
        if self.prefills:
            ends = _function_ends(unit)
            reply = await self._send(prompt, _opened(unit, opening), ("\n```", *ends), limit, rounds)
        else:
            ends, prompt = (), f"{prompt} Reply with one code block" + (f" that starts:\n{head}" if head else ".")
            reply = await self._send(prompt, "", (), limit + 200, rounds)
        code = code_in(reply.message.text).replace(self._turn.conversation.redact(note), "", 1)
        if _CLOSING_BRACE in ends and reply.finish == "complete":
            code += _CLOSING_BRACE if unit.is_new else "\n" + unit.lines[-1].strip()
        if (unit.name or reply.finish == "complete") and (lines := rewrite_of(unit, code)):
            yield [*partial_rewrites(unit, lines), lines]

    async def _rewrite_lines(self, excerpt: Excerpt, prompt: str, rounds: int) -> Replies:
        """For a part of a function, which no parser would take."""
        unit = excerpt.unit
        margin, limit = _margin(unit), 40 + len("".join(unit.lines[unit.head :])) // 3
        if self.prefills:
            opening = _opened(unit, _without(margin, unit.lines[: unit.head]))
            # Past the last line that it was shown, a model only invents.
            last = "\n" + unit.lines[-1].removeprefix(margin)
            ends = (last,) if excerpt.ends_early and last.strip() and unit.text.count(last.strip()) == 1 else ()
            reply = await self._send(prompt, opening, ("\n```", *ends, *_AFTER_PYTHON), limit, rounds)
        else:
            reply = await self._send(f"{prompt} Reply with these lines in one code block.", "", (), limit + 200, rounds)
        lines = textwrap.indent(code_in(reply.message.text), margin).split("\n")
        if reply.finish != "complete":
            lines = lines[:-1]
        yield [*partial_rewrites(unit, lines), lines]

    def _without_secrets(self, unit: Unit, indexes: list[int]) -> list[int]:
        """Redaction would miss a secret that a cut runs through."""
        return [index for index in indexes if self._turn.conversation.redact(unit.lines[index]) == unit.lines[index]]

    async def _send(self, prompt: str, prefill: str, stops: tuple[str, ...], limit: int, rounds: int) -> Reply:
        redact, temperature = self._turn.conversation.redact, TEMPERATURES[min(rounds, len(TEMPERATURES) - 1)]
        request = Request((UserMessage(redact(prompt)),), SYSTEM, max_tokens=limit)
        request = replace(request, temperature=temperature, prefill=redact(prefill), stop_sequences=stops)
        reply = await ask(self._turn, request, quiet=True)
        if reply is None:
            raise TurnStoppedError
        return reply


def _case_starts(excerpt: Excerpt, observation: Observation) -> list[tuple[int, str]]:
    """How a new `if` may start, each with the index of the line that it goes above: the likeliest, or the first."""
    weights, starts = excerpt.suspect.weights, []
    for case in observation.cases:
        if indexes := excerpt.indexes_of(case.indexes):
            likeliest = max(indexes, key=lambda index: weights[index])
            starts += [(index, f"if {case.condition}:") for index in (likeliest, indexes[0])]
    if not starts and (doubtful := doubtful_lines(excerpt.suspect)):
        starts = [(doubtful[0], "if"), (min(doubtful), "if")]
    return list(dict.fromkeys(starts))


def _added(reply: Reply, opening: str) -> str:
    """What the model added to the last line of `opening`. That may come back with a secret redacted."""
    last = reply.message.text.split("\n")[opening.count("\n") :][:1]
    return _COMMENT.sub("", "".join(last).removeprefix(opening.rpartition("\n")[2])).rstrip()


def _opened(unit: Unit, code: str) -> str:
    return f"```{language_of(unit.path)}\n{code}".rstrip()


def _margin(unit: Unit) -> str:
    return indentation(unit.lines[0]) if unit.name else ""


def _without(margin: str, lines: list[str] | tuple[str, ...]) -> str:
    return "\n".join(line.removeprefix(margin) for line in lines)


def _first_block(lines: list[str], indent: str) -> list[str]:
    """The first statement of some lines, with the lines indented under it and its closing brace."""
    body = list(takewhile(lambda line: len(indentation(line)) > len(indent) and line.strip(), lines[1:]))
    if not lines or (not body and lines[0].rstrip().endswith((":", "{"))):
        return []
    closing = [f"{indent}}}"] if lines[0].rstrip().endswith("{") else []
    return [_COMMENT.sub("", lines[0]), *body, *closing]


def _documented(unit: Unit, head: str, purpose: str) -> tuple[str, str]:
    """The opening of a function, and the note on its purpose in it, which is for the model alone.

    Left to write a docstring itself, a model spends more tokens on that than on the code.
    """
    if language_of(unit.path) != "python":
        note = f"// {purpose}\n" if purpose and unit.is_new else ""
        return note + head, note
    if unit.is_new and head.endswith(")") and purpose:
        head += ":"
    if not (purpose and head.rstrip().endswith(":")):
        return head, ""
    note = '\n    """' + purpose.replace('"', "'") + '"""'
    return head + note, note


def _function_ends(unit: Unit) -> tuple[str, ...]:
    if not unit.name:
        return ()
    if language_of(unit.path) == "python":
        return _AFTER_PYTHON
    return (_CLOSING_BRACE,) if unit.is_new or re.match(r"\s*}", unit.lines[-1]) else ()
