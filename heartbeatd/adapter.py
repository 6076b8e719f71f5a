"""Everything an adapter imports from the core. See docs/adapters.md."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

import anyio

from heartbeatd.base.errors import Failure, NeedsOperator, RetryAt, Transient
from heartbeatd.base.fields import ConfigPath, Duration, OneOrMany, Table, WebUrl, resolve_path
from heartbeatd.base.net import http_client, read_start, retry_after, tls_context
from heartbeatd.base.programs import Finished, Program
from heartbeatd.base.retries import Lasting, Retrier, Sleep
from heartbeatd.base.secrets import MostlySettings, Secret
from heartbeatd.base.threads import in_thread
from heartbeatd.base.units import DAY, HOUR, MIB, MINUTE
from heartbeatd.domain import Item
from heartbeatd.mail import html_to_text, read_mail

__all__ = [
    "DAY",
    "HOUR",
    "MIB",
    "MINUTE",
    "Adapter",
    "Changes",
    "ConfigPath",
    "Context",
    "Duration",
    "Failure",
    "Finished",
    "Item",
    "Lasting",
    "MostlySettings",
    "NeedsOperator",
    "OneOrMany",
    "Program",
    "Push",
    "Reading",
    "Retrier",
    "RetryAt",
    "Secret",
    "Settings",
    "Transient",
    "WebUrl",
    "html_to_text",
    "http_client",
    "in_thread",
    "read_mail",
    "read_start",
    "resolve_path",
    "retry_after",
    "tls_context",
]


class Settings(Table):
    """A source's own keys. The keys that every source has belong to the core."""

    def identity(self) -> str:
        """What is watched. When this changes, the source takes a new baseline; only a hash is stored."""
        return ""


SettingsT = TypeVar("SettingsT", bound=Settings)
CursorT = TypeVar("CursorT")


@dataclass(frozen=True, kw_only=True)
class Context:
    """What the core lends an adapter."""

    name: str
    """The source's name in the config."""
    now: Callable[[], datetime]
    """The clock, in UTC."""
    backfill_since: datetime | None
    """On the first poll, emit what happened since then (1970 for everything). None: emit nothing."""
    thorough: bool
    """True under `run --once`: do the slow sweeps now, whether or not they are due."""
    unseen: Callable[[Sequence[str]], Awaitable[list[str]]]
    """Those of these item ids that are not stored yet, to spare a costly fetch."""
    sleep: Sleep = anyio.sleep
    """Lets this many seconds pass on that clock."""


@dataclass(frozen=True)
class Reading:
    """What a threshold gate decided on one poll. Equal decisions and numbers share a journal row."""

    decision: str
    numbers: Mapping[str, float]
    detail: str = ""
    sample: Callable[[], Item] | None = None
    """For a poll that did not trip: what it saw, should it be picked for audit."""


@dataclass(frozen=True)
class Changes(Generic[CursorT]):
    items: Sequence[Item]
    cursor: CursorT
    """Committed in one transaction with the items. Return the same object if nothing moved."""
    more: bool = False
    """More waits: commit this, then call again at once."""
    problem: Failure | None = None
    """A part failed while the rest went on. This is committed, and the owner hears of the problem."""
    reading: Reading | None = None
    notice: str = ""
    """Advice for the owner that is not a failure. It is sent each time that it is given."""


@dataclass(frozen=True)
class Push:
    """A request to `/hooks/SOURCE` that proved it knows the source's `secret`."""

    body: bytes
    headers: Mapping[str, str]
    """Their names match in any case."""


class Adapter(ABC, Generic[SettingsT, CursorT]):
    """One kind of source. The core owns schedule, deadline, backoff, dedupe and storage."""

    settings_type: type[SettingsT]
    cursor_type: type[CursorT]
    """Any type that pydantic can write as JSON and read back."""

    def __init__(self, settings: SettingsT, context: Context) -> None:
        """Does no I/O and reads no secret."""
        self.settings = settings
        self.context = context
        self.retrier = Retrier(context.now, context.sleep)

    @abstractmethod
    async def changes(self, cursor: CursorT | None) -> Changes[CursorT]:
        """What happened since `cursor`, which is None on the first poll. Raises a `Failure`.

        After a failure or a missed deadline the core closes this adapter, and calls a new one
        with the last committed cursor.
        """

    async def answered(self, item: Item) -> bool:
        """Whether the owner has written in this item's thread since `item.at`. Raises a `Failure`.

        An adapter that overrides this supports `unanswered_after`. It is called only after `changes`.
        """
        raise NotImplementedError

    async def pushed(self, push: Push) -> Sequence[Item]:
        """The items in a push. Raises a `Failure`, which the sender is told.

        An adapter that overrides this needs `secret` and `daemon.listen`, and a new one reads each push.
        For the others, a push only triggers a poll.
        """
        raise NotImplementedError

    async def aclose(self) -> None:
        """Release connections."""
