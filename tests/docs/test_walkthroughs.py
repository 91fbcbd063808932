"""Follow each page of the manual from top to bottom, as a reader would, with a scripted model on loopback.

Each page gets a new account, and a copy of examples/shop whose tests pass.

- In a `sh` example, every command must succeed.
- In a `console` example, a command must also print what is shown below it. `...` stands for any lines, and seconds may
  differ. It may exit with 1 only if what is shown says why.
- Lines that start with the chat's prompt are typed into the chat.
- A task that an example gives to the model needs its replies in REPLIES.
- A file's text is written to the last file that the paragraph above it names, and needs an entry in TRIALS that shows
  its effect.
- An example that cannot run says why in the line below it: see `support.manual.NOT_RUN`.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.chat_server import ChatServer, failure
from support.manual import PAGES, ROOT, examples_in, name_of
from support.repositories import git
from support.service_servers import AnthropicServer, OllamaServer, ResponsesServer

from assay.testing import call


def edit(path, old, new):
    return call("edit_file", path=path, old_string=old, new_string=new)


def write(path, content):
    return call("write_file", path=path, content=content)


ROUNDING_TEST = """from shop.tax import with_tax


def test_half_a_cent_rounds_up():
    assert with_tax(50, "food") == 53
"""
QUANTITY_TEST = """import pytest

from shop.cart import Cart


def test_nothing_cannot_be_added():
    with pytest.raises(ValueError):
        Cart().add("tea", 300, quantity=0)
