"""Raises, once, each thread whose question the owner has left unanswered."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from heartbeatd.config.model import Source
from heartbeatd.daemon.intake import take_in
from heartbeatd.daemon.runtime import Runtime
from heartbeatd.daemon.watch import Watch
from heartbeatd.errors import Failure, NeedsOperator, RetryAt
from heartbeatd.gates.questions import unanswered
from heartbeatd.store import questions
from heartbeatd.units import DAY

_MOST_A_POLL = 100
_MOST_FAILURES = 3


async def raise_unanswered(runtime: Runtime, source: Source, row: int, watch: Watch) -> Failure | None:
    """Returns what failed, if anything. A question that was not checked is checked after the next poll."""
    if not (patience := source.keys.unanswered_after):
        return None
    now, raised, failures = runtime.clock.now(), set(), list[Failure]()
    for queued in await runtime.store.read(questions.asked_before, row, now - patience, _MOST_A_POLL):
        item = queued.item
        if item.thread in raised or len(failures) >= _MOST_FAILURES:
            continue
        # A sender's clock can be ahead, which would hide a reply.
        asked = min(item.at or runtime.clock.utc(), datetime.fromtimestamp(queued.seen_at, UTC))
        try:
            answered = await watch.answered(replace(item, at=asked))
        except RetryAt:
            break
        except Failure as failure:
            failures.append(failure)
            if isinstance(failure, NeedsOperator) or now - queued.seen_at < patience + DAY:
                continue
            answered = False  # doubt wakes
        if answered:
            await runtime.store.jot(questions.drop, queued.id)
        else:
            raised.add(item.thread)
            done = partial(questions.drop_thread, source=row, thread=item.thread)
            await take_in(runtime, source, row, [unanswered(item, now - asked.timestamp())], done, ours=True)
    return failures[0] if failures else None
