"""Commands that are learnt from what a project says about itself."""
# Each case of a table stays on one line.
# ruff: noqa: E501

import json
import random

import pytest
from support.verdicts import GO, UNITTEST, lay_out

from assay.toolchains.commands import understand
from assay.toolchains.detection import choose_checks

TESTS = {"tests/__init__.py": "", "tests/test_a.py": UNITTEST["test_calc.py"], "app/__init__.py": ""}
SETTINGS = {"tests/settings.py": "INSTALLED_APPS = ['app']\n"}
PYTEST_STYLE = {"tests/test_a.py": "def test_a(): pass\n", "app/__init__.py": ""}
TOX_ENV = {".tox/lint/pyvenv.cfg": "", ".tox/py311/pyvenv.cfg": "", ".tox/py311/lib/python3.11/site-packages/pytest/__init__.py": ""}  # fmt: skip
TOX = "[testenv:docs]\ncommands = pytest docs\n[testenv]\nsetenv =\n  MODE = fast\n  TMP = {envtmpdir}\ncommands =\n  py3: py.test --cov app -m 'not slow' \\\n    --basetemp={envtmpdir} {posargs:tests}\n"
TOX_TOML = (
    '[tool.tox.env_run_base]\ncommands = [["pytest", "--doctest-modules", {replace = "posargs", default = ["app"]}]]\n'
)
NOX = "def tests(session):\n    session.run('coverage', 'run', '-m', 'pytest', '--ignore', 'tests/e2e', *session.posargs)\n"


def scripts(lock="package-lock.json", **named):
    return {"package.json": json.dumps({"scripts": {k.replace("_", ":"): v for k, v in named.items()}}), lock: ""}


CASES = {
    "django in tox": (TESTS | {"tox.ini": "[testenv]\ncommands =\n  coverage run -m django test --settings=tests.conf {posargs}\n  coverage xml\n"}, ["python3 -m django test --settings=tests.conf"]),
    "django by its variable": (TESTS | {"tox.ini": "[testenv]\nsetenv = DJANGO_SETTINGS_MODULE=tests.conf\ncommands = {envbindir}/django-admin test tests\n"}, ["DJANGO_SETTINGS_MODULE=tests.conf python3 -m django test tests"]),
    "django's settings alone": (TESTS | SETTINGS, ["python3 -m django test --settings=tests.settings"]),
    "a runner in CI": (TESTS | {"runtests.py": "", ".github/workflows/a.yml": "steps:\n  - run: python -Wa runtests.py --fast\n"}, ["python3 runtests.py --fast"]),
    "a runner that needs CI's variables": (TESTS | {"runtests.py": "", ".github/workflows/a.yml": "  - run: python runtests.py ${{ matrix.db }}\n"}, ["python3 -m unittest"]),
    "pytest in tox": (PYTEST_STYLE | {"tox.ini": TOX}, ["MODE=fast python3 -m pytest -m 'not slow' tests"]),
    "pytest in tox's TOML": (PYTEST_STYLE | {"pyproject.toml": TOX_TOML}, ["python3 -m pytest --doctest-modules app"]),
    "pytest in nox": (PYTEST_STYLE | {"noxfile.py": NOX}, ["python3 -m pytest --ignore tests/e2e"]),
    "only the docs in tox": (PYTEST_STYLE | {"tox.ini": "[testenv:docs]\ncommands = pytest app --doctest-modules\n"}, ["python3 -m pytest"]),
    "a suite in two parts": (PYTEST_STYLE | {"tox.ini": "[testenv]\ncommands =\n  pytest app\n  pytest tests\n"}, ["python3 -m pytest"]),
    "one job of CI": (PYTEST_STYLE | {".github/workflows/a.yml": "  - run: pytest tests/test_a.py -k first\n"}, ["python3 -m pytest"]),
    "pytest only in tox's environment": (PYTEST_STYLE | TOX_ENV | {".venv/pyvenv.cfg": ""}, [".tox/py311/bin/python -m pytest"]),
    "a linter's own targets": ({"app/a.py": "", "b.py": "", "mypy.ini": "", "tox.ini": "[testenv:types]\ncommands = mypy --strict app\n"}, ["python3 -m mypy app"]),
    "a script that watches": (scripts(test="jest --watchAll", test_ci="jest"), ["npm run test:ci"]),
    "a linter that only checks": (scripts(lint="eslint --fix .", lint_check="eslint ."), ["npm run lint:check"]),
    "an audit after the tests": (scripts(test="tape", posttest="npx npm audit"), ["npm test --ignore-scripts"]),
    "tsc behind another script": (scripts(test="npm run types && jest", types="tsc") | {"tsconfig.json": "", "node_modules/.bin/tsc": ""}, ["npm test"]),
    "bun's scripts": (scripts("bun.lock", test="bun test"), ["bun run test"]),
    "bun by itself": (scripts("bun.lock") | {"tsconfig.json": "{}"}, ["bun test"]),
    "modules that go passes over": ({f"{folder}/go.mod": GO["go.mod"] for folder in ("_examples/a", "_tools")}, []),
}  # fmt: skip


