"""Stores each source's cursor, schedule and seen ids."""

import hashlib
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
    """A time that its interval is counted from. It is not stored."""


def register(db: Connection, listings: Iterable[Listing], now: float) -> dict[str, Progress]:
    """Make these the active sources."""
    db.execute("UPDATE sources SET active = 0 WHERE active")
    db.executemany(
        """INSERT INTO sources (name, identity, seat, kind, paused, paused_at, first_seen, active)
           VALUES (:name, :identity, :seat, :kind, :paused, iif(:paused != '', :now, NULL), :now, 1)
           ON CONFLICT DO UPDATE SET active = 1, seat = :seat, paused = :paused,
               paused_at = iif(:paused != '', coalesce(paused_at, :now), NULL)""",
        [listing._asdict() | {"now": now} for listing in listings],
    )
    rows = db.execute(
        "SELECT name, id, first_seen, last_success, last_item, next_poll, retry_at FROM sources WHERE active"
    )
    return {name: Progress(*rest) for name, *rest in rows.fetchall()}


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


def see(db: Connection, source: int, key: str) -> bool:
    """Remember an item's id, and say whether it is new."""
    return bool(db.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (source, _digest(key))).rowcount)


def _digest(key: str) -> bytes:
    return hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=12).digest()
