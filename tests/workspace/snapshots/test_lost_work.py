"""What snapshots cover, what they report, and that undo destroys nothing that exists nowhere else."""

import os
from pathlib import Path

import pytest
from support.guarded import lay_out, picture
from support.repositories import commit_all, git

from assay.workspace.snapshots import coverage, left_out, restore, steps
from assay.workspace.snapshots.journal import Journal
from assay.workspace.snapshots.scan import Limits
from assay.workspace.snapshots.snapshots import Snapshots


@pytest.mark.parametrize(
    "command",
    [
        "mv out/results.csv .",
        "cp out/results.csv . && rm -r out",
        "tar czf all.tgz out && rm -r out",
        "echo other > out/results.csv",
        "mv notes.txt run.log out/",
        "mv out kept",
        "rm run.log data/*.csv",
    ],
)
async def test_work_in_ignored_folders_comes_back(project, guarded, command):
    files = {".gitignore": "out/\ndata/\n*.log\n", "out/results.csv": "1,2", "notes.txt": "n", "run.log": "hours"}
    lay_out(project, files | {f"data/{n}.csv": str(n) for n in range(2_500 if "data" in command else 2)})
    before, agent = picture(project), guarded()
    await agent.shell_turn(command)
    after = picture(project)
    assert not agent.journal.undo().conflicts
    assert picture(project) == before
    agent.journal.redo()
    assert picture(project) == after


async def test_restored_build_output_is_not_in_the_diff_and_does_not_look_fresh(project, guarded):
    lay_out(project, {".gitignore": "dist/\n", "dist/app.js": "stale", "app.js": "old"})
    os.utime(project / "dist/app.js", (5, 5))
    agent = guarded()
    await agent.shell_turn("echo new > app.js; cp app.js dist/")
    assert agent.journal.changes() == [("app.js", "modified")]
    agent.journal.undo()
    assert ((project / "dist/app.js").read_text(), (project / "dist/app.js").stat().st_mtime) == ("stale", 5)


async def test_building_or_logging_is_neither_a_turn_nor_a_conflict(project, guarded):
    lay_out(project, {".gitignore": "dist/\n*.log\n", "test.log": "1\n"})
    agent = guarded()
    await agent.shell_turn("touch a; echo 2 >> test.log")
    await agent.shell_turn("mkdir dist; touch dist/app.js; echo 3 >> test.log")
    restored = agent.journal.undo()
    assert (restored.changes, restored.conflicts) == ([("a", "deleted")], {})


@pytest.mark.parametrize("marker", ["CMakeCache.txt", "pyvenv.cfg", "CACHEDIR.TAG", "conda-meta/history"])
@pytest.mark.parametrize("source", ["main.c", "src/main.c"])
async def test_a_marker_does_not_hide_the_source_beside_it(project, guarded, marker, source):
    lay_out(project / "native", {marker: "", source: "int main;", "lib/python3.12/site-packages/a.py": ""})
    before, agent = picture(project), guarded()
    await agent.shell_turn(f"rm native/{source}")
    assert agent.journal.changes() == [(f"native/{source}", "deleted")]
    assert "native" not in agent.journal.undo().skipped
    assert picture(project) == before
    assert not any("site-packages" in path for path in agent.snapshots.files(agent.snapshots.take()))


@pytest.mark.parametrize(
    "path", ["shop/build/tax.py", "node_modules/a/index.js", "env/lib/x.py", "run.log", "a.o", "data/1", "big"]
)
@pytest.mark.parametrize("start", ["", "inner/"])
def test_a_tracked_file_is_always_source(project, monkeypatch, path, start):
    monkeypatch.setattr(coverage, "MAX_IGNORED_FOLDER_ENTRIES", 3)
    root = project / start
    lay_out(project, {".gitignore": "build\nnode_modules\n*.log\n*.o\ndata\nenv\n"})
    lay_out(root, {path: "1" * 200, "env/pyvenv.cfg": "", **{f"data/x{n}": "" for n in range(5)}})
    git(project, "init")
    snapshots = Snapshots(root, Limits(file=100))
    if path != "big":
        assert path not in snapshots.files(snapshots.take())
    git(root, "add", "-f", path)
    before = snapshots.take()
    lay_out(root, {path: "2" * 200, "node_modules/a/other.js": "", "shop/build/lib/made.py": "", "data/x9": ""})
    assert snapshots.changes(before, snapshots.take()) == [(path, "modified")]
    assert snapshots.read(before, path) == b"1" * 200


