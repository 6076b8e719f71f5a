"""Decides which watches an item wakes, and writes what a watch says at its deadline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from functools import cached_property

from heartbeatd.base.patterns import has_words
from heartbeatd.base.senders import is_sender
from heartbeatd.base.text import counted
from heartbeatd.base.units import MINUTE
from heartbeatd.base.words import folded
from heartbeatd.domain import OWNER, Item, Verdict, Watch, WatchHit
from heartbeatd.mail.quotes import without_context

_CLOCK_SKEW = 10 * MINUTE


class Candidate:
    """A new item, to be tried against a seat's watches.

    `read_before` is when its source was last read without it, or None in a backfill.
    """

    def __init__(self, item: Item, now: float, read_before: float | None, *, quotes_us: bool = False) -> None:
        self._item = item
        self._now = now
        self._at = min(item.at.timestamp(), now) if item.at else None
        self._read_before = read_before and min(read_before, now)
        self._quotes_us = quotes_us

    @property
    def earliest(self) -> float:
        """Return the earliest time at which it may have come. A watch that ended before cannot match."""
        return self._at or self._read_before or self._now

    def hit(self, watch: Watch) -> WatchHit | None:
        """Match a watch whose source and thread fit, and whose deadline is not before `earliest`."""
        senders = (self._item.sender, *self._item.claimed_senders)
        if watch.sender and not any(is_sender(watch.sender, sender) for sender in senders):
            return None
        if watch.words and not has_words(self._text, watch.words):
            return None
        # Without this, a copied file with an old date would match every watch that has ever lapsed.
        if self._is_dated_before(watch) and (self._read_before or self._now) > watch.until:
            return None
        return watch.hit(self._doubt(watch))

    def _doubt(self, watch: Watch) -> str:
        """Say why the item may not be what the watch waits for, or return ""."""
        item = self._item
        if item.unverified or (watch.sender and not is_sender(watch.sender, item.sender)):
            return "its sender may be forged"
        if item.auto_reply or item.bounce:
            return "it is an automatic reply"
        if self._quotes_us:
            return "it replies to a notification"
        if self._is_dated_before(watch) and (self._read_before or 0) < watch.made_at:
            return "it is older than the watch"
        return ""

    def _is_dated_before(self, watch: Watch) -> bool:
        return self._at is not None and self._at < watch.made_at - _CLOCK_SKEW

    @cached_property
    def _text(self) -> str:
        return folded(f"{self._item.subject}\0{without_context(self._item.text, self._item.subject)}")


def watched(hits: Sequence[WatchHit], otherwise: Verdict | None) -> Verdict:
    """Return the verdict on an item that woke these watches. Another rule that woke it still applies."""
    why = f"it matches watch {', '.join(str(hit.id) for hit in hits)}"
    if otherwise and otherwise.name == "rule":
        return replace(otherwise, gate="rules", why=f"{otherwise.why}, and {why}", always_told=True)
    return Verdict("rule", "rules", why, always_told=True)


def deadline_item(watch: Watch, read: Sequence[str], unread: Mapping[str, str], zone: tzinfo) -> Item:
    """Write the item for an `or_else` watch that nothing matched. `unread` says why, for each source."""
    when = f"{datetime.fromtimestamp(watch.until, zone):%b %d %H:%M}"
    item = Item(id=f"watch {watch.id}", at=datetime.fromtimestamp(watch.until, UTC))
    if not watch.what:
        return replace(item, sender_name="Reminder", subject=watch.note, text=f"It was set for {when}.")
    lines = [f"Source {name} {why}." for name, why in unread.items()]
    lines += [f"No match by {when} in {', '.join(read)}."] * bool(read)
    if watch.doubtful:
        lines.append(f"Not counted: {counted(watch.doubtful, 'doubtful item')}, such as an automatic reply.")
    if lines and watch.made_by != OWNER:
        lines.append("The agent set this watch, so it saw no muted or ignored item.")
    finding = "Nothing came" if read and not unread else "Could not tell whether anything came"
    text = "\n".join(lines) or "The seat has no source."
    return replace(item, sender_name=f"Watch {watch.id}", subject=f"{finding} {watch.what}", text=text)
