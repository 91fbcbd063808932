"""Telling from a command's output that the sandbox stopped it, and which rule would let it through.

This is a reading of error messages, which a command can forge. It only ever leads to a question for the user.
"""

import os
import re
import shlex
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from assay.toolchains.enclosing import top_of
from assay.workspace.network.hosts import EVERY_HOST
from assay.workspace.sandbox.environment import withheld
from assay.workspace.sandbox.grants import Grants
from assay.workspace.sandbox.home import would_take
from assay.workspace.sandbox.inside.processes import ports_in_use
from assay.workspace.sandbox.layout import TMP, Layout
from assay.workspace.sandbox.outcomes import Blocked

MAX_LINES = 200
MAX_LINE_CHARS = 1000
MAX_COMMAND_CHARS = 20_000

_READ_ONLY = re.compile(r"(?i)read-only file ?system|\bEROFS\b|resource busy|\bEBUSY\b")
_DENIED = re.compile(r"(?i)permission denied|operation not permitted|\bEACCES\b|\bEPERM\b")
_MISSING = re.compile(r"(?i)no such file|\bENOENT\b")
_REFUSED = re.compile(r"(?i)connection refused|ECONNREFUSED|(could ?n[o']t|failed to|cannot|can't) connect")
_NO_NETWORK = re.compile(
    r"(?i)network is unreachable|\b(ENETUNREACH|EAI_AGAIN|ENOTFOUND)\b|temporary failure (in name resolution|resolving)"
    r"|could ?n[o']t resolve (host|proxy)|name or service not known|nodename nor servname|dial (tcp|udp):? lookup"
    r"|failed to lookup address|UnknownHostException|unable to resolve host|network (connectivity is|was) disabled"
    r"|--offline was specified|you're using offline mode|Failed to establish a new connection: \[Errno -"
)
_STASH = re.compile(r"(?m)(^|[;&|(])\s*git( -[cC] \S+| --\S+)* stash\b(?! (list|show|-h|--help))")
_STASHED = re.compile(r"Saved working directory|No local changes|Dropped \S*stash|not a git repository")
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1)[\]'\")]*(?:[:/]|,? (?:port[ =])?)(\d{1,5})\b")
_QUOTED = re.compile(r"""['"`‘]([^'"`‘’]+)['"`’]""")
_BARE = re.compile(r"""(?:^|(?<=[\s=(])|(?<=unix://))[^\s'"`‘’:,()]*[/.][^\s'"`‘’:,()]*""")
_BEFORE_REASON = re.compile(r"(?:^|: )([^:'\"‘]*[/.][^:]*): [^:]*$")
READ_ONLY_PROJECT = Blocked(
    "", "The project is read-only for now. Run this on a copy in $TMPDIR, or say what should change."
)


@dataclass(frozen=True)
class Attempt:
    """A command that ran under `layout`, with what else is needed to judge its output."""

    command: str
    cwd: Path
    layout: Layout
    git_folders: Sequence[Path]
    private_loopback: bool
    # Whether this backend keeps `.git` read-only for this command.
    git_closed: bool = False
    git_elsewhere: Path | None = None


def explain(attempt: Attempt, output: str, failed: bool) -> Blocked | None:
    """A command that succeeded may still have been stopped in part, but only its last words are believed."""
    lines = [line[:MAX_LINE_CHARS] for line in output.rsplit("\n", MAX_LINES + 1)[-(MAX_LINES if failed else 6) :]]
    # Rust programs give the path on one line, and the reason a few lines down.
    text = re.sub(r"\s*\n\s*(Caused by|cause):\s*", ": ", "\n".join(line.strip() for line in lines))
    for line in reversed(text.split("\n")):
        if blocked := _file(attempt, line[: 2 * MAX_LINE_CHARS]):
            return blocked
    # Only now: Node repeats the error's code, without the path, on a later line.
    if failed and any("busy" not in words.lower() for words in _READ_ONLY.findall(text)):
        if attempt.layout.grants.read_only:
            return READ_ONLY_PROJECT
        return Blocked("", "The sandbox blocked a write outside the project. The user can allow it with --add-dir DIR.")
    return _silent_git(attempt, text) or _network(attempt, text) or (_variable(attempt, text) if failed else None)


def _asking(rule: str, what: str) -> Blocked:
    return Blocked(rule, f"The sandbox {what}. The user can allow it with --allow {shlex.quote(rule)}.")


def _file(attempt: Attempt, line: str) -> Blocked | None:
    read_only, denied = _READ_ONLY.search(line), _DENIED.search(line)
    if not (read_only or denied or _MISSING.search(line) or _REFUSED.search(line)):
        return None
    layout = attempt.layout
    for path in _paths_in(line, attempt):
        access = layout.access_to(path)
        if _is_socket(path) and path not in layout.grants.sockets and (denied or access != "write"):
            return _asking(f"socket({path})", f"blocked the host's socket {path}")
        if access == "hide":
            hidden = next(above for above in (path, *path.parents) if above in layout.access)
            rule = shlex.quote(f"dir({hidden})")
            return Blocked(
                "", f"The sandbox hides {hidden}, which is private. The user can open it with --allow {rule}."
            )
        if access == "read" and (
            read_only or (denied and not _is_run(path, attempt.command) and _user_could_write(path))
        ):
            return _write(attempt, path)
    return None


