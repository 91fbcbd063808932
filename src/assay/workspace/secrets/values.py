"""Which named values are secrets, which are plainly harmless, and what stands in for a secret."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import TypeAlias
from urllib.parse import unquote

MIN_SECRET_CHARS = 8
MAX_SECRET_CHARS = 16_384

# A text to hide, and what to show in its place.
Replacement: TypeAlias = tuple[str, str]

_SECRET_NAME = (
    r"(?i)secret|passw(or)?d|passphrase|credential|apikey|(private|access)_?key|connection_?string|webhook|token(_|$)"
    r"|(^|[_.:-])(keys?|pass|pw|pat|auth|authorization|jwt|dsn|cookie|salt|pin)([_.-]|$)|(?<!max)_tokens(_|$)|_pwd$"
    r"|^(op|bw)_session"
)
# Names that look secret and are not. Git refuses to run when one of its numbered keys is missing.
_LOOK_ALIKES = r"GIT_CONFIG_KEY_\d+|SSH_AUTH_SOCK|COREPACK_INTEGRITY_KEYS|PYTHON_KEYRING_BACKEND"
_PROVIDER_KEY = (
    r"(ANTHROPIC|(AZURE_)?OPENAI|GEMINI|GOOGLE|OPENROUTER|OLLAMA|DEEPSEEK|GROQ|MISTRAL|COMPATIBLE|ASSAY)"
    r"_\w*(API_KEY|TOKEN|CUSTOM_HEADERS)|AWS_BEARER_TOKEN_BEDROCK"
)
_KNOWN_FORM = r"-----BEGIN [A-Z ]*PRIVATE KEY|^(sk-|gh[pousr]_|github_pat_|glpat-|xox[abp]-)[\w-]{16,}"
_URL_CREDENTIALS = r"(?<=://)[^/\s:@]*:[^/\s]+@|(?<=://)[\w-]{20,}@"

# How the names of ordinary settings end: AUTH_TYPE is one, though AUTH is not.
_ORDINARY_ENDINGS = (
    "address|algorithm|backend|bucket|connection|database|db|debug|dir|directory|domain|driver|email|enabled|encoding"
    "|endpoint|engine|env|environment|file|folder|format|from|home|hosts?|hostname|id|interval|issuer|lang|language"
    "|length|level|limit|locale|method|mode|model|module|name|origins?|path|port|prefix|profile|project|provider|queue"
    "|region|registry|repository|retries|root|schema|scheme|scopes?|server|size|stage|theme|timeout|timezone|title|ttl"
    "|type|tz|uri|url|user|username|version|workers|zone"
)
_ORDINARY_NAME = rf"(?i)(^|[_.:-])({_ORDINARY_ENDINGS})$|^(pg)?(host|port|user|database)$|sslmode$|^max_|expir"
# These endings say whose secret it is: PASSWORD_DB is one, though PASSWORD_FILE is not.
_OWNED_SECRET = (
    r"(?i)(pass(w(or)?d|phrase)?|pwd|secret|token|(api|access)_?key)[_.-]"
    r"(bucket|database|db|email|host|project|queue|registry|repository|root|server|stage|user)$"
)
_PUBLIC_NAME = r"(?i)(?<![a-z])(public|publishable)(key)?(?![a-z])"
_SWITCH = r"(?i)|true|false|yes|no|on|off|none|null|nil|0|1"
_REFERENCE = r"\$[A-Z0-9_]+|\$[a-z0-9_]+|\$\{\w+\}|\$\([\w ./~-]+\)|\[redacted:\w+\]"
_PLAIN_VALUE = (
    r"(?i)\d{1,5}(\.\d{1,3})?[a-z]{0,3}|(localhost|\d{1,3}(\.\d{1,3}){3})(:\d+)?|\*|utf-?8|json|auto|default"
    r"|dev(elopment)?|prod(uction)?|test(ing)?|staging|local|trace|debug|info|warn(ing)?|error|(en|dis)abled"
)
_PATH = r"(\.{0,2}|~|\$\w+|\$\{\w+\})(/[\w.@-]+)+/?"
_KEY_FILE = r"(?i)\.(json|pem|key|p8|p12|pfx|jks|crt|pub|gpg|asc|ya?ml|toml|txt|env)$|/\.ssh/|/secrets/"
# A step of a path such as aB3xK9, which no person would name a folder.
_GENERATED_STEP = r"/(?=[^/]*[a-z][A-Z0-9])(?=[^/]*[A-Z])(?=[^/]*\d[A-Za-z])[A-Za-z0-9]{5,}(/|$)"
_WORD = r"[a-z_-]{,11}"
_PIECE = r"[A-Za-z]{1,14}|[a-z0-9]{0,4}"
# "the password for staging is X", "login: admin / X", or "admin password X" with nothing after it.
_PASSWORD_WORD = r"pass(w(or)?d|phrase|code)?|pwd?|pin"
_GIVEN_IN_PROSE = (
    rf"(?i)\b(({_PASSWORD_WORD}|secret|token|key|login|cred(ential)?)s?\b[^:=]{{0,60}}?(\s(is|was|are)\b:?|[:=](?!//)|->)"
    rf"|({_PASSWORD_WORD})(?=\s+\S+$))\s*(?P<value>\S.*)"
)

# The keys of model services that were given by other means than their usual variables.
_declared_keys: set[str] = set()


def declare_key(key: str) -> None:
    """From now on treat this as a provider's key, in whichever variable it stands."""
    if _is_distinctive(key):
        _declared_keys.add(key)


