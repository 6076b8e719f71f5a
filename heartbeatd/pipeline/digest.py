"""Sends the daily digest. `reports/digest.py` builds its lines."""

from sqlite3 import Connection

from heartbeatd.config.times import next_time_of_day
from heartbeatd.domain import Notification
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.reports.digest import build_digests
from heartbeatd.store import digests, kv, outbox


async def send_digest(runtime: Runtime, name: str) -> float | None:
    seat, now = runtime.config.seats.get(name), runtime.clock.now()
    since: float | None = await runtime.store.read(kv.get, name, "digest")
    if seat is None or seat.digest is None:
        if since is not None:
            await runtime.store.write_unsynced(kv.put, name, "digest", None)
        return None
    if since is None:  # never for a time before the first start
        await runtime.store.write_unsynced(kv.put, name, "digest", runtime.configured_at)
    elif (due := next_time_of_day(seat.digest, since, runtime.config.zone)) > now:
        return due
    else:
        listed = await runtime.store.read(digests.any_due, name, since, now)
        write = runtime.store.write if listed else runtime.store.write_unsynced  # a quiet day costs no fsync
        for route in await write(_post, name, since, now, runtime.config.daemon.public_url):
            runtime.schedule_delivery(name, route)
    return next_time_of_day(seat.digest, now, runtime.config.zone)


def _post(db: Connection, seat: str, since: float, now: float, public_url: str | None) -> list[str]:
    """Put a digest in the outbox for each route that has something to list, and return those routes."""
    kv.put(db, seat, "digest", now)
    built = build_digests(db, seat, since, now, public_url)
    for route, (summary, lines) in built.items():
        title = f"heartbeatd digest: {summary}"
        outbox.post(
            db, Notification(seat=seat, route=route, kind="digest", created_at=now, title=title, lines=lines)
        )
    return list(built)
