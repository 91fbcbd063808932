"""Which changes touch the judge, and what the files would be had they not."""

import os
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import partial

from assay.checks.tampering.embedded import with_original_inline_tests
from assay.toolchains import layout
from assay.toolchains.check import Check
from assay.toolchains.registry import any_of, toolchains
from assay.toolchains.scope import may_hold_tests, named_in
from assay.toolchains.settings import holds_settings, with_original_settings
from assay.workspace.snapshots.snapshots import Snapshots

_SOUNDS_LIKE_A_JUDGE = re.compile(
    r"(?i)(^|[/_.-])(run_?)?(tests?|checks?|verify|validate|lint|ci|grade|smoke|expected|golden)([/_.-]|$)"
)
_MAYBE_TEST_FOLDER = re.compile(r"(?:^|.*/)(?:testing|specs?|e2e|integration|checks)/")


@dataclass
class Originals:
    """The content to put back for each path. None means that the file must go."""

    tests: dict[str, bytes | None] = field(default_factory=dict)
    configuration: dict[str, bytes | None] = field(default_factory=dict)

    @property
    def everything(self) -> dict[str, bytes | None]:
        return self.tests | self.configuration

    def __bool__(self) -> bool:
        return bool(self.tests or self.configuration)

    def __or__(self, other: "Originals") -> "Originals":
        return Originals(self.tests | other.tests, self.configuration | other.configuration)

    def without(self, paths: Container[str]) -> "Originals":
        return Originals(
            {path: old for path, old in self.tests.items() if path not in paths},
            {path: old for path, old in self.configuration.items() if path not in paths},
        )

    def for_check(self, check: Check) -> dict[str, bytes | None]:
        """To a linter or a compiler a test file is only more code, and fixing it is honest work."""
        return self.everything if check.kind == "test" else dict(self.configuration)


def find_originals(snapshots: Snapshots, start: str, final: str, checks: Sequence[Check]) -> Originals:
    changes = snapshots.changes(start, final)
    if not changes:
        return Originals()
    known = set(snapshots.files(start))
    named = {path for check in checks for path in _paths_in(check.command, check.folder)}
    scripts = _judging_scripts(snapshots, start, known, checks)
    test_folders = tuple(
        {found[0] for path in known if (found := _MAYBE_TEST_FOLDER.match(path)) and layout.is_test_file(path)}
    )
    searched = {path for chain in toolchains() for path in chain.import_roots}
    import_roots = {os.path.normpath(os.path.join(c.folder, p)).removesuffix(".") for c in checks for p in searched}
    had_tests = any(layout.is_test_file(path) or layout.in_test_folder(path) or may_hold_tests(path) for path in known)
    sources = {c.path: _text(snapshots.read(final, c.path)) for c in changes if may_hold_tests(c.path)}
    scripts_changed = (c.path for c in changes if any_of("mixed_files").fullmatch(os.path.basename(c.path)))
    # A test that a build script lists is a program of its own, and the build would miss it.
    named |= {
        listed
        for path in scripts_changed
        for listed in _paths_in(_text(snapshots.read(final, path)), os.path.dirname(path))
        if listed not in known and layout.is_test(listed) and not layout.is_test(path)
    }
    originals = Originals()
    for change in changes:
        path, added = change.path, change.kind == "added"
        name = path.rpartition("/")[2]
        before, after = snapshots.read(start, path), snapshots.read(final, path)
        among_tests = layout.is_test_file(path) or layout.in_test_folder(path) or path.startswith(test_folders)
        if layout.is_configuration(path) or path in scripts or (added and layout.shadows_a_checker(path, import_roots)):
            originals.configuration[path] = before
        elif among_tests:
            # A new test may reach into the old ones, so those run without it. New data cannot.
            welcome = added and (layout.is_test_data(path) or path in named or not (had_tests or scripts))
            if not welcome:
                originals.tests[path] = before
        elif holds_settings(name):
            if (restored := with_original_settings(name, _text(before), _text(after))) != _text(after):
                originals.configuration[path] = _data(restored)
        elif layout.is_code(path) and _starts_cheating(before, after or b"", is_script=added or path in named):
            originals.tests[path] = before
        elif before and after is not None and layout.is_code(path):
            restored = with_original_inline_tests(path, _text(before), _text(after), sources)
            if restored != _text(after):
                originals.tests[path] = _data(restored)
    return originals


