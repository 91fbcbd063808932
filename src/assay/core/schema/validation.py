"""Check JSON against one of Assay's own schemas: a built-in tool's, a setting's, a batch line's.

It knows only the common keywords. It meets a user's schema only in reading calls that a model wrote as text.
"""

import json
import operator
import re
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from assay.core.messages import JsonObject
from assay.core.schema.repairs import MAX_DEPTH, follow, has_type, kinds_of, repair, with_right_names
from assay.wording import shortened

T = TypeVar("T")

# Each keyword: the type that it applies to, what must hold, and how to say so.
BOUNDS = {
    "minimum": ("number", operator.ge, "at least {}"),
    "maximum": ("number", operator.le, "at most {}"),
    "exclusiveMinimum": ("number", operator.gt, "above {}"),
    "exclusiveMaximum": ("number", operator.lt, "below {}"),
    "minLength": ("string", operator.ge, "at least {} characters long"),
    "maxLength": ("string", operator.le, "at most {} characters long"),
    "minItems": ("array", operator.ge, "at least {} items long"),
    "maxItems": ("array", operator.le, "at most {} items long"),
}


class InvalidValueError(ValueError):
    """Says which part of a value is wrong, in words for the model. `names` are the top-level fields at fault."""

    def __init__(self, message: str, names: Collection[object] = ()) -> None:
        super().__init__(message)
        self.names = names


def conform(value: Any, schema: JsonObject) -> Any:
    """The value as the schema wants it, with near misses repaired."""
    return with_repairs(value, schema, lambda candidate: check(candidate, schema))[0]


def with_repairs(value: Any, schema: JsonObject, validate: Callable[[Any], T]) -> tuple[Any, T]:
    """The JSON that `validate` accepted, and what it made of it. Only what it refuses is converted."""
    _check_depth(value)
    renamed = with_right_names(value, schema)
    try:
        return renamed, validate(renamed)
    except InvalidValueError as refusal:
        problem = refusal
    repaired = repair(renamed, schema)
    if isinstance(renamed, dict) and any(name in renamed for name in problem.names):
        repaired |= {name: item for name, item in renamed.items() if name not in problem.names}
    try:
        return repaired, validate(repaired)
    except InvalidValueError as refusal:
        problem = refusal
    if renamed != value:  # What looked like a mistake in a name may have been meant.
        try:
            return value, validate(value)
        except InvalidValueError:
            pass
    raise problem


def check(value: Any, schema: JsonObject) -> None:
    """Raises InvalidValueError unless the value fits as it stands."""
    _check(value, schema, schema, "", 0)


def check_names(value: JsonObject, known: Collection[str], prefix: str = "") -> None:
    for name in value:
        if name not in known:
            raise InvalidValueError(f"{prefix}{name} is not known; the names are {', '.join(known) or 'none'}")


def shown(value: Any, limit: int = 60) -> str:
    return shortened(json.dumps(value, ensure_ascii=False, default=str), limit)


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = [part for part in level if isinstance(part, dict | list)]
        level = [item for part in nested for item in (part.values() if isinstance(part, dict) else part)]
        if not level:
            return
    raise InvalidValueError(f"the value is nested more than {MAX_DEPTH} deep")


def _check(value: Any, schema: Any, root: JsonObject, where: str, depth: int) -> None:
    if not isinstance(schema, dict) or depth > 4 * MAX_DEPTH:
        return
    subject = where or "the value"
    for part in [follow(schema.get("$ref"), root), *schema.get("allOf", ())]:
        _check(value, part, root, where, depth + 1)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        _check_union(value, options, root, where, depth)
    if (kinds := kinds_of(schema)) and not any(has_type(value, kind) for kind in kinds):
        raise InvalidValueError(f"{subject} must be of type {' or '.join(kinds)}, not {shown(value)}")
    choices = [schema["const"]] if "const" in schema else schema.get("enum")
    if choices and value not in choices:
        raise InvalidValueError(f"{subject} must be one of {shown(choices, 400)}, not {shown(value)}")
    _check_bounds(value, schema, subject)
    if isinstance(value, list):
        fixed = schema.get("prefixItems", ())
        for index, item in enumerate(value):
            inner = fixed[index] if index < len(fixed) else schema.get("items")
            _check(item, inner, root, f"{where}[{index}]", depth + 1)
    elif isinstance(value, dict):
        _check_fields(value, schema, root, f"{where}." if where else "", depth)


def _check_union(value: Any, options: list[Any], root: JsonObject, where: str, depth: int) -> None:
    problems = []
    for option in options:
        try:
            return _check(value, option, root, where, depth + 1)
        except InvalidValueError as problem:
            problems.append(str(problem))
    raise InvalidValueError(", or ".join(dict.fromkeys(problems)))


def _check_fields(value: JsonObject, schema: JsonObject, root: JsonObject, prefix: str, depth: int) -> None:
    known, others = schema.get("properties", {}), schema.get("additionalProperties")
    if others is False and "patternProperties" not in schema:
        check_names(value, known, prefix)
    for name, item in value.items():
        _check(item, known.get(name, others), root, prefix + name, depth + 1)
    if missing := [prefix + name for name in schema.get("required", ()) if name not in value]:
        raise InvalidValueError(f"{', '.join(missing)} {'is' if len(missing) == 1 else 'are'} required")


def _check_bounds(value: Any, schema: JsonObject, subject: str) -> None:
    for keyword, (kind, holds, wording) in BOUNDS.items():
        if type(limit := schema.get(keyword)) in (int, float) and has_type(value, kind):
            size = len(value) if isinstance(value, str | list) else value
            if not holds(size, schema[keyword]):
                raise InvalidValueError(f"{subject} must be {wording.format(limit)}")
    if isinstance(value, str) and "pattern" in schema:
        try:
            matches = re.search(schema["pattern"], value)
        except re.error:
            return  # Another dialect's pattern is for the tool itself to judge.
        if not matches:
            wanted = "not be blank" if schema["pattern"] == r"\S" else f"match {schema['pattern']}"
            raise InvalidValueError(f"{subject} must {wanted}")
