"""Parses a feed in a child process, deduplicates its entries and builds their items."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

from pydantic import TypeAdapter

from heartbeatd.adapter import (
    DAY,
    Failure,
    Item,
    NeedsOperator,
    Transient,
    decode_text,
    html_to_text,
    in_thread,
)
from heartbeatd_adapters.fallback.unreadable import marked
from heartbeatd_adapters.feed import reader
from heartbeatd_adapters.feed.json_feed import read_json_feed
from heartbeatd_adapters.feed.reader import MAX_TEXT
from heartbeatd_adapters.http.body import decompressed, run_confined
from heartbeatd_adapters.http.fetch import Reply

Seen = dict[str, int]
"""Maps each entry's id to the time when the entry left the feed, or to 0 while it is present."""

Marks = dict[str, tuple[str, str]]
"""Maps each remembered id to hashes of its entry's content, with the link and without."""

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
    decoded: "Entry | None" = None
    """The entry as it is shown, if the feed is not UTF-8. Its id is still made from the other fields."""


@dataclass(frozen=True)
class Document:
    title: Text
    entries: list[Entry]


_DOCUMENT = TypeAdapter(Document)


async def read_feed(reply: Reply, host: str) -> Document:
    """Read a feed. Its ids come from its bytes, which tell apart even the entries that decode alike."""
    body = await in_thread(lambda: decompressed(reply, host))
    text = (await in_thread(lambda: decode_text(body, reply.charset))).text
    if text.lstrip().startswith("{") and (feed := await in_thread(lambda: read_json_feed(text))):
        return _DOCUMENT.validate_python(feed)
    document = await _parsed(text.encode(), "utf-8", host)
    if text.encode() != body:
        with suppress(Failure, ValueError):
            pairs = zip((await _parsed(body, reply.charset, host)).entries, document.entries, strict=True)
            return replace(document, entries=[replace(raw, decoded=shown) for raw, shown in pairs])
    return document


async def _parsed(body: bytes, charset: str | None, host: str) -> Document:
    # Servers give feeds all sorts of types, and under some the feed's own encoding would not count.
    content_type = "application/xml" + (f"; charset={charset}" if charset else "")
    finished = await run_confined(reader, content_type, data=body, cpu_seconds=30)

    match finished.status:
        case 0:
            return await in_thread(lambda: _DOCUMENT.validate_json(finished.stdout))
        case reader.NOT_A_FEED:
            raise Transient(
                f"{host} sent something other than an RSS or Atom feed or a JSON Feed, perhaps a login page; "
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


def marks_of(entries: Mapping[str, Entry]) -> Marks:
    def hashes(entry: Entry) -> tuple[str, str]:
        content = _hash((entry.title.value, entry.body.value, entry.time))
        return _hash((content, entry.link)), content

    return {id: hashes(entry) for id, entry in entries.items()}


def regenerated(entries: Mapping[str, Entry], seen: Seen, marks: Marks) -> dict[str, str]:
    """Map each id that was regenerated to its entry's new id.

    The old id must have left the feed, or the entry is a repeated alert. An entry with no date, or with
    another link, is recognized only when every id has changed at once.
    """
    unseen = marks_of({id: entry for id, entry in entries.items() if id not in seen})
    all_changed = len(unseen) == len(entries)
    gone: dict[str, list[str]] = {}
    for id in sorted(marks.keys() - entries.keys()):
        for mark in marks[id]:
            gone.setdefault(mark, []).append(id)
    varied = all_changed and len({content for _, content in unseen.values()} & gone.keys()) > 1
    was: dict[str, str] = {}
    for id, (exact, content) in unseen.items():
        entry = entries[id]
        candidates = gone.get(exact, []) + (gone.get(content, []) if varied else [])
        for old in candidates:
            if old not in was and (
                entry.time or (all_changed and not seen.get(old) and (varied or entry.link))
            ):
                was[old] = id
                break
    return was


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
    entry, url = entry.decoded or entry, ""
    with suppress(ValueError):
        needs_path = not (urlsplit(entry.link).scheme or entry.link.startswith("/"))
        if entry.link and (urlsplit(base).path or not needs_path):
            url = urljoin(base, entry.link)
    at = datetime.fromtimestamp(entry.time, UTC) if entry.time and 0 < entry.time <= now.timestamp() else None
    item = Item(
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
    return marked(item)


def _name(entry: Entry) -> str:
    """Hash an entry's guid, link or content. An empty entry gets an empty name."""
    if entry.guid or entry.link:
        return _hash(entry.guid or entry.link)
    return _hash((entry.title.value, entry.body.value)) if entry.title.value or entry.body.value else ""


def _hash(value: object) -> str:
    return blake2b(ascii(value).encode(), digest_size=8).hexdigest()
