"""A tool is one value: schema, handler, effect and traits."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    Self,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    get_args,
    overload,
)

from assay.core.events import Stop
from assay.core.messages import Attachment, JsonObject
from assay.core.model import ToolSpec
from assay.core.schema.repairs import loose_name
from assay.core.schema.shapes import Both, OwnShape, Parsed, Shape
from assay.core.schema.signatures import (
    EMPTY,
    Parameter,
    bare,
    context_parameters,
    is_instance,
    object_schema,
    read_signature,
)
from assay.core.traits import Traits
from assay.errors import UsageError

if TYPE_CHECKING:  # With defaults, a bare `Tool` is any tool. Python 3.11 has them only for a type checker.
    import typing_extensions

    P = typing_extensions.ParamSpec("P", default=...)
    R = typing_extensions.TypeVar("R", default=Any, covariant=True)
else:
    P, R = ParamSpec("P"), TypeVar("R", covariant=True)
Owner = TypeVar("Owner")
Rest = ParamSpec("Rest")

Effect: TypeAlias = Literal["read", "write", "execute"]

# A tool's name as every service accepts it.
PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


@dataclass(frozen=True)
class Output:
    """What a handler returns when plain text is not enough. `stop` ends the turn.

    `needs` names the permission, as a rule such as `network`, without which the call could not succeed.
    """

    text: str
    attachments: tuple[Attachment, ...] = ()
    is_error: bool = False
    summary: str = ""
    stop: Stop | None = None
    needs: str = ""

    @staticmethod
    def error(message: str) -> "Output":
        return Output(f"error: {message}", is_error=True)


class Preview(Protocol):
    """An edit as it would be made. `notes` say where it would differ from what was asked."""

    @property
    def diff(self) -> str: ...
    @property
    def notes(self) -> tuple[str, ...]: ...


@dataclass(frozen=True)
class Tool(Generic[P, R]):
    """`effect` decides what runs in parallel, what needs approval and when to snapshot.

    It may be a function of the arguments. The default is the cautious one. `timeout` is in seconds, for one call.
    """

    name: str
    description: str
    parameters: JsonObject
    handler: Callable[P, R]
    effect: Effect | Callable[[JsonObject], Effect] = "execute"
    timeout: float | None = field(default=None, kw_only=True)
    # The Python type of each parameter, where the schema came from a signature.
    types: dict[str, Any] | None = field(default=None, repr=False, kw_only=True)
    traits: Traits = field(default=Traits(), repr=False, kw_only=True)
    # Takes the handler's arguments and changes nothing. It raises where the handler would fail.
    preview: Callable[..., Preview] | None = field(default=None, repr=False, kw_only=True)
    # What `tool` made from the signature. It is kept, because a method's tool is copied at each use.
    _typed: Shape | None = field(default=None, repr=False, compare=False, kw_only=True)
    _from_context: dict[str, Parameter] | None = field(default=None, repr=False, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        if not PORTABLE_NAME.fullmatch(self.name):
            raise UsageError(f"{self.name!r} cannot name a tool. Pass name= with up to 64 letters, digits, _ or -.")
        if not callable(self.effect) and self.effect not in get_args(Effect):
            raise UsageError(f"Unknown effect {self.effect!r} for tool {self.name}. Use read, write or execute.")
        if self.parameters.get("type") != "object":
            raise UsageError(f'The schema of tool {self.name} must have "type": "object" at its root.')
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise UsageError(f"The timeout of tool {self.name} is {self.timeout!r}. Give a number of seconds above 0.")
        if self._from_context is None:  # A class that is local to the caller can be found only now.
            object.__setattr__(self, "_from_context", {} if self.traits.built_in else context_parameters(self.handler))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.handler(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Tool[Concatenate[Owner, Rest], R]", instance: Owner, owner: type | None = None
    ) -> "Tool[Rest, R]": ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """Bind like a function, so that `@tool` works on methods."""
        if instance is None or not inspect.isfunction(self.handler):
            return self
        return replace(self, handler=self.handler.__get__(instance, owner))

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.parameters)

    def effect_of(self, arguments: JsonObject) -> Effect:
        if not callable(self.effect):
            return self.effect
        effect = self.effect(arguments)
        if effect not in get_args(Effect):
            raise UsageError(f"the effect function of {self.name} gave {effect!r}, not read, write or execute.")
        return effect

    def parse(self, arguments: JsonObject) -> Parsed:
        """Repair and validate a model's arguments. Raises InvalidValueError."""
        return self._shape.parse(arguments)

    def from_context(self, context: object) -> dict[str, object]:
        """The arguments that the run's context fills. Raises UsageError if it is missing or of another type."""
        filled = {}
        for name, parameter in (self._from_context or {}).items():
            if context is None and parameter.default is not EMPTY:
                continue
            if not is_instance(context, parameter.hint):
                given = "none" if context is None else f"a {type(context).__name__}"
                wanted = getattr(bare(parameter.hint), "__name__", "value")
                raise UsageError(
                    f"The tool {self.name} needs a {wanted} as its context, and got {given}. Pass context=."
                )
            filled[name] = context
        return filled

    @cached_property
    def _shape(self) -> Shape:
        if self.traits.built_in:
            return OwnShape(self.parameters, self.types or {})
        if self._typed and self._typed.schema is self.parameters:
            return self._typed
        from assay.core.schema.raw import RawShape

        if self.types is None:
            return RawShape(self.parameters)
        from assay.core.schema.typed import ArgumentsShape

        # The schema was written apart from the types, so both must hold.
        names = self.parameters.get("properties", {})
        typed = self._typed or ArgumentsShape({name: Parameter(self.types.get(name, Any), None) for name in names})
        return Both(RawShape(self.parameters), typed)


