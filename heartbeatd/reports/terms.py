"""Model prices and seat settings as plain numbers, stored so reports need no config or price library."""

from sqlite3 import Connection
from typing import TYPE_CHECKING, Any, NamedTuple

from heartbeatd.store import kv

if TYPE_CHECKING:
    from heartbeatd.llm.prices import Prices

MILLION = 1_000_000


class Tariff(NamedTuple):
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write_5m: float
    cache_write_1h: float

    def cold(self, prompt_tokens: float, output_tokens: float = 0) -> float:
        """Return the cost in dollars without the cache."""
        return (prompt_tokens * self.input + output_tokens * self.output) / MILLION


def tariff(prices: "Prices", model: str, prompt_tokens: float = 1) -> Tariff | None:
    """Return the prices for a prompt of this length, or None if the model has no price."""
    from heartbeatd.llm.backend import Usage

    size = max(round(prompt_tokens), 1)
    if (prompt := prices.cost(model, Usage(input=size))) is None:
        return None
    rates = {
        kind: (prices.cost(model, Usage(**{kind: size})) or 0) / size * MILLION
        for kind in Tariff._fields
        if kind != "output"
    }
    rates["output"] = (prices.cost(model, Usage(input=size, output=MILLION)) or 0) - prompt
    return Tariff(**{kind: round(rate, 9) for kind, rate in rates.items()})


class PricedModel(NamedTuple):
    name: str
    tariff: Tariff


class Terms(NamedTuple):
    """The settings that decide a seat's bill. A model is None if it is absent or has no price."""

    agent: PricedModel | None
    triage: PricedModel | None
    simple: PricedModel | None
    prefix_tokens: int
    shared_tokens: int
    rubric_tokens: int
    keep_warm: bool
    audit_rate: float
    """The share of sleeping items that is reviewed, or 0 with no reviewer."""
    audit_wait: float
    threshold: float
    own_threshold: bool
    """Whether the seat's own table sets it, rather than `[triage]`."""


def save(db: Connection, seat: str, terms: Terms) -> None:
    kv.put(db, seat, "terms", terms)


def of_all_seats(db: Connection) -> dict[str, Terms]:
    """Return every seat's terms. A seat removed from the config keeps its last ones."""
    return {seat: _terms(*stored) for seat, stored in kv.of_all_seats(db, "terms").items()}


def _terms(*stored: Any) -> Terms:
    models = [model and PricedModel(model[0], Tariff(*model[1])) for model in stored[:3]]
    return Terms._make([*models, *stored[3:]])
