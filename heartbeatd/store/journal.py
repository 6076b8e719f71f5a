"""Stores a source's threshold gate decisions and errors. Consecutive equal entries share one row."""

import json
from dataclasses import dataclass
from sqlite3 import Connection

ERROR = "error"
RECOVERED = "recovered"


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


def append(db: Connection, entry: Entry) -> None:
    values = {name: getattr(entry, name) for name in Entry.__slots__} | {"numbers": json.dumps(entry.numbers)}
    continued = db.execute(
        f"""UPDATE journal SET last_at = :last_at, polls = polls + :polls, detail = :detail
            WHERE rowid = (SELECT max(rowid) FROM journal WHERE source = :source) AND seat = :seat
                AND decision = :decision AND numbers = :numbers
                AND (decision != '{ERROR}' OR detail = :detail)""",
        values,
    )
    if not continued.rowcount:
        db.execute(f"INSERT INTO journal VALUES ({', '.join(f':{name}' for name in values)})", values)


def entries(db: Connection, source: str, limit: int) -> list[Entry]:
    """Return the entries, newest first."""
    rows = db.execute("SELECT * FROM journal WHERE source = ? ORDER BY rowid DESC LIMIT ?", (source, limit))
    return [Entry(**{**row, "numbers": json.loads(row["numbers"])}) for row in rows]
