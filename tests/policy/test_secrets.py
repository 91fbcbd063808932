import json
import random

import pytest
from support.guarded import lay_out, picture

from assay import Coder
from assay.core.events import MessageAdded, ToolOutput
from assay.core.messages import AssistantMessage, ToolCall
from assay.core.tools import tool
from assay.core.turn import current_call
from assay.testing import ScriptedModel, call
from assay.workspace.secrets.files import is_secret_file

SECRET = "made-up-4f9a1c7e2b"
KEY_LINE = "bWFkZSB1cCBmb3IgYSB0ZXN0IG9ubHk0"
KEY = f"-----BEGIN PRIVATE KEY-----\n{KEY_LINE}\n-----END PRIVATE KEY-----\n"


@pytest.mark.parametrize(
    ("name", "content", "secret"),
    [
        *((name, "", True) for name in (".env", ".ENV", ".env.local", "prod.env", "id_ed25519", ".netrc")),
        *((name, "", False) for name in (".env.example", "sample.env", "id_ed25519.pub", "env.py", ".env.d.ts")),
        ("server.pem", KEY, True),
        ("server.pem", "-----BEGIN CERTIFICATE-----", False),
        (".npmrc", "save-exact=true", False),
    ],
)
def test_secret_files_are_told_from_their_harmless_twins(project, name, content, secret):
    lay_out(project, {name: content})
    assert is_secret_file(project / name) == secret


async def test_a_secret_file_needs_approval_by_any_route(project, guarded):
    lay_out(project, {".env": "REGION=north\n", "plain": "harmless"})
    (project / "link").symlink_to(".env")
    agent = guarded()
    results = [
        await agent.use("read_file", path=".env"),
        await agent.use("read_file", path="link"),
        await agent.use("grep", pattern="REGION", path=".env"),
        await agent.use("edit_file", path=".env", old_string="REGION=nort_", new_string="x"),
        await agent.use("read_files", paths=["plain", "./.env"]),
    ]
    assert all("--allow 'read_file(.env)'" in result and "north" not in result for result in results)
    assert "harmless" in results[-1]
    assert "north" not in await agent.use("grep", pattern="REGION")
    assert "north" in await guarded(allow=["read_file(.env)"]).use("read_file", path=".env")


async def test_an_approved_read_shows_the_settings_but_not_the_secrets(project, guarded):
    lay_out(project, {".env": f"REGION=north\nAPI_KEY={SECRET}\n"})
    agent = guarded(answers=["once", "once", "no"])
    result = await agent.use("read_file", path=".env")
    assert "REGION=north" in result
    assert "API_KEY=[redacted:API_KEY]" in result
    assert "north" in await agent.use("grep", pattern="REGION", path=".env")
    assert (await agent.use("read_file", path=".env")).startswith("error: the user declined")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".env", f"API_KEY={SECRET}\r\nB=1\r\n"),
        ("services/api/.env.local", f'export db_password = "{SECRET}" # note'),
        (".env", f"DATABASE_URL=postgres://app:{SECRET}@db/app"),
        (".netrc", f"machine example.invalid login me password {SECRET}"),
        (".npmrc", f"//registry.invalid/:_authToken={SECRET}"),
        ("credentials.json", f'{{\n "client_secret": "{SECRET}"\n}}'),
    ],
)
def test_secret_values_are_learnt_from_files_as_people_save_them(project, guarded, name, content, encoding):
    lay_out(project, {name: content.encode(encoding)})
    assert guarded().redactor.redact(f"<{SECRET}>").startswith("<[redacted:")


def test_ordinary_values_are_not_redacted(project, guarded, monkeypatch):
    monkeypatch.setenv("MAX_TOKENS", "10000000")
    lay_out(project, {".env": "DB_PASSWORD=postgres\nKEY_FILE=keys/app-1.json\nHOST=db.example.invalid\nUSE_AUTH=true"})
    redactor, text = guarded().redactor, "import postgres; keys/app-1.json db.example.invalid 10000000 USE_AUTH=true"
    assert redactor.redact(text) == text
    assert redactor.redact("DB_PASSWORD=postgres") == "DB_PASSWORD=[redacted:DB_PASSWORD]"


