"""Stores pending notifications, and the messages that carried them."""

import json
import secrets
from collections.abc import Collection, Mapping, Sequence
from sqlite3 import Connection

from heartbeatd.domain import Fingerprint, Line, Notification, Sent


def post(db: Connection, note: Notification) -> int:
    about = (note.seat, note.route, f"hb{secrets.token_hex(5)}", note.kind, note.urgent, note.priority)
    id = db.execute(
        """INSERT INTO notes (seat, route, ref, kind, urgent, priority, created_at, content)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
        (*about, note.created_at, json.dumps([note.title, note.preface, note.lines])),
    ).lastrowid
    assert id
    return id


def routes_with_notes(db: Connection) -> list[tuple[str, str]]:
    rows = db.execute("SELECT DISTINCT seat, route FROM notes WHERE done_at IS NULL")
    return [(seat, route) for seat, route in rows]


def unsent(db: Connection, seat: str, route: str, others: Collection[str], limit: int) -> list[Notification]:
    """Return unsent notifications, those with the highest priority first.

    A notification that went to a URL is not sent again after that URL is edited.
    """
    rows = db.execute(
        """SELECT id, ref, kind, urgent, priority, created_at, content FROM notes
           WHERE seat = ? AND route = ? AND done_at IS NULL AND NOT EXISTS (
               SELECT 1 FROM receipts WHERE note = id AND destination NOT IN (SELECT value FROM json_each(?)))
           ORDER BY priority DESC, id LIMIT ?""",
        (seat, route, json.dumps(list(others)), limit),
    )
    notes = []
    for row in rows:
        fields = dict(row)
        title, preface, lines = json.loads(fields.pop("content"))
        lines = [Line(*line) for line in lines]
        notes.append(
            Notification(seat=seat, route=route, title=title, preface=preface, lines=lines, **fields)
        )
    return notes


def hold(db: Connection, holds: Mapping[int, tuple[float, str]]) -> None:
    """Record until when, and why, each of these notifications waits."""
    db.executemany(
        "UPDATE notes SET held_until = ?, held_for = ? WHERE id = ?",
        [(*why, id) for id, why in holds.items()],
    )


def sent_since(db: Connection, seat: str, destination: str, since: float) -> list[Sent]:
    """Return the messages that went to a destination, oldest first."""
    rows = db.execute(
        """SELECT sent_at, fallback, allowance, refilled_at FROM messages
           WHERE seat = ? AND destination = ? AND sent_at > ? ORDER BY sent_at, refilled_at""",
        (seat, destination, since),
    )
    return list(map(Sent._make, rows))


def draft(
    db: Connection, notes: Sequence[Notification], destination: str, fingerprint: Fingerprint, now: float
) -> None:
    """Record a message before it is sent. Its ref is the ref of its first notification."""
    fallback = any(note.kind == "fallback" and not note.priority for note in notes)
    db.execute(
        """INSERT INTO messages (ref, destination, seat, fallback, created_at, fingerprint)
           VALUES (?, ?, ?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET fallback = excluded.fallback, fingerprint = excluded.fingerprint""",
        (notes[0].ref, destination, notes[0].seat, fallback, now, json.dumps(fingerprint)),
    )


def count_post(db: Connection, ref: str, destination: str, sent: Sent) -> None:
    db.execute(
        "UPDATE messages SET sent_at = ?, allowance = ?, refilled_at = ? WHERE ref = ? AND destination = ?",
        (sent.at, sent.allowance, sent.refilled_at, ref, destination),
    )


def add_receipts(db: Connection, notes: Sequence[Notification], destination: str) -> None:
    db.executemany("INSERT OR IGNORE INTO receipts VALUES (?, ?)", [(n.id, destination) for n in notes])


def close_delivered(db: Connection, seat: str, route: str, destinations: Collection[str], now: float) -> None:
    db.execute(
        """UPDATE notes SET done_at = ? WHERE seat = ? AND route = ? AND done_at IS NULL AND (
               SELECT count(*) >= ? OR max(destination NOT IN (SELECT value FROM json_each(?)))
               FROM receipts WHERE note = id)""",
        (now, seat, route, len(destinations), json.dumps(list(destinations))),
    )


def fingerprints(db: Connection, ref: str) -> list[Fingerprint]:
    rows = db.execute("SELECT fingerprint FROM messages WHERE ref = ?", (ref,))
    return [Fingerprint(*json.loads(row[0])) for row in rows]
