"""What the gate remembers of one conversation, since each call of the hook is a new process."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

from assay import places
from assay.checks.state_files import keep_newest, load, save

FORMAT = 1
MAX_CONVERSATIONS = 200


class State(NamedTuple):
    root: str
    # The tree to judge against, and when it was taken.
    base: str
    since_ns: int
    # Whether a turn has begun from that tree and has no verdict yet.
    is_open: bool = False
    # What the agent has been told in that turn.
    objections: dict[str, Any] | None = None


def session_name(agent: str, conversation: str) -> str:
    """Safe as a file's name, whatever the host calls its conversation."""
    return f"{agent}-{hashlib.sha256(conversation.encode(errors='replace')).hexdigest()[:16]}"


def load_state(session: str) -> State | None:
    record = load(_path(session), FORMAT)
    return State(*(record[name] for name in State._fields)) if record.keys() >= set(State._fields) else None


def save_state(session: str, state: State) -> None:
    path = _path(session)
    is_new = not path.exists()
    save(path, FORMAT, state._asdict())
    if is_new:
        keep_newest(path.parent, MAX_CONVERSATIONS)


def _path(session: str) -> Path:
    return places.state_dir() / "gate" / f"{session}.json"
