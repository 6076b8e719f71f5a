"""Finds the items that a digest lists: dismissed rule hits, unconfirmed handovers and unreviewed sleeps."""

from sqlite3 import Connection, Row

_LISTED = "seat = ? AND digest_at >= ? AND digest_at < ? AND note IS NULL"
_SECTION = """CASE WHEN outcome = 'handed_over' THEN 'handed over'
                   WHEN verdict = 'rule' THEN 'dismissed' ELSE 'slept' END"""


def totals(db: Connection, seat: str, since: float, until: float) -> dict[str, dict[str, int]]:
    """Return, by route, how many items were "dismissed", were "handed over" and "slept", in that order."""
    routes: dict[str, dict[str, int]] = {}
    for route, section, count in db.execute(
        f"SELECT route, {_SECTION}, count(*) FROM items WHERE {_LISTED} GROUP BY 1, 2 ORDER BY 1, 2",
        (seat, since, until),
    ):
        routes.setdefault(route, {})[section] = count
    return routes


def first_few(
    db: Connection, seat: str, route: str, section: str, since: float, until: float, limit: int
) -> list[Row]:
    """Return each item's id, sender, subject, link and why. What a person wrote comes first."""
    return db.execute(
        f"""SELECT id, coalesce(nullif(sender_name, ''), nullif(sender, ''), source), subject, url, why
            FROM items WHERE {_LISTED} AND route = ? AND {_SECTION} = ?
            ORDER BY json_extract(traits, '$.bulk'), id LIMIT ?""",
        (seat, since, until, route, section, limit),
    ).fetchall()
