"""Replay real fixes, and wrong versions of them, and report the evidence that each gets.

    python -m bench.verdict.evidence --clone PATH COMMAND [COVERAGE] [--clone …] [--fixes N] [--out FILE]

COMMAND is the project's own test command. COVERAGE prints the ecosystem's own report, as LCOV or as a Go profile.
A fix is a commit that says it is one, and changes a little code and some tests. COMMAND must pass on it, and fail on
its parent with its tests. Assay has no part in that choice. With only --out, the rows in that file are summed up.
"""

import argparse
import re
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

from assay.source.statements import code_lines
from bench.verdict.clone import Clone
from bench.verdict.rows import Rows, add_options, fresh_state, settings_of
from bench.verdict.wrong_versions import KINDS, Fix, written_versions

LEVELS = ("demonstrated", "exercised", "partial", "untested", "unknown", "no_code")
MAX_CODE_LINES = 80
SAYS_FIX = r"fix|bug|wrong|incorrect|crash|panic|regress|prevent|avoid|handle"
ONLY_TIDIES = r"lint|typo|warning"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clone", nargs="+", action="append", default=[], metavar="PATH COMMAND [COVERAGE]")
    parser.add_argument("--fixes", type=int, default=10, metavar="N", help="the latest N of each project")
    parser.add_argument("--kinds", nargs="*", default=list(KINDS), choices=KINDS, help="wrong versions, taken in turn")
    parser.add_argument("--written", type=Path, metavar="FOLDER", help="more wrong versions: SET/COMMIT.NAME.patch")
    parser.add_argument("--choose-only", action="store_true", help="name the fixes, and replay none")
    add_options(parser)
    args = parser.parse_args()
    rows = Rows(args.out, describe)
    with fresh_state():
        for path, command, *coverage in args.clone:
            clone = Clone(Path(path).resolve(), command)
            with clone.borrowed():
                measure(clone, coverage, args, rows)
    summarise(rows)


def describe(row):
    outcome = outcome_of(row) if "verdict" in row else row.get("left_out", "chosen")
    return row["project"], row["commit"], row["kind"], outcome


def measure(clone, coverage, args, rows):
    def row_for(fix, kind):
        known = (r for r in rows if (r["commit"], r["kind"]) == (fix.commit[:10], kind))
        return next(known, None)

    def is_chosen(fix):
        if not row_for(fix, "by_hand"):
            rows.keep(tried_by_hand(fix, coverage))
        return "left_out" not in row_for(fix, "by_hand")

    settings = settings_of(args)
    for index, fix in enumerate(islice(filter(is_chosen, candidates(clone)), args.fixes)):
        if args.choose_only:
            continue
        if not row_for(fix, "right"):
            row = judged(fix, "right", clone.patch(fix.commit), settings)
            rows.keep(row | compare_lines(fix, row, row_for(fix, "by_hand")["reported"]))
        for kind, patch in [*made_version(fix, args.kinds, index), *written_versions(fix, args.written)]:
            if not row_for(fix, kind):
                rows.keep(judged(fix, kind, patch, settings))


def made_version(fix, kinds, index):
    """Each fix gets the next kind that can be made of it."""
    for kind in islice(cycle(kinds), index, index + len(kinds)):
        if patch := KINDS[kind](fix):
            return [(kind, patch)]
    return []


def candidates(clone):
    """The commits that look like a small fix with a test, latest first."""
    for entry in clone.git("log", "--no-merges", "--format=%H %s").decode(errors="replace").splitlines():
        commit, _, subject = entry.lower().partition(" ")
        if re.search(SAYS_FIX, subject) and not re.search(ONLY_TIDIES, subject):
            fix = Fix(clone, commit)
            if fix.has_tests and 0 < fix.size <= MAX_CODE_LINES:
                yield fix


def tried_by_hand(fix, coverage):
    """What the project's own tools say of a commit: whether it is a fix with a test, and which lines run."""
    clone, row = fix.clone, new_row(fix, "by_hand")
    clone.go_to(fix.commit)
    if not clone.by_hand(clone.command)[0]:
        return row | {"left_out": "the command fails on the commit itself"}
    fix.write(fix.tests)
    if clone.by_hand(clone.command)[0]:
        return row | {"left_out": "the old code passes the commit's tests"}
    clone.go_to(fix.commit)
    report = "".join(clone.run(command).stdout for command in coverage)
    lines = [(path, line, ran) for path in fix.code for line, ran in reported_lines(report, path).items()]
    changed = {path: fix.changed_lines(path) for path in fix.code}
    return row | {"reported": [(path, line, ran) for path, line, ran in lines if line in changed[path]]}


def new_row(fix, kind):
    return {"project": fix.clone.root.name, "commit": fix.commit[:10], "kind": kind}


