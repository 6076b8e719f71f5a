"""Polls a URL. It parses the body only if the conditional request and the hash both show a change."""

from dataclasses import dataclass, field, replace
from typing import Any

from heartbeatd.adapter import Adapter, Changes, ComparedText, Context, NeedsOperator, in_thread
from heartbeatd_adapters.fallback.content import Content
from heartbeatd_adapters.fallback.gate import EDITED, Cursor, compare, compared_text, is_format_1, unchanged
from heartbeatd_adapters.http.body import Kind, kind_of, read_body
from heartbeatd_adapters.http.fetch import Fetcher
from heartbeatd_adapters.http.pagination import Pages
from heartbeatd_adapters.http.settings import HttpSettings
from heartbeatd_adapters.http.updates import Updates, updated_rows
from heartbeatd_adapters.http.uptime import Uptime, fault_of, judge
from heartbeatd_adapters.http.version import Version, short_hash

_NO_TEXT = (
    "`select` matches no text in the page at {}; correct it, watch the URL of its data if JavaScript "
    "draws it, or set `expect_empty` if no text is normal"
)


@dataclass(frozen=True)
class HttpCursor:
    compared: Cursor = field(default_factory=Cursor)
    kind: Kind | None = None
    """How the last good reply was parsed, so that a login page in place of data is noticed."""
    version: Version | None = None
    updates: Updates | None = None
    uptime: Uptime | None = None


class Http(Adapter[HttpSettings, HttpCursor]):
    settings_type = HttpSettings
    cursor_type = HttpCursor

    def __init__(self, settings: HttpSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._settings_hash = short_hash(repr(settings).encode())
        self._fetcher: Fetcher | None = None
        # A page with a clock in it has a new version at every poll. That is not worth a write to disk.
        self._unsaved: tuple[HttpCursor, Version] | None = None

    @staticmethod
    def compared_text(cursor: HttpCursor) -> ComparedText | None:
        return compared_text(cursor.compared)

    async def changes(self, cursor: HttpCursor | None) -> Changes[HttpCursor]:
        settings = self.settings
        self._fetcher = self._fetcher or Fetcher(settings, self.context.now)
        if settings.is_check:
            return await self._check(self._fetcher, cursor)
        if not (settings.updated or settings.next_page):
            return await self._single(self._fetcher, cursor)
        pages = Pages(self._fetcher, settings)
        if settings.updated:
            before = cursor.updates if cursor else None
            found = await updated_rows(pages, before, settings, self.context, backfill=cursor is None)
            if cursor and not before:
                found = replace(found, notice=EDITED, lost_place=True)
            return _with_cursor(found, HttpCursor(updates=found.cursor), cursor)
        compared = await self._compare(Content(await pages.every(), lost_bytes=pages.lost_bytes), cursor)
        return _with_cursor(compared, HttpCursor(compared.cursor), cursor)

    async def aclose(self) -> None:
        if self._fetcher:
            await self._fetcher.aclose()

    async def _check(self, fetcher: Fetcher, cursor: HttpCursor | None) -> Changes[HttpCursor]:
        if fault := await fault_of(fetcher, self.settings):
            self._fetcher = None  # so that a credential in `headers` is read again
            await fetcher.aclose()
        found = judge(fault, (cursor and cursor.uptime) or Uptime(), self.settings, self.context)
        return _with_cursor(found, HttpCursor(uptime=found.cursor), cursor)

    async def _single(self, fetcher: Fetcher, cursor: HttpCursor | None) -> Changes[HttpCursor]:
        now, known = self.context.now(), self._known_version(cursor)
        conditions = known.conditions if known and known.is_trusted(now) else {}
        reply = await fetcher.fetch(conditions, self.settings.target)
        version = known if known and reply.status == 304 else Version.of(reply, now, self._settings_hash)
        if cursor and known and reply.status != 400 and known.body == version.body:
            found, kind = unchanged(cursor.compared, self.context), cursor.kind
        else:
            kind = kind_of(reply, self.settings, cursor.kind if cursor else None)
            upgrading = is_format_1(cursor.compared if cursor else None)
            content = await read_body(reply, kind, self.settings, upgrading=upgrading)
            found = await self._compare(content, cursor)
            if self.settings.select and not (content.value or self.settings.expect_empty):
                # It is still compared, as text that goes or comes is news. With no version, it is read again.
                problem = NeedsOperator(_NO_TEXT.format(self.settings.host))
                return _with_cursor(replace(found, problem=problem), HttpCursor(found.cursor, kind), cursor)
        # `where` counts polls and may read the clock, and problems and output stand, so each reply is read.
        if self.settings.where or found.problem or found.cursor.told_at:
            return _with_cursor(found, HttpCursor(found.cursor, kind), cursor)
        saved_will_do = cursor and known and cursor.version and cursor.version.is_trusted(now)
        if cursor and saved_will_do and (found.cursor, kind) == (cursor.compared, cursor.kind):
            self._unsaved = cursor, version
            return _with_cursor(found, cursor, cursor)
        return _with_cursor(found, HttpCursor(found.cursor, kind, version), cursor)

    async def _compare(self, content: Content, cursor: HttpCursor | None) -> Changes[Cursor]:
        before = cursor.compared if cursor else None
        return await in_thread(lambda: compare(content, before, self.settings, self.context))

    def _known_version(self, cursor: HttpCursor | None) -> Version | None:
        if self._unsaved and self._unsaved[0] == cursor:
            return self._unsaved[1]
        saved = cursor.version if cursor else None
        return saved if saved and saved.settings == self._settings_hash else None


def _with_cursor(found: Changes[Any], after: HttpCursor, before: HttpCursor | None) -> Changes[HttpCursor]:
    """Set the cursor. An equal one is replaced by `before` itself, so that the core skips the write."""
    return replace(found, cursor=before if after == before else after)
