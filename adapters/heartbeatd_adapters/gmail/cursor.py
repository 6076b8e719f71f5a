"""The cursor of a `gmail` source."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class Label:
    id: str
    since: datetime
    """The label's baseline: a search ignores older mail."""


@dataclass(frozen=True, slots=True)
class Waiting:
    """A message that has been found but not yet fetched."""

    id: str
    not_before: datetime | None = None
    """The label's baseline, if a search found the message. An older message is dropped."""
    failures: int = 0
    failing_since: datetime | None = None
    relabelled: bool = False
    """Whether the message was given a watched label after it had arrived."""


@dataclass(frozen=True, slots=True)
class Mark:
    """A point in time, as a clock time and as the mailbox's history id."""

    at: datetime
    history_id: str


@dataclass(frozen=True, slots=True)
class Search:
    """A search in progress, for mail that the history does not list."""

    began: Mark
    labels: tuple[str, ...]
    """The names of the labels still to search. `page` is the next page token of the first."""
    page: str | None = None


@dataclass(frozen=True, slots=True)
class Cursor:
    account: str
    """The mailbox's address. A different address starts a new baseline."""
    history_id: str
    """Where the next `history.list` starts."""
    labels: dict[str, Label]
    """The watched labels, by their case-folded names in the config."""
    searched: Mark
    """All mail up to this point has been found, so the next search starts here."""
    search: Search | None = None
    waiting: tuple[Waiting, ...] = ()

    @property
    def watched(self) -> set[str]:
        return {label.id for label in self.labels.values()}
