"""Schedules the reads. Slack has no feed of changes, so the rate limit is spread over many jobs."""

from collections.abc import Iterator
from typing import NamedTuple

from heartbeatd.adapter import DAY, HOUR, MINUTE
from heartbeatd_adapters.slack.cursor import FINDERS, SECOND, TYPES, Cursor, Job

MENTIONS, OWN, DIRECT = "", "from:", "to:"


class Pace(NamedTuple):
    period: float
    """Seconds between runs. When calls are scarce, all periods stretch equally."""
    eager: bool = False
    """Whether the job also runs early, in every poll that has a spare call."""


def jobs(cursor: Cursor, now: float, *, can_search: bool, crowded: bool) -> dict[Job, Pace]:
    """Return every job with its pace. `crowded` means that a poll cannot reach all conversations."""
    paces = dict(_standing_jobs(cursor, now))
    if can_search:
        paces[Job("search", MENTIONS)] = Pace(MINUTE, eager=True)
        paces[Job("search", OWN)] = Pace(5 * MINUTE)
        if crowded:
            paces[Job("search", DIRECT)] = Pace(MINUTE, eager=True)
    for walk in cursor.walks.values():
        paces[walk.job] = Pace(paces.get(walk.job, Pace(MINUTE)).period, eager=True)
    return paces


def due(paces: dict[Job, Pace], cursor: Cursor, now: float, *, thorough: bool) -> list[Job]:
    """Return the due jobs, most overdue first. Jobs that discover work run before any others."""
    ranked = []
    for job, pace in paces.items():
        period = MINUTE if thorough and job.task == "new" else pace.period  # single runs go round evenly
        # abs() keeps jobs running after the clock is set back.
        lateness = abs(now - cursor.visits.get(job.key, _first_visit(job, cursor))) / period
        if pace.eager or lateness >= 1 or (thorough and job.task != "recent"):  # "deep" covers "recent"
            ranked.append((-lateness, job))
    in_order = [job for _, job in sorted(ranked)]
    return [job for task in FINDERS for job in in_order if job.task == task] or in_order


def _first_visit(job: Job, cursor: Cursor) -> float:
    place = cursor.conversations.get(job.target)
    return place.since // SECOND if place else 0


def _standing_jobs(cursor: Cursor, now: float) -> Iterator[tuple[Job, Pace]]:
    yield Job("list"), Pace(MINUTE, eager=True)
    if cursor.lists_by_type:
        for type in TYPES:
            yield Job("list", type), Pace(MINUTE, eager=True)
    yield Job("groups"), Pace(HOUR)
    for entry, watch in cursor.watches.items():
        if not watch.id:
            yield Job("find", entry), Pace(10 * MINUTE)
    for id, place in cursor.conversations.items():
        if place.polled:
            talking = place.direct and place.read > place.since and now - place.read / SECOND < 3 * DAY
            close = talking or place.whole_since is not None
            yield Job("new", id), Pace(MINUTE if close else 10 * MINUTE, eager=True)
            yield Job("recent", id), Pace(5 * MINUTE if close else 30 * MINUTE)
            yield Job("deep", id), Pace(DAY)
        for parent, thread in place.threads.items():
            if thread.mine or place.wanted_whole:
                period = min(max((now - thread.read / SECOND) / 10, MINUTE), HOUR)
                yield Job("thread", id, parent), Pace(period, eager=period == MINUTE)
