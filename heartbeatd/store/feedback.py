"""Stores the owner's labels on items. They are counted separately from audits."""

import json
from collections.abc import Collection
from sqlite3 import Connection
from typing import Literal, NamedTuple

from heartbeatd.domain import WAKING
from heartbeatd.store import counters
from heartbeatd.store.queue import GATE_SAMPLE

Label = Literal["useful", "noise", "missed"]
LABELS: tuple[Label, ...] = ("useful", "noise", "missed")
WANTED = ("useful", "missed")


class Record(NamedTuple):
    """The labels on one sender's items."""

    seat: str
    sender: str
    source: str
    wanted: int
    unwanted: int
    missed: int
    """Items labelled missed, or labelled useful although the gates held them back."""
    needless: int
    """Items labelled noise that woke the agent or reached the owner."""


def label_of(db: Connection, item: int) -> Label | None:
    row = db.execute("SELECT label FROM feedback WHERE item = ?", (item,)).fetchone()
    return row[0] if row else None


def give(db: Connection, item: int, label: Label | None, day: str) -> None:
    """Replace an item's label, or remove it with None. `day` is the day that the item arrived."""
    seat, source = db.execute("SELECT seat, source FROM items WHERE id = ?", (item,)).fetchone()
    for old, its_day in db.execute("SELECT label, day FROM feedback WHERE item = ?", (item,)).fetchall():
        counters.add(db, its_day, {(seat, source, f"marked_{old}"): -1})
    db.execute("DELETE FROM feedback WHERE item = ?", (item,))
    if label:
        db.execute("INSERT INTO feedback VALUES (?, ?, ?)", (item, label, day))
        counters.add(db, day, {(seat, source, f"marked_{label}"): 1})


def by_sender(db: Connection, seats: Collection[str]) -> list[Record]:
    """Count labels by sender. Items that failed authentication are skipped, since they may be forged."""
    rows = db.execute(
        f"""SELECT seat, lower(sender), source, sum(label IN {WANTED}), sum(label = 'noise'),
                   sum(label = 'missed' OR label = 'useful' AND
                       (verdict NOT IN {WAKING} OR outcome IS 'dismissed' AND note IS NULL)),
                   sum(label = 'noise' AND (verdict IN {WAKING} OR note IS NOT NULL))
            FROM feedback CROSS JOIN items ON id = item
            WHERE seat IN (SELECT value FROM json_each(?)) AND verdict != '{GATE_SAMPLE}'
                AND NOT json_extract(traits, '$.unverified')
            GROUP BY 1, 2""",
        (json.dumps(list(seats)),),
    )
    return [Record(*row) for row in rows]
