import json
import os
import random
import stat
import subprocess
import sys

import pytest

from assay.agent.agent import Agent
from assay.core.conversation import INTERRUPTED, NOT_STARTED, Conversation
from assay.core.events import Notice, ToolStarted
from assay.core.messages import AssistantMessage, Attachment, Opaque, ToolCall, ToolResult, Usage, UserMessage
from assay.errors import UsageError
from assay.history.store import Store, load, save
from assay.testing import ScriptedModel, call

PICTURE = Attachment("image/png", bytes(range(256)), "é.png")
MESSAGES = [
    UserMessage("two\r\nlines\u2028 and \udcff", (PICTURE,)),
    AssistantMessage(
        "", (ToolCall("a", "look", {"deep": [{"x": None}]}, "cut off"),), "Hm.", Opaque("p:m", [{"s": ""}])
    ),
    ToolResult("a", "look", "", True, (PICTURE,)),
    UserMessage("A nudge.", from_assay=True),
    AssistantMessage("Done."),
]


@pytest.fixture
def store(project):
    return Store(project)


def logged(store, *messages):
    log = store.create()
    for message in messages:
        log.conversation.add(message)
    log.close()
    return log


def test_everything_in_a_conversation_comes_back(store, tmp_path):
    log = logged(store, *MESSAGES)
    log.conversation.remember("pinned.list", {"a": [1]})
    Agent(ScriptedModel("Yes."), conversation=log.conversation).chat("Sure?")
    save(log.conversation, tmp_path / "new" / "copy.jsonl")
    for restored in (store.open().conversation, load(tmp_path / "new" / "copy.jsonl"), store.fork(log.id).conversation):
        assert restored.messages == log.conversation.messages
        assert (restored.state, restored.usage) == ({"pinned.list": {"a": [1]}}, log.conversation.usage)
        assert restored.usage != Usage()


def test_a_log_is_only_appended_to_and_only_its_owner_can_read_it(store, tmp_path):
    log = logged(store, *MESSAGES)
    before = log.path.read_bytes()
    store.open().conversation.reset(MESSAGES[:1], "undo")
    assert log.path.read_bytes().startswith(before) and load(log.path).messages == MESSAGES[:1]
    save(log.conversation, tmp_path / "copy")
    assert [stat.S_IMODE(p.stat().st_mode) for p in (log.path, store.folder, tmp_path / "copy")] == [
        0o600,
        0o700,
        0o600,
    ]


def test_a_conversation_in_which_the_user_said_nothing_leaves_no_file(store):
    logged(store, UserMessage("Context.", from_assay=True)).conversation.remember("key", 1)
    assert not store.folder.exists()


def test_after_a_crash_each_call_is_done_interrupted_or_not_started(store):
    calls = tuple(call("step", n=n) for n in range(3))
    log = logged(store, UserMessage("Go."), AssistantMessage(calls=calls), ToolResult(calls[0].id, "step", "done"))
    log.conversation.emit(ToolStarted(calls[1]))
    for _ in range(2):
        assert [m.text for m in store.open().conversation.messages[2:]] == ["done", INTERRUPTED, NOT_STARTED]


def test_a_log_cut_at_any_byte_resumes_with_every_whole_line(store):
    log = logged(store, UserMessage("é"), AssistantMessage("ü"), UserMessage("ö"))
    data = log.path.read_bytes()
    for size in range(data.index(b"\n"), len(data)):
        log.path.write_bytes(data[:size])
        store.open().conversation.add(UserMessage("after"))
        texts = [message.text for message in load(log.path).messages]
        assert texts == [*"éüö"[: data[:size].count(b'"}', data.index(b"\n"))], "after"]


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\n\n")])
def test_a_log_that_an_editor_saved_still_resumes(store, encoding, ending):
    log = logged(store, *MESSAGES)
    log.path.write_bytes(log.path.read_bytes().decode().replace("\n", ending).encode(encoding))
    store.open().conversation.add(UserMessage("More."))
    assert load(log.path).messages == [*MESSAGES, UserMessage("More.")]


