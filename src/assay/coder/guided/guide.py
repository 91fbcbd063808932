"""Choose how to guide a small model through a task."""

from assay.coder.guided import questions
from assay.coder.guided.narrowing import CHANGING, LOOKING, layout, narrowed
from assay.coder.guided.repair import DEFAULT_ATTEMPTS, Repair
from assay.coder.guided.sources import Sources
from assay.coder.search import Search
from assay.core.loop import loop
from assay.core.messages import AssistantMessage
from assay.core.threads import in_thread
from assay.core.turn import Hook, Turn
from assay.project.settings import Settings
from assay.workspace.files import Files

SYSTEM = "Answer briefly, from the files shown."


class _LookFirst(Hook):
    """Left alone, a small model answers without acting."""

    async def before_request(self, turn: Turn) -> None:
        if turn.tool_choice != "none":
            turn.tool_choice = "auto" if turn.steps else "required"


async def guide(turn: Turn, task: str, files: Files, search: Search, settings: Settings, read_only: bool) -> None:
    sources = await in_thread(Sources, files)
    asking = read_only or (not settings.check and questions.is_question(task))
    if asking:
        done = await questions.answer(turn, task, sources, SYSTEM)
    else:
        await search.begin()
        done = await Repair(turn, task, search, files, settings.without).run(settings.attempts or DEFAULT_ATTEMPTS)
    if done:
        turn.conversation.add(AssistantMessage(turn.text or "I have no answer."))
        turn.stop = turn.stop or "finished"
        return
    turn.tools = narrowed(turn.tools, LOOKING if asking else CHANGING, sources, task)
    turn.system = f"{SYSTEM}\n{layout(sources, task)}"
    turn.hooks = [_LookFirst(), *turn.hooks]
    await loop(turn)
