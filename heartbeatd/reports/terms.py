"""What a seat's config means for its bill. It is stored, so that reports need not read the config."""

from sqlite3 import Connection
from typing import Any, NamedTuple

from heartbeatd.reports.tariff import Tariff
from heartbeatd.store import kv


class PricedModel(NamedTuple):
    name: str
    tariff: Tariff


class Terms(NamedTuple):
    """A model is None where the seat has none, or its price is unknown."""

    agent: PricedModel | None
    triage: PricedModel | None
    simple: PricedModel | None
    prefix_tokens: int
    shared_tokens: int
    rubric_tokens: int
    keep_warm: bool
    audit_rate: float
    """0 if nobody audits."""
    audit_wait: float
    threshold: float
    own_threshold: bool
    """Whether the seat's own table sets it, rather than `[triage]`."""


def save(db: Connection, seat: str, terms: Terms) -> None:
    kv.put(db, seat, "terms", terms)


def of_all_seats(db: Connection) -> dict[str, Terms]:
    """A seat that has left the config keeps its last ones."""
    return {seat: _terms(*stored) for seat, stored in kv.of_all_seats(db, "terms").items()}


def _terms(*stored: Any) -> Terms:
    models = [model and PricedModel(model[0], Tariff(*model[1])) for model in stored[:3]]
    return Terms._make([*models, *stored[3:]])
