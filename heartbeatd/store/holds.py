"""What keeps items and notifications waiting, and until when. Commands read it without the config."""

from collections.abc import Mapping
from sqlite3 import Connection, Row

from heartbeatd.domain import Hold
from heartbeatd.store import kv
from heartbeatd.store.queue import PENDING
from heartbeatd.store.wakes import SNOOZES_OF_ITEM

FAILING_URL = "a failing URL"

_ITEMS = f"""
    SELECT id, seat, max(snooze, quiet, held_until) AS until,
           CASE max(snooze, quiet, held_until)
               WHEN snooze THEN 'a snooze' WHEN quiet THEN 'quiet hours' ELSE 'a cooldown' END AS why
    FROM (SELECT id, seat, held_until, (SELECT coalesce(max(z.until), 0) FROM {SNOOZES_OF_ITEM}) AS snooze,
                 (SELECT coalesce(max(ends.value), 0) FROM marks, json_each(marks.value) AS ends
                  WHERE marks.seat = items.seat AND name = 'quiet'
                      AND ends.key = route AND NOT urgent) AS quiet
          FROM items WHERE {PENDING} = 'wake')"""
_NOTES = "SELECT id, seat, held_until AS until, held_for AS why FROM notes WHERE done_at IS NULL"


def record(db: Connection, holds: Mapping[int, Hold]) -> None:
    """Record until when, and why, each of these notifications waits."""
    db.executemany(
        "UPDATE notes SET held_until = ?, held_for = ? WHERE id = ?",
        [(*hold, id) for id, hold in holds.items()],
    )


def record_quiet_hours(db: Connection, seat: str, ends: Mapping[str, float]) -> None:
    """Record when the quiet hours end, for each of a seat's routes that is in them."""
    kv.put(db, seat, "quiet", ends or None)


def of_item(db: Connection, item: Row, now: float) -> Hold | None:
    """Return what holds an item longest, on its way to the agent or in the outbox."""
    held, id = (_NOTES, item["note"]) if item["state"] == "done" else (_ITEMS, item["id"])
    query = f"SELECT until, why FROM ({held}) WHERE id = :id AND until > :now"
    row = db.execute(query, {"id": id, "now": now}).fetchone()
    return Hold(*row) if row else None


def totals(db: Connection, seat: str | None, now: float) -> list[Row]:
    """Return, for each seat and cause, what is held, how many, and when the last is free."""
    return db.execute(
        f"""SELECT seat, what, count(*), why, max(until)
            FROM (SELECT 'item' AS what, * FROM ({_ITEMS}) UNION ALL SELECT 'notification', * FROM ({_NOTES}))
            WHERE until > :now AND coalesce(seat = :seat, 1) GROUP BY seat, what, why""",
        {"seat": seat, "now": now},
    ).fetchall()
