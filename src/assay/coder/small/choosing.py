"""Choose among the candidates that pass the checks. One that nothing else speaks for is only a suggestion."""

import difflib
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from assay.coder.search.search import Standing
from assay.coder.small.behaviour import Behaviour
from assay.coder.small.splice import indentation
from assay.coder.small.units import Unit

MAX_SUGGESTIONS = 3
# Each costs up to two requests.
MAX_PUT_TO_MODEL = 3

_HIDES_FAULT = re.compile(r"\bexcept\b.*\b(Attribute|Type|Value)Error\b")
_GUESSED = "Assay found it by undoing a common mistake"


@dataclass(eq=False)
class Candidate:
    """New lines for a unit, the text of its file with them, and what has been learned about it."""

    unit: Unit
    lines: list[str]
    text: str
    is_models: bool
    standing: Standing | None = None
    behaviour: Behaviour = field(default_factory=Behaviour)
    # Whether the old code, less one of its statements, behaves just the same.
    acts_as_deletion: bool = False
    # None until the model has been asked.
    model_agrees: bool | None = None

    @property
    def place(self) -> str:
        return f"{self.unit.name} in {self.unit.path}" if self.unit.name else self.unit.path

    @property
    def diff_lines(self) -> list[str]:
        lines = list(difflib.unified_diff(self.unit.lines, self.lines, n=0, lineterm=""))[2:]
        return [line for line in lines if not line.startswith("@@")]

    @property
    def _removed_and_added(self) -> tuple[list[str], list[str]]:
        lines = self.diff_lines
        return [line[1:] for line in lines if line[0] == "-"], [line[1:] for line in lines if line[0] == "+"]

    @property
    def diff(self) -> str:
        return "\n".join(["```diff", *self.diff_lines, "```"])

    @property
    def is_written_by_model(self) -> bool:
        """Dropping code often passes a weak test, so a reply that only does that counts as a guess."""
        return self.is_models and any(line.startswith("+") and line[1:].strip() for line in self.diff_lines)

    @property
    def is_bold(self) -> bool:
        """It stops using a name, or catches an error that mostly means a bug.

        Among hundreds of guesses, one of these often passes by luck, and harms only calls that Assay did not think of.
        """
        old, new = (" ".join(lines) for lines in self._removed_and_added)
        before, after = (Counter(re.findall(r"[^\W\d]\w*", text)) for text in (old, new))
        drops_name = any(not difflib.get_close_matches(name, after - before, cutoff=0.7) for name in before - after)
        return drops_name or bool(_HIDES_FAULT.search(new))

    @property
    def switches_off_code(self) -> bool:
        """It changes results only by moving a line under another condition, or by making it do nothing.

        If that line rejects rare inputs, few calls notice, so the change looks narrow however much it lets through.
        """
        old, new = self._removed_and_added
        indents = any(after != before and after.endswith(before) for before in old for after in new if before.strip())
        return bool(self.behaviour.changed) and (indents or self.acts_as_deletion)


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    # Why it can be trusted beyond the checks, as a sentence for the user.
    reason: str


async def choose(passing: Sequence[Candidate], agrees: Callable[[Candidate], Awaitable[bool]]) -> Choice | None:
    """The confirmed candidate that changes the least behaviour. `agrees` asks the model, which is the last resort."""
    ranked = sorted(passing, key=_harm)
    for candidate in ranked:
        if candidate.is_written_by_model:
            return Choice(candidate, "The model wrote the change.")
    sound = [candidate for candidate in ranked if not candidate.behaviour.crashes]
    for candidate in sound:
        rivals = [other for other in sound if other.unit == candidate.unit and _harm(other) <= _harm(candidate)]
        is_contested = any(candidate.behaviour.disagreement(rival.behaviour) for rival in rivals if not rival.is_bold)
        if not is_contested and (support := _support(candidate)):
            return Choice(candidate, f"{_GUESSED}, without the model. {support}")
    for candidate in [candidate for candidate in sound if candidate.model_agrees is None][:MAX_PUT_TO_MODEL]:
        candidate.model_agrees = await agrees(candidate)
        if candidate.model_agrees:
            return Choice(candidate, f"{_GUESSED}. Asked for that line, the model made the same change.")
    return None


def disagreement(chosen: Candidate, passing: Sequence[Candidate]) -> str:
    """What the user should know if the tests cannot tell two different behaviours apart."""
    for other in passing:
        if other.unit == chosen.unit and (calls := chosen.behaviour.disagreement(other.behaviour)):
            ours, theirs = calls
            return (
                f"Another change passes too, and the two disagree: `{ours.text}` {ours.after} with the first, "
                f"and {theirs.after} with this one. A test of that call would settle it.\n{other.diff}"
            )
    return ""


def suggestions(passing: Sequence[Candidate]) -> str:
    """For candidates that were not applied."""
    if not passing:
        return ""
    first, *others = sorted(passing, key=_harm)[:MAX_SUGGESTIONS]
    parts = [f"This change to {first.place} passes the checks, but nothing else confirms it, so it was not applied."]
    parts.append(first.diff)
    if altered := [call for call in first.behaviour.calls if call.before != call.after]:
        call = min(altered, key=lambda call: (not call.before.startswith("returns"), len(call.text)))
        parts.append(f"Now `{call.text}` {call.before}. With the change it {call.after}.")
    if conflict := disagreement(first, others):
        parts.append(conflict)
    parts += [f"So does this change to {other.place}:\n{other.diff}" for other in others if other.diff not in conflict]
    return "\n".join(parts)


def _support(guess: Candidate) -> str:
    """What its behaviour says for a guess. Empty if that is too little."""
    behaviour = guess.behaviour
    if behaviour.fixes_doctest:
        return "It also makes a failing doctest pass."
    # A guard, a handler or a new indent would only step round the line.
    if behaviour.only_ends_crashes and list(map(indentation, guess.lines)) == list(map(indentation, guess.unit.lines)):
        return "The line crashed on every call that Assay tried."
    if behaviour.is_narrow and not guess.is_bold and not guess.switches_off_code:
        share = f"only {behaviour.changed}" if behaviour.changed else "none"
        return f"It changes the result of {share} of {behaviour.reached} calls that Assay made up to run that line."
    return ""


def _harm(candidate: Candidate) -> tuple[int, int, bool, int]:
    return candidate.behaviour.crashes, candidate.behaviour.changed, candidate.is_bold, len(candidate.diff_lines)
