"""The daily digest, which lists the sleeps that no model read and the rule hits that were dismissed."""

from sqlite3 import Connection

from heartbeatd.base.text import counted
from heartbeatd.config.times import next_time_of_day
from heartbeatd.domain import Line, Notification
from heartbeatd.notify.notes import headline
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.store import digests, kv, outbox

_MAX_SLEEPS = 50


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
        listed = await runtime.store.read(digests.totals, name, since, now)
        write = runtime.store.write if listed else runtime.store.write_unsynced  # a quiet day costs no fsync
        for route in await write(_post, name, since, now):
            runtime.schedule_delivery(name, route)
    return next_time_of_day(seat.digest, now, runtime.config.zone)


def _post(db: Connection, seat: str, since: float, now: float) -> list[str]:
    """Put a digest in the outbox for each route that has something to list, and return those routes."""
    kv.put(db, seat, "digest", now)
    totals = digests.totals(db, seat, since, now)
    for route, slept, dismissed in totals:
        hits = digests.first_few(db, seat, route, since, now, dismissed, dismissed=True)
        sleeps = digests.first_few(db, seat, route, since, now, _MAX_SLEEPS, dismissed=False)
        lines = [
            Line(f"Dismissed: {headline(sender, subject)} (#{id})", why=why, url=url)
            for id, sender, subject, url, why in hits
        ]
        lines += [
            Line(f"{headline(sender, subject)} (#{id})", url=url) for id, sender, subject, url, _ in sleeps
        ]
        if slept > len(sleeps):
            lines.append(Line(f"and {slept - len(sleeps):,} more: heartbeatd items --verdict sleep"))
        counts = (
            dismissed and f"{counted(dismissed, 'rule hit')} dismissed",
            slept and f"{counted(slept, 'item')} slept",
        )
        title = f"heartbeatd digest: {', '.join(filter(None, counts))}"
        outbox.post(
            db, Notification(seat=seat, route=route, kind="digest", created_at=now, title=title, lines=lines)
        )
    return [route for route, *_ in totals]
