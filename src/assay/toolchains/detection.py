"""Find the projects in a folder, and choose their checks."""

import os
import re
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from assay.folders import ENVIRONMENT_MARKERS
from assay.toolchains.check import KINDS, Check, Kind
from assay.toolchains.commands import understand
from assay.toolchains.enclosing import is_aside, top_of
from assay.toolchains.layout import in_test_folder, language_of
from assay.toolchains.manifests import Folder, Project
from assay.toolchains.registry import any_of, toolchains
from assay.toolchains.scope import named_in, with_task_steps
from assay.toolchains.toolchain import Toolchain

MAX_FOLDERS = 3_000
MAX_PROJECT_DEPTH = 4

_Found: TypeAlias = list[tuple[Project, list[Check]]]


def choose_checks(root: Path, commands: Sequence[str], configured: Mapping[str, Sequence[str]]) -> list[Check]:
    """`commands` replace everything. A kind that is `configured` replaces the detected checks of that kind."""
    if commands:
        checks = [Check(understand(command, root).runner.kind, command) for command in dict.fromkeys(commands)]
        return [_with_toolchains(check, root) for check in checks]
    stated = _stated_around(root) | {
        kind: [Check(kind, command) for command in configured[kind]] for kind in KINDS if kind in configured
    }
    detected = detect(root) if any(kind not in stated for kind in KINDS) else []
    checks = []
    for kind in KINDS:
        if kind in stated:
            checks += [_with_toolchains(check, root) for check in dict.fromkeys(stated[kind])]
        else:
            checks += [check for check in detected if check.kind == kind]
    return checks


def _stated_around(root: Path) -> dict[Kind, list[Check]]:
    """The checks in the nearest `assay.toml` above the root, unless the root has settings of its own."""
    here, *above = Project(root, "", top_of(root)).upward()
    outer = next((folder for folder in above if folder.has("assay.toml")), None)
    if outer is None or here.has("assay.toml"):
        return {}
    stated = {}
    for kind in KINDS:
        if isinstance(given := outer.value("assay.toml", "checks", kind), str | list):
            commands = [given] if isinstance(given, str) else map(str, given)
            stated[kind] = [Check(kind, line, os.path.relpath(outer.path, root), on_copy=True) for line in commands]
    return stated


def detect(root: Path) -> list[Check]:
    files, top = survey(root), top_of(root)
    languages = set(map(language_of, files))
    checks: list[Check] = []
    for chain in sorted(toolchains(), key=lambda chain: chain.runs_tasks):
        found = [(project, list(chain.checks(project))) for project in projects(root, files, chain, top)]
        # A project around the root matters if the root holds some of its code, or nothing that has checks of its own.
        relevant = not languages.isdisjoint(chain.languages) or (chain.runs_tasks and not checks)
        if top != root and relevant:
            found = _with_enclosing(chain, Project(root, "", top), found)
        for project, own in found:
            own = [_with_toolchains(check, root, chain) for check in own]
            checks += [check for check in own if not chain.runs_tasks or _adds_something(check, project, checks)]
    return checks


def _with_enclosing(chain: Toolchain, here: Project, found: _Found) -> _Found:
    """Where the root is only a part of one of the toolchain's projects, that project's checks replace its own."""
    outer = _enclosing_project(chain, here, found)
    itself = projects(outer.path, survey(outer.path), chain)[:1] if outer else []
    if outer is None or not itself or itself[0].folder:
        return found
    outer.files, outer.nested = itself[0].files, itself[0].nested
    checks = [replace(check, on_copy=True) for check in chain.checks(outer)]
    inner = [] if chain.covers_nested(outer) else [(project, own) for project, own in found if project.folder]
    return [(outer, checks), *inner] if checks else found


