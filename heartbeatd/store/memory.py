"""Remembers what the owner was told of each item, for the agent's memory across threads."""

from collections.abc import Iterator, Sequence
from sqlite3 import Connection

from heartbeatd.base.text import without_reply_prefix
from heartbeatd.domain import Item, Memory, QueuedItem

_EACH = 5


def add(db: Connection, queued: QueuedItem, message: str, now: float) -> None:
    about = (queued.seat, queued.route, queued.item.sender.casefold(), _topic(queued.item))
    db.execute("REPLACE INTO memories VALUES (?, ?, ?, ?, ?, ?, ?)", (queued.id, *about, now, message))


def forget(db: Connection, queued: QueuedItem) -> None:
    """Forget a message that was never sent."""
    for (at,) in db.execute("DELETE FROM memories WHERE item = ? RETURNING at", (queued.id,)).fetchall():
        db.execute(
            "UPDATE threads SET told = NULL WHERE seat = ? AND source = ? AND thread = ? AND told_at = ?",
            (queued.seat, queued.source, queued.item.thread, at),
        )


def related(db: Connection, batch: Sequence[QueuedItem], since: float, until: float) -> Iterator[Memory]:
    """Yield what was told in a period about a batch's subjects and then its senders, the newest first.

    It keeps to the batch's seat and route, since another route may be another person's phone.
    """
    wanted = {
        "topic": {(q.seat, q.route, _topic(q.item)) for q in batch},
        "sender": {(q.seat, q.route, q.item.sender.casefold()) for q in batch if not q.item.unverified},
    }
    for column, keys in wanted.items():
        query = f"""SELECT m.at, id, source, thread, items.sender, list_id, subject, message
                    FROM memories m CROSS JOIN items ON id = item
                    WHERE m.seat = ? AND m.route = ? AND m.{column} = ? AND m.at > ? AND m.at <= ?
                    ORDER BY m.at DESC, item DESC LIMIT {_EACH}"""
        rows = (row for key in keys if key[2] for row in db.execute(query, (*key, since, until)))
        yield from sorted(map(Memory._make, rows), reverse=True)


def _topic(item: Item) -> str:
    return "" if item.generic_subject else without_reply_prefix(item.subject).casefold()
