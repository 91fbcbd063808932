"""What a model costs: the user's own price, or its list price from the genai-prices table."""

import json
import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, NamedTuple

from assay.core.messages import Usage
from assay.core.threads import in_thread
from assay.errors import UsageError
from assay.places import cache_dir, private_dir, write_whole

CACHE_FORMAT = 1
MAX_CACHED_PRICES = 200

# Assay's name for each rate, and the table's.
_TOKEN_RATES = {"input": "input_mtok", "output": "output_mtok", "cached": "cache_read_mtok"}
_TOKEN_RATES |= {"cache_write": "cache_write_mtok"}
_TABLE_RATES = _TOKEN_RATES | {"searches": "web_searches_kcount"}
# A default model that is newer than the table, with an older one that has the same list price.
_SAME_PRICE = {"claude-sonnet-5-6": "claude-sonnet-5-5"}


class Price(NamedTuple):
    """Dollars for a million tokens, or a thousand searches. Each rate maps a prompt's size to the price above it."""

    rates: Mapping[str, list[tuple[int, float]]]

    def cost(self, usage: Usage, cache_writes: int = 0, searches: int = 0) -> float:
        def rate(name: str, otherwise: float = 0) -> float:
            tiers = reversed(self.rates.get(name, ()))
            return next((price for above, price in tiers if usage.input > above or not above), otherwise)

        fresh = rate("input")
        tokens = (usage.input - usage.cached - cache_writes) * fresh + usage.output * rate("output")
        tokens += usage.cached * rate("cached", fresh) + cache_writes * rate("cache_write", fresh)
        return tokens / 1e6 + searches * rate("searches") / 1e3


def given_price(price: Mapping[str, float], model: str) -> Price:
    if not (
        isinstance(price, Mapping)
        and {"input", "output"} <= price.keys() <= _TOKEN_RATES.keys()
        and all(type(value) in (int, float) and 0 <= value < math.inf for value in price.values())
    ):
        raise UsageError(
            f"The price of {model} is not valid. Give input and output, and optionally cached and "
            "cache_write, each as a number per million tokens."
        )
    return Price({name: [(0, value)] for name, value in price.items()})


class ListPrice:
    """One model's entry in the table. `seller` is a provider's id there, or a URL.

    The table takes longer to load than Assay does, so an entry is kept in the cache folder until the table is
    upgraded or the price is due to change. Nothing is downloaded.
    """

    def __init__(self, seller: str, model: str) -> None:
        self._seller, self._model = seller, model
        self._price: Price | None = None
        self._until = 0.0

    async def current(self) -> Price | None:
        if time.time() >= self._until:
            self._price, self._until = await in_thread(self._load)
        return self._price

    def _load(self) -> tuple[Price | None, float]:
        path, key = cache_dir() / "prices.json", f"{self._seller} {self._model}"
        stamp = [CACHE_FORMAT, _table_stamp(), _SAME_PRICE]
        entries: dict[str, Any] = {}
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):  # A damaged cache is made again.
            saved = json.loads(path.read_bytes())
            if saved["stamp"] == stamp:
                entries = dict(list(saved["entries"].items())[-MAX_CACHED_PRICES:])
                rates, until = entries[key]
                if time.time() < until:
                    return _price_of(rates), until
        rates, until = entries[key] = _look_up(self._seller, self._model)
        with suppress(OSError):
            private_dir(path.parent)
            write_whole(path, json.dumps({"stamp": stamp, "entries": entries}).encode())
        return _price_of(rates), until


def _price_of(rates: Mapping[str, Any]) -> Price | None:
    tiers = {name: [(int(above), float(price)) for above, price in pairs] for name, pairs in rates.items()}
    return Price(tiers) if tiers else None


def _table_stamp() -> int:
    spec = find_spec("genai_prices")
    return os.stat(spec.origin).st_mtime_ns if spec and spec.origin else 0


def _look_up(seller: str, model: str) -> tuple[dict[str, list[tuple[int, float]]], float]:
    """A model's rates now, and the time until which they hold. A model that the table lacks has none."""
    from genai_prices import Usage as Counts
    from genai_prices import calc_price
    from genai_prices.types import TieredPrices, TimeOfDateConstraint

    where: dict[str, Any] = {"provider_api_url" if "://" in seller else "provider_id": seller}
    found = None
    for name in (model, *(model.replace(new, old) for new, old in _SAME_PRICE.items())):
        with suppress(LookupError):
            found = found or calc_price(Counts(), name, **where)
    if found is None:
        return {}, math.inf
    rates = {}
    for name, in_table in _TABLE_RATES.items():
        price = getattr(found.model_price, in_table)
        if isinstance(price, TieredPrices):
            rates[name] = [(0, float(price.base)), *((tier.start, float(tier.price)) for tier in price.tiers)]
        elif price is not None:
            rates[name] = [(0, float(price))]
    if not isinstance(found.model.prices, list):
        return rates, math.inf
    # Such a price changes on a date, or with the time of day.
    hourly = any(isinstance(each.constraint, TimeOfDateConstraint) for each in found.model.prices)
    period = 1_800 if hourly else 86_400
    return rates, (time.time() // period + 1) * period
