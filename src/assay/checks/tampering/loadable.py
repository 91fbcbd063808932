"""Make new tests load on the old code. One missing name stops a whole file, and hides what its other tests do."""

import re
from collections.abc import Callable, Mapping

from assay.checks.results import CheckResult
from assay.checks.tampering.edits import text_of
from assay.source.names import imports, with_optional_imports
from assay.source.tests import Test, find_tests
from assay.text import decode
from assay.toolchains import layout

# Each leaves out more of what keeps the tests from loading.
MAX_ROUNDS = 3

Files = Mapping[str, bytes | None]


def with_tolerant_imports(files: Files, old: CheckResult) -> Files:
    """The files, in which an import that failed in the run `old` leaves only its own name undefined."""
    loadable = dict(files)
    for path in _stopping(files, old):
        text = text_of(files[path])
        if (tolerant := with_optional_imports(path, text)) != text:
            loadable[path] = rewritten(files[path], tolerant)
    return loadable


def without_uncompilable(
    files: Files, old: CheckResult, may_go: Callable[[str, Test], bool]
) -> tuple[Files, list[tuple[str, Test]]]:
    """The files without the tests in which the run `old` found a compiler's error, and those tests."""
    loadable, removed = dict(files), list[tuple[str, Test]]()
    for path in _stopping(files, old):
        text = text_of(files[path])
        errors = {failure.line for failure in old.failures if failure.path == path and not failure.is_test}
        tests = [t for t in find_tests(path, text) if may_go(path, t) and any(t.first <= n <= t.last for n in errors)]
        if not tests:
            continue
        lines = text.split("\n")
        for test in tests:
            lines[test.first - 1 : test.last] = [""] * (test.last - test.first + 1)
            removed.append((path, test))
        loadable[path] = rewritten(files[path], _without_unused_imports(path, text, "\n".join(lines)))
    return loadable, removed


def rewritten(data: bytes | None, text: str) -> bytes:
    """Another text for a file, in that file's encoding if it can be."""
    original = decode(data or b"")
    try:
        return original.encode(text) if original else text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")


def _stopping(files: Files, old: CheckResult) -> list[str]:
    return sorted({f.path for f in old.failures if (f.is_suite or not f.is_test) and files.get(f.path)})


def _without_unused_imports(path: str, before: str, after: str) -> str:
    """Go refuses an import that only the removed tests used."""
    lines = after.split("\n")
    for found in imports(path, after) if layout.language_of(path) == "go" else ():
        for index in range(found.first - 1, found.last):
            package = re.search(r'(?:(\w+) )?"[^"]*?(\w+)"', lines[index].removeprefix("import "))
            if package and (use := f"{package[1] or package[2]}.") in before and use not in after:
                lines[index] = ""
    return "\n".join(lines)
