import pytest

from assay.cli.main import main


@pytest.mark.parametrize(
    ("words", "step"),
    [
        (["Mend the tests."], 'assay run "TASK"'),
        (["run", "Mend", "the", "tests."], "Put the task in quotes"),
        (["run", "Mend.", "--modle", "x"], "assay run --help"),
        (["sessions", "search", "--al", "x"], "assay sessions --help"),
        (["run", "Mend.", "--resume", ""], "--resume with an id"),
        (["run", "Mend.", "--resume", "abc", "--continue"], "either --continue"),
        (["undo", "--resume", "abc"], "takes no --continue or --resume"),
        (["batch", "tasks.jsonl", "--continue"], "takes no --continue or --resume"),
        (["check", "--events"], "Only assay run does"),
        (["--json"], "assay run --json"),
        (["-C", "gate", "check", "--nope"], "assay check --help"),
        (["check", "--base", "gate", "--nope"], "assay check --help"),
        (["-C", "~no-such-user", "undo"], "is not a folder"),
        (["batch", "~no-such-user/tasks.jsonl"], "Cannot read"),
        (["run", "Mend.", "--output-schema", "~no-such-user/schema.json"], "Cannot read"),
        (["run", "Mend.", "--model", "local", "--add-dir", "~no-such-user"], "is not a folder"),
    ],
)
def test_a_slip_on_the_command_line_is_refused_with_the_next_step(words, step, project, capsys):
    assert main(["-C", str(project), *words]) == 2
    assert step in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "shown", "hidden"),
    [("sessions", "--limit", "--model"), ("check", "--sandbox", "--attempts"), ("batch", "--model", "--continue")],
)
def test_a_commands_help_lists_only_the_flags_that_mean_something_to_it(command, shown, hidden, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    page = capsys.readouterr().out
    assert shown in page and hidden not in page
