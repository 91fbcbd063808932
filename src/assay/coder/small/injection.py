"""Run one of Assay's scripts inside a project's own Python tests, on a copy of it, and read the script's report."""

import shutil
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path

from assay.coder.small.units import Unit
from assay.source.languages import language_of

MAX_REPORT_BYTES = 5_000_000

# Runs the tests on a copy of the project in which these files are replaced.
RunWith = Callable[[Mapping[str, bytes]], Awaitable[object]]


def is_python_function(unit: Unit) -> bool:
    return language_of(unit.path) == "python" and bool(unit.name) and not unit.is_new


async def report_of(
    script: str, order: Mapping[str, object], unit: Unit, source: str, temp: Path, run_with: RunWith
) -> bytes:
    """The script starts when the module that holds `unit` is imported. `temp` is a folder that the tests can write to.

    The report is empty if there is none. The project's own code can write it, so it may hold anything.
    """
    folder = Path(tempfile.mkdtemp(prefix="probe-", dir=temp))
    try:
        place = {"name": unit.name, "owner": unit.owner, "first": unit.start + 1, "last": unit.end}
        order = {**order, **place, "report": str(folder / "report")}
        code = Path(__file__).with_name(script).read_text(encoding="utf-8")
        (folder / script).write_text(f"{code}\nstart({order!r}, MODULE)\n", encoding="utf-8")
        read = f"__import__('pathlib').Path({str(folder / script)!r}).read_bytes()"
        call = f"__import__('builtins').exec({read}, {{'MODULE': globals(), '__name__': 'probe'}})"
        await run_with({unit.path: f"{source}\n{call}\n".encode()})
        reports = [path for path in folder.glob("report-*") if path.is_file() and not path.is_symlink()]
        with suppress(OSError, ValueError), max(reports, key=lambda path: path.stat().st_size).open("rb") as file:
            return file.read(MAX_REPORT_BYTES)
        return b""
    finally:
        shutil.rmtree(folder, ignore_errors=True)
