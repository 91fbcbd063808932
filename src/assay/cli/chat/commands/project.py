"""Commands on the project's files."""

from rich.text import Text

from assay.checks.evidence.gutter import LEGEND, MarkedLine, marked_diff
from assay.checks.verdict.feedback import missing_tests
from assay.checks.verdict.judgement import NO_CHECK
from assay.checks.verdict.saved import last_verdict
from assay.cli.chat import turns
from assay.cli.chat.chat import Chat
from assay.cli.chat.render.highlight import diff_lines
from assay.cli.chat.render.printer import styled
from assay.cli.text import one_line
from assay.coder.receipt import judgement_receipt
from assay.coder.timeline import Rewound
from assay.core.threads import in_thread
from assay.errors import UsageError
from assay.project.commands import as_typed, command_message
from assay.wording import plural

MAX_DIFF_LINES = 5_000

_TESTS = """\
Add the tests that your last change lacks, in the project's own style. Take expected values from what the code should \
do, not from what it does now. Change the code only where a test shows a fault."""

_INIT = """\
Write AGENTS.md in the project's root, for a coding agent that is new here. If it exists, improve it.
Look at the project first. In under 60 lines, give what the project is, the exact commands to build, test and lint it, \
its layout, and the conventions that the code does not make obvious.
State only what you have seen, and change no other file."""


async def check(chat: Chat, _: str) -> None:
    if not await chat.coder.known_checks():
        raise UsageError(NO_CHECK)
    judgement = await chat.coder.acheck()
    chat.view.transcript.receipt(judgement_receipt(judgement))
    if judgement.verdict in ("failed", "suspect"):
        chat.view.exit_code = 1


async def diff(chat: Chat, options: str) -> None:
    from assay.workspace.snapshots.patches import stat_lines, stats_of

    chosen = _options(options, {"stat": "counts the lines", "conversation": "covers every turn"})
    journal, snapshots = chat.coder.journal, chat.coder.workspace.snapshots
    if "conversation" in chosen:
        edits = await in_thread(journal.edits_of_conversation, chat.coder.session)
    else:
        edits = await in_thread(journal.edits)
    if not any(edit.is_of_file for edit in edits):
        chat.printer.note("No turn has changed a file.")
        return
    if "stat" in chosen:
        for row in stat_lines(await in_thread(stats_of, snapshots.store, edits))[-MAX_DIFF_LINES:]:
            chat.printer.line(row)
        return
    marked = await in_thread(lambda: marked_diff(snapshots, edits, last_verdict(chat.coder.root))) or []
    has_marks = any(line.mark != " " for line in marked)
    patch = "\n".join(line.text for line in marked) if has_marks else await in_thread(snapshots.patch, edits)
    lines = patch.removesuffix("\n").split("\n")
    for index, line in enumerate(diff_lines("\n".join(lines[:MAX_DIFF_LINES]))):
        chat.printer.exact(_with_gutter(marked[index], line) if has_marks else line)
    if len(lines) > MAX_DIFF_LINES:
        chat.printer.note(f"… {plural(len(lines) - MAX_DIFF_LINES, 'more line')}. `assay diff` prints them all.")
    if has_marks:
        chat.printer.note(LEGEND)


async def tests(chat: Chat, request: str) -> None:
    """The turn is judged together with the change that it adds tests to."""
    if chat.is_planning:
        raise UsageError("/tests writes files, which plan mode forbids. Leave it first with /plan off.")
    evidence = await chat.coder.last_evidence()
    if evidence is None or not evidence.changes_code:
        raise UsageError(
            "/tests follows a turn that changed code and passed its checks. Otherwise, just ask for tests."
        )
    if evidence.level == "demonstrated" and not evidence.survivors:
        chat.printer.note("Every changed line ran, and a test fails without the change. No test is missing.")
        return
    with chat.coder.checking.continuing_last_change():
        await turns.take_turn(chat, command_message("tests", request, f"{_TESTS}\n{missing_tests(evidence)}"))


def _with_gutter(marked: MarkedLine, line: Text) -> Text:
    if marked.is_remark:
        return styled((f"  {marked.text}", "warning"))
    return styled((f"{marked.mark} ", "added" if marked.mark == "✓" else "warning")) + line


async def undo(chat: Chat, option: str) -> None:
    _report(chat, await chat.coder.aundo(*_way_past_conflicts(option)), "undo", "Took back")


async def redo(chat: Chat, option: str) -> None:
    _report(chat, await chat.coder.aredo(*_way_past_conflicts(option)), "redo", "Restored")


async def init(chat: Chat, request: str) -> None:
    if chat.is_planning:
        raise UsageError("/init writes a file, which plan mode forbids. Leave it first with /plan off.")
    checks = await chat.coder.known_checks()
    known = "".join(f"\nAssay's {check.name} check is: {check.command}" for check in checks)
    await turns.take_turn(chat, command_message("init", request, _INIT + known))
    if (chat.coder.root / "AGENTS.md").exists():
        chat.view.transcript.note("AGENTS.md is read when Assay starts.")


def _options(typed: str, known: dict[str, str]) -> set[str]:
    chosen = {word.removeprefix("--") for word in typed.split()}
    if not chosen.issubset(known):
        raise UsageError(f"The options are {', and '.join(f'{name}, which {does}' for name, does in known.items())}.")
    return chosen


def _way_past_conflicts(option: str) -> tuple[bool, bool]:
    """Whether to force, and whether to keep."""
    chosen = _options(option, {"force": "also overwrites files that were edited after the turn", "keep": "leaves them"})
    if len(chosen) > 1:
        raise UsageError("Give either force or keep.")
    return "force" in chosen, "keep" in chosen


def _report(chat: Chat, rewound: Rewound | None, verb: str, done: str) -> None:
    if rewound is None:
        chat.printer.note(f"There is nothing to {verb}.")
        return
    advice = rewound.files.advice(f"/{verb}") if rewound.files else []
    chat.printer.line(f"{done} in part: " if advice else f"{done}: ", (one_line(as_typed(rewound.task), 60), "user"))
    for line in rewound.lines():
        chat.printer.note(line, "warning" if line.startswith(("conflict", "not covered")) else "quiet")
    for line in advice:
        chat.printer.note(line, "warning")
