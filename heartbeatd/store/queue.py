"""The queue of items. One goes from `triage` to `wake` and `called`, or to `audit`, and ends in `done`."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from sqlite3 import Connection, Row
from typing import Any, NamedTuple

from heartbeatd.domain import WAKING, Item, Priority, QueuedItem, Verdict, WatchHit

GATE_SAMPLE = "gate_sample"
"""The verdict on a poll that did not trip a threshold. It is reviewed, but never delivered."""
PENDING = "state != 'done' AND state"
"""The start of a test of the state, in the form that SQLite needs to use its partial index."""

_FLAGS = ("vip", "urgent", "simple", "always_told", "keyword", "headline")
_FIELDS = ("priority", "match_text", "review", "screen", "retries")
_TRAITS = (
    *("to_me", "bulk", "read", "unverified", "requested", "severe", "attachments", "degraded"),
    *("generic_subject", "claimed_senders", "bounce"),
)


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
    wording = {name: text for name in ("title", "summary") if (text := getattr(item, name))}
    traits = json.dumps({name: getattr(item, name) for name in _TRAITS} | wording)
    pressing = urgent or item.severe
    about = (item.id, item.at and item.at.timestamp(), item.sender, item.sender_name, item.subject, item.url)
    groups = (item.thread, item.list_id, item.direct)
    id = db.execute(
        """INSERT INTO items (seat, source, route, urgent, always_told, priority, seen_at, state,
                              key, at, sender, sender_name, subject, url, thread, list_id, direct, traits)
           VALUES (?, ?, ?, ?, ?, ?, ?, 'triage', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        (seat, source, route, urgent, pressing, Priority.URGENT * pressing, now, *about, *groups, traits),
    ).lastrowid
    assert id
    db.execute("INSERT INTO bodies (item, text, quoted) VALUES (?, ?, ?)", (id, item.text, item.quoted))
    return QueuedItem(id=id, seat=seat, source=source, route=route, seen_at=now, item=item, urgent=urgent)


def judge(db: Connection, id: int, verdict: Verdict, now: float, *, held_until: float, due_at: float) -> None:
    """Store a verdict, which moves the item to its next state."""
    derived = {
        "id": id,
        "now": now,
        "state": "wake" if verdict.name in WAKING else "audit" if verdict.review else "done",
        "priority": Priority.VIP if verdict.vip else Priority.KEYWORD * verdict.keyword,
        "held_until": held_until,
        "due_at": due_at,
    }
    db.execute(
        """UPDATE items SET state = :state, verdict = :name, why = :why, judged_at = :now,
               vip = :vip, urgent = urgent OR :vip, always_told = always_told OR :vip OR :always_told,
               priority = iif(:state = 'wake', max(priority, :priority), 0),
               said_wake = :said_wake, confidence = :confidence, simple = :simple, keyword = :keyword,
               sample_rate = :sample_rate, review = :review, headline = :headline,
               screen = iif(:screened, 'pending', NULL), digest_at = iif(:in_digest, :now, NULL),
               outcome = iif(:muted, 'muted', NULL), held_until = :held_until, due_at = :due_at
           WHERE id = :id""",
        {name: getattr(verdict, name) for name in Verdict.__slots__} | derived,
    )
    if verdict.match_text:
        db.execute("UPDATE bodies SET match_text = ? WHERE item = ?", (verdict.match_text, id))
    add_steps(db, [Step(id, now, verdict.gate, verdict.name, verdict.why, verdict.cost_usd)])


def add_steps(db: Connection, steps: Iterable[Step]) -> None:
    db.executemany("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?)", steps)


def awaiting_triage(db: Connection, seat: str, limit: int) -> list[QueuedItem]:
    return select(db, f"seat = :seat AND {PENDING} = 'triage'", {"seat": seat}, limit)


def still_awaiting_triage(db: Connection, ids: Iterable[int]) -> set[int]:
    query = "SELECT id FROM items WHERE id IN (SELECT value FROM json_each(?)) AND state = 'triage'"
    return {id for (id,) in db.execute(query, (json.dumps(list(ids)),))}


def get(db: Connection, id: int) -> QueuedItem | None:
    return next(iter(select(db, "id = :id", {"id": id})), None)


def get_each(db: Connection, rows: Iterable[Row]) -> list[QueuedItem]:
    """Load items by the id that starts each row. Through a seat's view, `id IN (…)` would scan the seat."""
    return [queued for row in list(rows) if (queued := get(db, row[0]))]


def seats_with_work(db: Connection) -> list[str]:
    return [seat for (seat,) in db.execute("SELECT DISTINCT seat FROM items WHERE state != 'done'")]


def owners_of_work(db: Connection) -> list[tuple[str, str]]:
    """Return the seat and source of every pending item, and the seat and route of every notification."""
    rows = db.execute(
        """SELECT seat, source FROM items WHERE state != 'done'
           UNION SELECT seat, route FROM notes WHERE done_at IS NULL"""
    )
    return [(seat, source) for seat, source in rows]


def select(
    db: Connection,
    condition: str,
    values: dict[str, object],
    limit: int = -1,
    order: str = "priority DESC, due_at, id",
) -> list[QueuedItem]:
    """Load the items that meet a condition, by default in the order that they fall due."""
    rows = db.execute(
        f"SELECT * FROM items JOIN bodies ON item = id WHERE {condition} ORDER BY {order} LIMIT :limit",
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
        list_id=row["list_id"],
        direct=bool(row["direct"]),
        **traits | {name: tuple(traits.get(name, ())) for name in ("attachments", "claimed_senders")},
    )
    columns: dict[str, Any] = {name: row[name] for name in _FIELDS}
    columns |= {name: bool(row[name]) for name in _FLAGS}
    return QueuedItem(
        id=row["id"],
        seat=row["seat"],
        source=row["source"],
        route=row["route"],
        seen_at=row["seen_at"],
        item=item,
        why=row["why"] or "",
        rule_hit=row["verdict"] == "rule",
        watches=watch_hits(row),
        **columns,
    )


def watch_hits(item: Row) -> tuple[WatchHit, ...]:
    return tuple(WatchHit(*hit) for hit in json.loads(item["watches"])) if item["watches"] else ()
