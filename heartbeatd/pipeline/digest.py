"""The daily digest, which lists dismissed rule hits, unconfirmed handovers and unreviewed sleeps."""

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
    for route, sections in totals.items():
        lines, counts = [], []
        for section, total in sections.items():
            hit = section == "dismissed"
            label = "" if section == "slept" else f"{section.capitalize()}: "
            rows = digests.first_few(db, seat, route, section, since, now, total if label else _MAX_SLEEPS)
            lines += [
                Line(f"{label}{headline(sender, subject)} (#{id})", why=why if hit else "", url=url)
                for id, sender, subject, url, why in rows
            ]
            if total > len(rows):
                lines.append(Line(f"and {total - len(rows):,} more: heartbeatd items --verdict sleep"))
            counts.append(f"{counted(total, 'rule hit' if hit else 'item')} {section}")
        title = f"heartbeatd digest: {', '.join(counts)}"
        outbox.post(
            db, Notification(seat=seat, route=route, kind="digest", created_at=now, title=title, lines=lines)
        )
    return list(totals)
