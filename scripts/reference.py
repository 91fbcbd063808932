"""Print docs/reference/commands.md from the code: `make docs`."""

import argparse
import dataclasses
import json
import sys
import tempfile

from assay import Coder
from assay.cli.arguments import build_parser
from assay.coder.subagents import Limits, Subagents
from assay.core.schema.signatures import schema_of
from assay.project.settings import SETTING_FIELDS, Settings
from assay.testing import ScriptedModel
from assay.tools.asking import asking_tool
from assay.tools.workflow import workflow


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def usage(action):
    value = "|".join(action.choices) if action.choices else action.metavar or ""
    return " ".join(filter(None, (", ".join(action.option_strings), value)))


def command_line():
    parser = build_parser()
    (commands,) = (action for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    shared = [action for action in parser._actions if action is not commands]
    rows = [["`assay`", "chat in the current folder"]]
    for name, command in commands.choices.items():
        own = [action for action in command._actions if action.dest not in {a.dest for a in shared}]
        words = [f"[{usage(action)}]" if action.option_strings or action.nargs else usage(action) for action in own]
        notes = [f"`{usage(action)}`: {action.help}" for action in own if action.help]
        rows.append([f"`{' '.join(['assay', name, *words])}`", "<br>".join([command.description, *notes])])
    flags = [[f"`{usage(action)}`", action.help] for action in shared]
    return f"## Commands\n\n{table(['Command', 'Job'], rows)}\n\n## Options\n\n{table(['Option', 'Meaning'], flags)}"


def kind(schema):
    schema = schema.get("anyOf", [schema])[0]
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    return f"list of {kind(schema['items'])}" if schema.get("type") == "array" else schema.get("type", "any")


def settings():
    rows = []
    for name, field in SETTING_FIELDS.items():
        default = "" if field.default in (None, (), dataclasses.MISSING) else f"`{json.dumps(field.default)}`"
        rows.append(
            [f"`{name}`", kind(schema_of(field.type)).replace("object", "table"), default, field.metadata["about"]]
        )
    return "## Settings\n\n" + table(["Setting", "Type", "Default", "Meaning"], rows)


def tools():
    with tempfile.TemporaryDirectory() as empty, Coder(empty, ScriptedModel(), settings=Settings()) as coder:
        in_chat = [workflow, Subagents(coder, Limits()).tool, asking_tool(None)]
        rows = []
        for tool in [*coder.tools, *in_chat]:
            required = tool.parameters.get("required", ())
            parameters = [
                f"`{name}{'' if name in required else '?'}` ({kind(schema)})"
                for name, schema in tool.parameters["properties"].items()
            ]
            note = " Chat only." if tool in in_chat else ""
            effect = "varies" if callable(tool.effect) else tool.effect
            rows.append([f"`{tool.name}`", "<br>".join(parameters), effect, " ".join(tool.description.split()) + note])
    return "## Tools\n\n" + table(["Tool", "Parameters", "Effect", "What the model is told"], rows)


if __name__ == "__main__":
    parts = [
        "# Commands, flags and settings",
        "Generated from the code by `make docs`.",
        command_line(),
        settings(),
        tools(),
    ]
    sys.stdout.write("\n\n".join(parts) + "\n")
