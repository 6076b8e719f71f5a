"""Reports what the gates passed, cost and missed: in total, and by day, seat and source."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from math import ceil
from sqlite3 import Connection
from typing import Any

from heartbeatd.base.text import counted
from heartbeatd.domain import WAKING
from heartbeatd.reports import acted, needed, terms
from heartbeatd.reports.acted import Acted
from heartbeatd.reports.assumptions import Assumptions
from heartbeatd.reports.needed import Needed, Unreviewed
from heartbeatd.reports.period import Period
from heartbeatd.reports.rates import MIN_AUDITS, percent, wilson
from heartbeatd.reports.terms import MILLION, Terms
from heartbeatd.store import totals
from heartbeatd.store.counters import LONGEST_DELAY
from heartbeatd.store.feedback import LABELS
from heartbeatd.store.totals import ROLES, VERDICTS, Key, Load, Scope

UNGATED = (
    "the seat's agent is called for every item, with its context cached where that is cheaper "
    f"(one write a day), and answers in {Assumptions.output_tokens:g} tokens"
)

_COUNTS = ("empty", *VERDICTS, "audit")
_WHOLE = (
    *("polls", "wakes", "useful_wakes", "notified", "item_tokens", "input_tokens", "output_tokens"),
    *("audited", "misses", "gate_audited", "gate_misses"),
)
TALLIED = (
    *_COUNTS,
    *_WHOLE,
    *needed.COUNTERS,
    *acted.COUNTERS,
    *(f"{role}_usd" for role in ROLES),
    *(f"marked_{label}" for label in LABELS),
    "unpriced_calls",
)
_DERIVED = ("ungated_usd", "ungated_items", "compared_usd", "weight", "weight_squared", "weight_missed")

Amounts = dict[str, float]


@dataclass(frozen=True)
class MissRate:
    """The share of sleeping items that the reviewer would have wanted, with its 95% interval."""

    rate: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Figures:
    needed: Needed
    acted: Acted
    counts: dict[str, int]
    polls: int
    items: int
    wakes: int
    """Answered calls to the agent. One that holds several sources' items is shared among them."""
    useful_wakes: int
    notified: int
    item_tokens: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    """The cost of the priced calls, or None if only unpriced calls cost anything."""
    cost_by_role_usd: dict[str, float]
    unpriced_calls: int
    cost_per_useful_wake_usd: float | None
    """None with no useful wake, or with an unpriced call."""
    ungated_usd: float | None
    ungated_items: int
    """The number of items that `ungated_usd` covers, which are those of seats with a priced agent."""
    compared_usd: float
    """The part of `cost_usd` that those seats spent."""
    audited: int
    misses: int
    miss_rate: MissRate | None
    """None while there are too few audits."""
    gate_audited: int
    """Polls on which a threshold gate did not trip. They are not items, so they are scored apart."""
    gate_misses: int
    threshold_too_high: bool
    """The reviewer wanted a poll that did not trip."""
    feedback: dict[str, int]
    """The owner's labels. The owner picks the items, so these are no part of `misses` or `miss_rate`."""

    @property
    def woke(self) -> int:
        return sum(self.counts[name] for name in WAKING)

    @property
    def share_of_sleeps(self) -> str:
        """Describe `miss_rate`. Most sleeps are noise, so it is small even when triage is poor."""
        seen = f"{self.misses:,} in {counted(self.audited, 'review')}"
        if not (rate := self.miss_rate):
            return f"Sleeps that were needed: too few reviews yet ({seen}; it takes {MIN_AUDITS})."
        interval = f"95% interval {percent(rate.low)} to {percent(rate.high)}"
        return f"Sleeps that were needed: {percent(rate.rate)} ({interval}; {seen})."


@dataclass(frozen=True, kw_only=True)
class Line(Figures):
    name: str
    """A day, a seat or a source. The source "" is the cache pings."""


@dataclass(frozen=True, kw_only=True)
class Report(Figures):
    since: date
    until: date
    unreviewed: Unreviewed
    ungated_assumption: str
    days: list[Line]
    seats: list[Line]
    """The seats, most expensive first."""
    sources: list[Line]
    """The sources, those with the most items first."""
    never_acted_on: dict[str, int]
    """The sources whose messages are never acted on, each with how many of them that is known of."""
    left_out: dict[Key, int]
    """How many seats and sources have no line, since only the first were asked for."""


