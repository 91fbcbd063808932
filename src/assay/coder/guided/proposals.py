"""Ask a small model for one function or one line at a time, with the code as plain text and the reply started."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from assay.coder.guided.briefing import fenced
from assay.coder.guided.ranking import Suspect
from assay.coder.guided.splice import code_in, partial_rewrites, rewrite_of, with_line_changed
from assay.coder.guided.units import Unit, language_of
from assay.core.messages import UserMessage
from assay.core.model import Reply, Request
from assay.core.turn import Turn

MAX_SUSPECTS = 6
MAX_UNIT_CHARS = 6_000
MAX_LINE_TOKENS = 60
WARM = 0.9
SYSTEM = "You are an expert programmer."

# Where a function has ended and a model would go on with examples.
_AFTER_PYTHON = ("\ndef ", "\nclass ", "\n#", "\nprint", "\nassert", "\nif ", "\n\n\n")
_CLOSING_BRACE = "\n}"


@dataclass(frozen=True)
class Proposal:
    """New lines for a unit, the smallest change first."""

    unit: Unit
    versions: list[list[str]]


class Proposer:
    """Each `propose` is one attempt. Likelier suspects get more of them, asked in turn in different ways."""

    def __init__(self, turn: Turn, suspects: Sequence[Suspect], brief: Callable[[Unit], str], without: Collection[str]):
        self._turn = turn
        self._brief = brief
        self._varies = "variety" not in without
        self._prefills = turn.profile.prefill and "prefill" not in without
        self._tries: Counter[Unit] = Counter()
        self.suspects = [suspect for suspect in suspects if len(suspect.unit.text) <= MAX_UNIT_CHARS][:MAX_SUSPECTS]

    async def propose(self) -> Proposal:
        unit = max(self.suspects, key=lambda s: s.score**3 / (1 + self._tries[s.unit])).unit
        tries = self._tries[unit] if self._varies else 0
        self._tries[unit] += 1
        if unit.is_new:
            ways = [self._write_afresh]
        elif not self._varies:
            ways = [self._correct]
        else:
            ways = [self._change_a_line] * self._prefills + [self._correct] + [self._write_afresh] * bool(unit.name)
        lines = await ways[tries % len(ways)](unit, WARM if tries >= len(ways) else 0)
        self._turn.steps += 1
        return Proposal(unit, [*partial_rewrites(unit, lines), lines] if lines else [])

    async def _change_a_line(self, unit: Unit, temperature: float) -> list[str] | None:
        """The cheapest way, and one that leaves the model no room to copy the function unchanged."""
        ask, stops = _shown_as_faulty(unit), ("`", "\n")
        opening = "The bug is in the line `"
        named = (await self._send(unit, ask, opening, stops, MAX_LINE_TOKENS, temperature)).message.text
        wrong = named.removeprefix(opening)
        if not with_line_changed(unit, wrong, wrong):
            return None
        opening = f"{named}`. It should be `"
        mended = (await self._send(unit, ask, opening, stops, MAX_LINE_TOKENS, temperature)).message.text
        return with_line_changed(unit, wrong, mended.removeprefix(opening))

    async def _correct(self, unit: Unit, temperature: float) -> list[str] | None:
        return await self._rewrite(unit, _shown_as_faulty(unit), temperature)

    async def _write_afresh(self, unit: Unit, temperature: float) -> list[str] | None:
        """Shown a faulty body, a small model tends to copy it. So here it sees only the declaration."""
        return await self._rewrite(unit, f"Write `{unit.name}`.", temperature)

    async def _rewrite(self, unit: Unit, ask: str, temperature: float) -> list[str] | None:
        head = "\n".join(textwrap.dedent(unit.text).split("\n")[: unit.head])
        limit = 300 if unit.is_new else 60 + len(unit.text) // 2
        if self._prefills:
            ends = _function_ends(unit)
            prefill = f"```{language_of(unit.path)}\n{head}".rstrip()
            reply = await self._send(unit, ask, prefill, ("\n```", *ends), limit, temperature)
        else:
            ends, ask = (), f"{ask} Reply with one code block" + (f" that starts:\n{head}" if head else ".")
            reply = await self._send(unit, ask, "", (), limit + 200, temperature)
        code = code_in(reply.message.text)
        if _CLOSING_BRACE in ends and reply.finish == "complete":
            code += _CLOSING_BRACE if unit.is_new else "\n" + unit.lines[-1].strip()
        return rewrite_of(unit, code) if unit.name or reply.finish == "complete" else None

    async def _send(self, unit: Unit, ask: str, prefill: str, stops: tuple[str, ...], limit: int, heat: float) -> Reply:
        redact = self._turn.conversation.redact
        prompt = (UserMessage(redact(f"{self._brief(unit)}\n\n{ask}")),)
        return await self._turn.send(
            Request(prompt, SYSTEM, max_tokens=limit, temperature=heat, prefill=redact(prefill), stop_sequences=stops)
        )


def _shown_as_faulty(unit: Unit) -> str:
    return f"This code has a bug:\n{fenced(unit)}\nFix the bug."


def _function_ends(unit: Unit) -> tuple[str, ...]:
    if not unit.name:
        return ()
    if language_of(unit.path) == "python":
        return _AFTER_PYTHON
    return (_CLOSING_BRACE,) if unit.is_new or re.match(r"\s*}", unit.lines[-1]) else ()
