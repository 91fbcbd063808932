"""What can be set, and how the layers combine: flags beat the environment, then the project, then the user."""

import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from assay.core.schema.signatures import schema_of
from assay.core.schema.validation import InvalidValueError, conform
from assay.errors import AssayError, UsageError
from assay.places import config_dir, private_dir, project_key, write_whole
from assay.project import trust
from assay.text import read_text

FORMAT = 1
PROJECT_FILE = "assay.toml"


def _setting(default: Any, about: str) -> Any:
    if isinstance(default, dict):
        return field(default_factory=dict, metadata={"about": about})
    return field(default=default, metadata={"about": about})


@dataclass(frozen=True)
class Settings:
    """Every setting, with its default and the line that the manual gives it."""

    model: str | None = _setting(None, "The model, as `PROVIDER:NAME`")
    base_url: str | None = _setting(None, "The URL of the model's server")
    api_key: str | None = _setting(None, "The name of the variable that holds the key, in place of the usual one")
    headers: dict[str, str] = _setting({}, "Headers for the model's server; `${NAME}` stands for a variable's value")
    temperature: float | None = _setting(None, "The sampling temperature, for a model that takes one")
    max_output_tokens: int | None = _setting(None, "Tokens that one reply may have, with its reasoning")
    fallbacks: tuple[str, ...] = _setting((), "Models to use, in order, when the service fails")
    effort: str | None = _setting(None, "Reasoning effort")
    tool_protocol: Literal["auto", "native", "text"] = _setting("auto", "Native tool calls, or calls written as text")
    window: int | None = _setting(None, "The model's context size in tokens, in place of a look-up")
    prices: dict[str, dict[str, float]] = _setting({}, "By model: `input`, `output` and `cached` per million tokens")
    small: Literal["auto", "on", "off"] = _setting("auto", "Whether to guide the model as a small one")
    without: tuple[
        Literal["ranking", "prefill", "retyping", "patching", "spreading", "slips", "variety", "progress"], ...
    ] = _setting((), "Small-model mechanisms to switch off")

    check: tuple[str, ...] = _setting((), "Commands that must pass, whatever the model does; replace detection")
    checks: dict[str, tuple[str, ...]] = _setting(
        {}, "Commands for `build`, `test` and `lint`, in place of detected ones"
    )
    no_check: bool = _setting(False, "Run no check")
    check_timeout: float = _setting(600, "Seconds that one check may take")
    check_retries: int = _setting(3, "How often a failing check goes back to the model")
    allow_test_changes: bool = _setting(False, "Accept changes to existing tests and their configuration")
    allow_test_updates: bool = _setting(False, "Accept tests that now expect a new behaviour, but no weakened one")
    require: Literal["demonstrated", "exercised"] | None = _setting(None, "The least evidence that a change must have")
    mutants: float | None = _setting(None, "Seconds to spend on trying mutants of the changed lines")
    allow_old_failures: bool = _setting(False, "Exit 0 when every failure was there before")

    attempts: int | None = _setting(None, "Tries at a task; 1, or more for a small model")
    max_steps: int = _setting(100, "Model requests in a turn")
    max_tokens: int | None = _setting(None, "Tokens that a turn may use")
    max_cost: float | None = _setting(None, "Dollars that a turn may cost")
    timeout: float | None = _setting(None, "Seconds that a turn may take")

    mode: Literal["auto", "ask", "plan", "read-only"] = _setting("auto", "Which changes need approval")
    sandbox: Literal["auto", "off"] = _setting("auto", "Whether commands run in the sandbox")
    command_memory: int | None = _setting(None, "Megabytes that one command may use, on Linux")
    command_processes: int | None = _setting(None, "Processes that one command may run at a time, on Linux")
    add_dirs: tuple[str, ...] = _setting((), "Other folders that tools and commands may change")
    allow: tuple[str, ...] = _setting((), "Rules for what needs no approval")
    deny: tuple[str, ...] = _setting((), "Rules for what is always refused")

    mcp_servers: dict[str, dict[str, Any]] = _setting({}, "MCP servers by name, shaped as in `.mcp.json`")
    hooks: dict[str, dict[str, Any]] = _setting({}, "Commands to run around tool calls and at stop")
    plugins: tuple[str, ...] = _setting((), "Python files, or entry points, that add tools")

    phases: dict[str, Any] = _setting({}, "One-turn chat commands to add, by name")
    subagent_model: str | None = _setting(None, "The model of subagents")
    subagents: int = _setting(8, "Subagents in a turn")
    subagent_steps: int = _setting(20, "Model requests of one subagent")
    subagent_timeout: float = _setting(600, "Seconds that one subagent may take")
    subagent_tokens: int = _setting(500_000, "Tokens that one subagent may use")
    vi_mode: bool = _setting(False, "vi keys in chat")
    bell: bool = _setting(True, "Ring when a long turn ends or needs you")
    theme: Literal["auto", "dark", "light"] = _setting("auto", "The terminal's background")

    # What the project asks for and was not given, because the user has not trusted it. Not itself a setting.
    untrusted: dict[str, Any] = field(default_factory=dict)


