"""Decides whether caching a prompt prefix pays, by simulating each plan over the prefix's history.

Costs are in units of the prefix's uncached input price, so a call without the cache costs 1.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import sqrt
from typing import NamedTuple

from heartbeatd.base.units import DAY, HOUR, MINUTE
from heartbeatd.llm.backend import CacheTtl
from heartbeatd.store.ledger import CacheUse

LIFETIMES = {"5m": 5 * MINUTE, "1h": HOUR}
MIN_CACHED_TOKENS = 512
"""The minimum size of a cacheable prefix, in tokens."""
PING_EVERY = 57 * MINUTE
MEMORY = 28 * DAY
"""How far back history counts. Four whole weeks weigh weekends fairly."""

_HORIZONS = (36 * HOUR, 20 * HOUR, 4 * HOUR)
"""How long pings may continue. At the longest, they have cost as much as a new cache write."""
_STANDARD_ERRORS = 2.0
"""How many standard errors are subtracted from a plan's past savings to allow for chance."""
_RECENT_USES = 8
"""How many of the latest uses of a prefix count as recent."""
_DISTRUST_FOR = 3 * DAY


class Rates(NamedTuple):
    read: float
    write_5m: float
    write_1h: float
    ping: float | None
    """The cost of a ping, or None where pings are not allowed."""

    def write(self, ttl: CacheTtl) -> float:
        return self.write_5m if ttl == "5m" else self.write_1h


class _Plan(NamedTuple):
    ttl: CacheTtl
    horizon: float = 0
    """How long after the last real call pings go on."""


def live_ttl(history: Sequence[CacheUse], now: float) -> CacheTtl | None:
    """Return the lifetime with which the prefix is cached now, if it is."""
    last = history[-1] if history else None
    if not last or not last.ttl or not 0 <= now - last.at < LIFETIMES[last.ttl]:
        return None
    return "5m" if last.ttl == "5m" else "1h"


def mark(history: Sequence[CacheUse], now: float, rates: Rates) -> CacheTtl | None:
    """Choose the cache lifetime for a call made now. A write costs extra, so it needs proven savings."""
    if (ttl := live_ttl(history, now)) and history[-1].hit is not False:
        return ttl
    savings = _savings([*_calls(history, now), now], rates, _miss_rate(history, now))
    proven = [plan for plan, saved in savings.items() if _proven(saved, rates.write(plan.ttl) - 1)]
    return max(proven, key=lambda plan: sum(savings[plan])).ttl if proven else None


def worth_a_ping(history: Sequence[CacheUse], now: float, rates: Rates) -> bool:
    """Decide whether to refresh the cache. The write is paid for, so pings need only be the best plan."""
    calls = _calls(history, now)
    if not calls or live_ttl(history, now) != "1h":
        return False
    totals = {plan: sum(saved) for plan, saved in _savings(calls, rates, _miss_rate(history, now)).items()}
    best = max(totals, key=totals.__getitem__)
    return totals[best] > 0 and now - calls[-1] < best.horizon


def _calls(history: Sequence[CacheUse], now: float) -> list[float]:
    return [use.at for use in history if not use.ping and now - MEMORY < use.at <= now]


def _miss_rate(history: Sequence[CacheUse], now: float) -> float:
    """Return the cache miss rate, overall or recent, whichever is worse. One miss is ignored."""
    due = [use for use in history if use.hit is not None and use.at > now - MEMORY]
    lately = [use for use in due[-_RECENT_USES:] if use.at > now - _DISTRUST_FOR]
    return max(max(sum(not use.hit for use in uses) - 1, 0) / max(len(uses) - 1, 1) for uses in (due, lately))


def _savings(calls: Sequence[float], rates: Rates, miss_rate: float) -> dict[_Plan, list[float]]:
    """Compute what each plan would have saved on each call after the first."""
    gaps = [later - earlier for earlier, later in pairwise(calls)]

    def saved_by(plan: _Plan) -> list[float]:
        write = rates.write(plan.ttl)
        read = rates.read + miss_rate * (write - rates.read)
        ping = (rates.ping or 0) + read - rates.read if plan.horizon else 0
        most_pings = plan.horizon // PING_EVERY
        kept_for = most_pings * PING_EVERY + LIFETIMES[plan.ttl]
        lapsed = 1 - write - most_pings * ping
        return [1 - read - gap // PING_EVERY * ping if gap < kept_for else lapsed for gap in gaps]

    warm = [] if rates.ping is None else [_Plan("1h", horizon) for horizon in _HORIZONS]
    return {plan: saved_by(plan) for plan in (_Plan("5m"), _Plan("1h"), *warm)}


def _proven(saved: Sequence[float], stake: float) -> bool:
    """Return whether the savings exceed both chance and the first write, and have continued recently."""
    total = sum(saved)
    if total <= stake or sum(saved[-_RECENT_USES:]) <= 0:
        return False
    mean = total / len(saved)
    # The cost of the write stands in for the variance that a short history has not shown yet.
    luck = sqrt(stake**2 + sum((one - mean) ** 2 for one in saved))
    return total > stake + _STANDARD_ERRORS * luck
