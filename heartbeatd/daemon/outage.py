"""Notifies the owner of a full disk or a locked database directly, since the outbox is blocked too."""

import math
from collections.abc import Collection
from contextlib import suppress

import anyio

from heartbeatd.base.errors import Failure
from heartbeatd.base.logs import log
from heartbeatd.base.secrets import Secret
from heartbeatd.base.units import DAY, MINUTE
from heartbeatd.config.model import DEFAULT_SEAT
from heartbeatd.domain import Notification
from heartbeatd.notify.render import render
from heartbeatd.notify.send import describe, send
from heartbeatd.pipeline.runtime import Runtime

_TELL_AFTER = MINUTE
_OVER_AFTER = 30


class Outage:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._since = self._last_seen = self._told_at = -math.inf

    async def wait_out(self, why: str) -> None:
        now = self._runtime.clock.monotonic()
        if now - self._last_seen > _OVER_AFTER:
            self._since = now
            log.error("store_failing", why=why)
        self._last_seen = now
        if now - self._since >= _TELL_AFTER and now - self._told_at >= DAY:
            self._told_at = now
            body = f"It {why}. Nothing is lost, but nothing moves until there is space and no other writer."
            async with anyio.create_task_group() as tasks:
                for url in self._urls():
                    tasks.start_soon(_tell, url, body)
        await self._runtime.clock.sleep(1)

    def _urls(self) -> Collection[Secret]:
        """Return the owner's URLs, or every seat's if the top level has none, since all are affected."""
        config = self._runtime.config
        routes = [seat.notify for seat in config.seats.values()] + [s.route for s in config.sources.values()]
        return config.seats[DEFAULT_SEAT].notify.urls or {url for r in routes if r for url in r.urls}


async def _tell(url: Secret, body: str) -> None:
    title = "heartbeatd: the database is failing"
    note = Notification(seat=DEFAULT_SEAT, kind="health", created_at=0, lines=(), title=title, preface=body)
    with suppress(Failure):
        await send(url, *render([note], (await describe(url)).capacity)[0])
