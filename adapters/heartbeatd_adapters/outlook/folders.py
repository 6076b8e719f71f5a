"""Finds new mail in a folder, by a delta query that is started again when its link has expired."""

import zlib
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import structlog

from heartbeatd.adapter import Context, NeedsOperator
from heartbeatd_adapters.outlook.errors import Json, Rejected
from heartbeatd_adapters.outlook.graph import DELTA, NEXT, Graph, entries, link_in, stamp
from heartbeatd_adapters.times import instant

_FIELDS = "receivedDateTime,isDraft,isRead,conversationId,webLink,subject,from"
_WELL_KNOWN = ("inbox", "archive", "junkemail", "deleteditems", "sentitems")
_OVERLAP = timedelta(days=7)  # a filter stays in force, and must admit mail that is rescued from junk
_FILTER_LIMIT = 5000  # a filtered round ends here without a word
_MAX_STALLED = 20
_NOTED_EVERY = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class Round:
    """The pages that lead from one delta link to the next."""

    count: int = 0
    last_page: int = 0
    """A checksum of its ids."""
    stalled: int = 0
    """How many pages in a row were empty or a repeat."""


@dataclass(frozen=True, slots=True)
class Folder:
    since: datetime
    """The baseline: mail that was received earlier is never news."""
    caught_up: datetime
    """When a round last ended. A new query starts a little before it."""
    link: str | None = None
    filtered: bool = True
    round: Round | None = None
    """The round in progress, if `link` is not the end of one."""

    @property
    def behind(self) -> bool:
        return self.link is None or self.round is not None

    @property
    def stuck(self) -> bool:
        return bool(self.round and self.round.stalled >= _MAX_STALLED)


async def read_page(graph: Graph, name: str, folder: Folder, context: Context) -> tuple[Folder, list[Json]]:
    """Read one page, and return the messages that may be new. Commit the folder before the next."""
    now = context.now()
    if folder.stuck:
        folder = replace(folder, link=None, round=None)
    folder, page = await _next_page(graph, name, folder, context)
    found, before = entries(page), folder.round or Round()
    checksum = zlib.crc32(repr([entry["id"] for entry in found]).encode())
    stalled = before.stalled + 1 if not found or checksum == before.last_page else 0
    current = Round(before.count + len(found), checksum, stalled)
    if NEXT in page:  # even an empty page may have one
        folder = replace(folder, link=link_in(page, NEXT), round=current)
    elif folder.filtered and current.count >= _FILTER_LIMIT:
        folder = replace(folder, link=None, round=None, filtered=False)
    else:
        caught_up = now if abs(now - folder.caught_up) >= _NOTED_EVERY else folder.caught_up
        folder = replace(folder, link=link_in(page, DELTA), round=None, caught_up=caught_up)
    return folder, [entry for entry in found if _may_be_new(entry, folder.since)]


def received(message: Json) -> datetime | None:
    return instant(str(message.get("receivedDateTime")))


def _may_be_new(entry: Json, since: datetime) -> bool:
    """A removal, or an update such as a read mark, comes without the time of receipt."""
    at = received(entry)
    return bool(at and at >= since and "@removed" not in entry and not entry.get("isDraft"))


async def _next_page(graph: Graph, name: str, folder: Folder, context: Context) -> tuple[Folder, Json]:
    if folder.link:
        try:
            return folder, await graph.page(folder.link)
        except Rejected:  # 410 as a rule, but expiry has other forms
            structlog.get_logger().warning("sync_token_expired", source=context.name)
            folder = replace(folder, link=None, round=None, filtered=True)
    path = ("mailFolders", await _folder_id(graph, name), "messages", "delta")
    if folder.filtered:
        start = max(folder.since, folder.caught_up - _OVERLAP)
        query = {"$select": _FIELDS, "$filter": f"receivedDateTime ge {stamp(start)}"}
        try:
            return folder, await graph.page(graph.link(*path, query=query))
        except Rejected as error:  # the documented filter has been refused at times
            if error.status != 400:
                raise
    return replace(folder, filtered=False), await graph.page(graph.link(*path, query={"$select": _FIELDS}))


async def _folder_id(graph: Graph, name: str) -> str:
    """Follow a path of display names. The first may be a well-known name, which holds in any language."""
    id = ""
    for step in name.split("/"):
        if not id and step in _WELL_KNOWN:
            id = step
            continue
        path = ("mailFolders", id, "childFolders") if id else ("mailFolders",)
        found = await graph.collection(*path, query={"$select": "displayName", "$top": "200"})
        id = next((one["id"] for one in found if str(one.get("displayName")).casefold() == step), "")
        if not id:
            raise NeedsOperator(f'the mailbox has no folder "{name}"; create it or correct `folders`')
    return id
