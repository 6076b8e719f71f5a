"""Open backends, shared by every seat that reaches a model the same way."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import anyio

from heartbeatd.config.backends import BackendConfig
from heartbeatd.daemon.clock import Clock
from heartbeatd.daemon.schedule import LONGEST_LIMIT
from heartbeatd.errors import Failure, NeedsOperator, RetryAt, unexpected
from heartbeatd.models.backend import Backend, MaybeBilled, Prompt, Reply
from heartbeatd.words import span

OpenBackend = Callable[[BackendConfig, Callable[[], datetime]], Backend]
_MOST_AT_ONCE = 16


@dataclass
class _Line:
    backend: Backend
    turns: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(_MOST_AT_ONCE, fast_acquire=True))
    users: int = 0


class Backends:
    def __init__(self, open_backend: OpenBackend, clock: Clock) -> None:
        self._open = open_backend
        self._clock = clock
        self._lines: dict[Hashable, _Line] = {}
        self._limits: dict[tuple[Hashable, str], RetryAt] = {}

    def obey_rate_limit(self, config: BackendConfig, model: str) -> None:
        """Raises `RetryAt` while a limit that any seat has met still holds."""
        limit = self._limits and self._limits.get((config.connection, model))
        if limit and limit.at > self._clock.utc():
            raise RetryAt(str(limit), limit.at)

    def forget_rate_limits(self) -> None:
        self._limits = {}

    async def prepare(self, config: BackendConfig) -> None:
        with suppress(Exception):  # the first call will meet it again, and say what it is
            await self._line(config).backend.prepare()

    async def ask(self, config: BackendConfig, prompt: Prompt) -> Reply:
        """One attempt, under a deadline. Raises only a `Failure`."""
        key, line, seconds = config.connection, self._line(config), config.timeout.total_seconds()
        line.users += 1
        try:
            async with line.turns:
                with anyio.move_on_after(seconds):
                    return await line.backend.ask(prompt)
            raise MaybeBilled(f"it did not answer within {span(seconds)}; check it, or raise `timeout`")
        except RetryAt as limit:
            latest = self._clock.utc() + timedelta(seconds=LONGEST_LIMIT)
            self._limits[key, prompt.model] = RetryAt(str(limit), min(limit.at, latest))
            raise
        except NeedsOperator:
            if self._lines.get(key) is line:  # the next attempt reads its secrets again
                del self._lines[key]
            raise
        except Failure:
            raise
        except Exception as error:
            raise MaybeBilled(f"{unexpected(error)}; please report this bug") from None
        finally:
            line.users -= 1
            if self._lines.get(key) is not line:
                await _close_if_idle(line)

    async def retire(self) -> None:
        """Calls in flight complete, and later ones connect anew."""
        self.forget_rate_limits()
        lines, self._lines = self._lines, {}
        for line in lines.values():
            await _close_if_idle(line)

    def _line(self, config: BackendConfig) -> _Line:
        if (key := config.connection) not in self._lines:
            self._lines[key] = _Line(self._open(config, self._clock.utc))
        return self._lines[key]


async def _close_if_idle(line: _Line) -> None:
    if not line.users:
        with anyio.move_on_after(0.5, shield=True), suppress(Exception):  # it is being thrown away
            await line.backend.aclose()
