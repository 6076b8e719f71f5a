"""Remembers the items that held one of our own messages, by which a loop through a gateway is recognised."""

import json
from sqlite3 import Connection
from typing import NamedTuple

from heartbeatd.domain import Fingerprint, QueuedItem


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
