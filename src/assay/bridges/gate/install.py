"""Add the gate to an agent's settings in a project, or take it out, and leave every other setting as it is."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from assay.bridges.gate.hosts import HOSTS
from assay.errors import UsageError
from assay.places import write_whole
from assay.text import Text, decode_file

MAX_FILE_BYTES = 5_000_000


class Rewrite(NamedTuple):
    """`new` is empty for a file that holds nothing else, and so goes."""

    path: Path
    old: Text
    new: str

    def apply(self) -> None:
        target = self.path.resolve()
        if not self.new and not self.path.is_symlink():
            target.unlink()
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        write_whole(target, self.old.encode(self.new or "{}\n"), private=False)


def plan_install(root: Path, agent: str, command: str) -> list[Rewrite]:
    host = HOSTS[agent]
    path = next(iter(installed_in(root, agent)), root / host.files[0])
    old, settings = _read(path)
    wanted = _without_gate(settings, agent)
    if not host.refusal:
        wanted.setdefault("version", 1)
    for event in (host.prompt_event, host.stop_event):
        entries = settings.get("hooks", {}).get(event, [])
        if host.entry(command) not in entries:
            entries = [*wanted.get("hooks", {}).get(event, []), host.entry(command)]
        wanted["hooks"] = wanted.get("hooks", {}) | {event: entries}
    return [] if wanted == settings else [Rewrite(path, old, _written_like(old.text, wanted))]


def plan_removal(root: Path, agent: str) -> list[Rewrite]:
    rewrites = []
    for path in installed_in(root, agent):
        old, settings = _read(path)
        rest = _without_gate(settings, agent)
        rewrites.append(Rewrite(path, old, "" if rest in ({}, {"version": 1}) else _written_like(old.text, rest)))
    return rewrites


def installed_in(root: Path, agent: str) -> list[Path]:
    settings = {path: _read(path)[1] for path in (root / name for name in HOSTS[agent].files)}
    return [path for path, found in settings.items() if _without_gate(found, agent) != found]


def _without_gate(settings: dict[str, Any], agent: str) -> dict[str, Any]:
    """A copy without the gate's entries, and without the lists and tables that held nothing else."""

    def kept(entries: list[Any]) -> list[Any]:
        result = []
        for entry in entries:
            if isinstance(entry, dict) and isinstance(entry.get("hooks"), list) and entry["hooks"]:
                if inner := kept(entry["hooks"]):
                    result.append(entry | {"hooks": inner})
            elif not _is_gate(entry, agent):
                result.append(entry)
        return result

    hooks = dict(settings.get("hooks", {}))
    for event, entries in list(hooks.items()):
        if isinstance(entries, list) and entries:
            hooks[event] = kept(entries)
            if not hooks[event]:
                del hooks[event]
    if hooks == settings.get("hooks", {}):
        return dict(settings)
    return settings | {"hooks": hooks} if hooks else {key: value for key, value in settings.items() if key != "hooks"}


def _is_gate(entry: Any, agent: str) -> bool:
    return isinstance(entry, dict) and bool(re.search(rf"\bassay'? (.* )?gate {agent}\b", str(entry.get("command"))))


def _read(path: Path) -> tuple[Text, dict[str, Any]]:
    old = decode_file(path, MAX_FILE_BYTES) if path.exists() else Text("")
    try:
        settings = json.loads(old.text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path} is not plain JSON ({error}), so it was left alone. Fix it or take out its comments, and try again."
        ) from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    events = {event for host in HOSTS.values() for event in (host.prompt_event, host.stop_event)}
    if not isinstance(hooks, dict) or not all(isinstance(hooks.get(event, []), list) for event in events):
        raise UsageError(f'{path} was left alone: it must be an object whose "hooks" holds a list for each event.')
    return old, settings


def _written_like(old: str, settings: dict[str, Any]) -> str:
    """With the file's own indentation and line ends."""
    indent = re.search(r'(?m)^[ \t]+(?=")', old)
    text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    return text.replace("\n", "\r\n") if "\r\n" in old else text
