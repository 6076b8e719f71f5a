"""Read-only views of the queue and the sources, for reports."""

from dataclasses import asdict, dataclass, replace
from itertools import islice
from sqlite3 import Connection, Cursor, Row
from typing import Literal, NamedTuple

from heartbeatd.base.text import counted
from heartbeatd.domain import WAKING
from heartbeatd.store import kv, outbox, search, totals
from heartbeatd.store.queue import PENDING, Step
from heartbeatd.store.wakes import SNOOZES_OF_ITEM

Became = Literal["told", "held", "dismissed", "slept", "muted", "handed_over", "dealt_with", "ignored"]
_UNSENT = """note IN (SELECT id FROM notes INDEXED BY notes_pending
                      WHERE done_at IS NULL AND NOT EXISTS (SELECT 1 FROM receipts WHERE note = notes.id))"""
BECAME = f"iif(ending IS NULL OR {_UNSENT}, 'held', ending)"
"""What became of an item. It is held until it has ended and, if it is to be told, a destination has it."""
_LISTED = f"items.*, {BECAME} AS became"
_HELD = f"""id IN (SELECT id FROM items INDEXED BY items_pending WHERE {PENDING} != 'audit'
                   UNION ALL SELECT id FROM items WHERE {_UNSENT})"""
"""Finds by index the items for which `BECAME` is "held"."""

_FILTERS = {
    "source": "source = :source",
    "seat": "seat = :seat",
    "verdict": f"""(verdict = :verdict OR verdict = 'audit' AND :verdict = 'sleep'
                    OR verdict IN {WAKING} AND :verdict = 'woke')""",
    "became": f"{BECAME} = :became",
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
    became: str | None = None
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
        return _newest(db, _LISTED, wanted, limit).fetchall()
    found: list[Row] = []
    with totals.snapshot(db):  # the daemon may drop a partition meanwhile
        for span in search.spans(db, wanted.before):
            within = replace(wanted, from_id=max(span.first, wanted.from_id or 0), before=span.last + 1)
            if span.indexed:
                matches = search.look_up(db, span, wanted.text)
            else:
                matches = search.scan(db, [id for (id,) in _newest(db, "id", within, -1)], wanted.text)
            if matches:
                found += _newest(db, _LISTED, within, limit - len(found), matches=matches)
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
    became = None if wanted.source or seat or wanted.text else wanted.became
    indexed = ItemFilter(source=wanted.source, seat=seat, became=became, before=wanted.before)
    row = _newest(db, "id", indexed, limit=1, skip=count).fetchone()
    return row[0] if row else None


def item(db: Connection, id: int) -> Row | None:
    row: Row | None = db.execute(
        f"SELECT *, {BECAME} AS became FROM items JOIN bodies ON item = id WHERE id = ?", (id,)
    ).fetchone()
    return row


def steps(db: Connection, id: int) -> list[Step]:
    query = f"SELECT {', '.join(Step._fields)} FROM steps WHERE item = ? ORDER BY rowid"
    return [Step(*row) for row in db.execute(query, (id,))]


def delivery(db: Connection, id: int) -> Step | None:
    """Return how far a finished item's notification is, as a step. Its reason is empty if no URL has it."""
    row = db.execute(
        """SELECT created_at, done_at, (SELECT count(*) FROM receipts WHERE note = notes.id) FROM notes
           WHERE id = (SELECT note FROM items WHERE id = ? AND state = 'done')""",
        (id,),
    ).fetchone()
    if not row:
        return None
    created_at, done_at, receipts = row
    taken = f"taken by {counted(receipts, 'destination')}" if done_at or receipts else ""
    return Step(id, done_at or created_at, "outbox", "delivered" if done_at else "waiting", taken)


def items_of_message(db: Connection, ref: str) -> list[int]:
    """Return the ids of the items that the message with this `hb…` code was about."""
    merged = {id for fingerprint in outbox.fingerprints(db, ref) for id in fingerprint.items}
    own = db.execute("SELECT id FROM items WHERE note = (SELECT id FROM notes WHERE ref = ?)", (ref,))
    return sorted(merged | {id for (id,) in own})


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


def snoozes(db: Connection, now: float, seat: str | None) -> list[Row]:
    """Return the snoozes in force, each with its thread's latest `subject` and the items it has `held`."""
    return db.execute(
        f"""SELECT *,
                (SELECT subject FROM items INDEXED BY items_of_thread
                 WHERE thread != '' AND source = its.source AND seat = its.seat
                    AND thread = its.thread ORDER BY id DESC LIMIT 1) AS subject,
                (SELECT count(*) FROM items WHERE seat = its.seat AND {PENDING} = 'wake' AND EXISTS (
                    SELECT 1 FROM {SNOOZES_OF_ITEM}
                        AND (z.source, z.thread, z.sender) IS (its.source, its.thread, its.sender))) AS held
            FROM snoozes its WHERE until > :now AND coalesce(seat = :seat, 1) ORDER BY until""",
        {"now": now, "seat": seat},
    ).fetchall()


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
    narrowing = ["id != 0"]
    if wanted.became and index == "NOT INDEXED" and not matches:
        narrowing.append(_HELD if wanted.became == "held" else "ending = :became")
        index = index if wanted.became == "held" else "INDEXED BY items_by_ending"
    conditions = " AND ".join([*narrowing, *(_FILTERS[name] for name in values)])
    if matches:
        query, values["text"] = matches
        # The plus makes SQLite walk a seat's few items, and not a common word's many.
        conditions += f" AND {'+' * (index != 'NOT INDEXED')}id IN ({query})"
    return db.execute(
        f"SELECT {columns} FROM items {index} WHERE {conditions} ORDER BY id DESC LIMIT :limit OFFSET :skip",
        values | {"limit": limit, "skip": skip},
    )
