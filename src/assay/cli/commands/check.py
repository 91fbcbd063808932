"""`assay check`: the verdict on the project as it stands, or on its change since a git revision, with no model."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO, cast

from assay.checks.change import Base, Change, with_new_projects
from assay.checks.run.runner import CheckRunner
from assay.checks.verdict.judge import Rules, judge
from assay.checks.verdict.judgement import NO_CHECK, Judgement
from assay.cli.commands.run import run_until_signalled
from assay.cli.progress import Progress
from assay.cli.pull_requests import WithoutCommands, annotations, markdown
from assay.coder.hooks.checking import rules_for
from assay.coder.receipt import judgement_receipt
from assay.coder.report import is_acceptable
from assay.coder.starting_point import starting_point
from assay.coder.wiring import open_workspace, untrusted_warning
from assay.core.events import Emit
from assay.errors import UsageError
from assay.policy.redaction import Redactor
from assay.project.settings import Settings, load_settings
from assay.toolchains.detection import choose_checks
from assay.workspace.merge_base import commit_to_compare
from assay.workspace.snapshots.git import HOOK_VARIABLES
from assay.workspace.workspace import Workspace

_NEED_A_CHANGE = {"require": "--require", "mutants": "--mutants"}


def main(args: Namespace, settings: Settings) -> int:
    if args.json and args.markdown:
        raise UsageError("--json and --markdown both write to stdout. Give one of them.")
    if args.base is not None and args.flags.get("no_check"):
        raise UsageError("--no-check would leave `assay check --base` nothing to do. Leave it out.")
    if args.base is None and (given := [flag for name, flag in _NEED_A_CHANGE.items() if args.flags.get(name)]):
        raise UsageError(f"{given[0]} is about a change, so say what to compare with, as in: --base HEAD")
    for name in HOOK_VARIABLES:  # A test that runs git would use them.
        os.environ.pop(name, None)
    commit = None if args.base is None else commit_to_compare(args.root, args.base)
    progress = Progress(_for_text(sys.stderr))
    if commit and (root := _folder_of_checks(args.root, settings)) != args.root:
        progress.line(f"The checks are those of {root}, so the change to all of that folder is judged.")
        args.root, settings = root, load_settings(root, **args.flags)
    if settings.untrusted:
        progress.line(untrusted_warning(settings), "yellow")
    workspace = open_workspace(args.root, settings)
    redactor = Redactor(workspace)
    try:
        emit: Emit = lambda event: progress(redactor.redacted(event))  # noqa: E731
        work = _since(workspace, commit, args.flags, emit) if commit else _as_it_stands(workspace, settings, emit)
        judgement, passed = run_until_signalled(work)
        sandbox = workspace.shell.backend.name
    finally:
        progress.clear()
        workspace.close()
    _show(redactor.redacted(judgement), args, {"sandbox": sandbox} | ({"base": commit} if commit else {}), progress)
    return int(not passed)


def _folder_of_checks(root: Path, settings: Settings) -> Path:
    """In a subfolder the tests may lie outside it, and a change to them has to be seen."""
    around = [check.folder for check in choose_checks(root, settings.check, settings.checks) if check.is_outside]
    return (root / max(around, key=len, default="")).resolve()


async def _as_it_stands(workspace: Workspace, settings: Settings, emit: Emit) -> tuple[Judgement, bool]:
    checks = choose_checks(workspace.root, settings.check, settings.checks)
    if not checks:
        raise UsageError(NO_CHECK)
    runner = CheckRunner(workspace, settings.check_timeout)
    tree = await runner.tree()
    judgement = await judge(Base(tree, runner.cache.now()), tree, checks, runner, Rules(required=True), emit)
    return judgement, judgement.verdict == "verified"


async def _since(workspace: Workspace, commit: str, flags: Mapping[str, Any], emit: Emit) -> tuple[Judgement, bool]:
    """As a turn that made the same change, except that every check runs on a copy."""
    base = workspace.snapshots.of_revision(commit)
    settings, checks = starting_point(workspace, base, workspace.snapshots.latest()[0], flags)
    runner = CheckRunner(workspace, settings.check_timeout)
    final = await runner.tree()
    change = Change(Base(base, runner.cache.now()), final, checks, runner, emit)
    if not settings.check:
        change = with_new_projects(change, settings.checks)
    checks = [replace(check, on_copy=True) for check in change.checks]
    judgement = await judge(change.base, final, checks, runner, rules_for(settings), emit)
    return judgement, is_acceptable(judgement, settings.allow_old_failures)


def _show(judgement: Judgement, args: Namespace, facts: Mapping[str, Any], progress: Progress) -> None:
    out = Progress(_for_text(sys.stdout))
    if args.json:
        print(json.dumps(judgement.to_json() | dict(facts)).replace("##[", "#\\u0023["))
    elif args.markdown:
        print(markdown(judgement), file=_for_text(sys.stdout))
        progress.receipt(judgement_receipt(judgement))
    else:
        for result in judgement.checks:
            if not result.ok:
                out.line(result.digest)
        out.receipt(judgement_receipt(judgement))
    if _in_github_actions():
        folder = os.path.relpath(args.root, os.path.realpath(os.environ.get("GITHUB_WORKSPACE") or args.root))
        for line in annotations(judgement, folder):
            print(line, file=sys.stderr if args.json or args.markdown else sys.stdout)


def _for_text(stream: TextIO) -> TextIO:
    return cast(TextIO, WithoutCommands(stream)) if _in_github_actions() else stream


def _in_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"