def _enclosing_project(chain: Toolchain, here: Project, found: _Found) -> Project | None:
    """None where what lies in the root can be checked by itself."""
    above = [Project(here.root, os.path.relpath(folder.path, here.root), here.top) for folder in here.upward()[1:]]
    marked = [project for project in above if project.has(*chain.markers)]
    workspace = next((project for project in reversed(marked) if chain.covers_nested(project)), None)
    has_tests = any(check.kind == "test" for project, checks in found if not project.folder for check in checks)
    if workspace and not chain.members_stand_alone:
        return workspace
    if here.has(*chain.markers):
        return None if has_tests else workspace
    if found and all(project.folder for project, _ in found):  # A folder of projects, such as `packages`.
        return None
    if marked:
        return marked[0]
    # A toolchain that needs no manifest may have its tests anywhere in the repository.
    return None if has_tests else above[-1]


def _with_toolchains(check: Check, root: Path, *known: Toolchain) -> Check:
    folder = root / check.folder
    steps = with_task_steps(check.command, Folder(folder / understand(check.command, folder).folder).text)
    names = dict.fromkeys(chain.name for chain in (*known, *named_in(steps)))
    # A script that it runs, such as `tests/run.sh`, brings in that script's language.
    scripts = dict.fromkeys(filter(None, map(language_of, re.findall(r"[\w./-]+", steps))))
    return replace(check, toolchains=tuple(names), also_covers=(*check.also_covers, *scripts))


def projects(root: Path, files: Sequence[str], chain: Toolchain, top: Path | None = None) -> list[Project]:
    """The folders that a toolchain builds, outermost first."""
    endings = tuple(marker[1:] for marker in chain.markers if marker.startswith("*"))
    split = (path.rpartition("/") for path in files)
    marked = {folder for folder, _, name in split if name in chain.markers or name.endswith(endings)}
    if chain.needs_no_manifest(files):
        marked.add("")
    found: list[Project] = []
    for folder in sorted(marked):
        outer = [project for project in found if _inside(folder, project.folder)]
        if (
            folder.count("/") >= MAX_PROJECT_DEPTH
            or in_test_folder(f"{folder}/")
            or any(map(chain.covers_nested, outer))
        ):
            continue
        for project in outer:
            project.nested.append(os.path.relpath(folder, project.folder or "."))
        found.append(Project(root, folder, top))
    for path in files if found else ():
        if owner := next((project for project in reversed(found) if _inside(path, project.folder)), None):
            owner.files.append(path.removeprefix(f"{owner.folder}/"))
    return found


def survey(root: Path) -> list[str]:
    """The project's own files, shallow folders first, as far as the limit."""
    files: list[str] = []
    waiting = deque([""])
    for _ in range(MAX_FOLDERS):
        if not waiting:
            break
        prefix = waiting.popleft()
        try:
            with os.scandir(root / prefix) as listing:
                entries = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing)
        except OSError:
            continue
        if prefix and any(name in ENVIRONMENT_MARKERS or name == "CACHEDIR.TAG" for name, _ in entries):
            continue
        for name, is_folder in entries:
            if not is_folder:
                files.append(prefix + name)
            elif not is_aside(name):
                waiting.append(f"{prefix}{name}/")
    return files


def _inside(path: str, folder: str) -> bool:
    return not folder or path.startswith(f"{folder}/")


def _adds_something(task: Check, project: Project, chosen: Sequence[Check]) -> bool:
    """A target that only wraps a detected tool is passed over: the tool itself gives the better report."""
    near = [check for check in chosen if task.contains(check.folder)]
    if task.kind == "build":  # Beside a language's own tools, `make build` tends to mean a release.
        # And in a subfolder that has only scripts, it packages what is built elsewhere.
        has_code = not set(map(language_of, project.files)) <= {"", "shell"}
        return not near and (has_code or not project.folder or task.is_outside)
    if all(check.kind != task.kind for check in near):
        return True
    if task.kind == "lint":
        return False
    return not any_of("test_commands", r"\b{}\b").search(with_task_steps(task.command, project.text))
