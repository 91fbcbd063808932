"""Which Rust lines ran, from the compiler's own coverage instrumentation."""

import mmap
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from assay.toolchains.coverage import Coverage, Measurement, Meter, written
from assay.toolchains.rust.llvm import UnreadableProfile, counted_lines, read_counters

_NOT_SEEN = "No test that cargo built wrote a profile. Run the tests with cargo, and unset RUSTC_WORKSPACE_WRAPPER."
_NO_PROGRAMS = "The test programs that cargo built were not found. Run `cargo test` without --quiet."
_UNREADABLE = "This Rust writes coverage in a form that Assay cannot read ({}). Rust 1.60 to 1.95 is known to work."


class RustMeter(Meter):
    languages = ("rust",)
    recompiles = True

    def instrument(self, command: str, run: Measurement) -> str:
        wrapper = shlex.quote(str(Path(__file__).with_name("instrument")))
        profiles = shlex.quote(f"{run.folder}/%m.profraw")
        return (
            f'[ -n "$RUSTC_WORKSPACE_WRAPPER" ] || export RUSTC_WORKSPACE_WRAPPER={wrapper}; '
            f"export LLVM_PROFILE_FILE={profiles}; {command}"
        )

    def read(self, run: Measurement, output: Sequence[str]) -> Coverage:
        profiles = written(run.folder, "*.profraw")
        if not profiles:
            return Coverage.failed(run.watch, _NOT_SEEN)
        paths = run.real_paths()
        changed_at = {real: os.stat(real).st_mtime_ns for real in paths}
        coverage, found_any = Coverage.of_nothing(run.watch), False
        try:
            counters = read_counters(profile.read_bytes() for profile in profiles)
            for artifact in _artifacts(run, output):
                # What was built before a file last changed describes other lines.
                current = {real for real in paths if changed_at[real] <= artifact.stat().st_mtime_ns}
                if not current:
                    continue
                found_any = True
                with artifact.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    for real, line, ran in counted_lines(data, counters, current):
                        coverage.files[paths[real]].record([line], ran)
        except UnreadableProfile as error:
            return Coverage.failed(run.watch, _UNREADABLE.format(error))
        if not found_any and not any(_artifacts(run, output)):
            return Coverage.failed(run.watch, _NO_PROGRAMS)
        return coverage


def _artifacts(run: Measurement, output: Sequence[str]) -> Iterator[Path]:
    """The programs and libraries in each folder from which cargo said that it ran tests."""
    said = (re.search(r"^ *Running .*?[(`]([^()`]*/deps)/[^/]*[)`]$", line) for line in output if "/deps/" in line)
    usual = [folder / "target/debug/deps" for folder in (run.cwd, run.base)]
    for folder in {path.resolve() for path in (*usual, *(run.cwd / found[1] for found in said if found))}:
        yield from (path for path in written(folder, "*") if path.suffix in ("", ".rlib") and path.stat().st_size)
