"""Calls real models in a backtest and sums their cost. The cache still runs on virtual time."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from datetime import datetime

import anyio

from heartbeatd.base.clock import Clock
from heartbeatd.base.errors import Failure, NeedsOperator, RetryAt
from heartbeatd.base.units import MINUTE
from heartbeatd.config.backends import BackendConfig
from heartbeatd.llm.backend import Backend, Prompt, Reply, Usage
from heartbeatd.llm.backends import open_backend
from heartbeatd.llm.pool import BackendPool, OpenBackend
from heartbeatd.llm.prices import Prices
from heartbeatd.replay.oracle import SimulatedCache


class Bill:
    """A sum of costs in which a call with no known price never counts as free."""

    def __init__(self, costs: Iterable[float | None] = ()) -> None:
        self.calls = self.unpriced = 0
        self._priced = 0.0
        for cost in costs:
            self.add(cost)

    def add(self, cost: float | None) -> None:
        self.calls += 1
        self.unpriced += cost is None
        self._priced += cost or 0

    @property
    def usd(self) -> float | None:
        """Return the cost of the priced calls, or None if all calls were unpriced."""
        return None if self.unpriced and not self._priced else self._priced

    def is_over_twice(self, other: "Bill") -> bool:
        return self._priced > 2 * other._priced or self.unpriced > 2 * other.unpriced


_ATTEMPTS = 5
_MAX_WAIT = 5 * MINUTE


class Models:
    """Calls real models in real time, and tracks the real bill."""

    def __init__(self, prices: Prices, open: OpenBackend = open_backend, clock: Clock | None = None) -> None:
        self._prices = prices
        self._clock = clock or Clock()
        self._backends = BackendPool(open, self._clock)
        self.bill = Bill()
        self.failure: Failure | None = None
        """Once this is set, no more calls are made."""
        self._consent: tuple[Bill, Callable[[Bill], bool]] | None = None

    def limit(self, agreed: Bill, may_go_on: Callable[[Bill], bool]) -> None:
        """Ask `may_go_on` before any call past twice the agreed bill, and each time that the bill doubles."""
        self._consent = agreed, may_go_on

    def _has_consent(self) -> bool:
        if self._consent and self.bill.is_over_twice(self._consent[0]):
            may_go_on = self._consent[1]
            if not may_go_on(self.bill):
                self.failure = Failure("that is over twice what you agreed to. Answer y, or pass --yes.")
                return False
            self.limit(copy(self.bill), may_go_on)
        return True

    async def ask(self, config: BackendConfig, prompt: Prompt) -> Reply:
        # Here one call follows another within seconds, whatever the virtual clock says.
        system = tuple(replace(block, cache="5m") for block in prompt.system)
        attempts = 0
        while not self.failure and self._has_consent():
            attempts += 1
            try:
                reply = await self._backends.ask(config, replace(prompt, system=system))
            except Failure as failure:
                named = failure.at.timestamp() - self._clock.now() if isinstance(failure, RetryAt) else None
                wait = 2.0**attempts if named is None else max(named, 0)
                if isinstance(failure, NeedsOperator) or attempts == _ATTEMPTS or wait > _MAX_WAIT:
                    self.failure = failure
                else:
                    await self._clock.sleep(wait)
            else:
                listed = self._prices.cost(prompt.model, reply.usage) if reply.usage else None
                self.bill.add(listed if reply.cost_usd is None else reply.cost_usd)
                return reply
        assert self.failure
        raise self.failure

    async def aclose(self) -> None:
        await self._backends.close_all()


class Live(Backend):
    def __init__(
        self, config: BackendConfig, now: Callable[[], datetime], models: Models, cache: SimulatedCache
    ) -> None:
        super().__init__(config, now)
        self._models = models
        self._cache = cache
        self._scale = 1.0
        """Real tokens for each simulated one."""

    async def refresh_cache(self, prompt: Prompt) -> Reply:
        """Price a ping without sending it."""
        return Reply(usage=self._scaled(self._cache.usage(self.config, prompt, self.now().timestamp()), 0))

    async def ask(self, prompt: Prompt) -> Reply:
        simulated = self._cache.usage(self.config, prompt, self.now().timestamp())
        with anyio.CancelScope(shield=True):  # each attempt has its own timeout
            reply = await self._models.ask(self.config, prompt)
        if not reply.usage:
            return reply
        self._scale = _prompt_tokens(reply.usage) / _prompt_tokens(simulated)
        return replace(reply, usage=self._scaled(simulated, reply.usage.output))

    def _scaled(self, usage: Usage, output: int) -> Usage:
        scaled = {kind: round(count * self._scale) for kind, count in vars(usage).items()}
        return Usage(**scaled | {"output": output})


def _prompt_tokens(usage: Usage) -> int:
    return usage.input + usage.cache_read + usage.cache_write_5m + usage.cache_write_1h
