"""Decide what each attempt tries: guesses or the model, and for the model, which suspect and in which way."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from dataclasses import dataclass

from assay.coder.small.asking import Asking, Way
from assay.coder.small.excerpts import Excerpt
from assay.coder.small.guesses import GUESSES_PER_ATTEMPT, Guesses
from assay.coder.small.intent import Intent
from assay.coder.small.ranking import Suspect
from assay.coder.small.units import Version

MAX_SUSPECTS = 6
# Below this lies code that no failing test ran.
MIN_SHARE_OF_BEST = 0.15
MAX_EXCERPT_CHARS = 3_000
# Such a function costs no more to rewrite than a few of its lines cost to correct.
SHORT_BODY_LINES = 5
# What an attempt by the model is taken to cost until one has been timed: about right for a laptop's CPU.
UNTIMED_MODEL_SECONDS = 20.0

Guessing = Callable[[Sequence[Suspect]], Guesses]


@dataclass(frozen=True)
class Proposal:
    """Each batch holds rival versions. The model is asked only as far as the batches are read."""

    batches: AsyncIterator[list[Version]]
    is_models: bool


@dataclass
class Cost:
    """The time that one source of candidates has taken on this machine."""

    expected: float
    spent: float = 0
    attempts: int = 0

    def record(self, seconds: float) -> None:
        self.spent += seconds
        self.attempts += 1
        self.expected = self.spent / self.attempts

    @property
    def after_next(self) -> float:
        return self.spent + self.expected


class Schedule:
    """Guesses and the model share the time: the one that will have used less of it, after its attempt, goes next."""

    def __init__(self, check_seconds: float, without: Collection[str]) -> None:
        self._without = without
        self._guessing = Cost(GUESSES_PER_ATTEMPT * check_seconds)
        self._asking = Cost(UNTIMED_MODEL_SECONDS)
        self._excerpts: list[Excerpt] = []

    def aim(
        self, suspects: Sequence[Suspect], asking: Asking, guessing: Guessing, intent: Intent, is_steered: bool
    ) -> None:
        """Start again on new suspects. Only a search that failing tests steer can tell what a small edit is worth."""
        suspects = [s for s in suspects[:MAX_SUSPECTS] if s.score >= MIN_SHARE_OF_BEST * suspects[0].score]
        excerpts = map(Excerpt, suspects)
        self._excerpts = [excerpt for excerpt in excerpts if len(excerpt.unit.text) <= MAX_EXCERPT_CHARS]
        self._ask, self._intent, self._is_steered = asking, intent, is_steered
        self._tries: Counter[Excerpt] = Counter()
        is_adding = any(suspect.unit.is_new for suspect in suspects[:1])
        may_guess = is_steered and not is_adding and "slips" not in self._without
        self._guesses = guessing(suspects if may_guess else [])

    @property
    def has_suspects(self) -> bool:
        return bool(self._excerpts)

    def next(self) -> Proposal:
        # Code that must follow a change is seldom one operator away, so there the model has the first word.
        model_first = self._intent == "update" and not self._asking.attempts
        if self._guesses and not model_first and self._guessing.after_next <= self._asking.after_next:
            return Proposal(_next_of(self._guesses), is_models=False)
        excerpt = max(self._excerpts, key=lambda e: e.suspect.score**3 / (1 + self._tries[e]))
        ways = self._ways(excerpt)
        rounds, position = divmod(self._tries[excerpt], len(ways))
        self._tries[excerpt] += 1
        if "variety" in self._without:
            rounds = position = 0
        return Proposal(_restored(excerpt, ways[position], rounds), is_models=True)

    def record(self, proposal: Proposal, seconds: float) -> None:
        if proposal.is_models:
            # A model that answers at once would otherwise use up every attempt before a guess is due.
            self._asking.record(max(seconds, self._guessing.expected / 4))
        else:
            self._guessing.record(seconds)

    def _ways(self, excerpt: Excerpt) -> list[Way]:
        """Ways that share a prompt are neighbours, so that the server reads it once."""
        ask, unit = self._ask, excerpt.unit
        ways: list[tuple[Way, str]]
        if unit.is_new:
            ways = [(ask.write_afresh, ""), (ask.write_alone, "")]
        elif not self._is_steered:
            ways = [(ask.correct, ""), (ask.write_afresh, "")]
        elif self._intent == "update":
            ways = [(ask.patch_line, "patching"), (ask.patch_in_function, "patching"), (ask.correct, "")]
            ways += [(ask.write_afresh, ""), (ask.retype, "retyping")]
        else:
            ways = [(ask.correct_line, "patching"), (ask.add_case, "patching")]
            is_short = len(unit.lines) - unit.head <= SHORT_BODY_LINES
            ways.insert(0 if is_short else len(ways), (ask.correct, ""))
            ways += [(ask.write_afresh, ""), (ask.retype, "retyping"), (ask.finish, "retyping")]
            ways.append((ask.patch_in_function, "patching"))
        off = {*self._without, *(() if ask.prefills else ("patching", "retyping"))}
        needs_whole = () if unit.name and not excerpt.is_partial else (ask.write_afresh, ask.finish)
        return [way for way, mechanism in ways if mechanism not in off and way not in needs_whole]


async def _next_of(guesses: Guesses) -> AsyncIterator[list[Version]]:
    yield await guesses.take()


async def _restored(excerpt: Excerpt, way: Way, rounds: int) -> AsyncIterator[list[Version]]:
    async for versions in way(excerpt, rounds):
        yield [(excerpt.whole, excerpt.restore(lines)) for lines in versions]
