"""Stores the codes behind a notification's buttons and links, and the topics that presses come back on."""

import json
import re
import secrets
from collections.abc import Sequence
from sqlite3 import Connection
from typing import NamedTuple

from heartbeatd.base.units import DAY
from heartbeatd.domain import Notification

LINK = "link"
"""The action of a code that opens an item's page. Unlike a button's, it can be used until it expires."""
LIFETIME = 7 * DAY
_BYTES = 12


class Press(NamedTuple):
    seat: str
    route: str
    action: str
    items: list[int]


class ReplyTopic(NamedTuple):
    name: str
    last_id: str
    refused: bool
    """Whether the server refuses the subscription, so that buttons would do nothing."""


def issue(db: Connection, note: Notification, action: str, items: Sequence[int], now: float) -> str:
    """Return the code for an action on a notification's items. A retry of the message gets the same one."""
    about = (note.seat, note.route, note.id, action, json.dumps(list(items)))
    (code,) = db.execute(
        """INSERT INTO codes (code, seat, route, note, action, items, expires_at) VALUES (?, ?, ?, ?, ?, ?, ?)
           ON CONFLICT (note, action, items) DO UPDATE SET expires_at = excluded.expires_at RETURNING code""",
        (secrets.token_hex(_BYTES), *about, now + LIFETIME),
    ).fetchone()
    return str(code)


def use(db: Connection, code: str, now: float) -> Press | None:
    """Use up a button's code. Return None if it is unknown, used or expired."""
    if not re.fullmatch("[0-9a-f]+", code):
        return None
    row = db.execute(
        """UPDATE codes SET used = 1 WHERE code = ? AND action != ? AND NOT used AND expires_at > ?
           RETURNING seat, route, action, items""",
        (code, LINK, now),
    ).fetchone()
    return Press(row["seat"], row["route"], row["action"], json.loads(row["items"])) if row else None


def opens(db: Connection, code: str, item: int, now: float) -> bool:
    query = "SELECT 1 FROM codes WHERE code = ? AND action = ? AND items = ? AND expires_at > ?"
    return bool(db.execute(query, (code, LINK, json.dumps([item]), now)).fetchone())


def end_links(db: Connection) -> None:
    db.execute("DELETE FROM codes WHERE action = ?", (LINK,))


def reply_topics(db: Connection) -> dict[str, ReplyTopic]:
    """Return the topic of each server that has been sent buttons, by the server's key."""
    rows = db.execute("SELECT server, name, last_id, refused FROM reply_topics")
    return {server: ReplyTopic(name, last_id, bool(refused)) for server, name, last_id, refused in rows}


def add_reply_topic(db: Connection, server: str, name: str) -> ReplyTopic:
    """Give a server this reply topic unless it has one, and return the one that it has."""
    db.execute("INSERT OR IGNORE INTO reply_topics (server, name) VALUES (?, ?)", (server, name))
    return reply_topics(db)[server]


def save_position(db: Connection, server: str, last_id: str) -> None:
    db.execute("UPDATE reply_topics SET last_id = ? WHERE server = ?", (last_id, server))


def set_refused(db: Connection, server: str, refused: bool) -> None:
    db.execute("UPDATE reply_topics SET refused = ? WHERE server = ?", (refused, server))
