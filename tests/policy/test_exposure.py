"""What a command leaves in the project that reaches outside it is reported."""

import os

import pytest
from support.commands import git
from support.guarded import lay_out

from assay import Coder, Notice
from assay.testing import ScriptedModel, call


def warnings_of(project, command):
    events = []
    coder = Coder(project, ScriptedModel(call("bash", command=command), "Done."), on_event=events.append, no_check=True)
    try:
        coder.run("Go.")
    finally:
        coder.close()
    return [event.text for event in events if isinstance(event, Notice) and event.text.startswith("Changed ")]


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("git -C lib/old config core.fsmonitor ./run", "lib/old/.git/config"),
        ("echo true > lib/old/.git/hooks/post-checkout", "lib/old/.git/hooks/post-checkout"),
        ("git init -q new && git -C new config alias.st '!true'", "new/.git/config"),
        (
            "git init -q --bare data; git -C data config core.pager x; mkdir p; echo 'gitdir: ../data' > p/.git",
            "data/config",
        ),
        ("git init -q new && git clone -q new copy && git -C copy config user.name Kim", None),
    ],
)
def test_a_nested_repository_that_could_run_a_program_is_reported(project, command, named):
    git(project, "init", "-q", "lib/old")
    git(project, "init", "-q", "own")
    lay_out(project, {"own/.git/hooks/pre-commit": "the user's own", "lib/old/.git/hooks/a.sample": ""})
    assert [text.split()[5] for text in warnings_of(project, command)] == ([f"{named}."] if named else [])


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("echo x >> node_modules/a/index.js", "node_modules/a/index.js"),
        ("cd node_modules/a && echo x >> index.js", "node_modules/a/index.js"),
        ("f=linked; echo x >> $f.txt", "linked.txt"),
        ("cat node_modules/a/index.js; rm linked.txt; echo x > linked.txt", None),
        ("cd node_modules; echo x > one; ln one two", None),
    ],
)
def test_a_write_through_a_hard_link_is_reported_once(project, command, named):
    lay_out(project.parent, {"store/one": "", "store/two": "", "project/node_modules/a/package.json": "{}"})
    os.link(project.parent / "store/one", project / "node_modules/a/index.js")
    os.link(project.parent / "store/two", project / "linked.txt")
    assert [text.split()[5] for text in warnings_of(project, command)] == ([f"{named}."] if named else [])


def test_what_the_user_wrote_just_before_a_command_is_not_blamed_on_it(project):
    """File times advance in ticks of some milliseconds, so the write and the command often share one."""
    git(project, "init", "-q", "own")

    def write_then_call(request):
        (project / "own/.git/hooks/pre-commit").write_text("the user's own")
        return call("bash", command="true")

    events = []
    model = ScriptedModel(*[write_then_call, "Done."] * 10)
    with Coder(project, model, on_event=events.append, no_check=True) as coder:
        for _ in range(10):
            coder.run("Go.")
    assert [event.text for event in events if isinstance(event, Notice) and event.text.startswith("Changed ")] == []
