"""/mcp, and the prompts of MCP servers as commands."""

import re
import shlex
from typing import TYPE_CHECKING

from assay.cli.chat import turns
from assay.cli.chat.chat import Chat
from assay.cli.text import one_line
from assay.errors import UsageError
from assay.project.commands import command_message
from assay.wording import listed

if TYPE_CHECKING:
    from assay.agent.mcp.listing import Prompt
    from assay.agent.mcp.servers import McpServers

PROMPT_PREFIX = "mcp__"


async def servers(chat: Chat, request: str) -> None:
    action, _, name = request.strip().partition(" ")
    found, name = _servers_of(chat), name.strip()
    if action == "login" and name:
        await found.sign_in(name, lambda url: chat.printer.note(f"Waiting for you to sign in at {url}"))
        chat.printer.note(f"Signed in to {name}.")
    elif action == "logout" and name:
        await found.sign_out(name)
        chat.printer.note(f"Signed out of {name}.")
    elif action:
        raise UsageError("Write /mcp, /mcp login SERVER or /mcp logout SERVER.")
    else:
        for status in await found.status():
            chat.printer.line(
                (f"{status.name}: ", "accent"), (status.summary, "warning" if status.problem else "quiet")
            )
        prompts = (await _prompts(chat)).items()
        chat.printer.columns(
            (_usage(command, one), (one_line(one.description, 70), "quiet")) for command, one in prompts
        )


async def run_prompt(command: str, chat: Chat, request: str) -> None:
    prompts = await _prompts(chat)
    if command not in prompts:
        raise UsageError(f"No MCP server has the prompt /{command}. /mcp lists those that there are.")
    prompt = prompts[command]
    text = await _servers_of(chat).prompt(prompt.server, prompt.name, **arguments_for(command, prompt, request))
    await turns.take_turn(chat, command_message(command, request, text))


def arguments_for(command: str, prompt: "Prompt", request: str) -> dict[str, str]:
    """`NAME=VALUE` fills that argument. Other words fill the rest in order, and the last takes what is left."""
    try:
        words = shlex.split(request)
    except ValueError:  # An apostrophe is no quote.
        words = request.split()
    named, plain = {}, []
    for word in words:
        name, equals, value = word.partition("=")
        if equals and name in prompt.arguments:
            named[name] = value
        else:
            plain.append(word)
    free = [name for name in prompt.arguments if name not in named]
    if len(plain) > len(free) > 0:
        plain[len(free) - 1 :] = [" ".join(plain[len(free) - 1 :])]
    named.update(zip(free, plain, strict=False))
    if missing := [name for name in prompt.required if name not in named]:
        raise UsageError(f"The prompt needs {listed(missing)}. Write it as: {_usage(command, prompt)}")
    return named


async def _prompts(chat: Chat) -> dict[str, "Prompt"]:
    """By command. From now on /help and completion know them too."""
    prompts = {
        re.sub(r"[^\w-]", "_", f"{PROMPT_PREFIX}{prompt.server}__{prompt.name}".lower()): prompt
        for prompt in await _servers_of(chat).prompts()
    }
    chat.commands.update({command: prompt.description for command, prompt in prompts.items()})
    return prompts


def _usage(command: str, prompt: "Prompt") -> str:
    words = (name.upper() if name in prompt.required else f"[{name.upper()}]" for name in prompt.arguments)
    return " ".join([f"/{command}", *words])


def _servers_of(chat: Chat) -> "McpServers":
    from assay.agent.mcp.servers import McpServers

    for hook in chat.coder.agent.hooks:
        if isinstance(hook, McpServers):
            return hook
    raise UsageError("No MCP server is in use. List them in .mcp.json, run `assay trust`, and start the chat again.")
