"""Estimates the cost of four monitoring policies, in dollars per seat per day.

Times are in seconds. `every_tick`, `skip_empty` and `gated` are the model of Nadir's post "The Heartbeat
Bill".
"""

from math import exp, expm1
from typing import NamedTuple

from heartbeatd.base.units import DAY, HOUR, MINUTE
from heartbeatd.llm.cache_plan import LIFETIMES, MIN_CACHED_TOKENS, PING_EVERY
from heartbeatd.reports.assumptions import (
    HEADLINE_OUTPUT_TOKENS,
    HEADLINE_TOKENS,
    ITEM_FRAME_TOKENS,
    MONTH_DAYS,
    Assumptions,
)
from heartbeatd.reports.terms import MILLION, Tariff

_TRIAGE_BATCH = 20
_AGENT_BATCH = 50
_MAX_REVIEWED_TOKENS = 520
_MAX_WARM_WAIT = 110 * MINUTE
_WRITES_TO_PROVE = 3
"""The planner starts to cache once it has forgone savings of about this many times a write's surcharge."""


class Tariffs(NamedTuple):
    agent: Tariff
    triage: Tariff
    simple: Tariff


def every_tick(seat: Assumptions, tariffs: Tariffs, interval: float) -> float:
    """The agent is called on each tick."""
    return _ungated(seat, tariffs.agent, interval, DAY / interval)


def skip_empty(seat: Assumptions, tariffs: Tariffs, interval: float) -> float:
    """The agent is called on each tick of the active hours."""
    return _ungated(seat, tariffs.agent, interval, seat.live_ticks(interval))


def gated(seat: Assumptions, tariffs: Tariffs, interval: float) -> float:
    """Each live tick is triaged. An event or an audit sends the whole tick to a cold agent."""
    live = seat.live_ticks(interval)
    events, tokens = min(seat.events, live), seat.item_tokens / live
    wakes = events + seat.gated_audit_rate * (live - events)
    triage = tariffs.triage.cold(seat.rubric_tokens + tokens, seat.triage_output_tokens)
    return live * triage + wakes * tariffs.agent.cold(seat.prefix_tokens + tokens, seat.output_tokens)


def heartbeatd(seat: Assumptions, tariffs: Tariffs, interval: float) -> float:
    """Estimate the daemon's cost, given perfect triage, and a cache planner that starts afresh each month."""
    polls = _polls(seat, interval)
    items = max(seat.items, seat.events)
    size = seat.item_tokens / items + ITEM_FRAME_TOKENS if items else 0
    wakes, sleeps = min(seat.events, polls), seat.audit_rate * (items - seat.events)
    # A wake is simple only if all of its items are.
    simple = wakes * seat.simple_share ** (seat.events / wakes) if wakes else 0
    hard = wakes - simple
    simple_events = seat.events * simple / wakes if wakes else 0
    hard_events = seat.events - simple_events
    agent_calls = max(hard, hard_events / _AGENT_BATCH)
    triage_calls = max(min(items, polls), items / _TRIAGE_BATCH)
    headlines, in_full = sleeps * seat.headline_share, sleeps * (1 - seat.headline_share)
    return (
        _Calls(triage_calls, seat.active_hours, interval).prefix_cost(seat.rubric_tokens, tariffs.triage)
        + tariffs.triage.cold(items * size, items * seat.triage_output_tokens)
        + agent_context(seat, tariffs.agent, agent_calls, sleeps, interval)
        + tariffs.agent.cold(hard_events * size, hard * seat.output_tokens)
        + in_full * _review_cost(tariffs.agent, size, _MAX_REVIEWED_TOKENS, seat.audit_output_tokens)
        + headlines * _review_cost(tariffs.agent, size, HEADLINE_TOKENS, HEADLINE_OUTPUT_TOKENS)
        + _context_cost(seat, tariffs.simple, simple, interval)
        + tariffs.simple.cold(simple_events * size, simple * seat.output_tokens)
    )


def agent_context(seat: Assumptions, agent: Tariff, wakes: float, sleeps: float, interval: float) -> float:
    """Price the agent's context for a day's wakes, the reviews of its sleeps, and the pings between them."""
    cold, warm = (
        _reviews(seat, sleeps, _polls(seat, interval), wait)
        for wait in (seat.audit_wait, min(seat.audit_wait, _MAX_WARM_WAIT))
    )
    return _context_cost(seat, agent, wakes + cold, interval, warm - cold)


