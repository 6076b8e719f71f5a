"""Whether caching a prompt prefix pays, judged by replaying each plan over the prefix's own history.

Costs here are in units of the prefix's plain input price, so using no cache costs 1 a call.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import sqrt
from typing import NamedTuple

from heartbeatd.base.units import DAY, HOUR, MINUTE
from heartbeatd.llm.backend import CacheTtl
from heartbeatd.store.ledger import CacheUse

LIFETIMES = {"5m": 5 * MINUTE, "1h": HOUR}
SHORTEST_CACHED = 512
"""In tokens."""
PING_EVERY = 57 * MINUTE
MEMORY = 28 * DAY
"""How far back history counts. Four whole weeks weigh weekends fairly."""

_HORIZONS = (36 * HOUR, 20 * HOUR, 4 * HOUR)
"""By the longest, pings have cost as much as writing the prefix again."""
_CAUTION = 2.0
"""How many standard errors of a plan's past savings are put down to luck."""
_LATELY = 8
"""In uses of the prefix."""
_DISTRUST_FOR = 3 * DAY


class Rates(NamedTuple):
    read: float
    write_5m: float
    write_1h: float
    ping: float | None
    """None where pings are not allowed."""

    def write(self, ttl: CacheTtl) -> float:
        return self.write_5m if ttl == "5m" else self.write_1h


class _Plan(NamedTuple):
    ttl: CacheTtl
    horizon: float = 0
    """How long after the last real call pings go on."""


def live_ttl(history: Sequence[CacheUse], now: float) -> CacheTtl | None:
    """How the prefix is cached at this moment, if it is."""
    last = history[-1] if history else None
    if not last or not last.ttl or not 0 <= now - last.at < LIFETIMES[last.ttl]:
        return None
    return "5m" if last.ttl == "5m" else "1h"


def mark(history: Sequence[CacheUse], now: float, rates: Rates) -> CacheTtl | None:
    """How a call made now should mark the prefix. A write is a bet, so it needs evidence."""
    if (ttl := live_ttl(history, now)) and history[-1].hit is not False:
        return ttl
    savings = _savings([*_calls(history, now), now], rates, _miss_rate(history, now))
    proven = [plan for plan, saved in savings.items() if _proven(saved, rates.write(plan.ttl) - 1)]
    return max(proven, key=lambda plan: sum(savings[plan])).ttl if proven else None


def worth_a_ping(history: Sequence[CacheUse], now: float, rates: Rates) -> bool:
    """The write is already paid for, so it is enough that pings have saved more than any other plan."""
    calls = _calls(history, now)
    if not calls or live_ttl(history, now) != "1h":
        return False
    totals = {plan: sum(saved) for plan, saved in _savings(calls, rates, _miss_rate(history, now)).items()}
    best = max(totals, key=totals.__getitem__)
    return totals[best] > 0 and now - calls[-1] < best.horizon


def _calls(history: Sequence[CacheUse], now: float) -> list[float]:
    return [use.at for use in history if not use.ping and now - MEMORY < use.at <= now]


def _miss_rate(history: Sequence[CacheUse], now: float) -> float:
    """How often a read that was due came back as a write: overall or lately, whichever is worse.

    One miss is forgiven.
    """
    due = [use for use in history if use.hit is not None and use.at > now - MEMORY]
    lately = [use for use in due[-_LATELY:] if use.at > now - _DISTRUST_FOR]
    return max(max(sum(not use.hit for use in uses) - 1, 0) / max(len(uses) - 1, 1) for uses in (due, lately))


def _savings(calls: Sequence[float], rates: Rates, miss_rate: float) -> dict[_Plan, list[float]]:
    """What each plan would have saved on each call after the first."""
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
    """Whether the savings outweigh both luck and the first write, and have not dried up lately."""
    total = sum(saved)
    if total <= stake or sum(saved[-_LATELY:]) <= 0:
        return False
    mean = total / len(saved)
    # The stake stands in for the spread that a short history has not shown yet.
    luck = sqrt(stake**2 + sum((one - mean) ** 2 for one in saved))
    return total > stake + _CAUTION * luck
