"""What may have to be asked before a chat can start: trust in the project's settings, and which model to use."""

import os
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from assay.cli.chat.input.questions import Questions
from assay.cli.chat.render.printer import Printer
from assay.coder.wiring import model_options
from assay.core.threads import in_thread
from assay.errors import UsageError, missing_extra
from assay.models.providers import choose_model, open_model, split_spec
from assay.models.providers.builtin import PROVIDERS
from assay.models.providers.record import KEYRING_SERVICE, Provider
from assay.places import private_dir, state_dir, write_whole
from assay.project import trust
from assay.project.settings import Settings, load_settings, user_file
from assay.text import read_text

_CHOSE_LOCAL = "chose-local"
_BUILT_IN = "local: free and private, but slow and weak. Downloads 2 to 4 GB once"
_OPTIONS = {
    _BUILT_IN: "local",
    **{f"{p.name}: needs an API key": f"{p.name}:{p.default_model}" for p in PROVIDERS.values() if p.default_model},
}


class Welcome:
    def __init__(self, printer: Printer, questions: Questions) -> None:
        self._printer = printer
        self._questions = questions

    async def with_trust(self, root: Path, settings: Settings, flags: dict[str, Any]) -> Settings:
        if not settings.untrusted:
            return settings

        def show() -> None:
            self._printer.note(
                "This project's settings can start programs, loosen the sandbox or send your code elsewhere:", "heading"
            )
            for line in trust.describe(settings.untrusted):
                self._printer.line(line)

        if await self._questions.confirm("Trust them?", show):
            trust.grant_trust(root, settings.untrusted)
            return load_settings(root, **flags)
        self._printer.note("Continuing without those settings. To trust them later, run: assay trust")
        return replace(settings, untrusted={})

    async def with_model(self, settings: Settings) -> tuple[Settings, str]:
        """Settings that name a model, and why that one, unless the user named it."""
        if settings.model:
            return settings, ""
        model, why = await in_thread(choose_model, settings.base_url, settings.api_key)
        # Saving `local` as a setting would hide a key or an Ollama that turns up later.
        settled = state_dir() / _CHOSE_LOCAL
        if model != "local" or settled.exists() or not self._printer.terminal.attended:
            return replace(settings, model=model), why
        chosen, _ = await self._choose(
            "Welcome. Assay found no API key and no running Ollama. Choose a model:", settings
        )
        return chosen, ""

    async def sign_in(self, settings: Settings) -> bool:
        """Set up a model for other runs, such as an editor's. Whether it will still be set up next time."""
        if not self._printer.terminal.attended:
            raise UsageError("--login asks questions, so it needs a terminal. Or set a provider's key variable.")
        if settings.model:
            _, lasts = await self._set_up(settings.model, settings, new_key=True)
        else:
            settings, lasts = await self._choose("Choose a model:", settings, new_key=True)
        if lasts:
            self._printer.note(f"Assay will use {settings.model}.")
        return lasts

    async def _choose(self, heading: str, settings: Settings, new_key: bool = False) -> tuple[Settings, bool]:
        while True:
            prompt = "A number, or PROVIDER:NAME (Enter for 1):"
            answer = await self._questions.pick(heading, list(_OPTIONS), prompt, default="1")
            try:
                chosen, lasts = await self._set_up(_OPTIONS.get(answer or _BUILT_IN, answer or ""), settings, new_key)
            except UsageError as error:
                self._printer.note(str(error), "bad")
                continue
            if chosen.model == "local":
                with suppress(OSError):
                    private_dir(state_dir())
                    (state_dir() / _CHOSE_LOCAL).touch()
            elif lasts:
                is_compatible = split_spec(str(chosen.model))[0] == "compatible"
                self._save({"model": chosen.model, "base_url": chosen.base_url if is_compatible else None})
            return chosen, lasts

    async def _set_up(self, model: str, settings: Settings, new_key: bool) -> tuple[Settings, bool]:
        """With `new_key`, a key is asked for even if there is one: it may be wrong, or set in this shell only."""
        provider, lasts = split_spec(model)[0], True
        if provider == "local" and not find_spec("xllamacpp"):
            raise missing_extra("The built-in engine", "local")
        record = PROVIDERS.get(provider)
        if record and record.url and not settings.api_key and (new_key or not record.find_key()):
            lasts = await self._ask_for_key(record)
        if provider == "compatible" and not settings.base_url:
            url = await self._questions.ask("The server's URL, such as http://localhost:8080/v1:", (), takes_text=True)
            settings = replace(settings, base_url=url)
        await open_model(model, **model_options(settings)).aclose()
        return replace(settings, model=model), lasts

    async def _ask_for_key(self, provider: Provider) -> bool:
        """Whether the key will still be there next time."""
        variable = provider.key_variable
        key = await self._questions.ask(f"Paste your {provider.name} API key:", (), takes_text=True, secret=True) or ""
        if not key.strip():
            raise UsageError("No key was given. Paste one, or choose another model.")
        if not (key.isascii() and key.isprintable()):
            raise UsageError("That is not a key: it holds a line break or an unusual character. Copy it again.")
        os.environ[variable] = key
        try:
            import keyring

            await in_thread(keyring.set_password, KEYRING_SERVICE, provider.name, key)
        except Exception:  # Not installed, locked, or with no backend: each backend fails in its own way.
            self._printer.note(
                f"No keyring is available, so the key lasts until you leave. To keep it, export {variable}."
            )
            return False
        self._printer.note("The key is saved in your system's keyring.")
        return True

    def _save(self, values: dict[str, str | None]) -> None:
        import tomllib

        import tomli_w

        path = user_file()
        try:
            old = read_text(path) if path.exists() else ""
            saved = tomllib.loads(old)
            added = {key: value for key, value in values.items() if value and saved.get(key) != value}
            # At the top of the file, a key cannot fall inside one of its tables.
            text = tomli_w.dumps(added) + old
            tomllib.loads(text)
            private_dir(path.parent)
            write_whole(path.resolve(), text.encode(), private=False)
        except (OSError, tomllib.TOMLDecodeError) as error:
            self._printer.note(f"The choice could not be saved in {path}: {error}", "warning")
        else:
            self._printer.note(f"Saved in {path}.")
