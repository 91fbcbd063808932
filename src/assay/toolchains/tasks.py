"""make and just: task runners, whose targets may run any language's tools."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from assay.toolchains.check import Check, Kind
from assay.toolchains.manifests import Project
from assay.toolchains.toolchain import Read, Runner, Toolchain

_TARGETS: dict[Kind, tuple[str, ...]] = {
    "build": ("build", "all"),
    "test": ("test", "tests", "check"),
    "lint": ("lint",),
}
_RULE = re.compile(r"^@?([\w./-][^:=#\n]*)::?(?![=:])(.*\n?(?:[ \t].*\n?|\n)*)", re.MULTILINE)


class _TaskRunner(Toolchain, ABC):
    runs_tasks = True

    @abstractmethod
    def targets(self, header: str) -> list[str]:
        """The targets that a rule defines, from what stands before its colon."""

    def recipes(self, read: Read) -> dict[str, str]:
        """Each target, with its prerequisites on the first line and its commands below."""
        return {target: rule[2] for rule in _RULE.finditer(self._text(read)) for target in self.targets(rule[1])}

    def checks(self, project: Project) -> Iterator[Check]:
        known = self.recipes(project.text)
        for kind, names in _TARGETS.items():
            if target := next((name for name in names if name in known), None):
                # Nothing says whether a `lint` target also rewrites files.
                yield replace(project.check(kind, f"{self.name} {target}"), on_copy=kind == "lint")

    def covers_nested(self, project: Project) -> bool:
        return "test" in self.recipes(project.text)

    def task_definitions(self, command: str, read: Read) -> str:
        return self._text(read)

    def task_steps(self, command: str, read: Read) -> str:
        known = self.recipes(read)
        calls = re.findall(rf"(?<![\w.-])(?:{self.programs})\b([^;&|\n]*)", command)
        waiting = [word for call in calls for word in re.findall(r"[\w./-]+", call) or list(known)[:1]]
        reached: dict[str, str] = {}
        while waiting:
            if (target := waiting.pop()) in known and target not in reached:
                prerequisites, _, recipe = known[target].partition("\n")
                # A recipe may also start on the rule's own line, after a semicolon.
                reached[target] = recipe + prerequisites.partition(";")[2]
                waiting += prerequisites.split()
        return "\n".join(reached.values())

    def _text(self, read: Read) -> str:
        return next(filter(None, map(read, self.markers)), "")


class Make(_TaskRunner):
    name = "make"
    markers = ("GNUmakefile", "makefile", "Makefile")
    programs = r"g?make"
    runners = (Runner(r"make (?:lint|type-?check)", "lint"), Runner(r"make build", "build"))
    missing_program = r"\] Error 127$"
    # A file with the target's name, or a stamp from an earlier run, can stand in for the tests.
    idle = r"^make: (?:Nothing to be done for .*|.* is up to date\.)$"
    force: ClassVar = {"MAKEFLAGS": "-B"}
    judge_files = r"(?:GNUm|M|m)akefile|[^/]*\.mk"

    def checks(self, project: Project) -> Iterator[Check]:
        """One that CMake wrote is CMake's to run."""
        if not project.has("CMakeCache.txt", "CMakeFiles"):
            yield from super().checks(project)

    def targets(self, header: str) -> list[str]:
        return header.split()

    def task_steps(self, command: str, read: Read) -> str:
        """By custom, `$(GO)` and its like stand for the program of that name. Built-in rules call `cc` unseen."""
        steps = re.sub(r"\$[({](\w+)[)}]", lambda found: found[1].lower(), super().task_steps(command, read))
        compiles = re.search(r"\b(CC|CXX|CFLAGS|CXXFLAGS)\b|:.*\.(o|c|cpp)\b", self._text(read))
        return f"{steps}\ncc" if steps and compiles else steps


class Just(_TaskRunner):
    name = "just"
    markers = ("justfile", "Justfile", ".justfile")
    programs = r"just"
    runners = (Runner(r"just (?:lint|type-?check)", "lint"), Runner(r"just build", "build"))
    judge_files = r"\.?[Jj]ustfile|[^/]*\.just"

    def targets(self, header: str) -> list[str]:
        """The words after a name are its parameters, so such a recipe is not found by its name alone."""
        return [header.strip()]
