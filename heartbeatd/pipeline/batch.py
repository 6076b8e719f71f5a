"""The batch stage: groups the items that woke, and decides when each group goes to the agent."""

import math
import uuid
from collections.abc import Collection

from heartbeatd.config.model import Seat
from heartbeatd.domain import Outcome, QueuedItem
from heartbeatd.gates import agent
from heartbeatd.pipeline.agent import AgentStage, conclude
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE, Stage
from heartbeatd.store import wakes
from heartbeatd.store.wakes import BatchStatus

_MAX_FAILING = 2
"""A second batch shows whether the agent is down or only stuck on the first. The rest gather behind."""
_MAX_FOR_VIPS = 5
_PLAIN_BATCH = 150
_WAIT_FOR_TRIAGE = 60


class BatchStage:
    def __init__(self, runtime: Runtime, stage: AgentStage) -> None:
        self._runtime = runtime
        self._agent = stage

    async def run(self, name: str) -> float | None:
        """Open a seat's next batch if it is due, or return when it will be."""
        runtime, now = self._runtime, self._runtime.clock.now()
        if not (seat := runtime.seats.get(name)):
            return None
        ends = {route: runtime.quiet_until(seat, route, now) for route in runtime.routes(seat)}
        quiet = {route: end for route, end in ends.items() if end}
        status = await runtime.store.read(wakes.batch_status, name, now, quiet)
        lapse_due = math.inf if status.open else await self._agent.expire_outage(seat)
        batch_due, audit_due = self._batch_due(seat, status, now), self._audit_due(seat, status)
        if batch_due <= now:
            await self._open_batch(seat, status, now, quiet)
        elif audit_due <= now:
            await self._open(seat, await self._samples(seat, now, quiet), now, simple=False)
        else:
            return min(batch_due, audit_due, lapse_due, status.snooze_ends or math.inf, *quiet.values())
        return AT_ONCE

    def _batch_due(self, seat: Seat, status: BatchStatus, now: float) -> float:
        open = [wake for wake in status.open if not wake.audit_only]
        if status.first_due is None or len(open) >= _MAX_FOR_VIPS:
            return math.inf
        if status.first_due <= 0:  # a VIP waits for nothing
            return now
        if len(open) >= _MAX_FAILING or not all(map(self._agent.has_failed, open)):
            return math.inf
        if self._waits_are_void(seat, status.first_due, now):
            return now
        return status.first_due + (_WAIT_FOR_TRIAGE if status.triage_pending else 0)

    def _waits_are_void(self, seat: Seat, first_due: float, now: float) -> bool:
        """Say whether to ignore stored waits. One longer than the config allows predates a change."""
        return self._runtime.once or first_due > now + max(seat.agent.batch_wait, seat.agent.cooldown)

    def _audit_due(self, seat: Seat, status: BatchStatus) -> float:
        if status.first_sampled is None or status.open:
            return math.inf
        observing = seat.audit.rate == 1
        wait = (0 if self._runtime.once else seat.agent.batch_wait) if observing else seat.audit.wait
        if status.triage_pending:
            wait += _WAIT_FOR_TRIAGE
        return max(status.first_sampled + wait, self._agent.audits_resume(seat))

    async def _open_batch(self, seat: Seat, status: BatchStatus, now: float, quiet: Collection[str]) -> None:
        runtime, void = self._runtime, self._waits_are_void(seat, status.first_due or 0, now)

        def plain(queued: QueuedItem) -> bool:
            source = runtime.source_of(seat, queued.source)
            return not seat.agent.traits.is_called or bool(source and not source.keys.agent)

        waiting = await runtime.store.read(
            wakes.waiting, seat.name, now, quiet, _PLAIN_BATCH, cooling_too=void
        )
        alike = [q for q in waiting if (q.route, plain(q)) == (waiting[0].route, plain(waiting[0]))]
        if alike and plain(alike[0]):
            await conclude(runtime, seat, [Outcome(q, "plain", "no agent is set for it") for q in alike])
        elif batch := agent.one_call_of(alike):
            simple = bool(seat.agent.simple_model) and all(queued.simple for queued in batch)
            if status.first_sampled is not None and seat.auditor is seat.agent and not (simple or quiet):
                batch += await self._samples(seat, now, quiet)
            await self._open(seat, batch, now, simple=simple)

    async def _samples(self, seat: Seat, now: float, quiet: Collection[str]) -> list[QueuedItem]:
        return agent.one_call_of(
            await self._runtime.store.read(wakes.samples, seat.name, now, quiet, agent.BATCH)
        )

    async def _open(self, seat: Seat, batch: list[QueuedItem], now: float, *, simple: bool) -> None:
        if batch:
            key = uuid.uuid4().hex
            await self._runtime.store.write(wakes.open_wake, batch, key, now, simple=simple)
            self._runtime.scheduler.schedule(Stage.AGENT, seat.name, key)
