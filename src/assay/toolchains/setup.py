"""Tell a check that could not start from one that found a fault, and say how to set it up."""

import re
from collections.abc import Sequence

from assay.toolchains.check import Check
from assay.toolchains.manifests import Project
from assay.toolchains.registry import any_of
from assay.toolchains.scope import toolchains_of

_PROGRAM = r"No module named '?([\w.-]+)|([\w.+-]+): (?:command )?not found|spawn: `([\w.-]+)|command:? [`']([\w-]+)"


def missing_program(check: Check, project: Project, lines: Sequence[str]) -> str:
    found = re.search(_PROGRAM, "\n".join(lines))
    name = found[found.lastindex or 0] if found else "Its program"
    fetch = _fetch_command(check, project)
    # The command that fetches packages is no help where it is itself what is missing.
    # Nor for a linter, which is often not among the project's packages.
    helps = fetch and fetch.split()[0] != name and check.kind != "lint"
    how = f"Install it, as with `{fetch}`" if helps else "Install it"
    return f"{name} is not installed. {how}, or name another check with --check."


def missing_packages(check: Check, project: Project, output: str, blocked: bool) -> str:
    """For a check that failed before any test passed. `blocked` says that the sandbox kept it from the network."""
    fetch = _fetch_command(check, project)
    where = f" in {check.folder}/" if check.folder else ""
    step = f"Run `{fetch}`{where} yourself once" if fetch else f"Run `{check.command}`{where} yourself once"
    if blocked or any_of("not_downloaded").search(output):
        return f"It needs a download, and checks have no network. {step}, or give --allow network."
    if any(chain.lacks_packages(project, output) for chain in toolchains_of(check)):
        return f"The project's packages are not installed. {step}."
    return ""


def _fetch_command(check: Check, project: Project) -> str:
    return next(filter(None, (chain.fetch_command(project) for chain in toolchains_of(check))), "")
