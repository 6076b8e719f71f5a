"""Times and days in the zone that the daemon last ran in."""

from datetime import datetime, tzinfo
from sqlite3 import Connection
from zoneinfo import ZoneInfo

from heartbeatd.store import kv


def zone_of(db: Connection) -> tzinfo | None:
    """None is the machine's own."""
    name = kv.get(db, kv.DAEMON, "timezone")
    return ZoneInfo(name) if name else None


def local(instant: float, zone: tzinfo | None) -> datetime:
    moment = datetime.fromtimestamp(int(instant), zone)
    return moment if zone else moment.astimezone()
