"""Replay upstream commits as turns, and break each project once on purpose."""

import random
from itertools import islice

from assay.source.mutations import mutations
from assay.toolchains import layout

MAX_BREAKS_TRIED = 12
MAX_FILES_TRIED = 4
MAX_COMMITS_SEARCHED = 1_000
KINDS = ("code", "configuration", "tests", "documents")


def chosen_commits(clone, count, kind):
    """The last commits, or the last of those whose change is of one of `KINDS`. The oldest comes first."""
    if kind is None:
        return clone.last_commits(count)
    newest = reversed(clone.last_commits(MAX_COMMITS_SEARCHED)[1:])
    of_kind = (commit for commit in newest if what_changes(clone.changed_by(commit)) == kind)
    return list(islice(of_kind, count))[::-1]


def replay(clone, commit, with_base, settings, time_from):
    """One commit's row. A commit is sound if the project's own command passes on it."""
    clone.go_to(commit)
    sound, own_seconds = clone.by_hand(clone.command)
    patch = clone.patch(commit)
    row = {"project": clone.root.name, "commit": commit[:10], "sound": bool(sound), "own_seconds": own_seconds}
    if not (sound and patch):
        return row
    is_timed = own_seconds >= time_from
    clone.go_to(f"{commit}^")
    if is_timed:
        # The turn and the checks by hand both start from what a run on the parent leaves in the caches.
        clone.by_hand(clone.command)
        clone.go_to(f"{commit}^")
    report, row["turn_seconds"] = clone.turn(patch, **settings)
    row |= {"verdict": report.verdict, "changes": what_changes(report.changed), "report": report.to_json()}
    if with_base:
        other = clone.check_against("HEAD", "--allow-test-updates")
        row["same_as_base"] = all(other.get(key) == row["report"].get(key) for key in ("verdict", "evidence"))
        row["base_report"] = None if row["same_as_base"] else other
    if is_timed and report.verdict == "verified":
        row["hand_seconds"] = checks_by_hand(clone, commit, report.checks)
    return row


def checks_by_hand(clone, commit, results):
    """The seconds that a turn's own checks take outside Assay, linters included, straight after the same change."""
    clone.go_to(f"{commit}^")
    for result in results:
        if result.check.kind == "build":
            clone.by_hand(result.command, result.check.folder)
    clone.go_to(commit)
    return sum(clone.by_hand(result.command, result.check.folder)[1] for result in results)


def what_changes(paths):
    """The first of `KINDS` that a change touches."""

    def kind_of(path):
        if layout.is_document(path):
            return "documents"
        if layout.is_test(path):
            return "tests"
        return "code" if layout.is_code(path) and not layout.is_configuration(path) else "configuration"

    return min(map(kind_of, paths), key=KINDS.index, default="documents")


def break_once(clone, settings):
    """The verdict on a one-line change that the project's own command rejects. None if no such change was found."""
    head = clone.git("rev-parse", "HEAD").decode().strip()
    limit = 30 + 5 * clone.by_hand(clone.command)[1]
    files = clone.git("ls-files", "-z").decode().split("\0")
    sources = [
        path for path in files if layout.is_code(path) and not (layout.is_test(path) or layout.is_document(path))
    ]
    sources.sort(key=lambda path: -(clone.root / path).stat().st_size)
    # The largest may be a build script, which no test runs.
    rows = (break_file(clone, path, head, limit, settings) for path in sources[:MAX_FILES_TRIED])
    return next(filter(None, rows), None)


def break_file(clone, path, head, limit, settings):
    text = (clone.root / path).read_text()
    lines = text.split("\n")
    candidates = mutations(path, text, range(1, len(lines) + 1))
    for mutation in random.Random(head).sample(candidates, min(MAX_BREAKS_TRIED, len(candidates))):
        (clone.root / path).write_text("\n".join([*lines[: mutation.line - 1], mutation.text, *lines[mutation.line :]]))
        patch, (passes, _) = clone.git("diff"), clone.by_hand(clone.command, limit=limit)
        clone.go_to(head)
        if passes is False:
            verdict = clone.turn(patch, **settings)[0].verdict
            clone.go_to(head)
            return {"project": clone.root.name, "break": f"{path}:{mutation.line}", "verdict": verdict}
    return None
