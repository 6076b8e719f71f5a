"""Keeps backends open and puts a timeout on each call. Seats with the same connection share one."""

from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import anyio

from heartbeatd.base.clock import Clock, Timer
from heartbeatd.base.errors import MAX_RATE_LIMIT, Failure, NeedsOperator, RetryAt, unexpected
from heartbeatd.base.text import span
from heartbeatd.config.backends import BackendConfig
from heartbeatd.llm.backend import Backend, MaybeBilled, Prompt, Reply, TimedOut
from heartbeatd.llm.thinking import without_thinking

OpenBackend = Callable[[BackendConfig, Callable[[], datetime]], Backend]
_MAX_CONCURRENT = 16


@dataclass
class _Shared:
    backend: Backend
    slots: anyio.Semaphore = field(
        default_factory=lambda: anyio.Semaphore(_MAX_CONCURRENT, fast_acquire=True)
    )
    users: int = 0


class BackendPool:
    def __init__(self, open_backend: OpenBackend, clock: Clock) -> None:
        self._open = open_backend
        self._clock = clock
        self._backends: dict[Hashable, _Shared] = {}
        self._rate_limits: dict[tuple[Hashable, str], tuple[str, Timer]] = {}

    def obey_rate_limit(self, config: BackendConfig, model: str) -> None:
        """Raise `RetryAt` while a rate limit that any seat has met still holds."""
        if limit := self._rate_limits and self._rate_limits.get((config.connection, model)):
            message, timer = limit
            if remaining := timer.remaining:
                raise RetryAt(message, self._clock.utc() + timedelta(seconds=remaining))

    async def preload(self, config: BackendConfig) -> None:
        with suppress(Exception):  # the first call will meet the same error, and report it
            await self._shared(config).backend.prepare()

    async def ask(self, config: BackendConfig, prompt: Prompt) -> Reply:
        """Make one attempt, with no retry. It raises only a `Failure`."""
        reply = await self._call(config, prompt.model, lambda backend: backend.ask(prompt))
        return replace(reply, text=without_thinking(reply.text))

    async def refresh_cache(self, config: BackendConfig, prompt: Prompt) -> Reply:
        return await self._call(config, prompt.model, lambda backend: backend.refresh_cache(prompt))

    async def close_all(self) -> None:
        """Close every backend once its calls in flight end. Later calls open new ones."""
        closing, self._backends = self._backends, {}
        for shared in closing.values():
            await _close_if_idle(shared)

    async def _call(
        self, config: BackendConfig, model: str, call: Callable[[Backend], Awaitable[Reply]]
    ) -> Reply:
        key, shared, timeout = config.connection, self._shared(config), config.timeout.total_seconds()
        shared.users += 1
        try:
            async with shared.slots:
                with anyio.move_on_after(timeout):
                    return await call(shared.backend)
            raise TimedOut(f"it did not answer within {span(timeout)}; check it, or raise `timeout`")
        except RetryAt as limit:
            wait = min(limit.at.timestamp() - self._clock.now(), MAX_RATE_LIMIT)
            self._rate_limits[key, model] = str(limit), Timer(self._clock, wait)
            raise
        except NeedsOperator:
            if self._backends.get(key) is shared:  # the next attempt reads its secrets again
                del self._backends[key]
            raise
        except Failure:
            raise
        except Exception as error:
            raise MaybeBilled(f"{unexpected(error)}; please report this bug") from None
        finally:
            shared.users -= 1
            if self._backends.get(key) is not shared:
                await _close_if_idle(shared)

    def _shared(self, config: BackendConfig) -> _Shared:
        if (key := config.connection) not in self._backends:
            self._backends[key] = _Shared(self._open(config, self._clock.utc))
        return self._backends[key]


async def _close_if_idle(shared: _Shared) -> None:
    if not shared.users:
        with anyio.move_on_after(0.5, shield=True), suppress(Exception):  # it is being thrown away
            await shared.backend.aclose()
