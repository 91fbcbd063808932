"""JavaScript and TypeScript, run by Deno."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO, ClassVar

from assay.places import system_cache, user_folder
from assay.toolchains.check import Check, Failure
from assay.toolchains.manifests import Folder, Project
from assay.toolchains.node import Node
from assay.toolchains.node.scripts import scripts_in
from assay.toolchains.output.findings import Findings, message_of, places
from assay.toolchains.output.junit import Case, read_junit
from assay.toolchains.toolchain import Install, Invocation, Launch, PackageToolchain, Read, Runner, Seed, Words
from assay.toolchains.words import any_name, plain_words, recognise

_MANIFESTS = ("deno.json", "deno.jsonc")


def _read_report(report: BinaryIO) -> Findings:
    """A test's id is its file, ` > ` and its name."""
    return read_junit(report, lambda case: f"{case.owner.removeprefix('./')} > {case.name}", _failure)


def _failure(test: str, case: Case) -> Failure:
    said = (case.text or case.message).partition("\n    at ")[0]
    return Failure(test, case.owner, case.line, message_of(said.splitlines()), places(case.text)[::-1])


def _narrow(arguments: Words, targets: Sequence[str]) -> Words:
    files = list(dict.fromkeys(target.partition(" > ")[0] for target in targets))
    if all(re.search(r"\.[cm]?[jt]sx?$|/", file) for file in files):
        return [*arguments, *files]
    return [f"--filter=/{any_name(targets)}/", *arguments]


class Deno(PackageToolchain):
    name = "deno"
    languages = Node.languages
    markers = _MANIFESTS
    programs = r"deno"
    test_commands = r"deno (?:task )?test"
    runners = (
        Runner(
            r"deno test",
            "test",
            flags=("--junit-path={report}",),
            read_report=_read_report,
            narrow=_narrow,
            counts=True,
            own_output="--junit-path|--no-run",
        ),
        Runner(r"deno lint", "lint", ("--compact",), own_output="--json"),
        Runner(r"deno fmt", "lint"),
        Runner(r"deno check", "build"),
    )
    problem_line = r"(?:file://)?(\S+): line (\d{1,9}), col \d+ - (.+)"
    nothing_to_run = r"^error: No test modules found"
    not_downloaded = r"^error: (?:JSR package manifest for .* failed to load|Import .* failed|Failed loading)"
    judge_files = r"deno\.jsonc"
    judge_settings: ClassVar = {"deno.json": ("tasks", "test", "lint", "exclude", "compilerOptions", "permissions")}
    exits_on_load = r"^Deno\.exit\(0?\)"
    package_name = r"(jsr|npm):(@[a-z0-9][\w.-]*/)?[A-Za-z0-9][\w.-]*(@[\^~]?\d[\w.-]*)?"
    package_example = "jsr:@std/path@1"
    cache_folders: ClassVar = {"DENO_DIR": "deno"}

    def checks(self, project: Project) -> Iterator[Check]:
        # A package for Node may have a deno.json only to be published for Deno too.
        if scripts_in(project.text).get("test"):
            return
        if _task("test", project.text):
            yield project.check("test", "deno task test")
        else:
            # The sandbox sets the limits, and a prompt for a permission would fail the test.
            yield project.check("test", "deno test -A", optional=True)
        if any(re.search(r'"lint"\s*:', project.text(name)) for name in _MANIFESTS):
            yield project.check("lint", "deno lint")

    def covers_nested(self, project: Project) -> bool:
        return any(re.search(r'"workspace"\s*:', project.text(name)) for name in _MANIFESTS)

    def refine(self, invocation: Invocation, words: Words, folder: Folder) -> Invocation:
        """A task that is a plain call of the test runner passes its arguments on."""
        if words[:2] != ["deno", "task"] or len(words) != 3:
            return invocation
        inner = recognise(plain_words(_task(words[2], folder.text)), self.runners[:1], "(?!)")
        return (
            invocation._replace(runner=inner.runner, program=words)
            if inner and "--" not in inner.arguments
            else invocation
        )

    def task_steps(self, command: str, read: Read) -> str:
        return "\n".join(_task(name, read) for name in re.findall(r"\bdeno task ([\w:-]+)", command))

    def task_definitions(self, command: str, read: Read) -> str:
        return self.task_steps(command, read)

    def variables(self, launch: Launch) -> Mapping[str, str]:
        return {"DENO_NO_UPDATE_CHECK": "1"}

    def read_output(self, lines: Sequence[str]) -> Findings:
        findings = Findings()
        for line in lines:
            if re.match(r"(ok|FAILED) \| \d+ passed", line):
                findings.add_totals(line, {"passed": "passed", "failed": "failed", "ignored": "skipped"})
        return findings

    def fetch_command(self, project: Project) -> str:
        return "deno test -A --no-run"

    def install(self, project: Project, package: str) -> Install:
        return Install(project.path, [["deno", "add", package]])

    def seeds(self) -> Iterator[Seed]:
        theirs = user_folder("DENO_DIR", f"{system_cache()}/deno")
        actions = {"mirror": "remote/*/*/ npm/*/*"}
        yield Seed("deno", theirs, actions, r"\bdeno\b", _MANIFESTS, ("deno.lock",))


def _task(name: str, read: Read) -> str:
    """Read by pattern, since the manifest may hold comments."""
    tasks = "".join(map(read, _MANIFESTS)).partition('"tasks"')[2]
    found = re.search(rf'"{re.escape(name)}"\s*:\s*(?:\{{[^{{}}]*"command"\s*:\s*)?"((?:\\.|[^"\\])*)"', tasks)
    return found[1] if found else ""
