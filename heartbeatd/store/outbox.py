"""Stores pending notifications, and the messages that carried them."""

import json
import secrets
from collections.abc import Collection, Sequence
from sqlite3 import Connection

from heartbeatd.domain import Fingerprint, Line, Notification


def post(db: Connection, note: Notification) -> int:
    content = json.dumps([note.title, note.preface, note.lines])
    values = (note.seat, note.route, f"hb{secrets.token_hex(5)}", note.kind, note.urgent, note.created_at)
    id = db.execute(
        "INSERT INTO notes VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL, ?)", (*values, content)
    ).lastrowid
    assert id
    return id


def routes_with_notes(db: Connection) -> list[tuple[str, str]]:
    rows = db.execute("SELECT DISTINCT seat, route FROM notes WHERE done_at IS NULL")
    return [(seat, route) for seat, route in rows]


def unsent(
    db: Connection, seat: str, route: str, others: Collection[str], limit: int, *, urgent_only: bool
) -> list[Notification]:
    """Return unsent notifications: urgent ones first, and fallbacks last because they may be held.

    A notification that went to a URL is not sent again after that URL is edited.
    """
    rows = db.execute(
        """SELECT id, ref, kind, urgent, created_at, content FROM notes
           WHERE seat = ? AND route = ? AND done_at IS NULL AND urgent >= ? AND NOT EXISTS (
               SELECT 1 FROM receipts WHERE note = id AND destination NOT IN (SELECT value FROM json_each(?)))
           ORDER BY kind = 'fallback', urgent DESC, id LIMIT ?""",
        (seat, route, urgent_only, json.dumps(list(others)), limit),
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


def sent_since(db: Connection, seat: str, destination: str, since: float) -> list[tuple[float, bool]]:
    """Return the time of each sent message and whether it was a fallback, oldest first."""
    rows = db.execute(
        """SELECT sent_at, fallback FROM messages
           WHERE seat = ? AND destination = ? AND sent_at > ? ORDER BY sent_at""",
        (seat, destination, since),
    )
    return [(sent_at, bool(fallback)) for sent_at, fallback in rows]


def draft(
    db: Connection, notes: Sequence[Notification], destination: str, fingerprint: Fingerprint, now: float
) -> None:
    """Record a message. Its ref is the ref of its first notification."""
    fallback = any(note.kind == "fallback" for note in notes)
    db.execute(
        "REPLACE INTO messages VALUES (?, ?, ?, ?, ?, NULL, ?)",
        (notes[0].ref, destination, notes[0].seat, fallback, now, json.dumps(fingerprint)),
    )


def sent(db: Connection, notes: Sequence[Notification], destination: str, now: float) -> None:
    db.execute(
        "UPDATE messages SET sent_at = ? WHERE ref = ? AND destination = ?", (now, notes[0].ref, destination)
    )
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
