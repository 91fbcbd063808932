"""Build the parts of a coding agent from its settings."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

from assay.coder.hooks.recording import Recorder
from assay.core.tools import Tool
from assay.core.turn import Hook
from assay.policy.policy import Policy
from assay.policy.rules import Rules, without_denied
from assay.project.settings import Settings, with_variables
from assay.tools.bash import JobNews
from assay.tools.web import web_tools
from assay.workspace.sandbox.shell import Limits
from assay.workspace.secrets.values import declare_key
from assay.workspace.workspace import Workspace


@dataclass
class Extensions:
    """`guards` also hold for subagents; `hooks` do not."""

    tools: list[Tool] = field(default_factory=list)
    guards: list[Hook] = field(default_factory=list)
    hooks: list[Hook] = field(default_factory=list)


def open_workspace(root: os.PathLike[str], settings: Settings) -> Workspace:
    for text in (settings.api_key or "", *re.findall(r"\$\{\w+\}", " ".join(settings.headers.values()))):
        declare_key(os.path.expandvars(text))
    allow = without_denied(settings.allow, settings.deny)
    limits = Limits(settings.command_memory or 0, settings.command_processes or 0)
    return Workspace(root, extra_dirs=settings.add_dirs, allow=allow, sandbox=settings.sandbox != "off", limits=limits)


def untrusted_warning(settings: Settings) -> str:
    return f"This project's {', '.join(settings.untrusted)} will be ignored until you run: assay trust"


def model_options(settings: Settings) -> dict[str, Any]:
    names = ("base_url", "effort", "tool_protocol", "window", "fallbacks", "prices", "temperature", "max_output_tokens")
    return {name: getattr(settings, name) for name in names} | {
        "api_key": settings.api_key and with_variables(settings.api_key, "api_key"),
        "headers": {name: with_variables(value, "headers") for name, value in settings.headers.items()},
    }


def extensions(workspace: Workspace, settings: Settings, recorder: Recorder, policy: Policy) -> Extensions:
    found = Extensions(tools=web_tools(workspace), hooks=[JobNews(workspace)])
    # A query leaves the machine whatever hosts are allowed, so the tool needs a rule of its own.
    if "web_search" in settings.allow and not Rules(settings.deny).grants.allows("network"):
        from assay.tools.web_search import web_search

        found.tools.append(web_search)
    if settings.hooks:
        from assay.coder.hooks.user import StopHooks, UserHooks

        commands = UserHooks(workspace, settings.hooks, policy)
        found.guards.append(commands)
        found.hooks.append(StopHooks(commands, recorder))
    if settings.plugins:
        from assay.coder.plugins import load_plugins

        tools, hooks = load_plugins(settings.plugins, workspace.root)
        found.tools += tools
        found.guards += hooks
    if settings.mcp_servers:
        from assay.agent.mcp.servers import McpServers

        found.hooks.append(McpServers(settings.mcp_servers, cwd=workspace.root))
    return found
