"""Polls a feed with conditional requests."""

import re
from dataclasses import dataclass
from datetime import datetime

from pydantic import Field

from heartbeatd.adapter import (
    Adapter,
    Changes,
    Context,
    Duration,
    Item,
    NetworkSettings,
    WebUrl,
    in_thread,
)
from heartbeatd_adapters.feed.entries import (
    Document,
    Entry,
    Marks,
    Seen,
    by_id,
    marks_of,
    read_feed,
    regenerated,
    remembered,
    to_item,
)
from heartbeatd_adapters.http.fetch import Fetcher, Reply
from heartbeatd_adapters.http.settings import Headers, HttpSettings
from heartbeatd_adapters.http.version import Version

_PLAIN_PATH = re.compile(r"([/._-]+([a-z]{1,12}|\d{1,4}))*/?")


class FeedSettings(NetworkSettings):
    url: WebUrl = Field(description="The address of the RSS, Atom or JSON feed.")
    headers: Headers = Field(default={}, description="Headers for the URL's own origin.")
    bulk: bool = Field(default=False, description="Treat entries like newsletters, which sleep.")
    max_age: Duration | None = Field(default=None, description="Skip an entry that is dated longer ago.")

    @property
    def request(self) -> HttpSettings:
        return HttpSettings(url=self.url, headers=self.headers, ca_file=self.ca_file)

    def identity(self) -> str:
        return self.request.identity()


@dataclass(frozen=True)
class Cursor:
    seen: Seen
    version: Version
    marks: Marks | None = None


class Feed(Adapter[FeedSettings, Cursor]):
    settings_type = FeedSettings
    cursor_type = Cursor

    def __init__(self, settings: FeedSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._request = settings.request
        self._fetcher: Fetcher | None = None
        # A feed with a build date in it has a new version at every poll. That is not worth a write to disk.
        self._unsaved: tuple[Cursor, Version] | None = None

    async def changes(self, cursor: Cursor | None) -> Changes[Cursor]:
        now = self.context.now()
        known = cursor.version if cursor and cursor.marks is not None else None
        if self._unsaved and self._unsaved[0] == cursor:
            known = self._unsaved[1]
        self._fetcher = self._fetcher or Fetcher(self._request, self.context.now)
        conditions = known.conditions if known and known.is_trusted(now) else {}
        reply = await self._fetcher.fetch(conditions, self._request.target)
        if cursor and reply.status == 304:
            return Changes([], cursor)

        version = Version.of(reply, now)
        items: list[Item] = []
        if cursor and known and known.body == version.body:
            seen, marks = cursor.seen, cursor.marks
        else:
            document = await read_feed(reply, self._request.host)
            items, seen, marks = await in_thread(lambda: self._compare(document, reply, cursor, now))
        if cursor and (seen, marks) == (cursor.seen, cursor.marks) and cursor.version.is_trusted(now):
            self._unsaved = cursor, version
            return Changes([], cursor)
        return Changes(items, Cursor(seen, version, marks))

    async def aclose(self) -> None:
        if self._fetcher:
            await self._fetcher.aclose()

    def _compare(
        self, document: Document, reply: Reply, cursor: Cursor | None, now: datetime
    ) -> tuple[list[Item], Seen, Marks]:
        seen, marks = (cursor.seen, cursor.marks or {}) if cursor else ({}, {})
        entries = by_id(document.entries)
        renamed = regenerated(entries, seen, marks)
        seen = {renamed.get(id, id): left for id, left in seen.items()}
        feed = " ".join(document.title.plain().split()) or self._request.host
        base = _link_base(reply)
        items = [
            to_item(id, entry, feed=feed, base=base, bulk=self.settings.bulk, now=now)
            for id, entry in reversed(entries.items())
            if id not in seen and (self._is_recent(entry, now) if cursor else self._is_backfill(entry))
        ]
        seen = remembered(seen, document.entries, now)
        marks = {id: mark for id, mark in marks.items() if id in seen} | marks_of(entries)
        return sorted(items, key=lambda item: item.at or now), seen, marks

    def _is_recent(self, entry: Entry, now: datetime) -> bool:
        max_age = self.settings.max_age
        return not (max_age and entry.time) or entry.time >= (now - max_age).timestamp()

    def _is_backfill(self, entry: Entry) -> bool:
        """Return whether the backfill covers an entry. Only `backfill = true` covers an undated one."""
        since = self.context.backfill_since
        return since is not None and max(entry.time or 0, 0) >= since.timestamp()


def _link_base(reply: Reply) -> str:
    """Return the URL that relative links start from. It omits a path that may be a secret."""
    url = reply.final_url.copy_with(userinfo=b"", query=None)
    return (
        str(url.copy_with(path=url.path))
        if _PLAIN_PATH.fullmatch(url.path)
        else f"{url.scheme}://{url.netloc.decode()}"
    )