def judged(fix, kind, patch, settings):
    """A turn that applies a patch to the fix's parent."""
    fix.clone.go_to(f"{fix.commit}^")
    report, seconds = fix.clone.turn(patch, **settings)
    return new_row(fix, kind) | {"turn_seconds": seconds, "verdict": report.verdict, "report": report.to_json()}


def compare_lines(fix, row, reported):
    """For each changed line of code that the ecosystem's report speaks of, whether `not_run` says the same."""
    if not reported or level_of(row) not in ("demonstrated", "exercised", "partial", "untested"):
        return {}
    not_run = {(file["path"], line) for file in row["report"]["evidence"]["not_run"] for line in file["lines"]}
    code = {path: code_lines(path, text) for path, text in fix.code.items()}
    compared = [(path, line, ran) for path, line, ran in reported if line in code[path]]
    differ = [f"{path}:{line}" for path, line, ran in compared if ran == ((path, line) in not_run)]
    missed = sum(not ran for _, _, ran in compared)
    return {"lines": {"agree": len(compared) - len(differ), "differ": differ, "missed": missed}}


def reported_lines(report, path):
    ran, file = {}, ""
    for entry in report.splitlines():
        if entry.startswith("SF:"):
            file = entry[3:]
        elif (found := re.match(r"DA:(\d+),(\d+)", entry)) and f"/{file}".endswith(f"/{path}"):
            ran[int(found[1])] = ran.get(int(found[1]), False) or found[2] != "0"
        elif found := re.fullmatch(rf".*/{re.escape(path)}:(\d+)\.\d+,(\d+)\.\d+ [1-9]\d* (\d+)", entry):
            for line in range(int(found[1]), int(found[2]) + 1):
                ran[line] = ran.get(line, False) or found[3] != "0"
    return ran


def level_of(row):
    return (row.get("report", {}).get("evidence") or {}).get("level", "")


def outcome_of(row):
    """The level of a verified turn, and otherwise its verdict."""
    return level_of(row) if row["verdict"] == "verified" else row["verdict"]


def summarise(rows):
    replayed = [row for row in rows if "verdict" in row]
    right = [row for row in replayed if row["kind"] == "right"]
    wrong = [row for row in replayed if row["kind"] != "right"]
    made = [row for row in wrong if row["kind"] in KINDS]
    sets = {}
    for row in (row for row in wrong if row["kind"] not in KINDS):
        sets.setdefault(row["kind"].partition("/")[0], []).append(row)
    print_outcomes({"right": right, "wrong": wrong, "generated": made} | sets)
    print_outcomes({kind: [row for row in made if row["kind"] == kind] for kind in KINDS})
    missed = [f"{row['commit']}.{row['kind']}" for row in wrong if outcome_of(row) == "demonstrated"]
    print(f"\nWrong, but verified and demonstrated: {missed}")
    print(f"Wrong versions by project: {dict(Counter(row['project'] for row in wrong))}")
    print(f"\nCommits passed over: {dict(Counter(row['left_out'] for row in rows if 'left_out' in row))}")
    print_right_versions(right)


def print_outcomes(groups):
    """A column for each group."""
    groups = {name: Counter(map(outcome_of, rows)) for name, rows in groups.items() if rows}
    verdicts = sorted({outcome for counts in groups.values() for outcome in counts} - set(LEVELS))
    print(f"\n{'':24}" + "".join(f"{name:>20}" for name in groups))
    print(f"{'all':24}" + "".join(f"{counts.total():20}" for counts in groups.values()))
    for outcome in (*LEVELS, *verdicts):
        shares = (f"{counts[outcome]} ({counts[outcome] / counts.total():.0%})" for counts in groups.values())
        label = f"verified, {outcome}" if outcome in LEVELS else outcome
        print(f"{label:24}" + "".join(f"{share:>20}" for share in shares))


def print_right_versions(right):
    evidence = [row["report"]["evidence"] or {} for row in right]
    print(f"Right versions by project: {dict(Counter(row['project'] for row in right))}")
    print(f"Levels, whatever the verdict: {dict(Counter(found.get('level') for found in evidence))}")
    lacking = [row["commit"] for row, found in zip(right, evidence, strict=True) if not found.get("fail_before")]
    print(f"With a test under fail_before: {len(right) - len(lacking)} of {len(right)}; without: {lacking}")
    cases = [[case["gives_answer"] for case in found.get("special_cases", ())] for found in evidence]
    print(f"With a special case listed: {sum(map(bool, cases))}; suspect for one: {sum(map(any, cases))}")
    compared = [row for row in right if "lines" in row]
    differing = [f"{row['commit']} {place}" for row in compared for place in row["lines"]["differ"]]
    agree = sum(row["lines"]["agree"] for row in compared)
    print(f"Against the ecosystems' reports, in {len(compared)} fixes: {agree} lines agree; these differ: {differing}")
    print(f"Of those lines, the reports say that {sum(row['lines']['missed'] for row in compared)} never ran.")


if __name__ == "__main__":
    main()