def _polls(seat: Assumptions, interval: float) -> float:
    return max(seat.live_ticks(interval), min(DAY / interval, 1))  # items wait for the next poll


def _ungated(seat: Assumptions, agent: Tariff, interval: float, ticks: float) -> float:
    rate = ticks * agent.cache_read + agent.cache_write_1h if interval <= HOUR else ticks * agent.input
    return seat.prefix_tokens * rate / MILLION + agent.cold(seat.item_tokens, ticks * seat.output_tokens)


def _reviews(seat: Assumptions, sleeps: float, polls: float, wait: float) -> float:
    """Estimate the daily calls for reviews, if each is made when its oldest sleep has waited this long."""
    if not sleeps:
        return 0
    active, arrivals = seat.active_hours * HOUR, min(sleeps, polls)
    by_day, overnight = active / (wait + active / arrivals), min(DAY / (wait + DAY / arrivals), 1)
    return max(by_day, overnight, sleeps / _AGENT_BATCH)


def _review_cost(tariff: Tariff, size: float, text_limit: float, output_tokens: float) -> float:
    return tariff.cold(min(size, text_limit + ITEM_FRAME_TOKENS), output_tokens)


def _context_cost(
    seat: Assumptions, tariff: Tariff, calls: float, interval: float, warm_reviews: float = 0
) -> float:
    """Price the context. The shared part has its own cache plan, based on the calls of all seats."""
    shared = min(seat.shared_tokens, seat.prefix_tokens) if seat.seats > 1 else 0
    everyone = _Calls(calls * seat.seats, seat.active_hours, interval / seat.seats)
    for_all = everyone.prefix_cost(shared, tariff, shared if seat.keep_warm else None)
    return for_all / seat.seats + _Calls(calls, seat.active_hours, interval, warm_reviews).prefix_cost(
        seat.prefix_tokens - shared, tariff, seat.prefix_tokens if seat.keep_warm else None
    )


class _Calls(NamedTuple):
    """A day's calls, at random in the active hours, but never closer together than one poll."""

    per_day: float
    active_hours: float
    closest: float
    warm_reviews: float = 0
    """The further reviews that are made while the cache is kept warm. They take the place of pings."""

    def prefix_cost(self, tokens: float, tariff: Tariff, ping_tokens: float | None = None) -> float:
        """Price the prefix under the cheapest plan: no cache, either lifetime, or pings of `ping_tokens`."""
        plans = [self.per_day * tokens * tariff.input]
        if self.per_day and tokens >= MIN_CACHED_TOKENS:
            for ttl, write in (("5m", tariff.cache_write_5m), ("1h", tariff.cache_write_1h)):
                misses = self._misses(LIFETIMES[ttl])
                plans.append(tokens * (misses * write + (self.per_day - misses) * tariff.cache_read))
            if ping_tokens is not None:
                refreshes = max(self._pings(), self.warm_reviews + self._night / PING_EVERY)
                reads = self.per_day * tokens + refreshes * ping_tokens
                start = tariff.cache_write_1h + _WRITES_TO_PROVE * max(
                    tariff.cache_write_1h - tariff.input, 0
                )
                plans.append(reads * tariff.cache_read + tokens * start / MONTH_DAYS)
        return min(plans) / MILLION

    @property
    def _night(self) -> float:
        return DAY - self.active_hours * HOUR

    @property
    def _slack(self) -> float:
        """Return the mean of the random part of a gap between calls."""
        return max(self.active_hours * HOUR / self.per_day - self.closest, 1e-9)

    def _gap_reaches(self, seconds: float) -> float:
        return exp(-max(seconds - self.closest, 0) / self._slack)

    def _misses(self, lifetime: float) -> float:
        mornings = min(self.per_day, 1) if self._night >= lifetime else 0
        return mornings + (self.per_day - mornings) * self._gap_reaches(lifetime)

    def _pings(self) -> float:
        certain = self.closest // PING_EVERY
        by_chance = self._gap_reaches((certain + 1) * PING_EVERY) / -expm1(-PING_EVERY / self._slack)
        pings = self._night / PING_EVERY + self.per_day * (certain + by_chance)
        # With long intervals the gaps can add up to more than a day. A call then spares half a ping.
        return min(pings, DAY / PING_EVERY - self.per_day / 2) if certain else pings
