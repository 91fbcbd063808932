import subprocess

from assay.workspace import git_status
from assay.workspace.snapshots.git import Repository


def test_the_branch_is_read_before_the_first_commit_beside_an_upstream_and_when_detached(project):
    def after(commands):
        subprocess.run(commands, shell=True, cwd=project, check=True, capture_output=True)
        return git_status.status(Repository.around(str(project), str(project)))

    assert after("git init -b feat/a.b && touch new") == ("feat/a.b", ["new"])
    after("git add new && git -c user.name=a -c user.email=a@example.invalid commit -m first")
    assert after("git checkout --track -b other feat/a.b") == ("other", [])
    assert after("git checkout --detach") == ("", [])
