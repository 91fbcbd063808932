"""Meson."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from assay.toolchains.check import Check
from assay.toolchains.manifests import Folder, Project
from assay.toolchains.native import OTHER_MANIFESTS, BuildSystem, make_build_folder, names_a_source, printed_failure
from assay.toolchains.native.cmake import CMake
from assay.toolchains.output.findings import Findings
from assay.toolchains.output.junit import read_junit
from assay.toolchains.toolchain import Copy, Launch, Runner, Words

_REPORTS = tuple(f"{folder}meson-logs/testlog*.junit.xml" for folder in ("", "*/", "*/*/"))


def _read_report(report: BinaryIO) -> Findings:
    """Later versions put the project and the suite before a test's name."""
    return read_junit(report, lambda case: case.name.rpartition(" / ")[2], printed_failure)


def _narrow(arguments: Words, targets: Sequence[str]) -> Words:
    return arguments if names_a_source(targets) else [*arguments, *targets]


class Meson(BuildSystem):
    name = "meson"
    markers = ("meson.build",)
    programs = r"meson|ninja"
    test_commands = r"meson test|ninja .*test"
    runners = (
        Runner(
            r"meson test",
            "test",
            flags=("--print-errorlogs",),
            read_report=_read_report,
            narrow=_narrow,
            reports=_REPORTS,
        ),
        Runner(r"meson compile", "build"),
    )
    idle = r"^No tests defined\.$"
    not_downloaded = r"is the internet available\?"
    judge_files = r"meson_options\.txt|meson\.options"
    mixed_files = r"meson\.build"
    build_marker = "meson-private"
    defines_a_test = "test"
    judging_call = r"add_test_setup\b|(?!(?:el)?if\b).*(?:b_ndebug|NDEBUG|buildtype=)"

    def checks(self, project: Project) -> Iterator[Check]:
        own = self.own_build_folder(project)
        # An editable install by meson-python rebuilds as it is imported.
        if "mesonpy" in project.text("pyproject.toml") or not self.covers_nested(project):
            return
        if not own and (project.has(*OTHER_MANIFESTS) or any(CMake().checks(project))):
            return
        folder = self.build_folder(project)
        yield project.check("build", f"meson setup {folder} && meson compile -C {folder}")
        yield project.check("test", f"meson test -C {folder}", optional=True)

    def is_for(self, build: Path, project: Project) -> bool:
        return str(Folder(build).value("meson-info/meson-info.json", "directories", "source")) == str(project.path)

    def build_first(self, launch: Launch) -> str:
        found = re.match(r"meson (?:setup|test -C) ('[^']*'|\w[\w./+-]*)", launch.check.command)
        if not found:
            return ""
        configure = f"[ -e {found[1]}/build.ninja ] || meson setup {found[1]} || exit; "
        return make_build_folder(found[1]) + (configure if launch.check.kind == "test" else "")

    def source_folders(self, printed: str, test: str) -> list[str]:
        """The compiler runs in the build folder, whichever that is."""
        return ["build"] if printed.startswith("../") else []

    def bring(self, source: Path, target: Path, copy: Copy) -> bool:
        """A build folder names the project by its full path, so a copy gets only its options."""
        options = "meson-private/cmd_line.txt"
        if os.path.isfile(source / options):
            (target / options).parent.mkdir(parents=True)
            shutil.copyfile(source / options, target / options)
        return os.path.isdir(source / "meson-private")
