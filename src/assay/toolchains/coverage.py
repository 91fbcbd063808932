"""What a toolchain must do to say which lines a check ran. Nothing is installed into the project for it."""

import shlex
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeAlias

# For each file, the lines to watch, each with the first line of its statement.
Watch: TypeAlias = Mapping[str, Mapping[int, int]]


@dataclass
class Lines:
    """A line in neither set holds nothing that can run, as far as the tool could see."""

    run: set[int] = field(default_factory=set)
    missed: set[int] = field(default_factory=set)
    # The file was loaded, for a tool that says nothing of one that was not.
    is_loaded: bool = False

    def record(self, lines: Iterable[int], ran: bool) -> None:
        """Once a line has run anywhere, it has run."""
        if ran:
            self.run.update(lines)
            self.missed.difference_update(self.run)
        else:
            self.missed.update(line for line in lines if line not in self.run)


@dataclass
class Coverage:
    """A watched file is either in `files`, or in `unmeasured` with the reason and what to do about it."""

    watched: Watch = field(default_factory=dict)
    files: dict[str, Lines] = field(default_factory=dict)
    unmeasured: dict[str, str] = field(default_factory=dict)
    # The lines that each test, or each test file, ran. Empty where the toolchain cannot tell them apart.
    by_test: dict[str, dict[str, set[int]]] = field(default_factory=dict)

    @classmethod
    def failed(cls, watch: Watch, why: str) -> "Coverage":
        return cls(watch, unmeasured=dict.fromkeys(watch, why))

    @classmethod
    def of_nothing(cls, watch: Watch) -> "Coverage":
        return cls(watch, {path: Lines() for path in watch})

    def credit(self, test: str, path: str, lines: Iterable[int]) -> None:
        self.by_test.setdefault(test, {}).setdefault(path, set()).update(lines)

    def merge(self, other: "Coverage") -> None:
        self.watched = {**self.watched, **other.watched}
        for path, lines in other.files.items():
            own = self.files.setdefault(path, Lines())
            own.is_loaded |= lines.is_loaded
            own.record(lines.run, ran=True)
            own.record(lines.missed, ran=False)
        reasons = other.unmeasured | self.unmeasured
        self.unmeasured = {path: why for path, why in reasons.items() if path not in self.files}
        for test, files in other.by_test.items():
            for path, run in files.items():
                self.credit(test, path, run)

    def part_for(self, watch: Watch) -> "Coverage":
        """What it says of those files of which it watched all the lines that `watch` wants."""
        known = {p for p, lines in watch.items() if p in self.watched and lines.keys() <= self.watched[p].keys()}
        return Coverage(
            {path: self.watched[path] for path in known},
            {path: lines for path, lines in self.files.items() if path in known},
            {path: why for path, why in self.unmeasured.items() if path in known},
            self.by_test,
        )


class Measurement(NamedTuple):
    """A run in `cwd`, of the tree at `base`. `folder` is the meter's own, and the run can write to it."""

    watch: Watch
    base: Path
    cwd: Path
    folder: Path
    is_test: Callable[[str], bool]

    def real_paths(self) -> dict[str, str]:
        """Each watched file, by the path that a compiler or an interpreter gives it."""
        return {str((self.base / path).resolve()): path for path in self.watch}


class Meter(ABC):
    """Measures through the environment, so that it also sees the tests that a Makefile or a script runs."""

    languages: ClassVar[tuple[str, ...]]
    # It changes what the build makes, so it may only work on a copy of the project.
    needs_copy: ClassVar[bool] = False
    # It changes how the tests are compiled, which some projects do not survive.
    recompiles: ClassVar[bool] = False

    @abstractmethod
    def instrument(self, command: str, run: Measurement) -> str:
        """A shell command that does the same, and leaves in `run.folder` what ran."""

    @abstractmethod
    def read(self, run: Measurement, output: Sequence[str]) -> Coverage:
        """The files that it reads were written by the project's own code, and may hold anything."""


def intercept(run: Measurement, scripts: Mapping[str, str]) -> str:
    """A prelude that puts a shell script in front of each program that is installed.

    A script finds the program itself in `$real`, the PATH without the scripts in `$plain_path`, and the meter's folder
    in `$folder`.
    """
    programs = run.folder / "bin"
    programs.mkdir(exist_ok=True)
    entry = shlex.quote(f"{programs}:")
    for name, script in scripts.items():
        if shutil.which(name):
            (programs / name).write_text(
                f"#!/bin/sh\nfolder={shlex.quote(str(run.folder))}\n"
                f"plain_path=$PATH\n"
                f"case $PATH in *{entry}*) plain_path=${{PATH%%{entry}*}}${{PATH#*{entry}}};; esac\n"
                f"real=$(PATH=$plain_path; command -v {name})\n{script}"
            )
            (programs / name).chmod(0o755)
    return f'export PATH={entry}"$PATH"; '


def written(folder: Path, pattern: str) -> list[Path]:
    """The plain files that a run left. A link could lead out of the sandbox."""
    return sorted(path for path in folder.glob(pattern) if path.is_file() and not path.is_symlink())
