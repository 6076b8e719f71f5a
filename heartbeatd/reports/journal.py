"""A source's gate journal."""

from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection

from heartbeatd.reports.period import local, zone_of
from heartbeatd.store import journal


@dataclass(frozen=True)
class Run:
    first_at: datetime
    last_at: datetime
    polls: int
    decision: str
    numbers: dict[str, float]
    detail: str

    @property
    def figures(self) -> str:
        return ", ".join(f"{name} {value:,}" for name, value in self.numbers.items())


def read_journal(db: Connection, source: str, limit: int) -> list[Run]:
    zone = zone_of(db)
    return [
        Run(local(e.first_at, zone), local(e.last_at, zone), e.polls, e.decision, e.numbers, e.detail)
        for e in journal.entries(db, source, limit)
    ]
