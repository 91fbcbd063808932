"""The command line. This module loads nothing else, so `--help` is instant."""

import argparse
from typing import Any, NoReturn

from assay.errors import UsageError
from assay.version import VERSION

# Flags that are also settings: (flag, setting, options, help).
_REPEATED = {"action": "append"}
_SWITCH = {"action": "store_true"}
SETTING_FLAGS: dict[str, list[tuple[str, str, dict[str, Any], str]]] = {
    "model": [
        ("--model", "model", {"metavar": "PROVIDER:NAME"}, "the model, such as local or ollama:gemma4"),
        ("--base-url", "base_url", {"metavar": "URL"}, "the model's server"),
        ("--fallback", "fallbacks", _REPEATED | {"metavar": "PROVIDER:NAME"}, "a model to use if the service fails"),
        ("--effort", "effort", {"metavar": "LEVEL"}, "reasoning effort"),
        ("--window", "window", {"type": int, "metavar": "TOKENS"}, "the model's context size"),
        ("--tool-protocol", "tool_protocol", {"choices": ["auto", "native", "text"]}, "native calls, or calls as text"),
        ("--small", "small", {"choices": ["auto", "on", "off"]}, "guide the model as a small one"),
        ("--without", "without", _REPEATED | {"metavar": "MECHANISM"}, "switch off a small-model mechanism"),
    ],
    "checks": [
        ("--check", "check", _REPEATED | {"metavar": "CMD"}, "a command that must pass; repeatable"),
        ("--no-check", "no_check", _SWITCH, "run no check"),
        ("--allow-test-changes", "allow_test_changes", _SWITCH, "accept changes to existing tests"),
        ("--allow-test-updates", "allow_test_updates", _SWITCH, "accept updated tests, never weakened ones"),
        ("--require", "require", {"choices": ("demonstrated", "exercised")}, "fail below this level of evidence"),
        ("--mutants", "mutants", {"type": float, "metavar": "SECONDS"}, "time for mutants of the changed lines"),
        ("--allow-old-failures", "allow_old_failures", _SWITCH, "exit 0 when no failure is new"),
    ],
    "limits": [
        ("--attempts", "attempts", {"type": int, "metavar": "N"}, "tries at the task; the best one is kept"),
        ("--max-steps", "max_steps", {"type": int, "metavar": "N"}, "model requests in a turn (default 100)"),
        ("--max-tokens", "max_tokens", {"type": int, "metavar": "N"}, "tokens that a turn may use"),
        ("--max-cost", "max_cost", {"type": float, "metavar": "DOLLARS"}, "what a turn may cost"),
        ("--timeout", "timeout", {"type": float, "metavar": "SECONDS"}, "time that a turn may take"),
    ],
    "permissions": [
        ("--mode", "mode", {"choices": ["auto", "ask", "plan", "read-only"]}, "which changes need approval"),
        ("--sandbox", "sandbox", {"choices": ["auto", "off"]}, "whether commands run in the sandbox"),
        ("--add-dir", "add_dirs", _REPEATED | {"metavar": "DIR"}, "another folder that may be changed"),
        ("--allow", "allow", _REPEATED | {"metavar": "RULE"}, "allow, such as network or 'bash(git push *)'"),
        ("--deny", "deny", _REPEATED | {"metavar": "RULE"}, "always refuse"),
    ],
}
# The groups of shared flags that mean something to each command, for its help. It takes the other settings too, so that
# an alias such as `assay --model local` works with every command.
_GROUPS: dict[str, tuple[str, ...]] = {
    "output": ("json",),
    "turn": ("go_on", "resume", "events"),
    "sign-in": ("login",),
}
_GROUPS |= {title: tuple(setting for _, setting, _, _ in flags) for title, flags in SETTING_FLAGS.items()}
_GROUPS_OF = {
    "run": ("output", "turn", *SETTING_FLAGS),
    "check": ("output", "checks", "permissions"),
    **dict.fromkeys(("gate", "mcp"), ("checks", "permissions")),
    **dict.fromkeys(("resume", "acp"), tuple(SETTING_FLAGS)),
    **dict.fromkeys(("batch", "doctor"), ("output", *SETTING_FLAGS)),
    **dict.fromkeys(("accept", "diff", "undo", "redo", "sessions"), ("output",)),
}


