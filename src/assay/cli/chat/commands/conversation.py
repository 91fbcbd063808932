"""Commands on the conversation."""

import time
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path

from assay.cli.chat.chat import Chat
from assay.cli.chat.render.activity import checklist_rows
from assay.cli.chat.view import ChatView
from assay.cli.text import one_line
from assay.coder.surroundings import prompt_section
from assay.core.events import TextDelta
from assay.core.messages import AssistantMessage, Message, ToolResult, is_from_user
from assay.errors import UsageError
from assay.history.catalog import Saved
from assay.history.store import Store
from assay.history.tokens import estimate_tokens, message_tokens, text_tokens
from assay.project.commands import as_typed
from assay.project.skills import skills_prompt
from assay.tools.workflow import checklist_of
from assay.wording import plural

MAX_OFFERED = 9
MAX_REPLAYED = 30


async def clear(chat: Chat, _: str) -> None:
    chat.coder.switch(None)
    _follow(chat)
    chat.printer.note("Started a new conversation. To go back to the previous one, use /resume.")


async def fork(chat: Chat, _: str) -> None:
    if not chat.coder.conversation.messages:
        raise UsageError("There is nothing to fork yet.")
    original = chat.coder.session
    chat.coder.fork()
    chat.printer.note(f"You are now in a copy, {chat.coder.session}. To go back to the original: /resume {original}")


async def resume(chat: Chat, wanted: str) -> None:
    coder = chat.coder
    found = (
        Store(coder.root).find(wanted).stem if wanted else await pick_conversation(chat.view, coder.root, coder.session)
    )
    coder.switch(found)
    show_conversation(chat)


async def compact(chat: Chat, focus: str) -> None:
    await chat.coder.acompact(focus)


async def show(chat: Chat, back: str) -> None:
    if back and not (back.isdecimal() and len(back) < 9 and int(back)):
        raise UsageError("Give a number: /show 2 shows the tool call before the last.")
    chat.view.transcript.expand(int(back or 1))


async def context(chat: Chat, _: str) -> None:
    coder, window = chat.coder, chat.view.status_line.window
    request = coder.agent.new_turn().request()
    instructions, skills = text_tokens(coder.instructions), text_tokens(skills_prompt(coder.skills))
    shares = Counter(
        {
            "system prompt": text_tokens(request.system) - instructions - skills,
            "surroundings": text_tokens(prompt_section(coder.conversation)),
            "instructions": instructions,
            "skills": skills,
            plural(len(request.tools), "tool"): estimate_tokens(replace(request, system="", messages=())),
        }
    )
    for message in request.messages:
        shares[_source_of(message)] += message_tokens(message)
    total = shares.total()
    rows = [
        (name, f"{size:,}", f"{size / total:.0%}", ("━" * round(20 * size / total), "accent"))
        for name, size in shares.most_common()
        if size
    ]
    chat.printer.columns(rows, right=(1, 2))
    chat.printer.note(
        f"About {total:,} tokens" + (f" of {window:,}" if window else "") + ", estimated from their length."
    )


async def pick_conversation(view: ChatView, root: Path, current: str = "") -> str:
    store = Store(root)
    recent = islice((saved for saved in store.recent() if saved.id != current), MAX_OFFERED)
    room = max(10, view.printer.width - 28)
    options = {_described(saved, room): saved.id for saved in recent}
    if not options:
        raise UsageError("This project has no earlier conversation to resume.")
    answer = None
    if view.printer.terminal.attended:
        title = "A number, or an id (Enter for 1):"
        answer = await view.questions.pick("Saved conversations", list(options), title, "1")
    return next(iter(options.values())) if answer is None else options.get(answer) or store.find(answer).stem


def show_conversation(chat: Chat) -> None:
    """Print the end of a conversation that has just been opened."""
    transcript, messages = chat.view.transcript, chat.coder.conversation.messages
    _follow(chat)
    if len(messages) > MAX_REPLAYED:
        transcript.note(f"… {plural(len(messages) - MAX_REPLAYED, 'earlier message')}")
    for message in messages[-MAX_REPLAYED:]:
        if is_from_user(message):
            transcript.echo(as_typed(message.text))
        elif isinstance(message, AssistantMessage):
            if message.text:
                transcript(TextDelta(f"{message.text}\n"))
            for call in message.calls:
                transcript.note(one_line(f"· {call.title}", chat.printer.width))
    transcript.note(f"Resumed {chat.coder.session}.")
    chat.restore_mode()
    for row in checklist_rows(chat.view.checklist):
        chat.printer.prose(row)


def _described(saved: Saved, room: int) -> str:
    when = time.strftime("%b %d %H:%M", time.localtime(saved.updated))
    return f"{saved.id[:6]}  {when}  {one_line(saved.title, room)}"


def _follow(chat: Chat) -> None:
    chat.view.checklist = checklist_of(chat.coder.conversation)
    chat.view.status_line.estimate()


def _source_of(message: Message) -> str:
    if isinstance(message, ToolResult):
        return f"results of {message.name}"
    if isinstance(message, AssistantMessage):
        return "the model's replies"
    return "summaries and notes" if message.from_assay else "your messages"