class ToolOptions(TypedDict, total=False):
    name: str | None
    description: str | None
    parameters: JsonObject | None
    effect: Effect | Callable[[JsonObject], Effect]
    timeout: float | None


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    parameters: JsonObject | None = None,
    effect: Effect | Callable[[JsonObject], Effect] = "execute",
    timeout: float | None = None,
    **options: Any,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool from a function. The schema comes from its signature and docstring, or from `parameters`."""
    if options:
        raise UsageError(
            f"tool() has no option {next(iter(options))}. It takes {', '.join(ToolOptions.__annotations__)}."
        )

    def make(handler: Callable[..., Any]) -> Tool:
        if not callable(handler):
            raise UsageError(f"tool() takes a function, not {handler!r}. Give a name as tool(name=…).")
        label: str = name or getattr(getattr(handler, "func", handler), "__name__", "")
        if parameters is not None:
            return Tool(
                label, description or inspect.getdoc(handler) or "", parameters, handler, effect, timeout=timeout
            )
        from assay.core.schema.typed import ArgumentsShape

        signature = read_signature(handler)
        typed, summary = ArgumentsShape(signature.parameters), description or signature.summary
        return Tool(label, summary, typed.schema, handler, effect, timeout=timeout, types=signature.types, _typed=typed)

    return make if function is None else make(function)


def built_in(
    effect: Effect | Callable[[JsonObject], Effect],
    traits: Traits,
    *,
    name: str | None = None,
    preview: Callable[..., Preview] | None = None,
) -> Callable[[Callable[..., Any]], Tool]:
    """Like `tool`, for Assay's own tools. They declare their traits, and their simple types need no pydantic."""

    def make(handler: Callable[..., Any]) -> Tool:
        signature = read_signature(handler)
        schema, own = object_schema(signature.parameters), replace(traits, built_in=True)
        label = name or handler.__name__
        return Tool(
            label, signature.summary, schema, handler, effect, types=signature.types, traits=own, preview=preview
        )

    return make


class Registry:
    """The tools on offer. It may change at any time, also from inside a tool."""

    def __init__(self, tools: Iterable[Callable[..., Any]] = ()) -> None:
        self._tools: dict[str, Tool] = {}
        self.add(*tools)

    def add(self, *tools: Callable[..., Any]) -> None:
        """Add tools or plain functions. One with a name already in use replaces its namesake."""
        self._tools = self._tools | _by_name(tools)

    def remove(self, *tools: str | Callable[..., Any]) -> None:
        names = {t if isinstance(t, str) else t.name if isinstance(t, Tool) else t.__name__ for t in tools}
        if unknown := names - self._tools.keys():
            raise UsageError(f"No tool is named {', '.join(sorted(unknown))}. Tools: {', '.join(self._tools)}.")
        self._tools = {name: t for name, t in self._tools.items() if name not in names}

    def set(self, *tools: Callable[..., Any]) -> None:
        self._tools = _by_name(tools)

    def find(self, name: str) -> Tool | None:
        """The tool of that name, or the only one that differs from it in case or separators alone."""
        if name in self._tools:
            return self._tools[name]
        near = [t for t in self if loose_name(t.name) == loose_name(name)]
        return near[0] if len(near) == 1 else None

    def traits_of(self, name: str) -> Traits:
        """The traits of the tool that a call of this name would reach."""
        found = self.find(name)
        return found.traits if found else Traits()

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)

    def __contains__(self, name: object) -> bool:
        return name in self._tools


def _by_name(tools: Iterable[Callable[..., Any]]) -> dict[str, Tool]:
    made = []
    for candidate in tools:
        if not callable(candidate):
            raise UsageError(f"Expected a tool or a function, not {type(candidate).__name__}. Unpack a list with *.")
        made.append(candidate if isinstance(candidate, Tool) else tool(candidate))
    return {t.name: t for t in made}
