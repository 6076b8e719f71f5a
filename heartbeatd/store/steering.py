"""What the owner changes by hand: wakes and snoozes."""

from sqlite3 import Connection
from typing import NamedTuple

from heartbeatd.domain import OWNER, Priority
from heartbeatd.store import browse
from heartbeatd.store.holds import FAILING_URL
from heartbeatd.store.queue import PENDING, Step, add_steps
from heartbeatd.store.wakes import SNOOZES_OF_ITEM

WOKEN_BY_HAND = "you woke it"
_RELEASE = f"""UPDATE items SET state = 'wake', priority = {Priority.RELEASED:d}, held_until = 0, urgent = 1,
                   simple = 0, screen = NULL"""
_DOUBLE_PRESS = 10
"""Within this many seconds, waking an item again is the same request."""


class Snooze(NamedTuple):
    seat: str
    source: str | None = None
    thread: str | None = None
    sender: str | None = None


def force(db: Connection, id: int, now: float) -> bool:
    """Queue an item for the agent, to be delivered whatever it says. Return False if it is being judged.

    It is not queued twice: one that has just been woken is left, and one in the outbox is released there.
    """
    woken = (
        "SELECT 1 FROM steps WHERE item = ? AND gate = 'owner' AND decision = 'wake' AND at BETWEEN ? AND ?"
    )
    if db.execute(woken, (id, now - _DOUBLE_PRESS, now + _DOUBLE_PRESS)).fetchone():
        return True
    in_outbox = _release_notes(db, "id = (SELECT note FROM items WHERE id = ? AND state = 'done')", id)
    if not in_outbox and (delivered := browse.delivery(db, id)):
        add_steps(db, [delivered])  # the item is about to lose its link to that notification
    forced = (
        in_outbox
        or db.execute(
            f"""{_RELEASE}, vip = 1, always_told = 1, sample_rate = NULL, review = NULL, retries = 0,
                why = '{WOKEN_BY_HAND}'
            WHERE id = ? AND state NOT IN ('triage', 'called')""",
            (id,),
        ).rowcount
    )
    add_steps(db, [Step(id, now, "owner", "wake", WOKEN_BY_HAND)] * forced)
    return bool(forced)


def release_waiting(db: Connection, seat: str | None) -> int:
    return db.execute(f"{_RELEASE} WHERE {PENDING} = 'wake' AND coalesce(seat = ?, 1)", (seat,)).rowcount


def release_outbox(db: Connection, seat: str | None) -> int:
    """Let what is in the outbox pass every limit, and return how much of it waits for no failing URL."""
    db.execute("UPDATE notes SET released = 1 WHERE done_at IS NULL AND coalesce(seat = ?, 1)", (seat,))
    return _release_notes(db, f"coalesce(seat = ?, 1) AND held_for IS NOT '{FAILING_URL}'", seat)


def _release_notes(db: Connection, condition: str, value: object) -> int:
    return db.execute(
        f"""UPDATE notes SET released = 1, held_until = iif(held_for = '{FAILING_URL}', held_until, NULL)
            WHERE done_at IS NULL AND {condition}""",
        (value,),
    ).rowcount


def snooze(db: Connection, what: Snooze, until: float, made_by: str = OWNER) -> None:
    """Set a snooze's end. What it holds is due then, even if its thread is still cooling down.

    The owner's snooze replaces the agent's, but the agent's is kept beside the owner's.
    """
    db.execute(
        f"""DELETE FROM snoozes WHERE seat = ? AND source IS ? AND thread IS ? AND sender IS ?
                AND ? IN (made_by, '{OWNER}')""",
        (*what, made_by),
    )
    row = db.execute("INSERT INTO snoozes VALUES (?, ?, ?, ?, ?, ?)", (*what, until, made_by)).lastrowid
    db.execute(
        f"""UPDATE items SET held_until = :until, due_at = min(due_at, :until)
            WHERE seat = :seat AND {PENDING} = 'wake' AND held_until > :until
                AND EXISTS (SELECT 1 FROM {SNOOZES_OF_ITEM} AND z.rowid = :row)""",
        {"seat": what.seat, "until": until, "now": until - 1, "row": row},
    )
