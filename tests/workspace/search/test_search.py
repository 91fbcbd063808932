import json
import os
import re

import pytest
from support.file_tools import FileTools

from assay.core.model import Profile
from assay.workspace.search import listing, patterns

pytestmark = pytest.mark.usefixtures("either_backend")


def found_by_each(tools, path=""):
    """The files that every tool reports, where each file holds an x."""

    def paths(text):
        return [line.removesuffix(":1:x") for line in text.splitlines() if line[0] != "[" and line[-1] != "/"]

    listed = paths(tools("list_files", path=path))
    assert paths(tools("glob", pattern="*", path=path)) == listed == tools.files.list(path)
    assert paths(tools("grep", pattern="^x$", path=path)) == [name for name in listed if "ignore" not in name]
    assert f"({len(listed)} file" in tools("tree", path=path).splitlines()[0]
    return listed


def test_dot_folders_are_in_and_git_and_dependencies_are_out(tools):
    names = [".github/workflows/ci.yml", ".git/a.yml", "web/node_modules/p/a.yml", ".venv/a.yml", "sub/.git", "b.txt"]
    tools.put(dict.fromkeys(names, "x"))
    assert tools("glob", pattern="**/*.yml") == ".github/workflows/ci.yml"
    assert found_by_each(tools) == [".github/workflows/ci.yml", "b.txt"]
    assert "Left out: .venv/ (ignored), web/node_modules/ (ignored)" in tools("list_files")
    assert found_by_each(tools, "web/node_modules") == ["web/node_modules/p/a.yml"]


def test_a_word_boundary_that_json_made_a_backspace_is_still_a_word_boundary(tools):
    tools.put({"a.py": "rate = 1\nprorate = 2\n"})
    assert tools("grep", pattern="\brate") == "a.py:1:rate = 1"


@pytest.mark.parametrize("rule", ["gen/", "/gen", "gen/*", "gen/**"])
def test_an_empty_result_says_what_was_ignored_and_naming_it_searches_it(tools, rule):
    tools.put({".gitignore": rule, "gen/a.c": "needle"})
    assert re.match(r"No matches\. Ignored paths were skipped: gen/", tools("grep", pattern="needle"))
    assert re.match(r"No files match\. Ignored paths were skipped: gen/", tools("glob", pattern="*.c"))
    assert tools("grep", pattern="needle", path="gen/") == "gen/a.c:1:needle"
    assert tools("glob", pattern="gen/*.c") == "gen/a.c"


def test_ignore_files_nest_and_negate(tools):
    tools.put(
        {".gitignore": "*.log\n/top\nsub/skip\n", "sub/.gitignore": "!keep.log\n/own\n", ".git/info/exclude": "mine"}
    )
    tools.put(dict.fromkeys(["a.log", "top", "mine", "own", "sub/top", "sub/skip", "sub/own", "sub/keep.log"], "x"))
    tools.put({"sub/b.log": "x", "sub/.git/HEAD": ""})
    assert found_by_each(tools) == [".gitignore", "own", "sub/.gitignore", "sub/keep.log", "sub/top"]
    assert found_by_each(tools, "sub") == ["sub/.gitignore", "sub/keep.log", "sub/top"]


@pytest.mark.parametrize("folder", ["", "sub/"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_an_ignore_file_saved_on_windows_works(tools, encoding, folder):
    tools.put({f"{folder}.gitignore": "a\r\n# café\r\nb\r\n".encode(encoding)})
    tools.put({folder + name: "x" for name in "abc"})
    assert found_by_each(tools) == [f"{folder}.gitignore", f"{folder}c"]


def test_the_repository_around_the_project_counts_unless_it_ignores_the_project(tools, project):
    tools.put({"a": "x", "b": "x", "../.gitignore": "/project/a\n"})
    assert found_by_each(tools) == ["a", "b"]
    (project.parent / ".git").mkdir()
    assert found_by_each(tools) == ["b"]
    tools.put({"../.gitignore": "*\n"})
    assert found_by_each(tools) == ["a", "b"]


def test_the_users_own_ignore_file_counts(tools):
    tools.put({"a": "x", "b": "x", "../home/.gitconfig": "[core]\n\texcludesFile = ~/skip\n", "../home/skip": "a"})
    assert found_by_each(tools) == ["b"]


def test_links_and_pipes_are_named_but_never_followed(tools, project):
    tools.put({"d/a": "x", "../outside": "x"})
    (project / "d/loop").symlink_to("..")
    (project / "out").symlink_to("../outside")
    os.mkfifo(project / "pipe")
    assert found_by_each(tools) == ["d/a"]
    assert "out (symlink), pipe (special file), d/loop (symlink)" in tools("tree")


def test_depth_limits_a_list_and_empty_folders_show(tools, project):
    tools.put({"a/b/c": "", "z": ""})
    (project / "empty").mkdir()
    assert tools("list_files", depth=1) == "a/\nempty/\nz"
    assert tools("list_files", depth=2) == "a/b/\nempty/\nz"
    assert tools("list_files") == "a/b/c\nempty/\nz"


def test_a_tree_folds_crowded_folders_to_counts(tools):
    tools.put({f"data/{n:03}.csv": "" for n in range(105)} | {"src/pkg/a.py": ""})
    rows = "".join(f"    {n:03}.csv\n" for n in range(5))
    assert (
        tools("tree") == f"./ (106 files)\n  data/\n{rows}    … 100 more files (100 .csv)\n  src/\n    pkg/\n      a.py"
    )


def test_every_result_fits_a_small_window_and_says_that_there_is_more(project):
    tools = FileTools(project, Profile(window=4096))
    tools.put({f"package_{n % 30}/module_number_{n}.py": "needle\n" * 3 for n in range(600)})
    for name, arguments, remark in [
        ("list_files", {}, "not entered"),
        ("tree", {}, "package_9/ (20 files)"),
        ("glob", {"pattern": "*.py"}, "more of 600"),
        ("grep", {"pattern": "needle", "context": 1}, "More matches"),
    ]:
        text = tools(name, **arguments)
        assert remark in text and len(text) <= 2730 and "characters left out" not in text


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.c", "a.c src/b.c src/x/d.c"),
        ("./*.c", "a.c"),
        ("src/*.{c,h}", "src/b.c src/b.h"),
        ("src/**/*.c", "src/b.c src/x/d.c"),
        ("**/x/**", "src/x/d.c"),
        ("src/x/", "src/x/d.c"),
        ("[!a-b].?", "src/x/d.c"),
        ("!*.c", "app/[id].ts src/b.h"),
        ("app/[id].ts", "app/[id].ts"),
        ("**/[id].ts", "app/[id].ts"),
    ],
)
def test_glob_syntax(tools, pattern, expected):
    tools.put(dict.fromkeys(["a.c", "src/b.c", "src/b.h", "src/x/d.c", "app/[id].ts"], "x"))
    assert tools("glob", pattern=pattern).split() == expected.split()
    assert tools("grep", pattern="x", glob=pattern).replace(":1:x", "").split() == expected.split()


