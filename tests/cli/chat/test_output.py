import re
import shutil
import subprocess
import sys
import threading

import pytest
from support.chat_server import Raw, delta, failure, sse
from support.commands import wait_until
from support.terminal import IDLE, until_file

from assay.testing import call


def test_a_long_answer_with_a_resize_prints_each_line_once_and_never_clears(start):
    lines = [f"line-{number:03}" for number in range(300)]
    resized = threading.Event()

    def chunks():
        for number, line in enumerate(lines):
            if number == 150:
                resized.wait(60)
            yield from sse(delta(content=line[:3]), delta(content=f"{line[3:]}\n"))
        yield from sse(delta("stop"), "[DONE]")

    chat, _ = start(Raw(chunks()))
    chat.enter("Count.")
    chat.expect("line-149")
    chat.resize(24, 50)
    resized.set()
    chat.expect("line-299", IDLE)
    assert [row for row in chat.text.split("\n") if "lin" in row] == lines
    assert re.findall(rb"line-\d\d\d", chat.raw) == [line.encode() for line in lines]
    assert not re.search(rb"\x1b\[[23]J|\x1b\[\?(1049|47)h|\x1bc|\x1b\[\d*;?\d*H", chat.raw)
    assert len(chat.visible.split("\n")[-1]) <= 50


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_narrowing_a_tmux_window_leaves_no_stale_row_and_loses_no_line(serve, project, tmp_path_factory):
    socket = tmp_path_factory.mktemp("tmux") / "s"

    def tmux(*words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", socket, *words]
        return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout

    def screen():
        return tmux("capture-pane", "-p", "-S", "-")

    said = "".join(f"line-{number}\n" for number in range(30))
    server = serve([said, call("bash", command=f"printf '%090d\\n' 1 2; {until_file('go')}")], "Ended.")
    tmux("new", "-d", "-x", "100", "-y", "30", "-c", project, sys.executable, "-m", "assay", *server.flags)
    try:
        wait_until(lambda: server.model in screen())
        tmux("send-keys", "Go.", "Enter")
        wait_until(lambda: "waiting-42" in screen())
        clocks = set()  # Only a frame that has stood for a while is erased to its folded height.
        wait_until(lambda: clocks.update(re.findall(r"bash .* · (\d+)s", screen())) or len(clocks) > 2)
        tmux("resize-window", "-x", "40")
        wait_until(lambda: "00…" in screen())
        (project / "go").touch()
        wait_until(lambda: "Ended." in screen())
        assert f"\n› Go.\n\n{said}\n✓ bash" in screen()
    finally:
        tmux("kill-server")


def test_escapes_and_markup_from_a_model_a_file_or_a_name_are_shown_as_text(start, project):
    name, title = "[red]a\x1b[2J.txt", "\x1b]0;new title\x07"
    (project / name).write_text(f"old {title}\n")
    chat, _ = start(
        [f"Look {title} [bold]here[/bold]", call("edit_file", path=name, old_string="old", new_string="new")],
        call("bash", command="cat *.txt"),
        "Done.",
        columns=160,
    )
    chat.say("Go.", "● unchecked")
    chat.type("\x0f@")
    chat.expect("command: cat *.txt")
    chat.wait_until(lambda: chat.visible.endswith(r"[red]a\x1b[2J.txt"))
    chat.expect(r"Look \x1b]0;new title\x07 [bold]here[/bold]", r"edit_file [red]a\x1b[2J.txt", r"+new \x1b]0;new")
    assert b"\x1b]" not in chat.raw and b"\x1b[2J" not in chat.raw and not chat.screen.title


def test_a_turn_shows_dim_reasoning_its_calls_a_coloured_diff_and_the_verdict(start, project):
    (project / "a.txt").write_text("wrong\n")
    thinking = Raw(sse(delta(reasoning_content="Hmm.\n"), delta(content="Mended."), delta("stop"), "[DONE]"))
    edit = call("edit_file", path="a.txt", old_string="wrong", new_string="right")
    chat, _ = start(edit, thinking, flags=["--check", "grep -q right a.txt"])
    chat.say("Mend it.", "● verified · 1 test fails without this change · changed lines not measured\n")
    assert re.search(r"measured\n  \w+ +grep -q right a.txt: passed in .* s\n(  .*\n)+  changed +a.txt\n", chat.text)
    assert re.search(r"^✓ edit_file a.txt · .+ · [\d.]+m?s$", chat.text, re.M)
    assert all(part in chat.raw for part in (b"\x1b[31m-wrong", b"\x1b[32m+right", b"\x1b[2;3mHmm."))
    # The status line is drawn a moment after the prompt.
    status = re.compile(r"compatible:scripted · context \d+% · [\d.k]+ in, \d+ out · [\w-]+")
    chat.wait_until(lambda: status.fullmatch(chat.visible.split("\n")[-1]), "the status line")


def test_a_failing_check_has_no_tick_and_a_subagents_lines_show_its_task(start):
    agent = call("agent", mode="work", prompt="Write the notes")
    steps = [call("check"), agent, call("write_file", path="a", content="x"), "Written.", call("give_up", reason="No.")]
    chat, _ = start(*steps, flags=["--check", "false"])
    chat.say("Go.", "● failed (the model gave up)")
    assert "✗ check false" in chat.text and "✓ check" not in chat.text
    assert "✓ agent [Write the notes] write_file a" in chat.text and "✓ agent Write the notes" in chat.text


def test_no_color_and_a_narrow_window_are_honoured(start):
    chat, _ = start(
        call("write_file", path="a.py", content="x = 1\n"), "`Done` " * 9, columns=40, env={"NO_COLOR": "1"}
    )
    chat.say("Write.", "● unchecked")
    codes = {code for style in re.findall(rb"\x1b\[([\d;]*)m", chat.raw) for code in style.split(b";")}
    assert not {code for code in codes if len(code) > 1 and code[0] in b"349"}
    assert "\nDone Done Done Done Done Done Done Done\nDone\n" in chat.text


def test_a_failed_request_is_explained_and_the_chat_goes_on(start):
    chat, _ = start(failure(400, "no such thing"), "Back.")
    chat.say("One.", "no such thing")
    chat.say("Two.", "Back.")
    assert "Traceback" not in chat.text


def piped(project, server, text, *flags):
    command = [sys.executable, "-m", "assay", *server.flags, *flags]
    return subprocess.run(command, cwd=project, input=text, capture_output=True, text=True)


def test_through_pipes_each_line_is_a_message_and_no_line_approves_anything(serve, project):
    server = serve(call("write_file", path="a", content="x"), "**Refused.**", "Second.")
    done = piped(project, server, "Write.\ny\n", "--mode", "ask")
    assert (done.returncode, done.stderr) == (0, "")
    assert "**Refused.**\n" in done.stdout and "Second.\n" in done.stdout and "\x1b" not in done.stdout
    assert not (project / "a").exists()


def test_through_pipes_no_part_of_an_overlong_line_is_sent_or_run(serve, project):
    done = piped(project, serve("First."), "Hello.\n" + "x" * 1_000_000 + "!touch made\n")
    assert (done.returncode, "First." in done.stdout, "over 1 MB" in done.stderr) == (2, True, True)
    assert not (project / "made").exists()


def test_through_pipes_the_exit_status_tells_of_a_failure(serve, project):
    assert piped(project, serve(failure(400, "no")), "Hello.\n").returncode == 3
    assert piped(project, serve("Done.", forever=True), "Hello.\n", "--check", "false").returncode == 1
