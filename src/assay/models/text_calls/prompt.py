"""Describe tools to a model that has no native calls: in a prompt, and as a schema for constrained decoding."""

import json
from collections.abc import Sequence
from typing import Any

from assay.core.messages import JsonObject
from assay.core.model import ToolSpec

MAX_DEPTH = 6
# Where decoding is constrained, the grammar knows a long list of choices, so the prompt need not pay for it.
MAX_CONSTRAINED_CHOICES_CHARACTERS = 60

# No example of a call: a small model copies examples.
_INSTRUCTIONS = """To use a tool, reply with only this JSON: {"name": TOOL, "arguments": {PARAMETER: VALUE}}
Its result comes in the next message. To answer, reply in plain text.
Tools:"""
_REMINDER = "Do not guess: call a tool first."
# A small model heeds only the words just before its reply. Without these, SmolLM3 says that it cannot see any files.
BEFORE_ANSWER = "(Facts come only from tool calls, which you write as JSON. Never guess.)"
AFTER_RESULT = "Reply with the next tool call, as JSON. If the results hold the answer, reply in plain text."
# llama.cpp refuses a whole grammar over an unanchored pattern or a large bound. Dispatch still checks arguments.
_BEYOND_GRAMMARS = ("pattern", "format", "maxLength", "maxItems", "description", "default", "title", "examples")
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")


def describe_tools(tools: Sequence[ToolSpec], constrained: bool) -> str:
    lines = [_INSTRUCTIONS]
    for tool in tools:
        fields = _Signature(tool.parameters, constrained).fields(tool.parameters, 0)
        lines.append(f"- {tool.name}({fields}): {tool.description}".removesuffix(": "))
    return "\n".join([*lines, _REMINDER])


def call_schema(tools: Sequence[ToolSpec]) -> JsonObject:
    """Accepts exactly one valid call."""
    options = []
    for index, tool in enumerate(tools):
        arguments = _for_grammar(closed(tool.parameters), f"#/anyOf/{index}/properties/arguments")
        properties = {"name": {"enum": [tool.name]}, "arguments": arguments}
        options.append(closed({"type": "object", "properties": properties, "required": list(properties)}))
    return {"anyOf": options}


def closed(schema: JsonObject) -> JsonObject:
    """The schema without unlisted properties, unless it says otherwise."""
    return {"additionalProperties": False} | schema if "properties" in schema else schema


def _for_grammar(schema: Any, root: str) -> Any:
    if isinstance(schema, list):
        return [_for_grammar(part, root) for part in schema]
    if not isinstance(schema, dict):
        return schema
    plain: JsonObject = {}
    for key, value in schema.items():
        if key in _NAMED_SCHEMAS:
            plain[key] = {name: _for_grammar(part, root) for name, part in value.items()}
        elif key == "$ref":
            plain[key] = root + value.removeprefix("#")
        elif key not in _BEYOND_GRAMMARS and (key, value) != ("enum", []):
            plain[key] = value if key in ("enum", "const") else _for_grammar(value, root)
    return plain


class _Signature:
    """A schema in the manner of TypeScript, at a third of the tokens of its JSON."""

    def __init__(self, root: JsonObject, constrained: bool) -> None:
        self._definitions = root.get("definitions", {}) | root.get("$defs", {})
        self._constrained = constrained

    def fields(self, schema: JsonObject, depth: int) -> str:
        fields = []
        for name, part in schema.get("properties", {}).items():
            optional = "" if name in schema.get("required", ()) else "?"
            note = part.get("description") if isinstance(part, dict) else None
            fields.append(f"{name}{optional}: {self._type(part, depth + 1)}" + (f" /* {note} */" if note else ""))
        return ", ".join(fields)

    def _type(self, schema: Any, depth: int) -> str:
        if not isinstance(schema, dict) or depth > MAX_DEPTH:
            return "any"
        if "$ref" in schema:
            return self._type(self._definitions.get(schema["$ref"].rpartition("/")[2]), depth + 1)
        values = [schema["const"]] if "const" in schema else schema.get("enum", ())
        choices = "|".join(json.dumps(value, ensure_ascii=False) for value in values)
        if choices and not (self._constrained and len(choices) > MAX_CONSTRAINED_CHOICES_CHARACTERS):
            return choices
        if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            return "|".join(self._type(option, depth + 1) for option in options)
        if "properties" in schema:
            return f"{{{self.fields(schema, depth)}}}"
        if "items" in schema:
            return f"[{self._type(schema['items'], depth + 1)}]"
        kind = schema.get("type", "string" if values else "any")
        return kind if isinstance(kind, str) else "|".join(kind)
