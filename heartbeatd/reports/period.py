"""The days that a report on cost covers."""

from datetime import date, timedelta
from sqlite3 import Connection
from typing import NamedTuple

from heartbeatd.reports.times import local, zone_of
from heartbeatd.store.browse import seat_names

_MANY_SEATS = 100


class Period(NamedTuple):
    """Both days are included."""

    since: date
    until: date

    @property
    def days(self) -> int:
        return (self.until - self.since).days + 1


def today(db: Connection, now: float) -> date:
    return local(now, zone_of(db)).date()


def last_days(db: Connection, until: date, days: int | None = None, *, one_seat: bool = False) -> Period:
    """By default a month. For many seats a week, which is quicker to add up and has as much to say."""
    if days is None:
        days = 30 if one_seat or len(seat_names(db)) <= _MANY_SEATS else 7
    return Period(until - timedelta(min(days, until.toordinal()) - 1), until)
