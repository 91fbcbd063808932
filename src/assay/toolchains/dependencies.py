"""The commands that add a package with a project's own package manager."""

import re
from pathlib import Path

from assay.errors import ToolError
from assay.toolchains.detection import projects, survey
from assay.toolchains.enclosing import top_of
from assay.toolchains.manifests import Project
from assay.toolchains.registry import toolchains
from assay.toolchains.toolchain import Install, PackageToolchain

MAX_NAME_CHARS = 214


def plan_install(root: Path, package: str, folder: Path) -> Install:
    """The project is the one in `folder`, or else the only one inside it that takes such a name."""
    found = _candidates(root, folder)
    if not found:
        raise ToolError("no project with a known package manager is here. Write its manifest first.")
    fitting = [
        (chain, project)
        for chain, project in found
        if len(package) <= MAX_NAME_CHARS and re.fullmatch(chain.package_name, package, re.ASCII)
    ]
    if not fitting:
        raise ToolError(f"{package[:80]!r} is not a package name. Give one name, like {found[0][0].package_example}.")
    if len(fitting) > 1:
        choices = ", ".join(f"{chain.name} in {project.folder or '.'}" for chain, project in fitting[:10])
        raise ToolError(f"that could be for several projects ({choices}). Give folder, or run the installer with bash.")
    chain, project = fitting[0]
    return chain.install(project, package)


def _candidates(root: Path, folder: Path) -> list[tuple[PackageToolchain, Project]]:
    chains = [chain for chain in toolchains() if isinstance(chain, PackageToolchain)]
    if folder != root:
        here = Project(root, str(folder.relative_to(root)), top_of(root))
        return [(chain, here) for chain in chains if here.has(*chain.markers)]
    files = survey(root)
    found = [(chain, project) for chain in chains for project in projects(root, files, chain, top_of(root))]
    # Loose scripts are a project only where there is no other.
    found = [(chain, project) for chain, project in found if project.has(*chain.markers)] or found
    return [(chain, project) for chain, project in found if project.path == folder] or found
