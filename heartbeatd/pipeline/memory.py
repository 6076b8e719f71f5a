"""Picks what the owner was lately told about a batch's senders and subjects, to show the agent."""

from collections.abc import Sequence
from sqlite3 import Connection

from heartbeatd.base.units import DAY
from heartbeatd.config.model import Seat
from heartbeatd.domain import Item, Memory, QueuedItem
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.reports.privacy import may_reach_a_model
from heartbeatd.store import memory

_MAX_MEMORIES = 4
_LATELY = 7 * DAY


async def memories_for(runtime: Runtime, seat: Seat, batch: Sequence[QueuedItem], now: float) -> list[Memory]:
    """Return a few memories for a whole request. Its own threads are left out, as `last_told` covers them."""
    threads = {(queued.source, queued.item.thread) for queued in batch if queued.item.thread}
    ids, since = {queued.id for queued in batch}, now - min(_LATELY, runtime.config.daemon.keep)

    def read(db: Connection) -> list[Memory]:
        picked: dict[str, Memory] = {}
        for one in memory.related(db, batch, since, now):
            if len(picked) == _MAX_MEMORIES:
                break
            if one.item in ids or (one.source, one.thread) in threads:
                continue
            item = Item(id="", sender=one.sender, list_id=one.list_id, subject=one.subject)
            if may_reach_a_model(db, runtime.source_of(seat, one.source), item, now):
                picked.setdefault(one.message or one.subject, one)
        return sorted(picked.values())

    return await runtime.store.read(read)
