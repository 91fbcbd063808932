"""Which C and C++ lines ran, from gcov. It serves every build system, since all of them find the compiler on PATH."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence

from assay.toolchains.coverage import Coverage, Measurement, Meter, intercept, written

_COMPILERS = ("cc", "c++", "gcc", "g++", "clang", "clang++")
# Without optimisation every line keeps its own count, and that must not raise a warning that stops the build.
_COMPILE = """\
printf '%s\\n' "$PWD" >> "$folder/{reader}.folders"
PATH=$plain_path exec "$real" "$@" --coverage -O0 -w {flags}
"""
_REPORT = """\
cd {folder} || exit
for reader in gcov llvm-cov; do
    [ -f $reader.folders ] && sort -u $reader.folders | while IFS= read -r built_in; do
        cd "$built_in" || continue
        echo "Folder:$built_in"
        if [ $reader = gcov ]; then set -- gcov; else set -- llvm-cov gcov; fi
        find . -name '*.gcda' -exec "$@" --stdout {{}} +
    done
done > report
"""
_LINE = re.compile(r" *(\d+\*?|#####|=====|-): *(\d{1,9}):(.*)")
_NOT_BUILT = "The build did not call cc, gcc or clang from PATH. Leave CC unset, or set it to one of those names."
_NO_READER = "Neither gcov nor llvm-cov is installed. Install the one that goes with your compiler."


class GcovMeter(Meter):
    languages = ("c",)
    needs_copy = True

    def instrument(self, command: str, run: Measurement) -> str:
        names = ";".join(sorted({re.sub(r"\W", ".", os.path.basename(path)) + "$" for path in run.watch}))
        only = shlex.quote(f"-fprofile-filter-files={names}")
        scripts = {}
        for name in _COMPILERS:
            is_clang = "clang" in os.path.realpath(shutil.which(name) or "")
            # On macOS, `gcc` and `gcov` are Clang's too.
            is_gcc = not is_clang and sys.platform != "darwin"
            flags = f"{only} -fprofile-abs-path" if is_gcc else only
            scripts[name] = _COMPILE.format(reader="llvm-cov" if is_clang else "gcov", flags=flags)
        report = run.folder / "report.sh"
        report.write_text(_REPORT.format(folder=shlex.quote(str(run.folder))))
        when_done = shlex.quote(f"sh {shlex.quote(str(report))} 2>/dev/null")
        # A build folder that is used again holds the counts of its last run.
        forget = f"find {shlex.quote(str(run.base))} -name '*.gcda' -delete"
        return f"{forget}; trap {when_done} EXIT; {intercept(run, scripts)}{command}"

    def read(self, run: Measurement, output: Sequence[str]) -> Coverage:
        if not written(run.folder, "*.folders") and not any(run.base.rglob("*.gcno")):
            return Coverage.failed(run.watch, _NOT_BUILT)
        if not shutil.which("gcov") and not shutil.which("llvm-cov"):
            return Coverage.failed(run.watch, _NO_READER)
        paths = run.real_paths()
        coverage = Coverage.of_nothing(run.watch)
        folder, path = "", None
        for report in written(run.folder, "report"):
            for entry in report.read_text(errors="replace").split("\n"):
                if entry.startswith("Folder:"):
                    folder = entry.removeprefix("Folder:")
                elif not (found := _LINE.match(entry)):
                    continue
                elif found[2] == "0" and found[3].startswith("Source:") and "\0" not in folder + entry:
                    path = paths.get(os.path.realpath(os.path.join(folder, found[3].removeprefix("Source:"))))
                elif path and found[1] != "-":
                    coverage.files[path].record([int(found[2])], ran=found[1][0] in "123456789")
        return coverage
