"""Stores which items report a standing problem, and the all-clears that wait for those items to be told."""

import json
from collections.abc import Collection
from datetime import UTC, datetime
from sqlite3 import Connection
from typing import NamedTuple

from heartbeatd.domain import FollowUp, Item, QueuedItem
from heartbeatd.store import sources
from heartbeatd.store.queue import Step, add_steps, get_each

_NAMED = "source = :source AND name = :name"


class Cleared(NamedTuple):
    """A problem whose all-clear is not in the outbox yet."""

    source: int
    name: str
    all_clear: Item
    cleared_at: float
    is_pending: bool
    """Whether one of its items may yet be told."""
    told: list[int]
    """Its items that went to the outbox, or that the agent delivered."""
    notes: list[int]


def report(db: Connection, source: int, name: str, item: int, now: float) -> None:
    """Add an item to a problem. An all-clear that has not been sent is withdrawn, since it is now untrue."""
    values = {"source": source, "name": name, "item": item, "now": now}
    unsent = "SELECT 1 FROM notes WHERE id = note AND done_at IS NULL"
    db.execute(f"DELETE FROM problems WHERE {_NAMED} AND note NOT NULL AND NOT EXISTS ({unsent})", values)
    db.execute(
        f"UPDATE notes SET done_at = :now WHERE id IN (SELECT note FROM problems WHERE {_NAMED})", values
    )
    db.execute(
        f"UPDATE problems SET all_clear = NULL, note = NULL WHERE {_NAMED} AND all_clear NOT NULL", values
    )
    db.execute("INSERT INTO problems (item, source, name) VALUES (:item, :source, :name)", values)


def resolve(db: Connection, source: int, all_clear: Item, now: float) -> list[int]:
    """End the problem that an all-clear names, and return the items that reported it.

    Its items' ids are forgotten, so that a sender who reports it again under the same id is heard.
    """
    words = {name: getattr(all_clear, name) for name in ("id", "subject", "title", "text", "url")}
    values = {"source": source, "name": all_clear.resolves, "words": json.dumps(words), "now": now}
    standing = f"{_NAMED} AND all_clear IS NULL"
    ended = db.execute(
        f"""UPDATE items SET cleared_at = :now
            WHERE id IN (SELECT item FROM problems WHERE {standing}) AND cleared_at IS NULL
            RETURNING id, key""",
        values,
    ).fetchall()
    db.execute(f"UPDATE problems SET all_clear = :words WHERE {standing}", values)
    sources.forget(db, source, [key for _, key in ended])
    add_steps(db, [Step(id, now, "source", "cleared", all_clear.subject) for id, _ in ended])
    return [id for id, _ in ended]


def what_came_of(db: Connection, item: int) -> FollowUp | None:
    """Say whether the problem that an item reports has cleared, or return None if it reports none."""
    query = "SELECT cleared_at FROM items WHERE id = ? AND (cleared_at OR id IN (SELECT item FROM problems))"
    if not (row := db.execute(query, (item,)).fetchone()):
        return None
    # It is too late to withdraw the item, since its all-clear may be on the way.
    return FollowUp("cleared", datetime.fromtimestamp(row[0], UTC), False) if row[0] else FollowUp("nothing")


def standing(db: Connection, source: int, limit: int) -> list[QueuedItem]:
    """Return the latest item of each of a source's standing problems, unless a rule ignored it."""
    rows = db.execute(
        """SELECT latest
           FROM (SELECT max(item) AS latest FROM problems
                 WHERE source = ? AND all_clear IS NULL GROUP BY name)
           WHERE (SELECT verdict FROM items WHERE id = latest) IS NOT 'ignore' ORDER BY 1 DESC LIMIT ?""",
        (source, limit),
    )
    return get_each(db, rows)


def cleared(db: Connection, seat: str) -> list[Cleared]:
    # A handover that the agent did not confirm is listed in the digest, so it has a `digest_at`.
    rows = db.execute(
        """SELECT p.source, name, all_clear, max(cleared_at), max(state != 'done'),
                  json_group_array(id) FILTER (
                      WHERE items.note NOT NULL OR (outcome = 'handed_over' AND digest_at IS NULL)),
                  json_group_array(DISTINCT items.note) FILTER (WHERE items.note NOT NULL)
           FROM problems p INDEXED BY problems_cleared CROSS JOIN items ON id = item
           WHERE all_clear NOT NULL AND p.note IS NULL AND seat = ?
           GROUP BY p.source, name ORDER BY min(id)""",
        (seat,),
    )
    return [
        Cleared(source, name, Item(**json.loads(words)), at, pending, json.loads(told), json.loads(notes))
        for source, name, words, at, pending, told, notes in rows
    ]


def drop(db: Connection, problem: Cleared) -> None:
    db.execute(f"DELETE FROM problems WHERE {_NAMED}", problem._asdict())


def mark_posted(db: Connection, problem: Cleared, note: int, destinations: Collection[str]) -> None:
    """Record that an all-clear is in the outbox, behind its problem. A URL added since is skipped."""
    values = problem._asdict() | {"note": note, "notes": json.dumps(problem.notes)}
    db.execute(f"UPDATE problems SET note = :note WHERE {_NAMED}", values)
    db.execute("UPDATE notes SET follows = :notes WHERE id = :note", values)
    rows = db.execute(
        """SELECT done_at, destination FROM notes LEFT JOIN receipts ON note = id
           WHERE id IN (SELECT value FROM json_each(:notes))""",
        values,
    ).fetchall()
    told = {destination for _, destination in rows}.intersection(destinations)
    if told and all(done_at for done_at, _ in rows):
        db.executemany("INSERT INTO receipts VALUES (?, ?)", [(note, d) for d in set(destinations) - told])