def report(
    db: Connection,
    period: Period,
    *,
    seat: str | None = None,
    source: str | None = None,
    most: int | None = None,
    by_seat: bool = True,
) -> Report:
    """Build the cost report. `most` limits the seats and sources listed, which is much faster."""
    scope = Scope(str(period.since), str(period.until), None if seat is None else [seat])
    with totals.snapshot(db):
        if source is not None and seat is None:
            scope = scope._replace(seats=totals.seats_of(db, source))
        loads = totals.loads(db, scope, by_source=False)
        rates = _SeatRates(loads, terms.of_all_seats(db))
        if source is not None:
            scope = scope._replace(sources=[source])
            loads = totals.loads(db, scope, by_source=True)
        seat_names = totals.ranked(db, "seat", scope) if by_seat else []
        source_names = totals.ranked(db, "source", scope)
        of_seats = scope._replace(seats=seat_names[:most])
        of_sources = scope._replace(sources=source_names[:most])
        days = _amounts(db, "day", scope, loads, rates)
        seats = _amounts(db, "seat", of_seats, loads, rates)
        source_loads = totals.loads(db, of_sources, by_source=True)
        if most:  # naming their seats spares a second scan
            of_sources = of_sources._replace(seats={load.seat for load in source_loads})
        sources = _amounts(db, "source", of_sources, source_loads, rates)
        unreviewed = needed.unreviewed(totals.reviewed(db, scope))
        # A source that is too quiet to have a line is named all the same.
        idle = any(day["unacted"] for day in days.values())
        follow_ups = totals.sums_by(db, "source", scope, (*needed.COUNTERS, *acted.COUNTERS)) if idle else {}
    total = {name: sum(day[name] for day in days.values()) for name in (*TALLIED, *_DERIVED)}
    total[LONGEST_DELAY] = max((day[LONGEST_DELAY] for day in days.values()), default=0)
    return Report(
        **_figures(total),
        unreviewed=unreviewed,
        since=period.since,
        until=period.until,
        ungated_assumption=UNGATED,
        days=_lines(days, days),
        seats=_lines(seat_names[:most], seats),
        sources=_lines(source_names[:most], sources),
        never_acted_on={
            name: one.known for name, its in follow_ups.items() if (one := acted.acted(its)).never
        },
        left_out={"seat": len(seat_names) - len(seats), "source": len(source_names) - len(sources)},
    )


class _SeatRates:
    """What depends on a seat as a whole: the price of an ungated call, and the weight of an audit."""

    def __init__(self, seat_days: Sequence[Load], all_terms: Mapping[str, Terms]) -> None:
        self._slept, self._audited = defaultdict[str, float](float), defaultdict[str, float](float)
        self._prices: dict[tuple[str, str], tuple[float, float]] = {}
        agents = {seat: its.agent.tariff for seat, its in all_terms.items() if its.agent}
        self._priced = agents.keys()
        answers = {seat: tariff.cold(0, Assumptions.output_tokens) for seat, tariff in agents.items()}
        for day, seat, _, items, _, slept, audited, *_ in seat_days:
            self._slept[seat] += slept
            self._audited[seat] += audited
            if items and (tariff := agents.get(seat)):
                # The seat's cache write is shared among the day's items.
                rate = min(tariff.input, tariff.cache_read + tariff.cache_write_1h / items)
                per_item = all_terms[seat].prefix_tokens * rate / MILLION + answers[seat]
                self._prices[day, seat] = per_item, tariff.input / MILLION

    def add(self, load: Load, amounts: Amounts) -> None:
        if load.seat in self._priced:
            amounts["compared_usd"] += load.cost_usd
        if prices := self._prices.get((load.day, load.seat)):
            per_item, per_token = prices
            amounts["ungated_usd"] += load.items * per_item + load.item_tokens * per_token
            amounts["ungated_items"] += load.items
        if load.audited:
            # Weight an audit by its seat's sleeps, or a seat that reviews them all would outweigh the others.
            weight = max(self._slept[load.seat] / self._audited[load.seat], 1)
            amounts["weight"] += load.audited * weight
            amounts["weight_squared"] += load.audited * weight**2
            amounts["weight_missed"] += load.misses * weight


def _amounts(
    db: Connection, key: Key, scope: Scope, loads: Sequence[Load], rates: _SeatRates
) -> dict[str, Amounts]:
    amounts = totals.sums_by(db, key, scope, TALLIED)
    for its in amounts.values():
        its |= dict.fromkeys(_DERIVED, 0)
    for load in loads:
        if (name := getattr(load, key)) in amounts:
            rates.add(load, amounts[name])
    return amounts


def _lines(names: Iterable[str], amounts: Mapping[str, Amounts]) -> list[Line]:
    return [Line(name=name, **_figures(amounts[name])) for name in names]


def _figures(total: Amounts) -> dict[str, Any]:
    cost = sum(total[f"{role}_usd"] for role in ROLES)
    unpriced, useful = ceil(round(total["unpriced_calls"], 6)), total["useful_wakes"]
    return {name: round(total[name]) for name in (*_WHOLE, "ungated_items")} | {
        "needed": needed.needed(total),
        "acted": acted.acted(total),
        "notified": round(total["notified"] - total["unsent"]),
        "counts": {name: round(total[name]) for name in _COUNTS},
        "items": round(sum(total[name] for name in VERDICTS)),
        "cost_usd": None if unpriced and not cost else round(float(cost), 6),
        "cost_by_role_usd": {role: round(total[f"{role}_usd"], 6) for role in ROLES},
        "unpriced_calls": unpriced,
        "cost_per_useful_wake_usd": round(cost / useful, 6) if round(useful) and not unpriced else None,
        "ungated_usd": round(total["ungated_usd"], 6) if total["ungated_items"] else None,
        "compared_usd": round(total["compared_usd"], 6),
        "miss_rate": _miss_rate(total) if total["audited"] >= MIN_AUDITS else None,
        "threshold_too_high": round(total["gate_misses"]) > 0,
        "feedback": {label: round(total[f"marked_{label}"]) for label in LABELS},
    }


def _miss_rate(total: Mapping[str, float]) -> MissRate:
    rate = total["weight_missed"] / total["weight"]
    worth = total["weight"] ** 2 / total["weight_squared"]  # the effective sample size
    return MissRate(*(round(share, 6) for share in (rate, *wilson(rate * worth, worth))))