SETTING_FIELDS = {f.name: f for f in fields(Settings) if "about" in f.metadata}
_ACCUMULATED = ("allow", "deny", "add_dirs", "plugins")
# Every other number must be above 0.
_MAY_BE_ZERO = ("temperature", "check_retries")
_ENVIRONMENT = {"ASSAY_MODEL": "model", "ASSAY_BASE_URL": "base_url"}
_CHECK_KINDS = ("build", "test", "lint")


def user_file() -> Path:
    return config_dir() / "settings.toml"


def saved_rules_file(root: Path) -> Path:
    """The rules that the user has saved for one project. They are kept outside it, so they need no trust."""
    return config_dir() / "projects" / f"{project_key(root)}.toml"


def save_rules(root: Path, rules: Iterable[str]) -> None:
    import tomli_w

    path = saved_rules_file(root)
    allow = list(dict.fromkeys([*_saved_rules(root), *rules]))
    try:
        private_dir(path.parent)
        write_whole(path, tomli_w.dumps({"version": FORMAT, "allow": allow}).encode())
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot save to {path}: {error}. Put the rule under `allow` in your settings.") from None


def _saved_rules(root: Path) -> tuple[str, ...]:
    rules: tuple[str, ...] = _file_layer(saved_rules_file(root)).get("allow", ())
    return rules


def load_settings(root: Path, **flags: Any) -> Settings:
    """The settings in force in a project. A flag that is None was not given."""
    return with_overrides(settings_from(root, root), **flags)


def settings_from(root: Path, folder: Path) -> Settings:
    """The settings of the project at `root`, with its own file read from `folder`, which may be a copy of it."""
    user = _file_layer(user_file())
    project = _file_layer(folder / PROJECT_FILE)
    if servers := _read_mcp_servers(root / ".mcp.json"):
        found = _checked({"mcp_servers": servers}, str(root / ".mcp.json"))["mcp_servers"]
        project["mcp_servers"] = found | project.get("mcp_servers", {})
    withheld = trust.needing_trust(project, user)
    if withheld and trust.is_trusted(root, withheld):
        withheld = {}
    environment = {key: os.environ[name] for name, key in _ENVIRONMENT.items() if os.environ.get(name)}
    settings = Settings(untrusted=withheld)
    for layer in (
        user,
        {"allow": _saved_rules(root)},
        {k: v for k, v in project.items() if k not in withheld},
        environment,
    ):
        settings = _overlay(settings, layer)
    return settings


def with_overrides(settings: Settings, **flags: Any) -> Settings:
    return _overlay(settings, _checked({k: v for k, v in flags.items() if v is not None}, "the options"))


def with_variables(text: str, setting: str) -> str:
    """`text` with the value of each `${NAME}`. Settings keep the name, so that they hold no secret."""

    def value(found: re.Match[str]) -> str:
        if not os.environ.get(found[1], "").strip():
            raise UsageError(f"The setting {setting} needs the variable {found[1]}, which is not set. Export it.")
        return os.environ[found[1]].strip()

    return re.sub(r"\$\{(\w+)\}", value, text)


def _overlay(settings: Settings, layer: dict[str, Any]) -> Settings:
    merged = dict(layer)
    for key, value in layer.items():
        below = getattr(settings, key)
        if key in _ACCUMULATED:
            merged[key] = (*below, *(item for item in value if item not in below))
        elif isinstance(value, dict):
            merged[key] = below | value
    if settings.model and trust.provider_of(layer.get("model", settings.model)) != trust.provider_of(settings.model):
        # One provider's key must never go to another's URL.
        merged |= {"base_url": layer.get("base_url"), "api_key": layer.get("api_key")}
        merged["headers"] = layer.get("headers", {})
    if layer.get("check") and layer.get("no_check"):
        raise UsageError("A check is both required and turned off. Drop either --check or --no-check.")
    if layer.get("check"):
        merged["no_check"] = False
    elif layer.get("no_check"):
        merged["check"] = ()
    return replace(settings, **merged)


