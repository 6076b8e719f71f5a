"""The one queue. An item goes from `triage` to `wake` or `audit`, then `called`, and ends `done`."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from sqlite3 import Connection, Row
from typing import NamedTuple

from heartbeatd.domain import WAKING, Item, QueuedItem, Verdict

GATE_SAMPLE = "gate_sample"
"""The verdict of what a threshold gate saw and did not trip on. It is judged, but never delivered."""
PENDING = "state != 'done' AND state"
"""Opens a test of the state in the form that SQLite needs to use its partial index."""

_TRAITS = ("to_me", "bulk", "read", "unverified", "requested", "attachments", "degraded")


class Step(NamedTuple):
    """A line of `heartbeatd why`. A cost of None is unpriced."""

    item: int
    at: float
    gate: str
    decision: str
    reason: str
    cost_usd: float | None = 0.0


def add(
    db: Connection, item: Item, *, seat: str, source: str, route: str, urgent: bool, now: float
) -> QueuedItem:
    traits = json.dumps({name: getattr(item, name) for name in _TRAITS})
    about = (item.id, item.at and item.at.timestamp(), item.sender, item.sender_name, item.subject, item.url)
    id = db.execute(
        """INSERT INTO items (seat, source, route, urgent, seen_at, state,
                              key, at, sender, sender_name, subject, url, thread, traits)
           VALUES (?, ?, ?, ?, ?, 'triage', ?, ?, ?, ?, ?, ?, ?, ?)""",
        (seat, source, route, urgent, now, *about, item.thread, traits),
    ).lastrowid
    assert id
    db.execute("INSERT INTO bodies VALUES (?, ?)", (id, item.text))
    return QueuedItem(id=id, seat=seat, source=source, route=route, seen_at=now, item=item, urgent=urgent)


def judge(db: Connection, id: int, verdict: Verdict, now: float, *, held_until: float, due_at: float) -> None:
    state = "wake" if verdict.name in WAKING else "audit" if verdict.name == "audit" else "done"
    said = (verdict.said_wake, verdict.confidence, verdict.simple, verdict.sample_rate)
    db.execute(
        """UPDATE items SET state = ?, verdict = ?, why = ?, judged_at = ?, vip = ?, urgent = urgent OR ?,
               said_wake = ?, confidence = ?, simple = ?, sample_rate = ?, held_until = ?, due_at = ?
           WHERE id = ?""",
        (state, verdict.name, verdict.why, now, verdict.vip, verdict.vip, *said, held_until, due_at, id),
    )
    add_steps(db, [Step(id, now, verdict.gate, verdict.name, verdict.why, verdict.cost_usd)])


def has_gate_sample(db: Connection, seat: str, source: str) -> bool:
    query = f"""SELECT 1 FROM items
                WHERE seat = ? AND {PENDING} IN ('audit', 'called') AND source = ? AND verdict = ?"""
    return bool(db.execute(query, (seat, source, GATE_SAMPLE)).fetchone())


def make_gate_sample(db: Connection, id: int, rate: float, now: float, due_at: float) -> None:
    why = "the gate did not trip, and this poll was picked for audit"
    db.execute(
        """UPDATE items SET state = 'audit', verdict = ?, why = ?, judged_at = ?, sample_rate = ?, due_at = ?
           WHERE id = ?""",
        (GATE_SAMPLE, why, now, rate, due_at, id),
    )
    add_steps(db, [Step(id, now, "rules", GATE_SAMPLE, why)])


def add_steps(db: Connection, steps: Iterable[Step]) -> None:
    db.executemany("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?)", steps)


def awaiting_triage(db: Connection, seat: str, limit: int) -> list[QueuedItem]:
    return select(db, f"seat = :seat AND {PENDING} = 'triage'", {"seat": seat}, limit)


def seats_with_work(db: Connection) -> list[str]:
    return [seat for (seat,) in db.execute("SELECT DISTINCT seat FROM items WHERE state != 'done'")]


def owners_of_work(db: Connection) -> list[tuple[str, str]]:
    """The seat and source of every pending item, and the seat and route of every pending note."""
    rows = db.execute(
        """SELECT seat, source FROM items WHERE state != 'done'
           UNION SELECT seat, route FROM notes WHERE done_at IS NULL"""
    )
    return [(seat, source) for seat, source in rows]


def select(db: Connection, condition: str, values: dict[str, object], limit: int = -1) -> list[QueuedItem]:
    """Those due first come first."""
    rows = db.execute(
        f"SELECT * FROM items JOIN bodies ON item = id WHERE {condition} ORDER BY due_at, id LIMIT :limit",
        values | {"limit": limit},
    )
    return [_queued(row) for row in rows]


def _queued(row: Row) -> QueuedItem:
    traits = json.loads(row["traits"])
    item = Item(
        id=row["key"],
        subject=row["subject"],
        text=row["text"],
        sender=row["sender"],
        sender_name=row["sender_name"],
        at=None if row["at"] is None else datetime.fromtimestamp(row["at"], UTC),
        url=row["url"],
        thread=row["thread"],
        **traits | {"attachments": tuple(traits["attachments"])},
    )
    return QueuedItem(
        id=row["id"],
        seat=row["seat"],
        source=row["source"],
        route=row["route"],
        seen_at=row["seen_at"],
        item=item,
        why=row["why"] or "",
        vip=bool(row["vip"]),
        urgent=bool(row["urgent"]),
        simple=bool(row["simple"]),
        sample=row["sample_rate"] is not None,
        gate_sample=row["verdict"] == GATE_SAMPLE and row["sample_rate"] is not None,
    )
