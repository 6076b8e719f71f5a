"""The adapter contract: everything that an adapter imports from the core. See docs/adapters.md."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import ClassVar, Generic, Protocol, TypeVar

import anyio
from pydantic import Field

from heartbeatd.base.decoding import Decoded, decode_text
from heartbeatd.base.errors import Failure, NeedsOperator, RetryAt, Transient
from heartbeatd.base.fields import ConfigPath, Duration, OneOrMany, Table, WebUrl, resolve_path
from heartbeatd.base.net import certificate_problem, http_client, read_start, retry_after, tls_context
from heartbeatd.base.programs import Finished, Program
from heartbeatd.base.renewals import Renewals
from heartbeatd.base.retries import Lasting, Retrier, Sleep
from heartbeatd.base.secrets import MostlySettings, Secret, scrub
from heartbeatd.base.text import span
from heartbeatd.base.threads import in_thread
from heartbeatd.base.units import DAY, HOUR, MIB, MINUTE
from heartbeatd.domain import FollowUp, Item
from heartbeatd.mail import html_to_text, read_mail

__all__ = [
    "DAY",
    "HOUR",
    "MIB",
    "MINUTE",
    "Adapter",
    "Appointment",
    "Changes",
    "ComparedText",
    "ConfigPath",
    "Context",
    "Decoded",
    "Duration",
    "Failure",
    "Finished",
    "FollowUp",
    "Item",
    "Lasting",
    "MostlySettings",
    "NeedsOperator",
    "NetworkSettings",
    "OneOrMany",
    "Program",
    "Push",
    "Reading",
    "Renewals",
    "Retrier",
    "RetryAt",
    "Secret",
    "Settings",
    "SignIn",
    "Transient",
    "WebUrl",
    "certificate_problem",
    "decode_text",
    "html_to_text",
    "http_client",
    "in_thread",
    "read_mail",
    "read_start",
    "resolve_path",
    "retry_after",
    "scrub",
    "span",
    "tls_context",
]


class Settings(Table):
    """A source's own keys. The keys that every source has belong to the core."""

    keeps_cursor: ClassVar[bool] = False
    """True if the cursor outlives a change of identity, as the adapter can tell a fix by the content."""

    @property
    def is_check(self) -> bool:
        """Whether it is an uptime check, whose every `Reading` decides "up", "failed" (once) or "down"."""
        return False

    def identity(self) -> str:
        """Name what is watched. If this changes, the source takes a new baseline. Only a hash is stored."""
        return ""


class NetworkSettings(Settings):
    """The keys of a source that connects to a server. Pass `ca_file` to `tls_context` or `http_client`."""

    ca_file: ConfigPath | None = Field(
        default=None, description="A PEM file of the authorities to trust, in place of the machine's."
    )


SettingsT = TypeVar("SettingsT", bound=Settings)
CursorT = TypeVar("CursorT")


@dataclass(frozen=True, kw_only=True)
class Context:
    """The services that the core provides to an adapter."""

    name: str
    """The source's name in the config."""
    now: Callable[[], datetime]
    """The clock, in UTC."""
    backfill_since: datetime | None
    """On the first poll, emit what happened since then (1970 for everything). None: emit nothing."""
    thorough: bool
    """True under `run --once`: do the slow sweeps now, whether or not they are due."""
    unseen: Callable[[Sequence[str]], Awaitable[list[str]]]
    """Returns the item ids that are not stored yet, so that the adapter can skip a costly fetch."""
    sleep: Sleep = anyio.sleep
    """Waits this many seconds on the clock of `now`."""
    recovering: bool = False
    """True if the backfill stands in for an unreadable cursor. Do not emit undated things one by one."""
    zone: tzinfo = UTC
    """The owner's time zone."""
    renewals: Renewals = field(default_factory=Renewals)
    """Keeps credentials that the service replaces as they are used."""


@dataclass(frozen=True)
class Reading:
    """What a threshold gate decided on one poll. Equal decisions and numbers share a journal row."""

    decision: str
    numbers: Mapping[str, float]
    detail: str = ""
    sample: Callable[[], Item] | None = None
    """Returns what a poll saw when it did not trip. It is called if the poll is picked for audit."""
    condition: str = ""
    """What the rows were tested for."""
    reason: str = ""
    """Why the rows that match did or did not fire. Keep it the same while nothing changes."""


