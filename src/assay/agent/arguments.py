"""Refuse a caller's mistake where it is made. Later it would be a traceback from deep in a turn, or pass unseen."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import TypedDict

from assay.core.events import Emit
from assay.core.model import Model
from assay.core.schema.values import as_list
from assay.core.turn import Hook
from assay.errors import UsageError


class ModelOptions(TypedDict, total=False):
    base_url: str | None
    effort: str | None
    tool_protocol: str
    window: int | None
    fallbacks: Sequence[str]
    prices: Mapping[str, Mapping[str, float]] | None
    retries: int | None
    api_key: str | None
    headers: Mapping[str, str] | None
    temperature: float | None
    max_output_tokens: int | None


MODEL_OPTIONS = tuple(ModelOptions.__annotations__)
_SEAMS = ("before_request", "around_call", "before_stop", "aclose")


def check_model(model: object, options: Iterable[str]) -> None:
    if not isinstance(model, str | Model | None):
        raise UsageError(f"{model!r} is not a model. Give 'provider:name' or an instance of assay.Model.")
    if unknown := [name for name in options if name not in MODEL_OPTIONS]:
        raise UsageError(f"There is no argument {unknown[0]}. Those for the model are: {', '.join(MODEL_OPTIONS)}.")


def check_limits(max_steps: object, max_tokens: object, timeout: object, max_cost: object) -> None:
    if not isinstance(max_steps, int) or max_steps < 1:
        raise UsageError(f"max_steps is {max_steps!r}. It must be at least 1.")
    for name, limit in (("max_tokens", max_tokens), ("timeout", timeout), ("max_cost", max_cost)):
        if limit is not None and not (isinstance(limit, int | float) and limit > 0):
            raise UsageError(f"{name} is {limit!r}. Give a number above 0, or None for no limit.")


def check_approve(approve: object) -> None:
    if approve not in (None, "pause") and not callable(approve):
        raise UsageError(f'approve is {approve!r}. Give a function that takes an Approval, or "pause".')


def checked_hooks(hooks: Iterable[Hook]) -> list[Hook]:
    given = as_list(hooks)
    for hook in given:
        if not isinstance(hook, Hook):
            raise UsageError(f"{hook!r} is not a hook. Give an instance of a subclass of assay.Hook.")
        if plain := [seam for seam in _SEAMS if not inspect.iscoroutinefunction(getattr(hook, seam))]:
            raise UsageError(f"{type(hook).__name__}.{plain[0]} must be written with async def.")
    return given


def checked_listener(listener: Emit) -> Emit:
    if not callable(listener) or inspect.iscoroutinefunction(listener):
        raise UsageError("on_event must be a plain function. To handle events in async code, use astream.")
    return listener
