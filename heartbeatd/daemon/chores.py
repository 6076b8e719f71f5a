"""Housekeeping: retention, and the dead man's switch."""

import math

from heartbeatd.daemon.agenda import AT_ONCE
from heartbeatd.daemon.runtime import Runtime
from heartbeatd.errors import Failure
from heartbeatd.logs import log
from heartbeatd.notify.ping import send_ping
from heartbeatd.reports.status import assess
from heartbeatd.store import retention
from heartbeatd.units import HOUR, MINUTE

_PRUNE_EVERY = HOUR
_PING_EVERY = MINUTE


async def prune(runtime: Runtime) -> float | None:
    now = runtime.clock.now()
    if runtime.config.daemon.keep == math.inf:  # nothing expires, as in a replay
        return None
    if await runtime.store.jot(retention.prune, now, runtime.config.daemon.keep):
        await runtime.store.read(retention.scrub_log)
        return AT_ONCE
    await runtime.store.read(retention.empty_cache)
    return now + _PRUNE_EVERY


async def ping(runtime: Runtime) -> float | None:
    """Only while everything works, so that silence at the other end means trouble here."""
    url, now = runtime.config.daemon.ping_url, runtime.clock.now()
    if url is None:
        return None
    status = await runtime.store.read(assess, now, running=True)
    if any(source.health == "starting" for source in status.sources):
        return now + 2
    if status.healthy and not runtime.store.outage and not (runtime.once and runtime.failed):
        try:
            await send_ping(url.reveal())
        except Failure as failure:
            log.warning("ping_failed", why=str(failure))
    shortest = min((source.keys.every for source in runtime.config.sources.values()), default=_PING_EVERY)
    return now + min(shortest, _PING_EVERY)
