"""Says what is held, why, and until when, for `status`, `why` and `wake`."""

from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection
from typing import Literal

from heartbeatd.base.text import counted, relative
from heartbeatd.reports.period import local, zone_of
from heartbeatd.store import holds


@dataclass(frozen=True)
class Held:
    seat: str
    what: Literal["item", "notification"]
    count: int
    why: str
    until: datetime
    """When the last of them is free. For a failing URL, that is its next retry."""

    def describe(self, now: float) -> str:
        whose = "" if self.seat == "default" else f" of seat {self.seat}"
        return f"{counted(self.count, self.what)}{whose}, {held_by(self.why, self.until, now)}"


def all_held(db: Connection, seat: str | None, now: float) -> list[Held]:
    zone = zone_of(db)
    return [
        Held(whose, what, count, why, local(until, zone))
        for whose, what, count, why, until in holds.totals(db, seat, now)
    ]


def held_by(why: str, until: datetime, now: float) -> str:
    retry = "the retry on " * (why == holds.FAILING_URL)
    return f"held by {why} until {retry}{until:%b %d %H:%M} ({relative(until, now)})"
