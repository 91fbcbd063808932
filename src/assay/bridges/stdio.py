"""What the servers that speak on stdin and stdout share."""

import os
import sys
from importlib.util import find_spec
from typing import TextIO

from assay.errors import missing_extra


def require(module: str, feature: str) -> None:
    if find_spec(module) is None:
        raise missing_extra(feature, module)


def claim_stdout() -> TextIO:
    """The protocol's stream. From now on a stray print, as from a plug-in, goes to stderr and cannot corrupt it."""
    if sys.stdin and sys.stdin.isatty():
        print(
            "This command is for another program to start, and waits for it on stdin. Ctrl-C ends it.", file=sys.stderr
        )
    wire = open(os.dup(sys.stdout.fileno()), "w", encoding="utf-8", newline="\n")  # noqa: SIM115
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return wire
