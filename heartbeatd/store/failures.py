"""Stores what is failing, and which failures the owner has been told about."""

from dataclasses import astuple, dataclass
from sqlite3 import Connection
from typing import Literal, NamedTuple


class Subject(NamedTuple):
    """A part that can fail. It is stored and shown as text, such as "agent" or "source mail"."""

    part: Literal["source", "expect_every", "triage", "agent", "audit", "notify", "seat", "config", "daemon"]
    name: str = ""

    def __str__(self) -> str:
        return f"{self.part} {self.name}" if self.name else self.part


TRIAGE, AGENT, AUDIT, DAEMON = Subject("triage"), Subject("agent"), Subject("audit"), Subject("daemon")


@dataclass(frozen=True, slots=True)
class FailureState:
    seat: str
    subject: Subject
    message: str
    since: float
    failures: int
    """The number of consecutive failures, or 0 after recovery."""
    told_at: float | None = None
    recovered_at: float | None = None
    """When the owner last heard that it had recovered."""
    basis: str = ""
    """A hash of the settings and secrets that a model or a URL failed with."""


def load(db: Connection) -> list[FailureState]:
    rows = db.execute("SELECT * FROM troubles")
    return [FailureState(seat, Subject(*subject.split(" ", 1)), *rest) for seat, subject, *rest in rows]


def save(db: Connection, state: FailureState) -> None:
    seat, subject, *rest = astuple(state)
    db.execute("REPLACE INTO troubles VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (seat, str(subject), *rest))


def forget(db: Connection, troubles: list[FailureState]) -> None:
    db.executemany(
        "DELETE FROM troubles WHERE seat = ? AND subject = ?", [(t.seat, str(t.subject)) for t in troubles]
    )