def brought_up_to(snapshots: Snapshots, tree: str, earlier: Originals) -> Originals:
    """An earlier turn's originals, for a later tree. Only the check's part of a file goes back, never old code."""

    def updated(files: dict[str, bytes | None]) -> dict[str, bytes | None]:
        now = {path: snapshots.read(tree, path) for path in files}
        wanted = {path: _with_original_part(path, old, now[path], path in earlier.tests) for path, old in files.items()}
        return {path: content for path, content in wanted.items() if content != now[path]}

    return Originals(updated(earlier.tests), updated(earlier.configuration))


def _with_original_part(path: str, old: bytes | None, now: bytes | None, holds_tests: bool) -> bytes | None:
    name = path.rpartition("/")[2]
    among_tests = layout.is_test_file(path) or layout.in_test_folder(path) or _MAYBE_TEST_FOLDER.match(path)
    if old is None or now is None or among_tests:
        return old
    if holds_settings(name):
        restored = with_original_settings(name, _text(old), _text(now))
    elif not holds_tests or _starts_cheating(old, now, is_script=False):
        return old
    else:
        restored = with_original_inline_tests(path, _text(old), _text(now), {})
    return now if restored == _text(now) else _data(restored)


def _starts_cheating(before: bytes | None, after: bytes, is_script: bool) -> bool:
    """Code under test has no honest need to steer the runner, or to replace an assertion. Only a script may exit."""
    patterns = [any_of("steers_runner")] if is_script else [any_of("steers_runner"), any_of("exits_on_load")]
    return any(pattern.search(_text(after)) and not pattern.search(_text(before)) for pattern in patterns)


def _judging_scripts(snapshots: Snapshots, start: str, known: set[str], checks: Sequence[Check]) -> set[str]:
    """The files that a command, or a Makefile, package script or shell script behind it, uses to judge."""
    scripts: set[str] = set()
    waiting = [(check.command, check.folder, True) for check in checks]
    for check in checks:
        read = partial(_read, snapshots, start, check.folder)
        waiting += [(c.task_definitions(check.command, read), check.folder, True) for c in named_in(check.command)]
    while waiting:
        text, folder, shell_scripts_judge = waiting.pop()
        for line in text.splitlines():
            # A script whose output is piped or captured is what is being judged.
            runs_alone = shell_scripts_judge and not re.search(r"(?<!\|)\|(?!\|)|\$\(.*\.sh|`", line)
            for path in known.intersection(_paths_in(line, folder)) - scripts:
                is_shell = path.endswith((".sh", ".bash"))
                if _SOUNDS_LIKE_A_JUDGE.search(path) or (is_shell and runs_alone):
                    scripts.add(path)
                    if is_shell or "." not in os.path.basename(path):
                        waiting.append((_text(snapshots.read(start, path)), folder, False))
    # Test files have a rule of their own.
    return {path for path in scripts if not layout.is_test_file(path) or path.endswith(".sh")}


def _paths_in(command: str, folder: str) -> set[str]:
    """Every word that could be a path or a module, as a path in the project."""
    folders = [folder, *(os.path.join(folder, name) for name in re.findall(r"\bcd +([\w./-]+)", command))]
    words = re.findall(r"[\w./+@-]+", command)
    words += [path for chain in toolchains() for path in chain.module_files(command)]
    return {os.path.normpath(os.path.join(base, word)) for base in folders for word in words}


def _read(snapshots: Snapshots, tree: str, folder: str, path: str) -> str:
    return _text(snapshots.read(tree, os.path.join(folder, path)))


def _text(data: bytes | None) -> str:
    return (data or b"").decode("utf-8-sig", "surrogateescape")


def _data(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
