"""Refreshes cached prompt prefixes with pings, while their history shows that this lowers the bill."""

from collections.abc import Sequence

from heartbeatd.base.errors import Failure, Transient
from heartbeatd.base.logs import log
from heartbeatd.config.model import Seat
from heartbeatd.llm import cache_plan
from heartbeatd.llm.cache import Prefix, prefixes, rates
from heartbeatd.llm.client import ModelClient
from heartbeatd.llm.prompts import ping_prompt
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import Stage

_RETRY_AFTER = 60
"""The prefix outlives a failed ping by a few minutes."""


class KeepWarm:
    """Runs one job for each prefix, so one ping serves all who share it. The seat that used it last pays."""

    def __init__(self, runtime: Runtime, client: ModelClient) -> None:
        self._runtime = runtime
        self._client = client
        self._users: dict[str, tuple[str, Prefix]] = {}

    def configure(self) -> None:
        self._users = {}
        for seat in self._runtime.config.seats.values():
            if self._client.keeps_warm(seat):
                for model in filter(None, (seat.agent.model, seat.agent.simple_model)):
                    self._watch(seat, prefixes(seat.agent, ping_prompt(seat, model)), at_start=True)

    async def run(self, key: str) -> float | None:
        runtime, now = self._runtime, self._runtime.clock.now()
        if key not in self._users:
            return None
        name, prefix = self._users[key]
        seat = runtime.seats[name]
        history = await self._client.cache.history(prefix, now)
        if cache_plan.live_ttl(history, now) != "1h":
            return None
        # A seat's own ping refreshes the shared prefix too, so that one waits a little longer.
        if now < (due := history[-1].at + cache_plan.PING_EVERY + (60 if prefix.blocks == 1 else 0)):
            return due
        if name in runtime.reviewing:  # the review refreshes the prefix, unless it fails
            return now + _RETRY_AFTER / 2
        known = rates(prefix, self._client.prices, keep_warm=True)
        if known and cache_plan.worth_a_ping(history, now, known):
            try:
                answer = await self._client.ask(
                    seat, "ping", seat.agent, ping_prompt(seat, prefix.model, prefix.blocks), ()
                )
                self.used(seat, answer.prefixes)
            except Failure as failure:
                log.info("cache_ping_failed", seat=name, why=str(failure))
                if isinstance(failure, Transient):
                    return runtime.clock.now() + _RETRY_AFTER
        return None

    def used(self, seat: Seat, found: Sequence[Prefix]) -> None:
        """Note that a seat's agent has just been called with these prefixes."""
        if self._client.keeps_warm(seat):
            self._watch(seat, found)

    def _watch(self, seat: Seat, found: Sequence[Prefix], *, at_start: bool = False) -> None:
        for prefix in found:
            # A call in flight may use a prefix that a reload dropped.
            if at_start or prefix.key in self._users:
                self._users[prefix.key] = seat.name, prefix
                due = 0 if at_start else self._runtime.clock.now() + cache_plan.PING_EVERY / 2
                self._runtime.scheduler.schedule(Stage.KEEP_WARM, prefix.key, at=due)
