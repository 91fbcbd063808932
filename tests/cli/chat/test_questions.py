import sys

from support.terminal import ESC, IDLE, sent

from assay.places import config_dir
from assay.project.settings import user_file
from assay.testing import call


def test_an_approval_shows_the_exact_command_or_diff_and_waits_for_its_answer(start, project):
    (project / "a.txt").write_text("old\n")
    chat, server = start(
        call("bash", command="touch one\ntouch two"),
        call("edit_file", path="a.txt", old_string="old", new_string="new"),
        call("write_file", path="b.txt", content="b\n"),
        call("write_file", path="c.txt", content="c\n"),
        "Over.",
        flags=["--mode", "ask"],
    )
    chat.enter("Work.")
    chat.expect("\ntouch one\ntouch two\n", "[y] yes, once")
    assert b"\a" in chat.raw
    chat.enter("your tests matter")
    chat.expect("steering: your tests matter")
    assert not (project / "one").exists()
    chat.enter("y")
    chat.expect("\n-old\n+new\n", "[y] yes, once")
    chat.enter("no")
    chat.expect("\n+b\n", "[y] yes, once")
    chat.say("a", "Over.")
    assert sorted(path.name for path in project.iterdir()) == ["a.txt", "b.txt", "c.txt", "one", "two"]
    assert (project / "a.txt").read_text() == "old\n"
    assert "declined" in sent(server, "tool")[1]


def test_the_model_can_ask_and_esc_withdraws_a_question(start):
    asks = [call("ask_user", question=f"Colour {n}?", suggestions=["red", "blue"]) for n in range(3)]
    chat, server = start(*asks, "Fine.")
    chat.enter("Paint.")
    chat.expect("Colour 0?\n[1] red\n[2] blue")
    chat.enter("2")
    chat.expect("Colour 1?")
    chat.enter("dark green")
    chat.expect("Colour 2?")
    chat.type(ESC)
    chat.expect("Stopped.")
    chat.say("Never mind.", "Fine.")
    assert sent(server, "tool")[:2] == ["blue", "dark green"]


def test_a_changed_test_is_shown_and_counts_only_when_accepted(start, project):
    test = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n        self.assertEqual(1, 2)\n"
    (project / "test_it.py").write_text(test)
    weaken = call("edit_file", path="test_it.py", old_string="1, 2", new_string="2, 2")
    chat, _ = start(weaken, "Done.", "It has to change.", flags=["--check", f"{sys.executable} -m unittest"])
    chat.enter("Make it pass.")
    chat.expect("Accept them?")
    assert "+        self.assertEqual(2, 2)" in chat.text.partition("only with these changes")[2]
    chat.say("y", "● verified")


def test_without_a_sandbox_every_command_asks(start, project):
    missing = "seatbelt" if sys.platform == "linux" else "bubblewrap"
    chat, _ = start(call("bash", command="touch made"), "Ran.", env={"ASSAY_SANDBOX_BACKEND": missing})
    chat.enter("Run.")
    chat.expect("No sandbox works", "no sandbox", "\ntouch made\n", "Allow it?")
    assert not (project / "made").exists()
    chat.say("y", "Ran.")
    assert (project / "made").exists()


def test_a_projects_settings_wait_for_trust_which_is_then_remembered(serve, launch, project):
    (project / "assay.toml").write_text('allow = ["env(DEPOT)"]\n')
    for answer, rules in [("n", "allow    no rules"), ("y", "allow    env(DEPOT)"), (None, "allow    env(DEPOT)")]:
        chat = launch(*serve().flags)
        if answer:
            chat.expect('allow = ["env(DEPOT)"]', "Trust them?")
            chat.enter(answer)
        chat.say("/permissions", rules)
        assert chat.leave() == 0


def test_a_first_start_leads_to_a_working_model_and_remembers_it(serve, launch):
    server = serve("Hello.")
    no_ollama = {"OLLAMA_HOST": server.origin}
    chat = launch(env=no_ollama)
    chat.expect("Choose a model", "[1] local")
    chat.enter("compatible:scripted")
    chat.expect("The server's URL")
    chat.enter(server.url)
    chat.say("Hi.", "Hello.")
    assert chat.leave() == 0
    launch(env=no_ollama).expect("compatible:scripted · context", IDLE)


def test_the_choice_is_saved_beside_a_base_url_that_the_settings_already_hold(serve, launch):
    server = serve()
    user_file().parent.mkdir(parents=True)
    user_file().write_text(f'base_url = "{server.url}"\n')
    chat = launch("--login")
    chat.expect("Choose a model")
    chat.enter("compatible:scripted")
    assert chat.exit_status() == 0
    assert user_file().read_text() == f'model = "compatible:scripted"\nbase_url = "{server.url}"\n'


def test_a_pasted_key_is_used_and_never_shown_or_saved_in_a_file(serve, launch, isolated_user):
    server, key = serve("Hello."), "sk-or-0123456789abcdef"
    chat = launch(env={"OLLAMA_HOST": server.origin, "OPENROUTER_BASE_URL": server.url})
    chat.expect("[5] openrouter")
    chat.enter("5")
    chat.expect("Paste your openrouter API key")
    chat.type(f"{key}\t")  # Tab must not queue it as a message.
    chat.expect("*" * len(key))
    chat.enter("")
    chat.say("Hi.", "Hello.")
    assert server.headers[0]["authorization"] == f"Bearer {key}"
    assert key.encode() not in chat.raw + b"".join(p.read_bytes() for p in isolated_user.rglob("*") if p.is_file())
    assert not (config_dir() / "settings.toml").exists()
