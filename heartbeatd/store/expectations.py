"""Stores, for each source with `expect_by`, which deadlines have been checked and what has come since."""

import json
from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple


class Expectation(NamedTuple):
    schedule: str
    """The cron line and the zone that it was made for."""
    checked_until: float
    arrivals: list[float]
    """One time for each later period in which something came."""
    last_arrival: float | None


def get(db: Connection, source: int) -> Expectation | None:
    row = db.execute("SELECT state FROM expectations WHERE source = ?", (source,)).fetchone()
    return Expectation(*json.loads(row[0])) if row else None


def save(db: Connection, source: int, state: Expectation) -> None:
    db.execute("REPLACE INTO expectations VALUES (?, ?)", (source, json.dumps(state)))


def keep_only(db: Connection, sources: Iterable[int]) -> None:
    kept = json.dumps(list(sources))
    db.execute("DELETE FROM expectations WHERE source NOT IN (SELECT value FROM json_each(?))", (kept,))
