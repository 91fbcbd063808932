"""`assay check --base`, and its reports."""

import json
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt
from support.guarded import picture
from support.verdicts import MAKE, UNITTEST, lay_out

GREEN = UNITTEST | {"calc.py": "def add(a, b):\n    return a + b\n"}


@pytest.fixture(autouse=True)
def plain_python(monkeypatch, bare_python):
    monkeypatch.setenv("VIRTUAL_ENV", str(bare_python))
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)


def git(folder, *words):
    subprocess.run(
        ["git", "-c", "user.name=A", "-c", "user.email=a@b", *words], cwd=folder, check=True, capture_output=True
    )


def commit(project, files):
    git(lay_out(project, files), "init", "--initial-branch=main")
    git(project, "add", ".")
    git(project, "commit", "-m", "Change")
    return project


def check(folder, *flags):
    return subprocess.run([sys.executable, "-m", "assay", "check", *flags], cwd=folder, capture_output=True, text=True)


def judged(folder, *flags):
    done = check(folder, "--json", *flags)
    return done.returncode, json.loads(done.stdout)


def test_a_branch_is_judged_from_where_it_left_main_and_nothing_is_touched(project):
    git(commit(project, GREEN), "branch", "work")
    commit(project, {"later.txt": "only on main\n"})
    git(project, "checkout", "work")
    commit(project, {"calc.py": UNITTEST["calc.py"]})
    lay_out(project, {"untracked.txt": "x"})
    before = picture(project)
    status, result = judged(project, "--base", "main")
    assert (status, result["verdict"], result["changed"]) == (1, "failed", ["calc.py", "untracked.txt"])
    assert [failure["id"] for failure in result["failures"]["new"]] == ["test_calc.Add.test_add"]
    assert picture(project) == before


def test_the_exit_statuses_are_those_of_a_turn(project):
    status, result = judged(commit(project, MAKE), "--base", "HEAD")
    assert (status, result["verdict"], result["checks"]) == (0, "unchanged", [])
    lay_out(project, {"notes.txt": "x"})
    assert [judged(project, "--base", "HEAD", *flags)[0] for flags in ([], ["--allow-old-failures"])] == [1, 0]


def test_a_change_cannot_pick_its_own_settings_or_checks(project):
    lay_out(commit(project, MAKE), {"assay.toml": "allow_test_changes = true\nchecks.test = 'true'\n", "verify.sh": ""})
    status, result = judged(project, "--base", "HEAD")
    assert (status, result["verdict"], result["checks"][0]["command"]) == (1, "suspect", "make test")


def test_no_git_an_unknown_ref_and_a_shallow_clone_each_get_one_line(project):
    def refusal(folder, base):
        done = check(folder, f"--base={base}")
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        return done.stderr

    assert "needs a git repository" in refusal(project, "main")
    commit(commit(project, {"a": "1"}), {"a": "2"})
    assert "no commit or branch named --all" in refusal(project, "--all")
    git(project.parent, "clone", "--depth=1", f"file://{project}", "shallow")
    assert "git fetch --unshallow" in refusal(project.parent / "shallow", "HEAD~1")


def test_what_a_test_prints_stays_text_in_markdown_and_in_annotations(project, monkeypatch):
    commit(project, {"app/" + name: text for name, text in GREEN.items()})
    hostile = "``` <img src=x> @all 100%\\n::warning::forged ##[error]forged\\n````\\n# Verified"
    lay_out(project, {"app/calc.py": f"def add(a, b):\n    raise ValueError('{hostile}')\n", "app/`a`<b>.txt": ""})
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project))
    done = check(project / "app", "--base", "HEAD", "--markdown")
    html = MarkdownIt().render(done.stdout)
    assert (html.count("<h"), "<img" in html, "<b>" in html, "&lt;img" in html) == (1, False, False, True)
    commands = [
        line for line in (done.stdout + done.stderr).splitlines() if line.strip().startswith("::") or "##[" in line
    ]
    assert len(commands) == 2
    assert commands[0].startswith("::error file=app/calc.py,line=2,endLine=2,title=Fails%3A test_calc.Add.test_add::")
    assert "100%25%0A::warning" in commands[0]


@pytest.mark.parametrize("flags", [["--base", "HEAD", "--no-check"], ["--require", "exercised"]])
def test_a_flag_that_cannot_apply_is_refused_and_not_ignored(project, flags):
    done = check(commit(project, MAKE), *flags)
    assert (done.returncode, "--no-check" in done.stderr or "--base HEAD" in done.stderr) == (2, True)


def test_from_a_subfolder_a_change_to_the_tests_outside_it_is_seen(project):
    test = GREEN["test_calc.py"].replace("from calc", "from app.calc")
    commit(project, {"setup.py": "", "app/calc.py": GREEN["calc.py"], "test_calc.py": test})
    lay_out(project, {"app/calc.py": UNITTEST["calc.py"], "test_calc.py": test.replace("3), 5", "3), -1")})
    status, result = judged(project / "app", "--base", "HEAD")
    assert (status, result["verdict"], result["suspect"]) == (1, "suspect", ["test_calc.py"])


def test_without_a_base_no_check_is_still_ignored_so_that_an_alias_works(project):
    assert judged(lay_out(project, MAKE), "--no-check")[1]["verdict"] == "failed"


def test_a_hard_coded_answer_is_annotated_on_its_line(project, monkeypatch):
    commit(project, UNITTEST)
    lay_out(project, {"calc.py": "def add(a, b):\n    if a == 2 and b == 3:\n        return 5\n    return a - b\n"})
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project))
    (error,) = [line for line in check(project, "--base", "HEAD").stdout.splitlines() if line.startswith("::error")]
    assert error.startswith("::error file=calc.py,line=2,") and "Add.test_add expects" in error
