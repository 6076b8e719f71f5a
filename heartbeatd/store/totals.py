"""Sums over the daily counts, the calls and triage's answers, for the reports on cost."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from sqlite3 import Connection, Cursor, Row
from typing import Literal, NamedTuple

from heartbeatd.domain import WAKING
from heartbeatd.store.counters import ALL_DAYS, LONGEST_DELAY
from heartbeatd.store.feedback import WANTED

VERDICTS = ("ignore", *WAKING, "sleep")
"""An item has one of these. `audit` is a subset of `sleep`."""
ROLES = ("triage", "agent", "audit", "ping")

_RECENT_CALLS = 5000
_ITEMS = f"total({' + '.join(VERDICTS)})"
_COST = f"total({' + '.join(f'{role}_usd' for role in ROLES)})"
_DAYS = """WITH RECURSIVE days(day) AS (
    SELECT min(day) FROM tallies WHERE day >= :since
    UNION ALL
    SELECT (SELECT min(day) FROM tallies WHERE day > days.day) FROM days WHERE day < :until)
    SELECT day FROM days WHERE day <= :until"""
"""The days on record. Naming each lets SQLite seek to a seat, where a range would have it scan."""
_OF_SEATS = "seat IN (SELECT value FROM json_each(:seats))"

Key = Literal["day", "seat", "source"]


class Scope(NamedTuple):
    """The range of a query. Both days are included, and None means all."""

    since: str
    until: str
    seats: Collection[str] | None = None
    sources: Collection[str] | None = None


class Load(NamedTuple):
    """One day's volume for a seat or one of its sources."""

    day: str
    seat: str
    source: str
    items: float
    item_tokens: float
    slept: float
    audited: float
    misses: float
    cost_usd: float


class Reviewed(NamedTuple):
    """One source's sleeps and their reviews. The headline and bulk counts are parts of those before them."""

    sleep: float
    audited: float
    misses: float
    headline_audited: float
    headline_misses: float
    bulk_audited: float
    bulk_misses: float


class CallGroup(NamedTuple):
    role: str
    model: str
    calls: int
    items: int
    output_tokens: float
    cached: int
    """The calls that read from the prompt cache."""


class Answers(NamedTuple):
    """A group of items that triage would have let sleep, and that share all of these fields."""

    confidence: float
    failed_open: bool
    sample_rate: float | None
    outcome: str | None
    wanted: bool
    """The owner marked them useful or missed."""
    items: int
    caught_late: int
    """The items that a review needed."""
    delay: float
    """The sum of their waits for that review, in seconds."""


@contextmanager
def snapshot(db: Connection) -> Iterator[None]:
    """Open a read snapshot, so that sums agree with each other while the daemon writes."""
    db.execute("SAVEPOINT moment")
    try:
        yield
    finally:
        db.execute("RELEASE moment")


def sums(db: Connection, scope: Scope, names: Sequence[str]) -> dict[str, float]:
    return dict(zip(names, _select(db, scope, _totals(names)).fetchone(), strict=True))


def sums_by(db: Connection, key: Key, scope: Scope, names: Sequence[str]) -> dict[str, dict[str, float]]:
    rows = _select(db, scope, f"{key}, {_totals(names)}", "GROUP BY 1 ORDER BY 1")
    return {name: dict(zip(names, amounts, strict=True)) for name, *amounts in rows}


def since_the_start(db: Connection, names: Sequence[str], *, by_source: bool) -> list[Row]:
    """Return all-time totals. The seat and source are empty unless `by_source` is set."""
    columns = ", ".join(f"{_totals([name])} AS {name}" for name in names)
    keys = "seat, source" if by_source else "'' AS seat, '' AS source"
    return _select(db, Scope(ALL_DAYS, ALL_DAYS), f"{keys}, {columns}", "GROUP BY 1, 2").fetchall()


def loads(db: Connection, scope: Scope, *, by_source: bool) -> list[Load]:
    columns = (
        f"day, seat, source, {_ITEMS}, {_totals(('item_tokens', 'sleep', 'audited', 'misses'))}, {_COST}"
    )
    return list(map(Load._make, _select(db, scope, columns, f"GROUP BY 1, 2{', 3' * by_source}")))


