"""Real bugs from any git clone: the parent of a fix, with the fix's own tests.

A fix is usable if its subject says that it fixes something, it changes tests and a few lines of one source file, all of
them inside functions, and its tests fail before it and pass after it. The agent is told only to make them pass.
"""

import asyncio
import difflib
import io
import json
import re
import shlex
import subprocess
import tarfile
import tempfile
import time
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from assay.coder.small.behaviour import compare
from assay.coder.small.splice import fingerprint
from assay.coder.small.units import functions
from assay.toolchains import layout
from bench.confine import run_confined
from bench.solve.suite import CHECK_SECONDS, Task, write_tree

CHECK = "PYTHONPATH=src python -m pytest -q -o addopts= {tests}"
PROMPT = "Make the failing tests pass."
# A search runs the check dozens of times.
MAX_CHECK_SECONDS = 10
MAX_STALE_TESTS = 6

_SAYS_FIX = re.compile(r"(?i)\b(bug|fix)")


@dataclass(frozen=True)
class RealTask(Task):
    """`working` is the project with its fix, and `source` is the file that the fix changed."""

    unfixed: str = field(default="", repr=False)

    @property
    def files(self):
        return self.working | {self.source: self.unfixed}

    def grade(self, files):
        """Solved means the same code as the real fix, or the same behaviour on every call that can be compared."""
        files = {path: text for path, text in files.items() if not layout.is_test(path)}
        files |= {path: text for path, text in self.working.items() if layout.is_test(path)}
        if self.run_visible(files).status != 0:
            return {"visible_passes": False, "solved": False}
        difference = self._difference(files)
        return {"visible_passes": True, "solved": not difference, "difference": difference}

    def flaws(self):
        if self.run_visible(self.working).status != 0:
            return ["its tests fail with the fix"]
        return [] if self.run_visible(self.files).status else ["its tests pass without the fix"]

    def _difference(self, files):
        """How these files differ from the real fix in what they do. Empty if they do not."""
        if any(files.get(path) != text for path, text in self.working.items() if path != self.source):
            return "It changes another file."
        path, fixed, own = self.source, self.working[self.source], files[self.source]
        if fingerprint(path, own) == fingerprint(path, fixed):
            return ""
        units = changed_functions(path, fixed, own)
        for unit in units or ():
            calls, unfixed = (behaviour.calls for behaviour in asyncio.run(self._compare(unit, [own, self.unfixed])))
            # Calls that cannot tell the bug from its fix cannot tell a wrong fix either.
            if all(call.before == call.after for call in unfixed):
                return f"Its {unit.title} could not be compared with the real one."
            # Where both refuse an argument, it does not matter how.
            unlike = (c for c in calls if c.before != c.after and not c.before[:6] == c.after[:6] == "raises")
            if call := next(unlike, None):
                return f"{call.text} {call.after}, and {call.before} with the real fix."
        return "" if units else "It differs outside any function."

    async def _compare(self, unit, texts):
        with tempfile.TemporaryDirectory(prefix="assay-grade-") as folder:
            scratch = Path(folder)

            async def run_with(replaced):
                write_tree(scratch / "project", self.working | {path: code.decode() for path, code in replaced.items()})
                run_confined(["sh", "-c", self.check], scratch, scratch / "project", CHECK_SECONDS)

            return await compare(unit, self.working[self.source], texts, scratch, run_with)


def load_tasks(options):
    """Which fixes are usable is kept under `--out`, since finding that out means running their tests."""
    options.out.mkdir(parents=True, exist_ok=True)
    record = options.out / "usable.json"
    known = json.loads(record.read_text()) if record.exists() else {}

    def usable(task):
        key = f"{task.name} {task.check}"
        if key not in known:
            known[key] = _working_check(task)
            record.write_text(json.dumps(known, indent=1))
        return known[key] and replace(task, check=known[key])

    tasks = []
    for clone in options.clones:
        found = (_task(clone, *fix, options.check) for fix in _small_fixes(clone, options.commits, options.max_lines))
        tasks += islice(filter(None, map(usable, filter(None, found))), len(options.commits) or options.per_clone)
    return tasks


def _working_check(task):
    """The task's check, without the few pytest tests that fail even with the fix, as old tests do. None if unusable."""
    started = time.monotonic()
    fixed = task.run_visible(task.working)
    if time.monotonic() - started > MAX_CHECK_SECONDS:
        return None
    if fixed.status != 0:
        stale = list(dict.fromkeys(re.findall(r"^FAILED (\S+::[\w:]+)", fixed.stdout, re.M)))
        if not 0 < len(stale) <= MAX_STALE_TESTS:
            return None
        task = replace(task, check=task.check + "".join(f" --deselect {shlex.quote(test)}" for test in stale))
        if task.run_visible(task.working).status != 0:
            return None
    return task.check if task.run_visible(task.files).status else None


def changed_functions(path, old, new):
    """The functions of `old` that differ in `new`. None if something other than an import differs outside them."""
    units, changed = functions(path, old), []
    before, after = old.split("\n"), new.split("\n")
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        lines = [*before[start:end], *after[new_start:new_end]]
        if kind == "equal" or all(re.match(r"(import|from) |\s*(#|//|$)", line) for line in lines):
            continue
        holder = next((unit for unit in units if unit.start <= start and end <= unit.end), None)
        if holder is None:
            return None
        changed.append(holder)
    return list(dict.fromkeys(changed))


def _small_fixes(clone, commits, max_lines):
    """Each as its commit, its source file and its test files, newest first."""
    which = ["--no-walk", "--end-of-options", *commits] if commits else ["--no-merges"]
    log = _git(clone, "log", "--numstat", "--no-renames", "--format=%x00%H %s", *which).decode(errors="replace")
    for entry in log.split("\0")[1:]:
        heading, *rows = filter(None, entry.split("\n"))
        changes = [row.split("\t") for row in rows]
        tests = [path for _, _, path in changes if layout.is_test_file(path)]
        code = [change for change in changes if layout.is_code(change[2]) and not layout.is_test(change[2])]
        if tests and len(code) == 1 and (commits or _SAYS_FIX.search(heading)):
            added, removed, source = code[0]
            if added.isdecimal() and int(added) + int(removed) <= max_lines:
                yield heading.split()[0], source, tests


def _task(clone, commit, source, tests, check):
    working = _tree(clone, commit)
    unfixed = _tree(clone, f"{commit}^").get(source) if source in working else None
    faulty = unfixed and changed_functions(source, unfixed, working[source])
    tests = [path for path in tests if path in working]
    if not (faulty and tests):
        return None
    name, command = f"{clone.resolve().name}/{commit[:8]}", check.replace("{tests}", shlex.join(tests))
    titles = tuple(unit.title for unit in faulty)
    return RealTask(name, "real", "real", PROMPT, command, working, {}, source=source, faulty=titles, unfixed=unfixed)


def _tree(clone, commit):
    """Without links and hidden files, as `read_tree` gives it."""
    with tarfile.open(fileobj=io.BytesIO(_git(clone, "archive", commit))) as archive:
        files = (entry for entry in archive if entry.isfile() and not re.search(r"(^|/)\.", entry.name))
        return {entry.name: archive.extractfile(entry).read().decode(errors="surrogateescape") for entry in files}


def _git(clone, *arguments):
    done = subprocess.run(["git", "-C", clone, *arguments], capture_output=True)
    if done.returncode:
        raise SystemExit(f"git could not read {clone}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
