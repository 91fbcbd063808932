"""Between JSON and Python objects, in both directions."""

import base64
import dataclasses
import enum
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePath
from typing import Any, TypeVar, get_args, get_origin

from assay.core.schema.signatures import MAPPINGS, SEQUENCES, bare, field_types, schema_of, union_members
from assay.core.schema.validation import InvalidValueError, check

T = TypeVar("T")

# Metadata for a dataclass field that `to_json` leaves out.
NOT_IN_JSON = {"assay.json": False}


def as_list(given: Iterable[T] | None) -> list[T]:
    """A caller's list. One item stands for a list of one, so that a string is never taken letter by letter."""
    items: Any = given
    if isinstance(items, Iterable) and not isinstance(items, str):
        return list(items)
    return [] if items is None else [items]


def build(value: Any, hint: Any) -> Any:
    """The object of one of Assay's own types, for JSON that already conforms to `schema_of(hint)`."""
    hint = bare(hint)
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if value is None:
        return None
    if members := union_members(hint):
        return build(value, next((member for member in members if _fits(value, member)), Any))
    if origin in SEQUENCES:
        items = [build(item, arguments[0] if arguments else Any) for item in value]
        return origin(items) if origin in (tuple, set, frozenset) else items
    if origin in MAPPINGS and arguments:
        return {key: build(item, arguments[1]) for key, item in value.items()}
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints = field_types(hint)
        return hint(**{name: build(item, hints[name]) for name, item in value.items() if name in hints})
    if isinstance(hint, type) and issubclass(hint, PurePath | float):
        return hint(value)
    return value


def _fits(value: Any, hint: Any) -> bool:
    try:
        check(value, schema_of(hint))
    except InvalidValueError:
        return False
    return True


def to_json(value: Any, otherwise: Callable[[Any], Any] = str) -> Any:
    """Plain JSON data for an object. Bytes become base64. What has no JSON form and no text goes to `otherwise`."""

    def convert(value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return convert(value.value)
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, type):
            return otherwise(value)
        if dataclasses.is_dataclass(value):
            if type(value).__module__.startswith("assay.") and hasattr(value, "to_json"):
                return value.to_json()
            fields = (field.name for field in dataclasses.fields(value) if field.metadata != NOT_IN_JSON)
            return {name: convert(getattr(value, name)) for name in fields}
        if hasattr(type(value), "model_dump"):
            return value.model_dump(mode="json")
        if isinstance(value, bytes | bytearray | memoryview):
            return base64.b64encode(value).decode()
        if hasattr(type(value), "isoformat"):  # A date or a time.
            return value.isoformat()
        # As `dict()` does, take anything with keys for a mapping, such as a database's row.
        if isinstance(value, Mapping) or (hasattr(type(value), "keys") and hasattr(value, "__getitem__")):
            return {str(convert(key)): convert(value[key]) for key in value.keys()}  # noqa: SIM118
        if isinstance(value, set | frozenset):
            return sorted(map(convert, value), key=str)
        if hasattr(type(value), "tolist"):  # The text of an array leaves most of it out.
            return convert(value.tolist())
        if type(value).__str__ is not object.__str__ and not isinstance(value, list | tuple):  # type: ignore[comparison-overlap]
            return str(value)
        return [convert(item) for item in value] if isinstance(value, Iterable) else otherwise(value)

    return convert(value)
