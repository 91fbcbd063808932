import asyncio
import contextlib
import os
import random
import shutil
import sys
from pathlib import Path

import acp
import pytest
from acp import schema
from support.chat_server import ChatServer, Raw, failure
from support.verdicts import UNITTEST, fix, lay_out

from assay.bridges.acp.incoming import prompt_of
from assay.bridges.acp.updates import diffs_of
from assay.testing import call
from assay.workspace.diffs import unified

TESTS = Path(__file__).parents[1]


class Editor:
    """Gives `answers` to permission requests in turn. None leaves the question open."""

    def __init__(self, *answers):
        self.answers, self.questions, self.updates = list(answers), [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append(tool_call)
        if (kind := self.answers.pop(0)) is None:
            await asyncio.Event().wait()
        option = next(option for option in options if option.kind == kind)
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        )

    def of_kind(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    @property
    def text(self):
        return "".join(update.content.text for update in self.of_kind("agent_message_chunk"))


@contextlib.asynccontextmanager
async def assay_in(editor, server):
    command = [sys.executable, "-m", "assay", "acp", *server.flags]
    options = {"env": os.environ, "transport_kwargs": {"stderr": None, "shutdown_timeout": 60}}
    async with acp.spawn_agent_process(editor, *command, **options) as (agent, process):
        assert (await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)).agent_capabilities.load_session
        yield agent
    assert process.returncode == 0


async def say(agent, session, text):
    return (await agent.prompt(session_id=session.session_id, prompt=[schema.TextContentBlock(text=text)])).stop_reason


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def test_an_editor_drives_a_whole_task_and_loads_it_again(project):
    shutil.copytree(TESTS.parent / "examples" / "shop", project, dirs_exist_ok=True)
    edit = call("edit_file", path="shop/tax.py", old_string="return tax", new_string="return cents + tax")
    plan = call("workflow", action="create", items=[{"id": "1", "text": "Mend the tax"}])
    script = [plan, edit, call("workflow", action="complete", id="1"), "The sign\nwas wrong.", "You are welcome."]
    with ChatServer(*script) as server:
        async with assay_in(editor := Editor("allow_once"), server) as agent:
            session = await agent.new_session(cwd=str(project), mcp_servers=[])
            await agent.set_session_mode(session_id=session.session_id, mode_id="ask")
            assert await say(agent, session, "Make the tests pass.") == "end_turn"
            await until(lambda: "```\nverified" in editor.text)
            assert "without this change · the changed line ran\n" in editor.text

        assert [chunk.content.text for chunk in editor.of_kind("agent_message_chunk")][:2] == [
            "The sign\n",
            "was wrong.",
        ]
        assert [update.entries[0].status for update in editor.of_kind("plan")] == ["pending", "completed"]
        started, ended = editor.of_kind("tool_call"), editor.of_kind("tool_call_update")
        assert [update.kind for update in started[:4]] == ["think", "edit", "think", "execute"]
        assert {update.tool_call_id for update in started} == {update.tool_call_id for update in ended if update.status}
        (question,) = editor.questions
        for diff in (question.content[0], next(u for u in ended if u.tool_call_id == edit.id).content[0]):
            assert diff.path == str(project / "shop" / "tax.py")
            assert diff.old_text.replace("return tax", "return cents + tax") == diff.new_text != diff.old_text

        async with assay_in(editor := Editor(), server) as agent:
            (saved,) = (await agent.list_sessions(cwd=str(project))).sessions
            await agent.load_session(cwd=str(project), session_id=saved.session_id, mcp_servers=[])
            await until(lambda: editor.of_kind("available_commands_update"))
            assert editor.updates[0].content.text == "Make the tests pass."
            assert (len(editor.of_kind("tool_call")), len(editor.of_kind("plan"))) == (3, 1)
            await say(agent, saved, "Thanks.")
            assert "was wrong" in str(server.requests[-1])
            for _ in range(2):
                await say(agent, saved, "/undo")
            assert "return tax" in (project / "shop" / "tax.py").read_text()


async def test_cancel_ends_a_request_a_command_or_a_question_and_the_conversation_goes_on(project):
    script = [
        Raw(then="stall"),
        call("bash", command="echo started; sleep 600"),
        call("bash", command="touch a"),
        "Yes.",
    ]
    with ChatServer(*script) as server:
        async with assay_in(editor := Editor(None), server) as agent:
            session = await agent.new_session(cwd=str(project), mcp_servers=[])
            for mode, is_under_way in [
                ("auto", lambda: server.requests),
                ("auto", lambda: "started" in str(editor.of_kind("tool_call_update"))),
                ("ask", lambda: editor.questions),
            ]:
                await agent.set_session_mode(session_id=session.session_id, mode_id=mode)
                turn = asyncio.create_task(say(agent, session, "Go."))
                await until(is_under_way)
                with pytest.raises(acp.RequestError, match="already running"):
                    await say(agent, session, "Also this.")
                await agent.cancel(session_id=session.session_id)
                assert await turn == "cancelled"
            assert await say(agent, session, "Still there?") == "end_turn"
    assert not server.rejected and not (project / "a").exists()


