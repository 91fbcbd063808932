"""Which JavaScript and TypeScript statements ran. `probe.cjs` is the half that runs in Node."""

import json
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from assay.folders import LIKELY_OUTPUT
from assay.toolchains.coverage import Coverage, Measurement, Meter, intercept, written

# Package scripts often set NODE_OPTIONS anew.
_NODE = """\
case $NODE_OPTIONS in *probe.cjs*) ;; *) export NODE_OPTIONS="--require \\"$folder/probe.cjs\\" $NODE_OPTIONS";; esac
exec "$real" "$@"
"""
_NOT_SEEN = "The tests did not run the project's code in Node. Lines are not measured in a browser, Bun or Deno."
_NO_MAP = "The tests ran a compiled form of it that has no source map. Turn on sourceMap in the build."


class NodeMeter(Meter):
    languages = ("javascript", "typescript")

    def instrument(self, command: str, run: Measurement) -> str:
        files = {
            real: {"length": Path(real).read_bytes().count(b"\n") + 1, "statements": dict(run.watch[path])}
            for real, path in run.real_paths().items()
        }
        (run.folder / "watch.json").write_text(json.dumps({"base": str(run.base.resolve()), "files": files}))
        probe = shutil.copyfile(Path(__file__).with_name("probe.cjs"), run.folder / "probe.cjs")
        option = shlex.quote(f"--require {json.dumps(str(probe), ensure_ascii=False)}")
        return f'export NODE_OPTIONS={option}" $NODE_OPTIONS"; {intercept(run, {"node": _NODE})}{command}'

    def read(self, run: Measurement, output: Sequence[str]) -> Coverage:
        paths, coverage = run.real_paths(), Coverage.of_nothing(run.watch)
        prefix = f"{run.base.resolve()}/"
        # Whether each of the project's scripts had a source map.
        scripts: dict[str, bool] = {}
        moved = set()
        for log in written(run.folder, "*.log"):
            tests, ran = set(), []
            for kind, file, value in _entries(log):
                if kind == "script":
                    script = file.removeprefix(prefix)
                    scripts[script] = bool(value)
                    if run.is_test(script):
                        tests.add(script)
                elif kind == "moved" and file in paths:
                    moved.add(paths[file])
                elif file in paths and isinstance(value, list):
                    lines = [line for line in value if isinstance(line, int)]
                    coverage.files[paths[file]].is_loaded = True
                    coverage.files[paths[file]].record(lines, ran=kind == "ran")
                    if kind == "ran":
                        ran.append((paths[file], lines))
            # One process may run many test files, and then each is credited with all that ran.
            for test in tests:
                for path, lines in ran:
                    coverage.credit(test, path, lines)
        if not scripts:
            return Coverage.failed(run.watch, _NOT_SEEN)
        unmapped = [script for script, has_map in scripts.items() if not has_map]
        for path in [path for path, lines in coverage.files.items() if not lines.is_loaded]:
            if path in moved or any(_may_be_built_from(script, path) for script in unmapped):
                del coverage.files[path]
                coverage.unmeasured[path] = _NO_MAP
        return coverage


def _entries(log: Path) -> Iterator[tuple[str, str, Any]]:
    for line in log.read_bytes().splitlines():
        with suppress(ValueError, TypeError, RecursionError):
            kind, file, value = json.loads(line)
            yield str(kind), str(file), value


def _may_be_built_from(script: str, source: str) -> bool:
    built, original = PurePosixPath(script), PurePosixPath(source)
    is_compiled = built.stem == original.stem and built.suffix != original.suffix
    return is_compiled or any(name in LIKELY_OUTPUT for name in built.parts[:-1])
