"""A throwaway copy of a tree that checks can run in. Nothing here writes to the project."""

import os
import shutil
import tempfile
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from assay.checks.run.execute import Site
from assay.folders import BUILD_MARKERS, ENVIRONMENT_MARKERS, GENERATED
from assay.toolchains.check import Check
from assay.toolchains.enclosing import top_of
from assay.toolchains.registry import toolchains
from assay.toolchains.toolchain import Copy
from assay.workspace.sandbox.private import private_paths
from assay.workspace.sandbox.scratch import remove_tree
from assay.workspace.snapshots.coverage import CACHES, VERSION_CONTROL
from assay.workspace.workspace import Workspace

MAX_OUTPUT_BYTES = 100_000_000
MAX_NEIGHBOURS = 200
MAX_AROUND = 10_000


def make_copy(
    workspace: Workspace,
    tree: str,
    replaced: Mapping[str, bytes | None],
    group: str = "copies",
    home: Path | None = None,
) -> Site:
    """The tree, with some files replaced or (None) removed, and with the project's installed packages at hand.

    The copies of one `group` share build output that goes by file times, so only the newest of them may be run.
    `home` is an empty folder to make it in, in place of a new temporary one.
    """
    root, temp = workspace.root, workspace.shell.temp
    home = home or Path(tempfile.mkdtemp(prefix="copy-", dir=temp)).resolve()
    top = top_of(root)
    copy = Copy(top, home / "tree" / (top.name or "project"), home, temp / group)
    base = copy.base / root.relative_to(top)
    workspace.snapshots.export(tree, base)
    for path, content in replaced.items():
        _replace(base, path, content)
    for path in sorted(workspace.snapshots.left_out):
        if _is_folder_inside(base, (base / path).parent) and not os.path.lexists(base / path):
            with suppress(OSError):
                _bring(root / path, base / path, copy)
    if top != root:
        _surround(root, copy)
    _link_neighbours(top, copy.base)
    env = {name: value for chain in toolchains() for name, value in chain.prepare_copy(copy).items()}
    return Site(root, base, env, (str(home),), home)


def remove_copy(site: Site) -> None:
    if site.home:
        remove_tree(site.home)


class StandIn:
    """A copy of the project as it stands, for the checks that must not run in the project itself.

    It is kept while the tree stays the same, so that tests find what the build made.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._tree = ""
        self._site: Site | None = None

    def site(self, tree: str, check: Check) -> Site:
        if self._site is None or tree != self._tree or not self._site.base.is_dir():
            if self._site:
                remove_copy(self._site)
            self._site = make_copy(self._workspace, tree, {}, group="stand-ins")
        # A linter may rewrite it.
        self._tree = "" if check.kind == "lint" else tree
        return self._site


def _surround(root: Path, copy: Copy) -> None:
    """Put the rest of the enclosing project around a copy. Of one that is too large, the folders are only linked."""
    leave = {root, *private_paths(), copy.home.parent}
    everything = list(islice(_around(copy.root, leave, lambda folder: not _is_generated(folder)), MAX_AROUND + 1))
    is_small = len(everything) <= MAX_AROUND
    for source in everything if is_small else _around(copy.root, leave, root.is_relative_to):
        target = copy.base / source.relative_to(copy.root)
        with suppress(OSError):
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_symlink():
                target.symlink_to(os.readlink(source))
            elif source.is_dir() and not _is_generated(source):
                target.symlink_to(source)
            elif source.name != ".git" or source.is_dir():
                _bring(source, target, copy)


def _around(folder: Path, leave: Container[Path], enter: Callable[[Path], bool]) -> Iterator[Path]:
    with suppress(OSError):
        for path in folder.iterdir():
            if path in leave:
                continue
            if path.is_dir() and not path.is_symlink() and enter(path):
                yield from _around(path, leave, enter)
            else:
                yield path


def _is_generated(folder: Path) -> bool:
    markers = ENVIRONMENT_MARKERS | BUILD_MARKERS
    return folder.name in GENERATED or any(os.path.exists(folder / name) for name in markers)


def _is_folder_inside(base: Path, folder: Path) -> bool:
    return folder.is_dir() and folder.resolve().is_relative_to(base)


def _replace(base: Path, path: str, content: bytes | None) -> None:
    target = base / path
    # The final tree may have a link or a file where the original had a folder, and a link may lead to the project.
    for parent in reversed(target.relative_to(base).parents[:-1]):
        if (base / parent).is_symlink() or (base / parent).is_file():
            (base / parent).unlink()
    if target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    target.unlink(missing_ok=True)
    if content is not None:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
        target.chmod(0o755 if content.startswith(b"#!") or path.endswith(".sh") else 0o644)


def _bring(source: Path, target: Path, copy: Copy) -> None:
    """Give a copy one thing that snapshots leave out."""
    if source.name == ".git" and source.is_dir():
        _borrow_repository(source, target)
    elif _is_not_needed(source) or any(chain.bring(source, target, copy) for chain in toolchains()):
        return
    # Build output is copied, since a build would write through a link. It keeps its old times, so it is rebuilt.
    elif source.is_file() and source.stat().st_size <= MAX_OUTPUT_BYTES:
        shutil.copy2(source, target)
    elif source.is_dir() and not (source / "CACHEDIR.TAG").exists() and _is_small(source):
        shutil.copytree(source, target, symlinks=True)


def _is_not_needed(source: Path) -> bool:
    return source.name in CACHES or source.name in VERSION_CONTROL or source.suffix == ".log"


def _is_small(folder: Path) -> bool:
    total = 0
    for parent, _, names in os.walk(folder):
        total += sum(os.lstat(os.path.join(parent, name)).st_size + 4096 for name in names)
        if total > MAX_OUTPUT_BYTES:
            return False
    return True


def _borrow_repository(source: Path, target: Path) -> None:
    """Let tests and builds ask git about the project, in a repository of their own that reads the real objects."""
    (target / "objects/info").mkdir(parents=True)
    (target / "objects/info/alternates").write_bytes(os.fsencode(source / "objects") + b"\n")
    shutil.copytree(source / "refs", target / "refs", symlinks=True)
    for name in ("HEAD", "packed-refs", "index", "shallow"):
        if (source / name).is_file():
            shutil.copy(source / name, target / name, follow_symlinks=False)


def _link_neighbours(root: Path, base: Path) -> None:
    """For dependencies that a manifest names as `../sibling`."""
    with suppress(OSError):
        for neighbour in islice(root.parent.iterdir(), MAX_NEIGHBOURS):
            if neighbour != root and neighbour.name not in VERSION_CONTROL and neighbour.is_dir():
                (base.parent / neighbour.name).symlink_to(neighbour)
