"""The ways to sign in that an editor is offered, and the test of whether one is needed."""

import sys
from importlib.util import find_spec

from acp import schema

from assay.models.providers import choose_model
from assay.models.providers.record import NotSignedInError
from assay.project.settings import Settings


def auth_methods(client: schema.ClientCapabilities | None) -> list[schema.TerminalAuthMethod | schema.AuthMethodAgent]:
    """A terminal is offered only to an editor that says it can open one, in the protocol's form or the earlier one."""
    environment = schema.AuthMethodAgent(
        id="environment",
        name="Use a key that is already set up",
        description="Run `assay --login` in a terminal, or put a provider's key in this agent's environment.",
    )
    if not client or not ((client.auth and client.auth.terminal) or (client.field_meta or {}).get("terminal-auth")):
        return [environment]
    command = {"command": sys.executable, "args": ["-P", "-m", "assay", "--login"], "label": "Sign in to Assay"}
    terminal = schema.TerminalAuthMethod(
        id="login",
        name="Sign in",
        description="Choose a model, and save its key in the system's keyring.",
        args=["--login"],
        field_meta={"terminal-auth": command},
    )
    return [terminal, environment]


def require_model(settings: Settings) -> None:
    """Raise if no model is named and none can be chosen. A named model that lacks its key raises as it is opened."""
    if (
        not settings.model
        and not find_spec("xllamacpp")
        and choose_model(settings.base_url, settings.api_key)[0] == "local"
    ):
        raise NotSignedInError("Assay found no API key and no running Ollama.")
