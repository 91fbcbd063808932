"""Hold one shell line against the rules."""

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from assay.policy.rules import Rules, Word, rule_for_command, rule_for_line, rule_for_path
from assay.policy.shell_lines import ShellLine, read_line
from assay.wording import shortened
from assay.workspace.fence import Fence
from assay.workspace.sandbox.repository import GitLayout
from assay.workspace.secrets.files import is_secret_file

MAX_FOLDERS = 64

_GIT_WRITES = re.compile(
    r"(add|am|bisect|checkout|cherry-pick|commit|fetch|gc|merge|mv|pull|rebase|reset|restore|revert|rm|switch"
    r"|stash(?! list| show)|worktree (add|remove|move|prune)|submodule (add|update)|(branch|tag) (-[adDfmM] )?\w\S*)"
    r"(?!\S)(?!.* (-h|--help|--dry-run)(?!\S))"
)
# Setting one of these changes what an allowed command runs.
_STEERING = re.compile(r"PATH|IFS|ENV|BASH_\w+|SHELLOPTS|PS4|(LD|DYLD|GIT)_\w+|\w*(PAGER|EDITOR)|NODE_OPTIONS")


@dataclass
class Ruling:
    """`forbidden` is the part that a deny rule names. `open` has each reason to ask, with a rule that settles it."""

    forbidden: str = ""
    open: dict[str, str] = field(default_factory=dict)


def judge_line(line: str, allowed: Rules, denied: Rules, fence: Fence, ask_by_default: bool) -> Ruling:
    parsed = read_line(line)
    everything = parsed.commands + parsed.launched
    for words in everything:
        if denied.forbid(words):
            return Ruling(f"`{_shown(words)}`")
    folders, unsure = _possible_folders(parsed, fence), []
    for target in parsed.writes if denied.concern_writes else ():
        places = _possible_paths(target, folders, fence)
        hits = [denied.name_path("write", path, fence.root) for path in places]
        if hits and hits[-1]:
            return Ruling(f"writing to {target}")
        if not hits or any(hits):
            unsure.append(target)
    if allowed.name_line(line):
        return Ruling()
    whole = rule_for_line(line)
    if not parsed.readable:
        return Ruling(open={"Assay cannot tell which commands this line runs": whole})
    reasons = {
        f"`{_shown(words)}` may turn out to be denied": whole for words in everything if denied.might_forbid(words)
    }
    reasons |= {f"{_writing(target)}, which may turn out to be denied": whole for target in unsure}
    if ask_by_default:
        reasons |= _not_allowed(parsed, whole, allowed, fence)
    return Ruling(open=reasons)


def writes_to_git(line: str, fence: Fence) -> bool:
    """Whether a line plainly runs a git command that changes the project's own repository."""
    parsed = read_line(line)
    commands = [_git_words(words[1:]) for words in parsed.commands if os.path.basename(words[0] or "") == "git"]
    folders = _possible_folders(parsed, fence)
    if not parsed.readable or not folders or any(text.startswith(("init", "clone")) for text in commands):
        return False
    own = GitLayout.around(fence.root)
    if not own.folders or any(GitLayout.around(folder) != own for folder in folders):
        return False
    return any(_GIT_WRITES.match(text) for text in commands)


def _git_words(arguments: list[Word]) -> str:
    """From the subcommand on. Options that choose another repository are left in, and so match nothing."""
    while arguments[:1] in (["-c"], ["--no-pager"]):
        arguments = arguments[2:] if arguments[0] == "-c" else arguments[1:]
    return " ".join(word or "…" for word in arguments)


def _possible_folders(parsed: ShellLine, fence: Fence) -> list[Path]:
    """Where the line may be at any point, since each `cd` may or may not have happened. Empty if that is not known.

    The last is where it is after all of them.
    """
    folders = [fence.root]
    for move in parsed.moves:
        if move is None or len(folders) > MAX_FOLDERS or "CDPATH" in parsed.variables:
            return []
        folders += [Path(os.path.normpath(folder / _expanded(move))) for folder in folders]
    return folders


def _possible_paths(target: Word, folders: list[Path], fence: Fence) -> list[Path]:
    if target is None:
        return []
    if os.path.isabs(_expanded(target)):
        folders = [fence.root]
    return [Path(os.path.realpath(folder / _expanded(target))) for folder in folders]


def _writing(target: Word) -> str:
    return f"it writes to {target or 'a file that is chosen as it runs'}"


def _not_allowed(parsed: ShellLine, whole: str, allowed: Rules, fence: Fence) -> dict[str, str]:
    reasons = {f"it sets {name}": whole for name in parsed.variables if _STEERING.fullmatch(name)}
    for words in parsed.commands:
        if not allowed.permit(words):
            reasons[f"no rule allows `{_shown(words)}`"] = rule_for_command(words) or whole
        for path in (_real(word, fence) for word in words[1:] if word):
            if is_secret_file(path) and not allowed.name_path("read", path, fence.root):
                reasons[f"{fence.show(path)} may hold secrets"] = rule_for_path("read", fence.show(path))
    for target in parsed.writes:
        if target is None or (parsed.moves and not os.path.isabs(target)):
            reasons[_writing(target)] = whole
        elif not fence.holds(path := _real(target, fence)):
            reasons[f"it writes to {target}, outside the project"] = whole
        elif not (allowed.name_tool("write_file") or allowed.name_path("write", path, fence.root)):
            reasons[f"it writes to {target}"] = rule_for_path("write", fence.show(path))
    return reasons


def _real(word: str, fence: Fence) -> Path:
    return Path(os.path.realpath(fence.root / _expanded(word)))


def _expanded(word: str) -> str:
    return os.path.expanduser(word.replace("\0", ""))


def _shown(words: list[Word]) -> str:
    return shortened(" ".join("…" if word is None else shlex.quote(word) for word in words), 120)
