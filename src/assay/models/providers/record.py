"""What Assay knows of one provider, and how that becomes a model."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from urllib.parse import urlsplit

from assay.addresses import is_loopback, parse_url
from assay.core.model import Model
from assay.errors import UsageError
from assay.models.net.auth import Auth, KeyAuth
from assay.models.net.endpoint import Endpoint
from assay.models.net.failures import Advice

KEYRING_SERVICE = "assay"


class NotSignedInError(UsageError):
    """A provider needs a key, and there is none."""


@dataclass(frozen=True)
class Key:
    """`source` is the variable that held it, "keyring" or "api_key"."""

    value: str = field(repr=False)
    source: str

    def __post_init__(self) -> None:
        if not (self.value.isascii() and self.value.isprintable()):
            raise UsageError(
                f"The key from {self.source} holds a line break or a character that no key has. Copy it again."
            )


@dataclass(frozen=True)
class Options:
    """What the user chose for one model."""

    base_url: str | None = None
    effort: str | None = None
    window: int | None = None
    api_key: Key | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


def checked_key(api_key: object) -> Key | None:
    if api_key is None:
        return None
    if not (isinstance(api_key, str) and api_key.strip()):
        raise UsageError("api_key is empty or is not text. Give the key, or leave api_key out.")
    return Key(api_key.strip(), "api_key")


def checked_headers(headers: object, source: str = "headers") -> dict[str, str]:
    """With names in lower case. An error never quotes a value, which may be a secret."""
    if not isinstance(headers, Mapping):
        raise UsageError(f"{source} must map the names of headers to text.")
    for name, value in headers.items():
        if not (isinstance(name, str) and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII)):
            raise UsageError(f"A name in {source} is not the name of a header. Use letters, digits and hyphens.")
        if name.lower() in ("content-length", "transfer-encoding", "accept-encoding"):
            raise UsageError(f"Assay sets the header {name} itself. Remove it from {source}.")
        if not (isinstance(value, str) and value.strip().isascii() and value.strip().isprintable()):
            raise UsageError(f"The value of {name} in {source} must be ASCII text on one line.")
    return {name.lower(): value.strip() for name, value in headers.items()}


@dataclass(frozen=True)
class Provider:
    """One provider's address, keys, authentication, API and default model. Nothing else in Assay lists them.

    A provider that signs in or finds its address in a way of its own overrides `auth` or `address`.
    """

    name: str
    # The class that speaks its API, as `module:Class`. It is loaded only when used.
    api: str = "assay.models.apis.chat_completions:ChatCompletionsModel"
    url: str = ""
    url_variables: tuple[str, ...] = ()
    # The variables that may hold a key, in order, each with the header that carries it.
    keys: Mapping[str, str] = field(default_factory=dict)
    # The variable to ask users for, where that is not the first.
    usual_key: str = ""
    # Variables that give one header each, and one that holds lines of `Name: value`.
    header_variables: Mapping[str, str] = field(default_factory=dict)
    custom_headers_variable: str = ""
    # With one, a key in the environment is enough to choose this provider.
    default_model: str = ""
    # How its models' names begin, for the hint when a user leaves the provider out.
    families: str = ""
    # Its id in the price table.
    priced_as: str = ""
    # What its host is known to refuse. Any other refusal is learnt from an error.
    refuses: frozenset[str] = frozenset()

    @property
    def key_variable(self) -> str:
        """The variable that users are told to set."""
        return self.usual_key or next(iter(self.keys), "")

    def find_key(self, use_keyring: bool = True) -> Key | None:
        for variable in self.keys:
            if value := os.environ.get(variable, "").strip():
                return Key(value, variable)
        return self._key_in_keyring() if use_keyring and self.keys else None

    def given_address(self, base_url: str | None) -> str:
        return base_url or next(filter(None, map(os.environ.get, self.url_variables)), "")

    def address(self, base_url: str | None) -> str:
        """The base URL in force, or nothing for a provider that has no server."""
        url = self.given_address(base_url) or self.url
        if not url:
            raise UsageError(
                f"The {self.name} provider needs an address. Add --base-url, such as http://localhost:8080/v1."
            )
        return url

    def serving(self, name: str) -> "Provider":
        """The record for the model `name`, where a provider has several APIs."""
        return self

    def seller(self, url: str) -> str:
        """What the price table knows this provider by, or nothing if its models have no list price."""
        return self.priced_as

    def is_hosted_at(self, url: str) -> bool:
        return bool(self.url) and urlsplit(self.url).hostname == parse_url(url).hostname

    def open(self, name: str, options: Options, host: "Provider | None" = None) -> Model:
        """A model that has made no request yet. `host` is the provider at whose own host the address lies, if any."""
        if not name:
            raise UsageError(f"Which {self.name} model? Name it, as in --model {self.name}:NAME.")
        url = self.address(options.base_url)
        # What the environment holds for this provider is not for another known service.
        headers = (self.environment_headers() if host in (None, self) else {}) | dict(options.headers)
        signed_in = bool(headers.keys() & {"authorization", *self.keys.values()})
        key = options.api_key or (None if signed_in else self.key_for(url, options, host))
        auth = self.auth(key) if key or not signed_in else None
        module, _, class_name = self.api.partition(":")
        api = getattr(import_module(module), class_name)
        advice = self.advice(name, key, host)
        endpoint = Endpoint(url, auth, headers=api.headers | headers, advice=advice, hosted=host is not None)
        chosen = {"effort": options.effort, "window": options.window, "refused": host.refuses if host else ()}
        model: Model = api(f"{self.name}:{name}", endpoint, **chosen, **self.api_options())
        return model

    def api_options(self) -> dict[str, str]:
        """Further keywords for the API's class."""
        return {}

    def environment_headers(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        for variable, header in self.header_variables.items():
            if os.environ.get(variable):
                headers |= checked_headers({header: os.environ[variable]}, variable)
        lines = (line.partition(":") for line in os.environ.get(self.custom_headers_variable, "").splitlines())
        custom = {name.strip(): value for name, colon, value in lines if colon}
        return headers | checked_headers(custom, self.custom_headers_variable)

    def key_for(self, url: str, options: Options, host: "Provider | None") -> Key | None:
        """At a known service's host, only that service's key is ever used."""
        key = (host or self).find_key(use_keyring=not is_loopback(parse_url(url)))
        if host and key is None:
            raise NotSignedInError(
                f"There is no key for {host.name}. Set {host.key_variable}, or choose another --model."
            )
        return key

    def auth(self, key: Key | None) -> Auth | None:
        if key is None:
            return None
        return KeyAuth(key.value, (self.keys.get(key.source) or self.keys[self.key_variable],))

    def advice(self, name: str, key: Key | None, host: "Provider | None") -> Advice:
        """What the user is told to do when the model `name` fails."""
        if key is None:
            bad_key = f"Set {self.key_variable}."
        else:
            bad_key = f"Check the key in {'the keyring' if key.source == 'keyring' else key.source}."
        unreachable = "Check the network, and HTTPS_PROXY if you use a proxy." if host else Advice.unreachable
        return Advice(unreachable, bad_key)

    def _key_in_keyring(self) -> Key | None:
        try:
            import keyring

            value = keyring.get_password(KEYRING_SERVICE, self.name)
        except Exception:  # Not installed, locked, or with no backend: each backend fails in its own way.
            return None
        return Key(value.strip(), "keyring") if value else None
