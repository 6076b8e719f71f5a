"""The jobs that run on a timer: retention, the search index, and the ping to the dead man's switch."""

import math

from heartbeatd.base.errors import Failure
from heartbeatd.base.logs import log
from heartbeatd.base.units import HOUR, MINUTE
from heartbeatd.notify.ping import send_ping
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE, Stage
from heartbeatd.reports.status import assess
from heartbeatd.store import retention, search

_PRUNE_EVERY = HOUR
_INDEX_EVERY = MINUTE
_PING_EVERY = MINUTE


async def prune(runtime: Runtime) -> float | None:
    """Delete what is older than `daemon.keep`, in short steps."""
    now = runtime.clock.now()
    if runtime.config.daemon.keep == math.inf:  # nothing expires, as in a replay
        return None
    if await runtime.store.write_unsynced(retention.prune, now, runtime.config.daemon.keep):
        await runtime.store.read(retention.scrub_log)
        runtime.scheduler.schedule(Stage.INDEX)
        return AT_ONCE
    await runtime.store.read(retention.empty_cache)
    return now + _PRUNE_EVERY


async def index(runtime: Runtime) -> float | None:
    """Add to the search index whatever it lacks, in short steps."""
    if runtime.config.daemon.keep == math.inf:  # nobody searches a replay
        return None
    if (partition := await runtime.store.read(search.unindexed)) is None:
        return runtime.clock.now() + _INDEX_EVERY
    await runtime.store.write_unsynced(search.index_some, partition)
    return AT_ONCE


async def dead_man_ping(runtime: Runtime) -> float | None:
    """Ping `daemon.ping_url` while everything works, so that silence there means a failure here."""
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
