"""The poll stage: asks each source what changed, on its schedule, and backs off when it fails."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import partial
from random import Random
from sqlite3 import Connection
from typing import Any

from heartbeatd.adapter import Changes
from heartbeatd.base.clock import Timer
from heartbeatd.base.errors import MAX_RATE_LIMIT, Failure, NeedsOperator, RetryAt
from heartbeatd.base.logs import log
from heartbeatd.base.secrets import learn
from heartbeatd.base.text import span
from heartbeatd.base.threads import in_thread
from heartbeatd.base.units import MINUTE
from heartbeatd.config.kinds import is_calendar
from heartbeatd.config.model import Config, Source
from heartbeatd.config.times import next_cron
from heartbeatd.domain import Item
from heartbeatd.pipeline.health import Health, about
from heartbeatd.pipeline.ingest import ingest, sample_gate
from heartbeatd.pipeline.jobs.follow_ups import FollowUps
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE, Stage
from heartbeatd.pipeline.sources import deadlines, places
from heartbeatd.pipeline.sources.checks import Checks
from heartbeatd.pipeline.sources.poll_buffer import PollBuffer
from heartbeatd.pipeline.sources.pushes import Pushes, takes_pushes
from heartbeatd.pipeline.sources.source import Gap, OpenSource
from heartbeatd.pipeline.sources.unanswered import raise_unanswered
from heartbeatd.store import journal, kv, pushes, sources, unanswered, watches
from heartbeatd.store.sources import Progress

_HURRY_GAP = 5
_MAX_TICK = 3
"""Polls start on shared ticks, since several in one turn of the loop cost far less than one at a time."""
_STAGGER = 0.015


@dataclass
class _Waits:
    """What keeps a source from being polled, even when a push asks for it."""

    rate_limit: Timer | None = None
    backoff: Timer | None = None
    hurry_gap: Timer | None = None


class PollStage:
    def __init__(self, runtime: Runtime, health: Health, buffer: PollBuffer, follow_ups: FollowUps) -> None:
        self._runtime = runtime
        self._health = health
        self._buffer = buffer
        self._follow_ups = follow_ups
        self._progress: dict[str, Progress] = {}
        self._waits: dict[str, _Waits] = {}
        self._open: dict[str, OpenSource] = {}
        self._stale: set[str] = set()
        self._hurried: set[str] = set()
        self._checks = Checks(runtime, self.hurry)
        self._deadlines: dict[str, float] = {}
        """Each source's next `expect_by` deadline, once those before it have been checked."""
        self.pushes = Pushes(runtime, health, buffer)

    async def register(self, config: Config) -> dict[str, Progress]:
        """Store this config's sources as the active ones, and return their progress for `configure`."""
        await self._buffer.flush()
        await in_thread(lambda: learn(config.secrets))
        edited: set[str] = set()
        pushed_to = [name for name, source in config.sources.items() if takes_pushes(source)]
        calendars = sorted(filter(is_calendar, {source.keys.kind for source in config.sources.values()}))

        def commit(db: Connection) -> dict[str, Progress]:
            listings = places.listings(db, config)
            edited.update(listing.name for listing in listings if listing.edited)
            stored = sources.register(db, listings, self._runtime.clock.now())
            pushes.register(db, pushed_to)
            kv.put(db, kv.DAEMON, "calendar_kinds", calendars)  # so that `brief` imports no other adapter
            deadlines.register(db, config, stored, self._runtime.clock.now())
            unanswered.keep_only(
                db, [stored[s.name].id for s in config.sources.values() if s.keys.unanswered_after]
            )
            return stored

        stored = await self._runtime.store.write(commit)
        live = {progress.id: progress for progress in self._progress.values()}
        current = {name: live.get(progress.id, progress) for name, progress in stored.items()}
        for name in edited:
            current[name].next_poll = None  # so that it is polled at once
        return current

    async def start_backfills(self) -> None:
        """Reopen and poll the sources that the owner has asked to backfill."""
        for name in await self._runtime.store.read(sources.awaiting_backfill):
            self._stale.add(name)
            self.hurry(name)

    def configure(self, progress: dict[str, Progress], before: Config | None) -> None:
        """Schedule the sources of a new config. One that is unchanged and healthy keeps its schedule."""
        runtime, now = self._runtime, self._runtime.clock.now()
        earlier, self._progress = self._progress, progress
        for name in (before.sources.keys() if before else set()) - runtime.config.sources.keys():
            del self._waits[name]
            runtime.scheduler.schedule(Stage.POLL, name)  # which closes it
        late = 0
        self._deadlines.clear()
        for name, source in runtime.config.sources.items():
            since = progress[name].listening_since
            progress[name].listening_since = math.inf if source.keys.paused else min(since, now)
            old = before and before.sources.get(name)
            failing = self._health.failure(*about(source))
            same = old and (old.keys, old.settings) == (source.keys, source.settings)
            if same and earlier.get(name) is progress[name] and not failing:
                continue
            self._stale.add(name)
            retry_at = progress[name].retry_at
            self._waits[name] = _Waits(rate_limit=Timer(runtime.clock, retry_at - now) if retry_at else None)
            due = _first_poll(source, progress[name], now, runtime.config.zone)
            if runtime.once:
                due = now
            elif failing or due <= now:  # sources that fall due together start one after another
                due, late = now + late * _STAGGER % source.keys.every, late + 1
            progress[name].phase = due
            due = self._by_deadline(source, due, progress[name].last_success or now)
            self._buffer.plan(progress[name], max(due, retry_at or 0), urgent=True)
            runtime.scheduler.schedule(Stage.POLL, name)

    def hurry(self, name: str) -> None:
        """Poll a source as soon as its backoff, its rate limit and the gap between hurried polls allow."""
        self._hurried.add(name)
        self._runtime.scheduler.schedule(Stage.POLL, name)

    def progress(self, name: str) -> Progress:
        return self._progress[name]

    async def push(self, name: str, items: Sequence[Item]) -> int:
        """Ingest items that were pushed to a source, and return how many were new."""
        return await self.pushes.take(self._runtime.sources[name], self._progress[name], items)

    async def run(self, name: str) -> float | None:
        """Poll a source if it is due, follow up its items, and return the time of its next poll."""
        before = self._progress[name].last_success if name in self._progress else None
        due = await self._poll(name)
        if source := self._runtime.sources.get(name):
            progress, waits = self._progress.get(name), self._waits.get(name)
            usable = waits and not (waits.rate_limit or waits.backoff) and name not in self._stale
            row, opened = progress.id if progress else 0, self._open.get(name) if usable else None
            polled = bool(progress and progress.last_success != before) and due != AT_ONCE
            if not await self._follow_ups.run(source, row, opened, polled=polled):
                await self._close(name)
        return due

    async def _poll(self, name: str) -> float | None:
        runtime = self._runtime
        if name in self._stale or name not in runtime.config.sources:
            await self._close(name)
        source, now = runtime.config.sources.get(name), runtime.clock.now()
        if source is None or source.keys.paused:
            return None
        progress, waits = self._progress[name], self._waits[name]
        due = self._due(name, progress, waits, now)
        if now < due:
            if runtime.once and not self._follow_ups.is_asked(name):
                runtime.failed = True
                log.warning("source_failing", source=name, seat=source.seat, why="it is still rate limited")
            return due
        if due and now > due + MINUTE:  # the machine was suspended
            progress.listening_since = now
        waits.rate_limit = waits.backoff = None
        if name in self._hurried:
            self._hurried.remove(name)
            waits.hurry_gap = Timer(runtime.clock, _HURRY_GAP)
        progress.deadline = now + source.keys.timeout
        self._buffer.save(progress)
        try:
            if source.keys.secret and takes_pushes(source):
                source.keys.secret.reveal()  # while it cannot be read, every push is refused
            if not (opened := self._open.get(name)):
                opened = self._open[name] = await OpenSource.resume(runtime, source, progress)
            changes = await opened.changes()
        except Failure as failure:
            await self._close(name)
            return await self._failed(source, progress, failure, back_off=True)
        if not self._is_current(source, progress) and any(p is progress for p in self._progress.values()):
            return AT_ONCE  # it was renamed meanwhile, and reads the same again under its new name
        if opened.cursor is None or not progress.reading:
            progress.reading = now, None if opened.cursor is None else progress.last_success
        began, read_before = progress.reading
        if is_check := source.settings.is_check:
            self._checks.gather(source, changes)
        new = await self._commit(source, progress, opened, changes, read_before)
        if not changes.more:
            progress.reading, progress.read_until = None, progress.read_until if changes.problem else began
        if is_check:
            self._checks.answered(source, changes)
        if source.keys.expect_by and not changes.more and now >= self._deadlines.get(name, 0):
            await self._tell_missed(source, progress, now)
        late_ms = round(1000 * (now - (due or now)))
        (log.info if new else log.debug)("tick", source=name, seat=source.seat, items=new, late_ms=late_ms)
        unchecked = None if changes.more else await raise_unanswered(runtime, source, progress.id, opened)
        if problem := changes.problem or unchecked:
            return await self._failed(source, progress, problem, back_off=False, read=bool(changes.reading))
        await self._succeeded(source, progress)
        if changes.more:
            self._buffer.plan(progress, progress.last_success or now)
            return AT_ONCE
        return self._buffer.plan(progress, self._next_regular(source, progress, now))

    async def aclose(self) -> None:
        for name in list(self._open):
            await self._close(name)

    def _due(self, name: str, progress: Progress, waits: _Waits, now: float) -> float:
        limit, gap = (timer.ends_at if timer else 0 for timer in (waits.rate_limit, waits.hurry_gap))
        if waits.backoff or limit:  # store it again, in case the wall clock has stepped
            progress.retry_at = limit or None
            due = max(waits.backoff.ends_at if waits.backoff else 0, limit)
            return self._buffer.plan(progress, due) if due else 0
        if (progress.last_success or 0) > now:  # the clock was set back, so the planned time is void
            return 0
        planned = progress.next_poll or 0
        return min(planned, gap) if name in self._hurried else planned

    async def _close(self, name: str) -> None:
        self._stale.discard(name)
        if opened := self._open.pop(name, None):
            await opened.aclose()

    async def _commit(
        self,
        source: Source,
        progress: Progress,
        opened: OpenSource,
        changes: Changes[Any],
        read_before: float | None,
    ) -> int:
        """Store a poll's items with its cursor, and return how many items were new."""
        runtime, now = self._runtime, self._runtime.clock.now()
        if self._is_current(source, progress):  # a reload during the poll may have changed its rules
            source = runtime.sources[source.name]

        def save_cursor(db: Connection) -> None:
            sources.save_cursor(db, progress.id, opened.encoded(changes.cursor))
            if opened.cursor is None:
                sources.mark_started(db, progress.id, opened.asked_since)

        gap = None if takes_pushes(source) else self._gap(source, progress, opened, changes)
        if gap:
            await runtime.store.write(watches.note_gap, source.seat, source.name)
            await self._health.notice(*about(source), _advice(source, gap, now, runtime.config.zone))
        if changes.notice and not changes.lost_place:
            await self._health.notice(*about(source), changes.notice)
        new = 0
        if changes.items or opened.cursor is None:
            new = await ingest(
                runtime, source, progress.id, changes.items, save_cursor, read_before=read_before
            )
        elif changes.cursor is not opened.cursor:
            await runtime.store.write_unsynced(save_cursor)
        opened.cursor, opened.gap = changes.cursor, None
        progress.last_success, progress.retry_at = now, None
        if new:
            progress.last_item = now
        if new or not (changes.more or takes_pushes(source)):
            self._buffer.count_poll(source, now, empty=not new)
        if reading := changes.reading:
            fired = (
                await runtime.store.read(journal.item_id, source.name, changes.items[0].id) if new else None
            )
            texts = reading.detail, reading.condition, reading.reason
            self._buffer.add_to_journal(source, reading.decision, reading.numbers, *texts, item=fired)
            await sample_gate(runtime, source, reading)
        return new

    async def _tell_missed(self, source: Source, progress: Progress, started: float) -> None:
        """Report the `expect_by` deadlines that passed, with nothing new, before this poll started."""
        runtime = self._runtime
        its = deadlines.Deadlines(source, progress.id, runtime.config.zone)
        missed = await runtime.store.read(its.missed, started)
        await ingest(
            runtime, source, progress.id, missed, partial(its.mark_checked, polled_at=started), ours=True
        )
        if runtime.sources[source.name] is source:
            self._deadlines[source.name] = its.after(started)

    def _by_deadline(self, source: Source, due: float, polled_at: float) -> float:
        """Bring a poll forward to the next `expect_by` deadline, which only a poll can check."""
        if not (line := source.keys.expect_by):
            return due
        known = self._deadlines.get(source.name, 0)
        return min(due, known if known > polled_at else next_cron(line, polled_at, self._runtime.config.zone))

    def _gap(
        self, source: Source, progress: Progress, opened: OpenSource, changes: Changes[Any]
    ) -> Gap | None:
        """Return the period that this poll leaves uncovered, if any."""
        if changes.lost_place:
            return Gap(
                changes.notice or "it took a new baseline", progress.last_success or progress.first_seen
            )
        failure = self._health.failure(*about(source))
        starts_late = opened.cursor is None and not opened.since and failure and failure.told_at is not None
        return opened.gap or (Gap("it had never worked before", progress.first_seen) if starts_late else None)

    async def _succeeded(self, source: Source, progress: Progress) -> None:
        refusing = self.pushes.is_refusing(source) and takes_pushes(source)  # only a good push ends that
        if not refusing and await self._health.recovered(*about(source)):
            self._buffer.add_to_journal(source, journal.RECOVERED, {}, "")
        longest = source.keys.expect_every
        if longest and self._runtime.clock.now() - (progress.last_item or progress.first_seen) > longest:
            silence = NeedsOperator(
                f"source {source.name} answers, but has had nothing new in over {span(longest)}; "
                "check that it still watches the right thing"
            )
            await self._health.failing(*about(source, "expect_every"), silence)
        else:
            await self._health.recovered(*about(source, "expect_every"))

    async def _failed(
        self, source: Source, progress: Progress, failure: Failure, *, back_off: bool, read: bool = False
    ) -> float:
        """Report a failed poll, and return when to retry. A partial failure keeps the regular schedule."""
        runtime, every = self._runtime, source.keys.every
        if not self._is_current(source, progress):
            return AT_ONCE
        waits, before = self._waits[source.name], self._health.failure(*about(source))
        worked_at = progress.last_success if back_off else None
        state = await self._health.failing(*about(source), failure, worked_at=worked_at)
        # Between a gate's readings, a standing error would break every run into single rows.
        if not (read and before and before.message == state.message):
            self._buffer.add_to_journal(source, journal.ERROR, {}, state.message)
        now, shortest = runtime.clock.now(), min(every, MINUTE)
        if isinstance(failure, RetryAt):
            progress.retry_at = min(failure.at.timestamp(), now + MAX_RATE_LIMIT)
            waits.rate_limit = Timer(runtime.clock, progress.retry_at - now)
            wait = max(progress.retry_at - now, shortest)
        elif back_off:
            longest = max(min(30 * every, 15 * MINUTE), every / 8)
            wait = runtime.backoff(state.failures, first=shortest, longest=longest)
        else:
            return self._buffer.plan(progress, self._next_regular(source, progress, now), urgent=True)
        waits.backoff = Timer(runtime.clock, wait)
        return self._buffer.plan(progress, now + wait, urgent=True)

    def _is_current(self, source: Source, progress: Progress) -> bool:
        """Say whether the source is still in the config, and still watches the same thing."""
        return self._progress.get(source.name) is progress

    def _next_regular(self, source: Source, progress: Progress, started: float) -> float:
        runtime = self._runtime
        started = min(started, runtime.clock.now())  # the clock may have been set back during the poll
        source = runtime.sources[source.name]
        due = _next_poll(source, progress, started, runtime.config.zone, runtime.random)
        return self._by_deadline(source, due, started)


