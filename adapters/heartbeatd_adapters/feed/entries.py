"""Which entries are new, and each as an item."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import blake2b
from urllib.parse import urljoin

from heartbeatd.adapter import DAY, Item
from heartbeatd_adapters.feed.document import Entry
from heartbeatd_adapters.feed.reader import MAX_TEXT

Seen = dict[str, int]
"""Each id with the time at which it left the feed, or 0 while it is there."""

_GONE_SECONDS = 7 * DAY
_GONE_KEPT_LONGER = 500  # the ids that left last are kept however long ago that was


def by_id(entries: list[Entry]) -> dict[str, Entry]:
    """Entries that share a name, as when all link to one status page, are told apart by what they say."""
    named = [(_name(entry), entry) for entry in entries]
    uses = Counter(name for name, _ in named)
    return {
        name if uses[name] == 1 else _hash((name, entry.time, entry.title.value, entry.body.value)): entry
        for name, entry in named
        if name
    }


def remembered(seen: Seen, entries: list[Entry], now: datetime) -> Seen:
    """An id is never forgotten while it is in the feed."""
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
        url = entry.link and urljoin(base, entry.link)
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
    """Empty for an entry with nothing in it."""
    if entry.guid or entry.link:
        return _hash(entry.guid or entry.link)
    return _hash((entry.title.value, entry.body.value)) if entry.title.value or entry.body.value else ""


def _hash(value: object) -> str:
    return blake2b(ascii(value).encode(), digest_size=8).hexdigest()
