"""Read a function's signature and docstring, and describe Assay's own types as JSON Schema."""

import collections.abc
import dataclasses
import enum
import functools
import inspect
import re
import sys
import types
import typing
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal, NamedTuple, NoReturn, TypeAlias, TypeVar, Union, get_args, get_origin

from assay.core.messages import JsonObject
from assay.errors import UsageError

T = TypeVar("T")
EMPTY = inspect.Parameter.empty
SEQUENCES = (list, tuple, set, frozenset, collections.abc.Sequence)
MAPPINGS = (dict, collections.abc.Mapping)

_SCALARS = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_SECTION = re.compile(r"^(Args|Arguments|Parameters|Returns|Raises|Yields)(:|\n-{3,})\s*$|^:(param|returns?)\b", re.M)


class _FromContext:
    """Marks a parameter that the run's context fills."""

    @staticmethod
    def __get_pydantic_core_schema__(*_: object) -> NoReturn:
        """Reached only where the mark was not noticed, and there the model would get to fill the value."""
        raise UsageError("Context[…] must be the whole type of a tool's parameter. Give it a parameter of its own.")


# A parameter of type `Context[Customer]` receives the run's context, a `Customer`. The model never sees it.
Context: TypeAlias = Annotated[T, _FromContext]


class Parameter(NamedTuple):
    hint: Any
    default: Any = EMPTY
    note: str = ""


class Signature(NamedTuple):
    """`parameters` are those that the model fills."""

    summary: str
    parameters: dict[str, Parameter]

    @property
    def types(self) -> dict[str, Any]:
        return {name: parameter.hint for name, parameter in self.parameters.items()}


def read_signature(function: Callable[..., Any]) -> Signature:
    inner = function.func if isinstance(function, functools.partial) else function
    doc = inspect.getdoc(inner) or ""
    section = _SECTION.search(doc)
    summary, notes = (doc[: section.start()], doc[section.start() :]) if section else (doc, "")
    parameters = {}
    for name, parameter in _open_parameters(function).items():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise UsageError(f"Tool parameter {name} is positional-only. Remove the / from the signature.")
        hint = _resolve(parameter.annotation, inner)
        if not _is_context(hint):
            parameters[name] = Parameter(hint, parameter.default, _parameter_note(notes, name))
    return Signature(summary.strip(), parameters)


def context_parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    """The parameters that are marked `Context`. The types of the others need not be known."""
    inner = function.func if isinstance(function, functools.partial) else function
    found = {}
    for name, parameter in _open_parameters(function).items():
        try:
            hint = _resolve(parameter.annotation, inner)
        except Exception:
            if "Context[" in str(parameter.annotation):
                raise
            continue
        if _is_context(hint):
            found[name] = Parameter(hint, parameter.default)
    return found


def is_instance(value: object, hint: Any) -> bool:
    """As far as can be told at run time: a protocol or a TypedDict passes whatever is not None."""
    hint = bare(hint)
    if members := union_members(hint):
        return any(is_instance(value, member) for member in members)
    try:
        return isinstance(value, get_origin(hint) or hint)
    except TypeError:
        return value is not None


def _is_context(hint: Any) -> bool:
    if type(hint).__name__ == "TypeAliasType":
        return _is_context(hint.__value__)
    if get_origin(hint) is Annotated:
        return any(mark is _FromContext for mark in hint.__metadata__)
    return any(map(_is_context, union_members(hint)))


def _open_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    # What a partial has bound, such as a key, is neither shown to the model nor open to it.
    bound = function.keywords if isinstance(function, functools.partial) else {}
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # Some of Python's own functions have none.
        return {}
    return {
        name: parameter
        for index, (name, parameter) in enumerate(parameters.items())
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and name not in bound
        and not (index == 0 and name in ("self", "cls"))
    }


