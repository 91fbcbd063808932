"""The command lines of pytest, unittest and Python's linters."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from assay.toolchains.manifests import Folder
from assay.toolchains.python.output import read_build, read_pytest, read_pytest_report, read_unittest
from assay.toolchains.toolchain import Runner, Words

LINTERS = r"ruff|mypy|pyright|flake8|pylint|black|isort"

_MODULE = r"python[\d.]* (?:-[A-Za-z] )*-m "
_DJANGO = rf"{_MODULE}django|django-admin|(?:python[\d.]* )?(?:\S*/)?manage\.py"
# So that `--last-failed` in a project's settings has nothing to go by.
_FRESH_CACHE = "-ocache_dir={report}-cache"
_TAKE_PATHS = ("--ignore", "--deselect", "--cov", "--rootdir", "-k", "-m")
_PYTEST_SETTINGS = ("pyproject.toml", "pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "setup.cfg")


def _narrow_pytest(arguments: Words, targets: Sequence[str]) -> Words:
    if not any(re.search(r"[/.:]|^tests?$", target) for target in targets):
        return [*arguments, "-k", " or ".join(targets)]
    paths = r"\.|src/?|test(s|ing)?(/\S*)?|(?!-)\S+\.py"
    before = ["", *arguments]
    kept = [w for last, w in zip(before, arguments, strict=False) if last in _TAKE_PATHS or not re.fullmatch(paths, w)]
    return [*kept, *targets]


def _narrow_unittest(arguments: Words, targets: Sequence[str]) -> Words:
    if all(target.endswith(".py") for target in targets):
        return list(targets)
    return [*arguments, *(word for target in targets for word in ("-k", target))]


def _narrow_django(arguments: Words, targets: Sequence[str]) -> Words:
    if not all("." in target for target in targets):
        return [*arguments, *(word for target in targets for word in ("-k", target))]
    # A label would add to those that are there, so they go. The value of an option stays.
    kept = [
        w for last, w in zip(["", *arguments], arguments, strict=False) if w[:1] == "-" or re.fullmatch(r"-[^=]+", last)
    ]
    return [*kept, *(target.removesuffix(".py").replace("/", ".") for target in targets)]


PYTEST = Runner(
    rf"(?:{_MODULE})?py\.?test",
    "test",
    flags=("--tb=short", "--continue-on-collection-errors"),
    last_flags=("--junitxml={report}", "-ojunit_family=xunit1", "-ojunit_logging=no", _FRESH_CACHE),
    read=read_pytest,
    read_report=read_pytest_report,
    narrow=_narrow_pytest,
    counts=True,
    own_output=r"--junit-?xml|--collect-only|--co$|no:junitxml",
)
RUNNERS = (
    PYTEST,
    # `discover` must be the first argument.
    Runner(
        rf"{_MODULE}unittest(?= discover)",
        "test",
        last_flags=("-v",),
        read=read_unittest,
        narrow=_narrow_unittest,
        counts=True,
    ),
    Runner(rf"{_MODULE}unittest", "test", flags=("-v",), read=read_unittest, narrow=_narrow_unittest, counts=True),
    Runner(
        rf"(?:{_DJANGO}) test",
        "test",
        flags=("-v2",),
        read=read_unittest,
        narrow=_narrow_django,
        own_output=r"-v|--verb",
    ),
    Runner(r"python[\d.]* setup\.py build_ext", "build", read=read_build),
    Runner(rf"(?:{_MODULE})?(?:{LINTERS})", "lint"),
)


def pytest_as_configured(command: str, folder: Folder) -> Runner:
    """Where a project turns one of pytest's own plug-ins off, its options are unknown."""
    settings = "\n".join([command, os.environ.get("PYTEST_ADDOPTS", ""), *map(folder.text, _PYTEST_SETTINGS)])
    pytest = PYTEST
    if "no:cacheprovider" in settings:
        pytest = replace(pytest, last_flags=tuple(flag for flag in pytest.last_flags if flag != _FRESH_CACHE))
    if "no:junitxml" in settings:
        flags = tuple(flag for flag in pytest.last_flags if "junit" not in flag)
        # Its text has no totals under -qq.
        pytest = replace(pytest, last_flags=flags, read_report=None, counts=False)
    return pytest
