"""Request rates, as token buckets."""

from heartbeatd.web.request import Refusal

_MAX_BUCKETS = 10_000


class Rate:
    def __init__(self, *, burst: int, per_second: float) -> None:
        self._burst = burst
        self._per_second = per_second
        self._buckets: dict[str, tuple[float, float]] = {}

    def spend(self, who: str, now: float) -> None:
        """Raises a `Refusal` when `who` has asked too often."""
        left, then = self._buckets.pop(who, (self._burst, now))
        left = min(left + max(now - then, 0) * self._per_second, self._burst)
        if len(self._buckets) >= _MAX_BUCKETS:
            del self._buckets[next(iter(self._buckets))]
        self._buckets[who] = (left - 1 if left >= 1 else left, now)
        if left < 1:
            raise Refusal(429, "Too many requests; wait a moment.", {"Retry-After": "1"})
