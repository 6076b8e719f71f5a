"""Makes a new item, once, for each thread whose question the owner has left unanswered."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from heartbeatd.base.errors import Failure, NeedsOperator, RetryAt
from heartbeatd.base.units import DAY
from heartbeatd.config.model import Source
from heartbeatd.gates.unanswered import reminder
from heartbeatd.pipeline.ingest import ingest
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.sources.source import OpenSource
from heartbeatd.store import unanswered

_MAX_A_POLL = 100
_MAX_FAILURES = 3


async def raise_unanswered(runtime: Runtime, source: Source, row: int, opened: OpenSource) -> Failure | None:
    """Check the questions that are due, and return any failure. The next poll retries those it hit."""
    if not (patience := source.keys.unanswered_after):
        return None
    now, raised, failures = runtime.clock.now(), set(), list[Failure]()
    for queued in await runtime.store.read(unanswered.asked_before, row, now - patience, _MAX_A_POLL):
        item = queued.item
        if item.thread in raised or len(failures) >= _MAX_FAILURES:
            continue
        # A sender's clock can be ahead, which would hide a reply.
        asked = min(item.at or runtime.clock.utc(), datetime.fromtimestamp(queued.seen_at, UTC))
        try:
            answered = await opened.answered(replace(item, at=asked))
        except RetryAt:
            break
        except Failure as failure:
            failures.append(failure)
            if isinstance(failure, NeedsOperator) or now - queued.seen_at < patience + DAY:
                continue
            answered = False  # in doubt, tell the owner
        if answered:
            await runtime.store.write_unsynced(unanswered.drop, queued.id)
        else:
            raised.add(item.thread)
            done = partial(unanswered.drop_thread, source=row, thread=item.thread)
            await ingest(runtime, source, row, [reminder(item, now - asked.timestamp())], done, ours=True)
    return failures[0] if failures else None
