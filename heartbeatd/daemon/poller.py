"""Gate 0: asks each source what changed. It owns the schedule and the backoff."""

import hashlib
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any

from heartbeatd.adapter import Changes
from heartbeatd.config.model import Config, Source
from heartbeatd.daemon import schedule
from heartbeatd.daemon.agenda import AT_ONCE, Stage
from heartbeatd.daemon.health import Health
from heartbeatd.daemon.intake import sample_gate, take_in
from heartbeatd.daemon.logbook import Logbook
from heartbeatd.daemon.pushes import Pushes, takes_pushes
from heartbeatd.daemon.questions import raise_unanswered
from heartbeatd.daemon.runtime import Runtime
from heartbeatd.daemon.watch import Watch
from heartbeatd.errors import Failure, NeedsOperator, RetryAt
from heartbeatd.item import Item
from heartbeatd.logs import log
from heartbeatd.store import journal, pushes, questions, sources
from heartbeatd.store.sources import Listing, Progress
from heartbeatd.store.troubles import Subject
from heartbeatd.units import MINUTE
from heartbeatd.words import span

_HURRY_GAP = 5


class Poller:
    def __init__(self, runtime: Runtime, health: Health, logbook: Logbook) -> None:
        self._runtime = runtime
        self._health = health
        self._logbook = logbook
        self._progress: dict[str, Progress] = {}
        self._watches: dict[str, Watch] = {}
        self._stale: set[str] = set()
        self._hurried: set[str] = set()
        self._no_hurry_until: dict[str, float] = {}
        self.pushes = Pushes(runtime, health, logbook)

    async def enlist(self, config: Config) -> dict[str, Progress]:
        await self._logbook.flush()
        listings = list(map(_listing, config.sources.values()))
        pushed_to = [name for name, source in config.sources.items() if takes_pushes(source)]

        def commit(db: Connection) -> dict[str, Progress]:
            stored = sources.enlist(db, listings, self._runtime.clock.now())
            pushes.enlist(db, pushed_to)
            questions.keep_only(
                db, [stored[s.name].id for s in config.sources.values() if s.keys.unanswered_after]
            )
            return stored

        stored = await self._runtime.store.write(commit)
        live = {progress.id: progress for progress in self._progress.values()}
        return {name: live.get(progress.id, progress) for name, progress in stored.items()}

    def swap(self, progress: dict[str, Progress], before: Config | None) -> None:
        """A source that is unchanged and healthy keeps its schedule."""
        runtime, now = self._runtime, self._runtime.clock.now()
        self._progress = progress
        for name in (before.sources.keys() if before else set()) - runtime.config.sources.keys():
            runtime.agenda.nudge(Stage.POLL, name)
        late = 0
        for name, source in runtime.config.sources.items():
            old = before and before.sources.get(name)
            failing = self._health.trouble(source.seat, Subject("source", name))
            if old and (old.keys, old.settings) == (source.keys, source.settings) and not failing:
                continue
            self._stale.add(name)
            self._no_hurry_until.pop(name, None)
            due = schedule.resume(source, progress[name], now, runtime.config.zone)
            if runtime.once:
                due = now
            elif failing or due <= now:
                due, late = now + schedule.stagger(source, late), late + 1
            progress[name].phase = due
            self._logbook.plan(progress[name], max(due, progress[name].retry_at or 0), urgent=True)
            runtime.agenda.nudge(Stage.POLL, name)

    def hurry(self, name: str) -> None:
        """Poll now, or after the poll in flight, a short gap since the last hurried one, and any backoff."""
        self._hurried.add(name)
        self._runtime.agenda.nudge(Stage.POLL, name)

    def shorten_waits(self, seconds: float) -> None:
        self._no_hurry_until = {name: until - seconds for name, until in self._no_hurry_until.items()}
        for name, progress in self._progress.items():
            failing = self._health.trouble(self._runtime.sources[name].seat, Subject("source", name))
            if progress.retry_at:
                progress.retry_at -= seconds
                self._logbook.plan(progress, progress.retry_at)
            elif failing and progress.next_poll:
                self._logbook.plan(progress, progress.next_poll - seconds)

    async def push(self, name: str, items: Sequence[Item]) -> int:
        """Commit items that were sent to us, and say how many were new."""
        return await self.pushes.take(self._runtime.sources[name], self._progress[name], items)

    async def poll(self, name: str) -> float | None:
        runtime = self._runtime
        if name in self._stale or name not in runtime.config.sources:
            await self._close(name)
        source, now = runtime.config.sources.get(name), runtime.clock.now()
        if source is None or source.keys.paused:
            return None
        progress = self._progress[name]
        due = self._due(name, progress, now)
        if now < due:
            if runtime.once:
                runtime.failed = True
                log.warning("source_failing", source=name, seat=source.seat, why="it is still rate limited")
            return due
        if name in self._hurried:
            self._hurried.remove(name)
            self._no_hurry_until[name] = now + _HURRY_GAP
        progress.deadline = now + source.keys.timeout
        self._logbook.save(progress)
        try:
            if source.keys.secret and takes_pushes(source):
                source.keys.secret.reveal()  # while it cannot be read, every push is refused
            if not (watch := self._watches.get(name)):
                watch = self._watches[name] = await Watch.resume(runtime, source, progress)
            changes = await watch.changes()
        except Failure as failure:
            await self._close(name)
            return await self._failed(source, progress, failure, back_off=True)
        new = await self._commit(source, progress, watch, changes)
        late_ms = round(1000 * (now - (due or now)))
        (log.info if new else log.debug)("tick", source=name, seat=source.seat, items=new, late_ms=late_ms)
        unchecked = None if changes.more else await raise_unanswered(runtime, source, progress.id, watch)
        if problem := changes.problem or unchecked:
            return await self._failed(source, progress, problem, back_off=False, read=bool(changes.reading))
        await self._succeeded(source, progress)
        if changes.more:
            self._logbook.plan(progress, progress.last_success or now)
            return AT_ONCE
        return self._logbook.plan(progress, self._next_regular(source, progress, now))

    async def aclose(self) -> None:
        for name in list(self._watches):
            await self._close(name)

    def _due(self, name: str, progress: Progress, now: float) -> float:
        limit, planned = progress.retry_at or 0, progress.next_poll or 0
        if (progress.last_success or 0) > now:  # the clock was set back
            self._no_hurry_until.pop(name, None)
            return limit
        if name in self._hurried:
            return min(planned, max(limit, self._no_hurry_until.get(name, 0)))
        return planned

    async def _close(self, name: str) -> None:
        self._stale.discard(name)
        if watch := self._watches.pop(name, None):
            await watch.aclose()

    async def _commit(self, source: Source, progress: Progress, watch: Watch, changes: Changes[Any]) -> int:
        """Says how many items were new."""
        runtime, now = self._runtime, self._runtime.clock.now()
        if self._is_current(source, progress):  # a reload during the poll may have changed its rules
            source = runtime.sources[source.name]

        def save_cursor(db: Connection) -> None:
            sources.save_cursor(db, progress.id, watch.encoded(changes.cursor))

        if changes.notice:
            await self._health.notice(source.seat, Subject("source", source.name), changes.notice)
        new = 0
        if changes.items or watch.cursor is None:
            new = await take_in(runtime, source, progress.id, changes.items, save_cursor)
        elif changes.cursor is not watch.cursor:
            await runtime.store.jot(save_cursor)
        watch.cursor = changes.cursor
        progress.last_success, progress.retry_at = now, None
        if new:
            progress.last_item = now
        if new or not (changes.more or takes_pushes(source)):
            self._logbook.count_poll(source, now, empty=not new)
        if reading := changes.reading:
            self._logbook.note(source, reading.decision, reading.numbers, reading.detail)
            await sample_gate(runtime, source, reading)
        return new

    async def _succeeded(self, source: Source, progress: Progress) -> None:
        refusing = self.pushes.is_refusing(source) and takes_pushes(source)  # only a good push ends that
        if not refusing and await self._health.recovered(source.seat, Subject("source", source.name)):
            self._logbook.note(source, journal.RECOVERED, {}, "")
        subject, longest = Subject("expect_every", source.name), source.keys.expect_every
        if longest and self._runtime.clock.now() - (progress.last_item or progress.first_seen) > longest:
            silence = NeedsOperator(
                f"source {source.name} answers, but has had nothing new in over {span(longest)}; "
                "check that it still watches the right thing"
            )
            await self._health.failing(source.seat, subject, silence)
        else:
            await self._health.recovered(source.seat, subject)

    async def _failed(
        self, source: Source, progress: Progress, failure: Failure, *, back_off: bool, read: bool = False
    ) -> float:
        """A source that failed only in part keeps its pace, for the sake of the parts that work."""
        runtime, every = self._runtime, source.keys.every
        if not self._is_current(source, progress):
            return AT_ONCE
        before = self._health.trouble(source.seat, Subject("source", source.name))
        worked_at = progress.last_success if back_off else None
        trouble = await self._health.failing(
            source.seat, Subject("source", source.name), failure, worked_at=worked_at
        )
        # Between a gate's readings, a standing error would break every run into single rows.
        if not (read and before and before.message == trouble.message):
            self._logbook.note(source, journal.ERROR, {}, trouble.message)
        now, shortest = runtime.clock.now(), min(every, MINUTE)
        if isinstance(failure, RetryAt):
            progress.retry_at = min(failure.at.timestamp(), now + schedule.LONGEST_LIMIT)
            due = max(progress.retry_at, now + shortest)
        elif back_off:
            longest = max(min(30 * every, 15 * MINUTE), every / 8)
            due = now + runtime.backoff(trouble.failures, first=shortest, longest=longest)
        else:
            due = self._next_regular(source, progress, now)
        if back_off:
            self._no_hurry_until[source.name] = due
        return self._logbook.plan(progress, due, urgent=True)

    def _is_current(self, source: Source, progress: Progress) -> bool:
        """False once a reload has removed the source, or pointed it at another account."""
        return self._progress.get(source.name) is progress

    def _next_regular(self, source: Source, progress: Progress, started: float) -> float:
        runtime = self._runtime
        started = min(started, runtime.clock.now())  # the clock may have been set back during the poll
        return schedule.following(
            runtime.sources[source.name], progress, started, runtime.config.zone, runtime.random
        )


def _listing(source: Source) -> Listing:
    keys = source.keys
    identity = hashlib.sha256(f"{keys.kind} {source.settings.identity()}".encode()).hexdigest()[:16]
    return Listing(source.name, identity, source.seat, keys.kind, keys.paused)
