"""Ask a small model for one function or one line at a time, with the code as plain text and the reply started."""

import re
import textwrap
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from dataclasses import replace

from assay.coder.guided.briefing import fenced
from assay.coder.guided.ranking import Suspect
from assay.coder.guided.retyping import doubtful_lines, mendings, next_cut
from assay.coder.guided.splice import code_in, indentation, partial_rewrites, rewrite_of
from assay.coder.guided.units import Unit, language_of
from assay.core.messages import UserMessage
from assay.core.model import Reply, Request
from assay.core.turn import Turn

MAX_SUSPECTS = 6
MAX_UNIT_CHARS = 6_000
MAX_CUTS_PER_LINE = 5
MAX_RETYPED_TOKENS = 14
WARM = 0.9
SYSTEM = "You are an expert programmer."

# Where a function has ended and a model would go on with examples.
_AFTER_PYTHON = ("\ndef ", "\nclass ", "\n#", "\nprint", "\nassert", "\nif ", "\n\n\n")
_CLOSING_BRACE = "\n}"
_COMMENT = re.compile(r"  # .*|(?<=;) +//.*")

Versions = AsyncIterator[list[str]]


class Proposer:
    """Each `propose` is one attempt. Likelier suspects get more of them, asked in turn in different ways."""

    def __init__(self, turn: Turn, suspects: Sequence[Suspect], brief: Callable[[Unit], str], without: Collection[str]):
        self._turn = turn
        self._brief = brief
        self._varies = "variety" not in without
        self._prefills = turn.profile.prefill and "prefill" not in without
        self._retypes = self._prefills and "retyping" not in without
        self._tries: Counter[Unit] = Counter()
        self.suspects = [suspect for suspect in suspects if len(suspect.unit.text) <= MAX_UNIT_CHARS][:MAX_SUSPECTS]

    def propose(self) -> tuple[Unit, Versions]:
        """A unit, and new lines for it. The model is asked only as far as the versions are read."""
        suspect = max(self.suspects, key=lambda s: s.score**1.5 / (1 + self._tries[s.unit]))
        unit = suspect.unit
        tries = self._tries[unit] if self._varies else 0
        self._tries[unit] += 1
        self._turn.steps += 1
        if unit.is_new:
            ways = [self._write_afresh]
        elif not self._varies:
            ways = [self._correct]
        else:
            ways = [self._correct] + [self._retype] * self._retypes + [self._write_afresh] * bool(unit.name)
        return unit, ways[tries % len(ways)](suspect, WARM if tries >= len(ways) else 0)

    async def _retype(self, suspect: Suspect, temperature: float) -> Versions:
        """One line at a time, so that a fix leaves the rest as it was, and with nothing in sight to copy."""
        unit = suspect.unit
        margin = len(indentation(unit.lines[0]))
        for index in doubtful_lines(unit, suspect.lines):
            line, retyped = unit.lines[index], ""
            for _ in range(MAX_CUTS_PER_LINE):
                if self._turn.over_budget or (cut := next_cut(line, retyped)) is None:
                    break
                opening = _opened(unit, "\n".join(part[margin:] for part in (*unit.lines[:index], line[:cut])))
                limit = min(MAX_RETYPED_TOKENS, 6 + (len(line) - cut) // 2)
                reply = await self._send(unit, _afresh(unit), opening, ("\n",), limit, temperature)
                retyped = line[:cut] + _COMMENT.sub("", reply.message.text.removeprefix(opening)).rstrip()
                for mended in mendings(line, retyped, complete=reply.finish == "complete"):
                    yield [*unit.lines[:index], mended, *unit.lines[index + 1 :]]

    def _correct(self, suspect: Suspect, temperature: float) -> Versions:
        ask = f"This code has a bug:\n{fenced(suspect.unit)}\nFix the bug."
        return self._rewrite(suspect.unit, ask, "", temperature)

    def _write_afresh(self, suspect: Suspect, temperature: float) -> Versions:
        """Shown a faulty body, a small model tends to copy it. So here it sees only the declaration."""
        return self._rewrite(suspect.unit, _afresh(suspect.unit), _stand_in_docstring(suspect.unit), temperature)

    async def _rewrite(self, unit: Unit, ask: str, docstring: str, temperature: float) -> Versions:
        head = "\n".join(textwrap.dedent(unit.text).split("\n")[: unit.head])
        limit = 300 if unit.is_new else 120 + len(unit.text) // 2
        if self._prefills:
            ends = _function_ends(unit)
            reply = await self._send(unit, ask, _opened(unit, head + docstring), ("\n```", *ends), limit, temperature)
        else:
            ends, ask = (), f"{ask} Reply with one code block" + (f" that starts:\n{head}" if head else ".")
            reply = await self._send(unit, ask, "", (), limit + 200, temperature)
        code = code_in(reply.message.text).replace(docstring.lstrip(":"), "", 1)
        if _CLOSING_BRACE in ends and reply.finish == "complete":
            code += _CLOSING_BRACE if unit.is_new else "\n" + unit.lines[-1].strip()
        if (unit.name or reply.finish == "complete") and (lines := rewrite_of(unit, code)):
            for version in (*partial_rewrites(unit, lines), lines):
                yield version

    async def _send(self, unit: Unit, ask: str, prefill: str, stops: tuple[str, ...], limit: int, heat: float) -> Reply:
        redact = self._turn.conversation.redact
        request = Request((UserMessage(redact(f"{self._brief(unit)}\n\n{ask}")),), SYSTEM, max_tokens=limit)
        request = replace(request, temperature=heat, prefill=redact(prefill), stop_sequences=stops)
        return await self._turn.send(request, quiet=True)


def _afresh(unit: Unit) -> str:
    return f"Write `{unit.name or unit.path}`."


def _opened(unit: Unit, code: str) -> str:
    return f"```{language_of(unit.path)}\n{code}".rstrip()


def _stand_in_docstring(unit: Unit) -> str:
    """Left to write one itself, a model spends more tokens on the docstring than on the code."""
    declaration = unit.lines[unit.head - 1].rstrip()
    if language_of(unit.path) != "python" or not declaration.endswith(")" if unit.is_new else ":"):
        return ""
    return f'{":" * unit.is_new}\n    """{unit.name.replace("_", " ").strip().capitalize()}."""'


def _function_ends(unit: Unit) -> tuple[str, ...]:
    if not unit.name:
        return ()
    if language_of(unit.path) == "python":
        return _AFTER_PYTHON
    return (_CLOSING_BRACE,) if unit.is_new or re.match(r"\s*}", unit.lines[-1]) else ()
