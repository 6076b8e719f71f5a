"""Deletes old rows. Pending work, seen ids, the owner's labels and daily counts are never pruned."""

import json
from sqlite3 import Connection

from heartbeatd.base.units import DAY
from heartbeatd.store import search

_CHUNK = 2000
_MIN_RETENTION = 35 * DAY
"""The minimum retention of rows without item text. The cache plan and the echo check need this much."""

_SEAT_TABLES = (
    *("sources", "items", "wakes", "threads", "snoozes", "mutes", "notes", "messages", "codes"),
    *("calls", "spend", "tallies", "troubles", "marks", "journal", "watches"),
)


def prune(db: Connection, now: float, keep: float) -> int:
    """Delete a small batch of old rows and return how many. The batch is small so that polls go on."""
    cutoffs = {"text": now - keep, "record": now - max(keep, _MIN_RETENTION), "now": now}

    def delete(table: str, time: str, cutoff: str, finished: str = "1") -> int:
        # Ids rise with time, so the search can stop at the first row that is young enough.
        rows = db.execute(
            f"""DELETE FROM {table} WHERE rowid IN (
                    SELECT rowid FROM {table} WHERE {time} <= :{cutoff} AND {finished} AND rowid < coalesce(
                        (SELECT rowid FROM {table} WHERE {time} > :{cutoff} ORDER BY rowid LIMIT 1), 1 << 62)
                    LIMIT {_CHUNK})
                RETURNING rowid""",
            cutoffs,
        ).fetchall()
        if table == "items":
            search.forget(db, (id for (id,) in rows))
        return len(rows)

    owed_to_a_digest = """digest_at IS NOT NULL AND EXISTS (
        SELECT 1 FROM marks WHERE marks.seat = items.seat AND name = 'digest'
            AND json_extract(value, '$') <= digest_at)"""
    awaits_a_reply = "id IN (SELECT item FROM questions)"
    deleted = [
        delete(
            "items", "seen_at", "text", f"state = 'done' AND NOT ({owed_to_a_digest} OR {awaits_a_reply})"
        ),
        delete("journal", "first_at", "text", "last_at <= :text"),
        delete("notes", "created_at", "text", "done_at IS NOT NULL"),
        delete("messages", "created_at", "record"),
        delete("codes", "expires_at", "now"),
        delete("calls", "at", "record"),
        delete("cache_uses", "at", "record"),
    ]
    db.execute("DELETE FROM threads WHERE woke_at <= :record", cutoffs)
    deleted.append(
        db.execute(
            "UPDATE threads SET told = NULL WHERE told NOT NULL AND told_at <= :text", cutoffs
        ).rowcount
    )
    for table in ("snoozes", "mutes", "feedback"):
        db.execute(f"DELETE FROM {table} WHERE until <= :now", cutoffs)
    db.execute("DELETE FROM watches WHERE ending NOT NULL AND until <= :text", cutoffs)
    return sum(deleted)


def erase_seat(db: Connection, seat: str) -> int:
    """Delete a seat's rows and the stored copies of its own config file, and return the row count."""
    own_files = db.execute(
        "DELETE FROM config_files WHERE NOT main AND seats = ?",
        (json.dumps([seat]),),
    )
    db.execute(
        """DELETE FROM marks WHERE seat = '' AND name IN (
               SELECT 'last_push ' || name FROM sources WHERE seat = :seat
               EXCEPT SELECT 'last_push ' || name FROM sources WHERE seat != :seat AND active)""",
        {"seat": seat},
    )
    search.forget(db, [id for (id,) in db.execute("SELECT id FROM items WHERE seat = ?", (seat,))])
    rows = [db.execute(f"DELETE FROM {table} WHERE seat = ?", (seat,)).rowcount for table in _SEAT_TABLES]
    labels = db.execute("DELETE FROM feedback WHERE its_seat = ?", (seat,))
    return own_files.rowcount + labels.rowcount + sum(rows)


def scrub_log(db: Connection) -> None:
    """Truncate the write-ahead log, which still holds deleted rows."""
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def empty_cache(db: Connection) -> None:
    """Free SQLite's page cache, which keeps up to 2 MB of written pages that are rarely read again."""
    db.execute("PRAGMA shrink_memory")
