"""Rate limiting. Slack counts calls per method, app and workspace, so sources of one app share limits."""

from collections import Counter
from dataclasses import dataclass
from math import inf

from anyio.lowlevel import RunVar

from heartbeatd.adapter import DAY, MINUTE

PER_MINUTE = {
    "bots.info": 50,
    "conversations.history": 50,
    "conversations.info": 50,
    "conversations.list": 20,
    "conversations.replies": 50,
    "search.messages": 20,
    "usergroups.list": 20,
    "users.conversations": 20,
    "users.info": 100,
}
RESERVE = 5
"""The calls that polls leave for checks of unanswered messages, for a day after the last check."""
LONGEST_HOLD = DAY
_IDLE_AFTER = 5 * MINUTE
_FORGET_AFTER = DAY


@dataclass(slots=True)
class _Claim:
    calls: float
    made: float


class Allowance:
    """One method's calls: a token bucket, and a queue of sources with the longest unserved first.

    A source may take its equal share of what those ahead of it leave, and past that, what nobody claims.
    """

    __slots__ = ("_calls", "_claims", "_counted", "_limit", "_reserved_until", "held_until")

    def __init__(self, limit: int, now: float) -> None:
        self.held_until = 0.0
        self._limit = limit
        self._calls = float(limit)
        self._counted = now
        self._reserved_until = 0.0
        self._claims: dict[str, _Claim] = {}

    def take(self, source: str, taken: int, now: float) -> bool:
        """Whether `source`, which has made `taken` calls in this poll, may make another."""
        self._refill(now)
        return self._has_spare(source, taken, now) and self._spend(now)

    def take_reserved(self, now: float) -> bool:
        """Take a call ahead of the queue, since busy polls would otherwise never leave one."""
        self._refill(now)
        self._reserved_until = now + _FORGET_AFTER
        return self._spend(now)

    def take_unpaced(self, now: float) -> bool:
        """Allow a call unless Slack has asked for a wait."""
        self._refill(now)
        return now >= self.held_until

    def claim(self, source: str, calls: float, now: float, *, served: bool) -> None:
        """Reserve calls for the source's next poll. A source that got none keeps its place in the queue."""
        if served:
            self._claims = {
                other: claim
                for other, claim in self._claims.items()
                if other != source and now - claim.made < _FORGET_AFTER
            }
        self._claims[source] = _Claim(calls, now)

    def _refill(self, now: float) -> None:
        elapsed, self._counted = now - self._counted, now
        self.held_until += min(elapsed, 0)  # a clock set back must not lengthen a hold
        self._calls = min(self._limit, self._calls + max(elapsed, 0) * self._limit / MINUTE)

    def _spend(self, now: float) -> bool:
        granted = now >= self.held_until and self._calls >= 1
        self._calls -= granted
        return granted

    def _has_spare(self, source: str, taken: int, now: float) -> bool:
        share = max(1, self._limit // (len(self._claims) + (source not in self._claims)))
        spare = self._calls - (RESERVE if now < self._reserved_until else 0)
        for_absent = self._limit / 5  # seldom polled or removed, they must not idle the whole allowance
        for other, claim in self._claims.items():
            if spare < 1 or (other == source and taken < share):
                break
            if other != source:
                kept = min(claim.calls, share)
                if abs(now - claim.made) > _IDLE_AFTER:
                    kept = min(kept, for_absent)
                    for_absent -= kept
                spare -= kept
        return spare >= 1


_apps = RunVar[dict[tuple[str, ...], dict[str, Allowance]]]("slack_allowances")


class Limiter:
    """One source's use of its app's allowances, which outlive any adapter."""

    def __init__(self, app: tuple[str, ...], source: str, *, paced: bool) -> None:
        apps = _apps.get({})
        _apps.set(apps)
        self._allowances = apps.setdefault(app, {})
        self._source = source
        self._paced = paced
        self._taken = Counter[str]()
        self._refused: set[str] = set()

    def take(self, method: str, now: float) -> bool:
        if not self._paced:
            return self._allowance(method, now).take_unpaced(now)
        granted = self._allowance(method, now).take(self._source, self._taken[method], now)
        self._taken[method] += granted
        if not granted:
            self._refused.add(method)
        return granted

    def take_reserved(self, method: str, now: float) -> bool:
        allowance = self._allowance(method, now)
        return allowance.take_reserved(now) if self._paced else allowance.take_unpaced(now)

    def hold(self, method: str, until: float, now: float) -> None:
        if until <= now + LONGEST_HOLD:  # or the clock has been set back since
            allowance = self._allowance(method, now)
            allowance.held_until = max(until, allowance.held_until)

    def holds(self, now: float) -> dict[str, float]:
        return {method: each.held_until for method, each in self._allowances.items() if each.held_until > now}

    def held_until(self, method: str) -> float:
        return self._allowances[method].held_until

    def end_poll(self, now: float) -> None:
        for method, taken in self._taken.items():
            wanted = inf if method in self._refused else taken
            self._allowances[method].claim(self._source, wanted, now, served=taken > 0)
        self._taken.clear()
        self._refused.clear()

    def _allowance(self, method: str, now: float) -> Allowance:
        if method not in self._allowances:
            self._allowances[method] = Allowance(PER_MINUTE[method], now)
        return self._allowances[method]