def _write(attempt: Attempt, path: Path) -> Blocked:
    layout = attempt.layout
    if layout.grants.read_only:
        return READ_ONLY_PROJECT
    in_git = [folder for folder in attempt.git_folders if path.is_relative_to(folder)]
    if (
        in_git
        and not layout.grants.git
        and not {"hooks", "config", "config.lock"} & set(path.parts[len(in_git[-1].parts) :])
    ):
        return _asking("git", "keeps .git read-only")
    if in_git or any(path.is_relative_to(folder) for folder in layout.having("write")):
        return Blocked("", f"The sandbox keeps {path} read-only, whatever is allowed. Ask the user to change it.")
    folder = next(above for above in (path, *path.parents) if os.path.isdir(above))
    what = f"The sandbox blocked a write to {path}, outside the project."
    if folder == TMP.resolve():
        return Blocked("", f"{what} Use $TMPDIR instead.")
    # A single yes must not open the home folder, the system, or everything beside the project.
    wide = len(folder.parts) <= 2 or any(inner.is_relative_to(folder) for inner in (Path.home(), attempt.cwd))
    remedy = f"The user can allow it with --add-dir {shlex.quote(str(folder))}."
    if path.is_relative_to(top := top_of(attempt.cwd)):
        remedy = f"To work on all of the repository, the user can start with -C {shlex.quote(str(top))}. {remedy}"
    if wants_home := would_take(path, folder):
        remedy = f"If the program only needs a place for its own files, run it with HOME=$TMPDIR. {remedy}"
    return Blocked("" if wide else f"dir({folder})", f"{what} {remedy}", wants_home)


def _silent_git(attempt: Attempt, text: str) -> Blocked | None:
    """`git stash` fails without a word when it cannot lock the index, and the line may well go on."""
    if not _STASH.search(attempt.command[:MAX_COMMAND_CHARS]) or _STASHED.search(text):
        return None
    if attempt.git_closed:
        if attempt.layout.grants.read_only:
            return READ_ONLY_PROJECT
        return _asking("git", "keeps .git read-only, so git stash did nothing")
    if (folder := attempt.git_elsewhere) and attempt.layout.access_to(folder) == "read":
        return _write(attempt, folder / "index")
    return None


def _network(attempt: Attempt, text: str) -> Blocked | None:
    grants = attempt.layout.grants
    if grants.shares_network:
        return None
    if _REFUSED.search(text):
        ports = {int(port) for port in _LOCAL_PORT.findall(f"{text}\n{attempt.command[:MAX_LINE_CHARS]}")}
        closed = (ports - grants.loopback_ports(ports_in_use) - grants.served) & ports_in_use()
        if attempt.private_loopback and closed:
            return _asking(f"port({min(closed)})", f"has its own loopback, and blocked the host's port {min(closed)}")
        if not ports and re.search(r"(?i)connect to \S+ port (80|443)\b|:443: connect|ECONNREFUSED \S+:443", text):
            return _closed_network(grants)
    return _closed_network(grants) if _NO_NETWORK.search(text) else None


def _closed_network(grants: Grants) -> Blocked:
    """The program did not go through the proxy, so which host it wanted is not known."""
    if grants.denied_hosts and EVERY_HOST not in grants.denied_hosts:
        why = "While a deny rule names a host, only programs that use HTTPS_PROXY reach the network."
        return Blocked("", f"The sandbox blocks the network. {why}", is_about_network=True)
    remedy = "The user can allow it with --allow network, or one host with --allow 'network(HOST)'."
    return Blocked("network", f"The sandbox blocks the network. {remedy}", is_about_network=True)


def _variable(attempt: Attempt, text: str) -> Blocked | None:
    for name in withheld(attempt.layout.grants.variables):
        if name.isidentifier() and name.isascii() and re.search(rf"\b{name}\b", text):
            return _asking(f"env({name})", f"withholds the secret in the variable {name}")
    return None


def _paths_in(line: str, attempt: Attempt) -> list[Path]:
    """The last path named is the likeliest: a line starts with the program, and a copy names its target last."""
    names = [
        *_BEFORE_REASON.findall(line),
        *reversed(_QUOTED.findall(line)),
        *reversed(_BARE.findall(line.partition(": ")[2] or line)),
    ]
    paths = []
    for name in names[:12]:
        if name.isprintable() and not name.startswith(("/dev/", "/proc/", "//")):
            # Git names its files from the top of the repository, wherever it was started.
            base = attempt.git_folders[0].parent if attempt.git_folders and name.startswith(".git/") else attempt.cwd
            with suppress(OSError):
                paths.append(Path(os.path.realpath(base / name)))
    return paths


def _is_socket(path: Path) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False


def _is_run(path: Path, command: str) -> bool:
    """Running a file that is no program is denied in the same words as writing to it."""
    return re.search(rf"(^|[;&|(\n])\s*[^\s;&|<>]*{re.escape(path.name)}(\s|$)", command[:MAX_LINE_CHARS]) is not None


def _user_could_write(path: Path) -> bool:
    return os.access(next(above for above in (path, *path.parents) if os.path.exists(above)), os.W_OK)
