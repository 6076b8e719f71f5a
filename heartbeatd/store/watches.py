"""Stores watches. One that has passed its deadline is kept a while, since an earlier item can come late."""

import json
import math
from collections.abc import Sequence
from sqlite3 import Connection, Row
from typing import Literal

from heartbeatd.domain import Priority, QueuedItem, Watch, WatchHit

Ending = Literal["matched", "cancelled", "lapsed"]

_COLUMNS = ", ".join(Watch._fields)
_THREADS_AMONG = 100_000


def add(db: Connection, watch: Watch) -> Watch:
    """Store a watch, and return it with its id."""
    values = ", ".join("NULL" if name == "id" else f":{name}" for name in Watch._fields)
    id = db.execute(f"INSERT INTO watches ({_COLUMNS}) VALUES ({values})", watch._asdict()).lastrowid
    assert id
    return watch._replace(id=id)


def get_open(db: Connection, id: int) -> Watch | None:
    return next(iter(_select(db, "id = ? AND ending IS NULL", id)), None)


def all_open(db: Connection, seat: str | None, limit: int = -1) -> list[Watch]:
    """Return the open watches of one seat or of all, the nearest deadline first."""
    return _select(db, "ending IS NULL AND coalesce(seat = ?, 1) ORDER BY until LIMIT ?", seat, limit)


def count_open(db: Connection, seat: str | None) -> int:
    query = "SELECT count(*) FROM watches WHERE ending IS NULL AND coalesce(seat = ?, 1)"
    return int(db.execute(query, (seat,)).fetchone()[0])


def due(db: Connection, now: float) -> tuple[list[Watch], float]:
    """Return the open watches whose deadline has passed, and the next deadline."""
    (later,) = db.execute(
        "SELECT min(until) FROM watches WHERE ending IS NULL AND until > ?", (now,)
    ).fetchone()
    return _select(db, "ending IS NULL AND until <= ? ORDER BY until", now), later or math.inf


def in_force_for(db: Connection, queued: QueuedItem, came: float) -> list[Watch]:
    """Return the watches, reminders aside, that fit an item's source and thread and the time that it came."""
    condition = """seat = ? AND until >= ? AND coalesce(ending, 'lapsed') = 'lapsed'
        AND source IN ('', ?) AND thread IN ('', ?) AND (sender != '' OR words != '' OR source != '')"""
    return _select(db, condition, queued.seat, came, queued.source, queued.item.thread)


def count_hits(db: Connection, hits: Sequence[WatchHit]) -> None:
    """Count an item against the watches that it woke, and end those that fire once."""
    db.executemany(
        """UPDATE watches SET matches = matches + :sure, doubtful = doubtful + NOT :sure,
               ending = iif(:sure AND NOT every_time, 'matched', ending) WHERE id = :id""",
        [{"id": hit.id, "sure": not hit.doubt} for hit in hits],
    )


def mark_item(db: Connection, id: int, hits: Sequence[WatchHit]) -> None:
    """Store with an item the watches that woke it. It then goes ahead in a backlog, as a keyword does."""
    query = f"UPDATE items SET watches = ?, priority = max(priority, {Priority.KEYWORD:d}) WHERE id = ?"
    db.execute(query, (json.dumps(hits), id))


def note_gap(db: Connection, seat: str, source: str) -> None:
    """Record on the open watches that a source may have lost an item."""
    db.execute(
        """UPDATE watches SET gap = :source
           WHERE seat = :seat AND ending IS NULL AND source IN ('', :source)""",
        {"seat": seat, "source": source},
    )


def end(db: Connection, id: int, ending: Ending) -> None:
    db.execute("UPDATE watches SET ending = ? WHERE id = ?", (ending, id))


def item_in_thread(db: Connection, seat: str, thread: str) -> Row | None:
    """Return the newest item with this thread id, among the seat's latest."""
    row: Row | None = db.execute(
        """SELECT * FROM (SELECT id, seat, source, thread FROM items INDEXED BY items_of_seat
                          WHERE seat = ? AND id != 0 ORDER BY id DESC LIMIT ?)
           WHERE thread = ? LIMIT 1""",
        (seat, _THREADS_AMONG, thread),
    ).fetchone()
    return row


def _select(db: Connection, condition: str, *values: object) -> list[Watch]:
    return list(map(Watch._make, db.execute(f"SELECT {_COLUMNS} FROM watches WHERE {condition}", values)))
