"""Stores pending notifications, and the messages that carried them."""

import json
import secrets
from collections.abc import Collection, Sequence
from sqlite3 import Connection

from heartbeatd.domain import Fingerprint, Line, Notification, Sent
from heartbeatd.store import kv


def post(db: Connection, note: Notification) -> int:
    about = (note.seat, note.route, f"hb{secrets.token_hex(5)}", note.kind, note.urgent, note.priority)
    id = db.execute(
        """INSERT INTO notes (seat, route, ref, kind, urgent, priority, low, created_at, content)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        (*about, note.low, note.created_at, json.dumps([note.title, note.preface, note.lines])),
    ).lastrowid
    assert id
    return id


def remove_line(db: Connection, note: int, item: int, now: float) -> None:
    """Take an item out of a notification that has not been sent. One that is left empty is closed."""
    title, preface, lines = json.loads(
        db.execute("SELECT content FROM notes WHERE id = ?", (note,)).fetchone()[0]
    )
    kept = [line for line in lines if Line(*line).item != item]
    db.execute(
        "UPDATE notes SET content = ?, done_at = ? WHERE id = ?",
        (json.dumps([title, preface, kept]), None if kept else now, note),
    )
    # A message that is partly sent is now shorter, so going on with its next post could skip an item.
    db.execute(
        """DELETE FROM marks
           WHERE seat = (SELECT seat FROM notes WHERE id = :note) AND name GLOB 'unfinished *'
               AND :note IN (SELECT ids.value FROM json_each(marks.value, '$[0]') AS ids)""",
        {"note": note},
    )


def count_unsent(db: Connection, seat: str, title_start: str) -> int:
    query = """SELECT count(*) FROM notes
               WHERE seat = ? AND done_at IS NULL AND instr(json_extract(content, '$[0]'), ?) = 1"""
    return int(db.execute(query, (seat, title_start)).fetchone()[0])


def routes_with_notes(db: Connection) -> list[tuple[str, str]]:
    rows = db.execute("SELECT DISTINCT seat, route FROM notes WHERE done_at IS NULL")
    return [(seat, route) for seat, route in rows]


def unsent(db: Connection, seat: str, route: str, others: Collection[str], limit: int) -> list[Notification]:
    """Return unsent notifications, those with the highest priority first.

    A notification that went to a URL is not sent again after that URL is edited. An all-clear is left out
    until its problem has been sent, and then comes last, so that its title never hides other news.
    """
    is_unsent = """{0}.done_at IS NULL AND NOT EXISTS (SELECT 1 FROM receipts
        WHERE note = {0}.id AND destination NOT IN (SELECT value FROM json_each(:others)))"""
    rows = db.execute(
        f"""SELECT id, ref, kind, urgent, priority, low, released, created_at, content FROM notes
            WHERE seat = :seat AND route = :route AND {is_unsent.format("notes")}
                AND (follows IS NULL OR NOT EXISTS (
                    SELECT 1 FROM json_each(notes.follows) CROSS JOIN notes problem ON problem.id = value
                    WHERE problem.route = :route AND {is_unsent.format("problem")}))
            ORDER BY priority DESC, follows NOT NULL, urgent DESC, id LIMIT :limit""",
        {"seat": seat, "route": route, "others": json.dumps(list(others)), "limit": limit},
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


def sent_since(db: Connection, seat: str, destination: str, since: float) -> list[Sent]:
    """Return the posts that went to a destination, oldest first."""
    rows = db.execute(
        """SELECT sent_at, fallback, allowance, refilled_at FROM messages
           WHERE seat = ? AND destination = ? AND sent_at > ? ORDER BY sent_at, refilled_at""",
        (seat, destination, since),
    )
    return list(map(Sent._make, rows))


def draft(
    db: Connection, ref: str, seat: str, destination: str, fingerprint: Fingerprint, now: float
) -> None:
    """Record a post before it is sent. A message's ref is the ref of its first notification."""
    db.execute(
        """INSERT INTO messages (ref, destination, seat, fallback, created_at, fingerprint)
           VALUES (?, ?, ?, 0, ?, ?) ON CONFLICT DO UPDATE SET fingerprint = excluded.fingerprint""",
        (ref, destination, seat, now, json.dumps(fingerprint)),
    )


def count_post(db: Connection, ref: str, destination: str, sent: Sent) -> None:
    db.execute(
        """UPDATE messages SET sent_at = ?, fallback = ?, allowance = ?, refilled_at = ?
           WHERE ref = ? AND destination = ?""",
        (*sent, ref, destination),
    )


def save_progress(
    db: Connection, notes: Sequence[Notification], destination: str, sent: int, posts: int
) -> None:
    """Record how many of a message's posts have gone, so that no retry or restart repeats them."""
    progress = [[note.id for note in notes], sent, posts] if sent < posts else None
    kv.put(db, notes[0].seat, f"unfinished {destination} {notes[0].route}", progress)


def unfinished(db: Connection, seat: str, route: str, destination: str) -> tuple[list[int], int, int]:
    """Return what `save_progress` recorded: the notifications' ids, the posts sent, and the posts in all."""
    ids, sent, posts = kv.get(db, seat, f"unfinished {destination} {route}") or ([], 0, 0)
    return ids, sent, posts


def add_receipts(db: Connection, notes: Sequence[Notification], destination: str) -> None:
    db.executemany("INSERT OR IGNORE INTO receipts VALUES (?, ?)", [(n.id, destination) for n in notes])
    db.executemany(
        "UPDATE notes SET held_until = NULL, held_for = NULL WHERE id = ?", [(n.id,) for n in notes]
    )


def close_delivered(db: Connection, seat: str, route: str, destinations: Collection[str], now: float) -> None:
    db.execute(
        """UPDATE notes SET done_at = ? WHERE seat = ? AND route = ? AND done_at IS NULL AND (
               SELECT count(*) >= ? OR max(destination NOT IN (SELECT value FROM json_each(?)))
               FROM receipts WHERE note = id)""",
        (now, seat, route, len(destinations), json.dumps(list(destinations))),
    )


def fingerprints(db: Connection, ref: str) -> list[Fingerprint]:
    rows = db.execute("SELECT fingerprint FROM messages WHERE ref BETWEEN ? AND ?", (ref, f"{ref}/9"))
    return [Fingerprint(*json.loads(row[0])) for row in rows]
