"""Stores mutes, and finds the one that covers an item. A muted item has the outcome `muted`."""

import json
from sqlite3 import Connection, Row
from typing import NamedTuple

from heartbeatd.base.patterns import Pattern, anchors
from heartbeatd.domain import Item

OWNER = "owner"
_IN_FORCE = "coalesce(until > :now, 1)"
_SAME = "seat = :seat AND kind = :kind AND pattern = :pattern"


class Mute(NamedTuple):
    seat: str
    pattern: Pattern
    unverified_only: bool = False
    """It was made from mail that may be forged, so it must not silence the real sender."""
    until: float | None = None
    made_by: str = OWNER

    def __str__(self) -> str:
        return f"{'unverified mail of ' * self.unverified_only}{self.pattern}"

    def covers(self, item: Item) -> bool:
        return (item.unverified or not self.unverified_only) and self.pattern.matches(item)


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


def remove(db: Connection, mute: Mute, now: float) -> bool:
    """End the mutes with this seat and pattern, and say whether there were any."""
    return bool(db.execute(f"DELETE FROM mutes WHERE {_SAME} AND {_IN_FORCE}", _values(mute, now)).rowcount)


def in_force(db: Connection, seat: str | None, now: float) -> list[Mute]:
    """Return the mutes of one seat or of all, newest first."""
    rows = db.execute(
        f"SELECT * FROM mutes WHERE coalesce(seat = :seat, 1) AND {_IN_FORCE} ORDER BY made_at DESC, id DESC",
        {"seat": seat, "now": now},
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


def _values(mute: Mute, now: float) -> dict[str, object]:
    return mute._asdict() | {"kind": mute.pattern.kind, "pattern": mute.pattern.text, "now": now}


def _mute(row: Row) -> Mute:
    pattern = Pattern(row["kind"], row["pattern"])
    return Mute(row["seat"], pattern, bool(row["unverified_only"]), row["until"], row["made_by"])
