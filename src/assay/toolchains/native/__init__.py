"""C and C++: the compilers, and what CMake and Meson share."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from assay.toolchains.brackets import closing
from assay.toolchains.check import Failure
from assay.toolchains.manifests import Folder, Project
from assay.toolchains.native.coverage import GcovMeter
from assay.toolchains.output.findings import message_of, places
from assay.toolchains.output.junit import Case
from assay.toolchains.toolchain import Toolchain

_NEW_BUILD_FOLDERS = ("build", "_build", "builddir")
# Where one of these is, the other language's own tools drive the build.
OTHER_MANIFESTS = ("pyproject.toml", "setup.py", "package.json", "Cargo.toml", "go.mod", "build.gradle", "pom.xml")


class C(Toolchain):
    """The compilers by themselves, as a Makefile or a script calls them."""

    name = "c"
    languages: ClassVar = {"c": ".c .h .cc .cpp .cxx .hh .hpp .hxx .inl .ipp .cu .m .mm"}
    meter = GcovMeter()
    compiles = True
    programs = r"g?cc|cxx|[gc]\+\+|clang(?:\+\+)?"
    test_files = r"(?:[^/]*_(?:unit)?tests?|test_[^/]*|tests?)\.(?:c|cc|cpp|cxx)"
    steers_runner = (
        r"^\s*#\s*(?:define\s+NDEBUG|(?:define|undef)\s+(?:assert|(?:TEST_)?ASSERT_\w+|EXPECT_\w+|REQUIRE))\b"
    )
    cache_folders: ClassVar = {"CCACHE_DIR": "ccache", "CLANG_MODULE_CACHE_PATH": "clang"}


class Call(NamedTuple):
    start: int
    end: int
    text: str
    # The function, and its first argument that is a name.
    function: str
    subject: str


class BuildSystem(C):
    """One that configures a build folder, and whose scripts list sources and tests alike."""

    members_stand_alone = False
    # What marks a build folder of its own.
    build_marker: ClassVar[str]
    # The function that defines a test, and whatever else makes a call part of the judge.
    defines_a_test: ClassVar[str]
    judging_call: ClassVar[str]

    def covers_nested(self, project: Project) -> bool:
        return any(re.search(r"(?im)^\s*project\s*\(", project.text(name)) for name in self.markers)

    def own_build_folder(self, project: Project) -> str:
        """The user's, which holds their options. The one that they configured last is taken."""
        found = [
            path
            for depth in ("*", "build/*", "out/build/*")
            for path in project.path.glob(f"{depth}/{self.build_marker}")
        ]
        ours = [path for path in found if self.is_for(path.parent, project)]
        return str(max(ours, key=lambda path: path.stat().st_mtime).parent.relative_to(project.path)) if ours else ""

    def is_for(self, build: Path, project: Project) -> bool:
        """Whether a build folder was configured for the project where it now lies."""
        return True

    def build_folder(self, project: Project) -> str:
        free = (
            name for name in _NEW_BUILD_FOLDERS if Folder(project.path / name).names <= {".gitignore", "CACHEDIR.TAG"}
        )
        return shlex.quote(self.own_build_folder(project) or next(free, f"build-{self.name}"))

    def with_original_settings(self, name: str, before: str, after: str) -> str:
        """The calls that define the old tests, or say how tests run, go back. New sources and new tests stay."""
        waiting = list(self._judging_calls(before))
        old_tests = {call.subject for call in waiting}
        present = list(self._judging_calls(after))
        new_tests = {call.subject for call in present if call.function == self.defines_a_test} - old_tests
        pieces, position = [], 0
        for call in present:
            same = [old for old in waiting if old.text.split() == call.text.split()]
            namesakes = same or [old for old in waiting if (old.function, old.subject) == (call.function, call.subject)]
            if namesakes:
                waiting.remove(namesakes[0])
            if not same and call.subject not in new_tests:
                pieces += [after[position : call.start], namesakes[0].text if namesakes else ""]
                position = call.end
        return "".join([*pieces, after[position:], *(f"\n{call.text}\n" for call in waiting)])

    def _judging_calls(self, script: str) -> Iterator[Call]:
        end = 0
        for found in re.finditer(r"(?m)^[ \t]*(\w+)[ \t]*\((?=\s*(?:NAME\s+)?['\"]?([^\s'\",)]*))", script):
            if found.start() >= end:
                end = closing(script, found.end() - 1)
                text = script[found.start() : end]
                if found[1].lower() == self.defines_a_test or re.match(self.judging_call, text.strip(), re.DOTALL):
                    yield Call(found.start(), end, text, found[1].lower(), found[2])


def make_build_folder(folder: str) -> str:
    """A shell command. The new folder keeps itself out of git, of backups and of snapshots."""
    tag = "Signature: 8a477f597d28d172789f06886806bc55"
    marks = f"echo '*' >{folder}/.gitignore && echo '{tag}' >{folder}/CACHEDIR.TAG"
    return f"[ -e {folder} ] || {{ mkdir -p {folder} && {marks}; }}; "


def names_a_source(targets: Sequence[str]) -> bool:
    """Nothing says which tests a source file holds, so such a target needs the whole suite."""
    return any(target.endswith((".c", ".cc", ".cpp", ".cxx")) for target in targets)


def printed_failure(test: str, case: Case) -> Failure:
    """A test is a whole program, so what went wrong is somewhere in what it printed."""
    lines = (case.output or case.text or case.message).splitlines()
    telling = [index for index, line in enumerate(lines) if re.search(r"(?i)fail|assert|error|expected", line)]
    said = lines[telling[0] : telling[0] + 12] if telling else lines[-12:]
    return Failure(test, "", 0, message_of(said), places("\n".join(said))[:1])
