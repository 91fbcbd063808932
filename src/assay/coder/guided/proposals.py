"""Ask a small model for one function at a time, in a short prompt, with the code as plain fenced text.

On a laptop every prompt token costs time, so what several requests share comes first, where the server caches it.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from assay.checks.results import CheckResult
from assay.coder.guided.ranking import Ranking
from assay.coder.guided.splice import code_in, partial_rewrites, rewrite_of
from assay.coder.guided.units import Unit, language_of
from assay.core.dispatch import clip
from assay.core.messages import UserMessage
from assay.core.model import Request
from assay.core.turn import Turn

MAX_SUSPECTS = 6
MAX_TEST_CHARS = 600
MAX_FAILURE_CHARS = 240
MAX_RELATED_CHARS = 400
MAX_UNIT_CHARS = 6_000
SYSTEM = "You are an expert programmer."

# Where a function has ended and a model would go on with examples.
_AFTER_PYTHON = ("\ndef ", "\nclass ", "\n#", "\nprint", "\nassert", "\nif ", "\n\n\n")
_CLOSING_BRACE = "\n}"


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
        self._task = task.strip()
        self._ranking = ranking
        self._results = results
        self._without = without
        self._tries: Counter[Unit] = Counter()
        self.suspects = [s for s in ranking.suspects if len(s.unit.text) <= MAX_UNIT_CHARS][:MAX_SUSPECTS]

    async def propose(self) -> Proposal:
        unit = max(self.suspects, key=lambda s: s.score**2 / (1 + self._tries[s.unit])).unit
        tries = 0 if "variety" in self._without else self._tries[unit]
        self._tries[unit] += 1
        # Shown the faulty body, a small model tends to copy it. So every other try hides it.
        afresh = unit.is_new or (bool(unit.name) and tries % 2 == 1)
        request = self._request(unit, afresh, temperature=0.0 if tries < 2 - unit.is_new else 0.9)
        reply = await self._turn.send(request)
        self._turn.steps += 1
        code = code_in(reply.message.text)
        if _CLOSING_BRACE in request.stop_sequences and reply.finish == "complete":
            code += "\n" + unit.lines[-1].strip() if not unit.is_new else _CLOSING_BRACE
        lines = rewrite_of(unit, code) if unit.name or reply.finish == "complete" else None
        return Proposal(unit, [lines, *partial_rewrites(unit, lines)] if lines else [])

    def _request(self, unit: Unit, afresh: bool, temperature: float) -> Request:
        code = textwrap.dedent(unit.text)
        head = "\n".join(code.split("\n")[: unit.head])
        if afresh:
            ask = f"Write `{unit.name}`."
        else:
            ask = f"This code has a bug:\n{_fenced(unit.path, code)}\nFix the bug."
        parts = (self._task, self._evidence(unit), self._related(unit), ask)
        prompt = self._turn.conversation.redact("\n\n".join(filter(None, parts)))
        request = Request((UserMessage(prompt),), SYSTEM, temperature=temperature)
        limit = 300 if unit.is_new else 60 + len(code) // 2
        if not self._turn.profile.prefill or "prefill" in self._without:
            prompt += " Reply with one code block" + (f" that starts:\n{head}" if head else ".")
            return replace(request, messages=(UserMessage(prompt),), max_tokens=limit + 200)
        prefill = f"```{language_of(unit.path)}\n{head}".rstrip()
        stops = ("\n```", *_function_ends(unit))
        return replace(request, max_tokens=limit, prefill=prefill, stop_sequences=stops)

    def _evidence(self, unit: Unit) -> str:
        failure, test = self._ranking.evidence_for(unit)
        source = _fenced(test.path, clip(textwrap.dedent(test.text), MAX_TEST_CHARS)) if test else ""
        if unit.is_new:
            return source and f"It must pass this test:\n{source}"
        if failure:
            message = "\n".join(
                line for line in failure.message.splitlines() if not test or line.strip() not in test.text
            )
            heading = f"This test fails:\n{source}" if test else "Error:"
            return f"{heading}\n{clip(message, MAX_FAILURE_CHARS)}"
        return next((clip(result.digest, 2 * MAX_FAILURE_CHARS) for result in self._results if not result.ok), "")

    def _related(self, unit: Unit) -> str:
        """What the unit uses and how its object is set up, or for a new one its neighbours, as far as there is room."""
        in_file = [other for other in self._ranking.units if other.path == unit.path]
        setup = [other for other in in_file if unit.owner and unit.owner in other.defines]
        used = [other for other in in_file if other.name] if unit.is_new else self._ranking.graph.used_by(unit)
        pieces, room = [], MAX_RELATED_CHARS
        for other in dict.fromkeys([*setup, *used]):
            text = textwrap.dedent(other.text) if other.name else _definitions(other, unit)
            if other.name and len(text) > room:
                text = textwrap.dedent("\n".join(other.lines[: other.head]))
            if other != unit and text and len(text) <= room:
                pieces.append(text)
                room -= len(text)
        return "Other code:\n" + _fenced(unit.path, "\n\n".join(pieces)) if pieces else ""


def _function_ends(unit: Unit) -> tuple[str, ...]:
    if not unit.name:
        return ()
    if language_of(unit.path) == "python":
        return _AFTER_PYTHON
    return (_CLOSING_BRACE,) if unit.is_new or unit.lines[-1].strip().startswith("}") else ()


def _definitions(loose: Unit, user: Unit) -> str:
    """The statements of loose code that define a name that `user` mentions."""
    wanted = loose.defines & user.identifiers
    statements = re.split(r"\n(?=[^\s)}\]])", loose.text)
    return "\n".join(s.rstrip() for s in statements if wanted & set(re.findall(r"\w+", s)[:3]) and "import " not in s)


def _fenced(path: str, code: str) -> str:
    return f"```{language_of(path)}\n{code}\n```"
