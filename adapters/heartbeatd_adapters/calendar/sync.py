"""Reads one calendar's events: by sync token, or by a full listing when there is none."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Self

import structlog

from heartbeatd.adapter import Context, NeedsOperator
from heartbeatd_adapters.calendar.shape import events_of, without_malformed
from heartbeatd_adapters.events.agenda import Agenda
from heartbeatd_adapters.events.changes import KEPT_AFTER_END, series_id
from heartbeatd_adapters.events.snapshot import Known
from heartbeatd_adapters.google.api import Api, Json
from heartbeatd_adapters.google.errors import Rejected

_ADDRESS = re.compile(r"[\w.+'-]+@[\w-]+(\.[\w-]+)+")
_EVENTS_PER_CALL = 2000
_TOKEN_KEPT = timedelta(days=1)  # a quiet poll spares the disk its new token while the old one is younger


@dataclass(frozen=True, slots=True)
class Listing:
    """A full listing in progress, for a baseline or after the sync token has expired."""

    ending_after: datetime
    unlisted: frozenset[str] = frozenset()
    """Known events that the listing has not returned yet. Any left at its end may have been deleted."""


@dataclass(frozen=True, slots=True)
class Place:
    synced: datetime
    """When `token` was stored."""
    token: str | None = None
    """Google's sync token, or None until the baseline is taken."""
    page: str | None = None
    """The token of the next page, during pagination."""
    listing: Listing | None = None
    backfill_since: datetime | None = None
    account: str = ""
    """The primary calendar's address. A different address starts a new baseline."""
    events: dict[str, Known] = field(default_factory=dict)
    """The snapshot by event id, since Google does not say what an edit changed."""
    reminded: frozenset[str] = frozenset()
    """The ids of the reminders that were sent and are still due, so that none is sent twice."""
    agenda: Agenda | None = None

    @classmethod
    def baseline(cls, now: datetime, backfill_since: datetime | None) -> Self:
        return cls(now, listing=Listing(now - KEPT_AFTER_END), backfill_since=backfill_since)


class Sync:
    """Reads a calendar's pages. `place` always covers exactly `events`, even after a failure."""

    def __init__(self, api: Api, calendar: str, place: Place, context: Context) -> None:
        self.calendar = calendar
        self.place = place
        self.events: list[Json] = []
        self.account_changed = False
        self._api = api
        self._context = context
        self._now = context.now()

    async def read(self) -> None:
        while page := await self._next_page():
            await self._take(page)
            if (
                not self.place.page
                or len(self.events) >= _EVENTS_PER_CALL
                or not self._api.retrier.has_time()
            ):
                break

    async def _next_page(self) -> Json | None:
        """Fetch the next page, or return None if reading must restart from the new `place`."""
        place = self.place
        try:
            page = await self._api.call(
                "events.list",
                expect=("nextPageToken", "nextSyncToken"),
                calendarId=self.calendar,
                syncToken=None if place.listing else place.token,
                timeMin=place.listing and place.listing.ending_after.isoformat(timespec="seconds"),
                pageToken=place.page,
                showDeleted=True,
                singleEvents=False,  # otherwise one edit to a series returns hundreds of events
                maxAttendees=50,
                maxResults=500,
            )
        except Rejected as error:
            if error.status == 404:
                raise NeedsOperator(
                    f'the account has no calendar "{self.calendar}"; in `calendars`, give the Calendar ID '
                    "from its settings page"
                ) from None
            if not self.events:  # else they are committed first, and the next poll comes back here
                self._start_listing()
            if self.events or place.listing:
                raise
            structlog.get_logger().warning("sync_token_expired", source=self._context.name)
            return None
        if page.get("accessRole") == "freeBusyReader":
            raise NeedsOperator(
                f'calendar "{self.calendar}" shows only free and busy times; have its details shared'
            )
        # A primary calendar is named after its account, unless its owner has renamed it.
        if self.calendar == "primary" and _ADDRESS.fullmatch(account := str(page.get("summary")).lower()):
            if place.account not in ("", account):
                self.place, self.events = Place.baseline(self._now, self._context.backfill_since), []
                self.account_changed = True
                return None
            self.place = replace(place, account=account)
        return page

    def _start_listing(self) -> None:
        """Start a full listing. The snapshot is kept, so that only differences are reported."""
        listing = Listing(self._now - KEPT_AFTER_END, frozenset(self.place.events))
        self.place = replace(self.place, page=None, listing=listing)

    async def _take(self, page: Json) -> None:
        place, events = self.place, events_of(page)
        listing = place.listing
        if listing:
            listing = replace(listing, unlisted=listing.unlisted - {event["id"] for event in events})
        if "nextPageToken" in page:
            self.place = replace(place, page=page["nextPageToken"], listing=listing)
        elif events or listing or place.page or self._now - place.synced >= _TOKEN_KEPT:
            if listing:
                events += await self._check_missing(listing.unlisted)
            self.place = replace(
                place, synced=self._now, token=page["nextSyncToken"], page=None, listing=None
            )
        self.events += events

    async def _check_missing(self, unlisted: frozenset[str]) -> list[Json]:
        """Cancel the known events that a listing lacks. A series is looked up, as it may have just ended."""
        known, events = self.place.events, []
        for id in sorted(unlisted & known.keys()):
            deleted = {"id": id, "status": "cancelled"}
            if known[id].rule:
                events.append(await self._get(id) or deleted)
            elif series_id(id) not in known:  # otherwise the change to its series is reported
                events.append(deleted)
        return events

    async def _get(self, id: str) -> Json | None:
        try:
            event = await self._api.call("events.get", expect=("id",), calendarId=self.calendar, eventId=id)
        except Rejected:
            return None
        return without_malformed(event)
