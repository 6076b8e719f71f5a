"""Parses a feed in a child process, deduplicates its entries and builds their items."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

from pydantic import TypeAdapter

from heartbeatd.adapter import DAY, Item, NeedsOperator, Transient, html_to_text, in_thread
from heartbeatd_adapters.feed import reader
from heartbeatd_adapters.feed.reader import MAX_TEXT
from heartbeatd_adapters.http.body import decompressed, run_confined
from heartbeatd_adapters.http.fetch import Reply

Seen = dict[str, int]
"""Maps each entry's id to the time when the entry left the feed, or to 0 while it is present."""

_GONE_SECONDS = 7 * DAY
_GONE_KEPT_LONGER = 500  # the ids that left last are kept however long ago that was


class Text(NamedTuple):
    value: str
    is_html: bool

    def plain(self) -> str:
        return html_to_text(self.value) if self.is_html else self.value


@dataclass(frozen=True)
class Entry:
    guid: str
    link: str
    title: Text
    body: Text
    time: int | None


@dataclass(frozen=True)
class Document:
    title: Text
    entries: list[Entry]


_DOCUMENT = TypeAdapter(Document)


async def read_feed(reply: Reply, host: str) -> Document:
    # Servers give feeds all sorts of types, and under some the feed's own encoding would not count.
    content_type = "application/xml" + (f"; charset={reply.charset}" if reply.charset else "")
    body = await in_thread(lambda: decompressed(reply, host))
    finished = await run_confined(reader, content_type, data=body, cpu_seconds=30)

    match finished.status:
        case 0:
            return await in_thread(lambda: _DOCUMENT.validate_json(finished.stdout))
        case reader.NOT_A_FEED:
            raise Transient(
                f"{host} sent something other than an RSS or Atom feed, perhaps a login page; "
                "check that `url` is the feed's own address, and any credential"
            )
        case reader.CUT_OFF:
            raise Transient(f"{host} sent a feed that is cut off or broken partway; it will be retried")
    raise NeedsOperator(f"the feed at {host} is too large or too broken to read; point `url` at another")


def by_id(entries: list[Entry]) -> dict[str, Entry]:
    """Key entries by guid or link. Duplicates, as when all link to one page, are keyed by content."""
    named = [(_name(entry), entry) for entry in entries]
    uses = Counter(name for name, _ in named)
    return {
        name if uses[name] == 1 else _hash((name, entry.time, entry.title.value, entry.body.value)): entry
        for name, entry in named
        if name
    }


def remembered(seen: Seen, entries: list[Entry], now: datetime) -> Seen:
    """Return the ids to remember: all that are in the feed, and those that left it recently."""
    present = dict.fromkeys(filter(None, (*by_id(entries), *map(_name, entries))), 0)
    time = int(now.timestamp())
    gone = sorted(((left or time, id) for id, left in seen.items() if id not in present), reverse=True)
    return present | {
        id: left
        for rank, (left, id) in enumerate(gone)
        if rank < _GONE_KEPT_LONGER or time - left < _GONE_SECONDS
    }


def to_item(id: str, entry: Entry, *, feed: str, base: str, bulk: bool, now: datetime) -> Item:
    url = ""
    with suppress(ValueError):
        needs_path = not (urlsplit(entry.link).scheme or entry.link.startswith("/"))
        if entry.link and (urlsplit(base).path or not needs_path):
            url = urljoin(base, entry.link)
    at = datetime.fromtimestamp(entry.time, UTC) if entry.time and 0 < entry.time <= now.timestamp() else None
    return Item(
        id=id,
        subject=" ".join(entry.title.plain().split()) or "New entry",
        text=entry.body.plain(),
        sender_name=feed,
        at=at,
        url=url,
        bulk=bulk,
        requested=not bulk,
        degraded="text cut short" if len(entry.body.value) >= MAX_TEXT else "",
    )


def _name(entry: Entry) -> str:
    """Hash an entry's guid, link or content. An empty entry gets an empty name."""
    if entry.guid or entry.link:
        return _hash(entry.guid or entry.link)
    return _hash((entry.title.value, entry.body.value)) if entry.title.value or entry.body.value else ""


def _hash(value: object) -> str:
    return blake2b(ascii(value).encode(), digest_size=8).hexdigest()