def test_a_newer_format_is_refused_by_name_and_left_untouched(store):
    log = logged(store, *MESSAGES)
    log.path.write_bytes(newer := log.path.read_bytes().replace(b'"version": 1', b'"version": 7') + b"{torn")
    with pytest.raises(UsageError, match=r"format version 7.*Upgrade"):
        store.open()
    assert log.path.read_bytes() == newer and "version 7" in next(store.recent()).title


def test_damage_before_the_end_is_named_by_its_line(store):
    log = logged(store, *MESSAGES)
    log.path.write_bytes(log.path.read_bytes().replace(b'"result"', b"result"))
    with pytest.raises(UsageError, match="Line 5 of"):
        store.open()


def test_a_mangled_file_loads_or_is_refused_with_a_sentence(tmp_path):
    rng, path, refused = random.Random(0), tmp_path / "saved", 0
    save(Conversation(MESSAGES, {"key": 1}), path)
    original = [json.loads(line) for line in path.read_bytes().splitlines()]
    for _ in range(400):
        records = [dict(record) for record in original]
        victim = rng.choice(records)
        victim[rng.choice(list(victim))] = rng.choice([None, 3, "x", [], [3], {}, {"a": 1}, "reset", "started", 1e999])
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        try:
            assert all(isinstance(message.text, str) for message in load(path).messages)
        except UsageError:
            refused += 1
    assert 0 < refused < 400


def test_a_key_from_the_environment_is_never_saved(store, tmp_path, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", key := "gsk_0123456789abcdefghij")
    log = logged(store, UserMessage("x" * 80 + key), AssistantMessage(f"It is {key}."))
    save(log.conversation, tmp_path / "copy")
    assert key[:12] not in log.path.read_text() + (tmp_path / "copy").read_text()


def test_what_the_conversation_redacts_is_not_saved(store):
    log = store.create()
    log.conversation.redact = lambda value: value.replace("hunter22", "[hidden]") if type(value) is str else value
    log.conversation.add(UserMessage("Use hunter22."))
    log.conversation.add(AssistantMessage("", (call("login", words=["hunter22"]),), "", Opaque("p:m", ["hunter22"])))
    for saved in (log, store.fork(log.conversation)):
        assert "hunter22" not in saved.path.read_text() and "[hidden]" in saved.path.read_text()


def test_a_log_that_cannot_be_written_warns_once_and_catches_up(store):
    store.folder.parent.mkdir(parents=True)
    store.folder.write_text("in the way")
    log, events = store.create(), []
    agent = Agent(ScriptedModel("One.", "Two."), conversation=log.conversation, on_event=events.append)
    assert agent.chat("First.").text == "One."
    store.folder.unlink()
    agent.chat("Second.")
    assert sum(isinstance(event, Notice) and "not being saved" in event.text for event in events) == 1
    assert load(log.path).messages == log.conversation.messages


def test_two_processes_cannot_write_one_conversation(store):
    log = store.open(logged(store, *MESSAGES).id)
    code = "import sys, pathlib; from assay.history.store import Store; Store(pathlib.Path(sys.argv[1])).open()"
    other = subprocess.run([sys.executable, "-c", code, store.root], capture_output=True, text=True)
    assert f"assay sessions fork {log.id}" in other.stderr


def test_two_writers_in_one_process_never_mix_their_histories(store):
    first = logged(store, UserMessage("Start."))
    second = store.open()
    for log in (second, first, second):
        log.conversation.add(UserMessage(f"From {id(log)}."))
        assert load(log.path).messages == log.conversation.messages


def test_a_fork_goes_its_own_way(store):
    original = logged(store, *MESSAGES)
    fork = store.fork(original.conversation)
    fork.conversation.add(UserMessage("Elsewhere."))
    assert [len(load(log.path).messages) for log in (original, fork)] == [5, 6]


def test_a_conversation_is_found_by_the_start_of_its_id_or_as_the_latest(store, tmp_path):
    with pytest.raises(UsageError, match="no saved conversation"):
        store.find()
    old, new = logged(store, UserMessage("Old.")), logged(store, UserMessage("New."))
    os.utime(old.path, (1, 1))
    assert (store.find(), store.find(old.id[:8])) == (new.path, old.path)
    with pytest.raises(UsageError, match="assay sessions"):
        store.find("../../x")
    with pytest.raises(UsageError, match=f"another project. Add: -C {store.root}"):
        Store(tmp_path).find(new.id)
