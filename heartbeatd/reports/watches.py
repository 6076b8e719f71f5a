"""Lists the open watches."""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from sqlite3 import Connection

from heartbeatd.domain import OWNER, Watch
from heartbeatd.reports.period import local, zone_of
from heartbeatd.store import watches


@dataclass(frozen=True)
class Watching:
    """A watch. It holds nothing of any item's text, so a model may read it."""

    id: int
    seat: str
    sender: str
    words: str
    thread: str
    source: str
    what: str
    """The conditions, in words. It is empty for a reminder."""
    note: str
    every_time: bool
    or_else: bool
    matches: int
    until: datetime
    made_at: datetime
    made_by: str

    def describe(self) -> str:
        when = f"{self.until:%b %d %H:%M}"
        waits = f"{'every' if self.every_time else 'the next'} item {self.what}, until {when}"
        what = waits + ", or else says that none came" * self.or_else if self.what else f"the time {when}"
        whose = "" if self.seat == "default" else f" of seat {self.seat}"
        by = "" if self.made_by == OWNER else f", set by {self.made_by},"
        return f"Watch {self.id}{whose}{by} waits for {what}.{self.note and f' Note: {self.note}'}"


def list_watches(db: Connection, seat: str | None, limit: int = -1) -> list[Watching]:
    """Return the open watches of one seat or of all, the nearest deadline first."""
    zone = zone_of(db)
    return [described(watch, zone) for watch in watches.all_open(db, seat, limit)]


def described(watch: Watch, zone: tzinfo | None) -> Watching:
    fields = {name: getattr(watch, name) for name in Watching.__dataclass_fields__}
    fields |= {name: bool(fields[name]) for name in ("every_time", "or_else")}
    fields |= {name: local(fields[name], zone) for name in ("until", "made_at")}
    return Watching(**fields)
