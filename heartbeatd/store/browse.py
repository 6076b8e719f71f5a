"""Read-only views of the queue and the sources, for reports."""

from dataclasses import asdict, dataclass, replace
from itertools import islice
from sqlite3 import Connection, Cursor, Row
from typing import NamedTuple

from heartbeatd.domain import WAKING
from heartbeatd.store import kv, search, totals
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
    if not wanted.text:
        return _newest(db, "items.*", wanted, limit).fetchall()
    found: list[Row] = []
    with totals.snapshot(db):  # the daemon may drop a partition meanwhile
        for span in search.spans(db, wanted.before):
            within = replace(wanted, from_id=max(span.first, wanted.from_id or 0), before=span.last + 1)
            if span.indexed:
                matches = search.look_up(db, span, wanted.text)
            else:
                matches = search.scan(db, [id for (id,) in _newest(db, "id", within, -1)], wanted.text)
            if matches:
                found += _newest(db, "items.*", within, limit - len(found), matches=matches)
            if len(found) == limit or span.first <= (wanted.from_id or 0):
                break
    return found


def id_after_skipping(db: Connection, wanted: ItemFilter, count: int) -> int | None:
    """Return the id that a search reaches in its next step, or None if no more remain.

    A step is `count` items, or one span of the full-text index.
    """
    if wanted.text:
        spans = list(islice(search.spans(db, wanted.before), 2))
        return spans[0].first if spans[1:] else None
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


def _newest(
    db: Connection,
    columns: str,
    wanted: ItemFilter,
    limit: int,
    skip: int = 0,
    matches: tuple[str, str] | None = None,
) -> Cursor:
    values = {name: value for name, value in asdict(wanted).items() if value is not None and name != "text"}
    # These indexes are in id order, so no sort is needed. They are partial indexes on `id != 0`.
    index = next((f"INDEXED BY items_of_{key}" for key in ("source", "seat") if key in values), "NOT INDEXED")
    conditions = " AND ".join(["id != 0", *(_FILTERS[name] for name in values)])
    if matches:
        query, values["text"] = matches
        # The plus makes SQLite walk a seat's few items, and not a common word's many.
        conditions += f" AND {'+' * (index != 'NOT INDEXED')}id IN ({query})"
    return db.execute(
        f"SELECT {columns} FROM items {index} WHERE {conditions} ORDER BY id DESC LIMIT :limit OFFSET :skip",
        values | {"limit": limit, "skip": skip},
    )
