"""Prices a call, using the owner's prices first and then the list prices in genai-prices."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, Self

from heartbeatd.config.backends import Price
from heartbeatd.llm.backend import Reply, Usage
from heartbeatd.llm.providers import listing

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

    from heartbeatd.config.model import Config

_DATE = re.compile(r"[-@]20\d\d-?\d\d-?\d\d$")


class _Tier(NamedTuple):
    """Dollars per million tokens, for the whole of a call whose prompt has at least `start` tokens."""

    start: int
    input: float
    output: float
    cache_read: float
    cache_write_5m: float
    cache_write_1h: float


class Prices:
    def __init__(
        self, overrides: Mapping[str, Price] | None = None, hosts: Mapping[str, str] | None = None
    ) -> None:
        """`hosts` maps a model's name to the `base_url` that serves it."""
        self._hosts = {model.lower(): url for model, url in (hosts or {}).items()}
        self._overrides = {model.lower(): price for model, price in (overrides or {}).items()}
        self._tiers = lru_cache(maxsize=1024)(self._look_up)

    @classmethod
    def of(cls, config: "Config") -> Self:
        """Return a config's prices. A name that it uses on several servers is priced by the name alone."""
        servers: dict[str, set[str | None]] = {}
        for seat in config.seats.values():
            used = [(gate.model, gate) for gate in (seat.triage, seat.agent, seat.audit)]
            for model, gate in (*used, (seat.agent.simple_model, seat.agent)):
                servers.setdefault(model, set()).add(gate.base_url if gate.is_hosted else None)
        hosts = {model: url for model, (url, *others) in servers.items() if model and url and not others}
        return cls(config.prices, hosts)

    def cost(self, model: str, usage: Usage) -> float | None:
        """Return the cost in US dollars, or None if the model has no known price."""
        prompt = usage.input + usage.cache_read + usage.cache_write_5m + usage.cache_write_1h
        for tier in self._tiers(model):
            if prompt >= tier.start:
                return (
                    usage.input * tier.input
                    + usage.output * tier.output
                    + usage.cache_read * tier.cache_read
                    + usage.cache_write_5m * tier.cache_write_5m
                    + usage.cache_write_1h * tier.cache_write_1h
                ) / 1e6
        return None

    def of_reply(self, reply: Reply, asked_for: str) -> float | None:
        """Price a reply by the backend's report, else the model that answered, else the one requested."""
        if reply.cost_usd is not None or reply.usage is None:
            return reply.cost_usd
        costs = (self.cost(name, reply.usage) for name in (reply.model, asked_for) if name)
        return next((cost for cost in costs if cost is not None), None)

    def _look_up(self, model: str) -> list[_Tier]:
        """Return a model's price tiers, longest prompts first."""
        model = model.lower()
        bare = model.rpartition("/")[2]
        for name in (model, _DATE.sub("", model), bare, _DATE.sub("", bare)):
            if name in self._overrides:
                return [_own_tier(self._overrides[name])]
        if not (found := listing(model, self._hosts.get(model))):
            return []
        _, listed = found
        return (
            [_own_tier(self._overrides[listed.id])] if listed.id in self._overrides else _list_tiers(listed)
        )


def _own_tier(price: Price) -> _Tier:
    cache = (price.cache_read, price.cache_write_5m, price.cache_write_1h)
    return _Tier(0, price.input, price.output, *(price.input if rate is None else rate for rate in cache))


def _list_tiers(model: "ModelInfo") -> list[_Tier]:
    """Copy the rates out as floats, because the library's own calculation is too slow for a simulation."""
    from genai_prices.types import TieredPrices

    listed = model.get_prices(datetime.now(UTC))
    if listed.input_mtok is None or listed.output_mtok is None:
        return []

    def steps(*keys: str) -> dict[int, float]:
        rate = next(rate for key in keys if (rate := getattr(listed, f"{key}_mtok")) is not None)
        if isinstance(rate, TieredPrices):
            return {0: float(rate.base)} | {tier.start + 1: float(tier.price) for tier in rate.tiers}
        return {0: float(rate)}

    rates = (
        steps("input"),
        steps("output"),
        steps("cache_read", "input"),
        steps("cache_write", "input"),
        steps("cache_write_1h", "cache_write", "input"),
    )
    return [
        _Tier(start, *(rate[max(step for step in rate if step <= start)] for rate in rates))
        for start in sorted(set().union(*rates), reverse=True)
    ]
