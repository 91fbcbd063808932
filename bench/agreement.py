"""Whether `assay check`, with no configuration, agrees with the own command of each prepared clone.

    python -m bench.agreement --clone PATH COMMAND [--clone PATH COMMAND …]

COMMAND is what the project's contributors run. The clone must have its dependencies installed. They agree if the
command passes and Assay says `verified` with a test check among those that passed, or if both fail for the same reason:
the command's output names every failure that Assay reports. Two failures that are not shown to be the same are counted
apart, and both reasons are printed.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from bench.verdict.clone import Clone
from bench.verdict.rows import fresh_state

BOTH_PASS, SAME_FAILURE, OTHER_FAILURE, MISS = "both pass", "both fail alike", "BOTH FAIL, NOT ALIKE", "MISS"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clone", nargs=2, action="append", required=True, metavar=("PATH", "COMMAND"))
    clones = [Clone(Path(path).resolve(), command) for path, command in parser.parse_args().clone]
    with fresh_state():
        counts = Counter(map(compare, clones))
    each = ", ".join(f"{name.lower()}: {counts[name]}" for name in (BOTH_PASS, SAME_FAILURE, OTHER_FAILURE, MISS))
    print(f"{counts[BOTH_PASS] + counts[SAME_FAILURE]} of {len(clones)} agree ({each})")


def outcome_of(own, report):
    if own and own.returncode == 0:
        tested = any(check["ok"] and check["name"].startswith("test") for check in report["checks"])
        return BOTH_PASS if report["verdict"] == "verified" and tested else MISS
    if report["verdict"] != "failed":
        return MISS
    failures = failures_in(report)
    is_alike = own and failures and all(is_named(failure, own.stdout) for failure in failures)
    return SAME_FAILURE if is_alike else OTHER_FAILURE


def failures_in(report):
    return [*report["failures"]["new"], *report["failures"]["old"]]


def is_named(failure, output):
    """By its test's own name, or by the last thing that it says."""
    name = re.split(r"::| > ", failure["id"])[-1]
    last_words = failure["message"].strip().rpartition("\n")[2].strip()
    return any(text in output for text in (name, last_words) if text)


def compare(clone):
    own = clone.run(clone.command)
    done = subprocess.run([sys.executable, "-m", "assay", "check", "--json"], cwd=clone.root, capture_output=True)
    report = json.loads(done.stdout)
    outcome = outcome_of(own, report)
    by_hand = "times out" if own is None else "fails" if own.returncode else "passes"
    print(f"{outcome}: {clone.root.name}: `{clone.command}` {by_hand}; {report['verdict']}")
    for check in report["checks"]:
        counts = f", {check['passed']} passed" if check["passed"] is not None else ""
        print(f"{'':<9}{check['name']}: `{check['command']}` {check['status']}{counts}")
    if report.get("note"):
        print(f"{'':<9}{report['note']}")
    if outcome != BOTH_PASS:
        for line in own.stdout.strip().splitlines()[-5:] if own and own.returncode else ():
            print(f"{'':<9}by hand: {line[:200]}")
        for failure in failures_in(report)[:5]:
            print(f"{'':<9}Assay: {failure['id'][:200]}")
    sys.stdout.flush()
    return outcome


if __name__ == "__main__":
    main()
