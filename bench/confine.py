"""Run an agent, or code that a model wrote, in bubblewrap: one writable folder, no network, no home, no secrets."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from bench.peers import CACHE

REPOSITORY = Path(__file__).resolve().parent.parent
TOOLCHAINS = ("node", "go", "git", "rg")


@dataclass(frozen=True)
class Outcome:
    """`status` is None after a time-out."""

    status: int | None
    stdout: str
    stderr: str


def run_confined(command, scratch, cwd, seconds, environment=None):
    """Only `scratch` is writable. Every process in the sandbox ends with the command."""
    if not shutil.which("bwrap"):
        raise SystemExit("The benchmarks need Linux and bubblewrap. Install it, as in: apt install bubblewrap")
    home = scratch / "home"
    home.mkdir(exist_ok=True)
    variables = {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        # The plug-ins that Assay's own tests use are no part of a task's project.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        **(environment or {}),
    }
    sandbox = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", *_mounts(scratch), "--chdir", cwd]
    try:
        done = subprocess.run(
            [*sandbox, *command], env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds
        )
    except subprocess.TimeoutExpired as late:
        return Outcome(None, _text(late.stdout), _text(late.stderr))
    return Outcome(done.returncode, _text(done.stdout), _text(done.stderr))


def _mounts(scratch):
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    # The repository is hidden because it holds the hidden tests.
    for hidden in ("/tmp", "/run", Path.home(), REPOSITORY):
        mounts += ["--tmpfs", hidden]
    programs = [*filter(None, map(shutil.which, TOOLCHAINS)), *CACHE.glob("*/bin/python")]
    installations = {Path(program).resolve().parent.parent for program in programs} - {Path.home(), Path("/")}
    for shown in (*sorted(installations), sys.base_prefix, sys.prefix, REPOSITORY / "src", CACHE):
        mounts += ["--ro-bind-try", shown, shown]
    return [*mounts, "--bind", scratch, scratch]


def _text(output):
    return (output or b"").decode(errors="replace")
