"""Which files hold secrets, and what to hide of one: every value that is not plainly harmless."""

import io
import json
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from assay.errors import AssayError
from assay.text import read_text
from assay.workspace.secrets.values import (
    Replacement,
    hide,
    in_prose,
    is_harmless,
    is_secret,
    placeholder,
    private_key_lines,
    random_tokens,
    url_credentials,
)

MAX_VALUES_PER_FILE = 5_000

_NAMES = {".env", ".envrc", ".netrc", ".pgpass", ".pypirc", ".git-credentials", ".htpasswd", ".dev.vars"}
_NAMES |= {"credentials.json", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk"}
_ENDINGS = (".env", ".p12", ".pfx", ".jks", ".keystore", ".ppk")
_TEMPLATE_WORDS = {"example", "sample", "template", "dist", "defaults", "schema"}
_CODE_ENDINGS = (".py", ".js", ".mjs", ".ts", ".md")
# Files of these kinds are secret only if they say so: a .pem is as often a certificate, an .npmrc only settings.
_SIGNS = {".pem": b"PRIVATE KEY", ".key": b"PRIVATE KEY", ".p8": b"PRIVATE KEY", ".npmrc": b"_auth"}
_SIGN_ENDINGS = tuple(_SIGNS)


def may_be_secret_file(name: str) -> bool:
    """Whether a file of this name may be secret. It costs no system call."""
    name = name.lower()
    if name in _NAMES or name.endswith(_SIGN_ENDINGS):
        return True
    if not name.startswith(".env.") and not name.endswith(_ENDINGS):
        return False
    return _TEMPLATE_WORDS.isdisjoint(name.split(".")) and not name.endswith(_CODE_ENDINGS)


def is_secret_file(path: Path) -> bool:
    if not may_be_secret_file(path.name) or not os.path.isfile(path):
        return False
    sign = next((sign for ending, sign in _SIGNS.items() if path.name.lower().endswith(ending)), None)
    if sign is None:
        return True
    try:
        with path.open("rb") as file:
            return sign in file.read(65_536).replace(b"\0", b"")
    except OSError:
        return False


def secrets_in_file(path: Path) -> dict[str, str]:
    """Each text to hide, with what stands in for it. The first name that a value has is the one that is shown."""
    try:
        text = read_text(path).replace("\r\n", "\n")
    except AssayError:
        return {}
    found: dict[str, str] = {}
    for secret, stand_in in _replacements(path.name.lower(), text):
        found.setdefault(secret, stand_in)
    return found


def _replacements(name: str, text: str) -> Iterator[Replacement]:
    yield from ((line, placeholder("PRIVATE_KEY")) for line in private_key_lines(text))
    if name.endswith(".json"):
        yield from _in_json(text)
    elif name == ".netrc":
        for entry in islice(re.finditer(r'\b(password|account)\s+(?:"([^"\n]+)"|(\S+))', text), MAX_VALUES_PER_FILE):
            yield from hide("password", entry[2] or entry[3], entry[0])
    elif name in (".pgpass", ".htpasswd"):
        yield from _in_last_fields(text, 4 if name == ".pgpass" else 1)
    elif name.endswith(".ppk"):
        yield from (
            (line, placeholder("PRIVATE_KEY"))
            for line in text.partition("Private-Lines:")[2].split()[1:]
            if len(line) > 15
        )
    elif name == ".git-credentials":
        yield from url_credentials("password", text)
    elif not name.startswith("id_") and not name.endswith((".pem", ".key", ".p8")):
        yield from _in_assignments(text)


def _in_assignments(text: str) -> Iterator[Replacement]:
    """Lines of `NAME=value`, as in `.env`, `.envrc`, `.npmrc` and `.pypirc`."""
    from dotenv.parser import parse_stream

    for binding in islice(parse_stream(io.StringIO(text)), MAX_VALUES_PER_FILE):
        source = binding.original.string.strip()
        if binding.key is None or binding.value is None:
            for line in source.split("\n"):
                yield from _in_loose_line(line)
        elif binding.value in source:
            yield from hide(binding.key, binding.value, source)
            yield from _in_loose_line(source.partition("=")[2].partition(binding.value or "#")[2].lstrip("'\" \t"))
        elif not is_harmless(binding.key, binding.value):
            # With escapes in it, the file spells the value in another way than a program prints it.
            yield from hide(binding.key, binding.value)
            yield from hide(binding.key, source.partition("=")[2].strip(), source)


def _in_loose_line(line: str) -> Iterator[Replacement]:
    """A comment, or a line that the parser rejects. Either may still hold a secret, such as last year's key."""
    named: list[Replacement] = []
    if pair := re.search(r"(?<![\w.-])([\w.-]{1,200})[ \t]*(=|:(?!//))[ \t]*(\S.*)", line):
        name, sign, value = pair[1], pair[2], pair[3].strip()
        if quoted := re.fullmatch(r"""(["'])(.*)\1(\s+#.*)?""", value):
            value = quoted[2]
        # In a comment, a colon is mostly prose.
        if sign == "=" or not line.lstrip().startswith("#") or is_secret(name, value):
            named = list(hide(name, value, line))
    yield from named or in_prose(line.strip())
    yield from url_credentials("password", line)
    yield from ((token, placeholder("SECRET")) for token in random_tokens(line))


def _in_json(text: str) -> Iterator[Replacement]:
    try:
        queue: list[tuple[str, object]] = [("", json.loads(text))]
    except (ValueError, RecursionError):
        for line in text.split("\n")[:MAX_VALUES_PER_FILE]:
            yield from _in_loose_line(line.replace('":', ":").rstrip(", "))
        return
    for name, value in islice(queue, MAX_VALUES_PER_FILE):
        if isinstance(value, dict):
            queue += value.items()
        elif isinstance(value, list):
            queue += [(name, item) for item in value]
        elif value is not None:
            yield from hide(name, str(value), text)


def _in_last_fields(text: str, fields_before: int) -> Iterator[Replacement]:
    for line in text.split("\n")[:MAX_VALUES_PER_FILE]:
        if entry := re.fullmatch(rf"((?:(?:\\.|[^:\\])*:){{{fields_before}}})(.+)", line.strip()):
            yield entry[0], entry[1] + placeholder("PASSWORD")
            yield from hide("PASSWORD", entry[2])