def test_new_source_beside_tracked_source_counts_and_so_does_a_nested_repositorys(project):
    lay_out(project, {".gitignore": "build\n", "build/tax.py": "", "sub/build/a.c": "", "dist/.gitkeep": ""})
    commit_all(project / "sub")
    git(project, "init")
    git(project, "add", "-f", "build")
    lay_out(project, {"build/new.py": "", "build/report.html": ""})
    snapshots = Snapshots(project)
    assert [p for p in snapshots.files(snapshots.take()) if "build" in p] == [
        "build/new.py",
        "build/tax.py",
        "sub/build/a.c",
    ]


@pytest.mark.parametrize("command", ["rm data/*.csv", "echo 1 >> data/deep/er/x", "rm -r data", "touch data/new"])
@pytest.mark.parametrize("folder", ["data", "out", "node_modules"])
async def test_any_change_to_a_left_out_folder_is_reported(project, guarded, monkeypatch, command, folder):
    monkeypatch.setattr(coverage, "MAX_IGNORED_FOLDER_ENTRIES", 5)
    monkeypatch.setattr(coverage, "MAX_OUTPUT_FOLDER_ENTRIES", 5)
    monkeypatch.setattr(steps, "GLANCE_ENTRIES", 2)
    lay_out(
        project, {".gitignore": "data\nout\n", f"{folder}/deep/er/x": "", **{f"{folder}/{n}.csv": "" for n in range(6)}}
    )
    agent = guarded()
    await agent.shell_turn(f"ls -R; mkdir {folder}/deep/__pycache__")
    assert (agent.notices, agent.journal.undo()) == ("", None)
    await agent.shell_turn(command.replace("data", folder))
    assert agent.notices == f"Undo does not cover the change to {folder}."
    assert folder in agent.journal.undo().uncovered


@pytest.mark.parametrize(
    "commands",
    [
        ["mv node_modules/mine.txt only"],
        ["mv ../outside.txt only"],
        ["mv ../outside.txt first", "mv first only"],
        ["head -c 40 big > only; rm big"],
        ["cat data/* > only; rm data/*"],
    ],
)
@pytest.mark.parametrize("force", [False, True])
async def test_what_may_be_the_only_copy_stays(project, guarded, monkeypatch, commands, force):
    monkeypatch.setattr(coverage, "MAX_IGNORED_FOLDER_ENTRIES", 2)
    files = {".gitignore": "data", "node_modules/mine.txt": "a", "../outside.txt": "b", "big": "c" * 99, "f": "old"}
    lay_out(project, files | {f"data/{n}": "d" for n in range(3)})
    agent = guarded(limits=Limits(file=50))
    await agent.shell_turn(*commands, "echo new > f; echo e > made")
    content = (project / "only").read_bytes()
    assert "only copy" in agent.journal.undo(force=force).uncovered["only"]
    assert (project / "only").read_bytes() == content
    assert (project / "f").read_text() == "old" and not (project / "made").exists()


async def test_a_large_output_folder_is_not_taken_for_something_that_can_be_made_again(project, guarded, monkeypatch):
    monkeypatch.setattr(coverage, "MAX_OUTPUT_FOLDER_ENTRIES", 2)
    lay_out(project, {".gitignore": "out", **{f"out/{n}": f"result {n}" for n in range(5)}})
    agent = guarded()
    await agent.shell_turn("cp out/0 copy; rm out/0")
    assert Path(agent.journal.undo().rescued, "replaced/copy").read_text() == "result 0"
    await agent.shell_turn("tar czf all.tgz out; rm -r out")
    assert "only copy" in agent.journal.undo().uncovered["all.tgz"] and (project / "all.tgz").exists()


async def test_what_a_command_builds_is_mentioned_once_and_is_no_turn(project, guarded):
    lay_out(project, {"Cargo.toml": "", "target/debug/app": ""})
    agent = guarded()
    for _ in range(2):
        await agent.shell_turn("echo built >> target/debug/app")
    assert (agent.notices, agent.journal.undo()) == ("Undo does not cover target, which snapshots leave out.", None)


