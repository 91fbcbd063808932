"""Work through one saved conversation in a child process, and SIGKILL the child at random moments.

Run as: kill_and_resume.py FOLDER MODEL URL KILLS. Forking keeps start-up out of the way, so each kill lands mid-work.
"""

import asyncio
import os
import random
import signal
import sys
import time
from pathlib import Path

import h11  # noqa: F401

from assay.agent.agent import Agent
from assay.core.events import MessageAdded
from assay.core.messages import ToolResult
from assay.history.store import Store
from assay.models.providers import open_model


def append(path, line):
    with path.open("a") as file:
        file.write(f"{line}\n")


def work(folder, model, text, started):
    async def effect(n: int) -> str:
        await asyncio.sleep(0.001)
        append(folder / "effects", n)
        await asyncio.sleep(0.001)
        return f"did {n}"

    def witness(event):
        if isinstance(event, MessageAdded):
            os.write(started, b".")
            if isinstance(event.message, ToolResult) and not event.message.is_error:
                append(folder / "finished", event.message.text)

    store = Store(folder)
    log = store.open() if any(store.recent()) else store.create()
    agent = Agent(model, [effect], max_steps=10_000, conversation=log.conversation, on_event=witness)
    return asyncio.run(agent.achat(text))


def main(folder, name, url, kills):
    rng, model = random.Random(name), open_model(name, base_url=url)
    reading, writing = os.pipe()
    for _ in range(int(kills)):
        if not (child := os.fork()):
            try:
                work(Path(folder), model, "Go on.", writing)
            finally:
                os.write(writing, b"." * 16)
                os._exit(1)
        for _ in range(rng.randrange(1, 8)):
            os.read(reading, 1)
        time.sleep(rng.random() * 0.005)
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL, "the child failed by itself"
        os.close(reading), os.close(writing)
        reading, writing = os.pipe()
    print(work(Path(folder), model, "Wrap up.", writing).text)


if __name__ == "__main__":
    main(*sys.argv[1:])