def _file_layer(path: Path) -> dict[str, Any]:
    values = _read_toml(path)
    version = values.pop("version", FORMAT)
    if str(version) != str(FORMAT):
        raise UsageError(
            f"{path} has settings format {version!r}, and this Assay reads format {FORMAT}. Upgrade Assay."
        )
    layer = _checked(values, str(path))
    if "api_key" in layer:
        if not (variable := re.fullmatch(r"([A-Z_][A-Z0-9_]*)|\$\{?([A-Za-z_]\w*)\}?", layer["api_key"])):
            raise UsageError(f'In {path}, api_key must name a variable and not hold a key: api_key = "WORK_API_KEY"')
        layer["api_key"] = f"${{{variable[1] or variable[2]}}}"
    if "add_dirs" in layer:
        layer["add_dirs"] = tuple(str(path.parent / os.path.expanduser(folder)) for folder in layer["add_dirs"])
    if "plugins" in layer:
        layer["plugins"] = tuple(
            str(path.parent / os.path.expanduser(p)) if p.endswith(".py") else p for p in layer["plugins"]
        )
    return layer


def _checked(values: dict[str, Any], source: str) -> dict[str, Any]:
    checked = {}
    for written, value in values.items():
        key = written.lower().replace("-", "_")
        if key not in SETTING_FIELDS:
            raise UsageError(f"Unknown setting {written!r} in {source}. {_suggestion(key)}")
        schema = schema_of(SETTING_FIELDS[key].type)
        schema = schema["anyOf"][0] if "anyOf" in schema else schema
        if schema.get("type") in ("integer", "number"):
            schema["minimum" if key in _MAY_BE_ZERO else "exclusiveMinimum"] = 0
        elif key == "check":
            schema["items"]["pattern"] = r"\S"
        elif key == "checks":
            schema["additionalProperties"]["items"]["pattern"] = r"\S"
            kinds = dict.fromkeys(_CHECK_KINDS, schema["additionalProperties"])
            schema |= {"properties": kinds, "additionalProperties": False}
        try:
            value = conform({key: _plain(value, schema)}, {"properties": {key: schema}, "required": [key]})[key]
        except InvalidValueError as problem:
            raise UsageError(f"In {source}, {problem}. Correct it and run again.") from None
        checked[key] = tuple(value) if isinstance(value, list) else value
    return checked


def _plain(value: Any, schema: dict[str, Any]) -> Any:
    """Python values as TOML would give them. One string stands for a list of one, even `[ -f x ]`."""
    if isinstance(value, str | os.PathLike) and schema.get("type") == "array":
        value = [value]
    if isinstance(value, list | tuple):
        return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in value]
    if isinstance(value, dict) and (inner := schema.get("properties", {}).get("test")):
        return {kind: _plain(commands, inner) for kind, commands in value.items()}
    return value


def _suggestion(key: str) -> str:
    import difflib

    near = difflib.get_close_matches(key, SETTING_FIELDS, n=2)
    return (
        f"Did you mean {' or '.join(map(repr, near))}?" if near else f"The settings are: {', '.join(SETTING_FIELDS)}."
    )


def _read_toml(path: Path) -> dict[str, Any]:
    if not os.path.lexists(path):
        return {}
    import tomllib

    return _parsed(path, tomllib.loads, "TOML")


def _read_mcp_servers(path: Path) -> Any:
    if not os.path.lexists(path):
        return {}
    found = _parsed(path, json.loads, "JSON")
    if found and "mcpServers" not in found and "servers" not in found:
        raise UsageError(f'{path} has no "mcpServers" object. Put the servers under that key.')
    return found.get("mcpServers", found.get("servers"))


def _parsed(path: Path, parse: Callable[[str], Any], language: str) -> dict[str, Any]:
    try:
        text = read_text(path)
    except (AssayError, OSError) as error:
        raise UsageError(f"Cannot read settings: {error}") from None
    try:
        values = parse(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid {language}: {error}. Correct it and run again.") from None
    if not isinstance(values, dict):
        raise UsageError(f"{path} must hold one {language} object. Correct it and run again.")
    return values