class _Parser(argparse.ArgumentParser):
    def print_help(self, file: Any = None) -> None:
        """The commands share their flags, so hiding some can only be done now, as the program ends."""
        if command := self.prog.partition(" ")[2]:
            hidden = {name for title in _GROUPS.keys() - _GROUPS_OF.get(command, ()) for name in _GROUPS[title]}
            for action in self._actions:
                action.help = argparse.SUPPRESS if action.dest in hidden else action.help
        super().print_help(file)

    def error(self, message: str) -> NoReturn:
        if message.startswith("argument COMMAND: invalid choice"):
            message = f'{message.removeprefix("argument COMMAND: ")}. To do a task: assay run "TASK"'
        raise UsageError(f"{message}. See '{self.prog} --help'.")


def build_parser(argv: list[str] | None = None) -> argparse.ArgumentParser:
    """Copying the shared flags is most of the work, so with `argv` only a command that it names gets them."""
    shared = _shared_flags()
    parser = _Parser(
        prog="assay",
        usage="assay [OPTIONS] [COMMAND]",
        description="A coding agent whose work is done when the project's own checks pass. With no command: chat.",
        parents=[shared],
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"assay {VERSION}")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND", prog="assay")

    def command(name: str, about: str) -> argparse.ArgumentParser:
        parents = [shared] if argv is None or name in argv else []
        return commands.add_parser(name, help=about, description=about, parents=parents, allow_abbrev=False)

    run = command("run", "do one task, with no chat")
    run.add_argument("task", metavar="TASK", help="- reads it from stdin")
    run.add_argument("--output-schema", metavar="FILE", help="answer with JSON that fits this JSON Schema")
    check = command("check", "run the project's checks, with no model")
    check.add_argument(
        "--base", metavar="REF", help="judge the change since a git revision, or since a branch was left"
    )
    check.add_argument("--markdown", action="store_true", help="print a report for a pull request")
    gate = command("gate", "check the turns of another coding agent")
    agents = ["claude", "codex", "gemini", "cursor"]
    gate.add_argument(
        "action",
        choices=["install", "remove", *agents],
        help="install or remove the hook, which itself passes an agent's name",
    )
    gate.add_argument("agent", nargs="?", choices=agents, help="whose hook to install or remove")
    command("accept", "accept the last turn's changes to tests")
    diff = command("diff", "show the last turn's file changes")
    diff.add_argument(
        "--evidence", action="store_true", help="mark the lines that the tests ran, and those they missed"
    )
    diff.add_argument("--stat", action="store_true", help="only count the changed lines of each file")
    diff.add_argument(
        "--conversation", nargs="?", const="", metavar="ID", help="every turn of a conversation (default: the last)"
    )
    for name, about in (("undo", "take back the last turn's file changes"), ("redo", "restore what undo took back")):
        conflicts = command(name, about).add_mutually_exclusive_group()
        conflicts.add_argument("--force", action="store_true", help="also replace later changes")
        conflicts.add_argument("--keep", action="store_true", help="after a conflict, keep later changes")
    sessions = command("sessions", "list, search, export or fork saved conversations")
    sessions.add_argument("action", nargs="?", choices=["list", "search", "export", "fork"], default="list")
    sessions.add_argument("words", nargs="*", metavar="TEXT|ID", help="what to search for, or a conversation's id")
    sessions.add_argument("--all", action="store_true", help="every project's, not only this one's")
    sessions.add_argument("--limit", type=int, default=20, metavar="N", help="how many to list (default 20)")
    command("resume", "go on with a saved conversation in chat").add_argument("id", nargs="?", default="", metavar="ID")
    command("doctor", "check the set-up, and say how to fix it")
    command("trust", "trust this project's settings").add_argument(
        "--revoke", action="store_true", help="stop trusting"
    )
    mcp = command("mcp", "list MCP servers, sign in to one, or serve the tools to an MCP client")
    mcp.add_argument("action", choices=["list", "login", "logout", "serve"])
    mcp.add_argument("server", nargs="?", default="", metavar="SERVER", help="for login and logout")
    command("acp", "work as an agent inside an editor")
    batch = command("batch", "run many tasks, each in its own copy")
    batch.add_argument("tasks", metavar="TASKS.jsonl")
    batch.add_argument("--task", metavar="TEXT", help="the task for lines that have none")
    batch.add_argument("--out", metavar="DIR", help="where results go")
    batch.add_argument("-j", "--jobs", type=int, metavar="N", help="how many tasks run at once")
    batch.add_argument("--ray", metavar="ADDRESS", help="run on an existing Ray cluster")
    batch.add_argument("--repos", metavar="DIR", help="local clones for SWE-bench instances")
    batch.add_argument("--retry-errors", action="store_true", help="run again the tasks that ended in an error")
    command("completions", "print a shell completion script").add_argument("shell", choices=["bash", "zsh", "fish"])
    return parser


