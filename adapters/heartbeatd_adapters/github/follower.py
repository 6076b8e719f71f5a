"""Polls one list: makes a conditional request, then paginates back to the records already read."""

import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from hashlib import sha256
from heapq import nlargest

from heartbeatd.adapter import Context, Item, NeedsOperator, Transient
from heartbeatd_adapters.github.api import Api, Page, Record, Refused, parse_time
from heartbeatd_adapters.github.cursor import EPOCH, Place, Postponed, Walk
from heartbeatd_adapters.github.listings import Listing
from heartbeatd_adapters.github.reading import Reading

Step = tuple[list[Item], Place]

_OVERLAP = timedelta(hours=1)  # how late a record may show up, and how far our clock may be ahead
_SWEEP_EVERY = timedelta(minutes=30)
_SWEEP_PAGES = 3
_RETRY_FOR = timedelta(minutes=15)
_PAUSE_WHEN_REFUSED = timedelta(minutes=5)  # refusals count against the rate limit
_TIMER_SLACK = timedelta(seconds=4)  # or a poll one tick early would double the interval
_MAX_SEEN = 100
_MAX_POSTPONED = 20
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError)


class Follower:
    """Reads one list. Its own state only saves requests; all that must survive a restart is in `Place`."""

    def __init__(self, listing: Listing, api: Api, owner: str, context: Context) -> None:
        self.listing = listing
        self._api = api
        self._owner = owner
        self._context = context
        self._asked = self._swept = EPOCH
        self._pause = timedelta()
        self._refusal = ""
        self._unchanged: tuple[Place, datetime] | None = None

    def retry_postponed(self, place: Place | None) -> Iterator[Step]:
        if place is None:
            return
        for waiting in place.postponed:
            may_retry = self._context.now() < waiting.until
            try:
                items = self._items(waiting.record, place, waiting.since, may_retry=may_retry)
            except Transient:
                items, others = [], (*place.postponed[1:], waiting)
            else:
                others = place.postponed[1:]
            place = replace(place, postponed=others)
            yield items, place

    def read_page(self, stored: Place | None) -> Iterator[Step]:
        """Read one page in steps. The caller may stop after any step, and resume from that step's place."""
        if stored and stored.walk:
            try:
                page = self._api.page(stored.walk.url, key=self.listing.key)
            except Refused as refusal:  # a link can expire, so the next walk starts from the top
                yield [], replace(stored, walk=None)
                raise NeedsOperator(self._explain(refusal)) from None
            yield from self._read(page, stored, stored.walk)
            return
        now = self._context.now()
        if not self._context.thorough and self._asked <= now < self._asked + self._pause - _TIMER_SLACK:
            if self._refusal:
                raise NeedsOperator(self._refusal)
            return
        sweep = stored is not None and self._sweep_is_due(stored, now)
        page = self._first_page(stored.etag if stored and not sweep else "", now)
        if stored and page.records is None:
            self._unchanged = (stored, now)
            return
        place = stored or self._baseline(page, now)
        if self._unchanged and self._unchanged[0] == stored:
            place = replace(place, covered=self._unchanged[1])
        if sweep:
            self._swept = now
        walk = Walk(url=self.listing.path, etag=page.etag, started=now, sweep=sweep, baseline=not stored)
        yield from self._read(page, place, walk)

    def _sweep_is_due(self, place: Place, now: datetime) -> bool:
        """Return whether to sweep, that is, to look for changes that the first page's ETag does not show."""
        if self.listing.latest_first and not self.listing.stale_etag:
            return False
        return self._context.thorough or abs(now - max(place.swept, self._swept)) >= _SWEEP_EVERY

    def _first_page(self, etag: str, now: datetime) -> Page:
        self._asked, self._pause, self._refusal = now, timedelta(), ""
        try:
            page = self._api.page(self.listing.path, etag=etag, key=self.listing.key)
        except Refused as refusal:
            self._pause, self._refusal = _PAUSE_WHEN_REFUSED, self._explain(refusal)
            raise NeedsOperator(self._refusal) from None
        self._pause = page.poll_interval
        return page

    def _baseline(self, page: Page, now: datetime) -> Place:
        floor = max(filter(None, map(self._stamp, page.records or ())), default=EPOCH)
        return Place(floor=floor, horizon=floor, covered=now, swept=now)

    def _read(self, page: Page, place: Place, walk: Walk) -> Iterator[Step]:
        records = page.records or []
        stamps = [self._stamp(record) for record in records]
        dated = [stamp for stamp in stamps if stamp]
        walk = replace(walk, newest=max([walk.newest, *dated]))
        for record, stamp in zip(records, stamps, strict=True):
            stamp = stamp or place.horizon
            if stamp >= place.horizon and (revision := self._revision(record)) and revision not in place.seen:
                items, place = self._take(record, stamp, place, walk)
                place = replace(place, seen={**place.seen, revision: stamp}, walk=walk)
                yield items, place

        oldest = min(dated, default=place.horizon)
        if self.listing.latest_first:
            goes_on = oldest >= place.horizon
        else:
            recent = max(dated, default=place.horizon) >= place.horizon
            goes_on = recent or (walk.sweep and walk.page < _SWEEP_PAGES)
        if goes_on and page.next_url:
            still_ahead = {revision: stamp for revision, stamp in place.seen.items() if stamp < oldest}
            walk = replace(walk, url=page.next_url, page=walk.page + 1)
            yield [], replace(place, seen=_newest(place.seen) | still_ahead, walk=walk)
        else:
            yield [], _finish(place, walk)

    def _take(self, record: Record, stamp: datetime, place: Place, walk: Walk) -> Step:
        since = max(place.floor, min(place.covered, stamp) - _OVERLAP)
        try:
            items = self._items(record, place, since, may_retry=not walk.baseline)
        except Transient:
            if len(place.postponed) >= _MAX_POSTPONED:
                raise
            waiting = Postponed(record=record, since=since, until=self._context.now() + _RETRY_FOR)
            return [], replace(place, postponed=(*place.postponed, waiting))
        if not walk.baseline:
            return items, place
        news = [item for item in items if item.at and item.at > max(place.floor, walk.started)]
        return news, replace(place, skipped=(*place.skipped, *(i.id for i in items if i not in news)))

    def _items(self, record: Record, place: Place, since: datetime, *, may_retry: bool) -> list[Item]:
        reading = Reading(self._api, self._owner, place.floor, since, may_retry)
        try:
            items = [
                replace(event.item, degraded=reading.degraded)
                for event in self.listing.events(record, reading)
                if not event.own and reading.is_new(event)
            ]
        except _MALFORMED:
            items = [self._unreadable(record)]
        return [item for item in items if item.id not in place.skipped]

    def _unreadable(self, record: Record) -> Item:
        return Item(
            id=f"unreadable:{self.listing.name}:{record.get('id')}:{record.get('updated_at')}",
            subject=f"Something changed in {self.listing.what} on GitHub",
            text="\n".join(str(record[key]) for key in ("subject", "title", "body") if record.get(key)),
            url=str(record.get("html_url") or ""),
            degraded="GitHub sent it in an unknown form",
        )

    def _stamp(self, record: Record) -> datetime | None:
        try:
            return parse_time(self.listing.stamp(record))
        except _MALFORMED:
            return None

    def _revision(self, record: Record) -> str | None:
        """Hash a record's revision, or return None if the record is not wanted in its current state."""
        try:
            if not self.listing.wanted(record):
                return None
            parts: object = [record["id"], self.listing.stamp(record), self.listing.detail(record)]
        except _MALFORMED:
            parts = record
        return sha256(json.dumps(parts).encode()).hexdigest()[:16]

    def _explain(self, refusal: Refused) -> str:
        remedy = self.listing.remedy
        if not self._owner:  # a wrong root refuses everything
            remedy = f"check that `base_url` is the API's root, then {remedy}"
        return f"cannot read {self.listing.what} on GitHub ({refusal}); {refusal.remedy or remedy}"


def _newest(seen: dict[str, datetime]) -> dict[str, datetime]:
    return dict(nlargest(_MAX_SEEN, seen.items(), key=lambda entry: entry[1]))


def _finish(place: Place, walk: Walk) -> Place:
    seen = _newest(place.seen)
    horizon = max(place.horizon, min(walk.newest, walk.started) - _OVERLAP)
    if len(seen) == _MAX_SEEN:  # what was forgotten must not be read again
        horizon = max(horizon, min(walk.started, *seen.values()))
    return replace(
        place,
        horizon=horizon,
        seen={revision: stamp for revision, stamp in seen.items() if stamp >= horizon},
        etag=walk.etag,
        # Between two pages, an unread record can jump to the top. The next walk must still take it whole.
        covered=walk.started if walk.page == 1 else max(place.covered, place.walked),
        walked=walk.started,
        swept=walk.started if walk.sweep else place.swept,
        walk=None,
    )