@pytest.fixture(autouse=True)
def nothing_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("VIRTUAL_ENV")
    monkeypatch.delenv("CONDA_PREFIX", raising=False)


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_the_command_is_learnt(project, files, expected):
    assert [check.command for check in choose_checks(lay_out(project, files), (), {})] == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_tox_is_read_as_people_save_it(project, encoding):
    (lay_out(project, PYTEST_STYLE) / "tox.ini").write_text(TOX, encoding, newline="\r\n")
    assert [check.command for check in choose_checks(project, (), {})] == CASES["pytest in tox"][1]


def test_damaged_statements_still_give_a_check(project):
    rng = random.Random(4)
    for _ in range(100):
        files = {"tox.ini": TOX, "pyproject.toml": TOX_TOML, "noxfile.py": NOX}
        for name, text in files.items():
            cut = rng.randrange(len(text))
            files[name] = text[:cut] + rng.choice(["", "'", "{", "[", "\n", "$(x)"]) + text[cut + rng.randrange(9) :]
        (check,) = choose_checks(lay_out(project, PYTEST_STYLE | files), (), {})
        assert understand(check.command, project).runner.counts


@pytest.mark.parametrize(
    ("files", "command", "targets", "expected"),
    [
        (scripts(test="jest"), "pnpm test", (), "pnpm run test --json --outputFile=r"),
        (scripts(test="eslint . && NODE_ENV=test jest"), "yarn test", ["a.test.js > adds"], "yarn test a.test.js --json --outputFile=r"),
        (scripts(test="nyc mocha"), "npm test", ["sum (a) adds"], r"npm test -- '--grep=sum \(a\) adds'"),
        ({}, "node --test", ["adds", "zero"], "node --test '--test-name-pattern=adds|zero'"),
        ({}, "bun test", ["a.test.ts > adds"], "bun test a.test.ts"),
        ({}, "cargo test", ["tests/a.rs", "tests/b.rs"], "cargo test --message-format=json --no-fail-fast --test a --test b"),
        ({}, "cargo test", ["tests/a.rs", "src/lib.rs"], "cargo test --message-format=json --no-fail-fast"),
        ({}, "cargo test", ["sum::adds", "tests/a.rs"], "cargo test --message-format=json --no-fail-fast"),
        ({}, "go test ./...", ["shop/cart TestAdd", "tax/tax_test.go"], "go test -json -count=1 ./..."),
        ({}, "python manage.py test shop --settings conf", ["shop.tests.A.test_a"], "python manage.py test -v2 --settings conf shop.tests.A.test_a"),
    ],
)  # fmt: skip
def test_runners_are_asked_for_a_report_and_for_some_tests(project, files, command, targets, expected):
    assert understand(command, lay_out(project, files)).command("r", targets) == expected


def test_a_script_with_two_runners_is_left_as_it_is(project):
    assert not understand("npm test", lay_out(project, scripts(test="mocha && jest"))).program
