"""Finds the items that a digest lists: sleeps that no reviewer read, and rule hits that were dismissed."""

from sqlite3 import Connection, Row

_LISTED = "seat = ? AND digest_at >= ? AND digest_at < ? AND note IS NULL AND outcome IS NOT 'handed_over'"
_DISMISSED = "verdict = 'rule'"


def totals(db: Connection, seat: str, since: float, until: float) -> list[Row]:
    """Return each route, with how many of its items slept and how many were dismissed."""
    return db.execute(
        f"SELECT route, sum(NOT {_DISMISSED}), sum({_DISMISSED}) FROM items WHERE {_LISTED} GROUP BY route",
        (seat, since, until),
    ).fetchall()


def first_few(
    db: Connection, seat: str, route: str, since: float, until: float, limit: int, *, dismissed: bool
) -> list[Row]:
    """Return each item's id, sender, subject, link and why. What a person wrote comes first."""
    return db.execute(
        f"""SELECT id, coalesce(nullif(sender_name, ''), nullif(sender, ''), source), subject, url, why
            FROM items WHERE {_LISTED} AND route = ? AND ({_DISMISSED}) = ?
            ORDER BY json_extract(traits, '$.bulk'), id LIMIT ?""",
        (seat, since, until, route, dismissed, limit),
    ).fetchall()
