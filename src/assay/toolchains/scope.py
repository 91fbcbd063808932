"""What a check reaches: the toolchains that it runs, and so the source files that its pass says something about."""

import os
import re
from collections.abc import Callable, Iterable

from assay.toolchains import layout
from assay.toolchains.check import Check
from assay.toolchains.registry import toolchains
from assay.toolchains.toolchain import Read, Toolchain

MAX_TASK_DEPTH = 4


def named_in(command: str) -> tuple[Toolchain, ...]:
    """The toolchains whose programs a command, or a script of several, names."""
    return tuple(
        chain
        for chain in toolchains()
        if chain.programs and re.search(rf"(?<![\w.-])(?:{chain.programs})(?![\w./-])", command)
    )


def with_task_steps(command: str, read: Read) -> str:
    """The command, and below it the commands that it runs through Makefiles, package scripts and the like."""
    text = latest = command
    for _ in range(MAX_TASK_DEPTH):
        latest = "\n".join(filter(None, (chain.task_steps(latest, read) for chain in named_in(latest))))
        if not latest:
            break
        text += f"\n{latest}"
    return text


def toolchains_of(check: Check) -> tuple[Toolchain, ...]:
    return tuple(chain for chain in toolchains() if chain.name in check.toolchains) or named_in(check.command)


def languages_of(check: Check) -> frozenset[str] | None:
    """None for a script or a target that names no known program, and so may test anything."""
    own = frozenset(language for chain in toolchains_of(check) for language in chain.languages)
    return own.union(check.also_covers) if own else None


def covers(check: Check, path: str) -> bool:
    """Whether a source file lies in the check's project, and is in a language that the check builds or runs."""
    languages = languages_of(check)
    passed_over = path.startswith(tuple(os.path.join(check.folder, name, "") for name in check.excluded))
    return check.contains(path) and not passed_over and (languages is None or layout.language_of(path) in languages)


def builds_itself(check: Check) -> bool:
    """Whether it compiles whatever it needs, so that no build has to come first, and a cold run may take long."""
    chains = toolchains_of(check)
    return bool(chains) and all(chain.builds_itself for chain in chains)


def compiles(check: Check) -> bool:
    return any(chain.compiles for chain in toolchains_of(check))


def may_hold_tests(path: str) -> bool:
    """Whether a file is in a language that keeps tests among the code."""
    return any(chain.inline_test and layout.language_of(path) in chain.languages for chain in toolchains())


def had_tests(check: Check, paths: Iterable[str], read: Callable[[str], bytes | None]) -> bool:
    """Whether a tree with these files holds a test that the check should find."""
    marks = [chain.inline_test.encode() for chain in toolchains_of(check) if chain.inline_test]
    for path in paths:
        if not covers(check, path):
            continue
        if marks and may_hold_tests(path):
            if any(re.search(mark, read(path) or b"") for mark in marks):
                return True
        elif layout.is_test_file(path):
            return True
    return False