async def test_unpacked_and_renamed_files_are_not_taken_for_only_copies(project, guarded):
    lay_out(project, {"sub/a": "1", "b": "2", "node_modules/x": ""})
    os.utime(project / "sub/a", (5, 5))
    agent = guarded()
    await agent.shell_turn("tar cf a.tar sub; rm -r sub")
    before = picture(project)
    await agent.shell_turn("tar xf a.tar; mv b c", "mv c d; cp -p node_modules/x y")
    assert not agent.journal.undo().uncovered
    assert picture(project) == before


async def test_what_a_forced_undo_overwrites_outlasts_the_next_turn(project, guarded):
    lay_out(project, {"sub/a": "old", "b": "old"})
    agent = guarded()
    await agent.shell_turn("echo new | tee sub/a b")
    lay_out(project, {"sub/a": "mine"})
    rescued = Path(agent.journal.undo(force=True).rescued, "replaced")
    await agent.shell_turn("touch c")
    assert {path: content for path, (_, content) in picture(rescued).items()} == {"sub": None, "sub/a": b"mine"}


@pytest.mark.parametrize(("way", "left"), [("force", "0"), ("keep", "mine")])
async def test_an_undo_that_met_a_conflict_goes_on_with_the_same_turn(project, guarded, way, left):
    lay_out(project, {"a": "0", "merged": "1\n2\n3\n4\n"})
    agent = guarded()
    await agent.shell_turn("touch earlier")
    await agent.shell_turn("echo 1 > a; printf 'one\\n2\\n3\\n4\\n' > merged")
    lay_out(project, {"a": "mine", "merged": "one\n2\n3\nfour\n"})
    first, second = agent.journal.undo(), Journal(Snapshots(project)).undo()
    assert (list(first.conflicts), second.conflicts, second.turn) == (["a"], first.conflicts, first.turn)
    last = agent.journal.undo(**{way: True})
    assert (last.turn, last.conflicts) == (first.turn, {})
    assert [(project / name).read_text() for name in ("a", "merged", "earlier")] == [left, "1\n2\n3\nfour\n", ""]
    assert agent.journal.undo().changes == [("earlier", "deleted")]


async def test_an_undo_that_could_not_write_goes_on_with_the_same_turn(project, guarded, monkeypatch):
    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    lay_out(project, {"a": "old", "now-folder": "old"})
    agent = guarded()
    await agent.shell_turn("touch earlier")
    before = picture(project)
    await agent.shell_turn("echo new > a; rm now-folder; mkdir now-folder; touch now-folder/x")
    with monkeypatch.context() as patched:
        patched.setattr(restore, "create", full)
        failed = agent.journal.undo()
    assert failed.conflicts.keys() == {"a", "now-folder"} and "run undo again" in failed.advice("undo")[0]
    assert not agent.journal.undo().conflicts
    assert picture(project) == before


def test_a_turn_can_be_opened_by_one_process_and_closed_by_another(project):
    def prompt(session):
        journal = Journal(Snapshots(project))
        journal.begin("Task", session, detached=True)
        journal.open_step(journal.mark())

    lay_out(project, {"a": "0"})
    base = Snapshots(project).take()
    prompt("one")
    lay_out(project, {"a": "1"})
    assert Journal(Snapshots(project)).diff() == ""
    stop = Journal(Snapshots(project))
    assert [stop.resume("other"), Journal(Snapshots(project)).resume("one"), stop.resume("one")] == [None, base, base]
    assert stop.end() is not None and stop.resume("one") is None
    for content in "23":  # The agent is interrupted, so these never reach a stop.
        prompt("one")
        lay_out(project, {"a": content})
    for content in "210":
        stop.undo()
        assert (project / "a").read_text() == content


@pytest.mark.parametrize("budget", [1, 1_000])
def test_new_bytecode_is_no_change_to_installed_packages_however_little_is_looked_at(project, budget):
    lay_out(project, {f"module{number}.py": "" for number in range(100)})
    since = left_out.file_time(exact=True)
    lay_out(project, {"__pycache__/module0.pyc": ""})
    assert not left_out.has_changed(str(project), since, budget)
    since = left_out.file_time(exact=True)
    (project / "module1.py").unlink()
    assert left_out.has_changed(str(project), since, budget)
