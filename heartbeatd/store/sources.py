"""Stores each source's cursor, schedule and seen ids."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from sqlite3 import Connection
from typing import NamedTuple


class Listing(NamedTuple):
    name: str
    identity: str
    seat: str
    kind: str
    paused: str
    written: str = ""
    """A hash of the source's own keys as the config has them, by which a renamed source is known."""
    row: int | None = None
    """The stored place that it continues."""
    edited: bool = False
    """Whether that place had another identity."""
    gap_since: float | None = None
    """If it replaces a source, the time up to which that had read. It is kept until the first good poll."""


class Place(NamedTuple):
    """A stored source, which may have left the config."""

    id: int
    name: str
    identity: str
    seat: str
    kind: str
    written: str
    active: bool
    covered_until: float


@dataclass(slots=True)
class Progress:
    id: int
    first_seen: float
    last_success: float | None
    last_item: float | None
    next_poll: float | None
    retry_at: float | None
    deadline: float | None = None
    """The timeout of the running poll. `status` uses it to tell a slow poll from a missed one."""
    phase: float = 0
    """A time that its interval is counted from. Neither it nor any field below is stored."""
    reading: tuple[float, float | None] | None = None
    """While pages remain: when the first began, and the poll before it, which is None in a backfill."""
    read_until: float = 0
    """When the last poll began that read to the end with no problem."""
    listening_since: float = math.inf
    """Since when a push would have been received, with no restart, pause or suspend."""


def register(db: Connection, listings: Iterable[Listing], now: float) -> dict[str, Progress]:
    """Make these the active sources. What is stored under a renamed source's old name moves with it."""
    before = {place.id: place for place in places(db)}
    db.execute("UPDATE sources SET active = 0 WHERE active")
    renames = []
    for new in listings:
        values = new._asdict() | {"now": now}
        # A name and an identity are unique together, so another row that has both is set aside.
        db.execute(
            """UPDATE sources SET identity = identity || ' ' || id
               WHERE name = :name AND identity = :identity AND id IS NOT :row""",
            values,
        )
        db.execute(
            """INSERT INTO sources (id, name, identity, seat, kind, paused, paused_at, first_seen, active,
                                    written, gap_since)
               VALUES (:row, :name, :identity, :seat, :kind, :paused, iif(:paused != '', :now, NULL), :now, 1,
                       :written, :gap_since)
               ON CONFLICT DO UPDATE SET active = 1, name = :name, identity = :identity, seat = :seat,
                   written = :written, paused = :paused,
                   paused_at = iif(:paused != '', coalesce(paused_at, :now), NULL)""",
            values,
        )
        if new.row and before[new.row].name != new.name:
            renames.append((new.seat, before[new.row].name, new.name))
    for seat, old, name in renames:  # in two steps, since two sources may swap names
        _rename(db, seat, old, f"/{name}")
    for seat, _, name in renames:
        _rename(db, seat, f"/{name}", name)
    rows = db.execute(
        "SELECT name, id, first_seen, last_success, last_item, next_poll, retry_at FROM sources WHERE active"
    )
    return {name: Progress(*rest) for name, *rest in rows.fetchall()}


def places(db: Connection) -> list[Place]:
    """Return every stored source, the most recently read first."""
    rows = db.execute(
        """SELECT id, name, identity, seat, kind, written, active,
                  coalesce(gap_since, last_success, first_seen) FROM sources ORDER BY 8 DESC, id"""
    )
    return [Place(id, name, identity.partition(" ")[0], *rest) for id, name, identity, *rest in rows]


def save_written(db: Connection, stored: Iterable[Place]) -> None:
    """Fill in the hashes that format 1 lacks."""
    db.executemany(
        "UPDATE sources SET written = ? WHERE id = ? AND written = ''", [(p.written, p.id) for p in stored]
    )