async def test_answers_hold_for_the_editors_own_mcp_server_and_a_noisy_plugin_does_no_harm(project, isolated_user):
    settings = isolated_user / "config" / "assay" / "settings.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text('mode = "ask"\nplugins = ["noisy.py"]\n')
    settings.with_name("noisy.py").write_text("import assay\nprint('noise', end='', flush=True)\nhook = assay.Hook()\n")
    old = schema.McpServerStdio(
        name="old", command=sys.executable, args=[f"{TESTS}/support/old_mcp_server.py", "0"], env=[]
    )
    echoes = [call("mcp__old__echo", text=text) for text in ("one", "two", "three")]
    with ChatServer(call("find_tools", query="echo"), echoes, "Done.") as server:
        async with assay_in(editor := Editor("reject_once", "allow_always"), server) as agent:
            await say(agent, await agent.new_session(cwd=str(project), mcp_servers=[old]), "Go.")
    refused, *allowed = [message["content"] for message in server.requests[-1]["messages"][-3:]]
    assert "declined" in refused and allowed == ["two", "three"]
    assert len(editor.questions) == 2


async def test_failures_reach_the_editor_as_sentences(project):
    (project / "assay.toml").write_text("max_steps = 1\nallow = ['network']\n")
    with ChatServer(failure(401, "bad key"), call("list_files"), "Out of steps.") as server:
        async with assay_in(editor := Editor(), server) as agent:
            with pytest.raises(acp.RequestError, match="not the absolute path of a folder"):
                await agent.new_session(cwd="project", mcp_servers=[])
            session = await agent.new_session(cwd=str(project), mcp_servers=[])
            await until(lambda: editor.of_kind("available_commands_update"))
            with pytest.raises(acp.RequestError, match="bad key"):
                await say(agent, session, "Go.")
            for unknown in ("absent", ""):
                with pytest.raises(acp.RequestError, match="no conversation"):
                    await agent.load_session(cwd=str(project), session_id=unknown, mcp_servers=[])
            assert await say(agent, session, "Go.") == "max_turn_requests"
            await until(lambda: "assay trust" in editor.text)


def test_a_prompt_keeps_its_links_files_and_images(project):
    blocks = [
        schema.TextContentBlock(text="Compare "),
        schema.ResourceContentBlock(name="a b.py", uri=(project / "a b.py").as_uri()),
        schema.EmbeddedResourceContentBlock(
            resource=schema.TextResourceContents(uri=(project / "c.py").as_uri() + "#L1:2", text="x = 1")
        ),
        schema.ImageContentBlock(data="aGk=", mime_type="image/png"),
    ]
    text, (image,) = prompt_of(blocks, project)
    assert text == 'Compare a b.py c.py#L1:2\n\n<file name="c.py#L1:2">\nx = 1\n</file>'
    assert (image.media_type, image.data) == ("image/png", b"hi")


def test_a_diff_gives_back_the_texts_that_it_was_made_from():
    chance = random.Random(5)
    for _ in range(500):
        lines = ["a\n", "-- b\n", "++ c\r\n", "\n", "@@ -1 +1 @@\n", "\\ d\n"]
        old, new = ("".join(chance.choices(lines, k=chance.randint(1, 2))) + chance.choice(["", "e"]) for _ in range(2))
        old = chance.choice([old, None])
        pairs = [(diff.old_text, diff.new_text) for diff in diffs_of(Path("/f"), unified("f", old, new))]
        assert pairs == ([] if old == new else [(old, new)])


async def test_an_editor_offers_plan_mode_and_the_users_commands(project):
    (project / ".agents/commands").mkdir(parents=True)
    (project / ".agents/commands/fix.md").write_text("Fix issue $1.")
    with ChatServer(call("write_file", path="a", content="x"), "The plan.") as server:
        async with assay_in(editor := Editor(), server) as agent:
            session = await agent.new_session(cwd=str(project), mcp_servers=[])
            await agent.set_session_mode(session_id=session.session_id, mode_id="plan")
            await say(agent, session, "/fix 12")
    (offered,) = editor.of_kind("available_commands_update")
    assert "fix" in [command.name for command in offered.available_commands]
    assert "Fix issue 12." in str(server.requests[0]) and not (project / "a").exists()


async def test_a_sound_fix_shows_no_failed_step_and_its_evidence_comes_with_each_answer(
    project, bare_python, monkeypatch
):
    monkeypatch.setenv("VIRTUAL_ENV", str(bare_python))
    with ChatServer(fix(), "Done.") as server:
        async with assay_in(editor := Editor(), server) as agent:
            session = await agent.new_session(cwd=str(lay_out(project, UNITTEST)), mcp_servers=[])
            for text in ("Fix it.", "/check"):
                answer = await agent.prompt(session_id=session.session_id, prompt=[schema.TextContentBlock(text=text)])
                outcome = answer.field_meta["assay"]
                assert (outcome["verdict"], outcome["evidence"]["level"]) == ("verified", "demonstrated")
    ended = editor.of_kind("tool_call_update")
    assert "1 failed" in str(ended) and {update.status for update in ended} == {"completed"}
