"""Stores a source's threshold gate decisions and errors. Consecutive equal entries share one row."""

import json
from dataclasses import dataclass
from sqlite3 import Connection

ERROR = "error"
RECOVERED = "recovered"
HOLDING = ("tripped", "standing", "down")
"""The decisions of a poll whose condition holds."""


@dataclass(frozen=True, slots=True)
class Entry:
    seat: str
    source: str
    first_at: float
    last_at: float
    polls: int
    decision: str
    numbers: dict[str, float]
    detail: str
    """The detail of the latest poll in the run."""
    condition: str = ""
    reason: str = ""
    """Why the rows that match did or did not fire."""
    item: int | None = None
    """The item that it fired. A firing has a row of its own."""


def append(db: Connection, entry: Entry) -> None:
    values = {name: getattr(entry, name) for name in Entry.__slots__} | {"numbers": json.dumps(entry.numbers)}
    continued = db.execute(
        f"""UPDATE journal SET last_at = :last_at, polls = polls + :polls, detail = :detail
            WHERE rowid = (SELECT max(rowid) FROM journal WHERE source = :source) AND seat = :seat
                AND decision = :decision AND numbers = :numbers AND condition = :condition
                AND reason = :reason AND item IS NULL AND :item IS NULL
                AND (decision != '{ERROR}' OR detail = :detail)""",
        values,
    )
    if not continued.rowcount:
        db.execute(f"INSERT INTO journal VALUES ({', '.join(f':{name}' for name in values)})", values)


def item_id(db: Connection, source: str, key: str) -> int | None:
    """Return the number of the item that a source has just stored under this id."""
    query = "SELECT id FROM items WHERE source = ? AND id != 0 AND key = ? ORDER BY id DESC LIMIT 1"
    row = db.execute(query, (source, key)).fetchone()
    return row[0] if row else None


def entries(db: Connection, source: str, limit: int) -> list[Entry]:
    """Return the entries, newest first."""
    return _newest(db, "source = ?", source, limit)


def last_reading(db: Connection, seat: str, source: str) -> Entry | None:
    """Return the latest decision of a source's gate, whatever errors came after it."""
    condition = f"source = ? AND seat = ? AND decision NOT IN {ERROR, RECOVERED}"
    return next(iter(_newest(db, condition, source, seat, 1)), None)


def _newest(db: Connection, condition: str, *values: object) -> list[Entry]:
    query = f"SELECT {', '.join(Entry.__slots__)} FROM journal WHERE {condition} ORDER BY rowid DESC LIMIT ?"
    rows = db.execute(query, values)
    return [Entry(**{**row, "numbers": json.loads(row["numbers"])}) for row in rows]
