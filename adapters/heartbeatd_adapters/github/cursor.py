"""The cursor of a `github` source. Times are by GitHub's clock unless they are marked as local."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from heartbeatd_adapters.github.api import Record

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True, kw_only=True)
class Walk:
    """The pagination of one list, while it is in progress."""

    url: str
    etag: str
    """The first page's ETag. It moves to `Place.etag` only after the last page is read."""
    started: datetime
    """The local time of the first request."""
    newest: datetime = EPOCH
    page: int = 1
    sweep: bool = False
    baseline: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Postponed:
    """A record whose details GitHub failed to send, kept for a retry."""

    record: Record
    since: datetime
    until: datetime
    """The local time after which the record is reported without its details."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Place:
    """The cursor of one list. Local times are not compared, so a quiet poll writes nothing."""

    floor: datetime
    """The baseline: earlier events are not reported."""
    skipped: tuple[str, ...] = ()
    """The ids of items that existed at the baseline but are not earlier than `floor`."""
    horizon: datetime
    """Pagination stops at records that last changed before this time."""
    seen: dict[str, datetime] = field(default_factory=dict)
    """The revisions read since `horizon`, with their times, so that none is read twice."""
    etag: str = ""
    covered: datetime = field(default=EPOCH, compare=False)
    """The local time at which nothing was left unread."""
    walked: datetime = field(default=EPOCH, compare=False)
    """The local time at which the last walk started."""
    swept: datetime = field(default=EPOCH, compare=False)
    """The local time at which the last sweep (a walk that ignores the ETag) started."""
    walk: Walk | None = None
    postponed: tuple[Postponed, ...] = ()


@dataclass(frozen=True, slots=True)
class Cursor:
    account: int
    """The id of the token's user, or 0 if unknown. A different id resets the notifications' baseline."""
    places: dict[str, Place]
