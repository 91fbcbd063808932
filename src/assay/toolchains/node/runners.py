"""The command lines of JavaScript's test runners, compilers and linters."""

import re
from collections.abc import Sequence

from assay.toolchains.node.output import read_jest_report, read_node
from assay.toolchains.toolchain import Runner, Words
from assay.toolchains.words import any_name

# How a package manager is told to run a script. `bun test` is Bun's own runner, and no script.
RUN = r"(?:(?:npm|pnpm|yarn) (?:run )?|bun run )"

_SOURCE = r"\.[cm]?[jt]sx?$"


def _narrow_by_file(arguments: Words, targets: Sequence[str]) -> Words:
    """For runners whose ids start with the file."""
    files = list(dict.fromkeys(target.partition(" > ")[0] for target in targets))
    if all("/" in file or re.search(_SOURCE, file) for file in files):
        return [*arguments, *files]
    return [*arguments, "-t", any_name(targets)]


def _narrow_by_name(flag: str, arguments: Words, targets: Sequence[str]) -> Words:
    if all(re.search(rf"^\S*({_SOURCE}|/)", target) and " " not in target for target in targets):
        return [*arguments, *targets]
    return [f"{flag}={any_name(targets)}", *arguments]


def _with_json_report(program: str, flag: str) -> Runner:
    flags = (flag, "--outputFile={report}")
    return Runner(
        program,
        "test",
        last_flags=flags,
        read=read_node,
        read_report=read_jest_report,
        narrow=_narrow_by_file,
        counts=True,
        own_output="--outputFile",
    )


def _by_name(program: str, flag: str) -> Runner:
    return Runner(program, "test", read=read_node, narrow=lambda words, targets: _narrow_by_name(flag, words, targets))


RUNNERS = (
    _with_json_report("jest", "--json"),
    _with_json_report("vitest", "--reporter=json"),
    _by_name(r"(?:node|tsx) --test", "--test-name-pattern"),
    _by_name(r"_?mocha", "--grep"),
    # Its report says that a test failed and not why, so the text is read.
    Runner(r"bun test", "test", read=read_node, narrow=_narrow_by_file, counts=True, own_output="--reporter"),
    Runner(rf"eslint|prettier|{RUN}(?:lint|type-?check)(?::\S+)?", "lint"),
    Runner(rf"tsc|{RUN}build", "build"),
)
