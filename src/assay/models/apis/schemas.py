"""JSON Schemas in the forms that services accept.

These only guide the model: Assay validates calls and answers against the original.
"""

from collections.abc import Iterator
from itertools import count
from typing import Any

from assay.core.messages import JsonObject
from assay.core.schema.repairs import follow

MAX_DEPTH = 40
# References that are written out can multiply, so a plain schema stops going into detail after this many parts.
MAX_PLAIN_PARTS = 2_000

_COMBINERS = ("anyOf", "oneOf", "allOf")
_HOLD_ONE = ("items", "contains", "not", "if", "then", "else", "propertyNames")
_HOLD_NAMED = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_TYPES = {name: name for name in ("object", "array", "string", "integer", "number", "boolean", "null")}
_TYPES |= {"dict": "object", "list": "array", "str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_KEPT_KEYWORDS = ("type", "description", "enum", "const", "required")


def object_schema(schema: JsonObject) -> JsonObject:
    """A tool's schema as every service wants it: valid in the 2020 draft, and a plain object at its root."""
    root = _repaired(schema, schema)
    branches = [branch for combiner in _COMBINERS for branch in root.pop(combiner, ())]
    if "$ref" in root:
        root = _repaired(follow(root.pop("$ref"), schema), schema) | root
        branches += [branch for combiner in _COMBINERS for branch in root.pop(combiner, ())]
    properties = root.get("properties", {})
    for branch in branches:
        if "$ref" in branch:
            branch = _repaired(follow(branch["$ref"], schema), schema)
        properties = branch.get("properties", {}) | properties
    kept = {keyword: value for keyword, value in root.items() if keyword not in ("enum", "const", "not", "$ref")}
    if "required" in kept:
        kept["required"] = [name for name in kept["required"] if name in properties]
    return kept | {"type": "object", "properties": properties}


def plain_schema(schema: JsonObject) -> JsonObject:
    """A tool's schema with only types, descriptions and choices of text, and with its references written out."""
    root = object_schema(schema)
    return _plain(root, root, (), count()) | {"type": "object"}


def closed_schema(schema: JsonObject, all_required: bool = False) -> JsonObject | None:
    """The schema in the subset that services enforce, or None if that would rule out valid answers."""

    def close(node: Any, inside: tuple[str, ...]) -> JsonObject:
        if not isinstance(node, dict) or node.keys() & {"allOf", "prefixItems", "patternProperties"}:
            raise LookupError
        if reference := node.get("$ref"):
            if reference in inside:
                raise LookupError
            return close(schema["$defs"][reference.removeprefix("#/$defs/")], (*inside, reference))
        closed = {keyword: node[keyword] for keyword in _KEPT_KEYWORDS if keyword in node}
        if branches := node.get("anyOf") or node.get("oneOf"):
            return closed | {"anyOf": [close(branch, inside) for branch in branches]}
        kinds = node["type"] if isinstance(node["type"], list) else [node["type"]]
        if "array" in kinds:
            closed["items"] = close(node["items"], inside)
        if "object" in kinds:
            if node.get("additionalProperties"):
                raise LookupError
            closed["properties"] = {name: close(inner, inside) for name, inner in node["properties"].items()}
            closed["additionalProperties"] = False
            if all_required:
                closed["required"] = list(node["properties"])
        return closed

    try:
        return close(schema, ())
    except LookupError:
        return None


def openai_format(schema: JsonObject) -> JsonObject:
    """The fields that both OpenAI formats use to ask for JSON: enforced where the schema allows, else a guide."""
    strict = closed_schema(schema, all_required=True) if schema.get("type") == "object" else None
    return {"name": "answer", "schema": strict or schema, "strict": strict is not None}


def _repaired(node: Any, root: JsonObject, depth: int = 0) -> JsonObject:
    """One schema and those inside it, without the forms that are invalid or that some service rejects."""
    if not isinstance(node, dict) or depth > MAX_DEPTH:
        return {}
    if isinstance(node.get("items"), list):  # A tuple, as older drafts wrote it.
        node = node | {"prefixItems": node["items"], "items": node.get("additionalItems", True)}
    fixed: JsonObject = {}
    for keyword, value in node.items():
        if keyword in _HOLD_NAMED:
            pairs = value.items() if isinstance(value, dict) else ()
            fixed[keyword] = {name: _repaired(inner, root, depth + 1) for name, inner in pairs}
        elif keyword in (*_COMBINERS, "prefixItems"):
            if isinstance(value, list) and value:
                fixed[keyword] = [_repaired(inner, root, depth + 1) for inner in value]
        elif keyword in _HOLD_ONE or (keyword == "additionalProperties" and not isinstance(value, bool)):
            fixed[keyword] = _repaired(value, root, depth + 1)
        elif keyword == "type":
            names = (_TYPES.get(str(name).lower()) for name in (value if isinstance(value, list) else [value]))
            if kinds := list(dict.fromkeys(filter(None, names))):
                fixed[keyword] = kinds if len(kinds) > 1 else kinds[0]
        elif _is_usable(keyword, value, root):
            fixed[keyword] = value
    if "required" in fixed:
        named = fixed["properties" if "properties" in fixed else "required"]
        fixed["required"] = list(dict.fromkeys(n for n in fixed["required"] if isinstance(n, str) and n in named))
    if "array" in fixed.get("type", ()) and not fixed.get("items"):
        fixed["items"] = _any_of(fixed.get("prefixItems", ()))
    return fixed


def _is_usable(keyword: str, value: Any, root: JsonObject) -> bool:
    if keyword == "$ref":
        return follow(value, root) is not None
    if keyword in ("required", "enum", "examples"):
        return isinstance(value, list) and (bool(value) or keyword == "required")
    if keyword in ("description", "title", "pattern", "format"):
        return isinstance(value, str)
    if keyword.startswith(("min", "max", "exclusiveM", "multipleOf")):
        return type(value) in (int, float)
    return keyword not in ("$schema", "$id", "additionalItems")


def _any_of(branches: Any) -> JsonObject:
    distinct = list({repr(branch): branch for branch in branches}.values())
    if len(distinct) > 1:
        return {"anyOf": distinct}
    return distinct[0] if distinct else {}


def _plain(node: JsonObject, root: JsonObject, inside: tuple[str, ...], parts: Iterator[int]) -> JsonObject:
    if next(parts) > MAX_PLAIN_PARTS or len(inside) > MAX_DEPTH:
        return {}
    plain: JsonObject = {keyword: node[keyword] for keyword in ("type", "description") if keyword in node}
    if reference := node.get("$ref"):
        if reference in inside:
            return {"type": "object"} | plain
        return _plain(_repaired(follow(reference, root), root), root, (*inside, reference), parts) | plain

    def inner(child: JsonObject) -> JsonObject:
        return _plain(child, root, (*inside, ""), parts)

    choices = [node["const"]] if "const" in node else node.get("enum", [])
    if choices and all(isinstance(choice, str) and choice for choice in choices):
        plain |= {"type": "string", "enum": choices}
    if "properties" in node:
        plain["properties"] = {name: inner(child) for name, child in node["properties"].items()}
        if required := node.get("required"):
            plain["required"] = required
    if "items" in node:
        plain["items"] = inner(node["items"])
    for branch in map(inner, node.get("allOf", ())):
        plain = branch | plain
    return _any_of(map(inner, node.get("anyOf") or node.get("oneOf") or ())) | plain
