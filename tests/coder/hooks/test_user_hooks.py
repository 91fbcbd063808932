import json

import pytest

from assay import Coder, Notice, ToolResult, UsageError
from assay.project.settings import Settings
from assay.testing import ScriptedModel, call


@pytest.fixture
def work(project):
    """Runs a script under some hooks. Gives the report, the tool results and the coder."""
    coders = []

    def run(hooks, *replies, check=(), **options):
        coder = Coder(project, ScriptedModel(*replies), settings=Settings(hooks=hooks, check=check), **options)
        coders.append(coder)
        report = coder.run("Go.")
        return report, [m.text for m in coder.conversation.messages if isinstance(m, ToolResult)], coder

    yield run
    for coder in coders:
        coder.close()


def test_a_hook_can_refuse_a_call_and_sees_only_the_tools_that_it_names(work, project):
    guard = {"on": "before_tool", "tools": "write_*", "command": "if grep -q vendor; then echo Not ours.; exit 1; fi"}
    calls = [call("write_file", path=name, content="x") for name in ("vendor.txt", "ours.txt")]
    _, results, _ = work({"guard": guard}, [*calls, call("bash", command="echo vendor")], "Done.")
    assert results[0] == "error: the call did not run. The user's hook 'guard' exited with 1:\nNot ours."
    assert results[2].strip() == "vendor"
    assert [path.name for path in project.iterdir()] == ["ours.txt"]


@pytest.mark.parametrize("command", ["sleep 600", "no-such-program"])
def test_a_guard_that_hangs_or_is_missing_refuses(work, project, command):
    guard = {"on": "before_tool", "command": command, "timeout": 0.3}
    _, results, _ = work({"guard": guard}, call("write_file", path="a", content="x"), "Done.")
    assert results[0].startswith("error: the call did not run.")
    assert not (project / "a").exists()


def test_a_hook_gets_the_call_as_data_and_its_changes_can_be_undone(work, project):
    name = "-a b; $(touch oops).txt"
    command = 'cat > seen.json; echo more >> "$ASSAY_FILE"; echo "after $ASSAY_TOOL"; exit 2'
    _, results, coder = work(
        {"format": {"on": "after_tool", "command": command}}, call("write_file", path=name, content="x\n"), "Done."
    )
    assert (project / name).read_text() == "x\nmore\n"
    assert results[0].endswith("The user's hook 'format' exited with 2:\nafter write_file")
    seen = json.loads((project / "seen.json").read_text())
    assert (seen["format"], seen["on"], seen["arguments"]["path"], seen["is_error"]) == (1, "after_tool", name, False)
    assert not (project / "oops").exists()
    coder.journal.undo()
    assert list(project.iterdir()) == []


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_hook_leaves_the_sandbox_only_when_it_says_so(work, project, sandbox):
    audit = {"on": "before_tool", "command": "cat > ../audit.json"} | ({} if sandbox else {"sandbox": False})
    work({"audit": audit}, call("list_files"), "Done.")
    assert (project.parent / "audit.json").exists() != sandbox


def test_a_stop_hook_sends_the_model_back_and_runs_before_the_checks(work, project):
    hook = {"on": "stop", "command": "test -f NEWS && touch stamp || { echo Write the NEWS.; exit 1; }"}
    script = ["Done.", call("write_file", path="NEWS", content="x"), "Now done."]
    report, _, coder = work({"news": hook}, *script, check=("test -f stamp",))
    assert "Write the NEWS." in coder.agent.model.requests[1].messages[-1].text
    assert (report.verdict, report.text) == ("verified", "Now done.")
    coder.journal.undo()
    assert list(project.iterdir()) == []


def test_a_stop_hook_cannot_hold_the_turn_for_ever(work):
    events = []
    report, _, _ = work({"never": {"on": "stop", "command": "false"}}, "1", "2", "3", "4", on_event=events.append)
    assert (report.stop, report.text) == ("finished", "4")
    assert any(isinstance(event, Notice) and "'never' exited with 1" in event.text for event in events)


@pytest.mark.parametrize(
    "table",
    [
        "ruff format",
        {"on": "start", "command": "true"},
        {"on": "stop"},
        {"on": "stop", "command": " "},
        {"on": "stop", "command": "true", "timeout": 0},
        {"on": "stop", "command": "true", "tools": ["bash"]},
        {"on": "stop", "command": "true", "matcher": "bash"},
    ],
)
def test_a_bad_hook_is_refused_by_name(work, table):
    with pytest.raises(UsageError, match=r"In \[hooks.mine\]"):
        work({"mine": table}, "Done.")


def test_the_model_is_shown_what_a_hook_rewrote_and_may_then_replace_the_file(work, project):
    upper = {"on": "after_tool", "tools": "write_file", "command": 'tr a-z A-Z <"$ASSAY_FILE" >t && mv t "$ASSAY_FILE"'}
    writes = [call("write_file", path="a.txt", content=content) for content in ("one\n", "TWO\n")]
    _, results, _ = work({"upper": upper}, writes, "Done.")
    assert results[0].endswith("The user's hook 'upper' changed a.txt:\n@@ -1 +1 @@\n-one\n+ONE")
    assert "hook" not in results[1] and (project / "a.txt").read_text() == "TWO\n"


def test_what_a_stop_hook_rewrote_is_told_at_the_next_request(work, project):
    (project / "a.txt").write_text("one\n")
    hooks = {"tidy": {"on": "stop", "command": "echo tidy > a.txt"}}
    _, _, coder = work(hooks, call("read_file", path="a.txt"), "Done.", "Again.")
    coder.run("More.")
    assert coder.conversation.messages[-2].text == "The user's hook 'tidy' changed a.txt:\n@@ -1 +1 @@\n-one\n+tidy"


@pytest.mark.parametrize("moment", ["before_tool", "after_tool", "stop"])
def test_in_plan_mode_a_hook_cannot_change_the_project(work, project, moment):
    hook = {"on": moment, "command": "touch made.txt"}
    report, results, _ = work({"touch": hook}, call("list_files"), "The plan.", mode="plan")
    assert (list(project.iterdir()), report.text) == ([], "The plan.")
    assert ("read-only in plan mode" in results[0]) == (moment == "before_tool") == ("hook" in results[0])


def test_in_plan_mode_a_hook_can_still_object(work):
    hook = {"on": "after_tool", "command": "echo Look elsewhere.; exit 1"}
    assert work({"advice": hook}, call("list_files"), "The plan.", mode="plan")[1][0].endswith("Look elsewhere.")
