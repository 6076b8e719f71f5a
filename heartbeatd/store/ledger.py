"""Records every model call and each day's spend."""

import json
from dataclasses import dataclass
from sqlite3 import Connection
from typing import NamedTuple


class Spend(NamedTuple):
    usd: float
    calls: int
    """The number of calls whose price was unknown beforehand."""
    all_seats_usd: float
    triage_calls: int = 0
    """The same for triage, which `calls` leaves out. Calls to a local server do not count."""


@dataclass(frozen=True, slots=True)
class Hold:
    """The amount that a call reserves from its day's budget."""

    day: str
    seat: str
    usd: float
    calls: int
    triage_calls: int = 0


class Cap(NamedTuple):
    """The budget's refusal of a role's calls, which stands until one is let through."""

    role: str
    day: str
    since: float
    why: str
    budget: str
    """The caps that were in force."""


class CacheUse(NamedTuple):
    at: float
    ping: bool
    ttl: str | None
    """The cache lifetime that the call requested, if any."""
    hit: bool | None
    """Whether the prefix was a cache hit, if the plan expected one."""


def spend(db: Connection, day: str, seat: str, *, all_seats: bool) -> Spend:
    own = db.execute(
        "SELECT usd, calls, triage_calls FROM spend WHERE day = ? AND seat = ?", (day, seat)
    ).fetchone()
    total = db.execute("SELECT total(usd) FROM spend WHERE day = ?", (day,)).fetchone()[0] if all_seats else 0
    return Spend(own[0], own[1], total, own[2]) if own else Spend(0, 0, total)


def caps(db: Connection) -> list[tuple[str, Cap]]:
    """Return each refusal with its seat."""
    rows = db.execute("SELECT seat, value FROM marks WHERE name GLOB 'over_budget *'")
    return [(seat, Cap(*json.loads(value))) for seat, value in rows]


def record_cap(db: Connection, seat: str, cap: Cap) -> None:
    """Record a refusal, unless one of the same day stands."""
    db.execute(
        """INSERT INTO marks VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value
           WHERE json_extract(value, '$[1]') != ?""",
        (seat, f"over_budget {cap.role}", json.dumps(cap), cap.day),
    )


def lift_cap(db: Connection, seat: str, role: str) -> None:
    db.execute("DELETE FROM marks WHERE seat = ? AND name = ?", (seat, f"over_budget {role}"))


def open_call(db: Connection, hold: Hold, now: float, role: str, model: str, items: int) -> int:
    _add_spend(db, hold)
    id = db.execute(
        "INSERT INTO calls (seat, at, role, model, items, held_usd) VALUES (?, ?, ?, ?, ?, ?)",
        (hold.seat, now, role, model, items, hold.usd),
    ).lastrowid
    assert id
    return id


def close_call(
    db: Connection,
    id: int,
    reserved: Hold,
    settled: Hold,
    *,
    outcome: str,
    model: str,
    cost_usd: float | None,
    tokens: dict[str, int],
) -> None:
    calls, triage_calls = settled.calls - reserved.calls, settled.triage_calls - reserved.triage_calls
    _add_spend(db, Hold(reserved.day, reserved.seat, settled.usd - reserved.usd, calls, triage_calls))
    kinds = ("input", "output", "cache_read", "cache_write_5m", "cache_write_1h")
    db.execute(
        f"""UPDATE calls SET held_usd = ?, outcome = ?, model = ?, cost_usd = ?,
            {", ".join(f"{kind} = ?" for kind in kinds)} WHERE id = ?""",
        (settled.usd, outcome, model, cost_usd, *map(tokens.get, kinds), id),
    )


def cache_history(db: Connection, prefix: str, since: float, limit: int) -> list[CacheUse]:
    rows = db.execute(
        "SELECT at, ping, ttl, hit FROM cache_uses WHERE prefix = ? AND at > ? ORDER BY at DESC LIMIT ?",
        (prefix, since, limit),
    )
    uses = [CacheUse(at, bool(ping), ttl, None if hit is None else bool(hit)) for at, ping, ttl, hit in rows]
    return uses[::-1]


def add_cache_uses(db: Connection, uses: dict[str, CacheUse]) -> None:
    db.executemany(
        "INSERT INTO cache_uses VALUES (?, ?, ?, ?, ?)", [(key, *use) for key, use in uses.items()]
    )


def _add_spend(db: Connection, more: Hold) -> None:
    db.execute(
        """INSERT INTO spend (day, seat, usd, calls, triage_calls) VALUES (?, ?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET usd = usd + excluded.usd, calls = calls + excluded.calls,
               triage_calls = triage_calls + excluded.triage_calls""",
        (more.day, more.seat, more.usd, more.calls, more.triage_calls),
    )
