"""PHP, with Composer and PHPUnit or Pest."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, ClassVar

from assay.toolchains.check import Check, Failure, Outcome
from assay.toolchains.manifests import Project, dig, parse_manifest
from assay.toolchains.output.findings import Findings, blocks, message_of, places
from assay.toolchains.output.junit import Case, read_junit
from assay.toolchains.toolchain import Install, PackageToolchain, Read, Runner, Words
from assay.toolchains.words import any_name

_SETTINGS = ("phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml")


def _read_report(report: BinaryIO) -> Findings:
    """A test's id is its class, `::` and its name."""
    return read_junit(report, lambda case: case.owner.replace(".", "\\") + f"::{case.name}", _reported, _outcome)


def _outcome(case: Case) -> Outcome:
    """A test that asserts nothing is reported as an error, though the run passes."""
    return "passed" if "Risky" in case.status else case.outcome


def _reported(test: str, case: Case) -> Failure:
    lines = case.text.splitlines()
    return _failure(test, lines[1:] if lines and "::" in lines[0] else lines)


def _failure(test: str, body: Sequence[str]) -> Failure:
    frames = [line for line in body if re.fullmatch(r"(at )?\S+:\d+", line)]
    return Failure(
        test, "", 0, message_of(line for line in body if line not in frames), places("\n".join(frames))[::-1]
    )


def _narrow(arguments: Words, targets: Sequence[str]) -> Words:
    if all(target.endswith(".php") or ("/" in target and "::" not in target) for target in targets):
        # Before version 10, it takes one path.
        return [*arguments, *targets] if len(targets) == 1 else arguments
    return ["--filter", f"/{any_name([target.partition(' with data set ')[0] for target in targets])}/", *arguments]


class Php(PackageToolchain):
    name = "php"
    languages: ClassVar = {"php": ".php"}
    markers = ("composer.json", *_SETTINGS)
    programs = r"php|composer|phpunit|pest|phpstan"
    test_commands = r"phpunit|pest|composer (?:run(?:-script)? )?test|artisan test"
    runners = (
        Runner(
            r"(?:php \S*)?(?:phpunit|pest)",
            "test",
            flags=("--log-junit={report}", "--do-not-cache-result"),
            read_report=_read_report,
            narrow=_narrow,
            counts=True,
            own_output="--log-junit|--list",
        ),
        Runner(r"phpstan analy[sz]e", "lint", ("--no-progress", "--error-format=raw"), own_output="--error-format"),
    )
    problem_line = r"(/\S+\.php):(\d{1,9}):(\S.*)"
    nothing_to_run = r"^No tests executed!"
    test_files = r"[^/]*Tests?\.php|[^/]*\.phpt"
    test_folders = r"Tests"
    judge_files = r"phpunit(?:\.dist)?\.xml(?:\.dist)?|phpstan[^/]*\.neon(?:\.dist)?|vendor/(?:bin|phpunit|pestphp)/.*"
    judge_settings: ClassVar = {"composer.json": ("scripts", "autoload-dev")}
    steers_runner = r"\bmarkTest(?:Skipped|Incomplete)\b|namespace PHPUnit\b|register_shutdown_function\([^;]*exit\(0"
    exits_on_load = r"^(?:exit|die)(?:\(0?\))?;"
    package_name = r"[a-z0-9][\w.-]*/[\w.-]+(:[\^~>=<]*\d[\w.*-]*)?"
    package_example = "monolog/monolog:^3"
    cache_folders: ClassVar = {"COMPOSER_CACHE_DIR": "composer"}

    def checks(self, project: Project) -> Iterator[Check]:
        runner = next(
            (f"vendor/bin/{n}" for n in ("pest", "phpunit") if (project.path / "vendor/bin" / n).exists()), "phpunit"
        )
        folder = next((name for name in ("tests", "test", "Tests") if project.has(name)), "")
        if project.has(*_SETTINGS):
            yield project.check("test", runner)
        elif project.value("composer.json", "scripts", "test"):
            yield project.check("test", "composer test")
        elif folder and any(path.endswith("Test.php") for path in project.files):
            yield project.check("test", f"{runner} {folder}")
        if project.has("phpstan.neon", "phpstan.neon.dist", "phpstan.dist.neon"):
            yield project.check("lint", "vendor/bin/phpstan analyse")

    def task_definitions(self, command: str, read: Read) -> str:
        return (
            str(dig(parse_manifest("composer.json", read("composer.json")), ("scripts",)) or "")
            if "composer" in command
            else ""
        )

    def read_output(self, lines: Sequence[str]) -> Findings:
        findings = Findings()
        for line in lines:
            if totals := re.fullmatch(r"OK \((\d{1,9}) tests?, .*|Tests: (\d{1,9}), Assertions: .*", line):
                failed = sum(map(int, re.findall(r"(?:Errors|Failures): (\d{1,9})", line)))
                skipped = sum(map(int, re.findall(r"(?:Skipped|Incomplete): (\d{1,9})", line)))
                findings.add_counts(int(totals[1] or totals[2]), failed, skipped)
        if findings.counts["failed"]:
            listed = blocks(lines, r"\d+\) ([\w\\]+::.+)", r"--$|FAILURES!|ERRORS!")
            findings.failures = [_failure(title[1], body) for title, body in listed][: findings.counts["failed"]]
        return findings

    def receipts(self, folder: Path) -> list[Path] | None:
        installed = folder / "composer/installed.json"
        return [installed, folder / "autoload.php"] if folder.name == "vendor" and installed.is_file() else None

    def installed_code(self, folder: Path, since_ns: int) -> Iterator[str]:
        for parent, folders, names in os.walk(folder):
            # Composer rewrites its own folder whenever the classes are listed again.
            folders[:] = [name for name in folders if Path(parent, name) != folder / "composer"]
            yield from (f"{parent}/{name}" for name in names if name.endswith(".php"))

    def fetch_command(self, project: Project) -> str:
        return "composer install" if project.has("composer.json") else ""

    def lacks_packages(self, project: Project, output: str) -> bool:
        installed = (project.path / "vendor/autoload.php").exists()
        return not installed and bool(re.search(r"vendor/autoload\.php|(Class|Interface) \S+ not found", output))

    def install(self, project: Project, package: str) -> Install:
        return Install(project.path, [["composer", "require", "--no-interaction", "--", package]])
