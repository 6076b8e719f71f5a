"""Stores what came of each told item, and moves an item that was dealt with while it waited to the digest."""

import json
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from sqlite3 import Connection, Row

from heartbeatd.base.units import DAY, HOUR, MINUTE
from heartbeatd.domain import DEALT_WITH, FollowUp, QueuedItem
from heartbeatd.store import counters, memory, outbox, unanswered
from heartbeatd.store.queue import Step, add_steps, select

LOOKS = (15 * MINUTE, 3 * HOUR, DAY, 3 * DAY, 7 * DAY)
"""How long after an item was told its source is asked about it."""
FRESH = 2 * MINUTE
"""A younger item has not waited, so it is neither checked nor withdrawn."""
_UNACTED_AFTER = DAY
_AMONG = "id IN (SELECT value FROM json_each(:ids))"
_MAY_BE_WITHDRAWN = """
    NOT (vip OR urgent OR json_extract(traits, '$.severe') OR watches NOT NULL)
    AND (state = 'wake' OR state = 'done' AND EXISTS (
        SELECT 1 FROM notes WHERE notes.id = items.note AND done_at IS NULL AND NOT released
            AND NOT EXISTS (SELECT 1 FROM receipts WHERE receipts.note = notes.id)))"""


def add(db: Connection, queued: QueuedItem, now: float, day: str, *, asks: bool) -> None:
    db.execute(
        """INSERT OR IGNORE INTO follow_ups (item, source, day, told_at, asks, look_at)
           SELECT ?, id, ?, ?, ?, ? FROM sources WHERE name = ? AND active""",
        (queued.id, day, now, asks, now + LOOKS[0], queued.source),
    )


def next_look(db: Connection, source: int) -> float | None:
    query = "SELECT min(look_at) FROM follow_ups WHERE source = ? AND look_at NOT NULL"
    due: float | None = db.execute(query, (source,)).fetchone()[0]
    return due


def due(db: Connection, source: int, now: float, limit: int) -> list[QueuedItem]:
    ids = "SELECT item FROM follow_ups WHERE source = :source AND look_at <= :now LIMIT :limit"
    return select(db, f"id IN ({ids})", {"source": source, "now": now}, limit, order="id")


def load(db: Connection, ids: Collection[int]) -> list[QueuedItem]:
    return select(db, _AMONG, {"ids": json.dumps(list(ids))}, order="id")


def waiting(db: Connection, ids: Iterable[int]) -> list[Row]:
    """Return when each of these items was seen, and whether it `may_be_withdrawn` to the digest."""
    return db.execute(
        f"SELECT id, source, seen_at, {_MAY_BE_WITHDRAWN} AS may_be_withdrawn FROM items WHERE {_AMONG}",
        {"ids": json.dumps(list(ids))},
    ).fetchall()


def may_be_withdrawn(db: Connection, id: int) -> bool:
    return any(row["may_be_withdrawn"] for row in waiting(db, [id]))


def postpone(db: Connection, id: int, now: float) -> None:
    """Move an item on to its next look, or end its follow-up after the last."""
    db.execute(
        f"""UPDATE follow_ups
            SET look_at = (SELECT min(told_at + value) FROM json_each('{list(LOOKS)}')
                           WHERE told_at + value > ?)
            WHERE item = ? AND look_at NOT NULL""",
        (now, id),
    )


def record(db: Connection, queued: QueuedItem, found: FollowUp, now: float) -> None:
    """Store what a look found, and count it on the day that the item was told."""
    if found.settles:
        unanswered.drop(db, queued.id)
    row = db.execute(
        """SELECT day, told_at, looked_at, coalesce(notes.done_at, told_at)
           FROM follow_ups JOIN items ON items.id = item LEFT JOIN notes ON notes.id = note
           WHERE item = ? AND look_at NOT NULL""",
        (queued.id,),
    ).fetchone()
    if not row:
        return
    day, told_at, looked_at, delivered_at = row
    postpone(db, queued.id, now)
    if found.result != "nothing":
        db.execute("UPDATE follow_ups SET look_at = NULL WHERE item = ?", (queued.id,))
    if found.result == "unknown":
        return
    db.execute(
        "UPDATE follow_ups SET result = ?, looked_at = ? WHERE item = ?", (found.result, now, queued.id)
    )
    at = min(found.at.timestamp(), now) if found.at else now
    overdue_at = told_at + _UNACTED_AFTER
    amounts = {
        "followed": looked_at is None,
        "acted": found.acted,
        "acted_seconds": max(at - delivered_at, 0) * found.acted,
        "unacted": not found.acted and (looked_at or 0) < overdue_at and (found.settles or overdue_at <= now),
    }
    counters.add(db, day, {(queued.seat, queued.source, name): amount for name, amount in amounts.items()})
    if found.acted and found.result != "cleared":  # which has a step already
        add_steps(db, [Step(queued.id, max(at, delivered_at), "follow-up", found.result, found.words)])
        _hurry_thread(db, queued, now)


def _hurry_thread(db: Connection, queued: QueuedItem, now: float) -> None:
    """Look at the thread's earlier items now, since the same reply has probably settled them."""
    db.execute(
        """UPDATE follow_ups SET look_at = :now
           WHERE source = (SELECT source FROM follow_ups WHERE item = :id) AND look_at > :now AND item < :id
               AND (SELECT nullif(thread, '') FROM items WHERE id = item) = :thread""",
        {"id": queued.id, "now": now, "thread": queued.item.thread},
    )


def mark_cleared(db: Connection, ids: Collection[int], now: float, day: str, *, has_digest: bool) -> None:
    """Record that these items' problem has ended. An outage that waited is told all the same."""
    found = FollowUp("cleared", datetime.fromtimestamp(now, UTC))
    for queued in load(db, ids):
        waited = queued.seen_at <= now - FRESH and may_be_withdrawn(db, queued.id)
        if has_digest and waited and not queued.item.direct:
            withdraw(db, queued, found, now, day)
        else:
            record(db, queued, found, now)


def withdraw(db: Connection, queued: QueuedItem, found: FollowUp, now: float, day: str) -> None:
    """Take an item out of its batch or the outbox, and leave it for the digest."""
    its = queued.seat, queued.source
    state, note = db.execute("SELECT state, note FROM items WHERE id = ?", (queued.id,)).fetchone()
    if state == "done":
        outbox.remove_line(db, note, queued.id, now)
        memory.forget(db, queued)
        told = db.execute("DELETE FROM follow_ups WHERE item = ? RETURNING day, told_at", (queued.id,))
        for told_on, told_at in told.fetchall():
            amounts: dict[str, float] = {"unsent": 1}
            if queued.caught_late:
                amounts |= {"unsent_late": 1, "unsent_late_seconds": max(told_at - queued.seen_at, 0)}
            counters.add(db, told_on, {(*its, name): amount for name, amount in amounts.items()})
    db.execute(
        """UPDATE items SET state = 'done', outcome = ?, note = NULL, screen = NULL, digest_at = ?
           WHERE id = ?""",
        (DEALT_WITH, now, queued.id),
    )
    unanswered.drop(db, queued.id)
    counters.add(db, day, {(*its, DEALT_WITH): 1})
    add_steps(db, [Step(queued.id, now, "follow-up", DEALT_WITH, f"{found.words} while it waited")])
