"""Converts times to the daemon's time zone, and picks the days that a report covers."""

from datetime import date, datetime, timedelta, tzinfo
from sqlite3 import Connection
from typing import NamedTuple
from zoneinfo import ZoneInfo

from heartbeatd.store import kv
from heartbeatd.store.browse import seat_names


def zone_of(db: Connection) -> tzinfo | None:
    """Return the daemon's last time zone, or None for the machine's own."""
    name = kv.get(db, kv.DAEMON, "timezone")
    return ZoneInfo(name) if name else None


def local(instant: float, zone: tzinfo | None) -> datetime:
    moment = datetime.fromtimestamp(int(instant), zone)
    return moment if zone else moment.astimezone()


_MANY_SEATS = 100


class Period(NamedTuple):
    """A range of days that includes both ends."""

    since: date
    until: date

    @property
    def days(self) -> int:
        return (self.until - self.since).days + 1


def today(db: Connection, now: float) -> date:
    return local(now, zone_of(db)).date()


def last_days(db: Connection, until: date, days: int | None = None, *, one_seat: bool = False) -> Period:
    """Return the last `days` days. The default is a month, or for speed a week if there are many seats."""
    if days is None:
        days = 30 if one_seat or len(seat_names(db)) <= _MANY_SEATS else 7
    return Period(until - timedelta(min(days, until.toordinal()) - 1), until)
