"""Pagination of a JSON list."""

from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urljoin

from heartbeatd.adapter import NeedsOperator, in_thread
from heartbeatd_adapters.fallback.content import MAX_BYTES, digest, listed
from heartbeatd_adapters.fallback.parsing import read_json
from heartbeatd_adapters.fallback.rows import MAX_ROWS
from heartbeatd_adapters.http.body import text_of
from heartbeatd_adapters.http.fetch import Fetcher, Reply, too_large
from heartbeatd_adapters.http.settings import LINK_HEADER, HttpSettings, Page

_MAX_PAGES = 2000


@dataclass(frozen=True)
class Sheet:
    rows: list[object]
    following: Page
    size: int


class Pages:
    def __init__(self, fetcher: Fetcher, settings: HttpSettings) -> None:
        self._fetcher, self._settings = fetcher, settings
        self.lost_bytes = ""
        """A hash of the bytes that could not be decoded, in the pages read so far."""

    async def one(self, since: datetime | None, page: Page, number: int) -> Sheet:
        target = self._settings.target.since(since) if since else self._settings.target
        reply = await self._fetcher.fetch({}, target.page(page))
        sheet = await in_thread(lambda: self._read(reply))
        if sheet.following is not None and (sheet.following == page or number >= _MAX_PAGES):
            raise NeedsOperator(
                f"the pages of {self._settings.host} repeat or go past {_MAX_PAGES:,}; "
                "`next_page` must give null on the last one"
            )
        return sheet

    async def every(self, since: datetime | None = None) -> list[object]:
        sheet = await self.one(since, None, 1)
        rows, size, number = sheet.rows, sheet.size, 1
        while sheet.following is not None:
            number += 1
            sheet = await self.one(since, sheet.following, number)
            rows += sheet.rows
            size += sheet.size
            if size > MAX_BYTES or len(rows) > MAX_ROWS:
                raise too_large(self._settings.host)
        return rows

    def _read(self, reply: Reply) -> Sheet:
        if reply.status == 204:
            return Sheet([], None, 0)
        text, lost = text_of(reply, self._settings)
        if lost:
            self.lost_bytes = digest(self.lost_bytes, lost)
        rows = read_json(text, self._settings.rows)
        return Sheet(listed(rows), self._following(reply, text), len(text))

    def _following(self, reply: Reply, text: str) -> Page:
        expression = self._settings.next_page
        found: object = None
        if expression == LINK_HEADER:
            found = reply.next_link
        elif expression:
            from heartbeatd_adapters.fallback.pick import pick

            found = pick(read_json(text, None), expression, "next_page")
        if not found:
            return None
        if isinstance(found, bool) or not isinstance(found, str | int):
            raise NeedsOperator("`next_page` must give the next page's token or address; correct it")
        if self._settings.target.takes_page:
            return found
        if not str(found).startswith(("http://", "https://", "/", "?")):
            raise NeedsOperator("`next_page` gives no address; put {page} in `url` or `json` to send a token")
        return urljoin(str(reply.request.url), str(found))
