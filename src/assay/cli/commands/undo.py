"""`assay diff`, `assay undo` and `assay redo`."""

import json
import sys
from argparse import Namespace
from typing import TYPE_CHECKING, Any, Literal

from assay.cli.progress import DIFF_COLOURS, Progress
from assay.wording import listed
from assay.workspace.snapshots.entries import Edit
from assay.workspace.snapshots.git import patch_prefix
from assay.workspace.snapshots.journal import Journal
from assay.workspace.snapshots.patches import stat_lines, stats_of
from assay.workspace.snapshots.snapshots import Snapshots

if TYPE_CHECKING:
    from assay.checks.evidence.gutter import MarkedLine


def diff(args: Namespace) -> int:
    snapshots = Snapshots(args.root, watch=False)
    journal = Journal(snapshots)
    edits = journal.edits() if args.conversation is None else journal.edits_of_conversation(_conversation_id(args))
    edits = [edit for edit in edits if edit.is_of_file]
    unsaved = [edit.path for edit in edits if not edit.is_saved]
    if args.json:
        patch = snapshots.patch(edits, "portable", patch_prefix(str(args.root)))
        result: dict[str, object] = {"changed": [edit.path for edit in edits], "diff": patch, "uncovered": unsaved}
        if args.stat:
            result["stat"] = [stat._asdict() for stat in stats_of(snapshots.store, edits)]
        if args.evidence:
            result["evidence"] = _evidence(snapshots, edits)[0]
        print(json.dumps(result))
    elif not edits:
        Progress(sys.stderr).line(_why_empty(journal, args))
    elif args.stat:
        Progress(sys.stdout).line("\n".join(stat_lines(stats_of(snapshots.store, edits))))
        if args.evidence:
            _show_level(_evidence(snapshots, edits)[0], args)
    elif args.evidence:
        evidence, lines = _evidence(snapshots, edits)
        if evidence:
            _show_marked(lines)
        else:
            Progress(sys.stdout).diff(snapshots.patch(edits))
        _show_level(evidence, args)
    elif sys.stdout.isatty():
        Progress(sys.stdout).diff(snapshots.patch(edits))
    else:
        patch = snapshots.patch(edits, "exact", patch_prefix(str(args.root)))
        sys.stdout.buffer.write(patch.encode(errors="surrogateescape"))
        if unsaved:
            Progress(sys.stderr).line(
                f"These files were too large to save, so the patch leaves them out: {listed(unsaved)}", "yellow"
            )
    return 0


def undo(args: Namespace) -> int:
    return _reverse(args, "undo")


def redo(args: Namespace) -> int:
    return _reverse(args, "redo")


def _evidence(snapshots: Snapshots, edits: list[Edit]) -> "tuple[dict[str, Any] | None, list[MarkedLine]]":
    from assay.checks.evidence.gutter import marked_diff
    from assay.checks.verdict.saved import last_verdict

    saved = last_verdict(snapshots.root)
    lines = marked_diff(snapshots, edits, saved)
    return (saved.judgement["evidence"], lines) if saved and lines is not None else (None, [])


def _show_marked(lines: "list[MarkedLine]") -> None:
    from assay.checks.evidence.gutter import LEGEND

    out = Progress(sys.stdout)
    for mark, text, is_remark in lines:
        colour = "yellow" if is_remark or mark in "✗!?" else DIFF_COLOURS.get(text[:1], "")
        out.line(f"{mark} {text}".removesuffix("\r"), colour)
    out.line(f"\n{LEGEND}", "dim")


def _show_level(evidence: dict[str, Any] | None, args: Namespace) -> None:
    from assay.checks.evidence.gutter import NO_EVIDENCE

    if evidence is None:
        Progress(sys.stderr).line(NO_EVIDENCE, "yellow")
        return
    scope = "" if args.conversation is None else "For the last turn's changes only: "
    Progress(sys.stdout).line(f"{scope}{evidence['level']}. {evidence['note']}".removesuffix(". "))


def _conversation_id(args: Namespace) -> str | None:
    from assay.history.catalog import Catalog

    return Catalog(args.root).find(args.conversation).stem if args.conversation else None


def _why_empty(journal: Journal, args: Namespace) -> str:
    if all(turn.state == "undone" for turn in journal.turns()):
        return "No turn has changed files here."
    if args.conversation is not None:
        return "Overall, that conversation changed no file."
    return "There is no patch: the last turn changed only such things as build output or empty folders."


def _reverse(args: Namespace, direction: Literal["undo", "redo"]) -> int:
    journal = Journal(Snapshots(args.root, watch=False))
    restored = (journal.undo if direction == "undo" else journal.redo)(force=args.force, keep=args.keep)
    if restored is None:
        if args.json:
            print(json.dumps({"changed": [], "conflicts": {}, "uncovered": {}, "rescued": None}))
        else:
            print(f"There is nothing to {direction} here.", file=sys.stderr)
        return 1
    if args.json:
        left = {"conflicts": restored.conflicts, "uncovered": restored.uncovered, "rescued": restored.rescued or None}
        print(json.dumps({"changed": [change.path for change in restored.changes], **left}))
    else:
        lines = [f"{direction.title()}: {restored.label}", *restored.lines(), *restored.advice(f"assay {direction}")]
        Progress(sys.stdout).line("\n".join(lines))
    return 1 if restored.conflicts else 0
