"""Ingests what is pushed to a source, and reports the pushes that are refused."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from uuid import uuid4

import anyio

from heartbeatd.base.clock import Timer
from heartbeatd.base.errors import NeedsOperator
from heartbeatd.base.logs import log
from heartbeatd.base.units import DAY, HOUR, MINUTE
from heartbeatd.config.kinds import installed_kinds, is_pushed_to
from heartbeatd.config.model import Source
from heartbeatd.domain import Item
from heartbeatd.pipeline.health import Health, about
from heartbeatd.pipeline.ingest import ingest
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.sources.poll_buffer import PollBuffer
from heartbeatd.store import journal, kv, pushes, watches
from heartbeatd.store.pushes import LastPush
from heartbeatd.store.sources import Progress

_REPEAT_WINDOW = HOUR  # the same words tomorrow are news: "backup failed" again
_STRANGER_GAP = 10 * MINUTE
_REFUSED = "a push was refused: "
_WARNED_AT = "warned_of_strangers_at"


def takes_pushes(source: Source) -> bool:
    keys = source.keys
    installed = keys.secret and keys.kind in installed_kinds().names  # a replay needs no adapter
    return bool(installed) and is_pushed_to(keys.kind)


class Pushes:
    def __init__(self, runtime: Runtime, health: Health, buffer: PollBuffer) -> None:
        self._runtime = runtime
        self._health = health
        self._buffer = buffer
        self._lock = anyio.Lock()
        self._stranger_gaps: dict[str, Timer] = {}

    async def take(self, source: Source, progress: Progress, items: Sequence[Item]) -> int:
        """Ingest a push. Items with no id are duplicates only if the previous push held the same."""
        runtime = self._runtime
        content = hashlib.sha256(ascii(items).encode()).hexdigest()
        async with self._lock:
            now, last = runtime.clock.now(), await runtime.store.read(pushes.last, source.name)
            if last and last.content == content and abs(now - last.first_at) < _REPEAT_WINDOW:
                this = last._replace(at=now)
            else:
                this = LastPush(uuid4().hex, content, now, now)
            named = [replace(item, id=item.id or f"{this.id}-{n}") for n, item in enumerate(items)]
            remember = partial(pushes.save_last, source=source.name, push=this)
            new = await ingest(runtime, source, progress.id, named, remember, pushed=True)
        if new or not items:  # a check-in counts for `expect_every`
            progress.last_item = now
            self._buffer.save(progress)
        if self.is_refusing(source):
            await self._health.recovered(*about(source))
            self._buffer.add_to_journal(source, journal.RECOVERED, {}, "")
        return new

    async def refused(self, source: Source, why: str) -> None:
        """Fail the source until a push succeeds: this sender knew the secret, so an event may be lost."""
        failure = NeedsOperator(_REFUSED + why)
        if not (self._runtime.store.outage or self.is_refusing(source)):
            await self._runtime.store.write(watches.note_gap, source.seat, source.name)
        state = await self._health.failing(*about(source), failure)
        self._buffer.add_to_journal(source, journal.ERROR, {}, state.message)

    def is_refusing(self, source: Source) -> bool:
        state = self._health.failure(*about(source))
        return bool(state and state.message.startswith(_REFUSED))

    async def turned_away(self, source: Source, why: str) -> None:
        """Note a push that lacked the secret. Anyone can send one, so it never fails the source."""
        store, now = self._runtime.store, self._runtime.clock.now()
        if (gap := self._stranger_gaps.get(source.name)) and gap.remaining:
            return
        self._stranger_gaps[source.name] = Timer(self._runtime.clock, _STRANGER_GAP)
        log.warning("push_refused", source=source.name, seat=source.seat, why=why)
        self._buffer.add_to_journal(source, "refused", {}, why)
        if store.outage or self._health.failure(*about(source)):
            return
        async with self._lock:
            if abs(now - (await store.read(kv.get, source.seat, _WARNED_AT) or 0)) >= DAY:
                await store.write(kv.put, source.seat, _WARNED_AT, now)
                await self._health.notice(*about(source), why)
