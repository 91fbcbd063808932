"""Change code with a small model: rank the suspects, sample a rewrite, let the checks judge it, and go on."""

from collections.abc import Collection

from assay.coder.guided.acting import use_tool
from assay.coder.guided.briefing import briefing
from assay.coder.guided.proposals import Proposer, Versions
from assay.coder.guided.ranking import Ranking
from assay.coder.guided.sources import Sources
from assay.coder.guided.splice import fingerprint, replaced
from assay.coder.guided.units import Unit
from assay.coder.search import Search
from assay.core.events import Notice
from assay.core.threads import in_thread
from assay.core.turn import Turn
from assay.workspace.files import Files

DEFAULT_ATTEMPTS = 30
MAX_TASK_CHARS = 3_000


class Repair:
    def __init__(
        self, turn: Turn, task: str, instructions: str, search: Search, files: Files, without: Collection[str]
    ) -> None:
        self._turn = turn
        self._task = task
        self._instructions = instructions
        self._search = search
        self._files = files
        self._without = without
        self._tried: set[tuple[str, str, str | None]] = set()
        self._changed: list[str] = []

    async def run(self, attempts: int) -> bool:
        """False if nothing points at any code, in which case nothing was done."""
        turn, search = self._turn, self._search
        proposer = await self._survey()
        if not proposer.suspects:
            return False
        try:
            while not (search.solved or turn.stop) and search.attempts < attempts and proposer.suspects:
                if turn.over_budget or turn.steps >= turn.max_steps:
                    turn.stop = "budget" if turn.over_budget else "max_steps"
                    break
                search.attempts += 1
                improved = await self._apply(*proposer.propose())
                if not search.solved and (self._take_steering() or improved):
                    proposer = await self._survey()
        finally:
            await search.go_to(search.best)
            changed = f"Changed {', '.join(dict.fromkeys(self._changed))}." if self._changed else ""
            turn.text = changed if search.solved else f"{changed} No attempt passed the checks.".strip()
        return True

    def _take_steering(self) -> bool:
        conversation, before = self._turn.conversation, self._task
        while conversation.inbox:
            conversation.add(conversation.inbox.pop(0))
            self._task += f"\n{conversation.messages[-1].text}"
        return self._task != before

    async def _survey(self) -> Proposer:
        results = self._search.best.results
        self._sources = await in_thread(Sources, self._files)
        ranking = await in_thread(Ranking, self._sources, self._task, results, informed="ranking" not in self._without)
        task = f"{self._instructions}\n\n{self._task[:MAX_TASK_CHARS]}"
        return Proposer(
            self._turn, ranking.suspects, lambda unit: briefing(task, unit, ranking, results), self._without
        )

    async def _apply(self, unit: Unit, versions: Versions) -> bool:
        """Try each version that is new. True once one is kept."""
        search = self._search
        source = self._sources.texts.get(unit.path, "")
        self._tried |= {(search.best.tree, unit.path, mark) for mark in (None, fingerprint(unit.path, source))}
        where = f"{unit.name} in {unit.path}" if unit.name else unit.path
        any_new = False
        async for lines in versions:
            text = replaced(source, unit, lines)
            if (key := (search.best.tree, unit.path, fingerprint(unit.path, text))) in self._tried:
                continue
            self._tried.add(key)
            any_new = True
            is_unique = source.count(unit.text) == 1 and not unit.is_new
            old, new = (unit.text, "\n".join(lines)) if is_unique else (source, text)
            result = await use_tool(self._turn, "edit_file", path=unit.path, old_string=old, new_string=new)
            if result.is_error:  # It was refused, and another sample would be too.
                self._turn.stop = "gave_up"
                return False
            before = search.best
            await search.weigh()
            if search.best is not before and not search.solved and "progress" in self._without:
                search.best = before
                await search.go_to(before)
            if search.best is not before:
                self._changed.append(where)
                return True
            self._turn.emit(Notice("That did not help, and was rolled back."))
        if not any_new:
            self._turn.emit(Notice(f"Attempt {search.attempts} brought nothing new for {where}."))
        return False
