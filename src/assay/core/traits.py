"""What a tool declares about itself, so that nothing has to know it by its name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Traits:
    """A user's tool has none of these, whatever it is called, and so gets the cautious treatment everywhere."""

    # It is part of Assay.
    built_in: bool = False
    # How an editor labels its calls.
    kind: Literal["read", "search", "edit", "execute", "fetch", "think", "other"] = "other"
    # It changes nothing but the file that its `path` argument names.
    edits_one_file: bool = False
    # When its edit misses, or matches only loosely, the result quotes the file.
    quotes_file: bool = False
    # It shows the names of files and never their contents.
    lists_names: bool = False
    # It runs commands, which the sandbox confines.
    runs_commands: bool = False
    # It runs its `command` argument as a shell line.
    runs_shell_line: bool = False
    # It runs the project's checks and nothing else.
    runs_checks: bool = False
    # It does its work through other calls, each of which passes the same hooks.
    delegates: bool = False
    # It speaks to the user or for the whole turn, so a subagent does not get it.
    parent_only: bool = False
    # The user sees its work in another form, so a transcript leaves out its successful calls.
    shows_itself: bool = False


def paths_in(arguments: Mapping[str, Any]) -> list[str]:
    """The files that a call names. For any tool, those are its `paths`, or else its `path`."""
    given = arguments.get("paths", arguments.get("path"))
    return [path for path in (given if isinstance(given, list) else [given]) if isinstance(path, str)]
