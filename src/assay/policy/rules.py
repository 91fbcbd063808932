"""Allow and deny rules: a grant, a tool's name, `bash(PATTERN)`, or a file tool with a path pattern."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, TypeAlias

from assay.errors import UsageError
from assay.workspace.sandbox.grants import FORMS, Grants, is_grant

# A word of a command, or None where only running the shell would tell.
Word: TypeAlias = str | None
Access: TypeAlias = Literal["read", "write"]

MAX_RULE_CHARS = 100_000

_RULE = re.compile(r"([A-Za-z0-9_*-]+)(?:\((.*)\))?", re.DOTALL)
_ACCESS: dict[str, Access] = {"read_file": "read", "read_files": "read", "write_file": "write", "edit_file": "write"}
# In the text that patterns are matched against, these stand for what must not act as a wildcard or a separator.
_UNKNOWN, _SPACE, _STAR = "\0", "\1", "\2"
# "Always" for one of these must not stand for everything that it could be told to do.
_OPEN_ENDED = re.compile(
    r"rm|mv|cp|dd|ln|tee|chmod|chown|kill|sudo|doas|curl|wget|ssh|scp|rsync|find|sed|awk|eval|source|\."
    r"|(ba|z|da)?sh|python[\d.]*|node|deno|perl|ruby|php"
)


class Rules:
    """One list of rules. Iterating gives them as they were written."""

    def __init__(self, rules: Iterable[str] = ()) -> None:
        self._written: list[str] = []
        self._tools: list[str] = []
        self._lines: list[str] = []
        self._commands: list[str] = []
        self._paths: dict[Access, list[str]] = {"read": [], "write": []}
        self.grants = Grants()
        for rule in [rules] if isinstance(rules, str) else rules:
            self.add(rule)

    def __iter__(self) -> Iterator[str]:
        return iter(self._written)

    def add(self, rule: str) -> None:
        rule = rule.strip()
        match = _RULE.fullmatch(rule) if len(rule) <= MAX_RULE_CHARS else None
        name, pattern = (match[1].lower(), (match[2] or "").strip()) if match else ("", "")
        if rule in self._written:
            return
        if is_grant(rule):
            self.grants = self.grants.adding(rule)
        elif match and (match[2] is None or (name, pattern) == ("bash", "*")):
            self._tools.append(name)
        elif name == "bash" and pattern:
            self._lines.append(pattern.replace("\\*", "*"))
            self._commands.append(_command_pattern(pattern))
        elif name in _ACCESS and pattern:
            self._paths[_ACCESS[name]].append(os.path.normpath(os.path.expanduser(pattern)))
        else:
            raise UsageError(
                f"{rule[:200]!r} is not a rule. Write {FORMS}, "
                "a tool's name, bash(git push *), read_file(PATH) or write_file(PATH)."
            )
        self._written.append(rule)

    @property
    def concern_commands(self) -> bool:
        """Whether a shell line has to be parsed to apply these rules."""
        return bool(self._commands or self._paths["write"])

    @property
    def concern_writes(self) -> bool:
        return bool(self._paths["write"])

    def name_tool(self, name: str) -> bool:
        return any(_fits(pattern, name.lower()) for pattern in self._tools)

    def name_line(self, line: str) -> bool:
        return line.strip() in self._lines

    def name_path(self, access: Access, path: Path, root: Path) -> bool:
        """A pattern without a slash matches at any depth, and one that matches a folder covers what is in it."""
        if not self._paths[access]:
            return False
        around = [path, *path.parents]
        inside = [part.relative_to(root) for part in around if part.is_relative_to(root)]
        names = [*map(str, around), *map(str, inside)]
        return any(
            fnmatchcase(name, pattern)
            for pattern in self._paths[access]
            for name in (names if "/" in pattern else [part.name or "." for part in inside] or [path.name])
        )

    def permit(self, words: Sequence[Word]) -> bool:
        """Read as allow rules: the command must match as written. A harmless program's bare name is enough."""
        text, program = _joined(words), words[0]
        if program is None:
            return False
        return (program in self._commands and not _OPEN_ENDED.fullmatch(os.path.basename(program))) or any(
            _fits(pattern, text) or _fits(pattern.removesuffix(" *"), text) for pattern in self._commands
        )

    def forbid(self, words: Sequence[Word]) -> bool:
        """Read as deny rules: the program's folder, options before a subcommand and further arguments do not matter."""
        return any(
            _fits(pattern.removesuffix(" *") + " *", text + " ")
            for text in _readings(words)
            for pattern in self._commands
        )

    def might_forbid(self, words: Sequence[Word]) -> bool:
        """Whether the words that are not known could make it a forbidden command."""
        known = [text.partition(_UNKNOWN)[0] for text in _readings(words) if _UNKNOWN in text]
        fixed = [pattern.partition("*")[0] for pattern in self._commands]
        return any(start.startswith(text) or text.startswith(start) for text in known for start in fixed)


def without_denied(allow: Iterable[str], deny: Iterable[str]) -> list[str]:
    """The allow rules, less the grants that are also denied."""
    denied = Rules(deny).grants
    return [rule for rule in allow if not denied.allows(rule)]


def rule_for_line(line: str) -> str:
    return f"bash({_literal(line.strip())})"


def rule_for_command(words: Sequence[Word]) -> str | None:
    """The rule to offer for "always", or None if only the whole line will do."""
    program, *arguments = words
    if program is None or _OPEN_ENDED.fullmatch(os.path.basename(program)):
        return rule_for_line(shlex.join(map(str, words))) if arguments and None not in words else None
    subcommand = [word for word in arguments[:1] if word and re.fullmatch(r"[a-z][a-z-]+", word)]
    return f"bash({_literal(shlex.join([program, *subcommand]))} *)"


def rule_for_path(access: Access, shown: str) -> str:
    return "{}_file({})".format(access, re.sub(r"[*?[]", r"[\g<0>]", shown))


def _literal(text: str) -> str:
    return text.replace("*", "\\*")


def _command_pattern(pattern: str) -> str:
    pattern = pattern.replace("\\*", _STAR)
    try:
        words = shlex.split(pattern)
    except ValueError:
        words = pattern.split()
    return " ".join(word.replace(" ", _SPACE) for word in words)


def _joined(words: Sequence[Word]) -> str:
    return " ".join(_UNKNOWN if word is None else word.replace(" ", _SPACE).replace("*", _STAR) for word in words)


def _readings(words: Sequence[Word]) -> list[str]:
    """`/usr/bin/git -C app push` is also `git -C app push`, `git app push` and `git push`."""
    program, *arguments = words
    starts = [0]
    for index, word in enumerate(arguments[:20]):
        previous = arguments[index - 1] or "" if index else ""
        if not ((word or "").startswith("-") or (previous.startswith("-") and "=" not in previous)):
            break
        starts.append(index + 1)
    names = {program, program and os.path.basename(program)}
    return [_joined([name, *arguments[start:]]) for name in names for start in starts]


def _fits(pattern: str, text: str) -> bool:
    """`*` is the only wildcard."""
    return fnmatchcase(text, re.sub(r"[?[]", r"[\g<0>]", pattern))
