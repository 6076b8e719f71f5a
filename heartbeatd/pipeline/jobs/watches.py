"""Ends each watch at its deadline. One with `or_else` first waits for its sources to be read past it."""

from collections import defaultdict
from sqlite3 import Connection
from typing import NamedTuple

from heartbeatd.base.clock import Timer
from heartbeatd.base.units import MINUTE
from heartbeatd.config.model import Seat, Source
from heartbeatd.domain import NO_SOURCE, OWNER, QueuedItem, Verdict, Watch
from heartbeatd.gates.watches import deadline_item
from heartbeatd.pipeline.health import Health, about
from heartbeatd.pipeline.ingest import announce_verdicts, cleaned
from heartbeatd.pipeline.poll import PollStage
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.sources.pushes import takes_pushes
from heartbeatd.store import counters, queue, watches

_PARTLY = "was not read for all of that time"
_PATIENCE = 10 * MINUTE
_LAG = MINUTE
"""How far behind a poll may be, since GitHub, for one, is asked only once a minute."""
_CHECK_EVERY = 5


class _Unread(NamedTuple):
    """Why a source cannot vouch that nothing came."""

    why: str
    may_pass: bool = False


class WatchStage:
    def __init__(self, runtime: Runtime, health: Health, poller: PollStage) -> None:
        self._runtime = runtime
        self._health = health
        self._poller = poller
        self._started = runtime.clock.now()
        # Patience counts from when a deadline is noticed, so that sources get their turn after downtime.
        self._patience: dict[int, Timer] = {}

    async def run(self) -> float | None:
        """End the watches that are due, and return when to look again."""
        runtime = self._runtime
        # `run --once` has polled already, so a deadline that has passed since is for the next run.
        now = self._started if runtime.once else runtime.clock.now()
        due, next_deadline = await runtime.store.read(watches.due, now)
        due = [watch for watch in due if watch.seat in runtime.config.seats]
        self._patience = {w.id: self._patience.get(w.id) or Timer(runtime.clock, _PATIENCE) for w in due}
        sources = defaultdict[str, list[Source]](list)
        for source in runtime.config.sources.values() if due else ():
            sources[source.seat].append(source)
        # Nothing awaits here, so every watch is judged under one config.
        found = [(watch, self._coverage(watch, sources[watch.seat], now)) for watch in due]
        for watch, coverage in found:
            may_wait = self._patience[watch.id].remaining and not runtime.once
            if may_wait and any(unread and unread.may_pass for unread in coverage.values()):
                next_deadline = min(next_deadline, now + _CHECK_EVERY)
            else:
                await self._lapse(runtime.seats[watch.seat], watch.id, coverage)
        return next_deadline

    def _coverage(self, watch: Watch, of_seat: list[Source], now: float) -> dict[str, _Unread | None]:
        """Say, for each source that must vouch for a watch, why it cannot yet."""
        if not (watch.or_else and watch.what) or watch.matches:
            return {}
        seen = (source for source in of_seat if source.keys.agent or watch.made_by == OWNER)
        found = {s.name: self._unread(watch, s, now) for s in seen if watch.source in ("", s.name)}
        return found if found or not watch.source else {watch.source: _Unread("is no longer in the config")}

    def _unread(self, watch: Watch, source: Source, now: float) -> _Unread | None:
        """Say why a source has not been read past a deadline, and hurry it if its next poll is far off."""
        keys, progress = source.keys, self._poller.progress(source.name)
        failing = self._health.failure(*about(source))
        if takes_pushes(source) and not keys.paused:
            was_suspended = now > (progress.next_poll or now) + MINUTE
            listened = progress.listening_since <= watch.made_at and not (failing or was_suspended)
            return None if listened and not self._runtime.once else _Unread("may have missed a push")
        needed = watch.until + (0 if keys.cron or self._runtime.once else min(keys.every, _LAG))
        if needed <= progress.read_until <= now:
            return _Unread(_PARTLY) if progress.first_seen > watch.made_at else None
        if keys.paused:
            return _Unread("is paused")
        if failing:
            return _Unread("is failing", may_pass=True)
        next_poll = progress.next_poll or now
        if keys.cron:  # its schedule is the owner's word on when it may run
            return _Unread("has not been polled since", may_pass=next_poll < now + _PATIENCE)
        if needed <= now < next_poll - _LAG and not (progress.deadline or self._runtime.once):
            self._poller.hurry(source.name)
        return _Unread("has not been read to its end", may_pass=True)

    async def _lapse(self, seat: Seat, id: int, coverage: dict[str, _Unread | None]) -> None:
        runtime, now = self._runtime, self._runtime.clock.now()
        verdict = Verdict("rule", "rules", f"watch {id} reached its deadline", always_told=True)

        def commit(db: Connection) -> QueuedItem | None:
            if not (watch := watches.get_open(db, id)):  # it has matched, or been ended, meanwhile
                return None
            watches.end(db, id, "lapsed")
            if not watch.or_else or watch.matches:
                return None
            unread = {name: one.why for name, one in coverage.items() if one}
            if watch.gap:
                unread.setdefault(watch.gap, _PARTLY)
            read = [name for name in coverage if name not in unread]
            # Under its source's name, it takes that source's route and keeps to its `agent = false`.
            source = runtime.source_of(seat, watch.source)
            name, route = (source.name, source.name if source.route else "") if source else (NO_SOURCE, "")
            item = cleaned(deadline_item(watch, read, unread, runtime.config.zone))
            urgent = bool(source and source.keys.urgent)
            queued = queue.add(db, item, seat=seat.name, source=name, route=route, urgent=urgent, now=now)
            watches.mark_item(db, queued.id, [watch.hit()])
            queue.judge(db, queued.id, verdict, now, held_until=0, due_at=now)
            counters.add(db, runtime.config.day(now), {(seat.name, name, verdict.name): 1})
            return queued

        if queued := await runtime.store.write(commit):
            announce_verdicts(runtime, seat, [(queued, verdict)])
