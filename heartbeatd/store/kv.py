"""A key-value store for small facts that must survive a restart."""

import json
from sqlite3 import Connection
from typing import Any

DAEMON = ""
"""The `seat` value of facts about the whole daemon."""


def get(db: Connection, seat: str, name: str) -> Any:
    row = db.execute("SELECT value FROM marks WHERE seat = ? AND name = ?", (seat, name)).fetchone()
    return json.loads(row[0]) if row else None


def of_all_seats(db: Connection, name: str) -> dict[str, Any]:
    rows = db.execute("SELECT seat, value FROM marks WHERE name = ?", (name,))
    return {seat: json.loads(value) for seat, value in rows}


def put(db: Connection, seat: str, name: str, value: object) -> None:
    db.execute("REPLACE INTO marks VALUES (?, ?, ?)", (seat, name, json.dumps(value)))
