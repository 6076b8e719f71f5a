"""Retries failed calls within one poll, so that a poll of many calls survives a flaky service."""

import math
import random
import time
from collections.abc import Awaitable, Callable, Coroutine
from datetime import datetime
from typing import Any, TypeVar

import anyio
import anyio.from_thread

from heartbeatd.base.errors import RetryAt, Transient

T = TypeVar("T")
Sleep = Callable[[float], Coroutine[Any, Any, None]]

_TRIES = 4
_FIRST_PAUSE = 0.25
_MAX_WAIT = 5
_MAX_FIRST_TIMEOUT = 20  # one dead connection must not use up a long poll's time
_TIME_WITHOUT_DEADLINE = 120


class Lasting(Transient):
    """A temporary failure that is not retried within the poll, since the answer would be the same."""


class Retrier:
    """Retries one adapter's read-only calls, and divides the poll's timeout among them."""

    def __init__(self, now: Callable[[], datetime], sleep: Sleep) -> None:
        self._now = now
        self._sleep = sleep
        self._began = self._allowed = 0.0
        self._slow_tries = 0
        self._answered_slowly = False
        self._repeats = self._answered = True

    def begin(self) -> None:
        """Start a poll and read its timeout. Call this first in `changes` and `answered`."""
        left = anyio.current_effective_deadline() - anyio.current_time()
        self._began = time.monotonic()
        self._allowed = left if math.isfinite(left) else _TIME_WITHOUT_DEADLINE
        self._repeats = self._answered
        if not self._answered_slowly:
            self._slow_tries = 0
        self._answered_slowly = False

    def has_time(self) -> bool:
        """Return whether there is time for more work. If not, return early: a timeout discards the poll."""
        return self._elapsed() < self._allowed / 4

    def timeout(self) -> float:
        """Return the timeout for the next reply. It grows after two slow attempts, in case neither hung."""
        share = self._allowed / 3 if self._slow_tries >= 2 else self._first_timeout()
        return max(min(share, (self._allowed - self._elapsed()) / 2), 0.001)

    async def call(
        self, attempt: Callable[[], Awaitable[T]], may_repeat: Callable[[], bool] = lambda: True
    ) -> T:
        """Retry a call until it works, or raise the last failure. `may_repeat` can veto each retry."""
        tries = 0
        while True:
            tries, started = tries + 1, time.monotonic()
            try:
                return self._succeeded(await attempt(), started)
            except (Transient, RetryAt) as failure:
                await self._sleep(self._pause_or_raise(failure, tries, started))
                if not may_repeat():
                    raise

    def call_blocking(self, attempt: Callable[[], T]) -> T:
        """Retry like `call`, for work under `in_thread`. An abandoned thread makes no more calls."""
        tries = 0
        while True:
            tries, started = tries + 1, time.monotonic()
            anyio.from_thread.check_cancelled()
            try:
                return self._succeeded(attempt(), started)
            except (Transient, RetryAt) as failure:
                anyio.from_thread.run(self._sleep, self._pause_or_raise(failure, tries, started))

    def _succeeded(self, result: T, started: float) -> T:
        self._answered_slowly |= self._note_speed(started)
        self._answered = True
        return result

    def _pause_or_raise(self, failure: Transient | RetryAt, tries: int, started: float) -> float:
        self._note_speed(started)
        if tries == _TRIES:
            # The service may be down, so stop retrying until the poll after one that succeeds.
            self._repeats = self._answered = False
        wait = max((failure.at - self._now()).total_seconds(), 0) if isinstance(failure, RetryAt) else 0
        pause: float = wait + _FIRST_PAUSE * 2 ** (tries - 1) * random.uniform(0.5, 1)
        fits = wait <= _MAX_WAIT and self._elapsed() + pause < self._allowed * 2 / 3
        if isinstance(failure, Lasting) or not (self._repeats and fits):
            raise failure
        return pause

    def _note_speed(self, started: float) -> bool:
        """Count a slow call and return whether it was slow. A quick call does not reset the count."""
        slow = time.monotonic() - started >= self._first_timeout()
        self._slow_tries += slow
        return slow

    def _first_timeout(self) -> float:
        return min(self._allowed / 6, _MAX_FIRST_TIMEOUT)

    def _elapsed(self) -> float:
        return time.monotonic() - self._began
