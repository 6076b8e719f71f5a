"""Read-only views of the queue and the sources, for reports."""

from dataclasses import asdict, dataclass
from sqlite3 import Connection, Cursor, Row
from typing import NamedTuple

from heartbeatd.domain import WAKING
from heartbeatd.store import kv
from heartbeatd.store.queue import PENDING, Step

_FILTERS = {
    "source": "source = :source",
    "seat": "seat = :seat",
    "verdict": f"""(verdict = :verdict OR verdict = 'audit' AND :verdict = 'sleep'
                    OR verdict IN {WAKING} AND :verdict = 'woke')""",
    "since": "seen_at >= :since",
    "until": "seen_at < :until",
    "before": "id < :before",
    "from_id": "id >= :from_id",
    "text": "has_text(subject, sender, sender_name, text)",
}


@dataclass(frozen=True, kw_only=True)
class ItemFilter:
    source: str | None = None
    seat: str | None = None
    verdict: str | None = None
    since: float | None = None
    until: float | None = None
    before: int | None = None
    from_id: int | None = None
    text: str | None = None


class Queue(NamedTuple):
    depth: int
    oldest: float | None


def items(db: Connection, wanted: ItemFilter, limit: int) -> list[Row]:
    """Return the matching items, newest first."""
    return _newest(db, "items.*", wanted, limit).fetchall()


def id_after_skipping(db: Connection, wanted: ItemFilter, count: int) -> int | None:
    """Return the id that a search reaches after scanning `count` items, or None if no more remain."""
    seat = None if wanted.source else wanted.seat  # only one index can be used
    indexed = ItemFilter(source=wanted.source, seat=seat, before=wanted.before)
    row = _newest(db, "id", indexed, limit=1, skip=count).fetchone()
    return row[0] if row else None


def item(db: Connection, id: int) -> Row | None:
    row: Row | None = db.execute(
        "SELECT * FROM items JOIN bodies ON item = id WHERE id = ?", (id,)
    ).fetchone()
    return row


def steps(db: Connection, id: int) -> list[Step]:
    return [Step(*row) for row in db.execute("SELECT * FROM steps WHERE item = ? ORDER BY rowid", (id,))]


def note_progress(db: Connection, note: int) -> Row | None:
    row: Row | None = db.execute(
        "SELECT created_at, done_at, (SELECT count(*) FROM receipts WHERE note = id) FROM notes WHERE id = ?",
        (note,),
    ).fetchone()
    return row


def seat_names(db: Connection) -> list[str]:
    """Return the seat names in the config that the daemon last accepted."""
    return kv.get(db, kv.DAEMON, "seats") or []


def active_sources(db: Connection, seat: str | None = None) -> list[Row]:
    query = "SELECT * FROM sources WHERE active AND coalesce(seat = ?, 1) ORDER BY seat, name"
    return db.execute(query, (seat,)).fetchall()


def source_id(db: Connection, name: str) -> int:
    return int(
        db.execute("SELECT max(id) FROM sources WHERE name = ? AND active", (name,)).fetchone()[0] or 0
    )


def queues(db: Connection, seat: str | None = None) -> dict[str, Queue]:
    waiting = {"triage": "'triage'", "agent": "'wake', 'called'", "audit": "'audit'"}
    queries = {
        stage: f"""SELECT depth, (SELECT seen_at FROM items WHERE id = oldest) FROM (
                       SELECT count(*) AS depth, min(id) AS oldest FROM items INDEXED BY items_pending
                       WHERE {PENDING} IN ({states}) AND coalesce(seat = ?, 1))"""
        for stage, states in waiting.items()
    }
    queries["outbox"] = """SELECT count(*), min(created_at) FROM notes INDEXED BY notes_pending
                           WHERE done_at IS NULL AND coalesce(seat = ?, 1)"""
    return {stage: Queue(*db.execute(query, (seat,)).fetchone()) for stage, query in queries.items()}


def snoozes(db: Connection, now: float) -> list[Row]:
    return db.execute("SELECT * FROM snoozes WHERE until > ? ORDER BY until", (now,)).fetchall()


def _newest(db: Connection, columns: str, wanted: ItemFilter, limit: int, skip: int = 0) -> Cursor:
    values = {name: value for name, value in asdict(wanted).items() if value is not None}
    # These indexes are in id order, so no sort is needed. They are partial indexes on `id != 0`.
    index = next((f"INDEXED BY items_of_{key}" for key in ("source", "seat") if key in values), "NOT INDEXED")
    tables = f"items {index}"
    if wanted.text is not None:
        _define_has_text(db, wanted.text.casefold())
        tables += " CROSS JOIN bodies ON item = id"
    conditions = " AND ".join(["id != 0", *(_FILTERS[name] for name in values)])
    return db.execute(
        f"SELECT {columns} FROM {tables} WHERE {conditions} ORDER BY id DESC LIMIT :limit OFFSET :skip",
        values | {"limit": limit, "skip": skip},
    )


def _define_has_text(db: Connection, part: str) -> None:
    """Register a text search. LIKE folds only ASCII, and a full-text index would keep deleted words."""

    def has_text(subject: str, sender: str, sender_name: str, text: str) -> bool:
        return part in f"{subject} {sender} {sender_name}".casefold() or part in text.casefold()

    db.create_function("has_text", 4, has_text)