def _rename(db: Connection, seat: str, old: str, new: str) -> None:
    names = {"seat": seat, "old": old, "new": new}
    its = "WHERE seat = :seat AND source = :old"
    thread = "thread = iif(thread = :old, :new, thread)"  # a diff's or an alert's thread is its source's name
    db.execute(f"UPDATE items SET source = :new, route = iif(route = '', '', :new), {thread} {its}", names)
    for table in ("threads", "snoozes", "watches"):
        db.execute(f"UPDATE OR REPLACE {table} SET source = :new, {thread} {its}", names)
    db.execute("UPDATE watches SET gap = :new WHERE seat = :seat AND gap = :old", names)
    db.execute(f"UPDATE journal SET source = :new {its}", names)
    db.execute("UPDATE feedback SET its_source = :new WHERE its_seat = :seat AND its_source = :old", names)
    for table in ("notes", "codes"):
        db.execute(f"UPDATE {table} SET route = :new WHERE seat = :seat AND route = :old", names)
    db.execute(
        "UPDATE OR REPLACE marks SET name = 'last_push ' || :new WHERE name = 'last_push ' || :old", names
    )
    counts = [name for (name,) in db.execute("SELECT name FROM pragma_table_info('tallies') WHERE NOT pk")]
    listed, added = ", ".join(counts), ", ".join(f"{name} = {name} + excluded.{name}" for name in counts)
    db.execute(
        f"""INSERT INTO tallies (day, seat, source, {listed}) SELECT day, seat, :new, {listed} FROM tallies
            {its} ON CONFLICT DO UPDATE SET {added}""",
        names,
    )
    db.execute(f"DELETE FROM tallies {its}", names)


def gap_and_backfill(db: Connection, source: int) -> tuple[float | None, float | None]:
    """Return the start of a gap that the owner has yet to hear of, and of a backfill that they asked for."""
    row = db.execute("SELECT gap_since, backfill_since FROM sources WHERE id = ?", (source,)).fetchone()
    return (row[0], row[1]) if row else (None, None)


def ask_for_backfill(db: Connection, name: str, since: float) -> None:
    db.execute(
        """UPDATE sources SET backfill_since = min(coalesce(backfill_since, :since), :since)
           WHERE active AND name = :name""",
        {"name": name, "since": since},
    )


def awaiting_backfill(db: Connection) -> list[str]:
    return [
        name for (name,) in db.execute("SELECT name FROM sources WHERE active AND backfill_since NOT NULL")
    ]


def mark_started(db: Connection, source: int, backfilled: float | None) -> None:
    """Clear the gap and the backfill that a first poll has dealt with."""
    db.execute(
        "UPDATE sources SET gap_since = NULL, backfill_since = nullif(backfill_since, ?) WHERE id = ?",
        (backfilled, source),
    )


def save_progress(db: Connection, sources: Iterable[Progress]) -> None:
    db.executemany(
        """UPDATE sources SET last_success = ?, last_item = ?, next_poll = ?, retry_at = ?, deadline = ?
           WHERE id = ?""",
        [(s.last_success, s.last_item, s.next_poll, s.retry_at, s.deadline, s.id) for s in sources],
    )


def cursor(db: Connection, source: int) -> bytes | None:
    row = db.execute("SELECT cursor FROM cursors WHERE source = ?", (source,)).fetchone()
    return bytes(row[0]) if row else None


def save_cursor(db: Connection, source: int, cursor: bytes) -> None:
    db.execute("REPLACE INTO cursors VALUES (?, ?)", (source, cursor))


def unseen(db: Connection, source: int, keys: Sequence[str]) -> list[str]:
    known = "SELECT 1 FROM seen WHERE source = ? AND digest = ?"
    return [key for key in keys if not db.execute(known, (source, _digest(key))).fetchone()]


def mark_if_new(db: Connection, source: int, key: str) -> bool:
    """Remember an item's id, and say whether it is new."""
    return bool(db.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (source, _digest(key))).rowcount)


def forget(db: Connection, source: int, keys: Iterable[str]) -> None:
    db.executemany("DELETE FROM seen WHERE source = ? AND digest = ?", [(source, _digest(k)) for k in keys])


def _digest(key: str) -> bytes:
    return hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=12).digest()
