"""Stores daily item counts for each source."""

from collections.abc import Mapping
from sqlite3 import Connection

ALL_DAYS = ""
"""The `day` value of the rows that hold all-time totals."""
LONGEST_DELAY = "longest_delay"
"""The one column that keeps the largest amount, where the others keep the sum."""

Counts = Mapping[tuple[str, str, str], float]
"""Amounts by seat, source and name, which is a column of `tallies`."""


def add(db: Connection, day: str, counts: Counts) -> None:
    for (seat, source, name), amount in counts.items():
        if amount:
            merged = f"max({name}, :amount)" if name == LONGEST_DELAY else f"{name} + :amount"
            db.execute(
                f"""INSERT INTO tallies (day, seat, source, {name})
                    VALUES (:day, :seat, :source, :amount), ('{ALL_DAYS}', :seat, :source, :amount)
                    ON CONFLICT DO UPDATE SET {name} = {merged}""",
                {"day": day, "seat": seat, "source": source, "amount": amount},
            )
