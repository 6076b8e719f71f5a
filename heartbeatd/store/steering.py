"""What the owner changes by hand: wakes and snoozes."""

from sqlite3 import Connection
from typing import NamedTuple

from heartbeatd.domain import Priority
from heartbeatd.store.queue import PENDING, Step, add_steps

WOKEN_BY_HAND = "you woke it"
_RELEASE = f"""UPDATE items SET state = 'wake', priority = {Priority.RELEASED:d}, held_until = 0, urgent = 1,
                   simple = 0, screen = NULL"""


class Snooze(NamedTuple):
    seat: str
    source: str | None = None
    thread: str | None = None
    sender: str | None = None


def force(db: Connection, id: int, now: float) -> bool:
    """Queue an item for the agent, to be delivered whatever it says. Return False if it is being judged."""
    forced = db.execute(
        f"""{_RELEASE}, vip = 1, always_told = 1, sample_rate = NULL, review = NULL, retries = 0,
                why = '{WOKEN_BY_HAND}'
            WHERE id = ? AND state NOT IN ('triage', 'called')""",
        (id,),
    ).rowcount
    add_steps(db, [Step(id, now, "owner", "wake", WOKEN_BY_HAND)] * forced)
    return bool(forced)


def release_waiting(db: Connection, seat: str | None) -> int:
    return db.execute(f"{_RELEASE} WHERE {PENDING} = 'wake' AND coalesce(seat = ?, 1)", (seat,)).rowcount


def snooze(db: Connection, what: Snooze, until: float) -> None:
    db.execute("DELETE FROM snoozes WHERE seat = ? AND source IS ? AND thread IS ? AND sender IS ?", what)
    db.execute("INSERT INTO snoozes VALUES (?, ?, ?, ?, ?)", (*what, until))
