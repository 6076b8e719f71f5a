"""Stores mutes, and finds those that cover an item. A muted item has the outcome `muted`."""

import json
from collections.abc import Iterator
from sqlite3 import Connection, Row
from typing import NamedTuple

from heartbeatd.base.patterns import Pattern, anchors
from heartbeatd.domain import OWNER, Item, Priority, QueuedItem
from heartbeatd.store import counters, queue
from heartbeatd.store.queue import PENDING, Step

_RECENT_ITEMS = 5000
_IN_FORCE = "coalesce(until > :now, 1)"
_SAME = "seat = :seat AND kind = :kind AND pattern = :pattern"


class Mute(NamedTuple):
    seat: str
    pattern: Pattern
    unverified_only: bool = False
    """It was made from mail that may be forged, so it must not silence the real sender."""
    until: float | None = None
    made_by: str = OWNER
    made_at: float = 0
    """Set when it is stored."""

    def __str__(self) -> str:
        return f"{'unverified mail of ' * self.unverified_only}{self.pattern}"

    def covers(self, item: Item) -> bool:
        return (item.unverified or not self.unverified_only) and self.pattern.matches(item)


class _Headers(NamedTuple):
    id: int
    sender: str
    list_id: str
    subject: str


def add(db: Connection, mute: Mute, now: float) -> None:
    """Store a mute in place of any earlier one of the same thing."""
    db.execute(
        """REPLACE INTO mutes (seat, kind, pattern, unverified_only, anchor, until, made_by, made_at)
           VALUES (:seat, :kind, :pattern, :unverified_only, :anchor, :until, :made_by, :now)""",
        _values(mute, now) | {"anchor": mute.pattern.anchor},
    )


def same(db: Connection, mute: Mute, now: float) -> Mute | None:
    """Return the mute in force that `add` would replace."""
    query = f"SELECT * FROM mutes WHERE {_SAME} AND unverified_only = :unverified_only AND {_IN_FORCE}"
    row = db.execute(query, _values(mute, now)).fetchone()
    return _mute(row) if row else None


def remove(db: Connection, mute: Mute, now: float, only_by: str | None = None) -> bool:
    """End the mutes with this seat and pattern, and say whether there were any."""
    query = f"DELETE FROM mutes WHERE {_SAME} AND {_IN_FORCE} AND coalesce(made_by = :only_by, 1)"
    return bool(db.execute(query, _values(mute, now) | {"only_by": only_by}).rowcount)


def in_force(db: Connection, seat: str | None, now: float, limit: int = -1) -> list[Mute]:
    """Return the mutes of one seat or of all, newest first."""
    rows = db.execute(
        f"SELECT * FROM mutes WHERE coalesce(seat = :seat, 1) AND {_IN_FORCE} ORDER BY id DESC LIMIT :limit",
        {"seat": seat, "now": now, "limit": limit},
    )
    return [_mute(row) for row in rows]


def covering(db: Connection, seat: str, item: Item, now: float) -> list[Mute]:
    """Return the mutes that cover an item. Only those that share an anchor with it are read."""
    if not db.execute("SELECT 1 FROM mutes WHERE seat = ?", (seat,)).fetchone():
        return []
    rows = db.execute(
        f"""SELECT * FROM mutes INDEXED BY mutes_anchor
            WHERE seat = :seat AND anchor IN (SELECT value FROM json_each(:anchors)) AND {_IN_FORCE}""",
        {"seat": seat, "anchors": json.dumps(anchors(item)), "now": now},
    )
    return [mute for mute in map(_mute, rows) if mute.covers(item)]


def recent_matches(db: Connection, mute: Mute) -> tuple[int, int]:
    """Return how many of the seat's latest items the pattern matches, and how many were tried."""
    rows = db.execute(
        """SELECT id, sender, list_id, subject FROM items INDEXED BY items_of_seat
           WHERE seat = ? AND id != 0 ORDER BY id DESC LIMIT ?""",
        (mute.seat, _RECENT_ITEMS),
    ).fetchall()
    return sum(mute.pattern.matches(_Headers(*row)) for row in rows), len(rows)


def any_new(db: Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM mutes WHERE NOT applied").fetchone())


def take_new(db: Connection, now: float) -> list[Mute]:
    """Return the mutes that have not been applied to the waiting items, and mark them as applied."""
    rows = db.execute("UPDATE mutes SET applied = 1 WHERE NOT applied RETURNING *").fetchall()
    return [mute for mute in map(_mute, rows) if mute.until is None or mute.until > now]


def waiting_under(db: Connection, mute: Mute) -> Iterator[QueuedItem]:
    """Yield the waiting items that a mute covers, except those that the owner woke."""
    rows = db.execute(
        f"""SELECT id, sender, list_id, subject FROM items
            WHERE seat = ? AND {PENDING} != 'called' AND priority < {Priority.RELEASED:d}
                AND review IS NOT 'gate'""",
        (mute.seat,),
    ).fetchall()
    matched = (queue.get(db, row["id"]) for row in rows if mute.pattern.matches(_Headers(*row)))
    return (queued for queued in matched if queued and mute.covers(queued.item))


def withdraw(db: Connection, queued: QueuedItem, why: str, now: float, day: str) -> None:
    """End a waiting item as muted. A verdict that it already has stays, since that has been counted."""
    unjudged = db.execute(
        "UPDATE items SET verdict = 'ignore', why = ?, judged_at = ? WHERE id = ? AND state = 'triage'",
        (why, now, queued.id),
    ).rowcount
    counters.add(db, day, {(queued.seat, queued.source, "ignore"): unjudged})
    db.execute(
        "UPDATE items SET state = 'done', outcome = 'muted', screen = NULL, digest_at = ? WHERE id = ?",
        (now, queued.id),
    )
    queue.add_steps(db, [Step(queued.id, now, "mute", "ignore", why)])


def _values(mute: Mute, now: float) -> dict[str, object]:
    return mute._asdict() | {"kind": mute.pattern.kind, "pattern": mute.pattern.text, "now": now}


def _mute(row: Row) -> Mute:
    pattern = Pattern(row["kind"], row["pattern"])
    return Mute(
        row["seat"], pattern, bool(row["unverified_only"]), row["until"], row["made_by"], row["made_at"]
    )
