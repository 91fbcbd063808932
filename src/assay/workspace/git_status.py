"""The branch and the uncommitted files, for the prompt.

git runs outside the sandbox here, so that the first request need not wait for one to start. `git status` would run the
filters that a repository configures, so they are switched off, and submodules are not entered.
"""

import os
from typing import NamedTuple

from assay.workspace.snapshots.git import GitError, Repository

MAX_SECONDS = 1.0


class Status(NamedTuple):
    # Empty for a detached HEAD.
    branch: str
    # The changed and new paths in the folder, relative to it.
    uncommitted: list[str]


def branch(repository: Repository) -> str | None:
    """Empty for a detached HEAD, and None where git cannot say."""
    try:
        return os.fsdecode(repository.run("branch", "--show-current", timeout=MAX_SECONDS)).strip()
    except GitError:
        return None


def status(repository: Repository) -> Status | None:
    """None where git cannot say, or not quickly."""
    try:
        keys = os.fsdecode(repository.run("config", "--list", "--name-only", "-z", timeout=MAX_SECONDS)).split("\0")
        filters = {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}
        if any("=" in name for name in filters):  # Such a name cannot be given to -c.
            return None
        off = [
            word for name in filters for key in ("clean", "process", "required") for word in ("-c", f"{name}.{key}=")
        ]
        flags = ("--porcelain", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules=all")
        listing = os.fsdecode(repository.run(*off, "status", *flags, "--", ".", timeout=MAX_SECONDS))
    except GitError:
        return None
    # The first is `## main...origin/main`, `## No commits yet on main` or `## HEAD (no branch)`.
    head, *records = (record[3:] for record in listing.split("\0") if record)
    name = "" if head.endswith(" (no branch)") else head.partition("...")[0].split()[-1]
    return Status(name, [record.removeprefix(repository.prefix) or "." for record in records])
