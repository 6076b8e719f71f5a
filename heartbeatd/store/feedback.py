"""Stores the owner's labels, which outlive their items, and finds those that bear on a new item."""

import json
from collections.abc import Collection, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from heartbeatd.base.likeness import likeness
from heartbeatd.domain import OWNER, WAKING, Item, Lesson, QueuedItem
from heartbeatd.domain import Label as Label
from heartbeatd.store import counters
from heartbeatd.store.queue import GATE_SAMPLE

LABELS: tuple[Label, ...] = ("useful", "noise", "missed")
WANTED = ("useful", "missed")

_LESSON = """item, label, given_at, its_seat, its_source, its_sender, its_list, its_subject, its_verdict,
             likeness, made_by"""
_ORIGINS = {
    "feedback_of_sender": """its_sender = :sender
                             AND (:sender != '' OR its_source = :source AND its_list = :list)""",
    "feedback_of_list": "its_list = :list AND :list != ''",
}
"""By index, the labels from an item's sender and from its list. With neither, its source stands in."""
_NEAR = 10
_RECENT = 50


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


def label_of(db: Connection, item: int, made_by: str | None = None) -> Label | None:
    query = "SELECT label FROM feedback WHERE item = ? AND coalesce(made_by = ?, 1)"
    row = db.execute(query, (item, made_by)).fetchone()
    return row[0] if row else None


def lesson_of(db: Connection, item: int) -> Lesson | None:
    return next(iter(_lessons(db, "item = :item", {"item": item})), None)


def newest(db: Connection, seat: str | None) -> list[Lesson]:
    return _lessons(db, "coalesce(its_seat = :seat, 1)", {"seat": seat})


def give(
    db: Connection,
    queued: QueuedItem,
    label: Label,
    now: float,
    day: str,
    made_by: str = OWNER,
    until: float | None = None,
) -> None:
    """Replace an item's label. `day` is the day that the item arrived."""
    take_back(db, queued.id)
    teaches = not queued.item.unverified and queued.review != "gate"
    db.execute(
        f"""INSERT INTO feedback (day, until, {_LESSON})
            SELECT :day, :until, id, :label, :now, seat, source, :sender, list_id, subject,
                   iif(outcome IS 'muted', 'ignore', verdict), :likeness, :made_by
            FROM items WHERE id = :id""",
        _origin(queued)
        | {"id": queued.id, "label": label, "now": now, "day": day, "made_by": made_by, "until": until}
        | {"likeness": _likeness(queued.item) if teaches else None},
    )
    counters.add(db, day, {(queued.seat, queued.source, f"marked_{label}"): 1})


def take_back(db: Connection, item: int) -> bool:
    """Remove an item's label, even if the item is gone, and say whether it had one."""
    query = "DELETE FROM feedback WHERE item = ? RETURNING day, its_seat, its_source, label"
    removed = db.execute(query, (item,)).fetchall()
    for day, seat, source, label in removed:
        counters.add(db, day, {(seat, source, f"marked_{label}"): -1})
    return bool(removed)


def on_its_like(db: Connection, queued: QueuedItem) -> list[Lesson]:
    """Return the last label of each sort on this kind of item, newest first."""
    values = _origin(queued)
    known = " UNION ALL ".join(_from_origin("1", "1"))
    if not db.execute(f"{known} LIMIT 1", values).fetchone():
        return []
    in_force = "likeness = :likeness AND coalesce(until > :seen_at, 1)"
    last = (
        query
        for label in LABELS
        for query in _from_origin("max(serial)", f"{in_force} AND label = '{label}'")
    )
    values |= {"likeness": _likeness(queued.item), "seen_at": queued.seen_at}
    return _lessons(db, f"serial IN ({' UNION ALL '.join(last)})", values)


def near(db: Connection, batch: Sequence[QueuedItem]) -> list[Lesson]:
    """Return the labels that may bear on a batch, newest first.

    They are those on its items' like, the last few from their senders and lists, and the seat's latest.
    """
    latest = f"SELECT serial FROM feedback WHERE its_seat = ? ORDER BY serial DESC LIMIT {_RECENT}"
    if not (serials := {serial for (serial,) in db.execute(latest, (batch[0].seat,))}):
        return []
    for queued in {tuple(_origin(queued).values()): queued for queued in batch}.values():
        for query in _from_origin("serial", "1"):
            rows = db.execute(f"{query} ORDER BY serial DESC LIMIT {_NEAR}", _origin(queued))
            serials.update(serial for (serial,) in rows)
    alike = [lesson.item for queued in batch for lesson in on_its_like(db, queued)]
    condition = """likeness IS NOT NULL AND (serial IN (SELECT value FROM json_each(:serials))
                                             OR item IN (SELECT value FROM json_each(:alike)))"""
    return _lessons(db, condition, {"serials": json.dumps(list(serials)), "alike": json.dumps(alike)})


def by_sender(db: Connection, seats: Collection[str]) -> list[Record]:
    """Count the owner's labels by sender. It skips mail that may be forged, and noise muted for good."""
    rows = db.execute(
        f"""SELECT seat, lower(sender), source, sum(label IN {WANTED}), sum(label = 'noise'),
                   sum(label = 'missed' OR label = 'useful' AND
                       (verdict NOT IN {WAKING} OR outcome IS 'dismissed' AND note IS NULL)),
                   sum(label = 'noise' AND (verdict IN {WAKING} OR note IS NOT NULL))
            FROM feedback CROSS JOIN items ON id = item
            WHERE seat IN (SELECT value FROM json_each(?)) AND verdict != '{GATE_SAMPLE}'
                AND NOT json_extract(traits, '$.unverified') AND made_by = '{OWNER}'
                AND NOT (label = 'noise' AND EXISTS (
                    SELECT 1 FROM mutes WHERE mutes.seat = items.seat AND until IS NULL
                        AND (kind, pattern) IN (VALUES ('sender', its_sender), ('list', its_list))))
            GROUP BY 1, 2""",
        (json.dumps(list(seats)),),
    )
    return [Record(*row) for row in rows]


def _lessons(db: Connection, condition: str, values: dict[str, object]) -> list[Lesson]:
    rows = db.execute(f"SELECT serial, {_LESSON} FROM feedback WHERE {condition}", values)
    # ORDER BY would tempt SQLite to scan the table in that order, and not to use an index.
    return [Lesson(*row[1:]) for row in sorted(map(tuple, rows), reverse=True)]


def _from_origin(columns: str, condition: str) -> list[str]:
    return [
        f"""SELECT {columns} FROM feedback INDEXED BY {index}
            WHERE its_seat = :seat AND {origin} AND {condition}"""
        for index, origin in _ORIGINS.items()
    ]


def _origin(queued: QueuedItem) -> dict[str, object]:
    item = queued.item
    return {
        "seat": queued.seat,
        "source": queued.source,
        "sender": item.sender.casefold(),
        "list": item.list_id,
    }


def _likeness(item: Item) -> str:
    needs_text = item.generic_subject or not (item.sender or item.list_id)
    return likeness(item.subject, item.text, item.bulk, needs_text)
