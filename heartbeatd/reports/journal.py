"""A source's gate journal."""

from dataclasses import astuple, dataclass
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
    condition: str
    reason: str
    item: int | None

    @property
    def figures(self) -> str:
        return ", ".join(f"{name} {value:,}" for name, value in self.numbers.items())

    @property
    def lines(self) -> list[str]:
        """Say which rows matched, what they were tested for, and why they did or did not fire."""
        labelled = {"": self.detail, "Condition: ": self.condition, "Why: ": self.reason}
        return [label + text for label, text in labelled.items() if text]


def read_journal(db: Connection, source: str, limit: int) -> list[Run]:
    zone = zone_of(db)
    return [
        Run(local(e.first_at, zone), local(e.last_at, zone), *astuple(e)[4:])
        for e in journal.entries(db, source, limit)
    ]
