"""Queries for backtests: the daemon's stored items, and their outcomes in the backtest's database."""

from sqlite3 import Connection
from typing import NamedTuple

from heartbeatd.domain import QueuedItem
from heartbeatd.store.queue import select


class Past(NamedTuple):
    queued: QueuedItem
    said_wake: int | None
    confidence: float | None
    judgement: str | None
    """The owner's feedback, or else the outcome of its wake or review."""


class Fate(NamedTuple):
    key: str
    verdict: str
    outcome: str | None
    note: int | None
    told_at: float | None
    held_back: bool
    """Whether it slept and waited for a review, or the screen deferred it."""


class Asked(NamedTuple):
    """An item that a model is being asked about."""

    key: str
    slept: bool
    headline: bool
    for_reviewer: bool
    """Whether the call is a review or a screening, as opposed to a wake."""


class Call(NamedTuple):
    role: str
    model: str
    cost_usd: float | None
    prompt_tokens: int
    output_tokens: int


def past(db: Connection) -> list[Past]:
    """Return stored items in order of arrival, except muted ones, which must reach no model."""
    kept = {queued.id: queued for queued in select(db, "1", {})}
    rows = db.execute(
        """SELECT id, said_wake, confidence, coalesce(label, outcome)
           FROM items LEFT JOIN feedback ON item = id WHERE outcome IS NOT 'muted' ORDER BY id"""
    )
    return [Past(kept[id], *rest) for id, *rest in rows if id in kept]


def count_muted(db: Connection, source: str | None) -> int:
    query = "SELECT count(*) FROM items WHERE outcome = 'muted' AND coalesce(source = ?, 1)"
    return int(db.execute(query, (source,)).fetchone()[0])


def asked(db: Connection, id: int) -> Asked:
    row = db.execute(
        """SELECT key, review IS NOT NULL, headline AND state = 'audit',
                  state = 'audit' OR screen IS 'pending'
           FROM items WHERE id = ?""",
        (id,),
    ).fetchone()
    return Asked(*row)


def has_pending_work(db: Connection) -> bool:
    row = db.execute(
        """SELECT EXISTS (SELECT 1 FROM items WHERE state != 'done')
               OR EXISTS (SELECT 1 FROM notes WHERE done_at IS NULL)"""
    ).fetchone()
    return bool(row[0])


def fates(db: Connection) -> list[Fate]:
    """Return each item's outcome. A merged notification has no message of its own."""
    rows = db.execute(
        """SELECT key, verdict, outcome, note,
               coalesce((SELECT min(sent_at) FROM messages WHERE messages.ref = notes.ref), done_at),
               review IS NOT NULL OR screen IS 'deferred'
           FROM items LEFT JOIN notes ON notes.id = note ORDER BY items.id"""
    )
    return [Fate(*row) for row in rows]


def calls(db: Connection) -> list[Call]:
    rows = db.execute(
        """SELECT role, model, cost_usd,
               coalesce(input + cache_read + cache_write_5m + cache_write_1h, 0), coalesce(output, 0)
           FROM calls"""
    )
    return [Call(*row) for row in rows]


def agent_wakes(db: Connection) -> int:
    return int(db.execute("SELECT round(total(wakes)) FROM tallies WHERE day = ''").fetchone()[0])
