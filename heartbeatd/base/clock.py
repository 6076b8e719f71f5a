"""The wall clock, and timers that ignore its steps. Replay and the tests swap in a virtual clock."""

import time
from datetime import UTC, datetime

import anyio


class Clock:
    def now(self) -> float:
        """Return the time in Unix seconds. It can step in either direction."""
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def utc(self) -> datetime:
        return datetime.fromtimestamp(self.now(), UTC)

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)


class VirtualClock(Clock):
    """A clock that is moved by setting `time`. Setting it back steps only the wall clock."""

    def __init__(self, start: float) -> None:
        self._time = start
        self._set_back = 0.0

    @property
    def time(self) -> float:
        return self._time

    @time.setter
    def time(self, new: float) -> None:
        self._set_back += max(self._time - new, 0)
        self._time = new

    def now(self) -> float:
        return self._time

    def monotonic(self) -> float:
        return self._time + self._set_back

    async def sleep(self, seconds: float) -> None:
        self.time += seconds


class Timer:
    """A wait that lives in memory, such as a backoff. Setting the wall clock back does not lengthen it.

    It also ends when the wall clock reaches its end, because the monotonic clock stops in a suspend.
    """

    def __init__(self, clock: Clock, seconds: float = 0) -> None:
        self._clock = clock
        self._end, self._wall_end = clock.monotonic() + seconds, clock.now() + seconds

    @property
    def remaining(self) -> float:
        return max(min(self._end - self._clock.monotonic(), self._wall_end - self._clock.now()), 0)

    @property
    def ends_at(self) -> float:
        """Return the wall-clock time at which it ends, or 0 if it has ended."""
        return self._clock.now() + remaining if (remaining := self.remaining) > 0.001 else 0
