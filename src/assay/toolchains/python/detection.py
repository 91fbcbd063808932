"""Choose a Python project's build, test runner and linters."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

from assay.toolchains.check import Check
from assay.toolchains.manifests import Project
from assay.toolchains.python.environment import PythonEnv, find_python, find_python_with
from assay.toolchains.python.stated import Stated, stated_commands

TEST_FILES = r"(?:test_[^/]*|[^/]*_test|tests?)\.py"
NATIVE_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".pyx")
EXTENSION_MODULE = re.compile(r"\.(cpython-[^/]*|abi3|pypy[^/]*)\.so$")
MAX_TEST_FILES_READ = 30

_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "conftest.py")
# The stated options of pytest that choose tests or their settings, and those whose value must not pass for a path.
_KEPT_WITH_VALUE = ("-m", "-k", "-c", "--ignore", "--ignore-glob", "--deselect", "--ds", "--import-mode")
_DROPPED_WITH_VALUE = ("--cov", "--cov-config", "--cov-report", "--basetemp", "--rootdir", "--junitxml", "--junit-xml")


def python_checks(project: Project) -> Iterator[Check]:
    env, stated = find_python(project.path, project.top), stated_commands(project)
    # The working tree must win over an older copy of the project that happens to be installed.
    src_layout = "src/__init__.py" not in project.files and any(re.match(r"src/.*\.py$", f) for f in project.files)
    if _built_in_place(project) and env.provides("setuptools"):
        build = project.check("build", f"{env.interpreter} setup.py build_ext --inplace")
        yield replace(build, also_covers=("c", "cython"))
    if test := _test(project, env, stated):
        yield replace(test, import_paths=(".", "src") if src_layout else (".",))
    if _configured(project, "ruff", "ruff.toml", ".ruff.toml"):
        paths = _stated_targets(project, stated, "ruff")
        yield project.check("lint", f"{env.command('ruff')} check --no-fix {paths}".strip())
    if _configured(project, "mypy", "mypy.ini", ".mypy.ini"):
        targets = _stated_targets(project, stated, "mypy") or _mypy_targets(project, src_layout)
        yield project.check("lint", f"{env.command('mypy')} {targets}".strip())


def _built_in_place(project: Project) -> bool:
    has_binaries = any(EXTENSION_MODULE.search(path) for path in project.files)
    return has_binaries and project.has("setup.py") and any(path.endswith(NATIVE_SOURCES) for path in project.files)


def _test(project: Project, env: PythonEnv, stated: Sequence[Stated]) -> Check | None:
    tests = [path for path in project.files if re.search(rf"(^|/){TEST_FILES}$", path)]
    own_pytest = _stated_pytest(stated)
    with_pytest = find_python_with("pytest", project.path, project.top)
    pytest = _pytest(project, with_pytest, own_pytest)
    if _configured(project, "pytest", *_PYTEST_FILES):
        # A monorepo's root may hold only the settings that its projects share.
        return project.check("test", pytest, optional=not tests) if tests or not project.nested else None
    if not tests:
        return None
    before_pytest = list(takewhile(lambda command: command.program != "pytest", stated))
    if command := _own_runner(project, before_pytest) or ("" if own_pytest else _django(project)):
        interpreter = find_python_with("django", project.path, project.top).interpreter
        return project.check("test", command.replace("{python}", interpreter), optional=True)
    if not (with_pytest.provides("pytest") and _pytest_finds(tests)) and _only_unittest(project, tests):
        top = min(tests, key=lambda path: path.count("/")).rpartition("/")[0]
        start = f" discover -s {shlex.quote(top)}" if top and f"{top}/__init__.py" not in project.files else ""
        return project.check("test", env.command("unittest") + start)
    return project.check("test", pytest)


def _stated_pytest(stated: Sequence[Stated]) -> Stated | None:
    """Of a suite that is run in several parts, no one part is the whole."""
    calls = [command for command in stated if command.program == "pytest"]
    if len({tuple(call.arguments) for call in calls if not call.is_partial}) > 1:
        return calls[0]._replace(is_partial=True)
    return calls[0] if calls else None


def _pytest(project: Project, env: PythonEnv, stated: Stated | None) -> str:
    words = [f"--ignore={folder}" for folder in project.nested]
    if stated is None:
        return " ".join([env.command("pytest"), *map(shlex.quote, words)])
    for group in _grouped(stated.arguments):
        option = group[0].partition("=")[0]
        chooses = option in _KEPT_WITH_VALUE or option.startswith("--doctest") or _is_source(project, group[0])
        if "$" not in "".join(group) and (option == "--ds" or (chooses and not stated.is_partial)):
            words += group
    return _assignments(stated) + " ".join([env.command("pytest"), *map(shlex.quote, words)])


def _grouped(arguments: Sequence[str]) -> list[list[str]]:
    """Each argument by itself, or an option with its value."""
    groups: list[list[str]] = []
    for word in arguments:
        awaits_value = groups and len(groups[-1]) == 1 and groups[-1][0] in _KEPT_WITH_VALUE + _DROPPED_WITH_VALUE
        if awaits_value and not word.startswith("-"):
            groups[-1].append(word)
        else:
            groups.append([word])
    return [group for group in groups if len(group) == 2 or group[0] not in _KEPT_WITH_VALUE]


def _own_runner(project: Project, stated: Sequence[Stated]) -> str:
    """Django's runner, or a script of the project's. `{python}` stands for the interpreter."""
    for command in stated:
        arguments = [word for word in command.arguments if not word.startswith(("--parallel", "--verbosity"))]
        if any("$" in word for word in arguments):
            continue
        runs_tests = arguments[:1] == ["test"]
        if command.program == "django" and runs_tests:
            return f"{_assignments(command)}{{python}} -m django {shlex.join(arguments)}"
        name = command.program.rpartition("/")[2]
        is_runner = re.fullmatch(r"run_?tests?\.py", name) or (name == "manage.py" and runs_tests)
        if is_runner and command.program in project.files:
            return f"{_assignments(command)}{{python}} {shlex.join([command.program, *arguments])}"
    return ""


def _django(project: Project) -> str:
    """For a project that states no command: a site, or an app with settings for its tests."""
    if "django" in project.text("manage.py"):
        return "{python} manage.py test"
    if "django" in project.text("runtests.py"):
        return "{python} runtests.py"
    for path in project.files:
        if re.fullmatch(r"(\w+/)?(tests?/(test_)?|test_)settings\.py", path) and "INSTALLED_APPS" in project.text(path):
            return f"{{python}} -m django test --settings={path.removesuffix('.py').replace('/', '.')}"
    return ""


def _assignments(stated: Stated) -> str:
    return "".join(f"{name}={value} " for name, value in stated.variables.items())


def _is_source(project: Project, word: str) -> bool:
    return bool(word) and not word.startswith(("-", "/", "..")) and os.path.exists(project.path / word)


def _configured(project: Project, tool: str, *own_files: str) -> bool:
    section = re.compile(rf"^\[(tool:)?{tool}\]", re.MULTILINE)
    return (
        project.has(*own_files)
        or project.value("pyproject.toml", "tool", tool) is not None
        # Also where a syntax error elsewhere in the file hides it.
        or re.search(rf"^\[tool\.{tool}[.\]]", project.text("pyproject.toml"), re.MULTILINE) is not None
        or any(section.search(project.text(name)) for name in ("setup.cfg", "tox.ini"))
    )


def _pytest_finds(tests: list[str]) -> bool:
    """Unless it is told otherwise, it passes over `tests.py`."""
    return any(path.rpartition("/")[2] not in ("test.py", "tests.py") for path in tests)


def _only_unittest(project: Project, tests: list[str]) -> bool:
    texts = [project.text(path) for path in tests[:MAX_TEST_FILES_READ]]
    # unittest would pass over these in silence.
    pytest_style = re.compile(
        r"^(def test|async def test|class Test\w*(\(\))?:|import pytest|from pytest)", re.MULTILINE
    )
    discoverable = all(path.rpartition("/")[2].startswith("test") for path in tests)
    loose = {path.rpartition("/")[0] for path in tests if f"{path.rpartition('/')[0]}/__init__.py" not in project.files}
    one_start = len({path.rpartition("/")[0] for path in tests}) == 1 or loose <= {""}
    return discoverable and one_start and not any(map(pytest_style.search, texts))


def _stated_targets(project: Project, stated: Sequence[Stated], linter: str) -> str:
    """What the project itself gives a linter to read, so that code which it never checks is not held against it."""
    for command in stated:
        if command.program == linter and "format" not in command.arguments:
            words = command.arguments
            packages = [f"-p {name}" for flag, name in pairwise(words) if flag == "-p"]
            paths = [
                word for word in words if _is_source(project, word) and not word.endswith((".ini", ".toml", ".cfg"))
            ]
            return " ".join([p for p in packages if re.fullmatch(r"-p [\w.]+", p)] or map(shlex.quote, paths))
    return ""


def _mypy_targets(project: Project, src_layout: bool) -> str:
    settings = "\n".join(project.text(name) for name in ("mypy.ini", ".mypy.ini", "setup.cfg"))
    in_toml = any(project.value("pyproject.toml", "tool", "mypy", key) for key in ("files", "packages", "modules"))
    if in_toml or re.search(r"^\[mypy\][^\[]*^(files|packages|modules) *=", settings, re.MULTILINE):
        return ""
    packages = [found[1] for path in project.files if (found := re.fullmatch(r"(?!tests?/)(\w+)/__init__\.py", path))]
    return "src" if src_layout else " ".join(packages) or "."