def _advice(source: Source, gap: Gap, now: float, zone: tzinfo) -> str:
    start, end = (datetime.fromtimestamp(at, zone) for at in (gap.since, now))
    command = f"heartbeatd backfill {shlex.quote(source.name)} --since {start.isoformat(timespec='seconds')}"
    return (
        f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} was not covered: {gap.why.rstrip('.')}. "
        f"To read that period, run `{command}`"
    )


def _first_poll(source: Source, progress: Progress, now: float, zone: tzinfo) -> float:
    """Return when to poll after a start or an edit. A new source is due at once, as is a missed time."""
    last = progress.last_success
    if last is None or last > now or (progress.next_poll or 0) <= last:  # the last is a backlog half read
        return now
    return next_cron(source.keys.cron, last, zone) if source.keys.cron else last + source.keys.every


def _next_poll(source: Source, progress: Progress, started: float, zone: tzinfo, random: Random) -> float:
    """Return the next regular time. It counts from the first poll, so jitter and lateness do not add up."""
    if source.keys.cron:
        return next_cron(source.keys.cron, started, zone)
    every = source.keys.every
    intervals = round((started - progress.phase) / every) + 1
    tick = min(every / 10, _MAX_TICK)
    tick_before = (progress.phase + intervals * every) // tick
    return (tick_before + random.randrange(2)) * tick  # that tick or the next, which is the jitter
