"""What a seat's agent may read and silence. The daemon stores it, so that `mcp` needs no config."""

from sqlite3 import Connection
from typing import NamedTuple

from heartbeatd.domain import NO_SOURCE
from heartbeatd.store import kv

NAMES_A_VIP = """EXISTS (
    SELECT 1 FROM marks m, json_each(m.value, '$.vips') vip
    WHERE m.seat = items.seat AND m.name = 'access' AND (is_sender(vip.value, items.sender) OR EXISTS (
        SELECT 1 FROM json_each(items.traits, '$.claimed_senders') claimed
        WHERE is_sender(vip.value, claimed.value))))"""
"""Holds for an item in which any header names a VIP, verified or not."""
BEYOND_THE_AGENT = f"(items.always_told OR {NAMES_A_VIP})"
"""Holds for an item that the agent cannot silence."""


class Access(NamedTuple):
    sources: list[str]
    """Those whose items a model may read. One that has left the config is not among them."""
    vips: list[str]
    """Those of all the seat's sources."""
    has_urls: bool
    """Whether the owner can be told what the agent does."""


def save(db: Connection, seat: str, access: Access) -> None:
    kv.put(db, seat, "access", access._asdict())


def load(db: Connection, seat: str) -> Access | None:
    stored = kv.get(db, seat, "access")
    return Access(**stored) if stored else None


def readable(seat: str) -> str:
    """Return the condition that a model may read a row of `items`. `seat` is an SQL expression."""
    # The plus keeps SQLite from walking the index of sources, whose rows it would then have to sort.
    return f"""verdict IS NOT 'ignore' AND outcome IS NOT 'muted' AND +source IN (
        SELECT '{NO_SOURCE}' UNION ALL
        SELECT named.value FROM main.marks m, json_each(m.value, '$.sources') named
        WHERE m.seat = {seat} AND m.name = 'access')"""


def withheld(db: Connection, seat: str, since: float) -> dict[str, int]:
    """Count the recent items that no model may read, by the reason."""
    rows = db.execute(
        f"""SELECT iif(outcome IS 'muted', 'muted', iif(verdict = 'ignore', 'ignored', 'private')), count(*)
            FROM items WHERE seat = :seat AND judged_at >= :since AND NOT ({readable(":seat")}) GROUP BY 1""",
        {"seat": seat, "since": since},
    )
    return dict(map(tuple, rows))


def holds(db: Connection, id: int, condition: str) -> bool:
    return bool(db.execute(f"SELECT 1 FROM items WHERE id = ? AND {condition}", (id,)).fetchone())
