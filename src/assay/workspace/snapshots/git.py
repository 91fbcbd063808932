"""Running git outside the sandbox. A `Repository` only reads: its index, refs and files stay as they are."""

import os
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from assay.errors import AssayError

GIT_SECONDS = 120
# Inside a git hook, these lead git to the user's own repository and index.
HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class GitError(AssayError):
    """Git is missing, or refused."""


class Repository(NamedTuple):
    """Git as seen from `folder`, which lies in the working tree `top`. `project` is the folder that commands write."""

    folder: str
    top: str
    project: str

    @staticmethod
    def around(folder: str, project: str) -> "Repository | None":
        top = folder = os.path.normpath(folder)
        while not os.path.lexists(os.path.join(top, ".git")):
            if top == os.path.dirname(top):
                return None
            top = os.path.dirname(top)
        return Repository(folder, top, project)

    @property
    def prefix(self) -> str:
        """From the top to the folder: empty, or ending in a slash."""
        return "" if self.folder == self.top else os.path.relpath(self.folder, self.top) + "/"

    @property
    def index_file(self) -> str:
        git = os.path.join(self.top, ".git")
        if os.path.isfile(git):  # A linked working tree or a submodule.
            with suppress(OSError), open(git, "rb") as pointer:
                git = os.path.join(self.top, os.fsdecode(pointer.readline(4096).removeprefix(b"gitdir:").strip()))
        return os.path.join(git, "index")

    def run(
        self, *words: str, stdin: bytes = b"", env: Mapping[str, str] | None = None, timeout: float = GIT_SECONDS
    ) -> bytes:
        import shutil

        # This runs outside the sandbox, so neither the program nor a monitor, hook or fetch may be a command's work.
        program = shutil.which("git")
        if not program or os.path.realpath(program).startswith(os.path.join(self.project, "")):
            raise GitError("git is not installed. Install it.")
        settings = ("core.fsmonitor=false", f"core.hooksPath={os.devnull}", "core.splitIndex=false")
        command = [program, f"--git-dir={self.top}/.git", f"--work-tree={self.top}", "--literal-pathspecs"]
        command += [word for setting in settings for word in ("-c", setting)]
        # Not GIT_CONFIG itself, with which `git config` would list other settings than the ones in force.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith("GIT_CONFIG_")}
        environment = inherited | {"GIT_ALLOW_PROTOCOL": "none", "GIT_OPTIONAL_LOCKS": "0", **(env or {})}
        try:
            return run_git([*command, *words], self.folder, stdin, environment, timeout)
        except GitError as error:
            raise GitError(f"{error} Check that git status works here.") from None


def run_git(
    command: Sequence[str | os.PathLike[str]],
    folder: str | None,
    stdin: bytes,
    environment: Mapping[str, str],
    timeout: float,
    accept: Collection[int] = (0,),
) -> bytes:
    """What git printed. The error gives the cause, and the caller adds the next step."""
    import subprocess

    try:
        done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, env=environment, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise GitError(f"git took over {timeout:,g} s.") from None
    except OSError as error:
        raise GitError(f"git could not be run: {error}.") from None
    if done.returncode not in accept:
        raise GitError(f"git failed ({done.stderr.decode(errors='replace').strip()[-400:]}).")
    return done.stdout


class Tracked:
    """The files that git tracks below a folder. Git is not run before the first question, and without it none are."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._prefix = os.path.join(repository.folder, "")
        self._paths: list[bytes] | None = None
        self._stamp: tuple[int, int, int] | None = None
        self._answers: dict[str, bool] = {}

    def holds(self, path: str) -> bool:
        """Whether an absolute path is tracked, or anything below it."""
        if path not in self._answers:
            wanted = os.fsencode(path.removeprefix(self._prefix).removesuffix("/"))
            self._answers[path] = self._from(wanted) == wanted or self._from(wanted + b"/").startswith(wanted + b"/")
        return self._answers[path]

    def paths(self) -> list[bytes]:
        """Relative to the folder, in git's order."""
        if self._paths is None:
            self._stamp, self._paths = self._index_stamp(), []
            if self._stamp:
                with suppress(GitError):
                    self._paths = self._repository.run("ls-files", "-z").split(b"\0")[:-1]
        return self._paths

    def refresh(self) -> bool:
        """Catch up with the index. Returns whether any earlier answer has changed."""
        if self._paths is None or self._stamp == self._index_stamp():
            return False
        earlier, self._answers, self._paths = self._answers, {}, None
        return {path: self.holds(path) for path in earlier} != earlier

    def _from(self, start: bytes) -> bytes:
        """The first tracked path that does not sort before `start`."""
        paths = self.paths()
        place = bisect_left(paths, start)
        return paths[place] if place < len(paths) else b""

    def _index_stamp(self) -> tuple[int, int, int] | None:
        try:
            found = os.stat(self._repository.index_file)
        except (OSError, ValueError):
            return None
        return (found.st_ino, found.st_size, found.st_ctime_ns) if found.st_size else None


def patch_prefix(root: str) -> str:
    """What a patch must put before its names. In a subfolder, `git apply` silently skips any others."""
    repository = Repository.around(root, root)
    if repository and repository.prefix and Tracked(repository).paths():
        return repository.prefix
    return ""
