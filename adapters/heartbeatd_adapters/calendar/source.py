"""Polls each calendar separately, so that one failure does not block the others."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated

from pydantic import Field, StringConstraints

from heartbeatd.adapter import (
    Adapter,
    Appointment,
    Changes,
    Context,
    Failure,
    FollowUp,
    Item,
    OneOrMany,
    RetryAt,
)
from heartbeatd_adapters.calendar.meetings import list_meetings
from heartbeatd_adapters.calendar.shape import without_malformed
from heartbeatd_adapters.calendar.sync import Place, Sync
from heartbeatd_adapters.events.agenda import Agenda, agenda_period, appointments
from heartbeatd_adapters.events.changes import Owner, compare, edited_since
from heartbeatd_adapters.events.items import answer_to, invited_to, to_items
from heartbeatd_adapters.events.reminders import RemindBefore, Upcoming, needed_until
from heartbeatd_adapters.google.api import Api
from heartbeatd_adapters.google.errors import Rejected
from heartbeatd_adapters.google.settings import CALENDAR, GoogleSettings

Cursor = dict[str, Place]

_HOME = "https://calendar.google.com/"
_NEW_ACCOUNT = (
    "the primary calendar now bears another address and is taken for another account's, "
    "so its existing events are left out; look it over for invitations"
)


class CalendarSettings(GoogleSettings):
    calendars: Annotated[tuple[Annotated[str, StringConstraints(min_length=1)], ...], OneOrMany] = Field(
        ("primary",), min_length=1, description='Calendar ids; "primary" is the account\'s own.'
    )
    remind_before: RemindBefore = None


class Calendar(Adapter[CalendarSettings, Cursor]):
    settings_type = CalendarSettings
    cursor_type = Cursor

    def __init__(self, settings: CalendarSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._api = Api(CALENDAR, settings, context.now, self.retrier)
        self._upcoming: dict[str, Upcoming] = {}
        self._places: Cursor = {}

    async def changes(self, cursor: Cursor | None) -> Changes[Cursor]:
        self.retrier.begin()
        now = self.context.now()
        added = Place.baseline(now, self.context.backfill_since if cursor is None else None)
        places = {id: (cursor or {}).get(id, added) for id in self.settings.calendars}
        items: list[Item] = []
        problem: Failure | None = None
        more = worked = False
        notice = ""
        for id in sorted(places, key=lambda id: id != "primary"):  # first, as it names the owner
            before = places[id]
            sync = Sync(self._api, id, before, self.context)
            current = False
            try:
                await sync.read()
                current = not (sync.place.page or sync.place.listing)
                more |= not current
                worked = True
            except Failure as failure:
                problem = failure
                worked |= (sync.place.page, sync.place.listing) != (before.page, before.listing)
            places[id] = sync.place
            if sync.account_changed:
                notice = _NEW_ACCOUNT
            if sync.events:
                places[id], news = _news(sync, before, self._owner(id, places), now)
                items += news
            if places[id] != before:
                self._upcoming.pop(id, None)
            if current:
                try:
                    places[id], reminders = await self._look_ahead(
                        id, places, now, baseline=before.token is None
                    )
                    items += reminders
                except Failure as failure:
                    problem = failure
            if isinstance(problem, RetryAt):
                more = False
                break
        if problem and not worked:
            raise problem
        self._places = places
        latest = cursor if cursor and places == cursor else places
        return Changes(items, latest, more, None if more else problem, notice=notice, lost_place=bool(notice))

    async def follow_up(self, item: Item) -> FollowUp:
        self.retrier.begin()
        id = invited_to(item)
        calendar = next((name for name, place in self._places.items() if id in place.events), None)
        if not calendar:
            return FollowUp("moot" if id else "unknown")
        try:
            event = await self._api.call("events.get", expect=("id",), calendarId=calendar, eventId=id)
        except Rejected:
            return FollowUp("unknown")
        return answer_to(item, without_malformed(event), self._owner(calendar, self._places))

    @staticmethod
    def agenda(cursor: Cursor, start: datetime, end: datetime) -> list[Appointment] | None:
        return appointments((place.agenda for place in cursor.values()), start, end)

    async def _look_ahead(
        self, calendar: str, places: Cursor, now: datetime, *, baseline: bool
    ) -> tuple[Place, list[Item]]:
        place, upcoming = places[calendar], self._upcoming.get(calendar)
        if not (upcoming and upcoming.covers(now)):
            owner, ahead = self._owner(calendar, places), self.settings.remind_before
            start, end = agenda_period(now)
            meetings = await list_meetings(self._api, calendar, start, needed_until(now, ahead))
            upcoming = self._upcoming[calendar] = Upcoming.of(meetings, owner, now, ahead)
            place = replace(place, agenda=Agenda.of(meetings, owner, start, end))
        reminded, items = upcoming.remind(place.reminded, now, baseline=baseline)
        return place if reminded is place.reminded else replace(place, reminded=reminded), items

    def _owner(self, calendar: str, places: Cursor) -> Owner:
        address = self.settings.user or (places["primary"].account if "primary" in places else "")
        return Owner(address, at_home=calendar.lower() in ("primary", address), link=_HOME)


def _news(sync: Sync, before: Place, owner: Owner, now: datetime) -> tuple[Place, list[Item]]:
    snapshot, changes = compare(sync.place.events, sync.events, owner, now)
    if before.token is None:
        changes = edited_since(changes, before.backfill_since)
    revision = f"{sync.calendar} {before.token} {before.page}"
    return replace(sync.place, events=snapshot), to_items(changes, owner, revision)
