"""Make a task's own copy of a repository, and turn what changed in it into a patch that `git apply` takes."""

import os
import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from assay.bridges.batch.results import LOCK
from assay.bridges.batch.tasks import Task
from assay.errors import UsageError
from assay.workspace.snapshots.coverage import is_only_an_environment, is_source
from assay.workspace.snapshots.entries import is_file
from assay.workspace.snapshots.git import HOOK_VARIABLES, GitError, Repository, Tracked, run_git
from assay.workspace.snapshots.snapshots import Snapshots

GIT_SECONDS = 1_800
MAX_PATCH_BYTES = 50_000_000

# The user's own ignore rules must not change the patch, though fetching still needs their credentials.
_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def make_copy(task: Task, copy: Path) -> None:
    if task.is_local and not os.path.isdir(task.repo):
        raise UsageError(f"{task.repo} is not a folder on {os.uname().nodename}. Share it, or use a git URL.")
    if task.is_local and not task.commit:
        try:
            shutil.copytree(task.repo, copy, symlinks=True, ignore=partial(_left_out, copy.parent))
        except OSError as error:
            raise UsageError(f"Cannot copy {task.repo}: {str(error)[:400]}") from None
        if not (copy / ".git").exists():
            _track_the_same_files(task.repo, copy)
        return
    commit = task.commit or "HEAD"
    if task.is_local:
        found = _git("-C", task.repo, "rev-parse", "--quiet", "--verify", f"{commit}^{{commit}}", accept=(0, 1))
        if not (commit := found.decode().strip()):
            raise UsageError(f"{task.repo} has no commit {task.commit}. Fetch it there, or correct the task.")
    _git("init", "-q", copy)
    # One commit only: it is quick, and later history may hold the answer.
    _git("-C", copy, "fetch", "-q", "--depth=1", "--no-tags", "--", task.repo, commit)
    _git("-C", copy, "checkout", "-q", "--detach", "FETCH_HEAD")


def make_patch(snapshots: Snapshots, before: str, after: str, git_dir: Path, prefix: str) -> tuple[bytes, list[str]]:
    """The patch, and the new files that it lacks because git ignores them.

    Git works in `git_dir`, never in the copy's own `.git`, whose settings the task may have changed.
    """
    edits = [edit for edit in snapshots.edits(before, after) if edit.is_of_file]
    ignored = _ignored([edit.path for edit in edits if not is_file(edit.before)], snapshots.root, git_dir)
    edits = [edit for edit in edits if edit.path not in ignored]
    if large := [edit.path for edit in edits if not edit.is_saved]:
        raise UsageError(f"{large[0]} is too large for a patch. Have git ignore it, or leave it unchanged.")
    patch = snapshots.patch(edits, "portable", prefix).encode()
    if len(patch) > MAX_PATCH_BYTES:
        raise UsageError(f"The patch is over {MAX_PATCH_BYTES // 10**6} MB. Have git ignore generated files.")
    return patch, sorted(ignored)


def _track_the_same_files(original: str, copy: Path) -> None:
    """A subfolder or a linked working tree is copied without its repository, but what git tracks is always source."""
    repository = Repository.around(original, str(copy))
    tracked = Tracked(repository).paths() if repository else []
    paths = [path for path in tracked if (copy / os.fsdecode(path)).is_file()]
    if paths:
        _git("init", "-q", copy)
        listing = b"\0".join(paths) + b"\0"
        _git("-C", copy, "update-index", "--add", "-z", "--stdin", stdin=listing, env=_NO_CONFIG)


def _left_out(scratch: Path, folder: str, names: list[str]) -> list[str]:
    def is_left_out(path: Path) -> bool:
        if path.is_symlink():
            return False
        if path.is_dir():
            # A virtual environment points at the original's code, so checks would judge the wrong files.
            return path == scratch or (path / LOCK).exists() or is_only_an_environment(path.name, os.listdir(path))
        # A `.git` file points into the original's repository.
        return path.name == ".git" or not path.is_file()

    return [name for name in names if is_left_out(Path(folder, name))]


def _ignored(added: list[str], root: Path, git_dir: Path) -> set[str]:
    """Of some new files, those that git ignores. Source beside tracked source is wanted even so."""
    if not added:
        return set()
    _git("init", "-q", "--bare", "--template=", git_dir, env=_NO_CONFIG)
    env = _NO_CONFIG | {"GIT_DIR": str(git_dir)}

    def ignored_among(paths: Iterable[str]) -> set[str]:
        asked = b"".join(b"./" + os.fsencode(path) + b"\0" for path in paths)
        said = _git("-C", root, "--work-tree=.", "check-ignore", "-z", "--stdin", stdin=asked, env=env, accept=(0, 1))
        return {path.removeprefix("./") for path in os.fsdecode(said).split("\0")[:-1]}

    ignored = ignored_among(added)
    if not any(map(is_source, ignored)):
        return ignored
    tracked = map(os.fsdecode, Tracked(Repository(str(root), str(root), str(root))).paths())
    wanted = {os.path.dirname(path) for path in ignored_among(filter(is_source, tracked))}
    return {path for path in ignored if not (is_source(path) and os.path.dirname(path) in wanted)}


def _git(
    *words: str | Path, stdin: bytes = b"", env: dict[str, str] | None = None, accept: tuple[int, ...] = (0,)
) -> bytes:
    if not shutil.which("git"):
        raise UsageError("A batch needs git. Install it.")
    inherited = {name: value for name, value in os.environ.items() if name not in HOOK_VARIABLES}
    environment = inherited | {"GIT_TERMINAL_PROMPT": "0"} | (env or {})
    try:
        return run_git(["git", *words], None, stdin, environment, GIT_SECONDS, accept)
    except GitError as error:
        raise UsageError(f"{error} Check the task's repo and commit, or use a local clone.") from None
