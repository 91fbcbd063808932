import json
import re
import subprocess
import sys

import pytest
from support import kill_and_resume
from support.service_servers import SERVERS

from assay.core.conversation import INTERRUPTED, NOT_STARTED
from assay.core.messages import AssistantMessage, ToolResult
from assay.history.store import Store
from assay.testing import call

KILLS = 50 // len(SERVERS)


def next_steps(body):
    """Like a model, it knows only the history: a step that was lost from it would be asked for again."""
    if "Wrap up." in (sent := json.dumps(body)):
        return "Done."
    last = max(map(int, re.findall(r'"n\\?": (\d+)', sent)), default=0)
    return [call("effect", n=last + 1), call("effect", n=last + 2)]


@pytest.mark.parametrize("kind", SERVERS)
def test_sigkill_then_resume_loses_no_finished_step_and_repeats_no_effect(kind, project):
    with kind(next_steps, forever=True) as server:
        command = [sys.executable, kill_and_resume.__file__, project, server.model, server.url, str(KILLS)]
        run = subprocess.run(command, capture_output=True, text=True)
    assert (run.stdout, server.rejected) == ("Done.\n", []), run.stderr
    messages = Store(project).open().conversation.messages
    numbers = {c.id: c.arguments["n"] for m in messages if isinstance(m, AssistantMessage) for c in m.calls}
    results = {numbers[m.call_id]: m.text for m in messages if isinstance(m, ToolResult)}
    effects = [int(line) for line in (project / "effects").read_text().split()]
    assert len(effects) == len(set(effects))
    assert set((project / "finished").read_text().splitlines()) <= set(results.values())
    assert all(results[n] in (f"did {n}", INTERRUPTED) for n in effects)
    assert all(text in (INTERRUPTED, NOT_STARTED) for n, text in results.items() if n not in effects)
