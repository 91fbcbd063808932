"""Answer a question with a small model: Assay does the looking, and the model reads only what matters."""

import re
from dataclasses import replace

from assay.coder.guided.acting import use_tool
from assay.coder.guided.sources import Sources, is_test
from assay.coder.guided.units import definitions_for
from assay.coder.guided.words import relevance
from assay.core.dispatch import clip
from assay.core.messages import UserMessage
from assay.core.model import Request
from assay.core.turn import Turn

MAX_EVIDENCE_CHARS = 1_200
MAX_PASSAGES = 3
MAX_ANSWER_TOKENS = 300
SYSTEM = "Answer briefly, from the files shown."

_ABOUT_LAYOUT = re.compile(
    r"\b(files|folders|directories|modules|layout|structure|contents?|what(?: is|'s) in)\b", re.I
)


async def answer(turn: Turn, question: str, sources: Sources, instructions: str) -> bool:
    """False if no part of the project matches the question, in which case nothing was done."""
    evidence = await _look(turn, question, sources)
    if not evidence:
        return False
    request = Request((UserMessage("\n\n".join([*evidence, question])),), f"{SYSTEM}\n{instructions}".strip())
    reply = await turn.send(replace(request, max_tokens=MAX_ANSWER_TOKENS, temperature=0))
    turn.steps += 1
    turn.text = reply.message.text.strip()
    return True


async def _look(turn: Turn, question: str, sources: Sources) -> list[str]:
    named = sources.named_in(question)
    files = [path for path in named if path in sources.texts]
    folders = [path for path in named if path in sources.folders]
    if folders and not files and _ABOUT_LAYOUT.search(question):
        listings = [(folder, await use_tool(turn, "list_files", path=folder)) for folder in folders[:MAX_PASSAGES]]
        return [f"Files in {folder}:\n{clip(found.text, MAX_EVIDENCE_CHARS)}" for folder, found in listings]
    seen: dict[str, list[str]] = {}
    for path, start, count in _passages(question, sources, files):
        found = await use_tool(turn, "read_file", path=path, offset=start + 1, limit=count)
        if not found.is_error:
            seen.setdefault(path, []).extend(re.findall(r"^\d+\t(.*)$", found.text, re.M) or [found.text])
    texts = {path: clip("\n".join(lines), 2 * MAX_EVIDENCE_CHARS) for path, lines in seen.items()}
    return [f"File {path}:\n```\n{text}\n```" for path, text in texts.items()]


def _passages(question: str, sources: Sources, files: list[str]) -> list[tuple[str, int, int]]:
    """The likeliest passages that fit the budget, as (path, first line, number of lines)."""
    if files and sum(len(sources.texts[path]) for path in files) <= MAX_EVIDENCE_CHARS:
        return [(path, 0, sources.texts[path].count("\n") + 1) for path in files]
    units = [unit for unit in sources.units(question, files) if not files or unit.path in files]
    scores = relevance(question, [f"{unit.path} {unit.owner} {unit.name} {unit.name} {unit.text}" for unit in units])
    scores = [score * (0.5 if is_test(unit.path) else 1) for score, unit in zip(scores, units, strict=True)]
    ranked = sorted(zip(scores, units, strict=True), key=lambda pair: -pair[0])[:MAX_PASSAGES]
    chosen = [unit for score, unit in ranked if score > 0.8 * ranked[0][0] or (files and unit is ranked[0][1])]
    passages: list[tuple[str, int, int]] = []
    room = MAX_EVIDENCE_CHARS
    for unit in chosen:
        if not passages or len(unit.text) <= room:
            # An answer is often the value of a constant that the passage only names.
            constants = [c for other in units if other.path == unit.path for c in definitions_for(unit, other)]
            passages += [(part.path, part.start, len(part.lines)) for part in (*constants[:MAX_PASSAGES], unit)]
            room -= len(unit.text)
    return list(dict.fromkeys(passages))
