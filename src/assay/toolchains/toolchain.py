"""What a toolchain must say for Assay to find, run, read and guard its checks."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, ClassVar, NamedTuple, TypeAlias

from assay.toolchains.check import Check, Kind
from assay.toolchains.coverage import Meter
from assay.toolchains.manifests import Folder, Project
from assay.toolchains.output.findings import Findings

# The clock that stamps files may lag by this much.
CLOCK_TICK_NS = 50_000_000

Words: TypeAlias = list[str]
# The text of a file, by its path. A file that is not there reads as empty.
Read: TypeAlias = Callable[[str], str]


@dataclass(frozen=True)
class Runner:
    """A program whose command line is understood: how to ask it for a report, and how to run only some tests."""

    # Matches the start of the command, with the program's folder and any launcher taken off.
    pattern: str
    kind: Kind
    # `{report}` stands for a fresh path. `flags` go straight after the match, `last_flags` before any `--`.
    flags: tuple[str, ...] = ()
    last_flags: tuple[str, ...] = ()
    # Without a reader of its own, every toolchain reads the output.
    read: Callable[[Sequence[str]], Findings] | None = None
    read_report: Callable[[BinaryIO], Findings] | None = None
    # The arguments that run only the given tests or files, from the arguments that run all.
    narrow: Callable[[Words, Sequence[str]], Words] | None = None
    # Whether it always prints totals, so that a run without any did not finish.
    counts: bool = False
    # Globs, from its folder, for the reports that it writes of its own accord.
    reports: tuple[str, ...] = ()
    # Added where there is no network, so that it uses what it has and asks for nothing.
    offline_flags: tuple[str, ...] = ()
    # Matches a flag with which a user asks for another output than ours, or for no run at all.
    own_output: str = ""


class Invocation(NamedTuple):
    """A command taken apart. `program` is empty for one that only a shell can read."""

    runner: Runner
    program: Sequence[str] = ()
    arguments: Sequence[str] = ()
    # What stands before the program, for the shell: `cd sub && NAME=value `.
    prelude: str = ""
    folder: str = ""

    def command(self, report: Path, targets: Sequence[str] = (), offline: bool = False) -> str:
        """The command with the flags that ask for a report, narrowed to the targets if the runner can do that."""
        runner, arguments = self.runner, list(self.arguments)
        if targets and runner.narrow:
            arguments = runner.narrow(arguments, targets)
        end = arguments.index("--") if "--" in arguments else len(arguments)
        wanted = runner.flags + runner.offline_flags if offline else runner.flags
        flags = [flag.replace("{report}", str(report)) for flag in wanted if flag not in arguments]
        last_flags = [flag.replace("{report}", str(report)) for flag in runner.last_flags]
        return self.prelude + shlex.join([*self.program, *flags, *arguments[:end], *last_flags, *arguments[end:]])


class Launch(NamedTuple):
    """A check that is about to run in `base`, which is the project at `root` or a copy of it."""

    check: Check
    root: Path
    base: Path
    # The check's own folder in the project itself.
    project: Project
    # The folder of the project's private caches, and whether commands can reach the network.
    caches: Path
    network: bool
    # Folders whose modules must be found first.
    import_paths: tuple[str, ...] = ()


class Copy(NamedTuple):
    """A copy at `base` of the project at `root`. `home` is removed with it; `shared` outlasts it."""

    root: Path
    base: Path
    home: Path
    shared: Path


class Changes(NamedTuple):
    """The project's files, and those that changed since the last run. Times are in nanoseconds."""

    root: Path
    files: Collection[str]
    changed: Collection[str]
    watched_since: int
    last_run: int
    # A folder for caches that only checks use.
    temp: Path


class Install(NamedTuple):
    folder: Path
    commands: list[list[str]]
    # What the model still has to do.
    advice: str = ""


class PrivateCaches(NamedTuple):
    """The folder of a project's private caches, the user's variables, and what the sandbox lets commands reach."""

    folder: Path
    user: Mapping[str, str]
    network: bool
    # No registry can be reached, not even through the proxy or a port.
    offline: bool