def is_provider_key(name: str, value: str) -> bool:
    return value in _declared_keys or re.fullmatch(_PROVIDER_KEY, name) is not None


def is_secret(name: str, value: str) -> bool:
    """Whether a variable or a setting is a secret, by its name or by a well-known form of its value."""
    if re.fullmatch(_LOOK_ALIKES, name):
        return False
    return is_provider_key(name, value) or bool(re.search(_SECRET_NAME, name) or re.search(_KNOWN_FORM, value))


def is_harmless(name: str, value: str) -> bool:
    """Whether a value is plainly no secret: a switch, a reference, or a number, address or name that looks like one."""
    if re.fullmatch(_SWITCH, value) or (re.fullmatch(_REFERENCE, value) and not _looks_random(value)):
        return True
    if len(value) > MAX_SECRET_CHARS or re.search(_KNOWN_FORM, value) or is_provider_key(name, value):
        return False
    if re.search(_PUBLIC_NAME, name) and not re.search(r"(?i)secret|passw|private", name):
        return not re.search(r"[@=;]", value.rstrip("="))
    # Folders such as python311 mix letters and digits, and hiding the project's own path would hide every other.
    if not is_secret(name, value) and re.fullmatch(_PATH, value):
        if re.search(_GENERATED_STEP, value) and not _exists(value):
            return False
        if not re.search(r"[A-Za-z0-9]{16}", value):
            return True
    if _looks_random(value) or re.search(r"(?i)webhook", name):
        return False
    is_ordinary = re.search(_ORDINARY_NAME, name) and not re.search(_OWNED_SECRET, name)
    if is_secret(name, value) and not is_ordinary:
        # GOOGLE_APPLICATION_CREDENTIALS says where a secret is. But a password, too, may have slashes in it.
        return bool(re.fullmatch(_PATH, value) and (re.search(_KEY_FILE, value) or _exists(value)))
    if "://" in value:
        return _is_plain_url(value)
    if is_ordinary:
        return re.fullmatch(r"[\w ,./:@~*${}+-]*", value) is not None and not re.search(r":[^/]*@", value)
    return bool(re.fullmatch(_PLAIN_VALUE, value) or re.fullmatch(_PATH, value))


def without_url_credentials(text: str) -> str:
    return re.sub(_URL_CREDENTIALS, "", text)


