"""The variables that commands get: the user's, without secrets, and with nothing that waits for a person."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

_PROVIDER_KEY = re.compile(r"(ANTHROPIC|OPENAI|GEMINI|GOOGLE|OPENROUTER|OLLAMA|ASSAY)_\w*(API_KEY|TOKEN)")
_SECRET_NAME = re.compile(
    r"SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY|PRIVATE_?KEY|ACCESS_?KEY|CONNECTION_?STRING|WEBHOOK"
    r"|TOKENS?(_|$)|(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|JWT|DSN|COOKIE)(_|$)|_PWD$|^(OP|BW)_SESSION",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY|^(sk-|gh[pousr]_|github_pat_|glpat-|xox[abp]-)[\w-]{16,}")
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s:@]*:[^/\s]+@|(?<=://)[\w-]{20,}@")
# Names that look secret and are not. Git refuses to run when one of its numbered keys is missing.
_HARMLESS = re.compile(r"GIT_CONFIG_KEY_\d+|SSH_AUTH_SOCK|COREPACK_INTEGRITY_KEYS|PYTHON_KEYRING_BACKEND")

_UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "AWS_PAGER": "",
    "EDITOR": "false",
    "VISUAL": "false",
    # `true` keeps a prepared message, as for a merge. For the list of a rebase it would mean yes to all, so that fails.
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "false",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_NO_INPUT": "1",
    "PYTHONUNBUFFERED": "1",
}
_FOR_PEOPLE = ("GIT_ASKPASS", "SSH_ASKPASS", "FORCE_COLOR", "CLICOLOR_FORCE", "GPG_TTY", "OLDPWD")


def command_environment(allowed: Iterable[str], confined: bool) -> dict[str, str]:
    """Provider keys are left out even with the sandbox off. `allowed` names, or patterns, pass as they are."""
    passed = {}
    for name, value in os.environ.items():
        if is_allowed(name, allowed):
            passed[name] = value
        elif name not in _FOR_PEOPLE and not _PROVIDER_KEY.fullmatch(name):
            if not confined:
                passed[name] = value
            elif not _is_secret(name, value):
                passed[name] = _URL_PASSWORD.sub("", value)
    if confined:
        passed.pop("XDG_RUNTIME_DIR", None)
    return passed | _UNATTENDED


def withheld(allowed: Iterable[str]) -> list[str]:
    """The names of the secrets that confined commands do not get, or do not get whole."""
    return [
        name
        for name, value in os.environ.items()
        if (_is_secret(name, value) or _URL_PASSWORD.search(value)) and not is_allowed(name, allowed)
    ]


def is_allowed(name: str, allowed: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in allowed)


def _is_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value)) and not _HARMLESS.fullmatch(name)
