"""The batch stage: groups the items that woke, and decides when each group goes to the agent."""

import math
import uuid
from collections.abc import Collection

from heartbeatd.config.model import Seat
from heartbeatd.domain import Outcome, Priority, QueuedItem
from heartbeatd.gates import agent
from heartbeatd.pipeline.agent import AgentStage, conclude
from heartbeatd.pipeline.jobs.follow_ups import FollowUps
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE, Stage
from heartbeatd.store import holds, wakes
from heartbeatd.store.wakes import BatchStatus

_MAX_FAILING = 2
"""A second batch shows whether the agent is down or only stuck on the first. The rest gather behind."""
_MAX_FOR_VIPS = 5
_PLAIN_BATCH = 150
WAIT_FOR_TRIAGE = 60
"""How long a batch waits for triage to finish a burst, so that the burst is one call."""


class BatchStage:
    def __init__(self, runtime: Runtime, stage: AgentStage, follow_ups: FollowUps) -> None:
        self._runtime = runtime
        self._agent = stage
        self._follow_ups = follow_ups
        self._recorded_quiet: dict[str, dict[str, float]] = {}

    async def run(self, name: str) -> float | None:
        """Open a seat's next batch if it is due, or return when it will be."""
        runtime, now = self._runtime, self._runtime.clock.now()
        if not (seat := runtime.seats.get(name)):
            return None
        ends = {route: runtime.quiet_until(seat, route, now) for route in runtime.routes(seat)}
        quiet = {route: end for route, end in ends.items() if end}
        if quiet != self._recorded_quiet.get(name):
            await runtime.store.write_unsynced(holds.record_quiet_hours, name, quiet)
            self._recorded_quiet[name] = quiet
        direct_due = runtime.gathering_until(name) or await self._send_direct(seat, now)
        status = await runtime.store.read(wakes.batch_status, name, now, quiet)
        lapse_due = math.inf if status.open else await self._agent.expire_outage(seat)
        if (due := self._due(seat, status, now)) > now:
            return min(due, direct_due, lapse_due, status.snooze_ends or math.inf, *quiet.values())
        return min(await self._open_batch(seat, status, now, quiet), direct_due)

    async def _send_direct(self, seat: Seat, now: float) -> float:
        """Put the direct items in the outbox, whatever the agent is doing. Return when more are due."""
        runtime = self._runtime
        items = await runtime.store.read(wakes.direct, seat.name, now)
        if items and not runtime.gathering_until(seat.name):
            checks = runtime.checks(seat.name)
            all_down = len(checks) > 1 and checks <= {queued.source for queued in items}
            doubt = f"All {len(checks)} checks failed at once, so the fault may be this machine's network."
            await conclude(runtime, seat, [Outcome(queued, "plain", doubt * all_down) for queued in items])
        return runtime.gathering_until(seat.name) or math.inf

    def _due(self, seat: Seat, status: BatchStatus, now: float) -> float:
        if len(status.open) >= _MAX_FOR_VIPS:
            return math.inf
        if status.priority >= Priority.VIP:
            return now
        if len(status.open) >= _MAX_FAILING or not all(map(self._agent.has_failed, status.open)):
            return math.inf
        if self._waits_are_void(seat, status, now):
            return now
        first_due = min(status.first_due or math.inf, status.first_deferred or math.inf)
        return first_due + (WAIT_FOR_TRIAGE if status.triage_pending and not status.priority else 0)

    def _waits_are_void(self, seat: Seat, status: BatchStatus, now: float) -> bool:
        """Say whether to ignore stored waits. One longer than the config allows predates a change."""
        if status.first_due is None:
            return status.first_deferred is not None and not seat.screens
        return self._runtime.once or status.first_due > now + max(seat.agent.batch_wait, seat.agent.cooldown)

    async def _open_batch(self, seat: Seat, status: BatchStatus, now: float, quiet: Collection[str]) -> float:
        """Open the next batch, unless it is being checked for replies. Return when to run again."""
        runtime = self._runtime
        void = self._waits_are_void(seat, status, now) and (runtime.once or status.priority < Priority.VIP)

        def plain(queued: QueuedItem) -> bool:
            source = runtime.source_of(seat, queued.source)
            return not seat.agent.traits.is_called or bool(source and not source.keys.agent)

        def group(queued: QueuedItem) -> object:
            """Sleeps never share a call with wakes, and an item that is asked about again goes alone."""
            return queued.route, plain(queued), queued.review is None, queued.retries and queued.id

        waiting = await runtime.store.read(
            wakes.waiting, seat.name, now, quiet, _PLAIN_BATCH, cooling_too=void
        )
        alike = [queued for queued in waiting if group(queued) == group(waiting[0])]
        if alike and alike[0].priority < Priority.URGENT:
            wait = await self._follow_ups.check(seat, [queued.id for queued in alike])
            fresh_due = (q.seen_at + seat.agent.batch_wait for q in alike if q.id in wait.fresh)
            if (until := min([wait.until, *fresh_due])) > now:
                return until
        if alike and plain(alike[0]):
            await conclude(runtime, seat, [Outcome(q, "plain", "no agent is set for it") for q in alike])
        elif batch := agent.one_call_of(alike):
            key, simple = uuid.uuid4().hex, bool(seat.agent.simple_model) and all(q.simple for q in batch)
            await runtime.store.write(wakes.open_wake, batch, key, now, simple=simple)
            runtime.scheduler.schedule(Stage.AGENT, seat.name, key)
        return AT_ONCE