def parse(argv: list[str]) -> argparse.Namespace:
    """The arguments, with `flags` holding those that are settings. Options may stand on either side of the command."""
    args, left_over = build_parser(argv).parse_known_args(argv)
    # argparse gives a list of words only those that come before the next option.
    if args.command == "sessions" and not any(word.startswith("-") for word in left_over):
        args.words = [*args.words, *left_over]
    elif left_over:
        is_split_task = args.command == "run" and not left_over[0].startswith("-")
        program = f"assay {args.command}" if args.command else "assay"
        step = "Put the task in quotes" if is_split_task else f"See '{program} --help'"
        raise UsageError(f"unrecognized arguments: {' '.join(left_over)}. {step}.")
    # A subcommand's parser starts its lists afresh, so the shared flags are read again over the whole line.
    defaults = argparse.Namespace(directory=".", json=False, events=False, verbose=0, resume=None, go_on=False)
    defaults.login = False
    shared, _ = _shared_flags().parse_known_args(argv, defaults)
    vars(args).update(vars(shared))
    names = [setting for group in SETTING_FLAGS.values() for _, setting, _, _ in group]
    args.flags = {name: getattr(args, name) for name in names if hasattr(args, name)}
    _refuse_what_would_be_ignored(args)
    return args


def _refuse_what_would_be_ignored(args: argparse.Namespace) -> None:
    is_chat = args.command in (None, "resume")
    if args.login and args.command not in (None, "acp"):
        raise UsageError(f"assay {args.command} takes no --login. Run: assay --login")
    if args.json and args.events:
        raise UsageError("--json and --events both write to stdout. Give one of them.")
    if is_chat and (args.json or args.events):
        raise UsageError("The chat does not write JSON. Use: assay run --json TASK")
    if args.events and args.command != "run":
        raise UsageError(f"assay {args.command} takes no --events. Only assay run does.")
    if (args.go_on or args.resume is not None) and args.command not in (None, "run"):
        raise UsageError(f"assay {args.command} takes no --continue or --resume. Leave it out.")
    if args.resume is not None and (args.go_on or not args.resume.strip()):
        raise UsageError("Give either --continue, or --resume with an id. List the ids with: assay sessions")


def _shared_flags() -> _Parser:
    shared = _Parser(prog="assay", add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    shared.add_argument("-C", dest="directory", metavar="DIR", help="work in this folder")
    shared.add_argument("--continue", dest="go_on", action="store_true", help="go on with the latest conversation")
    shared.add_argument("--resume", metavar="ID", help="go on with this conversation")
    shared.add_argument("--login", action="store_true", help="choose a model and save its key, then leave")
    shared.add_argument("--json", action="store_true", help="print one JSON object")
    shared.add_argument("--events", action="store_true", help="print every event as a line of JSON")
    shared.add_argument("-v", "--verbose", action="count", help="show more; twice for debug logs")
    for title, flags in SETTING_FLAGS.items():
        group = shared.add_argument_group(title)
        for flag, setting, options, about in flags:
            group.add_argument(flag, dest=setting, help=about, **options)
    return shared
