"""`assay doctor`: what is in force here, and how to fix what is not. It asks no model and changes no file."""

import json
import os
import shutil
import socket
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, TypeAlias

from assay.addresses import is_loopback, parse_url, port_of
from assay.checks.run.starting import setup_problems
from assay.cli.text import printable
from assay.coder.coder import Coder
from assay.coder.wiring import model_options, open_workspace
from assay.core.threads import block_on
from assay.errors import AssayError, missing_extra
from assay.models.absent import NoModel
from assay.models.providers import choose_model, open_model, split_spec
from assay.models.providers.builtin import PROVIDERS
from assay.places import state_dir
from assay.policy.policy import Policy
from assay.project import trust
from assay.project.phases import phases_with
from assay.project.settings import PROJECT_FILE, Settings, user_file
from assay.project.setups import survey
from assay.source.languages import lacks_its_grammar
from assay.toolchains.detection import choose_checks
from assay.workspace.sandbox.outcomes import SandboxUnavailable

CONNECT_SECONDS = 2

State: TypeAlias = Literal["ok", "note", "fail"]


@dataclass(frozen=True)
class Finding:
    """A `note` is a weakness that Assay works around. A `fail` stops it."""

    state: State
    summary: str
    details: tuple[str, ...] = ()


def main(args: Namespace, settings: Settings) -> int:
    findings = {topic: _guarded(examine, args.root, settings) for topic, examine in _TOPICS.items()}
    if args.json:
        print(json.dumps({topic: asdict(finding) for topic, finding in findings.items()}))
    else:
        for topic, finding in findings.items():
            print(printable(f"{finding.state:<5} {topic:<13} {finding.summary}"))
            for detail in finding.details:
                print(printable(f"{'':<20}{detail}"))
    return int(any(finding.state == "fail" for finding in findings.values()))


def _guarded(examine: Callable[[Path, Settings], Finding], root: Path, settings: Settings) -> Finding:
    try:
        return examine(root, settings)
    except (AssayError, OSError) as error:
        return Finding("fail", str(error))


def _model(root: Path, settings: Settings) -> Finding:
    spec, why = (settings.model, "") if settings.model else choose_model(settings.base_url, settings.api_key)
    provider, summary = split_spec(spec)[0], f"{spec} ({why})" if why else spec
    if provider == "local" and not find_spec("xllamacpp"):
        remedy = str(missing_extra("The built-in engine", "local"))
        return Finding("fail", summary, (remedy, "Or set a provider's key, or start Ollama."))
    block_on(open_model(spec, **model_options(settings)).aclose())
    url = PROVIDERS[provider].address(settings.base_url) if provider in PROVIDERS else settings.base_url
    if url and is_loopback(address := parse_url(url)):
        port = port_of(address)
        try:
            socket.create_connection((address.hostname, port), CONNECT_SECONDS).close()
        except OSError:
            return Finding("fail", summary, (f"Nothing listens on port {port}. Start the server, or correct its URL.",))
    return Finding("ok", summary)


def _keys(root: Path, settings: Settings) -> Finding:
    if found := [f"{name} ({key.source})" for name, provider in PROVIDERS.items() if (key := provider.find_key())]:
        return Finding("ok", ", ".join(found))
    *others, last = (provider.key_variable for provider in PROVIDERS.values() if provider.default_model)
    remedy = f"For a hosted model, set {', '.join(others)} or {last}."
    return Finding("note", "none", (remedy,))


def _sandbox(root: Path, settings: Settings) -> Finding:
    workspace = open_workspace(root, settings)
    try:
        backend = workspace.shell.backend
    finally:
        workspace.close()
    opened = (f"Allowed: {', '.join(settings.allow)}",) if settings.allow else ()
    return Finding("note" if backend.gaps else "ok", backend.name, (*(f"Gap: {gap}" for gap in backend.gaps), *opened))


def _checks(root: Path, settings: Settings) -> Finding:
    if settings.no_check:
        return Finding("note", "turned off, so no change can be verified")
    checks = choose_checks(root, settings.check, settings.checks)
    if not checks:
        return Finding("note", "none found", (f'Pass --check CMD, or write checks.test = "CMD" in {PROJECT_FILE}.',))
    workspace = open_workspace(root, settings)
    try:
        problems = block_on(setup_problems(workspace, checks))
    except SandboxUnavailable:  # That has a line of its own.
        return Finding("note", "not tried, since they need the sandbox", tuple(check.command for check in checks))
    finally:
        workspace.close()
    lines = []
    state: State = "ok"
    for check, problem in problems.items():
        lines.append(f"{check.name}: {check.command}")
        if problem and check.kind == "lint" and check.detected:
            lines.append(f"  Left out, so the other checks decide: {problem}")
            state = "fail" if state == "fail" else "note"
        elif problem:
            lines.append(f"  Cannot start: {problem}")
            state = "fail"
    return Finding(state, lines[0], tuple(lines[1:]))


def _ripgrep(root: Path, settings: Settings) -> Finding:
    if program := shutil.which("rg"):
        return Finding("ok", program)
    return Finding("note", "not installed", ("Searches give the same results, more slowly. Install ripgrep.",))


def _settings(root: Path, settings: Settings) -> Finding:
    # Rules, hooks, plug-ins and MCP entries are checked by the parts that use them.
    with Coder(root, NoModel(), settings=settings) as coder:
        lacks_grammars = any(map(lacks_its_grammar, coder.workspace.files.list()))
    phases_with(settings.phases)
    files = ", ".join(str(path) for path in (user_file(), root / PROJECT_FILE, root / ".mcp.json") if path.exists())
    if settings.untrusted:
        withheld = ("These wait until you run: assay trust", *trust.describe(settings.untrusted))
        return Finding("note", files, withheld)
    if settings.mcp_servers and not find_spec("mcp"):
        return Finding("note", files, (str(missing_extra("MCP", "mcp")),))
    if lacks_grammars:
        return Finding("note", files or "defaults", (str(missing_extra("Comparing C# and PHP tests", "grammars")),))
    return Finding("ok", files or f"defaults (yours would go in {user_file()})")


def _instructions(root: Path, settings: Settings) -> Finding:
    workspace = open_workspace(root, settings)
    Policy(workspace, allow=settings.allow, deny=settings.deny)  # It decides which files are hidden.
    found = survey(root, workspace.files.hidden, workspace.files.list())
    summary, *more = found.used or ["none (/init in the chat drafts an AGENTS.md)"]
    return Finding("note" if found.problems else "ok", summary, (*more, *found.problems))


def _state(root: Path, settings: Settings) -> Finding:
    nearest = next(folder for folder in (state_dir(), *state_dir().parents) if folder.exists())
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        return Finding("ok", str(state_dir()))
    return Finding("fail", f"{nearest} cannot be written", ("Undo needs it. Make it writable, or set XDG_STATE_HOME.",))


_TOPICS = {
    "model": _model,
    "keys": _keys,
    "sandbox": _sandbox,
    "checks": _checks,
    "ripgrep": _ripgrep,
    "settings": _settings,
    "instructions": _instructions,
    "state": _state,
}
