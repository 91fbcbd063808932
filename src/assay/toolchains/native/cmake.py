"""CMake and CTest."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from assay.toolchains.check import Check, Failure, Outcome
from assay.toolchains.manifests import Folder, Project
from assay.toolchains.native import OTHER_MANIFESTS, BuildSystem, make_build_folder, names_a_source, printed_failure
from assay.toolchains.output.findings import Findings
from assay.toolchains.output.junit import Case, read_junit
from assay.toolchains.toolchain import Copy, Launch, Runner, Words
from assay.toolchains.words import any_name

_ENABLES_TESTS = r"(?i)\benable_testing\b|\binclude\s*\(\s*CTest\b|\badd_test\b|add_subdirectory\s*\(\s*\"?tests?\b"
_TESTS_OFF = r"(?im)^\s*option\s*\(\s*((?:\w+_)?(?:UNIT_?)?TEST(?:S|ING)?)\s+\"[^\"]*\"\s*(?:OFF|FALSE|0)?\s*\)"
# Tests of these kinds need more than the project itself.
_SPECIAL = r"(?i)FUZZ|CUDA|GPU|PERF|BENCH|INTEGRATION|EXTRA|LONG|SLOW|VALGRIND|NO_|DISABLE|SKIP"
_FOLDER = r"('[^']*'|[\w./+-]+)"


def _outcome(case: Case) -> Outcome:
    return "skipped" if case.status == "disabled" else case.outcome


def _read_report(report: BinaryIO) -> Findings:
    return read_junit(report, lambda case: case.name, printed_failure, _outcome)


def _narrow(arguments: Words, targets: Sequence[str]) -> Words:
    return arguments if names_a_source(targets) else [*arguments, "-R", f"^({any_name(targets)})$"]


def _options(cache: str) -> str:
    """A cache without what CMake works out for itself. A compiler from PATH is to be found there again."""
    kept = "".join(re.findall(r"(?m)^(?:CMAKE_GENERATOR:INTERNAL|[\w.-]+:(?!INTERNAL|STATIC)\w+)=.*\n", cache))
    for compiler in re.findall(r"(?m)^CMAKE_\w+_COMPILER:\w+=(/.*)$", kept):
        if shutil.which(os.path.basename(compiler)) == compiler:
            kept = kept.replace(f"={compiler}\n", f"={os.path.basename(compiler)}\n")
    return kept


class CMake(BuildSystem):
    name = "cmake"
    markers = ("CMakeLists.txt",)
    programs = r"cmake|ctest"
    test_commands = r"ctest"
    runners = (
        Runner(
            "ctest",
            "test",
            last_flags=("--output-junit", "{report}"),
            read_report=_read_report,
            narrow=_narrow,
            counts=True,
            own_output="--output-junit|-N$",
        ),
        Runner(r"cmake --build", "build"),
    )
    problem_line = r"CMake Error at ([^:\s]+):(\d{1,9}) (.+)"
    not_downloaded = r"Failed to clone repository|Each download failed"
    judge_files = r"CTest\w*\.cmake|CMake(?:User)?Presets\.json"
    mixed_files = r"CMakeLists\.txt|.*\.cmake"
    build_marker = "CMakeCache.txt"
    defines_a_test = "add_test"
    judging_call = (
        r"(?i)(?:set_tests_properties|enable_testing|\w+_discover_tests|gtest_add_tests)\b|set_property\s*\(\s*TEST\b"
        r"|include\s*\(\s*CTest\b|(?:set|option)\s*\(\s*(?:\w*TEST(?:S|ING)|CMAKE_BUILD_TYPE)\s+(?:\"|ON|OFF|Rel|Min|Deb)"
        r"|(?!(?:else|end)?if\b).*\bD?NDEBUG\b"
    )

    def checks(self, project: Project) -> Iterator[Check]:
        script, own = project.text("CMakeLists.txt"), self.own_build_folder(project)
        has_tests = re.search(_ENABLES_TESTS, script)
        # Inside another project, or beside another language's manifest, it may never be meant to be built alone.
        is_main = has_tests or not (project.folder.strip("./") or project.has(*OTHER_MANIFESTS))
        is_mesons = project.has("meson.build") and any(project.path.glob("*/meson-private"))
        if not own and (
            not is_main or is_mesons or not self.covers_nested(project) or "scikit" in project.text("pyproject.toml")
        ):
            return
        folder = "." if project.has("CMakeCache.txt") else self.build_folder(project)
        options = "".join(f" -D{name}=ON" for name in re.findall(_TESTS_OFF, script) if not re.search(_SPECIAL, name))
        # The options in the user's own build folder are theirs to choose.
        is_users = own and not (project.path / own / "CACHEDIR.TAG").exists()
        yield project.check("build", f"cmake -S . -B {folder}{'' if is_users else options} && cmake --build {folder}")
        if has_tests:
            yield project.check("test", f"ctest --test-dir {folder}", optional=True)

    def is_for(self, build: Path, project: Project) -> bool:
        return f"CMAKE_HOME_DIRECTORY:INTERNAL={project.path}\n" in Folder(build).text("CMakeCache.txt")

    def variables(self, launch: Launch) -> Mapping[str, str]:
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count() or 1))
        return (
            {"CTEST_OUTPUT_ON_FAILURE": "1", "CMAKE_BUILD_PARALLEL_LEVEL": jobs}
            if self.name in launch.check.toolchains
            else {}
        )

    def build_first(self, launch: Launch) -> str:
        """ctest runs whatever binaries it finds, so they are built first."""
        command = launch.check.command
        if configures := re.match(rf"cmake -S \. -B {_FOLDER}", command):
            return make_build_folder(configures[1])
        tests = re.match(rf"ctest\b.* --test-dir[ =]{_FOLDER}|cd {_FOLDER} *&& *ctest\b", command)
        if not tests or not Folder(launch.base / launch.check.folder).has("CMakeLists.txt"):
            return ""
        folder = tests[1] or tests[2]
        configure = f"[ -e {folder}/CMakeFiles ] || cmake -S . -B {folder}"
        return f"{make_build_folder(folder)}{{ {configure}; }} && cmake --build {folder} || exit; "

    def read_output(self, lines: Sequence[str]) -> Findings:
        findings = Findings()
        for line in lines:
            if test := re.match(
                r" *\d+/\d+ Test +#\d+: (.+?) \.+ *(?:\*\*\*)?(Passed|Skipped|Not Run \(Disabled|\w)", line
            ):
                outcome: Outcome = "passed" if test[2] == "Passed" else "skipped" if len(test[2]) > 1 else "failed"
                findings.counted = True
                findings.record(test[1], outcome)
                if outcome == "failed":
                    findings.failures.append(Failure(test[1]))
        return findings

    def bring(self, source: Path, target: Path, copy: Copy) -> bool:
        """A build folder names the project by its full path. A copy gets only its options and what it downloaded."""
        caches = [source / "CMakeCache.txt", *source.glob("*/CMakeCache.txt")] if source.is_dir() else []
        for cache in filter(os.path.isfile, caches):
            folder = target / cache.parent.relative_to(source)
            folder.mkdir(parents=True, exist_ok=True)
            options = _options(os.fsdecode(cache.read_bytes())).replace(str(copy.root), str(copy.base))
            (folder / cache.name).write_bytes(os.fsencode(f"{options}FETCHCONTENT_FULLY_DISCONNECTED:BOOL=ON\n"))
            for fetched in cache.parent.glob("_deps/*-src"):
                shutil.copytree(fetched, folder / "_deps" / fetched.name, symlinks=True, ignore=lambda *_: [".git"])
        return any(map(os.path.isfile, caches))
