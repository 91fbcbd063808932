"""Fix the near misses that a schema makes unambiguous. Nothing here judges a value: a validator does that next."""

import json
import math
import re
from typing import Any
from urllib.parse import unquote

from assay.core.messages import JsonObject

MAX_DEPTH = 64

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}


def with_right_names(value: Any, schema: JsonObject) -> Any:
    """Fix names in the wrong case, which a validator might drop unnoticed."""
    return _Repairer(schema, renames=True).repair(value, schema, 0)


def with_whole_numbers(value: Any, schema: JsonObject) -> Any:
    """Turn 2.0 into 2 where the schema wants an integer. JSON Schema takes them for the same, and Python does not."""
    return _Repairer(schema, rounds=True).repair(value, schema, 0)


def repair(value: Any, schema: JsonObject) -> Any:
    """Make every repair. A string where a string may stand is never altered."""
    return _Repairer(schema, renames=True, converts=True).repair(value, schema, 0)


def loose_name(name: str) -> str:
    """A name without what models get wrong in one: its case and its separators."""
    return re.sub(r"[-_\s]", "", name).lower()


def has_type(value: Any, kind: str) -> bool:
    if isinstance(value, float) and not math.isfinite(value):
        return False
    return kind not in _TYPES or type(value) in _TYPES[kind]


def kinds_of(schema: JsonObject) -> list[str]:
    kinds = schema.get("type")
    if isinstance(kinds, str):
        return [kinds]
    return [kind for kind in kinds if isinstance(kind, str)] if isinstance(kinds, list) else []


def follow(reference: Any, root: JsonObject) -> JsonObject | None:
    """What a reference points at, if that is in this schema."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    node: Any = root
    try:
        for step in unquote(reference).split("/")[1:]:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return None
    return node if isinstance(node, dict) else None


class _Repairer:
    """Visits each part of a value once. In a union it follows the one member that the value most resembles."""

    def __init__(self, root: JsonObject, renames: bool = False, rounds: bool = False, converts: bool = False) -> None:
        self._root = root
        self._renames = renames
        self._rounds = rounds
        self._converts = converts

    def repair(self, value: Any, schema: Any, depth: int) -> Any:
        options = self._options(schema) if depth <= MAX_DEPTH else []
        if not options:
            return value
        option = options[0]
        if len(options) > 1:
            option = max(options, key=lambda option: self._resemblance(value, option))
        value = self._converted(value, option)
        if isinstance(value, list):
            return [self.repair(item, _item_schema(option, index), depth + 1) for index, item in enumerate(value)]
        if isinstance(value, dict):
            return self._fields(value, option, depth)
        return value

    def _options(self, schema: Any, depth: int = 0) -> list[JsonObject]:
        """The members of a union, or the schema alone, with references and `allOf` merged in."""
        if not isinstance(schema, dict) or depth > 4:
            return []
        for part in [follow(schema.get("$ref"), self._root), *_part(schema, "allOf", list)]:
            if isinstance(part, dict):
                own = {key: item for key, item in schema.items() if key not in ("$ref", "allOf")}
                merged = self._options(part, depth + 1)
                if len(merged) > 1:
                    return [_merged(own, option) for option in merged]
                schema = _merged(own, merged[0]) if merged else own
        members = _part(schema, "anyOf", list) or _part(schema, "oneOf", list)
        if not members:
            return [schema]
        own = {key: item for key, item in schema.items() if key not in ("anyOf", "oneOf")}
        return [_merged(own, option) for member in members for option in self._options(member, depth + 1)]

    def _resemblance(self, value: Any, option: JsonObject) -> tuple[int, ...]:
        converted = self._converted(value, option)
        fits = (_admits(option, value), _admits(option, converted))
        if isinstance(converted, list):
            return *fits, sum(self._admitted(item, _item_schema(option, i)) for i, item in enumerate(converted))
        if not isinstance(converted, dict):
            return fits
        known, names = _part(option, "properties", dict), _names_in(converted, option)
        wrong_tags = sum(
            not self._admitted(self.repair(converted[sent], known[name], MAX_DEPTH), known[name])
            for sent, name in names.items()
            if name in known and isinstance(converted[sent], str) and _choices(known[name])
        )
        missing = sum(name not in names.values() for name in _part(option, "required", list))
        return (
            *fits,
            -wrong_tags,
            -missing,
            sum(name in known for name in names.values()),
            sum(self._admitted(item, known[sent]) for sent, item in converted.items() if sent in known),
        )

    def _admitted(self, value: Any, schema: Any) -> bool:
        options = self._options(schema)
        return not options or any(_admits(option, value) for option in options)

    def _converted(self, value: Any, option: JsonObject) -> Any:
        kinds = kinds_of(option)
        if not any(has_type(value, kind) for kind in kinds):
            if self._converts:
                value = next((converted for kind in kinds if has_type(converted := _as_type(value, kind), kind)), value)
            elif self._rounds and type(value) is float and "integer" in kinds:
                value = _as_type(value, "integer")
        if self._converts and (choices := _choices(option)) and value not in choices:
            near = [choice for choice in choices if str(choice).lower() == str(value).strip().lower()]
            return near[0] if len(near) == 1 else value
        return value

    def _fields(self, value: JsonObject, option: JsonObject, depth: int) -> JsonObject:
        required = _part(option, "required", list)
        repaired = {}
        names = _names_in(value, option) if self._renames else {name: name for name in value}
        for sent, name in names.items():
            item, schema = value[sent], _field_schema(option, name)
            # Models often write null for "left out".
            if self._converts and item is None and name not in required and not self._admitted(None, schema):
                continue
            repaired[name] = self.repair(item, schema, depth + 1)
        return repaired


def _part(schema: Any, keyword: str, kind: type[Any]) -> Any:
    """A keyword's value, or an empty one where a schema from elsewhere has something odd there."""
    found = schema.get(keyword) if isinstance(schema, dict) else None
    return found if isinstance(found, kind) else kind()


