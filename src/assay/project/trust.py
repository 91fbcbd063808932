"""A project's settings cannot loosen the sandbox, start programs or redirect the model until the user trusts them."""

import json
from pathlib import Path
from typing import Any

from assay.errors import UsageError
from assay.places import private_dir, project_key, state_dir, write_whole

FORMAT = 1
MAX_PLUGIN_BYTES = 10_000_000

_ALWAYS = ("base_url", "api_key", "headers", "add_dirs", "allow", "mcp_servers", "hooks", "plugins")
_STRICTNESS = {"mode": ("auto", "ask", "plan", "read-only"), "sandbox": ("off", "auto")}


def provider_of(model: str) -> str:
    return model.partition(":")[0].strip().lower()


def needing_trust(project: dict[str, Any], user: dict[str, Any]) -> dict[str, Any]:
    """Those of a project's settings that go beyond what the user has set up."""
    needing = {key: project[key] for key in _ALWAYS if project.get(key)}
    for key, order in _STRICTNESS.items():
        if key in project and order.index(project[key]) < order.index(user.get(key, "auto")):
            needing[key] = project[key]
    for key in ("command_memory", "command_processes", "max_cost"):
        if key in user and project.get(key, 0) > user[key]:
            needing[key] = project[key]
    # A price of nothing would lift the limit.
    if "max_cost" in user and project.get("prices"):
        needing["prices"] = project["prices"]
    # Planning runs commands without asking.
    if (user.get("mode"), project.get("mode")) == ("ask", "plan"):
        needing["mode"] = "plan"
    # Another provider is another place for the code, and the user's key, to go. A flag outranks the project's `model`,
    # but not the others.
    models_from = ["subagent_model", "fallbacks"]
    if user.keys() & {"model", "api_key", "headers"}:
        models_from.append("model")
    for key in models_from:
        models = project.get(key, ())
        providers = {provider_of(model) for model in ([models] if isinstance(models, str) else models)}
        if providers - {provider_of(user.get("model", ""))}:
            needing[key] = models
    return needing


def describe(requested: dict[str, Any]) -> list[str]:
    """One line for each setting that waits for trust."""
    return [f"{key} = {json.dumps(value, ensure_ascii=False, default=str)}" for key, value in requested.items()]


def is_trusted(root: Path, requested: dict[str, Any]) -> bool:
    try:
        return bool(json.loads(_record(root).read_bytes()) == _entry(requested))
    except (OSError, ValueError):
        return False


def grant_trust(root: Path, requested: dict[str, Any]) -> None:
    """Trust exactly these settings, which are `Settings.untrusted`. Any change to them needs trust again."""
    try:
        private_dir(_record(root).parent)
        write_whole(_record(root), json.dumps(_entry(requested)).encode())
    except OSError as error:
        raise UsageError(f"Cannot record trust: {error}. Make that folder writable, or set XDG_STATE_HOME.") from None


def revoke_trust(root: Path) -> None:
    _record(root).unlink(missing_ok=True)


def _record(root: Path) -> Path:
    return state_dir() / "trust" / f"{project_key(root)}.json"


def _entry(requested: dict[str, Any]) -> dict[str, Any]:
    import hashlib

    digest = hashlib.sha256(json.dumps(requested, sort_keys=True, default=str).encode())
    for plugin in map(Path, requested.get("plugins", ())):
        if plugin.is_file():
            if plugin.stat().st_size > MAX_PLUGIN_BYTES:
                raise UsageError(
                    f"The plug-in {plugin} is over {MAX_PLUGIN_BYTES // 10**6} MB. Install it as a package."
                )
            digest.update(hashlib.sha256(plugin.read_bytes()).digest())
    return {"format": FORMAT, "sha256": digest.hexdigest()}