def test_context_lines_merge_and_groups_are_separated(tools):
    tools.put({"f": "a\nhit\nhit\nb\nc\nd\nhit\n"})
    assert tools("grep", pattern="hit", context=1) == "f-1-a\nf:2:hit\nf:3:hit\nf-4-b\n--\nf-6-d\nf:7:hit"
    assert tools.summary == "3 matches in 1 file"


def test_a_match_in_a_huge_line_gets_a_window_and_a_column(tools):
    tools.put({"f": "x" * (2**20 - 3) + "NEEDLE" + "x" * 2**20})
    text = tools("grep", pattern="NEEDLE")
    assert len(text) < 400 and "xNEEDLEx" in text and f"column {2**20 - 2}" in text


def test_one_file_cannot_crowd_out_the_others(tools):
    tools.put({"a": "hit\n" * 1000, "b": "hit\n"})
    assert tools("grep", pattern="hit").endswith(
        "a:50:hit\n[a has more matches. Name it as path to see them.]\nb:1:hit"
    )
    assert "from a:201 on" in tools("grep", pattern="hit", path="a")


@pytest.mark.parametrize(
    "pattern",
    ["-rf", "interface{}", "call(", r"(?<=-)r", r"\"q\"", "(?i)CALL", r"\p{Lu}", "[[:upper:]]", r"\<rf\>", "f{s}"],
)
def test_patterns_as_models_write_them(tools, pattern):
    line = 'call(X -rf interface{} "q" f{s}'
    tools.put({"f": f"none of it\n{line}\n"})
    assert [row for row in tools("grep", pattern=pattern).splitlines() if row[0] != "["] == [f"f:2:{line}"]


def test_a_runaway_pattern_is_stopped(tools, monkeypatch):
    monkeypatch.setattr(patterns, "MAX_MATCH_SECONDS", 0.2)
    tools.put({"f": "a" * 100 + "!", "a" * 200: ""})
    assert "was stopped" in tools("grep", pattern=r"^(a|aa)+\1$")
    assert "repeat counts" in tools("grep", pattern="((a{999}){999}){999}")
    assert tools("glob", pattern="*a" * 40 + "*b").startswith("No files")
    assert "alternatives" in tools("glob", pattern="{a,b}" * 40)


def test_a_search_that_takes_too_long_is_stopped(tools, monkeypatch):
    monkeypatch.setattr(listing, "MAX_SECONDS", -1)
    assert "smaller folder" in tools("grep", pattern="x")


def test_binary_and_secret_files_are_not_searched(tools):
    tools.put({".env": "key=1", "a.bin": b"key\0", "b.txt": "key=2"})
    tools.files.hidden = lambda path: path.name == ".env"
    assert tools("grep", pattern="key") == "b.txt:1:key=2"
    assert ".env (may hold secrets)" in tools("grep", pattern="key=1")
    assert "key=1" not in tools("grep", pattern="key", path=".env")


def test_odd_names_stay_on_one_line(tools):
    tools.put({"-rf/a b": "x", "new\nline": "x", "é[1]/.gitignore": "/no", "é[1]/no": "x"})
    assert tools("grep", pattern="x") == "-rf/a b:1:x\nnew\\nline:1:x"
    assert tools("grep", pattern="x", path="-rf") == "-rf/a b:1:x"
    assert tools("glob", pattern="*", path="é[1]") == "é[1]/.gitignore"


def test_a_ripgrep_inside_the_project_is_never_run(tools, project, monkeypatch):
    tools.put({"bin/rg": f"#!/bin/sh\n: > {project}/ran\n", "a": "needle"})
    os.chmod(project / "bin/rg", 0o755)
    monkeypatch.setenv("PATH", str(project / "bin"))
    assert tools("grep", pattern="needle") == "a:1:needle" and not (project / "ran").exists()


def test_the_eight_schemas_stay_small(tools):
    specs = [{"type": "function", "function": vars(tool.spec)} for tool in tools.turn.tools]
    assert len(specs) == 8 and len(json.dumps(specs, separators=(",", ":"))) <= 2_300
