"""The items that wait for the agent, and the wakes that are on their way to it."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from sqlite3 import Connection

from heartbeatd.base.units import HOUR
from heartbeatd.domain import OWNER, Outcome, Priority, QueuedItem, Wake
from heartbeatd.store.access import BEYOND_THE_AGENT
from heartbeatd.store.queue import PENDING, select

SNOOZES_OF_ITEM = f"""snoozes z WHERE z.seat = items.seat AND z.until > :now
        AND coalesce(z.source = items.source, 1) AND coalesce(z.thread = items.thread, 1)
        AND (z.sender IS NULL OR is_sender(z.sender, items.sender))
        AND NOT (items.vip AND z.sender IS NULL)
        AND (z.made_by = '{OWNER}' OR NOT {BEYOND_THE_AGENT})
        AND items.priority < {Priority.RELEASED:d}"""
NOT_SNOOZED = f"NOT EXISTS (SELECT 1 FROM {SNOOZES_OF_ITEM})"
_WAITING = f"""seat = :seat AND {PENDING} = 'wake' AND screen IS NOT 'pending' AND {NOT_SNOOZED}
               AND NOT direct AND (urgent OR route NOT IN (SELECT value FROM json_each(:quiet)))"""


@dataclass(frozen=True, slots=True)
class BatchStatus:
    """What decides when a seat's next batch is due."""

    open: list[Wake]
    first_due: float | None
    priority: int
    """The highest of any waiting item."""
    first_deferred: float | None
    """When the first item that the screen deferred stops waiting for another wake."""
    triage_pending: bool
    snooze_ends: float | None


def batch_status(db: Connection, seat: str, now: float, quiet: Collection[str]) -> BatchStatus:
    """Look at what waits for a seat's agent. `quiet` names the routes that are in their quiet hours."""
    # One seek for each priority, since a higher one may be due later.
    first = f"""SELECT value AS level, (SELECT due_at FROM items WHERE {_WAITING} AND priority = value
                    AND screen IS NOT 'deferred' ORDER BY due_at LIMIT 1) AS due
                FROM json_each('{list(map(int, Priority))}')"""
    row = db.execute(
        f"""SELECT min(due), coalesce(max(iif(due IS NULL, NULL, level)), 0),
                   (SELECT due_at FROM items INDEXED BY items_to_screen
                    WHERE {_WAITING} AND screen = 'deferred' ORDER BY due_at LIMIT 1),
                   EXISTS (SELECT 1 FROM items WHERE seat = :seat AND {PENDING} = 'triage'),
                   (SELECT min(until) FROM snoozes WHERE seat = :seat AND until > :now)
            FROM ({first})""",
        _values(seat, now, quiet),
    ).fetchone()
    return BatchStatus(
        [Wake(*one) for one in db.execute("SELECT * FROM wakes WHERE seat = ?", (seat,))], *row
    )


def waiting(
    db: Connection, seat: str, now: float, quiet: Collection[str], limit: int, *, cooling_too: bool
) -> list[QueuedItem]:
    condition = _WAITING if cooling_too else f"{_WAITING} AND held_until <= :now"
    return select(db, condition, _values(seat, now, quiet), limit)


def direct(db: Connection, seat: str, now: float) -> list[QueuedItem]:
    """Return the waiting items that go straight to the outbox, where quiet hours apply."""
    ids = "SELECT id FROM items INDEXED BY items_direct WHERE seat = :seat AND direct AND state = 'wake'"
    return select(db, f"id IN ({ids}) AND {NOT_SNOOZED}", {"seat": seat, "now": now})


def open_wake(db: Connection, batch: Sequence[QueuedItem], key: str, now: float, *, simple: bool) -> None:
    values = (batch[0].seat, key, now, simple)
    id = db.execute("INSERT INTO wakes (seat, key, created_at, simple) VALUES (?, ?, ?, ?)", values).lastrowid
    assert id
    db.executemany("UPDATE items SET state = 'called', wake = ? WHERE id = ?", [(id, q.id) for q in batch])
    start_cooldown(db, batch, now)


