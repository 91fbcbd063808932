"""Which changes to a Python project's settings cannot alter what its test runner does."""

import os
import re
from collections.abc import Mapping
from typing import Any

from assay.toolchains.manifests import parse_manifest

_FOR_OTHER_TOOLS = re.compile(
    r"[\w.-]*(?:requirements|constraints)[\w.-]*\.(?:txt|in)|(?:uv|poetry|pdm|Pipfile)\.lock|noxfile\.py|tox\.toml"
    r"|MANIFEST\.in|\.?ruff\.toml|\.?mypy\.ini|pyrightconfig\.json|\.flake8|\.?pylintrc"
)
_OTHER_SECTIONS = re.compile(r"(?ms)^\[(?:tox|testenv|gh|gh-actions|flake8|pycodestyle|isort|mypy)\b.*?(?=^\[|\Z)")
_OTHER_TABLES = ("ruff", "mypy", "pyright", "pylint", "black", "isort", "tox", "uv", "codespell", "pyproject-fmt")
# Tests see these only once they are installed, and every run has the same installed packages.
_ONLY_INSTALLED = ("dependencies", "optional-dependencies", "classifiers", "urls", "keywords", "requires-python")


def tests_ignore(path: str, before: str, after: str) -> bool:
    name = os.path.basename(path)
    if name in ("tox.ini", "setup.cfg"):
        return _OTHER_SECTIONS.sub("", before).strip() == _OTHER_SECTIONS.sub("", after).strip()
    if name == "pyproject.toml":
        old, new = parse_manifest(name, before), parse_manifest(name, after)
        return bool(old and new) and _for_tests(old) == _for_tests(new)
    return bool(_FOR_OTHER_TOOLS.fullmatch(name))


def _for_tests(manifest: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in manifest.items() if key not in ("dependency-groups", "build-system")}
    for table, others in (("tool", _OTHER_TABLES), ("project", _ONLY_INSTALLED)):
        if isinstance(values := kept.get(table, {}), dict):
            kept[table] = {key: value for key, value in values.items() if key not in others}
    return kept
