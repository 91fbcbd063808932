"""C#, F# and Visual Basic, built by the .NET SDK."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from assay.places import user_folder
from assay.toolchains.check import Check, Failure
from assay.toolchains.manifests import Folder, Project
from assay.toolchains.output.findings import Findings, blocks, message_of, places
from assay.toolchains.toolchain import Copy, Install, Launch, PackageToolchain, PrivateCaches, Runner, Words

_SOLUTIONS = ("*.sln", "*.slnx")
_PROJECTS = ("*.csproj", "*.fsproj", "*.vbproj")
_IS_FOR_TESTS = r"(?i)Microsoft\.NET\.Test\.Sdk|MSTest|xunit|NUnit|TUnit|IsTestProject"
_TOTALS = r"\w+! +- Failed: +(\d{1,9}), Passed: +\d+, Skipped: +(\d{1,9}), Total: +(\d{1,9})"
# What a project file says about tests, as against its sources and packages.
_TEST_SETTING = (
    r"(?s)<(IsTestProject|VSTest\w+|RunSettingsFilePath|TestingPlatform\w+|Target)\b[^>]*(?:/>|>.*?</\1>)"
    r"|<Compile Remove[^>]*/>"
)


def _read(lines: Sequence[str]) -> Findings:
    findings = Findings()
    for line in lines:
        if totals := re.match(_TOTALS, line):
            findings.add_counts(int(totals[3]), int(totals[1]), int(totals[2]))
    for title, body in blocks(
        lines if findings.counted else (), r" {2}Failed (.+) \[[^\]]*\]$", r" {2}Skipped |\w+! +- "
    ):
        said, _, stack = "\n".join(body).partition("Stack Trace:")
        message = message_of(said.replace("Error Message:", "").splitlines())
        findings.failures.append(Failure(title[1], "", 0, message, places(stack.replace(":line ", ":"))[::-1]))
    return findings


def _narrow(arguments: Words, targets: Sequence[str]) -> Words:
    names = (re.sub(r"^(?:.*/)?(\w+)\.(?:cs|fs|vb)$", r"\1", target).partition("(")[0] for target in targets)
    return [*arguments, "--filter", "|".join(f"FullyQualifiedName~{name}" for name in dict.fromkeys(names))]


class DotNet(PackageToolchain):
    name = "dotnet"
    languages: ClassVar = {"csharp": ".cs", "fsharp": ".fs", "basic": ".vb"}
    markers = (*_SOLUTIONS, *_PROJECTS)
    members_stand_alone = False
    programs = r"dotnet"
    test_commands = r"dotnet test"
    runners = (
        Runner(r"dotnet test", "test", read=_read, narrow=_narrow),
        Runner(r"dotnet build", "build"),
        Runner(r"dotnet format", "lint"),
    )
    builds_itself = True
    missing_program = r"^A compatible \.NET SDK was not found|^No \.NET SDKs were found"
    not_downloaded = r"\berror NU1301\b"
    test_files = r"[^/]*Tests?\.(?:cs|fs|vb)"
    test_folders = r"[^/]*\.(?:\w*[a-z])?Tests?"
    judge_files = (
        r"[^/]*\.runsettings|(?:xunit\.runner|testconfig|global)\.json|Directory\.Build\.(?:props|targets|rsp)"
    )
    mixed_files = r".*\.(?:cs|fs|vb)proj"
    steers_runner = r"\bnamespace (?:Xunit|NUnit)\b|\[ModuleInitializer\][^}]*Environment\.Exit"
    package_name = r"[A-Za-z][\w.-]*"
    package_example = "Serilog"
    cache_folders: ClassVar = {"NUGET_PACKAGES": "nuget", "DOTNET_CLI_HOME": "dotnet"}

    def checks(self, project: Project) -> Iterator[Check]:
        solutions, own = _named(project.names, _SOLUTIONS), _named(project.names, _PROJECTS)
        every = _named(project.files, _PROJECTS)
        tests = [
            path for path in every if re.search(_IS_FOR_TESTS, project.text(path)) or re.search(r"Tests?\.\w+$", path)
        ]
        # A solution of C++ projects is not the SDK's to build.
        if own or (solutions and every):
            # It takes a folder's only project or solution by itself.
            which = f" {shlex.quote(min(solutions or own, key=len))}" if len(solutions + own) > 1 else ""
            yield project.check("build", f"dotnet build{which}")
            if tests and (solutions or set(own) & set(tests)):
                yield project.check("test", f"dotnet test{which}")
                return
        for path in tests:
            yield project.check("test", f"dotnet test {shlex.quote(path)}")

    def needs_no_manifest(self, files: Sequence[str]) -> bool:
        """Without a solution, the projects for tests belong to the root."""
        return bool(_named(files, _PROJECTS)) and not _named(files, _SOLUTIONS)

    def covers_nested(self, project: Project) -> bool:
        return project.has(*_SOLUTIONS)

    def variables(self, launch: Launch) -> Mapping[str, str]:
        if self.name not in launch.check.toolchains:
            return {}
        # Its output is read in English, and no build server outlives the check.
        variables = {"DOTNET_CLI_UI_LANGUAGE": "en", "MSBUILDDISABLENODEREUSE": "1", "UseSharedCompilation": "false"}
        variables |= {"DOTNET_NOLOGO": "1", "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false"}
        return variables if launch.network else variables | {"NuGetAudit": "false", "DOTNET_CLI_TELEMETRY_OPTOUT": "1"}

    def read_output(self, lines: Sequence[str]) -> Findings:
        return _read(lines)

    def with_original_settings(self, name: str, before: str, after: str) -> str:
        old, new = ([found[0] for found in re.finditer(_TEST_SETTING, text)] for text in (before, after))
        return after if old == new else before

    def bring(self, source: Path, target: Path, copy: Copy) -> bool:
        """Both hold the project's full path."""
        return source.name in ("bin", "obj") and Folder(source.parent).has(*_PROJECTS)

    def fetch_command(self, project: Project) -> str:
        return "dotnet restore"

    def install(self, project: Project, package: str) -> Install:
        return Install(project.path, [["dotnet", "add", "package", package]])

    def cache_variables(self, caches: PrivateCaches) -> Mapping[str, str]:
        theirs = user_folder("NUGET_PACKAGES", ".nuget/packages")
        shared = "NUGET_FALLBACK_PACKAGES" not in caches.user and os.path.isdir(theirs)
        return {"NUGET_FALLBACK_PACKAGES": str(theirs)} if shared else {}


def _named(paths: Iterable[str], patterns: tuple[str, ...]) -> list[str]:
    return sorted(path for path in paths if path.endswith(tuple(pattern[1:] for pattern in patterns)))