def load(db: Connection, seat: str, key: str) -> tuple[Wake | None, list[QueuedItem]]:
    if not (row := db.execute("SELECT * FROM wakes WHERE seat = ? AND key = ?", (seat, key)).fetchone()):
        return None, []
    condition = f"seat = :seat AND {PENDING} = 'called' AND wake = :wake"
    return Wake(*row), select(db, condition, {"seat": seat, "wake": row["id"]})


def all_open(db: Connection) -> list[tuple[str, str]]:
    return [(seat, key) for seat, key in db.execute("SELECT seat, key FROM wakes")]


def save(db: Connection, wake: Wake) -> None:
    db.execute(
        "UPDATE wakes SET simple = ?, retry_at = ?, ended_runs = ? WHERE id = ?",
        (wake.simple, wake.retry_at, wake.ended_runs, wake.id),
    )


def finish(db: Connection, outcome: Outcome, note: int | None, now: float) -> None:
    """Mark an item done, and say whether the next digest lists it."""
    db.execute(
        """UPDATE items SET state = 'done', wake = NULL, outcome = ?, note = ?,
               digest_at = CASE WHEN ? THEN ? WHEN NOT ? THEN digest_at END
           WHERE id = ?""",
        (outcome.decision, note, outcome.listed, now, outcome.delivered, outcome.queued.id),
    )


def has_reached(db: Connection, id: int) -> bool:
    """Say whether an earlier wake of an item ended in a notification or a handover."""
    query = "SELECT 1 FROM items WHERE id = ? AND (note IS NOT NULL OR outcome = 'handed_over')"
    return bool(db.execute(query, (id,)).fetchone())


def ask_again_alone(db: Connection, id: int, now: float) -> None:
    db.execute(
        "UPDATE items SET state = 'wake', wake = NULL, retries = 1, held_until = 0, due_at = ? WHERE id = ?",
        (now, id),
    )


def close(db: Connection, wake: Wake) -> None:
    db.execute("DELETE FROM wakes WHERE id = ?", (wake.id,))


def start_cooldown(db: Connection, batch: Iterable[QueuedItem], now: float) -> None:
    db.executemany(
        """INSERT INTO threads (seat, source, thread, woke_at) VALUES (?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET woke_at = excluded.woke_at""",
        [(q.seat, q.source, q.item.thread, now) for q in batch if q.item.thread],
    )


def remember_told(db: Connection, messages: Iterable[tuple[QueuedItem, str]], now: float) -> None:
    db.executemany(
        "UPDATE threads SET told_at = ?, told = ? WHERE seat = ? AND source = ? AND thread = ?",
        [(now, message, q.seat, q.source, q.item.thread) for q, message in messages],
    )


def remember_all_clear(
    db: Connection, problem: QueuedItem, message: str, now: float, cooldown: float
) -> None:
    """Make an all-clear the last word on its problem's thread, so that a relapse counts as news.

    It ends the cooldown too, unless the thread is flapping: its last all-clear was within the hour.
    """
    db.execute(
        """UPDATE threads SET told = :message, told_at = :now, cleared_at = :now,
               woke_at = iif(cleared_at > :now - :hour, woke_at, min(woke_at, :now - :cooldown))
           WHERE seat = :seat AND source = :source AND thread = :thread""",
        {"seat": problem.seat, "source": problem.source, "thread": problem.item.thread}
        | {"message": message, "now": now, "hour": HOUR, "cooldown": cooldown},
    )


def last_told(db: Connection, batch: Iterable[QueuedItem]) -> dict[int, tuple[float, str]]:
    """Return, by item, when the agent last told the owner about its thread, and what it said."""
    query = "SELECT told_at, told FROM threads WHERE seat = ? AND source = ? AND thread = ? AND told != ''"
    rows = {q.id: db.execute(query, (q.seat, q.source, q.item.thread)).fetchone() for q in batch}
    return {id: (row[0], row[1]) for id, row in rows.items() if row}


def thread_woke_at(db: Connection, queued: QueuedItem) -> float | None:
    row = db.execute(
        "SELECT woke_at FROM threads WHERE seat = ? AND source = ? AND thread = ?",
        (queued.seat, queued.source, queued.item.thread),
    ).fetchone()
    return row[0] if row else None


def _values(seat: str, now: float, quiet: Collection[str]) -> dict[str, object]:
    return {"seat": seat, "now": now, "quiet": json.dumps(list(quiet))}
