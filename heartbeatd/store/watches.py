"""Stores watches. One that has passed its deadline is kept a while, since an earlier item can come late."""

from sqlite3 import Connection, Row
from typing import Literal

from heartbeatd.domain import Watch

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


def all_open(db: Connection, seat: str | None) -> list[Watch]:
    """Return the open watches of one seat or of all, the nearest deadline first."""
    return _select(db, "ending IS NULL AND coalesce(seat = ?, 1) ORDER BY until, id", seat)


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
