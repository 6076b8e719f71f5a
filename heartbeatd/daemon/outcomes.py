"""Commits the end of a wake: the items' fates, the counts and the notes, all or nothing."""

from collections import defaultdict
from collections.abc import Sequence
from sqlite3 import Connection

from heartbeatd.config.model import Seat
from heartbeatd.daemon.caller import Answer
from heartbeatd.daemon.runtime import Runtime
from heartbeatd.gates.agent import Outcome
from heartbeatd.logs import log
from heartbeatd.notify.notes import notes_for
from heartbeatd.store import outbox, queue, tallies, wakes
from heartbeatd.store.queue import Queued, Step
from heartbeatd.store.wakes import Wake
from heartbeatd.words import cut, one_line


async def conclude(
    runtime: Runtime,
    seat: Seat,
    outcomes: Sequence[Outcome],
    wake: Wake | None = None,
    answer: Answer | None = None,
) -> None:
    now = runtime.clock.now()
    notes = notes_for(outcomes, now)

    def commit(db: Connection) -> None:
        posted = {note.route: outbox.post(db, note) for note in notes}
        wakes.finish(
            db, [(o.decision, posted[o.queued.route] if o.told else None, o.queued.id) for o in outcomes]
        )
        queue.add_steps(db, [_step(outcome, answer, now) for outcome in outcomes])
        tallies.add(db, runtime.day(now), _counts(outcomes, answered=answer is not None))
        if wake:
            wakes.close(db, wake)
        else:
            wakes.start_cooldown(db, [outcome.queued for outcome in outcomes], now)
        said = [(o.queued, cut(o.reason, 500)) for o in outcomes if o.told and o.decision == "needed"]
        wakes.remember_told(db, said, now)

    await runtime.store.write(commit)
    for outcome in outcomes:
        queued = outcome.queued
        about = {"item": queued.id, "source": queued.source, "seat": seat.name}
        if queued.gate_sample and outcome.decision == "needed":
            log.info("gate_miss", **about)
        elif queued.sample and outcome.decision == "needed":
            log.warning("audit_miss", **about, subject=one_line(queued.item.subject, 80))
        elif outcome.decision == "bypassed":
            log.warning("bypassed", **about, why=outcome.reason)
    for note in notes:
        runtime.nudge_couriers(seat.name, note.route)


async def charge(runtime: Runtime, batch: Sequence[Queued], answer: Answer, why: str) -> None:
    """Shows in `why` a call that was paid for and settled nothing."""
    now = runtime.clock.now()
    steps = [Step(q.id, now, "agent", "escalated", f"{answer.model}: {why}", answer.cost_each) for q in batch]
    await runtime.store.jot(queue.add_steps, steps)


def _step(outcome: Outcome, answer: Answer | None, now: float) -> Step:
    reason = ": ".join(filter(None, (answer.model if answer else "", outcome.reason)))
    gate = "audit" if outcome.queued.sample else "agent"
    return Step(outcome.queued.id, now, gate, outcome.decision, reason, answer.cost_each if answer else 0)


def _counts(outcomes: Sequence[Outcome], *, answered: bool) -> tallies.Counts:
    """A wake counts as one, shared among the sources of its items."""
    woken = [outcome for outcome in outcomes if not outcome.queued.sample]
    judged = [o for o in outcomes if o.queued.sample and o.decision in ("needed", "dismissed")]
    useful = [outcome for outcome in woken if outcome.decision in ("needed", "handed_over")]
    counts = defaultdict[tuple[str, str, str], float](float)

    def add(name: str, group: Sequence[Outcome], *, shared: bool = False) -> None:
        for outcome in group:
            counts[outcome.queued.seat, outcome.queued.source, name] += 1 / len(group) if shared else 1

    add("wakes", woken if answered else (), shared=True)
    add("useful_wakes", useful, shared=True)
    for outcome in judged:
        prefix = "gate_" if outcome.queued.gate_sample else ""
        add(f"{prefix}audited", [outcome])
        add(f"{prefix}misses", [outcome] * (outcome.decision == "needed"))
    add("notified", [outcome for outcome in outcomes if outcome.told])
    return counts