class Seed(NamedTuple):
    """Fill the private cache `name` from `source`, for a command that `uses` it or a project with one of `markers`."""

    name: str
    source: Path
    # The globs that each action of the sandbox's `seeding` program applies to.
    actions: Mapping[str, str]
    uses: str
    markers: tuple[str, ...] = ()
    # Where else the project names its packages.
    manifests: tuple[str, ...] = ()
    # Further folders whose time changes when the user's cache does.
    watched: tuple[str, ...] = ()


class Toolchain:
    """One language's tools, or one task runner. Every member is optional but `name`.

    The patterns are regular expressions. Those for paths match the end of a path, from the start of a name.
    """

    name: ClassVar[str]
    # The source extensions of each language that its checks cover.
    languages: ClassVar[Mapping[str, str]] = {}

    # Detection.

    # The names of the files that make a folder one of its projects. `*` may stand for the start of one.
    markers: ClassVar[tuple[str, ...]] = ()
    # A task runner's targets are used only where they add something to the languages' own commands.
    runs_tasks: ClassVar[bool] = False
    # Whether a project inside another can be built from its own folder.
    members_stand_alone: ClassVar[bool] = True

    def checks(self, project: Project) -> Iterable[Check]:
        return ()

    def covers_nested(self, project: Project) -> bool:
        """Whether a project's own commands also cover the projects inside it."""
        return False

    def needs_no_manifest(self, files: Sequence[str]) -> bool:
        """Whether these files make a project of the root, with or without a marker."""
        return False

    # Commands.

    # The programs that show a command to be this toolchain's, and the commands among them that run tests.
    programs: ClassVar[str] = ""
    test_commands: ClassVar[str] = ""
    # What may stand before a runner, such as `uv run`.
    launchers: ClassVar[str] = ""
    runners: ClassVar[tuple[Runner, ...]] = ()
    # Whether its commands compile whatever they need, so that no build has to come first.
    builds_itself: ClassVar[bool] = False
    # Whether its checks spend their time in a compiler that a separate build runs.
    compiles: ClassVar[bool] = False

    def refine(self, invocation: Invocation, words: Words, folder: Folder) -> Invocation:
        """A better reading of a command, from what the project's files say."""
        return invocation

    def task_definitions(self, command: str, read: Read) -> str:
        """The text of all the tasks that a command could reach, such as a Makefile."""
        return ""

    def task_steps(self, command: str, read: Read) -> str:
        """The commands that a command runs in turn, such as a target's recipe."""
        return ""

    def activate(self, project: Project) -> Mapping[str, str]:
        """The variables of the project's own environment. Its `PATH` goes before the usual one."""
        return {}

    def redirect_outputs(self, scratch: Path) -> Mapping[str, str]:
        """The variables that send its tools' caches and build output to `scratch`, for a project that is read-only."""
        return {}

    def variables(self, launch: Launch) -> Mapping[str, str]:
        """Asked for every check, since a script may run any toolchain."""
        return {}

    def prelude(self, launch: Launch) -> str:
        """Shell commands, each with its `;`, that set up the environment of any check."""
        return ""

    def build_first(self, launch: Launch) -> str:
        """Shell commands, each with its `;`, that make what the check's own command takes for granted."""
        return ""

    # Output. These patterns are searched for in the last lines.

    missing_program: ClassVar[str] = ""
    nothing_to_run: ClassVar[str] = ""
    # Lines that are meant for a program, and never shown.
    machine_lines: ClassVar[str] = ""
    # It found everything up to date and ran nothing, and the variables that make it run all the same.
    idle: ClassVar[str] = ""
    force: ClassVar[Mapping[str, str]] = {}
    # A compiler's message in a form of its own, with three groups: the path, the line and the text.
    problem_line: ClassVar[str] = ""
    # It could not get a package.
    not_downloaded: ClassVar[str] = ""

    def read_output(self, lines: Sequence[str]) -> Findings:
        """Its test runners' reports, among the output of a script that may have run anything."""
        return Findings()

    def exited_early(self, findings: Findings, lines: Sequence[str], read: Read) -> bool:
        """Whether the tests stopped before their end, though the report looks whole."""
        return False

    def source_folders(self, printed: str, test: str) -> Iterable[str]:
        """Where a source file may lie that a failing test names by less than its path. These may be globs."""
        return ()

    # What says which lines a check ran.
    meter: ClassVar[Meter | None] = None

    # The judge: tests, and whatever decides how they run.

    test_files: ClassVar[str] = ""
    test_folders: ClassVar[str] = ""
    # Files that its test runner loads and that hold no tests.
    test_support: ClassVar[str] = ""
    judge_files: ClassVar[str] = ""
    # For a manifest that also holds other things, the dotted keys that decide what a check does.
    judge_settings: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # New files that would take the place of a checker's own modules, from one of `import_roots`.
    shadows: ClassVar[str] = ""
    import_roots: ClassVar[tuple[str, ...]] = ()
    # Code that steers a test runner or replaces an assertion, and code that ends the process as it is loaded.
    steers_runner: ClassVar[str] = ""
    exits_on_load: ClassVar[str] = ""
    # What marks a test in an ordinary source file, where that is the language's custom.
    inline_test: ClassVar[str] = ""
    # Other manifests that hold a check's settings beside other things.
    mixed_files: ClassVar[str] = ""

    def with_original_settings(self, name: str, before: str, after: str) -> str:
        """One of the `mixed_files` as it is `after`, but for what decides how its tests run."""
        return before

    def tests_ignore(self, check: Check, path: str, before: str, after: str) -> bool:
        """Whether this change to a manifest or a file of settings cannot alter what one of its test checks does."""
        return False

    def module_files(self, command: str) -> Iterable[str]:
        """The files behind the modules that a command names."""
        return ()

    # Copies and freshness.

    def prepare_copy(self, copy: Copy) -> Mapping[str, str]:
        """Make a copy of the project fit to run in, and give the variables for its checks."""
        return {}

    def bring(self, source: Path, target: Path, copy: Copy) -> bool:
        """Give a copy one thing that snapshots leave out, or decide not to. False if it is not this toolchain's."""
        return False

    def refresh(self, changes: Changes) -> Mapping[str, str]:
        """Drop what a cache could wrongly take for up to date, and give the variables for checks in the project."""
        return {}

    def loaded_binaries(self, root: Path, left_out: Collection[str]) -> Iterable[Path]:
        """The project's own compiled modules, which its tests load and do not build."""
        return ()

    # Installed packages.

    package_folders: ClassVar[tuple[str, ...]] = ()

    def receipts(self, folder: Path) -> list[Path] | None:
        """The files that an installer writes last, or None if the folder does not hold this toolchain's packages."""
        return None

    def installed_code(self, folder: Path, since_ns: int) -> Iterable[str]:
        """The files in such a folder that a check could run, and that only an installer should write."""
        return ()

    def fetch_command(self, project: Project) -> str:
        """The command with which a contributor installs or downloads what the project needs."""
        return ""

    def lacks_packages(self, project: Project, output: str) -> bool:
        """Whether a check that printed this failed because that command was never run."""
        return False

    # Private caches in the sandbox.

    # The variables that move its caches, each with a folder's name.
    cache_folders: ClassVar[Mapping[str, str]] = {}
    # Downloaded programs in the user's cache folder, which need only be read.
    downloads: ClassVar[str] = ""

    def cache_variables(self, caches: PrivateCaches) -> Mapping[str, str]:
        return {}

    def seeds(self) -> Iterable[Seed]:
        return ()


class PackageToolchain(Toolchain, ABC):
    """A toolchain with a package manager that `add_dependency` can use."""

    # What that takes: a registry's name and a version, never a flag, a path, a URL or a second word.
    package_name: ClassVar[str]
    package_example: ClassVar[str]

    @abstractmethod
    def install(self, project: Project, package: str) -> Install:
        """The commands that add a package to the project."""
