"""Asks each source what came of its items, with no model call: those told, and those that waited.

The looks run in the source's own poll job, so an adapter never has two calls at once. Nothing waits long for
one, and a look that fails only leaves the answer unknown.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from sqlite3 import Connection
from typing import NamedTuple

import anyio

from heartbeatd.base.clock import Timer
from heartbeatd.base.errors import MAX_RATE_LIMIT, Failure, RetryAt, Transient
from heartbeatd.base.logs import log
from heartbeatd.base.units import DAY
from heartbeatd.config.kinds import follows_up
from heartbeatd.config.model import Seat, Source
from heartbeatd.domain import FollowUp, QueuedItem
from heartbeatd.gates.unanswered import original_id
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import Stage
from heartbeatd.pipeline.sources.source import OpenSource
from heartbeatd.store import follow_ups, problems
from heartbeatd.store.follow_ups import FRESH

_PATIENCE = 20
_MAX_A_POLL = 10
_MAX_ASKED = 150
_MAX_REMEMBERED = 5000


class Wait(NamedTuple):
    until: float
    """When to stop waiting for the checks, or 0 if none is running."""
    fresh: Collection[int] = ()
    """The items that must not wait for them."""


class _Check(NamedTuple):
    number: int
    valid: Timer
    """Each holds four times as long as the last, which bounds the checks of an item that is stuck."""
    patience: Timer
    kept: Timer
    """A day longer than `valid`. An item that is still stuck has had its next check by then."""


class FollowUps:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._asked: dict[str, set[int]] = {}
        """By source, the items to look at now."""
        self._checks: dict[int, _Check] = {}
        self._rate_limits: dict[str, Timer] = {}

    async def check(self, seat: Seat, ids: Collection[int]) -> Wait:
        """Start to check whether the owner has dealt with items that are about to go out.

        Without a digest nothing is checked, since an item that was withdrawn would be listed nowhere.
        """
        runtime = self._runtime
        if not (seat.digest and ids):
            return Wait(0)
        rows, until = await runtime.store.read(follow_ups.waiting, ids), 0.0
        fresh = {row["id"] for row in rows if row["seen_at"] > runtime.clock.now() - FRESH}
        for row in rows:
            id, source = row["id"], runtime.source_of(seat, row["source"])
            if id in fresh or not (row["may_be_withdrawn"] and source and follows_up(source.keys.kind)):
                continue
            last = self._checks.pop(id, None)
            if not (last and last.valid.remaining):
                number = last.number + 1 if last else 0
                valid = FRESH * 4**number
                last = _Check(number, *(Timer(runtime.clock, s) for s in (valid, _PATIENCE, valid + DAY)))
                self.ask(source.name, id)
            self._checks[id] = last
            if id in self._asked.get(source.name, ()):
                until = max(until, last.patience.ends_at)
        self._forget_old_checks()
        return Wait(until, fresh)

    def _forget_old_checks(self) -> None:
        while self._checks:
            id, oldest = next(iter(self._checks.items()))
            if oldest.kept.remaining and len(self._checks) <= _MAX_REMEMBERED:
                break
            del self._checks[id]

    def ask(self, source: str, id: int) -> None:
        """Have an item looked at now, whether or not a look is due."""
        if len(asked := self._asked.setdefault(source, set())) < _MAX_ASKED:
            asked.add(id)
            self._runtime.scheduler.schedule(Stage.POLL, source)

    def is_asked(self, source: str) -> bool:
        return source in self._asked

    async def run(self, source: Source, row: int, opened: OpenSource | None, *, polled: bool) -> bool:
        """Make the looks that were asked for, and after a poll those that are due.

        `opened` is None if the source cannot be asked now. Return False if a call hung, and was abandoned.
        """
        runtime, name = self._runtime, source.name
        limited = name in self._rate_limits and self._rate_limits[name].remaining
        is_due = polled and opened and not limited and runtime.next_looks.get(name, 0) <= runtime.clock.now()
        if not (is_due or name in self._asked):
            return True
        asked = await runtime.store.read(follow_ups.load, ids := set(self._asked.get(name, ())))
        try:
            due = []
            if is_due:
                most = _MAX_A_POLL if follows_up(source.keys.kind) else _MAX_ASKED
                due = await runtime.store.read(follow_ups.due, row, runtime.clock.now(), most)
            items = [*asked, *(queued for queued in due if queued.id not in ids)]
            return await self._look_at(items, source, None if limited else opened)
        finally:
            self._release(source, ids, asked)
            if is_due:
                runtime.next_looks[name] = math.inf  # unless an item is told during the read
                look_at = await runtime.store.read(follow_ups.next_look, row) or math.inf
                runtime.next_looks[name] = min(look_at, runtime.next_looks.get(name, 0))

    def _release(self, source: Source, ids: set[int], asked: Collection[QueuedItem]) -> None:
        """Let go on whatever waited for these checks."""
        if rest := self._asked.pop(source.name, set()) - ids:
            self._asked[source.name] = rest
        for seat, route in {(queued.seat, queued.route) for queued in asked}:
            self._runtime.scheduler.schedule(Stage.BATCH, seat)
            self._runtime.schedule_delivery(seat, route)

    async def _look_at(self, items: Iterable[QueuedItem], source: Source, opened: OpenSource | None) -> bool:
        """Look at items until one fails or the time is up, so that the next poll is not delayed for long."""
        runtime, store = self._runtime, self._runtime.store
        time_left = Timer(runtime.clock, _PATIENCE)
        for queued in items:
            if not (opened and time_left.remaining):
                break
            waits = bool(runtime.seats[source.seat].digest) and await store.read(
                follow_ups.may_be_withdrawn, queued.id
            )
            found: FollowUp | Failure = Transient("it did not answer in time")
            with anyio.move_on_after(min(_PATIENCE, source.keys.timeout)) as call:
                try:
                    own = await store.read(problems.what_came_of, queued.id)
                    found = own or await _ask(opened, source, queued, waits=waits)
                except Failure as failure:
                    found = failure
            if isinstance(found, FollowUp):
                await self._store(queued, found, waits=waits)
                continue
            log.info("follow_up_failed", source=source.name, seat=source.seat, item=queued.id, why=str(found))
            if isinstance(found, RetryAt):
                wait = min(found.at.timestamp() - runtime.clock.now(), MAX_RATE_LIMIT)
                self._rate_limits[source.name] = Timer(runtime.clock, wait)
            else:
                await store.write_unsynced(follow_ups.postpone, queued.id, runtime.clock.now())
            return not call.cancelled_caught
        return True

    async def _store(self, queued: QueuedItem, found: FollowUp, *, waits: bool) -> None:
        runtime, now = self._runtime, self._runtime.clock.now()

        def commit(db: Connection) -> bool:
            if not waits:
                follow_ups.record(db, queued, found, now)
            elif found.acted and found.certain and follow_ups.may_be_withdrawn(db, queued.id):
                follow_ups.withdraw(db, queued, found, now, runtime.config.day(now))
                return True
            else:
                follow_ups.postpone(db, queued.id, now)
            return False

        if await runtime.store.write_unsynced(commit):
            log.info("dealt_with", item=queued.id, source=queued.source, seat=queued.seat, why=found.words)
        elif found.acted and found.certain:  # the agent has it by now, so the outbox must ask again
            self._checks.pop(queued.id, None)


async def _ask(opened: OpenSource, source: Source, queued: QueuedItem, *, waits: bool) -> FollowUp:
    """Ask a source about an item. Its date can be wrong, so only an action since its poll may withdraw it."""
    if queued.seat != source.seat:
        return FollowUp("unknown")
    item, seen = queued.item, datetime.fromtimestamp(queued.seen_at, UTC)
    since = seen if waits else min(item.at or seen, seen)
    return await opened.follow_up(replace(item, id=original_id(item.id), at=since))
