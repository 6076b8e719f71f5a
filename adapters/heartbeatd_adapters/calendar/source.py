"""Polls each calendar separately, so that one failure does not block the others."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import Field, StringConstraints, field_validator

from heartbeatd.adapter import Adapter, Changes, Context, Duration, Failure, Item, OneOrMany, RetryAt
from heartbeatd_adapters.calendar.changes import Owner, compare
from heartbeatd_adapters.calendar.items import to_items
from heartbeatd_adapters.calendar.reminders import Upcoming
from heartbeatd_adapters.calendar.sync import Place, Sync
from heartbeatd_adapters.google.api import Api, instant
from heartbeatd_adapters.google.settings import CALENDAR, GoogleSettings

Cursor = dict[str, Place]

_NEW_ACCOUNT = (
    "the primary calendar now bears another address and is taken for another account's, "
    "so its existing events are left out; look it over for invitations"
)


class CalendarSettings(GoogleSettings):
    calendars: Annotated[tuple[Annotated[str, StringConstraints(min_length=1)], ...], OneOrMany] = Field(
        ("primary",), min_length=1, description='Calendar ids; "primary" is the account\'s own.'
    )
    remind_before: Duration | None = Field(None, description="Raise each meeting this long before it starts.")

    @field_validator("remind_before")
    @classmethod
    def _within_reason(cls, ahead: timedelta | None) -> timedelta | None:
        if ahead is not None and not timedelta(minutes=1) <= ahead <= timedelta(weeks=1):
            raise ValueError('expected from "1m" to "7d", such as "10m"')
        return ahead


class Calendar(Adapter[CalendarSettings, Cursor]):
    settings_type = CalendarSettings
    cursor_type = Cursor

    def __init__(self, settings: CalendarSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._api = Api(CALENDAR, settings, context.now, self.retrier)
        self._upcoming: dict[str, Upcoming] = {}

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
                    places[id], reminders = await self._remind(id, places, now, baseline=before.token is None)
                    items += reminders
                except Failure as failure:
                    problem = failure
            if isinstance(problem, RetryAt):
                more = False
                break
        if problem and not worked:
            raise problem
        latest = cursor if cursor and places == cursor else places
        return Changes(items, latest, more, None if more else problem, notice=notice, lost_place=bool(notice))

    async def _remind(
        self, calendar: str, places: Cursor, now: datetime, *, baseline: bool
    ) -> tuple[Place, list[Item]]:
        place, upcoming = places[calendar], self._upcoming.get(calendar)
        if not (ahead := self.settings.remind_before):
            return place, []
        if not (upcoming and upcoming.covers(now)):
            upcoming = await Upcoming.read(self._api, calendar, self._owner(calendar, places), now, ahead)
            self._upcoming[calendar] = upcoming
        due = upcoming.due(now)
        if new := [reminder for reminder in due if reminder.item.id not in place.reminded]:
            place = replace(place, reminded=frozenset(reminder.item.id for reminder in due))
        return place, [reminder.worded(now) for reminder in new if not baseline or reminder.start >= now]

    def _owner(self, calendar: str, places: Cursor) -> Owner:
        address = self.settings.user or (places["primary"].account if "primary" in places else "")
        return Owner(address, at_home=calendar.lower() in ("primary", address))


def _news(sync: Sync, before: Place, owner: Owner, now: datetime) -> tuple[Place, list[Item]]:
    snapshot, changes = compare(sync.place.events, sync.events, owner, now)
    if before.token is None:
        since = before.backfill_since
        changes = [c for c in changes if since and (instant(c.event.get("updated", "")) or since) >= since]
    revision = f"{sync.calendar} {before.token} {before.page}"
    return replace(sync.place, events=snapshot), to_items(changes, owner, revision)
