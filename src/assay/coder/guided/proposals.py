"""Ask a small model for one function at a time, in a short prompt, with the code as plain fenced text."""

import re
import textwrap
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from assay.checks.results import CheckResult
from assay.coder.guided.ranking import Ranking
from assay.coder.guided.splice import code_in, partial_rewrites, rewrite_of
from assay.coder.guided.units import Unit, language_of
from assay.core.dispatch import clip
from assay.core.messages import UserMessage
from assay.core.model import Request
from assay.core.turn import Turn

MAX_SUSPECTS = 6
MAX_TASK_CHARS = 1_500
MAX_TEST_CHARS = 700
MAX_FAILURE_CHARS = 300
MAX_RELATED_CHARS = 700
MAX_UNIT_CHARS = 6_000
SYSTEM = "You are an expert programmer."


@dataclass(frozen=True)
class Proposal:
    unit: Unit
    versions: list[list[str]]


class Proposer:
    """Each call to `propose` samples one reply. Likelier suspects get more of them, and warmer ones as they go on."""

    def __init__(
        self, turn: Turn, task: str, ranking: Ranking, results: Sequence[CheckResult], without: Collection[str]
    ):
        self._turn = turn
        self._ranking = ranking
        self._without = without
        self.suspects = [s for s in ranking.suspects if len(s.unit.text) <= MAX_UNIT_CHARS][:MAX_SUSPECTS]
        self._tries: Counter[Unit] = Counter()
        self._opening = "\n\n".join([clip(task.strip(), MAX_TASK_CHARS), *self._evidence(results)])

    async def propose(self) -> Proposal:
        unit = max(self.suspects, key=lambda s: s.score**2 / (1 + self._tries[s.unit])).unit
        tries = 0 if "variety" in self._without else self._tries[unit]
        self._tries[unit] += 1
        # Shown the faulty body, a small model tends to copy it. So every other try hides it.
        afresh = bool(unit.name) and tries % 2 == 1
        reply = await self._turn.send(self._request(unit, afresh, temperature=0.0 if tries < 2 else 0.9))
        self._turn.steps += 1
        lines = rewrite_of(unit, code_in(reply.message.text))
        return Proposal(unit, [lines, *partial_rewrites(unit, lines)] if lines else [])

    def _request(self, unit: Unit, afresh: bool, temperature: float) -> Request:
        code = textwrap.dedent(unit.text)
        head = "\n".join(code.split("\n")[: unit.head])
        name = f"`{unit.name}`" if unit.name else "this code"
        if afresh:
            ask = f"Write {name} in {unit.path} so that the test passes."
        else:
            ask = f"The bug is in {name}, in {unit.path}:\n{_fenced(unit.path, code)}\n\nWrite the corrected code."
        prompt = self._turn.conversation.redact("\n\n".join(filter(None, (self._opening, self._related(unit), ask))))
        can_prefill = self._turn.profile.prefill and "prefill" not in self._without
        return Request(
            (UserMessage(prompt if can_prefill else f"{prompt} Reply with one code block that starts:\n{head}"),),
            SYSTEM,
            max_tokens=120 + len(code) // 2,
            temperature=temperature,
            prefill=f"```{language_of(unit.path)}\n{head}".rstrip() if can_prefill else "",
            stop_sequences=("\n```",) if can_prefill else (),
        )

    def _evidence(self, results: Sequence[CheckResult]) -> list[str]:
        shown = []
        for failure in self._ranking.failures[:2]:
            message = clip(failure.message.strip(), MAX_FAILURE_CHARS)
            if test := self._ranking.test_of(failure):
                source = _fenced(test.path, clip(textwrap.dedent(test.text), MAX_TEST_CHARS))
                shown.append(f"This test fails:\n{source}\n{message}")
            else:
                shown.append(f"Error in {failure.path or failure.id}:\n{message}")
        return (
            shown or [f"`{r.command}` fails:\n{clip(r.digest, 2 * MAX_FAILURE_CHARS)}" for r in results if not r.ok][:1]
        )

    def _related(self, unit: Unit) -> str:
        """What the unit uses, and how its object is set up, as far as there is room."""
        setup = [u for u in self._ranking.units if unit.owner and u.path == unit.path and unit.owner in u.defines]
        pieces, room = [], MAX_RELATED_CHARS
        for other in dict.fromkeys([*setup, *self._ranking.graph.used_by(unit)]):
            text = textwrap.dedent(other.text) if other.name else _definitions(other, unit)
            text = text if len(text) <= room else textwrap.dedent("\n".join(other.lines[: other.head]))
            if other != unit and text and len(text) <= room:
                pieces.append(text)
                room -= len(text)
        return "Code that is already correct:\n" + _fenced(unit.path, "\n\n".join(pieces)) if pieces else ""


def _definitions(loose: Unit, user: Unit) -> str:
    """The statements of loose code that define a name that `user` mentions."""
    statements = re.split(r"\n(?=[^\s)}\]])", loose.text)
    wanted = loose.defines & user.identifiers
    return "\n".join(s.rstrip() for s in statements if wanted & set(re.findall(r"\w+", s)[:3]))


def _fenced(path: str, code: str) -> str:
    return f"```{language_of(path)}\n{code}\n```"
