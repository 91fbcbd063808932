"""The commands that a Python project states for itself, in tox, nox or its CI workflow."""

import ast
import re
import shlex
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from assay.toolchains.manifests import Project, dig
from assay.toolchains.workflows import ci_lines

# What may stand before the command itself, and only picks an environment or measures coverage.
_WRAPPERS = (
    r"^(?:(?:uv|poetry|pdm|hatch|pipenv) run(?: --[\w=-]+)* )?"
    r"(?:(?:python[\d.]*(?: -[WX] ?\S+| -[A-Za-z]+)* -[A-Z]*m )?coverage run(?: --source \S+| --\S+| -[ap])*"
    r"|python[\d.]*(?: -[WX] ?\S+| -[A-Zbsu]+(?= ))*)?"
)
_VARIABLE = r"([A-Z_][A-Z0-9_]*) *[=:] *['\"]?([\w./:,=-]+)['\"]?"
# These serve tox's own installs and reports, or turn on what needs a plug-in.
_NOT_FOR_TESTS = r"PYTHONPATH|PIP_.*|UV_.*|COVERAGE_.*|VIRTUALENV_.*|PYTEST_ADDOPTS|PYTHONWARNINGS"
# The names of the environments and sessions that run the ordinary tests. The default one has none.
_MAIN_JOB = r"|(unit_?-?)?tests?|unit|py(test)?[\d.{},]*"

# The name of an environment or a session, one of its commands, and its variables.
_Job: TypeAlias = tuple[str, str, dict[str, str]]


class Stated(NamedTuple):
    """A module or a script, such as `pytest` or `runtests.py`, with its arguments."""

    program: str
    arguments: list[str]
    variables: dict[str, str]
    # It is one job among several, and its choice of tests may be only a part of the suite.
    is_partial: bool = False


def stated_commands(project: Project) -> list[Stated]:
    """Those for the ordinary tests come first."""
    jobs = (*_tox_ini(project), *_tox_toml(project), *_nox(project.text("noxfile.py")))
    found = [_parse(line, variables, not re.fullmatch(_MAIN_JOB, job)) for job, line, variables in jobs]
    lines = ci_lines(project)
    settings = _variables([line for line in lines if line.startswith("DJANGO_SETTINGS_MODULE")])
    found += [_parse(line, settings, is_partial=True) for line in lines if re.search(r"test|mypy|ruff", line)]
    return sorted(filter(None, found), key=lambda stated: stated.is_partial)


def _parse(line: str, variables: dict[str, str], is_partial: bool) -> Stated | None:
    line = re.sub(r"\{posargs:?([^{}]*)\}|\[\]", lambda found: found[1] or "", line)
    line = re.sub(r"\{env_?python\}", "python", line)
    line = re.sub(r"\{env_?bin_?dir\}(?:/|\{/\})|\{(?:toxinidir|tox_root)\}(?:/|\{/\})", "", line)
    line = re.sub(r"\$\{\{.*?\}\}|\{[^{}]*\}", "$UNKNOWN", line.strip())
    while assignment := re.match(rf"{_VARIABLE} +", line):
        variables, line = variables | {assignment[1]: assignment[2]}, line[assignment.end() :]
    try:
        words = shlex.split(re.split(r" (?:&&|\|\|?|;|>) ", re.sub(_WRAPPERS, "", line))[0], comments=True)
    except ValueError:
        return None
    words = words[1:] if words[:1] == ["-m"] else words
    if not words:
        return None
    program = {"py.test": "pytest", "django-admin": "django"}.get(words[0], words[0]).removeprefix("./")
    return Stated(program, words[1:], variables, is_partial)


def _variables(lines: list[str]) -> dict[str, str]:
    pairs = (found for line in lines if (found := re.fullmatch(_VARIABLE, line.strip())))
    return {pair[1]: pair[2] for pair in pairs if not re.fullmatch(_NOT_FOR_TESTS, pair[1])}


def _tox_ini(project: Project) -> Iterator[_Job]:
    legacy = project.value("pyproject.toml", "tool", "tox", "legacy_tox_ini")
    text = project.text("tox.ini") or (legacy if isinstance(legacy, str) else project.text("setup.cfg"))
    if "testenv" not in text:
        return
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        return
    for name in sorted(parser.sections(), key=lambda name: name != "testenv"):
        section = parser[name]
        # A command for another folder would need its paths rewritten.
        if name.startswith("testenv") and "changedir" not in section and "change_dir" not in section:
            variables = _variables((section.get("setenv") or section.get("set_env") or "").splitlines())
            for line in section.get("commands", "").replace("\\\n", " ").splitlines():
                # A line may start with the environments that it is for.
                only = re.match(r"\s*(?:([\w!{},.-]+): +)?", line)
                assert only is not None
                yield name.partition(":")[2] or only[1] or "", line[only.end() :], variables


def _tox_toml(project: Project) -> Iterator[_Job]:
    tox = project.value("tox.toml") or project.value("pyproject.toml", "tool", "tox")
    others = dig(tox, ("env",))
    for name, env in (("", dig(tox, ("env_run_base",))), *(others.items() if isinstance(others, dict) else ())):
        commands, given = dig(env, ("commands",)), dig(env, ("set_env",))
        variables = _variables([f"{k}={v}" for k, v in given.items()] if isinstance(given, dict) else [])
        for command in commands if isinstance(commands, list) and not dig(env, ("change_dir",)) else ():
            yield name, _toml_words(command), variables


def _toml_words(command: Any) -> str:
    if isinstance(command, list):
        return " ".join(map(_toml_words, command))
    if isinstance(command, dict):  # A replacement, such as for the user's own arguments.
        return _toml_words(command.get("default", []))
    return shlex.quote(command) if " " in str(command) else str(command)


def _nox(text: str) -> Iterator[_Job]:
    """The calls of `session.run`, read without running the file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            sessions = [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)]
    except (SyntaxError, ValueError, RecursionError):
        return
    for session in sessions:
        for node in ast.walk(session):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "session.run":
                given = (word for word in node.args if not isinstance(word, ast.Starred))
                words = (str(word.value) if isinstance(word, ast.Constant) else "$UNKNOWN" for word in given)
                yield session.name, shlex.join(words), {}
