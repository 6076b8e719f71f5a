"""Polls an IMAP account."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

from heartbeatd.adapter import Adapter, Changes, FollowUp, Item, in_thread
from heartbeatd_adapters.imap.page import Page, Place
from heartbeatd_adapters.imap.replies import Replies, read_replies
from heartbeatd_adapters.imap.session import Session
from heartbeatd_adapters.imap.settings import ImapSettings

T = TypeVar("T")
_REPLIES_FRESH_FOR = timedelta(seconds=30)


@dataclass(frozen=True)
class Cursor:
    folders: dict[str, Place]


class Imap(Adapter[ImapSettings, Cursor]):
    settings_type = ImapSettings
    cursor_type = Cursor
    _replies: Replies | None = None
    """A cache for all the checks of unanswered mail that follow one poll."""
    _replies_read_at: datetime

    async def changes(self, cursor: Cursor | None) -> Changes[Cursor]:
        self._replies = None
        now = self.context.now().replace(microsecond=0)  # the server's times are whole seconds
        known = cursor.folders if cursor else {}
        backfill = None if cursor else self.context.backfill_since
        start = Place(since=backfill or now, caught_up=backfill or now)
        places = {folder: known.get(folder, start) for folder in self.settings.folders}

        def read(session: Session) -> Page:
            page = Page(session, self.settings, places, now)
            page.run(baselines=set() if backfill else places.keys() - known.keys())
            return page

        page = await self._visit(read)
        latest = cursor if cursor and page.places == known else Cursor(page.places)
        return Changes(page.items, latest, more=page.more, problem=None if page.more else page.problem)

    async def answered(self, item: Item) -> bool:
        asked = item.at or self.context.now()
        return (await self._replies_since(asked)).answer(item.thread, asked)

    async def follow_up(self, item: Item) -> FollowUp:
        if not (item.thread and item.at):
            return FollowUp("unknown")
        if self._replies and self.context.now() - self._replies_read_at > _REPLIES_FRESH_FOR:
            self._replies = None
        return (await self._replies_since(item.at)).what_came_of(item.thread, item.at)

    async def _replies_since(self, asked: datetime) -> Replies:
        if not self._replies or asked < self._replies.since:
            since = asked - timedelta(days=1)  # the next question may be a little older
            self._replies = await self._visit(lambda session: read_replies(session, self.settings, since))
            self._replies_read_at = self.context.now()
        return self._replies

    async def _visit(self, work: Callable[[Session], T]) -> T:
        self.retrier.begin()
        session = Session(self.settings, self.retrier)

        def visit() -> T:
            with session.signed_in():
                return work(session)

        try:
            return await in_thread(visit)
        finally:
            session.interrupt()  # past a deadline the thread is abandoned, and would hold its connection