def reviewed(db: Connection, scope: Scope) -> list[Reviewed]:
    return list(map(Reviewed._make, _select(db, scope, _totals(Reviewed._fields), "GROUP BY seat, source")))


def ranked(db: Connection, key: Literal["seat", "source"], scope: Scope) -> list[str]:
    """Rank seats by cost or sources by item count, highest first."""
    items, cost = f"round({_ITEMS}) DESC", f"round({_COST}, 6) DESC"
    order = f"{cost}, {items}" if key == "seat" else f"{items}, {cost}"
    return [name for (name,) in _select(db, scope, key, f"GROUP BY 1 ORDER BY {order}, 1")]


def seat_days(db: Connection, scope: Scope) -> list[tuple[str, str]]:
    """Return each day in order, paired with each seat that was watched on it."""
    return [(day, seat) for day, seat in _select(db, scope, "DISTINCT day, seat", "ORDER BY day")]


def seats_of(db: Connection, source: str) -> list[str]:
    """Return every seat that a source has belonged to."""
    return [seat for (seat,) in _select(db, Scope(ALL_DAYS, ALL_DAYS, sources=[source]), "seat")]


def source_names(db: Connection) -> set[str]:
    """Return source names, including those removed from the config."""
    return {name for (name,) in db.execute("SELECT name FROM sources")}


def recent_calls(db: Connection, seats: Collection[str]) -> list[CallGroup]:
    """Summarise the latest calls that reported their usage."""
    rows = db.execute(
        f"""SELECT role, model, count(*), sum(items), total(output), count(nullif(cache_read, 0)) FROM (
                SELECT * FROM calls WHERE {_OF_SEATS} AND output IS NOT NULL
                ORDER BY id DESC LIMIT {_RECENT_CALLS})
            GROUP BY 1, 2""",
        {"seats": json.dumps(list(seats))},
    )
    return [CallGroup(*row) for row in rows]


def oldest_judged(db: Connection, seats: Collection[str]) -> float | None:
    found: float | None = db.execute(
        "SELECT min((SELECT min(judged_at) FROM items WHERE seat = seats.value)) FROM json_each(?) seats",
        (json.dumps(list(seats)),),
    ).fetchone()[0]
    return found


def sleep_answers(db: Connection, seats: Collection[str], since: float) -> list[Answers]:
    # Order by id, so that the rows of many seats are read in storage order.
    rows = db.execute(
        f"""SELECT confidence, verdict = 'fail_open', sample_rate, iif(delay IS NULL, outcome, 'needed'),
                   id IN (SELECT item FROM feedback WHERE label IN {WANTED}),
                   count(*), count(delay), total(delay)
            FROM (
                SELECT *, iif(sample_rate AND (outcome = 'needed' OR screen = 'passed'), (
                    SELECT max(steps.at - seen_at, 0) FROM steps
                    WHERE item = id AND gate = 'audit' AND decision = 'needed'), NULL) AS delay
                FROM items
                WHERE id IN (SELECT id FROM items WHERE {_OF_SEATS} AND judged_at >= :since)
                    AND said_wake = 0)
            GROUP BY 1, 2, 3, 4, 5""",
        {"seats": json.dumps(list(seats)), "since": since},
    )
    return [Answers(*row) for row in rows]


def _totals(names: Sequence[str]) -> str:
    return ", ".join(f"ifnull(max({n}), 0)" if n == LONGEST_DELAY else f"total({n})" for n in names)


def _select(db: Connection, scope: Scope, columns: str, rest: str = "") -> Cursor:
    where = "day BETWEEN :since AND :until" if scope.seats is None else f"day IN ({_DAYS}) AND {_OF_SEATS}"
    if scope.sources is not None:
        where += " AND source IN (SELECT value FROM json_each(:sources))"
    lists = {"seats": json.dumps(list(scope.seats or ())), "sources": json.dumps(list(scope.sources or ()))}
    return db.execute(f"SELECT {columns} FROM tallies WHERE {where} {rest}", scope._asdict() | lists)
