"""The `assay` command as a script sees it: streams, JSON and exit status."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from support.chat_server import ChatServer, failure
from support.commands import wait_until
from support.verdicts import bash, edit, lay_out, write

from assay.testing import call

ASSAY = [sys.executable, "-m", "assay"]
CHECK = ["--check", "grep -qx 42 answer.txt"]
FIX = edit("answer.txt", "41", "42")


@pytest.fixture
def assay(project):
    lay_out(project, {"answer.txt": "41\n"})

    def run(*arguments, **options):
        done = subprocess.run([*ASSAY, "-C", project, *arguments], capture_output=True, encoding="utf-8", **options)
        assert "Traceback" not in done.stderr
        return done

    return run


def test_progress_goes_to_stderr_the_answer_to_stdout_and_the_turn_can_be_taken_back(assay, project):
    with ChatServer(FIX, "Fixed \x1b[2Jit.") as server:
        done = assay("run", "Fix it.", *CHECK, *server.flags)
    assert (done.returncode, done.stdout) == (0, "Fixed \\x1b[2Jit.\n")
    verdict = "\nverified · 1 test fails without this change · changed lines not measured\n"
    assert all(part in done.stderr for part in ("✓ edit_file answer.txt", "+42", verdict, "sandbox", "tokens"))
    assert "\x1b" not in done.stderr
    assert "-41\n+42\n" in assay("diff").stdout
    assert assay("check", *CHECK).returncode == 0
    assert assay("undo").returncode == 0
    assert assay("check", *CHECK).returncode == 1
    assert assay("undo").returncode == 1
    assert json.loads(assay("redo", "--json").stdout)["changed"] == ["answer.txt"]
    assert [path.name for path in project.iterdir()] == ["answer.txt"]


@pytest.mark.parametrize(
    ("script", "flags", "verdict", "stop", "status"),
    [
        ([FIX, "ok"], CHECK, "verified", "finished", 0),
        (["ok"], [], "unchanged", "finished", 0),
        ([FIX, "ok"], [], "unchecked", "finished", 0),
        (["ok"] * 4, CHECK, "failed", "finished", 1),
        ([FIX, "ok"], [*CHECK, "--max-steps", "1"], "verified", "max_steps", 1),
        ([call("give_up", reason="no")], [], "unchanged", "gave_up", 1),
        ([bash("sleep 100")], ["--timeout", "1"], "unchanged", "budget", 1),
        ([FIX, failure(401, "bad key")], [], "unchecked", "error", 3),
    ],
)
def test_json_and_exit_status_follow_the_contract(assay, script, flags, verdict, stop, status):
    with ChatServer(*script) as server:
        done = assay("run", "Go.", "--json", *flags, *server.flags)
    report = json.loads(done.stdout)
    assert (report["verdict"], report["stop"], done.returncode) == (verdict, stop, status)
    assert {"text", "changed", "checks", "steps", "usage", "sandbox", "session"} <= report.keys()


@pytest.mark.parametrize(
    ("arguments", "mend"),
    [
        (["run"], "TASK"),
        (["run", " "], "Say what to do"),
        (["run", "x", "--modle", "a"], "--help"),
        (["run", "x", "--model", "antropic:a"], "anthropic"),
        (["run", "x", "--model", "anthropic:a"], "ANTHROPIC_API_KEY"),
        (["run", "x", "--max-steps", "0"], "above 0"),
        (["run", "x", "-C", "nowhere"], "-C"),
        (["run", "x", "--check", "true", "--no-check"], "Drop either"),
        (["run", "x", "--continue", "--model", "local"], "conversation"),
    ],
)
def test_bad_usage_gives_one_line_with_the_mend_and_still_one_object(assay, arguments, mend):
    done = assay(*arguments, "--json")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert mend in done.stderr
    assert json.loads(done.stdout)["stop"] == "error"


def test_a_dead_server_is_named(assay):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        done = assay("run", "x", "--model", "compatible:a", "--base-url", f"http://{address}/v1")
    assert done.returncode == 3
    assert address in done.stderr.splitlines()[-1]


def test_the_task_comes_from_stdin_only_when_asked_and_continue_goes_on(assay):
    idle, writer = os.pipe()
    with ChatServer("one", "two") as server:
        assay("run", "-", *server.flags, input="\ufeffFrom stdin.\r\n")
        done = assay("run", "Again.", "--continue", "--events", *server.flags, stdin=idle)
    os.close(idle), os.close(writer)
    assert [m["content"].strip() for m in server.requests[-1]["messages"][1:]] == ["From stdin.", "one", "Again."]
    assert json.loads(done.stdout.splitlines()[-1])["result"]["text"] == "two"


def test_repeated_flags_add_up_on_both_sides_of_the_command(assay):
    report = json.loads(assay("--check", "true", "check", "--check", "false", "--json").stdout)
    assert [check["ok"] for check in report["checks"]] == [True, False]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_exits_130_with_a_report(project, number):
    with ChatServer(bash("touch started; sleep 100")) as server:
        command = [*ASSAY, "-C", project, "run", "Go.", "--json", *server.flags]
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
        )
        wait_until((project / "started").exists)
        process.send_signal(number)
        report = json.loads(process.communicate()[0])
    assert (process.returncode, report["stop"], report["changed"]) == (130, "interrupted", ["started"])


def test_untrusted_settings_are_ignored_aloud_until_assay_trust(assay, project):
    (project / "assay.toml").write_text('sandbox = "off"')
    with ChatServer("ok", forever=True) as server:
        before = assay("run", "x", "--json", *server.flags)
        assert 'sandbox = "off"' in assay("trust").stdout
        after = assay("run", "x", "--json", *server.flags)
    assert "assay trust" in before.stderr
    assert json.loads(before.stdout)["sandbox"] != "off" == json.loads(after.stdout)["sandbox"]


def loaded_by(code):
    script = f"import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); {code}"
    return set(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.split())


def test_import_and_help_load_almost_nothing():
    bare = loaded_by("pass")
    assert loaded_by("import assay") - bare == {"assay", "assay.version"}
    helping = loaded_by("from assay.cli.main import main; main(['--help'])") - bare
    assert {name for name in helping if name.startswith("assay.")} <= {
        "assay.cli",
        "assay.cli.main",
        "assay.cli.arguments",
        "assay.errors",
        "assay.version",
    }
    assert not {"asyncio", "dataclasses", "json"} & helping


def test_a_question_loads_neither_the_snapshots_nor_the_judge(project):
    with ChatServer("ok") as server:
        loaded = loaded_by(f"from assay.cli.main import main; main({['-C', str(project), 'run', 'x', *server.flags]})")
    assert "assay.coder.receipt" in loaded
    assert not {"sqlite3", "assay.workspace.snapshots.journal", "assay.checks.verdict.judge"} & loaded


def test_a_headless_run_loads_no_heavy_library(project):
    with ChatServer(bash("echo hi"), "ok") as server:
        loaded = loaded_by(f"from assay.cli.main import main; main({['-C', str(project), 'run', 'x', *server.flags]})")
    assert "assay.tools.bash" in loaded
    assert not {"rich", "prompt_toolkit", "pydantic", "tree_sitter", "httpx2", "mcp", "yaml", "numpy"} & loaded


def test_a_task_may_be_one_of_the_users_commands(assay, project):
    lay_out(project, {".claude/commands/fix.md": "Fix issue $1."})
    with ChatServer("Done.", "Done.") as server:
        for task in ("/fix 12", "/etc/hosts is wrong"):
            assert assay("run", task, *server.flags).returncode == 0
    command, path = (request["messages"][-1]["content"] for request in server.requests)
    assert "Fix issue 12." in command and path == "/etc/hosts is wrong"


def test_the_evidence_under_a_diff_says_which_changes_it_is_for(assay):
    with ChatServer(FIX, "Fixed.", write("NOTES.md", "42\n"), "Noted.") as server:
        assay("run", "Fix it.", *CHECK, *server.flags)
        assay("run", "Note it.", "--continue", *CHECK, *server.flags)
    assert assay("diff", "--evidence", "--stat").stdout.endswith("(-)\nno_code\n")
    whole = assay("diff", "--evidence", "--conversation").stdout
    assert "answer.txt" in whole and whole.endswith("For the last turn's changes only: no_code\n")


def test_progress_tells_the_checks_of_two_projects_apart(assay, project):
    lay_out(project, {f"{name}/Makefile": "test:\n\ttrue\n" for name in ("api", "web")})
    shown = assay("check").stderr
    assert "check make test in api" in shown and "check make test in web" in shown
