"""Stores how items end: their outcomes, the counters and the notifications, in the caller's transaction."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from sqlite3 import Connection

from heartbeatd.base.text import cut
from heartbeatd.domain import Outcome, QueuedItem
from heartbeatd.gates.unanswered import asks_the_owner
from heartbeatd.llm.client import Answer
from heartbeatd.notify.notes import build_notifications
from heartbeatd.store import counters, follow_ups, memory, outbox, queue, wakes
from heartbeatd.store.queue import Step
from heartbeatd.store.steering import WOKEN_BY_HAND


def finish(db: Connection, outcomes: Sequence[Outcome], now: float, day: str) -> list[str]:
    """Mark these items done, put those that are told in the outbox, and return the routes to deliver to."""
    # An item that the owner wakes again was counted when it first reached them.
    first = [o for o in outcomes if o.queued.why != WOKEN_BY_HAND or not wakes.has_reached(db, o.queued.id)]
    posted = {note.route: outbox.post(db, note) for note in build_notifications(outcomes, now)}
    for outcome in outcomes:
        wakes.finish(db, outcome, posted[outcome.queued.route] if outcome.told else None, now)
    said = [(o.queued, cut(o.reason, 500)) for o in outcomes if o.decision == "needed"]
    wakes.remember_told(db, said, now)
    reached = [o for o in first if o.told or o.decision == "handed_over"]
    for outcome in reached:
        queued, item = outcome.queued, outcome.queued.item
        follow_ups.add(db, queued, now, day, asks=not item.requested and asks_the_owner(item))
        # A plain item may have been kept from models, and a forged one must not speak for its sender.
        if outcome.decision != "plain" and not item.unverified:
            memory.add(db, queued, cut(outcome.reason, 500) * (outcome.decision == "needed"), now)
    count(db, day, "notified", ((o.queued, 1) for o in first if o.told))
    # An item that the owner had to fetch did not come at once.
    late = {o.queued.id: o.queued for o in reached if o.queued.caught_late or o.queued.why == WOKEN_BY_HAND}
    count(db, day, "at_once", ((o.queued, 1) for o in reached if o.queued.id not in late))
    for queued in late.values():
        delay = max(now - queued.seen_at, 0)
        for name, amount in (("late", 1), ("late_seconds", delay), (counters.LONGEST_DELAY, delay)):
            count(db, day, name, [(queued, amount)])
    return list(posted)


def count(db: Connection, day: str, name: str, amounts: Iterable[tuple[QueuedItem, float]]) -> None:
    """Add each amount to this counter of its item's source."""
    sums = defaultdict[tuple[str, str, str], float](float)
    for queued, amount in amounts:
        sums[queued.seat, queued.source, name] += amount
    counters.add(db, day, sums)


def add_step(
    db: Connection, gate: str, outcome: Outcome, answer: Answer | None, now: float, decision: str = ""
) -> None:
    """Record for `why` what a model said of an item. `decision` replaces the outcome's own word for it."""
    reason = ": ".join(filter(None, (answer.model if answer else "", outcome.reason)))
    cost = answer.cost_each if answer else 0
    queue.add_steps(db, [Step(outcome.queued.id, now, gate, decision or outcome.decision, reason, cost)])
