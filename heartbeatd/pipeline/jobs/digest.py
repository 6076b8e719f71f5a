"""Sends the daily digest, alone or inside a briefing. `reports/digest.py` builds its lines."""

from sqlite3 import Connection

from heartbeatd.config.model import Config, Seat
from heartbeatd.config.times import next_time_of_day
from heartbeatd.domain import Notification
from heartbeatd.pipeline.jobs.briefing import Briefings, briefing_note
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE
from heartbeatd.reports.digest import build_digests
from heartbeatd.store import digests, kv, outbox


async def send_digest(runtime: Runtime, briefings: Briefings, name: str) -> float | None:
    seat, now = runtime.config.seats.get(name), runtime.clock.now()
    since: float | None = await runtime.store.read(kv.get, name, "digest")
    if seat is None or seat.digest is None:
        if since is not None:
            await runtime.store.write_unsynced(kv.put, name, "digest", None)
        return None
    if since is None:  # never for a time before the first start
        await runtime.store.write_unsynced(kv.put, name, "digest", since := runtime.configured_at)
    due = next_time_of_day(seat.digest, since, runtime.config.zone)
    if seat.notify.briefing and (later := await briefings.prepare(seat, due)) is not None:
        return later
    if due > now:
        return due
    listed = bool(seat.notify.briefing) or await runtime.store.read(digests.any_due, name, since, now)
    write = runtime.store.write if listed else runtime.store.write_unsynced  # a quiet day costs no fsync
    for route in await write(_post, runtime.config, seat, since, now, briefings.take_opening(seat)):
        runtime.schedule_delivery(name, route)
    return AT_ONCE


def _post(db: Connection, config: Config, seat: Seat, since: float, now: float, opening: str) -> list[str]:
    """Put the briefing, and a digest for each other route that has one, in the outbox. Return the routes."""
    built = build_digests(db, seat.name, since, now, config.daemon.public_url)
    notes = (
        [briefing_note(db, config, seat.name, now, opening, built.pop("", None))]
        if seat.notify.briefing
        else []
    )
    for route, (summary, lines) in built.items():
        title = f"heartbeatd digest: {summary}"
        notes.append(
            Notification(seat=seat.name, route=route, kind="digest", created_at=now, title=title, lines=lines)
        )
    kv.put(db, seat.name, "digest", now)
    for note in notes:
        outbox.post(db, note)
    return [note.route for note in notes]
