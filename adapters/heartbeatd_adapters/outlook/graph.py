"""Reads one mailbox through Microsoft Graph, one request at a time, with retries."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode, urlsplit

from heartbeatd.adapter import (
    MIB,
    Context,
    NeedsOperator,
    Retrier,
    in_thread,
)
from heartbeatd_adapters.outlook.errors import (
    Json,
    Rejected,
    busy,
    endless,
    garbled,
    json_object,
)
from heartbeatd_adapters.outlook.settings import OutlookSettings

if TYPE_CHECKING:
    from heartbeatd_adapters.outlook.connection import Connection, Reply
    from heartbeatd_adapters.outlook.identity import Token

NEXT, DELTA = "@odata.nextLink", "@odata.deltaLink"
MAX_MAIL_BYTES = 4 * MIB
END_OF_HEADERS = re.compile(rb"\n\r?\n")
_MAX_BYTES = 32 * MIB
_MAX_PAGES = 100
_RENEW_EARLY = 300
_NO_MAILBOX = ("ErrorInvalidUser", "MailboxNotEnabledForRESTAPI", "ErrorNonExistentMailbox")


class Forbidden(NeedsOperator):
    """A 403, which may be about the mailbox or about one message."""


def stamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def link_in(page: Json, key: str) -> str:
    """Return a link's path and query. It is followed on our own server, so that no other gets the token."""
    if not isinstance(link := page.get(key), str):
        raise garbled()
    parts = urlsplit(link)
    return f"/{parts.path.lstrip('/')}?{parts.query}"


def entries(page: Json) -> list[Json]:
    return [entry for entry in page["value"] if isinstance(entry, dict) and isinstance(entry.get("id"), str)]


class Graph:
    def __init__(self, settings: OutlookSettings, context: Context, retrier: Retrier) -> None:
        self.retrier = retrier
        self._settings, self._context = settings, context
        self._root = (settings.base_url or "https://graph.microsoft.com").rstrip("/")
        self._connection: Connection | None = None
        self._token: Token | None = None
        self._renew_at = datetime.min.replace(tzinfo=UTC)

    def link(self, *path: str, query: Mapping[str, str] | None = None) -> str:
        """Return the link to something in the mailbox."""
        mailbox = ("users", self._settings.user) if self._settings.user else ("me",)
        steps = "/".join(quote(step, safe="$@") for step in (*mailbox, *path))
        return f"/v1.0/{steps}?{urlencode(query or {}, safe='$,', quote_via=quote)}".rstrip("?")

    async def address(self) -> str:
        return (await self.retrier.call(self._signed_in)).address

    async def page(self, link: str) -> Json:
        return await self._json(link, "value", list)

    async def find(self, *path: str, select: str = "") -> Json | None:
        """Return one object, or None if there is none."""
        try:
            return await self._json(
                self.link(*path, query={"$select": select} if select else None), "id", str
            )
        except Rejected as error:
            if error.status != 404:
                raise
            return None

    async def collection(self, *path: str, query: Mapping[str, str]) -> list[Json]:
        """Return a whole collection. Graph has been seen to repeat a page for ever under new links."""
        link, pages = self.link(*path, query=query), list[list[Json]]()
        while len(pages) < _MAX_PAGES:
            page = await self.page(link)
            if (found := entries(page)) and found in pages:
                break
            pages.append(found)
            if NEXT not in page:
                return list({entry["id"]: entry for found in pages for entry in found}.values())
            link = link_in(page, NEXT)
        raise endless()

    async def mime(self, id: str) -> bytes:
        """Return a raw message, cut one byte past `MAX_MAIL_BYTES`."""

        async def attempt() -> bytes:
            _, headers, body = await self._get(self.link("messages", id, "$value"), MAX_MAIL_BYTES)
            if headers.get("Content-Type", "").startswith(("text/html", "application/json")):
                raise garbled()
            if not END_OF_HEADERS.search(body):  # it is empty or cut off
                raise garbled()
            return body

        return await self.retrier.call(attempt)

    async def aclose(self) -> None:
        if self._connection:
            await self._connection.aclose()

    async def _json(self, link: str, key: str, of_type: type) -> Json:
        async def attempt() -> Json:
            reply = json_object((await self._get(link, _MAX_BYTES)).body)
            if not isinstance(reply.get(key), of_type):
                raise garbled()
            return reply

        return await self.retrier.call(attempt)

    async def _get(self, link: str, most: int) -> "Reply":
        reply = await self._send(link, most)
        if reply.status == 401:  # a token can be revoked before it expires
            self._renew_at = datetime.min.replace(tzinfo=UTC)
            reply = await self._send(link, most)
        if (status := reply.status) == 200:
            return reply
        if failure := busy(status, reply.headers, self._context.now()):
            raise failure
        rejected = Rejected(status, reply.body)
        if rejected.code in _NO_MAILBOX:
            raise NeedsOperator(f"{rejected}; check that the account has a mailbox, and `user` if it is set")
        if status in (401, 403):
            scope = "Mail.Read" if self._settings.watch == "mail" else "Calendars.Read"
            advice = f"{rejected}; the app needs {scope} for this mailbox, which an administrator can grant"
            raise Forbidden(advice) if status == 403 else NeedsOperator(advice)
        raise rejected if rejected.code or status == 410 else garbled()

    async def _send(self, link: str, most: int) -> "Reply":
        token = await self._signed_in()
        if not self._connection:
            from heartbeatd_adapters.outlook.connection import Connection  # not just to read a config

            self._connection = Connection(self._root, self._settings.ca_file)
        return await self._connection.get(link, token.value, most, self.retrier.timeout())

    async def _signed_in(self) -> "Token":
        now = self._context.now()
        if not self._token or now >= self._renew_at:
            self._token = await in_thread(self._acquire)
            life = self._token.seconds
            self._renew_at = now + timedelta(seconds=max(life - _RENEW_EARLY, life / 2))
        return self._token

    def _acquire(self) -> "Token":
        # msal is slow to import: not on the event loop, and not just to read a config.
        from heartbeatd_adapters.outlook.identity import Transport, acquire

        transport = Transport(
            self._settings.base_url, self._context.now, self.retrier.timeout, self._settings.ca_file
        )
        return acquire(
            self._settings, transport, self._context.renewals, self._token.value if self._token else ""
        )