"""
RATES = 'RATES = {"food": 5, "books": 7, "other": 20}'
FIX_ROUNDING = [
    edit("shop/tax.py", "round(cents * rate_for(category) / 100)", "(cents * rate_for(category) + 50) // 100"),
    write("tests/test_rounding.py", ROUNDING_TEST),
    "Half a cent now rounds up.",
]
# By words of the task. The first that fits is taken.
REPLIES = {
    "/plan Fix the rounding": ["I would round half a cent up.", *FIX_ROUNDING],
    "Fix the rounding": FIX_ROUNDING,
    "Raise the tax on books": [
        edit("shop/tax.py", '"books": 7', '"books": 9'),
        edit("tests/test_shop.py", "1069", "1089"),
        "Books are now taxed at 9%, so I updated the test.",
    ],
    "Move the rates": [
        write("shop/rates.py", f"{RATES}\n"),
        edit("shop/tax.py", RATES, "from shop.rates import RATES"),
        "Moved.",
    ],
    "refuse a quantity": [
        edit(
            "shop/cart.py", "quantity=1):\n", "quantity=1):\n        if quantity < 1:\n            raise ValueError\n"
        ),
        write("tests/test_quantity.py", QUANTITY_TEST),
        "It is refused now.",
    ],
    "Tag this commit": [call("bash", command="git tag v1"), "I ran git tag."],
    "How risky": ['{"risk": "low"}'],
    "Count the nails": [call("stock", item="nails"), "Counted."],
    "Push": [call("bash", command="git push origin"), "I could not."],
    "Write two files": [write("vendor/a.py", "a = 1\n"), write("b.py", "b   =   2\n"), "Written."],
    **dict.fromkeys(["Explain", "/explain", "Where is the tax", "/audit"], ("It is in shop/tax.py.",)),
}

ASK = 'assay run "Explain the tax rates."'
# By words of the file: a command, and what must then be printed or sent to the model's server.
TRIALS = {
    "pytest tests": ("assay check", "pytest tests: 4 passed"),
    "not slow": ("assay check", "'not slow': 5 passed"),
    "git push *": ('assay run "Push." --json', '"denied": [{', "registry.example.com"),
    "max_steps": ("assay doctor", "Allowed: port(5432)"),
    "whole cents": (ASK, "Prices are whole cents"),
    "new colleague": ('assay run "/explain tax"', "Explain tax to a new colleague"),
    "name: release": (ASK, "Cut a release"),
    "def stock": ("python -c 'import depot; print(depot.stock(\"nails\"))'", "120"),
    "plugins =": ('assay run "Count the nails." --events', '"text": "120"'),
    "hooks.format": ('assay run "Write two files." && cat b.py && test ! -e vendor', "vendor/ is generated", "b = 2"),
    "mcp-server-time": ("assay mcp list", "time: 2 tools"),
    "phases.audit": ("echo '/audit the cart' | assay", "Look for unchecked input in the cart."),
    "WORK_API_KEY": (
        f"WORK_API_KEY=work-key GATEWAY_TOKEN=gateway-token {ASK}",
        "Bearer work-key",
        "gateway-token",
        ", $0.00",
    ),
    "rev: main": ("pre-commit run --all-files --verbose", "verified"),
}
# Files that the page's next command reads.
INPUTS = ("risk.json", "tasks.jsonl")
# Pages that start from a branch with a change on it.
ON_A_BRANCH = ("pull-requests",)


def runnable(page):
    """Python runs in test_manual.py, unless it is a file of the project."""
    return [
        example
        for example in examples_in(page)
        if example.runs
        and (example.language != "text" or example.code.startswith("›"))
        and (example.language != "python" or example.file == "depot.py")
    ]


# The commands of the benchmarks take prepared clones, and hours.
FOLLOWED = [page for page in PAGES if page.name != "benchmarks.md" and runnable(page)]


class Reader:
    """Someone with a shell in the shop's folder. Variables that they export last."""

    def __init__(self, home, servers):
        self.home, self.project, self.servers = home, home / "shop", servers
        self.replies, self.tasks_done = [], set()
        for server in servers:
            server.steps, server.forever = [self.next_reply], True
        anthropic, openai, ollama, self.compatible = servers
        self.environment = {k: v for k, v in os.environ.items() if k not in ("VIRTUAL_ENV", "PYTHONPATH")} | {
            "PATH": os.pathsep.join([str(home / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]),
            "ANTHROPIC_API_KEY": "key",
            "ANTHROPIC_BASE_URL": anthropic.url,
            "OPENAI_BASE_URL": openai.url,
            "OLLAMA_HOST": ollama.url,
            **{name: str(home / "bin") for name in ("UV_TOOL_BIN_DIR", "PIPX_BIN_DIR")},
            **{name: str(home / name) for name in ("UV_TOOL_DIR", "PIPX_HOME", "PIPX_MAN_DIR", "PRE_COMMIT_HOME")},
        }

    def next_reply(self, _):
        return self.replies.pop(0) if self.replies else failure(400, "REPLIES has no more for this task")

    def set_up_the_shop(self):
        shutil.copytree(ROOT / "examples/shop", self.project)
        tax = self.project / "shop/tax.py"
        tax.write_text(tax.read_text().replace("return tax", "return cents + tax"))
        (self.project / ".gitignore").write_text("__pycache__\n")
        self.run(f"uv venv -q --python {shlex.quote(sys.executable)} && uv pip install -q pytest")
        git(self.project, "init", "--initial-branch=main")
        git(self.project, "add", ".")
        git(self.project, "commit", "--message=Open the shop")

    def localised(self, text):
        """With the test's own values for those that a reader has to fill in."""
        for placeholder, value in {
            "http://localhost:8080/v1": self.compatible.url,
            "/path/to/assay": Path(sys.executable).with_name("assay"),
            "/path/to/project": self.project,
            "https://github.com/OWNER/assay": self.home / "assay",
        }.items():
            text = text.replace(placeholder, str(value))
        return text

    def run(self, command, typed="", statuses=(0,)):
        batch = (self.project / "tasks.jsonl").read_text() if "assay batch" in command else ""
        task = next((task for task in REPLIES if task in command + typed + batch), None)
        if task in self.tasks_done and REPLIES.get(task) is FIX_ROUNDING:
            git(self.project, "stash", "--include-untracked")  # The page gives it again, as another example.
        self.tasks_done.add(task)
        self.replies[:] = REPLIES.get(task, ())
        if command == "pipx ensurepath":
            command = f"HOME={shlex.quote(str(self.home))} {command}"  # It may edit the shell's profile.
        saved = self.home / "environment"
        script = f"trap 'env -0 > {shlex.quote(str(saved))}' EXIT; set -o pipefail\n{self.localised(command)}"
        done = subprocess.run(
            ["bash", "-c", script],
            cwd=ROOT if command == "pipx install ." else self.project,
            env=self.environment,
            input=typed,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(f"$ {command}\n{typed}{done.stdout}")
        assert done.returncode in statuses
        assert not self.replies, "the model was not asked as often as expected"
        self.environment = dict(entry.split("=", 1) for entry in saved.read_text().split("\0") if entry)
        return done.stdout

    def follow(self, example):
        if example.language == "sh":
            for command in example.code.splitlines():
                self.run(command)
        elif example.language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", example.code, re.M):
                fails = re.search(r"^(failed|suspect|conflict)", shown, re.M)
                assert_shows(self.run(command, statuses=[1] if fails else [0]), shown)
        elif example.language == "text":
            printed = self.run("assay", typed=example.code.replace("› ", ""))
            assert not re.search(r"^(✗|error|warning)|no command", printed, re.M | re.I)
        elif '"command"' in example.code and "assay" in example.code:
            self.start_as_a_client_would(json.loads(self.localised(example.code)))
        elif '"fail_before"' in example.code:
            report = self.run('assay run "Fix the rounding of tax." --json 2>/dev/null')
            assert json.loads(report)["evidence"].keys() == json.loads(example.code).keys()
        else:
            self.try_file(example)

    def try_file(self, example):
        path = self.project / (example.file or "assay.toml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.localised(example.code))
        if path.name in INPUTS:
            return
        [(command, *effects)] = [trial for words, trial in TRIALS.items() if words in example.code]
        self.run("assay trust")
        for server in self.servers:
            server.requests.clear()
        printed = self.run(command)
        sent = json.dumps([(server.requests, server.headers) for server in self.servers])
        assert [effect for effect in effects if effect not in printed + sent] == []

    def start_as_a_client_would(self, configuration):
        [(kind, entries)] = configuration.items()
        [entry] = entries.values()
        greeting = {"protocolVersion": 1}
        if kind == "mcpServers":
            greeting = {
                "protocolVersion": "2024-11-05",
                "capabilities": {},
                "clientInfo": {"name": "a", "version": "1"},
            }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            [entry["command"], *entry["args"]], cwd=self.home, env=self.environment, **pipes
        ) as agent:
            request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": greeting}
            print(json.dumps(request), file=agent.stdin, flush=True)
            assert json.loads(agent.stdout.readline())["result"]["protocolVersion"] == greeting["protocolVersion"]


def assert_shows(printed, shown):
    if not shown:
        return
    pattern = "".join("(?:.*\n)*?" if line == "...\n" else re.escape(line) for line in timeless(shown).splitlines(True))
    assert re.fullmatch(pattern, timeless(printed)), f"The manual shows:\n{shown}"


def timeless(text):
    return re.sub(r"\d+\.\d s\b", "N s", text)


@pytest.fixture
def reader(tmp_path):
    with ExitStack() as stack:
        kinds = (AnthropicServer, ResponsesServer, OllamaServer, ChatServer)
        reader = Reader(tmp_path.resolve(), [stack.enter_context(kind()) for kind in kinds])
        reader.set_up_the_shop()
        yield reader


@pytest.mark.install
@pytest.mark.timeout(600)
@pytest.mark.parametrize("page", FOLLOWED, ids=name_of)
def test_a_page_can_be_followed(page, reader):
    if "pipx install .\n" in page.read_text():
        reader.run("uv tool install -q pipx")
    if name_of(page) in ON_A_BRANCH:
        hooks = reader.home / "assay"
        hooks.mkdir()
        shutil.copy(ROOT / ".pre-commit-hooks.yaml", hooks)
        for words in (["init", "--initial-branch=main"], ["add", "."], ["commit", "--message=Hooks"]):
            git(hooks, *words)
        git(reader.project, "switch", "--create", "rounding")
        reader.run('assay run "Fix the rounding of tax."')
        git(reader.project, "add", ".")
    for example in runnable(page):
        reader.follow(example)


def test_few_examples_are_not_run():
    excused = [name_of(page) for page in PAGES for example in examples_in(page) if not example.runs]
    assert excused == ["README", "local-models", "pull-requests", "small-models"]
