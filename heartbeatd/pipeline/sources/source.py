"""An open adapter and its cursor. Every call has a timeout, and raises only a `Failure`."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self, TypeVar

import anyio
from pydantic import ValidationError

from heartbeatd.adapter import Changes, Context
from heartbeatd.base.clock import Clock
from heartbeatd.base.errors import Failure, Transient, unexpected
from heartbeatd.base.renewals import Renewals
from heartbeatd.base.text import span
from heartbeatd.config.kinds import adapter_type, cursor_codec
from heartbeatd.config.model import Config, Source
from heartbeatd.domain import FollowUp, Item
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.store import sources
from heartbeatd.store.sources import Progress

T = TypeVar("T")


class Gap(NamedTuple):
    """A period that a source did not cover. It ends with the poll that takes a new baseline."""

    why: str
    since: float


class OpenSource:
    def __init__(self, source: Source, context: Context, cursor: Any = None) -> None:
        self.cursor = cursor
        """The last one committed."""
        self.since = context.backfill_since
        self.gap: Gap | None = None
        """A gap to tell the owner of at the first good poll."""
        self.asked_since: float | None = None
        """The start of the owner's backfill, if this was opened for one."""
        self._kind = source.keys.kind
        self._adapter = adapter_type(self._kind)(source.settings, context)
        self._timeout = source.keys.timeout

    @classmethod
    async def resume(cls, runtime: Runtime, source: Source, progress: Progress) -> Self:
        """Open a source at its stored cursor."""
        stored = await runtime.store.read(sources.cursor, progress.id)
        gap_since, asked_since = await runtime.store.read(sources.gap_and_backfill, progress.id)
        gap = None if gap_since is None else Gap("it watches something other than before", gap_since)
        unreadable = False
        since = None if source.keys.backfill is None else max(0, runtime.clock.now() - source.keys.backfill)
        if asked_since is not None:
            stored, since = None, min(asked_since, progress.last_success or asked_since)
        try:
            cursor = None if stored is None else cursor_codec(source.keys.kind).validate_json(stored)
        except ValidationError:  # read the gap again, and dedupe does the rest
            cursor, since, unreadable = None, progress.last_success or progress.first_seen, True
            gap = Gap("its stored cursor could not be read, so it reread only what bears a date", since)
        else:
            if gap and since is not None and since <= gap.since:
                gap = None
        context = Context(
            name=source.name,
            now=runtime.clock.utc,
            backfill_since=None if since is None else datetime.fromtimestamp(since, UTC),
            recovering=unreadable,
            thorough=runtime.once,
            unseen=lambda ids: runtime.store.read(sources.unseen, progress.id, ids),
            sleep=runtime.clock.sleep,
            zone=runtime.config.zone,
            renewals=Renewals(runtime.config.state_dir),
        )
        opened = cls(source, context, cursor)
        opened.gap, opened.asked_since = gap, asked_since
        return opened

    async def changes(self) -> Changes[Any]:
        return await self._guarded(self._adapter.changes(self.cursor))

    async def answered(self, item: Item) -> bool:
        return await self._guarded(self._adapter.answered(item))

    async def follow_up(self, item: Item) -> FollowUp:
        return await self._guarded(self._adapter.follow_up(item))

    def encoded(self, cursor: Any) -> bytes:
        return cursor_codec(self._kind).dump_json(cursor)

    async def aclose(self) -> None:
        with anyio.move_on_after(1), suppress(Exception):  # it is being thrown away
            await self._adapter.aclose()

    async def _guarded(self, call: Awaitable[T]) -> T:
        with anyio.move_on_after(self._timeout):
            try:
                return await call
            except Failure:
                raise
            except Exception as error:
                raise Transient(f"{unexpected(error)}; please report this bug") from None
        raise Transient(f"it did not finish within {span(self._timeout)}; see why, or raise `timeout`")


def trial_context(
    source: Source,
    config: Config,
    since: datetime | None,
    unseen: Callable[[Sequence[str]], Awaitable[list[str]]],
) -> Context:
    """Return the context for polls outside the daemon, which store nothing."""
    return Context(
        name=source.name,
        now=Clock().utc,
        backfill_since=since,
        thorough=False,
        unseen=unseen,
        zone=config.zone,
        renewals=Renewals(config.state_dir, read_only=True),
    )
