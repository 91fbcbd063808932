"""Make on a spare core, while the project's own checks run, the comparisons that the verdict is going to ask for.

The results only go into the cache, so a run that was not foreseen, or not made, costs time and changes no verdict.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from assay.checks.results import CheckStarted
from assay.checks.run.runner import CheckRunner, finished
from assay.core.events import Emit
from assay.core.threads import in_thread
from assay.errors import AssayError
from assay.toolchains.check import Check


@dataclass(frozen=True, eq=False)
class CopyRun:
    """The last of `steps` on a copy of a tree. `against` names the comparison for the user."""

    tree: str
    steps: Sequence[Check]
    against: str
    replaced: Mapping[str, bytes | None] = field(default_factory=dict)
    targets: Sequence[str] = ()


def spare_cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return usable - 1


class RunsAhead:
    """Each run has a sandbox of its own, so it shares no port and no temporary file with another."""

    def __init__(self, runner: CheckRunner, foresee: Callable[[], Sequence[CopyRun]], delay: float) -> None:
        """Nothing starts, and `foresee` is not called, unless the project's checks outlast `delay`."""
        self._runner = runner
        self._cores = asyncio.Semaphore(spare_cores())
        self._runs: dict[CopyRun, asyncio.Task[None]] = {}
        self._starting = asyncio.create_task(self._start(foresee, delay))

    async def wait(self, emit: Emit, patience: float, only: Container[str] | None = None) -> None:
        """For when the project's checks have ended. `only` names the comparisons that are still of use."""
        self._starting.cancel()
        self._cores.release()
        for run, task in self._runs.items():
            if only is not None and run.against not in only:
                task.cancel()
        if self._runs:
            await asyncio.wait(self._runs.values(), timeout=patience)
        await self.stop()
        for run in self._runs:
            if result := self._runner.known_on_copy(run.tree, run.steps[-1], run.replaced, run.targets):
                emit(CheckStarted(result.name, result.command, run.against))
                emit(finished(result, run.against))

    async def stop(self) -> None:
        tasks: list[Awaitable[None]] = []
        for task in (self._starting, *self._runs.values()):
            task.cancel()
            tasks.append(task)
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _start(self, foresee: Callable[[], Sequence[CopyRun]], delay: float) -> None:
        await asyncio.sleep(delay)
        for run in await in_thread(foresee):
            if not self._runner.known_on_copy(run.tree, run.steps[-1], run.replaced, run.targets):
                self._runs[run] = asyncio.create_task(self._make(run))

    async def _make(self, run: CopyRun) -> None:
        async with self._cores:
            shell = self._runner.workspace.shell.twin()
            try:
                # If it cannot be made here, it is made again in its turn, and that reports the error.
                with suppress(AssayError):
                    await self._runner.run_on_copy(
                        run.tree,
                        run.steps,
                        lambda event: None,
                        run.against,
                        replaced=run.replaced,
                        targets=run.targets,
                        shell=shell,
                    )
            finally:
                await in_thread(shell.close)
