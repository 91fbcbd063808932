"""`assay accept`: accept the test changes of the last turn, without running anything again."""

import json
import sys
from argparse import Namespace

from assay.checks.tampering.pending import forget_pending
from assay.checks.verdict.saved import last_verdict, save_verdict
from assay.cli.progress import Progress
from assay.errors import UsageError
from assay.wording import listed
from assay.workspace.snapshots.snapshots import Snapshots


def main(args: Namespace) -> int:
    saved, snapshots = last_verdict(args.root), Snapshots(args.root, watch=False)
    if saved is None or not saved.if_accepted:
        raise UsageError("The last turn here left no test change to accept. See what it changed with: assay diff")
    if snapshots.take() != saved.tree:
        raise UsageError(
            "Files have changed since that verdict, so it no longer holds. Run the checks again with: assay check"
        )
    forget_pending(snapshots, saved.session)
    note = f"The evidence is still not {saved.short_of}, as --require asked." if saved.short_of else ""
    judgement = saved.judgement | {"verdict": saved.if_accepted, "suspect": [], "note": note}
    save_verdict(args.root, saved._replace(if_accepted="", judgement=judgement))
    if args.json:
        print(json.dumps(judgement))
    else:
        files = listed(saved.judgement["suspect"])
        Progress(sys.stdout).line(f"{saved.if_accepted}: accepted the changes to {files}\n{note}".rstrip())
    return int(saved.if_accepted in ("failed", "suspect") or bool(saved.short_of))
