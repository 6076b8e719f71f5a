"""The cursor of a `drive` source."""

from dataclasses import dataclass, field
from datetime import datetime

from heartbeatd.adapter import Item


@dataclass(frozen=True, slots=True)
class Editing:
    """A run of edits to one file, held so that the whole run becomes one item."""

    item: Item
    """The item to report if no further edit follows."""
    began: datetime
    moved: datetime
    """When the file was last edited."""
    added: bool
    editors: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Cursor:
    account: str
    """The user's permission id. A different id starts a new baseline."""
    token: str
    """The page token at which the next `changes.list` starts."""
    since: datetime
    """Earlier edits and shares are not reported. Google lists a file as changed when it is only opened."""
    search: str | None = None
    """The next page token of a backfill or recovery search: "" for the first page, None for no search."""
    held: dict[str, Editing] = field(default_factory=dict)
    """The runs of edits that have not ended, by file id."""
