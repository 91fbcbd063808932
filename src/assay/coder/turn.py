"""A turn: how every kind is opened and closed, and how a model's runs from the task to the report."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from assay.agent.agent import Agent
from assay.coder.hooks.checking import CheckBeforeStop, Checking
from assay.coder.hooks.recording import Recorder
from assay.coder.report import Report, is_acceptable
from assay.coder.surroundings import INTERRUPTED, Surroundings
from assay.coder.timeline import Timeline
from assay.core.loop import loop
from assay.core.messages import UserMessage
from assay.core.turn import Hook, Turn
from assay.errors import AssayError
from assay.policy.policy import Policy
from assay.project.settings import Settings
from assay.workspace.workspace import Workspace

if TYPE_CHECKING:
    from assay.checks.verdict.judgement import Judgement
    from assay.coder.search.search import Search


@contextmanager
def open_turn(
    label: str, session: str, recorder: Recorder, checking: Checking, timeline: Timeline | None = None
) -> Iterator[None]:
    """What changes inside the block is one step of undo, and one change to judge. However it ends, it is closed.

    With a `timeline`, undo also takes back what the block added to the conversation.
    """
    mark = timeline.mark(label) if timeline else {}
    recorder.begin_turn(label, session)
    checking.begin_turn(session)
    try:
        yield
    finally:
        recorded = recorder.end_turn()
        if timeline:
            timeline.record(mark, recorded)
        checking.end_turn()


@dataclass
class CodingTurn:
    """A model's turn, inside `open_turn`. It always gives a report, and keeps in `failure` what cut it short."""

    agent: Agent
    settings: Settings
    workspace: Workspace
    policy: Policy
    checking: Checking
    recorder: Recorder
    surroundings: Surroundings
    instructions: str
    failure: BaseException | None = None
    search: Search | None = None

    async def run(self, message: UserMessage, hooks: Sequence[Hook], read_only: bool) -> Report:
        check_hook = CheckBeforeStop(self.checking)
        turn = self.agent.new_turn([check_hook, *hooks])
        # An answer of a given shape, like a picture, needs the model's own loop.
        task = None if hooks or message.attachments else message.text
        self.policy.read_only = read_only
        self.policy.denied_calls.clear()
        only_looks = read_only or self.policy.is_planning
        self.workspace.shell.warm()
        try:
            await self.agent.drive(turn, message, partial(self._drive, task, check_hook))
            # An editor can leave plan mode in mid-turn.
            only_looks = only_looks and (read_only or self.policy.is_planning)
            judgement = await self.checking.judge(turn.emit, run=not only_looks)
        except (Exception, asyncio.CancelledError) as error:
            self.failure = error
            turn.stop = "error" if isinstance(error, Exception) else "interrupted"
            if turn.stop == "interrupted" and self.surroundings in turn.hooks:
                turn.conversation.tell(INTERRUPTED)
            try:
                judgement = await self.checking.judge(turn.emit, run=False)
            except AssayError as cause:
                from assay.checks.verdict.decide import Facts, judgement_of

                judgement = judgement_of(Facts(gaps=(str(cause),)))
        finally:
            self.policy.read_only = False
        return self._report(turn, judgement)

    async def _drive(self, task: str | None, check_hook: Hook, turn: Turn) -> None:
        """Choose the strategy that drives the loop."""
        settings = self.settings
        read_only = self.policy.read_only or self.policy.mode == "read-only" or self.policy.is_planning
        turn.profile = await turn.model.profile(turn.emit)
        small = turn.profile.small if settings.small == "auto" else settings.small == "on"
        if small and task is not None:
            from assay.coder.small.guide import Assignment, guide

            assignment = Assignment(task, self.instructions, read_only, self.policy.mode == "ask")
            await guide(turn, assignment, settings, self.workspace.files, self._begin_search(turn), check_hook)
            return
        await self.surroundings.brief(turn)
        if (settings.attempts or 1) > 1 and not read_only:
            from assay.coder.search.attempts import try_repeatedly

            await try_repeatedly(turn, self._begin_search(turn), self.checking, settings.attempts or 1)
        else:
            await loop(turn)

    def _begin_search(self, turn: Turn) -> Search:
        from assay.coder.search.search import Search

        self.search = Search(self.checking, self.recorder, turn.emit, self.settings.allow_old_failures)
        return self.search

    def _report(self, turn: Turn, judgement: Judgement) -> Report:
        result, failure = turn.result(), self.failure
        if result.stop == "interrupted":
            exit_code = 130
        elif failure:
            exit_code = failure.exit_code if isinstance(failure, AssayError) else 1
        else:
            exit_code = int(result.stop != "finished" or not is_acceptable(judgement, self.settings.allow_old_failures))
        report = Report(result.text, result.stop, result.steps, result.usage, judgement, exit_code)
        denied, kept = tuple(dict.fromkeys(self.policy.denied_calls)), self.search.kept if self.search else ""
        report = replace(report, denied=denied, kept=kept, error=_explained(failure))
        with suppress(AssayError):
            backend = self.workspace.shell.backend
            report = replace(report, sandbox=backend.name, sandbox_gaps=tuple(backend.gaps))
        return report


def _explained(failure: BaseException | None) -> str:
    if isinstance(failure, AssayError):
        return str(failure)
    return f"Internal error: {failure!r}. Run again with -vv for a traceback." if isinstance(failure, Exception) else ""
