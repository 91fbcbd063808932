"""The `assay` command: read the arguments, load only what the command needs, and turn errors into sentences."""

import gc
import os
import sys
from importlib import import_module

from assay.errors import AssayError, UsageError

# Loading modules makes many objects and no garbage. At Python's default, collections take a twentieth of the start.
COLLECT_AFTER_OBJECTS = 100_000

# Where each command lives, as (module, function). Each takes the arguments and the settings.
_COMMANDS = {
    None: ("cli.chat.app", "main"),
    "resume": ("cli.chat.app", "main"),
    "run": ("cli.commands.run", "main"),
    "check": ("cli.commands.check", "main"),
    "trust": ("cli.commands.trust", "main"),
    "doctor": ("cli.commands.doctor", "main"),
    "batch": ("cli.commands.batch", "main"),
    "mcp": ("cli.commands.mcp", "main"),
}
# These take only the arguments, so that they still work while the settings are broken.
_WITHOUT_SETTINGS = {
    "accept": ("cli.commands.accept", "main"),
    "gate": ("cli.commands.gate", "main"),
    "diff": ("cli.commands.undo", "diff"),
    "undo": ("cli.commands.undo", "undo"),
    "redo": ("cli.commands.undo", "redo"),
    "sessions": ("cli.commands.sessions", "main"),
    "acp": ("bridges.acp.server", "main"),
    "completions": ("cli.commands.completions", "main"),
}


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    gc.set_threshold(COLLECT_AFTER_OBJECTS)
    _prepare_streams()
    try:
        return _run(argv)
    except OSError:  # Nobody is left to read the output or the message.
        return 1
    finally:
        _drop_unwritable_output()


def _prepare_streams() -> None:
    """A stream that was closed becomes the null device, or the next file to be opened would take its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115  It lasts as long as the process.
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")


def _drop_unwritable_output() -> None:
    """Python flushes both streams as it exits, and turns a failure there into status 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _run(argv: list[str]) -> int:
    try:
        code = _answer_hook(argv[1]) if _is_plain_hook(argv) else _dispatch(argv)
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        return 1
    except KeyboardInterrupt:
        return _fail(argv, "Interrupted.", 130)
    except AssayError as error:
        return _fail(argv, str(error), error.exit_code)
    except OSError as error:
        return _fail(argv, f"{error}. Check the path, its permissions and the free space.", 1)
    except Exception as error:
        if "-vv" in argv:
            raise
        return _fail(argv, f"Internal error: {error!r}. Run again with -vv for a traceback to report.", 1)


def _is_plain_hook(argv: list[str]) -> bool:
    """Another agent runs this twice in every turn, and building the parser would be a tenth of its time."""
    if len(argv) != 2 or argv[0] != "gate":
        return False
    from assay.bridges.gate.hosts import HOSTS

    return argv[1] in HOSTS


def _answer_hook(agent: str) -> int:
    from assay.bridges.gate.hook import print_answer

    print_answer(agent, None, {})
    gc.freeze()  # The process is about to end, and Python would first search everything for garbage.
    return 0


def _dispatch(argv: list[str]) -> int:
    from assay.cli.arguments import parse

    args = parse(argv)
    from assay.places import expand_home  # Only now, so that --help loads nothing more.

    args.root = expand_home(args.directory).resolve()
    if not args.root.is_dir():
        raise UsageError(f"{args.directory} is not a folder. Give -C one that exists.")
    if args.verbose > 1:
        import logging

        logging.basicConfig(format="%(name)s: %(message)s")
        logging.getLogger("assay").setLevel(logging.DEBUG)
    if args.login:  # An editor adds this to `assay acp`.
        args.command = None
    if args.command == "resume":
        args.resume = args.id
    elif args.go_on:
        from assay.history.store import Store

        args.resume = Store(args.root).find().stem
    if args.command in _WITHOUT_SETTINGS:
        return _call(_WITHOUT_SETTINGS[args.command], args)
    from assay.project.settings import load_settings

    settings = load_settings(args.root, **args.flags)
    if args.command == "run" and not (settings.base_url or "").startswith("http:"):
        from assay.models.net.certificates import load_certificates_ahead

        load_certificates_ahead()
    return _call(_COMMANDS[args.command], args, settings)


def _call(place: tuple[str, str], *arguments: object) -> int:
    code: int = getattr(import_module(f"assay.{place[0]}"), place[1])(*arguments)
    return code


def _fail(argv: list[str], message: str, code: int) -> int:
    from assay.cli.text import printable

    print(f"assay: {printable(message)}", file=sys.stderr)
    command = _command_in(argv)
    if "--json" in argv or "--events" in argv:
        import json

        from assay.coder.report import Report

        report = Report.of_failure(message, "interrupted" if code == 130 else "error", code).to_json()
        if command == "check":  # It looked at no change, and checked nothing.
            report["verdict"] = "unchecked"
        print(json.dumps(report if "--json" in argv else {"type": "finished", "result": report}))
    if command == "gate" and {"install", "remove"}.isdisjoint(argv):
        return 1  # To the agent that runs the hook, 2 would mean that it must go on.
    return code


def _command_in(argv: list[str]) -> str | None:
    """The command of a line that may not have parsed."""
    for previous, word in zip(["", *argv], argv, strict=False):
        if word in _COMMANDS | _WITHOUT_SETTINGS and previous not in ("-C", "--add-dir"):
            return word
    return None
