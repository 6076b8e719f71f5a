"""The items that wait for the reviewer: sleeps in the state `audit`, and wakes that are screened."""

import json
from collections.abc import Collection, Iterable
from sqlite3 import Connection
from typing import NamedTuple, get_args

from heartbeatd.domain import QueuedItem, ReviewQueue, Screening
from heartbeatd.store.queue import GATE_SAMPLE, PENDING, Step, add_steps, select
from heartbeatd.store.wakes import NOT_SNOOZED

_ASLEEP = f"seat = :seat AND state = 'audit' AND {NOT_SNOOZED}"
_UNSCREENED = "seat = :seat AND state = 'wake' AND screen = 'pending'"


class Retry(NamedTuple):
    """The items of one queue that the reviewer has passed over equally often."""

    at: float
    queue: ReviewQueue
    retries: int


class ReviewStatus(NamedTuple):
    """What decides when a seat's next review is due."""

    oldest: dict[ReviewQueue, float]
    """When the oldest item of each queue went to sleep."""
    retry: Retry | None
    wake_open: bool
    triage_pending: bool
    snooze_ends: float | None


def status(db: Connection, seat: str, now: float) -> ReviewStatus:
    values = {"seat": seat, "now": now}
    first = f"SELECT due_at FROM items WHERE {_ASLEEP} AND retries = 0 AND review = :queue ORDER BY due_at"
    rows = {
        q: db.execute(f"{first} LIMIT 1", values | {"queue": q}).fetchone() for q in get_args(ReviewQueue)
    }
    retry = db.execute(
        f"SELECT held_until, review, retries FROM items WHERE {_ASLEEP} AND retries > 0 ORDER BY 1 LIMIT 1",
        values,
    ).fetchone()
    rest = db.execute(
        f"""SELECT EXISTS (SELECT 1 FROM wakes WHERE seat = :seat),
                   EXISTS (SELECT 1 FROM items WHERE seat = :seat AND {PENDING} = 'triage'),
                   (SELECT min(until) FROM snoozes WHERE seat = :seat AND until > :now)""",
        values,
    ).fetchone()
    return ReviewStatus({q: row[0] for q, row in rows.items() if row}, retry and Retry(*retry), *rest)


def newest(
    db: Connection, seat: str, now: float, queue: ReviewQueue, limit: int, retries: int = 0
) -> list[QueuedItem]:
    condition = f"{_ASLEEP} AND retries = :retries AND review = :queue AND held_until <= :now"
    values = {"seat": seat, "now": now, "queue": queue, "retries": retries}
    return select(db, condition, values, limit, order="due_at DESC, id DESC")


def is_asleep(db: Connection, id: int) -> bool:
    """Say whether an item still waits for review. The owner may have woken it during the call."""
    return bool(db.execute("SELECT 1 FROM items WHERE id = ? AND state = 'audit'", (id,)).fetchone())


def retry_at(db: Connection, id: int, at: float) -> None:
    db.execute("UPDATE items SET retries = retries + 1, held_until = ? WHERE id = ?", (at, id))


def pass_to_agent(db: Connection, id: int, now: float) -> None:
    """Wake a sleep that the reviewer needs. The agent cannot dismiss it again."""
    db.execute(
        """UPDATE items SET state = 'wake', screen = 'passed', always_told = 1, retries = 0,
               held_until = 0, due_at = ?, digest_at = NULL
           WHERE id = ?""",
        (now, id),
    )


def expire(db: Connection, seat: str, now: float, sleeps_before: float, gates_before: float) -> None:
    """Move the items that went to sleep before these times from the review queue to the digest."""
    condition = f"""{PENDING} = 'audit' AND priority = 0 AND due_at < :sleeps AND {_ASLEEP}
                    AND (review != 'gate' OR due_at < :gates)"""
    values = {"seat": seat, "now": now, "sleeps": sleeps_before, "gates": gates_before}
    _give_up(db, condition, values, "no reviewer read it in time")


def withdraw(db: Connection, seat: str, now: float, sources: Collection[str] | None) -> None:
    """Move these sources' items, or with None all, to the digest, since no model may read them now."""
    condition = """seat = :seat AND state = 'audit'
                   AND (:sources = 'null' OR source IN (SELECT value FROM json_each(:sources)))"""
    names = json.dumps(None if sources is None else list(sources))
    _give_up(db, condition, {"seat": seat, "now": now, "sources": names}, "the config has no reviewer for it")


def _give_up(db: Connection, condition: str, values: dict[str, object], why: str) -> None:
    db.execute(
        f"INSERT INTO steps SELECT id, :now, 'audit', 'unjudged', :why, 0 FROM items WHERE {condition}",
        values | {"why": why},
    )
    db.execute(
        f"""UPDATE items SET state = 'done', outcome = 'unjudged',
                digest_at = iif(review = 'gate', NULL, coalesce(digest_at, :now))
            WHERE {condition}""",
        values,
    )


def has_gate_sample(db: Connection, seat: str, source: str) -> bool:
    query = "SELECT 1 FROM items WHERE seat = ? AND state = 'audit' AND review = 'gate' AND source = ?"
    return bool(db.execute(query, (seat, source)).fetchone())


def make_gate_sample(db: Connection, id: int, rate: float, now: float) -> None:
    why = "the gate did not trip, and this poll was picked for audit"
    db.execute(
        """UPDATE items SET state = 'audit', review = 'gate', verdict = ?, why = ?, judged_at = ?,
               sample_rate = ?, due_at = ?
           WHERE id = ?""",
        (GATE_SAMPLE, why, now, rate, now, id),
    )
    add_steps(db, [Step(id, now, "rules", GATE_SAMPLE, why)])


def first_unscreened(db: Connection, seat: str) -> float | None:
    """Return when the first item that waits for the screen is due."""
    due: float | None = db.execute(
        f"SELECT min(due_at) FROM items WHERE {_UNSCREENED}", {"seat": seat}
    ).fetchone()[0]
    return due


def screen_counts(db: Connection, seat: str | None) -> dict[str, int]:
    query = "SELECT count(*) FROM items WHERE state = 'wake' AND screen = ? AND coalesce(seat = ?, 1)"
    return {screen: db.execute(query, (screen, seat)).fetchone()[0] for screen in ("pending", "deferred")}


def unscreened(db: Connection, seat: str, limit: int) -> list[QueuedItem]:
    return select(db, _UNSCREENED, {"seat": seat}, limit, order="due_at, id")


def set_screened(db: Connection, results: Iterable[tuple[int, Screening]], deferred_until: float) -> None:
    db.executemany(
        """UPDATE items SET screen = :screen,
               due_at = iif(:screen = 'deferred', max(:until, held_until), due_at)
           WHERE id = :id AND screen = 'pending' """,
        [{"id": id, "screen": screen, "until": deferred_until} for id, screen in results],
    )
