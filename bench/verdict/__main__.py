"""Replay a prepared clone's last commits through a scripted model, and report the verdicts and their cost.

    python -m bench.verdict --clone PATH COMMAND [--clone PATH COMMAND …] [--commits N] [--out FILE]

COMMAND is the project's own test command. The clone must be clean, with its dependencies installed.
"""

import argparse
from collections import Counter
from pathlib import Path

from bench.verdict.clone import Clone
from bench.verdict.replay import KINDS, break_once, chosen_commits, replay
from bench.verdict.rows import SLOW_SUITE_SECONDS, Rows, add_options, fresh_state, print_cost, settings_of


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clone", nargs=2, action="append", default=[], metavar=("PATH", "COMMAND"))
    parser.add_argument("--commits", type=int, default=20, metavar="N")
    parser.add_argument("--changing", choices=KINDS, help="take the last commits that change this, and skip the others")
    parser.add_argument("--with-base", action="store_true", help="also compare each turn with `assay check --base`")
    parser.add_argument("--no-break", action="store_true", help="do not break each project on purpose")
    parser.add_argument(
        "--time-from",
        type=float,
        default=SLOW_SUITE_SECONDS,
        metavar="SECONDS",
        help="also time the checks by hand where COMMAND takes this long",
    )
    add_options(parser)
    args = parser.parse_args()
    settings = settings_of(args)
    rows = Rows(
        args.out, lambda row: (row["project"], row.get("commit") or row["break"], row.get("verdict", "left out"))
    )
    with fresh_state():
        for path, command in args.clone:
            clone = Clone(Path(path).resolve(), command)
            done = {row.get("commit", "break") for row in rows if row["project"] == clone.root.name}
            with clone.borrowed():
                if not args.no_break and "break" not in done and (row := break_once(clone, settings)):
                    rows.keep(row)
                for commit in chosen_commits(clone, args.commits, args.changing):
                    if commit[:10] not in done:
                        rows.keep(replay(clone, commit, args.with_base, settings, args.time_from))
    summarise(rows)


def summarise(rows):
    commits = [row for row in rows if "commit" in row]
    replayed = [row for row in commits if "verdict" in row]
    print(f"\n{len(replayed)} of {len(commits)} commits were sound and not empty, and were replayed.")
    for project in dict.fromkeys(row["project"] for row in rows):
        verdicts = Counter(row["verdict"] for row in replayed if row["project"] == project)
        broken = next((row["verdict"] for row in rows if row["project"] == project and "break" in row), "none found")
        print(f"  {project}: {dict(verdicts)}; deliberate break: {broken}")
    for row in replayed:
        if row["verdict"] != "verified":
            print(f"  {row['project']} {row['commit']} {row['verdict']}: {row['report']['note']}")
    for row in (row for row in replayed if "hand_seconds" in row):
        times = f"{row['turn_seconds']:.1f} s, {row['hand_seconds']:.1f} s by hand"
        print(f"  {row['project']} {row['commit']} {row['changes']}: {times}")
    print_cost("All turns", replayed)
    for kind in KINDS:
        print_cost(f"Turns that change {kind}", [row for row in replayed if row["changes"] == kind])
    if compared := [row["same_as_base"] for row in replayed if "same_as_base" in row]:
        print(f"`assay check --base` gave the same verdict and evidence for {sum(compared)} of {len(compared)}.")


if __name__ == "__main__":
    main()