def _merged(first: JsonObject, second: JsonObject) -> JsonObject:
    return {
        **first,
        **second,
        "properties": _part(first, "properties", dict) | _part(second, "properties", dict),
        "required": _part(first, "required", list) + _part(second, "required", list),
    }


def _choices(schema: Any) -> list[Any]:
    if isinstance(schema, dict) and "const" in schema:
        return [schema["const"]]
    choices: list[Any] = _part(schema, "enum", list)
    return choices


def _admits(option: JsonObject, value: Any) -> bool:
    """Whether the value has the right type and is among the choices. What is inside it is not looked at."""
    kinds, choices = kinds_of(option), _choices(option)
    return (not kinds or any(has_type(value, kind) for kind in kinds)) and (not choices or value in choices)


def _item_schema(option: JsonObject, index: int) -> Any:
    fixed = _part(option, "prefixItems", list) or _part(option, "items", list)
    return fixed[index] if index < len(fixed) else option.get("items")


def _field_schema(option: JsonObject, name: str) -> Any:
    if name in (known := _part(option, "properties", dict)):
        return known[name]
    matched = _by_pattern(option, name)
    return matched[0] if matched else option.get("additionalProperties")


def _by_pattern(option: JsonObject, name: str) -> list[Any]:
    try:
        return [part for pattern, part in _part(option, "patternProperties", dict).items() if re.search(pattern, name)]
    except re.error:
        return [True]


def _names_in(value: JsonObject, option: JsonObject) -> dict[str, str]:
    """For each name that was sent, the name that was meant."""
    known = _part(option, "properties", dict)
    names = {name: name for name in value}
    if known and (unknown := [name for name in value if name not in known and not _by_pattern(option, name)]):
        free = {loose_name(name): name for name in known if name not in value}
        for name in unknown:
            names[name] = free.pop(loose_name(name), name)
    return names


def _as_type(value: Any, kind: str) -> Any:
    if kind == "string":
        return json.dumps(value) if type(value) in (int, float) else value
    if isinstance(value, str):
        try:
            parsed = json.loads(value.lower() if kind == "boolean" else value)
        except (ValueError, RecursionError):
            return [value] if kind == "array" and not value.lstrip().startswith("[") else value
        value = [value] if kind == "array" and not isinstance(parsed, list) else parsed
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    return [value] if kind == "array" and isinstance(value, dict) else value
