"""Remembers the items that held one of our own messages, by which a loop through a gateway is recognised."""

import json
import math
from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

from heartbeatd.domain import Fingerprint, Item, QueuedItem


class Earlier(NamedTuple):
    """What the same sender has returned before."""

    hops: int
    """How many returns in a row led to this message."""
    wrapper_seen: bool
    wrapper_looped: bool
    """Whether the wrapper has come back around a message that told of an item with that wrapper."""


def add(db: Connection, queued: QueuedItem, message: Fingerprint, wrapper: str) -> Earlier:
    """Record that an item holds this message in this wrapper, and return what came before it."""
    values = {
        "id": queued.id,
        "source": queued.source,
        "sender": queued.item.sender,
        "wrapper": wrapper,
        "items": json.dumps(message.items),
        "digest": message.has_digest,
    }
    told_of = "(item IN (SELECT value FROM json_each(:items)) OR (:digest AND digest_at IS NOT NULL))"
    earlier = Earlier._make(
        db.execute(
            f"""SELECT coalesce(max(hops * {told_of}), 0), total(wrapper = :wrapper) > 0,
                       total(wrapper = :wrapper AND (looped OR {told_of})) > 0
                FROM returns CROSS JOIN items ON id = item WHERE source = :source AND sender = :sender""",
            values,
        ).fetchone()
    )
    db.execute(
        "INSERT INTO returns VALUES (?, ?, ?, ?)",
        (queued.id, wrapper, earlier.hops + 1, earlier.wrapper_looped),
    )
    return earlier


def reply_time(db: Connection, refs: Iterable[str], item: Item) -> float:
    """Return the seconds between an item's own time and the nearest post with one of these refs."""
    if not item.at:
        return math.inf
    query = "SELECT coalesce(sent_at, created_at) FROM messages WHERE ref BETWEEN ? AND ?"
    times = (row[0] for ref in refs for row in db.execute(query, (ref, f"{ref}/9")))
    return min((abs(item.at.timestamp() - at) for at in times), default=math.inf)


def latest_posts(db: Connection, seat: str) -> list[Fingerprint]:
    """Return a seat's last ten posts, oldest first."""
    query = "SELECT fingerprint FROM messages WHERE seat = ? ORDER BY created_at DESC LIMIT 10"
    return [Fingerprint(*json.loads(row[0])) for row in db.execute(query, (seat,))][::-1]
