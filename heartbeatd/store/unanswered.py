"""Tracks items that asked the owner a question, until they are answered or raised again."""

from sqlite3 import Connection

from heartbeatd.base.units import DAY
from heartbeatd.domain import WAKING, QueuedItem
from heartbeatd.store.queue import get_each, select


def add(db: Connection, source: int, item: int, asked_at: float) -> None:
    db.execute("INSERT INTO questions VALUES (?, ?, ?)", (item, source, asked_at))


def asked_before(db: Connection, source: int, time: float, limit: int) -> list[QueuedItem]:
    condition = "id IN (SELECT item FROM questions q WHERE q.source = :source AND asked_at <= :time)"
    return select(db, condition, {"source": source, "time": time}, limit)


def of_seat(db: Connection, seat: str, now: float, limit: int) -> list[QueuedItem]:
    """Return a seat's latest questions that have no known reply, oldest first.

    They are those that woke and that `unanswered_after` waits on, and those told in the last week.
    One that slept or was muted is left to the digest.
    """
    its = "source IN (SELECT id FROM sources WHERE seat = :seat AND active)"
    woke = f"SELECT 1 FROM items WHERE id = item AND verdict IN {WAKING} AND outcome IS NOT 'muted'"
    waited_on = (
        f"SELECT item FROM questions WHERE {its} AND EXISTS ({woke}) ORDER BY asked_at DESC LIMIT :limit"
    )
    told = f"""SELECT item FROM follow_ups WHERE {its} AND look_at NOT NULL AND asks AND told_at > :since
               ORDER BY told_at DESC LIMIT :limit"""
    rows = db.execute(
        f"SELECT * FROM ({waited_on}) UNION SELECT * FROM ({told}) ORDER BY 1 DESC LIMIT :limit",
        {"seat": seat, "since": now - 7 * DAY, "limit": limit},
    )
    return [queued for queued in reversed(get_each(db, rows)) if queued.seat == seat]


def drop(db: Connection, item: int) -> None:
    db.execute("DELETE FROM questions WHERE item = ?", (item,))


def drop_thread(db: Connection, source: int, thread: str) -> None:
    db.execute(
        "DELETE FROM questions WHERE source = ? AND (SELECT thread FROM items WHERE id = item) = ?",
        (source, thread),
    )


def keep_only(db: Connection, sources: list[int]) -> None:
    """Drop the questions of other sources. Nothing would follow them up, so their items would stay."""
    followed = set(sources)
    stale = [row for row in db.execute("SELECT DISTINCT source FROM questions") if row[0] not in followed]
    db.executemany("DELETE FROM questions WHERE source = ?", stale)
