"""Commands that send a prepared prompt: phases, with plan mode among them, skills and Markdown commands."""

from assay.cli.chat import turns
from assay.cli.chat.chat import Chat
from assay.cli.chat.commands import git
from assay.project.commands import FileCommand, attached, command_message, message_for
from assay.project.phases import Phase
from assay.project.skills import Skill


async def phase(name: str, phase: Phase, chat: Chat, request: str) -> None:
    if name == "plan":
        if request.lower() == "off":
            chat.set_planning(False)
            return
        has_subject = bool(request or chat.coder.conversation.messages)
        chat.set_planning(True)
        if not has_subject:
            return
    elif name == "build":
        chat.set_planning(False)
    text = command_message(name, request, phase.message(request))
    if name == "review" and (changes := await git.changes_to_review(chat)):
        text += attached("changes", changes)
    await turns.take_turn(chat, text, only_looks=phase.read_only)


async def users_own(command: Skill | FileCommand, chat: Chat, request: str) -> None:
    await turns.take_turn(chat, message_for(command, request))
