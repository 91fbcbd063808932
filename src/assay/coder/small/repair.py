"""Change code with a small model: rank the suspects, try candidates, and keep one that has earned its place."""

import time
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial

from assay.coder.search.search import Search
from assay.coder.small.asking import Asking, TurnStoppedError
from assay.coder.small.behaviour import compare
from assay.coder.small.briefing import Briefing
from assay.coder.small.choosing import Candidate, choose, disagreement, suggestions
from assay.coder.small.excerpts import Excerpt
from assay.coder.small.guesses import Guesses
from assay.coder.small.imports import with_imports
from assay.coder.small.intent import Task
from assay.coder.small.observation import Observation
from assay.coder.small.patterns.function import Clues
from assay.coder.small.ranking import Ranking, Suspect
from assay.coder.small.schedule import Proposal, Schedule
from assay.coder.small.sources import Sources
from assay.coder.small.splice import deletions, fingerprint, replaced, smallest_edit
from assay.coder.small.trials import Trials
from assay.coder.small.units import Unit, Version
from assay.core.events import Notice
from assay.core.loop import Strategy, use_tool
from assay.core.messages import UserMessage
from assay.core.threads import in_thread
from assay.core.turn import Turn
from assay.toolchains.check import Check
from assay.wording import listed
from assay.workspace.files.editing import is_placeholder
from assay.workspace.files.files import Files

# Edits to one file that may be refused in a row before the search takes it that the file must not change.
MAX_REFUSALS = 3


@dataclass(frozen=True)
class Rules:
    attempts: int
    without: frozenset[str]
    asks_first: bool
    # The project's own test suites, where the user named other checks. A candidate must not break them.
    other_suites: Sequence[Check] = ()