async def test_no_result_or_event_carries_a_secret_and_the_file_keeps_it(project, guarded, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", SECRET)
    lay_out(project, {"config.py": f'token = "{SECRET}"\nport = 1\n', "a/b/c/d/e/tls.key": KEY})
    agent = guarded()
    await agent.bash("cat config.py a/b/c/d/e/tls.key")
    await agent.use("grep", pattern="token")
    await agent.use("edit_file", path="config.py", old_string="port = 1", new_string="port = 2")
    assert {"tool_output", "file_changed"} <= {event.type for event in agent.events if "[redacted:" in repr(event)}
    assert SECRET not in repr(agent.events)
    assert KEY_LINE not in repr(agent.events)
    assert (project / "config.py").read_text() == f'token = "{SECRET}"\nport = 2\n'


async def test_a_secret_that_a_command_has_just_made_is_redacted(guarded):
    assert await guarded().bash("echo APP_SECRET=made-up-$((6 * 7))42 | tee .env") == "APP_SECRET=[redacted:APP_SECRET]"


async def test_a_placeholder_is_never_written_into_a_file(project, guarded):
    lay_out(project, {".env": f"API_KEY={SECRET}\n"})
    before, agent = picture(project), guarded(allow=["read_file"])
    await agent.use("read_file", path=".env")
    line = "API_KEY=[redacted:API_KEY]\n"
    for result in [
        await agent.use("write_file", path=".env", content=line + "B=1\n"),
        await agent.use("write_file", path="copy", content=line),
        await agent.use("edit_file", path=".env", old_string="API_KEY", new_string=line),
        await agent.bash(f"cat > .env <<E\n{line}E"),
    ]:
        assert "only stands in for a secret" in result
    assert picture(project) == before


async def test_a_file_that_really_holds_a_placeholder_can_be_edited(project, guarded):
    lay_out(project, {"doc": "See [redacted:NAME]."})
    await guarded().use("edit_file", path="doc", old_string="See [redacted:NAME]", new_string="Like [redacted:NAME]")
    assert (project / "doc").read_text() == "Like [redacted:NAME]."


async def test_a_stream_is_redacted_wherever_it_is_cut(guarded, monkeypatch):
    monkeypatch.setenv("A_TOKEN", SECRET)
    monkeypatch.setenv("B_TOKEN", SECRET + "-longer-1")
    rng, agent = random.Random(0), guarded()

    @tool(effect="read")
    def trickle(text: str) -> str:
        call = current_call()
        while text:
            cut = rng.randint(1, 9)
            call.emit(ToolOutput(call.id, text[:cut]))
            text = text[cut:]
        return ""

    agent.turn.tools.add(trickle)
    for _ in range(60):
        agent.events.clear()
        text = "".join(rng.choices([SECRET, SECRET + "-longer-1", SECRET[:9], "m", " ", "\n"], k=6))
        await agent.use("trickle", text=text)
        assert "".join(e.text for e in agent.events if isinstance(e, ToolOutput)) == agent.redactor.redact(text)


def test_whole_events_and_json_text_can_be_redacted_for_a_log(guarded, monkeypatch):
    monkeypatch.setenv("A_PASSWORD", 'quo"ted\\päss-1')
    redactor = guarded().redactor

    def event(text):
        return MessageAdded(AssistantMessage(text, (ToolCall("1", "bash", {"command": [text]}),)))

    assert redactor.redacted(event('quo"ted\\päss-1')) == event("[redacted:A_PASSWORD]")
    assert redactor.redact(json.dumps('quo"ted\\päss-1')) == '"[redacted:A_PASSWORD]"'


async def test_a_refusal_that_quotes_a_file_is_redacted_too(project, guarded):
    lay_out(project, {".env": f"TOKEN={SECRET}\n", "config.py": f'KEY = "{SECRET}"\nx = 1\n'})
    tools = guarded(mode="ask", answers=[])
    result = await tools.use("edit_file", path="config.py", old_string='KEY = "made-up"\nx = 1', new_string="y")
    assert 'KEY = "[redacted:TOKEN]"' in result


@pytest.mark.parametrize(
    ("name", "line", "secret"),
    [
        (".env", "DB_PWD={}", "hunter2"),
        (".env", "ADMIN = '{}'", "swordfish"),
        (".env", "PIN={}", "4711"),
        (".env", "PASSWORD_DB={}", "hunter2"),
        (".env", 'MYSQL_PASSWORD_ROOT="{}"', "quiet old word"),
        (".env", "API_KEY_SERVER={}", "sesame"),
        (".env", "PUBLICATIONS_API_KEY={}", "Zq81xM4pLw02Rt7vB9ka"),
        (".env", "ADMIN_PASSWORD='{}'", "$wordFish"),
        (".env", "# OLD_KEY={}", "made-up-old"),
        (".env", '#export THING="{}" # retired', "quiet word"),
        (".env", "# password: {}", "sesame"),
        (".env", "# ask Kim before using {}", "Zq81xM4pLw02Rt7vB9ka"),
        (".env", "PORT=80 # was TOKEN={}", "sesame"),
        (".env", "# the password is {}", "swordfish"),
        (".env", "# Note: the old password for staging was {}, see the wiki", "correct horse"),
        (".env", "# admin password {}", "swordfish"),
        (".env", "# login: admin / {}", "swordfish"),
        (".env", "# try {} on the staging box", "hunter2"),
        (".env", "# or {}", "p@ssword"),
        (".env", "PORT=80 # its PIN is {}", "4711"),
        (".env", "DB_PASSWORD={}", "/open/sesame"),
        (".env", "API_TOKEN={}", "./a.b/c"),
        (".env", "SEED={}", "/xK9fP2/qL8mZ4w"),
        (".env", "DB_PASSWORD={}", "correct horse battery"),
        (".env", 'DB_PASSWORD="a\\"{}"', "b#c"),
        (".env", 'DB_PASSWORD="{}', "never closed"),
        (".env", "DB_PASSWORD={}", "$uperS3cret"),
        (".env", 'NOTE="first line\n{}"', "the second line"),
        (".env", "DB=Server=x;Password={};", "abc"),
        (".env", "DB=user:{}@tcp(localhost)/app", "abc"),
        (".env", "ALERTS=https://hooks.example.invalid/services/{}", "T024BE7LD/B1x9/made0up0path"),
        (".env", "SLACK_WEBHOOK_URL=https://example.invalid/{}", "plainword"),
        (".env", "API_URL=https://example.invalid/v1?sig={}", "abc"),
        (".env", "REDIS_URL=redis://:{}@localhost", "abc"),
        (".env", "REPO_URL=https://{}@example.invalid/a", "abc"),
        (".env", "KEY=${{OTHER:-{}}}", "fallback"),
        (".env", "SESSION_SEED: {}", "yamlish"),
        (".netrc", "machine a.invalid login me password {}", "abc"),
        (".pgpass", "localhost:5432:app:me:{}", "abc"),
        (".pypirc", "[pypi]\npassword: {}", "abc"),
        ("credentials.json", '{{"web": {{"clientSecret" : "{}"}}}}', "abc"),
        ("credentials.json", '{{"secret": "{}",\n broken', "made-up-secret"),
    ],
)
def test_in_a_secret_file_a_value_is_hidden_whatever_it_is_called(project, guarded, name, line, secret):
    text = line.format(secret) + "\n"
    lay_out(project, {name: text})
    assert secret not in guarded().redactor.redact(text)


def test_what_is_plainly_harmless_stays_readable(project, guarded):
    text = """# Settings: see https://example.invalid/docs
# Secret key for signing sessions, made with sha256 (OAuth2 needs it too)
SSH_KEY=~/.ssh/id_deploy
DATA=/srv/MyApp/v2
DEBUG=true
PORT=8080
NODE_ENV=production
APP_NAME="Corner Shop"
AWS_REGION=eu-west-1
MODEL=gpt-4o-mini
AUTH_TYPE=basic
MAX_TOKENS=10000000
TOKEN_TTL=15m
API_URL=https://api.example.invalid/v1?format=json
DATABASE=sqlite:///data/app.db
ALLOWED_HOSTS=localhost,127.0.0.1
GOOGLE_APPLICATION_CREDENTIALS=./keys/service.json
SECRET_KEY=${FROM_VAULT}
EMPTY_TOKEN=
"""
    lay_out(project, {".env": text + "DATABASE_URL=postgres://app:postgres@db/app?sslmode=require\nTEAM=billing\n"})
    redact = guarded().redactor.redact
    assert redact(text + "import postgres, billing") == text + "import postgres, billing"
    assert redact("postgres://app:postgres@db/app") == "postgres://app:[redacted:DATABASE_URL]@db/app"


def test_a_part_of_a_connection_string_is_hidden_when_printed_alone(project, guarded):
    lay_out(project, {".env": f"DB=Server=x;Pwd={SECRET};Encrypt=yes\n"})
    assert guarded().redactor.redact(f"login failed with {SECRET}") == "login failed with [redacted:DB]"


def test_any_value_is_hidden_however_its_line_is_written(project, guarded):
    chance, lines, values = random.Random(0), [], []
    for number in range(300):
        values.append(f"q{number}z" + "".join(chance.choices("aB3 !$%&*+/:;=?@é", k=chance.randint(0, 20))) + "X")
        quote, sign = chance.choice(["", "'", '"']), chance.choice(["=", " = "])
        start, name = chance.choice(["", "export ", "# ", "  "]), chance.choice(["A", "SECRET", "my.thing"])
        lines.append(f"{start}{name}{sign}{quote}{values[-1]}{quote}" + chance.choice(["\n", "\r\n", " # note\n"]))
    lay_out(project, {".env": "".join(lines)})
    shown = guarded().redactor.redact("".join(lines))
    assert [value for value in values if value in shown] == []


def test_a_key_that_the_settings_name_is_withheld_and_redacted_whatever_it_is_called(project, monkeypatch):
    monkeypatch.setenv("WORK", "made-up-work-1")
    lay_out(project, {"note": "made-up-work-1"})
    model = ScriptedModel(call("bash", command='echo "<$WORK>"; cat note'), "Done.")
    coder = Coder(project, model, api_key="${WORK}", sandbox="off", no_check=True)
    coder.run("Go.")
    coder.close()
    assert model.messages[-1].text == "<>\n[redacted:WORK]"


def test_the_projects_own_names_and_paths_are_not_hidden_elsewhere(project, guarded):
    values = {"FLASK_APP": "corner_shop/app.py", "GREETING": "Hello World", "BASE": "/home/kim1985x/python311/shop"}
    lay_out(project, {".env": "".join(f'{name}="{value}"\n' for name, value in values.items())})
    text = " ".join(values.values())
    assert guarded().redactor.redact(text) == text