@dataclass(frozen=True)
class Changes(Generic[CursorT]):
    """The result of one poll."""

    items: Sequence[Item]
    cursor: CursorT
    """Committed in one transaction with the items. Return the same object if nothing moved."""
    more: bool = False
    """True if there is another page. The core commits this one and calls again at once."""
    problem: Failure | None = None
    """A part failed while the rest went on. This is committed, and the owner hears of the problem."""
    reading: Reading | None = None
    notice: str = ""
    """Advice for the owner that is not a failure. It is sent each time that it is given."""
    lost_place: bool = False
    """True if the cursor gave way to a new baseline. `notice` says why, and the core adds how to backfill."""


@dataclass(frozen=True)
class Push:
    """A request to `/hooks/SOURCE` that proved it knows the source's `secret`."""

    body: bytes
    headers: Mapping[str, str]
    """Header names are case-insensitive."""


@dataclass(frozen=True, kw_only=True)
class ComparedText:
    """The content that a source compares as a whole, for `heartbeatd try` to show."""

    digest: str
    """A hash of the text without its volatile parts."""
    volatile: tuple[str, ...]
    expect_empty: bool
    without: Callable[[tuple[str, ...]], str | None]
    """Returns the text with these patterns removed, or None if it was too large to keep."""
    diff: Callable[[list[str], list[str]], tuple[str, str]]
    """Returns a summary of how two lists of lines differ, and the lines marked with - and +."""


@dataclass(frozen=True, kw_only=True)
class Appointment:
    """One entry of a calendar's agenda. Its text was written by whoever sent the invitation."""

    title: str
    start: datetime
    end: datetime
    all_day: bool = False
    """If true, `start` and `end` are midnights, and the day that `end` begins is not part of it."""
    place: str = ""
    link: str = ""
    organizer: str = ""
    """The address that rules match, as they match an item's `sender`."""


class SignIn(Protocol):
    """An OAuth sign-in in progress. The owner opens `url`, and pastes back where it led."""

    url: str
    user_code: str
    """If not empty, the owner enters this at `url` and pastes nothing, and `finish("")` waits for them."""

    def finish(self, pasted_url: str) -> str:
        """Return the credentials to save, or raise a `Failure`, after which it can be called again."""


class Adapter(ABC, Generic[SettingsT, CursorT]):
    """One kind of source. The core owns schedule, deadline, backoff, dedupe and storage."""

    settings_type: type[SettingsT]
    cursor_type: type[CursorT]
    """Any type that pydantic can write as JSON and read back."""

    def __init__(self, settings: SettingsT, context: Context) -> None:
        """Keep the settings. A constructor must do no I/O and read no secret."""
        self.settings = settings
        self.context = context
        self.retrier = Retrier(context.now, context.sleep)

    @abstractmethod
    async def changes(self, cursor: CursorT | None) -> Changes[CursorT]:
        """Return what happened since `cursor`, which is None on the first poll. Raises a `Failure`.

        After a failure or a timeout the core closes this adapter, and calls a new one
        with the last committed cursor.
        """

    async def answered(self, item: Item) -> bool:
        """Say whether the owner has written in this item's thread since `item.at`. Raises a `Failure`.

        An adapter that overrides this supports `unanswered_after`. It is called only after `changes`.
        """
        raise NotImplementedError

    async def follow_up(self, item: Item) -> FollowUp:
        """Say what the owner has done about an item since `item.at`. Raises a `Failure`.

        It is called only after `changes`, a few times for each told item. By default it asks `answered`.
        """
        if type(self).answered is Adapter.answered or not item.thread:
            return FollowUp("unknown")
        return FollowUp("replied" if await self.answered(item) else "nothing")

    async def pushed(self, push: Push) -> Sequence[Item]:
        """Return the items in a push. Raises a `Failure`, which the sender is told.

        An adapter that overrides this needs `secret` and `daemon.listen`, and a new one reads each push.
        For the others, a push only triggers a poll.
        """
        raise NotImplementedError

    @staticmethod
    def compared_text(cursor: CursorT) -> ComparedText | None:
        """Return the content kept in `cursor`, if the source compares its content as a whole."""
        return None

    @staticmethod
    def agenda(cursor: CursorT, start: datetime, end: datetime) -> Sequence[Appointment] | None:
        """Return the appointments that overlap a period, in order, or None if the cursor does not cover it.

        Call it on the class, with the stored cursor read as `cursor_type`. It does no I/O and loads no SDK.
        Give `start` and `end` in the owner's zone, which places all-day events and is the zone of the result.
        A calendar's cursor covers the day of its last good poll and the next, so None means "not known",
        and an empty list means "free". A source that is no calendar gives an empty list.
        """
        return ()

    @staticmethod
    def start_sign_in(client: str) -> SignIn:
        """Start a sign-in for `heartbeatd auth` from the text of an OAuth client, or raise a `Failure`."""
        raise NotImplementedError

    async def aclose(self) -> None:
        """Release connections."""