class Repair(Strategy):
    """Each step is one attempt. Between steps, the project holds the best tree so far."""

    def __init__(self, turn: Turn, task: Task, search: Search, trials: Trials, files: Files, rules: Rules) -> None:
        self._turn = turn
        self._task = task
        self._search = search
        self._files = files
        self._rules = rules
        self._trials = trials
        # Nobody wants to approve a dozen guesses.
        without = rules.without | {"slips"} if rules.asks_first else rules.without
        self._schedule = Schedule(self._trials.seconds, without)
        self._is_aimed = False
        # On the best tree: every candidate that was tried, and those that pass but have not been confirmed.
        self._tried: dict[Hashable, Candidate] = {}
        self._passing: list[Candidate] = []
        self._refusals: Counter[str] = Counter()
        self._examples: list[tuple[str, str]] = []
        self._kept: list[str] = []

    async def has_suspects(self) -> bool:
        if not self._is_aimed:
            await self._aim()
        return self._schedule.has_suspects

    def steer(self, message: UserMessage) -> None:
        self._task = replace(self._task, text=f"{self._task.text}\n{message.text}")
        self._is_aimed = False

    async def step(self, turn: Turn) -> bool:
        search = self._search
        if not await self.has_suspects():
            return True
        search.attempts += 1
        turn.steps += 1
        proposal, started = self._schedule.next(), time.monotonic()
        try:
            with suppress(TurnStoppedError):
                await self._attempt(proposal)
        finally:
            await search.go_to(search.best)
            ending = [] if search.solved else [suggestions(self._passing) or "No attempt passed the checks."]
            turn.text = "\n".join([*self._kept, *ending])
        self._schedule.record(proposal, time.monotonic() - started)
        return search.solved or search.attempts >= self._rules.attempts

    async def _aim(self) -> None:
        search, rules = self._search, self._rules
        is_informed = "ranking" not in rules.without
        suspicion = await self._trials.suspicion() if is_informed else {}
        self._sources = await in_thread(Sources, self._files)
        results = search.best.results
        self._ranking = await in_thread(Ranking, self._sources, self._task, results, suspicion, informed=is_informed)
        suspects = [s for s in self._ranking.suspects if self._refusals[s.unit.path] < MAX_REFUSALS]
        briefing = Briefing(self._task, self._ranking, results, self._examples)
        prefills = self._turn.profile.prefill and "prefill" not in rules.without
        self._asking = Asking(self._turn, briefing, self._observe, prefills)
        guessing = partial(Guesses, clues=Clues.of(self._ranking.failures, self._sources.texts), sieve=self._sieve)
        self._schedule.aim(suspects, self._asking, guessing, self._task.intent, search.is_steered)
        self._is_aimed = True
        if suspects:
            names = [suspect.unit.title for suspect in suspects[:3]]
            self._turn.emit(Notice(f"Likeliest to need the change: {', '.join(dict.fromkeys(names))}."))

    async def _observe(self, unit: Unit) -> Observation:
        if self._task.intent == "update":  # What matters there is the new interface, which the prompt shows.
            return Observation()
        return await self._trials.observe(unit, self._sources.texts.get(unit.path, ""))

    async def _sieve(self, unit: Unit, versions: Sequence[Sequence[str]]) -> list[bool]:
        await self._search.go_to(self._search.best)
        return await self._trials.sieve(unit, self._sources.texts[unit.path], versions)

    async def _attempt(self, proposal: Proposal) -> None:
        """Try the proposal's candidates until one is kept."""
        tried_before = len(self._tried)
        async for versions in proposal.batches:
            candidates = [found for version in versions if (found := self._candidate(version, proposal.is_models))]
            if self._search.is_steered:
                if await self._try_rivals(candidates):
                    return
            # With no failing test to go by, a part of a reply is no better than the whole.
            elif candidates and await self._keep(candidates[-1], ""):
                return
        if len(self._tried) == tried_before:
            self._turn.emit(Notice(f"Attempt {self._search.attempts} brought nothing new."))

    def _candidate(self, version: Version, is_models: bool) -> Candidate | None:
        """None for a version that is not worth a check."""
        unit = version[0]
        lines = [line if line in unit.lines else line.rstrip() for line in version[1]]
        source = self._sources.texts.get(unit.path, "")
        abbreviates = any(is_placeholder(line.strip()) for line in lines if line not in unit.lines)
        if abbreviates or tuple(lines) == unit.lines or self._ranking.is_bypass(unit, lines):
            return None
        text = with_imports(unit.path, source, replaced(source, unit, lines), self._ranking.units)
        if text is None or (key := fingerprint(unit.path, text)) == fingerprint(unit.path, source):
            return None
        if earlier := self._tried.get((unit.path, key)):
            if is_models and not earlier.is_models and earlier.standing:  # The model has hit on a guess by itself.
                earlier.is_models = True
                return earlier
            return None
        self._tried[unit.path, key] = candidate = Candidate(unit, lines, text, is_models)
        return candidate

    async def _try_rivals(self, candidates: list[Candidate]) -> bool:
        """Check the candidates, and keep the best that earns its place. True if one was kept."""
        search = self._search
        passing: list[Candidate] = []
        helping: list[Candidate] = []
        for candidate in candidates:
            if passing and self._rules.asks_first:
                break
            if candidate.standing is None and await self._write(candidate):
                candidate.standing = await self._trials.check()
            if candidate.standing and candidate.standing.passes:
                passing.append(candidate)
            elif candidate.standing and candidate.standing.beats(search.best):
                helping.append(candidate)
        if passing:
            return await self._keep_confirmed(passing)
        # A guess that mends one test of several is more often luck than progress.
        helping = [candidate for candidate in helping if candidate.is_written_by_model]
        if helping and "progress" not in self._rules.without:
            return await self._keep(max(helping, key=lambda c: c.standing.score if c.standing else ()), "")
        return False

    async def _keep_confirmed(self, found: list[Candidate]) -> bool:
        self._passing += [candidate for candidate in found if candidate not in self._passing]
        for unit in dict.fromkeys(candidate.unit for candidate in found):
            await self._compare([candidate for candidate in self._passing if candidate.unit == unit])
        for candidate in [candidate for candidate in self._passing if candidate.behaviour.breaks_doctest]:
            self._reject(candidate, f"it breaks a doctest of {candidate.unit.name}")
        while choice := await choose(self._passing, self._model_agrees):
            # The whole suite can be slow, so only the chosen candidate goes through it.
            if broken := await self._broken_elsewhere(choice.candidate):
                self._reject(choice.candidate, f"it breaks {listed(broken)}")
                continue
            note = "\n".join(filter(None, (choice.reason, disagreement(choice.candidate, self._passing))))
            if await self._keep(choice.candidate, note):
                return True
            self._reject(choice.candidate, "its verdict is not a pass, as when it singles out a test's input")
        return False

    async def _compare(self, rivals: list[Candidate]) -> None:
        if not self._trials.is_confined:
            return
        unit, trials = rivals[0].unit, self._trials
        old = self._sources.texts.get(unit.path, "")
        deleted = deletions(old, unit, [rival.lines for rival in rivals if not rival.is_written_by_model])
        texts = [*(rival.text for rival in rivals), *deleted]
        behaviours = await compare(unit, old, texts, trials.temp, trials.run_with)
        for rival, behaviour in zip(rivals, behaviours, strict=False):
            rival.behaviour = behaviour
            rival.acts_as_deletion = not all(behaviour.disagreement(other) for other in behaviours[len(rivals) :])

    async def _broken_elsewhere(self, candidate: Candidate) -> list[str]:
        if not (self._rules.other_suites and await self._write(candidate)):
            return []
        return await self._trials.newly_failing(self._rules.other_suites)

    async def _model_agrees(self, guess: Candidate) -> bool:
        unit = guess.unit
        if len(guess.lines) != len(unit.lines):
            return False
        index = next(i for i, (old, new) in enumerate(zip(unit.lines, guess.lines, strict=True)) if old != new)
        around = Suspect(unit, 1, tuple(float(i == index) for i in range(len(unit.lines))))
        return await self._asking.agrees_with(Excerpt(around), unit.lines[index], guess.lines[index])

    def _reject(self, candidate: Candidate, why: str) -> None:
        self._passing.remove(candidate)
        candidate.standing = None
        self._turn.emit(Notice(f"A change to {candidate.place} passes the checks, but {why}."))

    async def _keep(self, candidate: Candidate, note: str) -> bool:
        """Put a candidate in place for the verdict. True if it stays."""
        search, before, unit = self._search, self._search.best, candidate.unit
        if await self._write(candidate):
            # A candidate that has been through the checks is known to finish, and the verdict may need longer.
            with nullcontext() if candidate.standing else search.impatient():
                await search.weigh()
        if search.best is before:
            return False
        self._kept.append(f"Changed {candidate.place}. {note}".strip())
        if len(candidate.lines) == len(unit.lines):
            self._examples += [(old, new) for old, new in zip(unit.lines, candidate.lines, strict=True) if old != new]
        self._tried, self._passing, self._is_aimed = {}, [], False
        return True

    async def _write(self, candidate: Candidate) -> bool:
        """Make the project the best tree with this candidate, through the same tool and approval as a model's edit."""
        search, turn, path = self._search, self._turn, candidate.unit.path
        if turn.stop:
            raise TurnStoppedError
        if candidate.standing and await search.is_at(candidate.standing):
            return True
        await search.go_to(search.best)
        old, new = smallest_edit(self._sources.texts.get(path, ""), candidate.text)
        if not (await use_tool(turn, "edit_file", path=path, old_string=old, new_string=new)).is_error:
            self._refusals[path] = 0
            return True
        self._refusals[path] += 1
        if self._rules.asks_first:  # The user said no, or nobody can be asked.
            turn.stop = turn.stop or "gave_up"
        elif self._refusals[path] < MAX_REFUSALS:
            return False
        self._is_aimed = False
        raise TurnStoppedError
