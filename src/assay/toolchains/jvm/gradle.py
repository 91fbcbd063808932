"""Gradle."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from assay.places import user_folder
from assay.toolchains.brackets import closing
from assay.toolchains.check import Check
from assay.toolchains.jvm import MODULES, Jvm, read_report, selectors
from assay.toolchains.manifests import Folder, Project
from assay.toolchains.toolchain import Copy, PrivateCaches, Runner, Seed, Words

_SETTINGS = ("settings.gradle", "settings.gradle.kts")
_BUILDS = ("build.gradle", "build.gradle.kts")
_GRADLE = r"gradlew?(?: -\S+)*(?: clean)?"
_PLAIN = ("--console=plain", "--no-daemon")
_ALWAYS_TEST = ("--continue", f"--init-script={Path(__file__).with_name('always-test.gradle')}")
_REPORTS = tuple(f"{module}build/test-results/*/TEST-*.xml" for module in MODULES)


def _narrow(arguments: Words, targets: Sequence[str]) -> Words:
    return [*(f"--tests={selector}" for selector in selectors(targets, ".")), *arguments]


class Gradle(Jvm):
    name = "gradle"
    markers = (*_SETTINGS, *_BUILDS)
    programs = r"gradlew?"
    test_commands = r"gradlew? .*\b(?:test|check|build)"
    runners = (
        Runner(
            rf"{_GRADLE} (?:\S*:)?test",
            "test",
            last_flags=_PLAIN + _ALWAYS_TEST,
            read_report=read_report,
            narrow=_narrow,
            reports=_REPORTS,
            offline_flags=("--offline",),
        ),
        Runner(
            rf"{_GRADLE} (?:check|build|allTests)",
            "test",
            last_flags=_PLAIN + _ALWAYS_TEST,
            read_report=read_report,
            reports=_REPORTS,
            offline_flags=("--offline",),
        ),
        Runner(rf"{_GRADLE} (?:assemble|classes)", "build", _PLAIN, offline_flags=("--offline",)),
    )
    not_downloaded = r"No cached version .*offline mode|^Plugin \[id: .* was not found in any|^Downloading \S+/gradle-"
    missing_program = r"^ERROR: JAVA_HOME is "
    judge_files = (
        r"gradlew|gradle\.properties|gradle/wrapper/.*|buildSrc/.*|(?!(?:build|settings)\.)[^/]*\.gradle(?:\.kts)?"
    )
    mixed_files = r"(?:build|settings)\.gradle(?:\.kts)?"
    cache_folders: ClassVar = {"GRADLE_USER_HOME": "gradle"}

    def checks(self, project: Project) -> Iterator[Check]:
        # The Android shell of a React Native or Flutter app is built by those tools.
        is_shell = project.path.name == "android" and Folder(project.path.parent).has("package.json", "pubspec.yaml")
        is_mavens = project.has("pom.xml") and (project.has("mvnw") or not project.has("gradlew"))
        if not is_shell and not is_mavens:
            task = "allTests" if "multiplatform" in "".join(map(project.text, _BUILDS)) else "test"
            yield project.check("test", f"{self._program(project)} {task}")

    def covers_nested(self, project: Project) -> bool:
        return project.has(*_SETTINGS)

    def with_original_settings(self, name: str, before: str, after: str) -> str:
        """A build script is a program, so all of it goes back but its dependencies, plug-ins and new modules."""
        restored = before
        for block in ("plugins", "repositories", "dependencies"):
            old, new = _block(restored, block), _block(after, block)
            if new and not old:
                restored = f"{new}\n{restored}" if block == "plugins" else f"{restored}\n{new}\n"
            elif new:
                restored = restored.replace(old, new, 1)
        included = [line for line in re.findall(r"(?m)^include\b.*", after) if line not in restored]
        restored = "\n".join([restored, *included])
        return after if sorted(restored.split()) == sorted(after.split()) else restored

    def bring(self, source: Path, target: Path, copy: Copy) -> bool:
        """The classes of another tree would stand in for those that this one lacks."""
        return source.name == "build" and Folder(source.parent).has(*self.markers)

    def fetch_command(self, project: Project) -> str:
        return f"{self._program(project)} test"

    def cache_variables(self, caches: PrivateCaches) -> Mapping[str, str]:
        theirs = user_folder("GRADLE_USER_HOME", ".gradle") / "caches"
        shared = "GRADLE_RO_DEP_CACHE" not in caches.user and os.path.isdir(theirs)
        return {"GRADLE_RO_DEP_CACHE": str(theirs)} if shared else {}

    def seeds(self) -> Iterator[Seed]:
        actions = {"link": "wrapper/dists/*/*/*/ jdks/*/ init.d init.gradle", "copy": "wrapper/dists/*/*/*.ok"}
        yield Seed("gradle", user_folder("GRADLE_USER_HOME", ".gradle"), actions, r"\bgradlew?\b", ("gradlew",))

    def _program(self, project: Project) -> str:
        return "./gradlew" if os.access(project.path / "gradlew", os.X_OK) else "gradle"


def _block(script: str, name: str) -> str:
    found = re.search(rf"(?m)^{name}\s*\{{", script)
    return script[found.start() : closing(script, found.end() - 1)] if found else ""
