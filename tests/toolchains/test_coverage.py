"""Each meter says which lines ran, however the tests are started, and leaves the project's own coverage working."""

import os
import random
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest
from support.verdicts import lay_out

from assay.checks.run.measuring import Meters, watch_all
from assay.toolchains.rust.llvm import UnreadableProfile, counted_lines, read_counters

PYTHON = shlex.quote(sys.executable)
CALC = '''"""Doc."""
from __future__ import annotations
import functools

@functools.cache
def add(a, b):
    try:
        if a < 0:
            return 0
    except TypeError:
        raise
    return (
        a + b
    )

add(2, 3) if __name__ == "__main__" else None
'''
SCRIPT = "const LIMIT = 5;\nexports.add = (a, b) => {\n  if (a < 0) {\n    return 0;\n  }\n  return a + b;\n};\n"
TYPED = SCRIPT.replace("exports.add = (a, b)", "export const add = (a: number, b: number)")


def measure(project, path, command):
    folder = project.parent / "measured"
    shutil.rmtree(folder, ignore_errors=True)
    meters = Meters(watch_all({path: (project / path).read_text()}), project, project, folder)
    done = subprocess.run(["sh", "-c", meters.instrument(command)], cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return meters.read(done.stdout.splitlines())


@pytest.mark.parametrize(
    "command",
    [
        "{python} -c 'import os, calc; calc.add(2, 3); os._exit(0)'",
        "{python} -m calc",
        "{python} calc.py",
        "PYTHONPATH=elsewhere {python} use.py",
        "{python} -c 'import sys; sys.settrace(t := lambda *_: None); import use; assert sys.gettrace() is t'",
    ],
    ids=["no clean exit", "module", "script", "own path", "beside a tracer"],
)
def test_python_is_measured_however_it_runs(project, command):
    lay_out(project, {"calc.py": CALC, "use.py": "import calc\nassert calc.__doc__ and calc.add(2, 3)\n"})
    lines = measure(project, "calc.py", command.format(python=PYTHON)).files["calc.py"]
    assert (sorted(lines.run), sorted(lines.missed)) == ([3, 5, 6, 8, 12, 16], [9, 10, 11])
    assert not list(project.glob("__pycache__/calc*"))


def test_python_lines_are_credited_to_the_test_that_ran_them(project):
    tests = "import unittest, calc\nclass T(unittest.TestCase):\n"
    tests += " def test_a(self): calc.add(1, 1)\n def test_b(self): calc.add(-1, 1)\n"
    lay_out(project, {"calc.py": CALC, "test_calc.py": tests})
    by_test = measure(project, "calc.py", f"{PYTHON} -m unittest").by_test
    assert by_test == {"test_calc.T.test_a": {"calc.py": {8, 12}}, "test_calc.T.test_b": {"calc.py": {8, 9}}}


def test_a_python_that_ignores_its_environment_is_unmeasured_and_not_untested(project):
    coverage = measure(lay_out(project, {"calc.py": CALC}), "calc.py", f"{PYTHON} -E calc.py")
    assert not coverage.files
    assert "-E" in coverage.unmeasured["calc.py"]


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_node_is_measured_past_a_scripts_own_options_but_not_without_a_source_map(project):
    lay_out(project, {"calc.js": SCRIPT, "calc.ts": TYPED})
    command = "NODE_OPTIONS=--no-warnings node -e 'require(\"./calc\").add(2, 3)'"
    lines = measure(project, "calc.js", command).files["calc.js"]
    assert (lines.run, lines.missed) == ({1, 2, 3, 6}, {4})
    assert "source map" in measure(project, "calc.ts", command).unmeasured["calc.ts"]


@pytest.mark.install
@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_node_is_measured_through_the_transforms_and_the_coverage_of_its_runners(project, monkeypatch):
    lay_out(project, {"package.json": "{}", "calc.js": SCRIPT, "typed.ts": TYPED})
    lay_out(project, {"a.spec.js": "it('a', () => { require('./calc').add(2, 3); });"})
    lay_out(project, {"b.test.ts": "import {add} from './typed'; it('b', () => { add(2, 3); });"})
    packages = ["jest@29", "vitest@2", "mocha@10", "c8@10", "nyc@18"]
    subprocess.run(["npm", "install", "--no-audit", *packages], cwd=project, check=True, capture_output=True)
    monkeypatch.setenv("PATH", f"{project}/node_modules/.bin:{os.environ['PATH']}")
    for path, command in [
        ("calc.js", "jest --coverage a.spec"),
        ("calc.js", "c8 --check-coverage --lines 60 mocha a.spec.js"),
        ("calc.js", "nyc mocha a.spec.js"),
        ("calc.js", "nyc --cache=false --produce-source-map=false mocha a.spec.js"),
        ("typed.ts", "vitest run --globals b.test"),
    ]:
        lines = measure(project, path, command).files[path]
        assert (command, lines.run - {2}, lines.missed) == (command, {1, 3, 6}, {4})


def test_whatever_a_run_leaves_behind_is_read_without_a_crash(project):
    rng = random.Random(8)
    texts = {"a.py": "x = 1\n", "a.js": "x = 1\n", "a.go": "package a\nfunc f() { g() }\n", "a.rs": "fn f() { g() }\n"}
    lay_out(project, texts | {"go.mod": "module a\n"})
    folder = project.parent / "measured"
    meters = Meters(watch_all(texts), project, project, folder)
    meters.instrument("true")
    pieces = [
        b"ran 0 99 x\n",
        b"test \xff\n",
        b'["ran", 1, [{}]]\n',
        b"[]\n",
        b"a/a.go:1.1,2.2 1 1\n",
        b"\1",
        b"blind 7\n",
    ]
    for _ in range(50):
        for name in ("python/1.hits", "python/1.log", "javascript/1.log", "go/1.profile", "rust/1.profraw"):
            (folder / name).write_bytes(b"".join(rng.choices(pieces, k=rng.randrange(8))))
        coverage = meters.read([])
        assert sorted([*coverage.files, *coverage.unmeasured]) == sorted(texts)


def test_a_damaged_llvm_file_is_refused_or_has_no_lines():
    rng = random.Random(9)
    with pytest.raises(UnreadableProfile, match="version 99"):
        read_counters([b"\x81rforpl\xff" + (99).to_bytes(8, "little") + bytes(200)])
    for start in (b"\x7fELF\2\1", b"\xcf\xfa\xed\xfe", b"!<arch>\n"):
        for _ in range(100):
            with suppress(UnreadableProfile):
                assert counted_lines(start + rng.randbytes(rng.randrange(300)), {}, ["a.rs"]) == []
