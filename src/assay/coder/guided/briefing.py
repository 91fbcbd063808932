"""What a small model is told about one suspect: the task, one failure and the code around it, in few tokens."""

import re
import textwrap
from collections.abc import Sequence

from assay.checks.results import CheckResult
from assay.coder.guided.ranking import Ranking
from assay.coder.guided.units import Unit, definitions_for, language_of
from assay.core.dispatch import clip

MAX_TEST_CHARS = 600
MAX_MESSAGE_CHARS = 200
MAX_RELATED_CHARS = 300

# Object addresses and the markers under a diff.
_NOISE = re.compile(r" at 0x|^\s*[?^]")


def briefing(task: str, unit: Unit, ranking: Ranking, results: Sequence[CheckResult]) -> str:
    """What several suspects share comes first, where the server has it cached."""
    return "\n\n".join(filter(None, (task.strip(), _evidence(unit, ranking, results), _related(unit, ranking))))


def fenced(unit: Unit, limit: int | None = None) -> str:
    code = textwrap.dedent(unit.text)
    return f"```{language_of(unit.path)}\n{clip(code, limit) if limit else code}\n```"


def _evidence(unit: Unit, ranking: Ranking, results: Sequence[CheckResult]) -> str:
    failure, test = ranking.evidence_for(unit)
    if unit.is_new:
        return f"It must pass this test:\n{fenced(test, MAX_TEST_CHARS)}" if test else ""
    if failure is None:
        return next((clip(result.digest, MAX_TEST_CHARS) for result in results if not result.ok), "")
    lines = [line.strip() for line in failure.message.splitlines()]
    lines = lines[:1] + [line for line in lines[1:] if not _NOISE.search(line) and not (test and line in test.text)]
    # A comparison that shows both sides needs no diff after it.
    message = "\n".join(lines[:1] if lines and " == " in lines[0] else lines[:4])[:MAX_MESSAGE_CHARS]
    return f"This test fails:\n{fenced(test, MAX_TEST_CHARS)}\n{message}" if test else f"Error:\n{message}"


def _related(unit: Unit, ranking: Ranking) -> str:
    """How the unit's object is set up and what it uses, or for a new one its neighbours, as far as there is room."""
    in_file = [other for other in ranking.units if other.path == unit.path]
    setup = [other for other in in_file if other.name and unit.owner in other.defines]
    used = [other for other, odds in ranking.graph.used_by(unit).items() if odds == 1]
    constants = [definition for other in used for definition in definitions_for(unit, other)]
    helpers = [other for other in (in_file if unit.is_new else used) if other.name and other.owner in ("", unit.owner)]
    pieces, room = [], MAX_RELATED_CHARS
    for other in dict.fromkeys([*constants, *setup, *helpers]):
        if other != unit and len(other.text) <= room:
            pieces.append(textwrap.dedent(other.text))
            room -= len(other.text)
    return f"Other code:\n```{language_of(unit.path)}\n" + "\n".join(pieces) + "\n```" if pieces else ""
