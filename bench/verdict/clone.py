"""A prepared clone: its history, its own command, and a turn of Assay that applies a patch to it."""

import json
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from assay import Coder
from assay.testing import ScriptedModel, call

LIMIT_SECONDS = 600
# The project's own code runs with loopback only.
OFFLINE = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "--die-with-parent"]


@dataclass(frozen=True)
class Clone:
    root: Path
    # What its contributors run to see that it is sound.
    command: str

    def git(self, *words):
        return subprocess.run(["git", *words], cwd=self.root, check=True, capture_output=True).stdout

    def last_commits(self, count):
        return self.git("rev-list", "--first-parent", "--reverse", f"-{count}", "HEAD").decode().split()

    def patch(self, commit):
        return self.git("diff", "--binary", f"{commit}^", commit)

    def changed_by(self, commit):
        return self.git("diff", "--name-only", "-z", f"{commit}^", commit).decode().split("\0")[:-1]

    def go_to(self, revision):
        self.git("checkout", "--quiet", "--force", "--detach", revision)
        self.git("clean", "--quiet", "--force", "-d")

    @contextmanager
    def borrowed(self):
        """The benchmark resets the clone again and again, so it takes only a clean one, and puts it back."""
        if self.git("status", "--porcelain"):
            raise SystemExit(f"{self.root} has changes or untracked files. Commit, ignore or remove them first.")
        head = (self.git("branch", "--show-current") or self.git("rev-parse", "HEAD")).decode().strip()
        try:
            yield
        finally:
            self.go_to(head)
            self.git("checkout", "--quiet", head)

    def run(self, command, folder="", limit=LIMIT_SECONDS):
        """A command outside Assay, with all that it prints in `stdout`. None if it passes the limit."""
        try:
            return subprocess.run(
                [*OFFLINE, "bash", "-c", command],
                cwd=self.root / folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                timeout=limit,
            )
        except subprocess.TimeoutExpired:
            return None

    def by_hand(self, command, folder="", limit=LIMIT_SECONDS):
        """Whether a command passes outside Assay, and how long it takes."""
        started = time.monotonic()
        done = self.run(command, folder, limit)
        return done and done.returncode == 0, time.monotonic() - started

    def turn(self, patch, **settings):
        """The report of a scripted turn that applies a patch, and how long the whole turn takes."""
        started = time.monotonic()
        with Coder(self.root, ScriptedModel(), check_retries=0, **settings) as coder:
            file = coder.workspace.shell.temp / "change.patch"
            file.write_bytes(patch)
            coder.use_model(ScriptedModel(call("bash", command=f"git apply {shlex.quote(str(file))}"), "Done."))
            report = coder.run("Apply the change.")
        return report, time.monotonic() - started

    def check_against(self, revision, *flags):
        command = [sys.executable, "-m", "assay", "check", "--base", revision, "--json", *flags]
        return json.loads(subprocess.run(command, cwd=self.root, capture_output=True).stdout)