def _resolve(annotation: Any, function: Callable[..., Any]) -> Any:
    """Evaluate one annotation, so that a return type imported only for type checking does no harm."""
    if annotation is inspect.Parameter.empty:
        return Any
    names = getattr(inspect.unwrap(function), "__globals__", {})
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    try:
        return typing.get_type_hints(holder, names, include_extras=True)["value"]
    except NameError as error:
        # A postponed annotation may name a class local to a function that is still running.
        frame: types.FrameType | None = sys._getframe()
        while frame:
            if frame.f_globals is names and error.name in frame.f_locals:
                return typing.get_type_hints(holder, names, dict(frame.f_locals), include_extras=True)["value"]
            frame = frame.f_back
        raise UsageError(f"Cannot resolve the type {annotation!r}: {error}. Import it at run time.") from None


def _parameter_note(notes: str, name: str) -> str:
    """A parameter's description in Google, Sphinx or NumPy style."""
    if name not in notes:  # Which spares compiling three patterns for it.
        return ""
    continuation = r"((?:\n\1[ \t]+.*)*)"
    for pattern in (
        rf"^([ \t]+){name}(?: \(.*?\))?:(.*){continuation}",
        rf"^():param (?:\S+ )?{name}:(.*){continuation}",
        rf"^(){name}(?: :.*)?$(){continuation}",
    ):
        if found := re.search(pattern, notes, re.M):
            return " ".join((found[2] + found[3]).split())
    return ""


def schema_of(hint: Any) -> JsonObject:
    """The schema of one of Assay's own types: a scalar, a `Literal`, a collection, a union or a dataclass of those."""
    hint = bare(hint)
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if hint in (Any, object):
        return {}
    if hint in _SCALARS:
        return {"type": _SCALARS[hint]}
    if members := union_members(hint):
        return {"anyOf": [schema_of(member) for member in members]}
    if origin is Literal:
        return {"type": _SCALARS[type(arguments[0])], "enum": list(arguments)}
    if origin in SEQUENCES:
        return {"type": "array", "items": schema_of(arguments[0]) if arguments else {}}
    if origin in MAPPINGS:
        return {"type": "object", "additionalProperties": schema_of(arguments[1]) if arguments else {}}
    if isinstance(hint, type) and issubclass(hint, PurePath):
        return {"type": "string"}
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints, fields = field_types(hint), inspect.signature(hint).parameters
        return object_schema({name: Parameter(hints[name], field.default) for name, field in fields.items()})
    raise TypeError(f"{hint!r} is not among the types that Assay's own schemas may use")


def object_schema(parameters: Mapping[str, Parameter]) -> JsonObject:
    properties = {}
    for name, parameter in parameters.items():
        properties[name] = with_default(schema_of(parameter.hint), parameter.default)
        if parameter.note:
            properties[name]["description"] = parameter.note
    schema = {"type": "object", "properties": properties}
    required = [name for name, parameter in parameters.items() if parameter.default is EMPTY]
    return schema | {"required": required} if required else schema


def with_default(schema: JsonObject, default: Any) -> JsonObject:
    """The schema of a property, with its default if that is worth the tokens."""
    if default is None and "anyOf" in schema:
        # Leaving the parameter out already says None.
        rest = [option for option in schema["anyOf"] if option != {"type": "null"}]
        others = {keyword: part for keyword, part in schema.items() if keyword != "anyOf"}
        return (rest[0] if len(rest) == 1 else {"anyOf": rest}) | others
    default = default.value if isinstance(default, enum.Enum) else default
    return schema | {"default": default} if isinstance(default, str | int | float) and default else schema


def field_types(record: type) -> dict[str, Any]:
    try:
        return typing.get_type_hints(record, localns={record.__name__: record}, include_extras=True)
    except NameError as error:
        raise UsageError(
            f"Cannot resolve the types of {record.__name__}: {error}. Define it at module level."
        ) from None


def bare(hint: Any) -> Any:
    """A hint without the wrappers that do not change its values."""
    while True:
        if get_origin(hint) is Annotated:
            hint = get_args(hint)[0]
        elif hasattr(hint, "__supertype__"):
            hint = hint.__supertype__
        elif type(hint).__name__ == "TypeAliasType":
            hint = hint.__value__
        else:
            return hint


def union_members(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, types.UnionType) else ()
