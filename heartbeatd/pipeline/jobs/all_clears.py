"""Sends the all-clear for a problem that has ended, with no model call, to whoever was told of it."""

from sqlite3 import Connection

from heartbeatd.base.units import MINUTE
from heartbeatd.config.model import Seat
from heartbeatd.notify.notes import all_clear
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.store import outbox, problems, queue, wakes

_SOONEST = 2
"""The shortest wait, in seconds, for a problem to be told. The wait grows with the all-clear's age."""


async def send_all_clears(runtime: Runtime, name: str) -> float | None:
    """Put a seat's all-clears in the outbox. Return when to look again at those whose problem still waits."""
    if not (seat := runtime.seats.get(name)):
        return None
    if gathered_at := runtime.gathering_until(name):
        return gathered_at
    now, cleared = runtime.clock.now(), await runtime.store.read(problems.cleared, name)
    if not all(problem.is_pending for problem in cleared):
        for route in await runtime.store.write(_post, runtime, seat, now):
            runtime.schedule_delivery(name, route)
    ages = [now - problem.cleared_at for problem in cleared if problem.is_pending]
    return now + min(max(min(ages) / 10, _SOONEST), MINUTE) if ages else None


def _post(db: Connection, runtime: Runtime, seat: Seat, now: float) -> set[str]:
    routes = set()
    for problem in problems.cleared(db, seat.name):
        if problem.is_pending:
            continue
        if told := [queued for id in sorted(problem.told) if (queued := queue.get(db, id))]:
            note = all_clear(problem.all_clear, told, problem.cleared_at, now)
            problems.mark_posted(db, problem, outbox.post(db, note), runtime.destinations(seat, note.route))
            wakes.remember_all_clear(db, told[-1], problem.all_clear.subject, now, seat.agent.cooldown)
            routes.add(note.route)
        else:
            problems.drop(db, problem)
    return routes