def secrets_in_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Each secret, with what stands in for it. Most variables are harmless, so here it takes a sign to be hidden."""
    found = dict.fromkeys(_declared_keys, placeholder("API_KEY"))
    for name, value in environment.items():
        if is_secret(name, value):
            found.update(hide(name, value))
        elif "://" in value:
            found.update(url_credentials(name, value))
    return found


def hide(name: str, value: str, source: str = "") -> Iterator[Replacement]:
    """The replacements that hide a value, unless it is harmless. `source` is the text that it was parsed from.

    A value that could as well be a word of the project is hidden only beside its name.
    """
    if is_harmless(name, value):
        return
    stand_in, is_named = placeholder(name), is_secret(name, value)
    if credentials := list(url_credentials(name, value)):
        yield from credentials
        if is_harmless("url", without_url_credentials(value)):
            return
    yield from ((line, placeholder("PRIVATE_KEY")) for line in private_key_lines(value))
    # Parts, which a program may print by themselves: of a connection string, a query, a header, or many lines.
    for part in re.finditer(r"""(?<![\w-])([\w-]{1,64})["']?(?:=|: ?)["']?(?:Bearer )?([^;&,"'\n]+)""", value):
        if (is_secret(part[1], part[2]) or part[1].lower() == "pwd") and _is_distinctive(part[2]):
            yield part[2], stand_in
    yield from ((token, stand_in) for token in random_tokens(value))
    lines = value.splitlines() if "PRIVATE KEY" not in value else []
    for piece in dict.fromkeys([value, *map(str.strip, lines)]):
        if _is_distinctive(piece) and piece not in name and (is_named or not _is_wordy(piece)):
            yield piece, stand_in
    yield from ((f"{name}={quote}{value}", f"{name}={quote}{stand_in}") for quote in ("", '"', "'"))
    if beside := re.search(rf"""({re.escape(name)}["']?[ \t]*[=: \t][ \t]*["']?){re.escape(value)}""", source):
        yield beside[0], beside[1] + stand_in


def url_credentials(name: str, text: str) -> Iterator[Replacement]:
    """A URL keeps its address and its user's name."""
    for found in re.findall(_URL_CREDENTIALS, text):
        user, colon, password = found.removesuffix("@").partition(":")
        if not colon or _looks_random(user):  # A token in the place of a name.
            user, colon, password = "", "", found.removesuffix("@")
        if not re.fullmatch(_REFERENCE, password) or _looks_random(password):
            yield f"//{found}", f"//{user}{colon}{placeholder(name)}@"
            yield from ((part, placeholder(name)) for part in {password, unquote(password)} if _is_distinctive(part))


def in_prose(text: str) -> Iterator[Replacement]:
    """Hides what a comment gives as a password, and each word that looks like one. Other comments stay readable."""
    stand_in, shown, tail = placeholder("SECRET"), text, ""
    if (given := re.search(_GIVEN_IN_PROSE, text[:MAX_SECRET_CHARS])) and not is_harmless("secret", given["value"]):
        shown, tail = text[: given.start("value")], stand_in
        word = given["value"].split()[0].strip("\"'`.,;()")
        if _is_distinctive(word) and not _is_wordy(word):
            yield word, stand_in
    shown = re.sub(r"\S+", lambda word: stand_in if _looks_like_password(word[0]) else word[0], shown) + tail
    if shown != text:
        yield text, shown


def private_key_lines(text: str) -> Iterator[str]:
    """Line by line, since a result may number the lines or show only some."""
    for block in text.replace("\\n", "\n").split("-----BEGIN ")[1:]:
        title, _, body = block.partition("-----END ")[0].partition("-----")
        if "PRIVATE KEY" in title:
            yield from re.findall(r"[A-Za-z0-9+/=]{16,4096}", body)


def random_tokens(text: str) -> Iterator[str]:
    """The words that can only be keys, wherever in a secret they stand."""
    words = re.findall(r"[\w+-]{20,4096}", text, re.ASCII)
    return (word for word in words if _looks_random(word) and re.search(r"\d", word))


def placeholder(name: str) -> str:
    return "[redacted:{}]".format(re.sub(r"\W", "_", name.rpartition(":")[2], flags=re.ASCII)[:64] or "SECRET")


def _exists(path: str) -> bool:
    full = os.path.expanduser(os.path.expandvars(path))
    return os.path.isabs(full) and os.path.lexists(full)


def _is_plain_url(value: str) -> bool:
    address, _, query = value.partition("?")
    if not re.fullmatch(r"[\w+-]+://[\w.:,/~*${}\[\]-]*", without_url_credentials(address)) or "@" in address:
        return False
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    return not re.search(r"/\d{7}", address) and all(sign and is_harmless(name, text) for name, sign, text in pairs)


def _looks_random(text: str) -> bool:
    for run in re.findall(r"[A-Za-z0-9]{8,}", text):
        has_both = not run.isalpha() and not run.isdigit()
        if has_both or len(run) >= 24 or len(re.findall(r"[a-z][A-Z]", run)) >= 4:
            return True
    return False


def _looks_like_password(word: str) -> bool:
    """Letters with digits, as in hunter2, in what is no address, path or version."""
    if re.search(r"://|^\W*(v\d|(oauth|sha|base|python|utf-?|[hr]s)\d+\W*$)", word.lower()) or re.fullmatch(
        _PATH, word
    ):
        return False
    return any(not run.isalpha() and not run.isdigit() for run in re.findall(r"[A-Za-z0-9!@$%*]{6,}", word.rstrip("!")))


def _is_wordy(text: str) -> bool:
    """Whether it reads like a module's name, a relative path or a title, which the project may well use elsewhere."""
    pieces = re.split(r"[ _./:,@-]+", text)
    return all(re.fullmatch(_PIECE, piece) for piece in pieces) and not _looks_random(text)


def _is_distinctive(value: str) -> bool:
    """Hiding a password such as `postgres` wherever it occurs would make the project unreadable."""
    return MIN_SECRET_CHARS <= len(value) <= MAX_SECRET_CHARS and not re.fullmatch(_WORD, value)
