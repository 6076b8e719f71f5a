"""Finds the items of a digest: dismissed rule hits, unconfirmed handovers, unreviewed sleeps and mutes."""

import math
from sqlite3 import Connection
from typing import Literal, NamedTuple

Section = Literal["dismissed", "handed over", "dealt with", "slept", "muted"]

_DUE = "seat = ? AND digest_at >= ? AND digest_at < ? AND note IS NULL"


class Entry(NamedTuple):
    id: int
    route: str
    section: Section
    seen_at: float
    source: str
    sender: str
    name: str
    """The sender as it is shown. An unverified one has its address, since a display name can be forged."""
    subject: str
    url: str
    thread: str
    list_id: str
    bulk: bool
    why: str


def any_due(db: Connection, seat: str, since: float, until: float) -> bool:
    return bool(db.execute(f"SELECT 1 FROM items WHERE {_DUE} LIMIT 1", (seat, since, until)).fetchone())


def count(db: Connection, seat: str, since: float) -> int:
    """Count from the index alone, so an item that was told after it became due is included."""
    query = "SELECT count(*) FROM items WHERE seat = ? AND digest_at >= ?"
    return int(db.execute(query, (seat, since)).fetchone()[0])


def entries(
    db: Connection, seat: str, since: float, until: float = math.inf, latest: int = -1
) -> list[Entry]:
    """Return the items that became due for a digest in this period, or the `latest` few, oldest first."""
    rows = db.execute(
        f"""SELECT id, route,
                   CASE WHEN outcome = 'muted' THEN 'muted' WHEN outcome = 'handed_over' THEN 'handed over'
                        WHEN outcome = 'dealt_with' THEN 'dealt with'
                        WHEN verdict = 'rule' THEN 'dismissed' ELSE 'slept' END,
                   seen_at, source, sender,
                   coalesce(iif(json_extract(traits, '$.unverified'), NULL, nullif(sender_name, '')),
                            nullif(sender, ''), source),
                   subject, url, thread, list_id, json_extract(traits, '$.bulk'), why
            FROM items WHERE {_DUE} ORDER BY digest_at DESC LIMIT ?""",
        (seat, since, until, latest),
    )
    return sorted(map(Entry._make, rows))
