"""Takes in what is pushed to a source, and keeps account of the pushes that are refused."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from uuid import uuid4

import anyio

from heartbeatd.config.kinds import installed_kinds, is_pushed_to
from heartbeatd.config.model import Source
from heartbeatd.daemon.health import Health
from heartbeatd.daemon.intake import take_in
from heartbeatd.daemon.logbook import Logbook
from heartbeatd.daemon.runtime import Runtime
from heartbeatd.errors import NeedsOperator
from heartbeatd.item import Item
from heartbeatd.logs import log
from heartbeatd.store import journal, marks, pushes
from heartbeatd.store.pushes import LastPush
from heartbeatd.store.sources import Progress
from heartbeatd.store.troubles import Subject
from heartbeatd.units import DAY, HOUR, MINUTE

_REPEAT_WINDOW = HOUR  # the same words tomorrow are news: "backup failed" again
_STRANGER_GAP = 10 * MINUTE
_REFUSED = "a push was refused: "
_WARNED_AT = "warned_of_strangers_at"


def takes_pushes(source: Source) -> bool:
    keys = source.keys
    installed = keys.secret and keys.kind in installed_kinds().names  # a replay needs no adapter
    return bool(installed) and is_pushed_to(keys.kind)


class Pushes:
    def __init__(self, runtime: Runtime, health: Health, logbook: Logbook) -> None:
        self._runtime = runtime
        self._health = health
        self._logbook = logbook
        self._turn = anyio.Lock()
        self._stranger_noted: dict[str, float] = {}

    async def take(self, source: Source, progress: Progress, items: Sequence[Item]) -> int:
        """Items with no id are a repeat only if the push just before held the same."""
        runtime = self._runtime
        content = hashlib.sha256(ascii(items).encode()).hexdigest()
        async with self._turn:
            now, last = runtime.clock.now(), await runtime.store.read(pushes.last, source.name)
            if last and last.content == content and abs(now - last.first_at) < _REPEAT_WINDOW:
                this = last._replace(at=now)
            else:
                this = LastPush(uuid4().hex, content, now, now)
            named = [replace(item, id=item.id or f"{this.id}-{n}") for n, item in enumerate(items)]
            remember = partial(pushes.save_last, source=source.name, push=this)
            new = await take_in(runtime, source, progress.id, named, remember)
        if new:
            progress.last_item = now
            self._logbook.save(progress)
        if self.is_refusing(source):
            await self._health.recovered(source.seat, Subject("source", source.name))
            self._logbook.note(source, journal.RECOVERED, {}, "")
        return new

    async def refused(self, source: Source, why: str) -> None:
        """Its sender knew the secret, so an event may be lost. The source fails until a push is taken."""
        failure = NeedsOperator(_REFUSED + why)
        trouble = await self._health.failing(source.seat, Subject("source", source.name), failure)
        self._logbook.note(source, journal.ERROR, {}, trouble.message)

    def is_refusing(self, source: Source) -> bool:
        trouble = self._health.trouble(source.seat, Subject("source", source.name))
        return bool(trouble and trouble.message.startswith(_REFUSED))

    async def turned_away(self, source: Source, why: str) -> None:
        """Anyone can cause this, so it is noted seldom and has no say in health."""
        store, now = self._runtime.store, self._runtime.clock.now()
        if abs(now - self._stranger_noted.get(source.name, -math.inf)) < _STRANGER_GAP:
            return
        self._stranger_noted[source.name] = now
        log.warning("push_refused", source=source.name, seat=source.seat, why=why)
        self._logbook.note(source, "refused", {}, why)
        if store.outage or self._health.trouble(source.seat, Subject("source", source.name)):
            return
        async with self._turn:
            if abs(now - (await store.read(marks.get, source.seat, _WARNED_AT) or 0)) >= DAY:
                await store.write(marks.put, source.seat, _WARNED_AT, now)
                await self._health.notice(source.seat, Subject("source", source.name), why)
