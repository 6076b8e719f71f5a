"""Finds meetings that start soon. That needs its own query, since sync returns only changes."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from heartbeatd.adapter import Item
from heartbeatd_adapters.calendar.changes import NOT_MEETINGS, Owner, has_guests
from heartbeatd_adapters.calendar.items import to_reminder
from heartbeatd_adapters.calendar.shape import events_of
from heartbeatd_adapters.calendar.snapshot import remember
from heartbeatd_adapters.google.api import Api, Json, instant

_CACHE_FOR = timedelta(hours=1)
_LATEST = timedelta(hours=1)  # after its start, for a meeting that no poll came in time for
_NO_REMINDER = (*NOT_MEETINGS, "focusTime", "outOfOffice")


@dataclass(frozen=True, slots=True)
class Reminder:
    start: datetime
    until: datetime
    item: Item

    def worded(self, now: datetime) -> Item:
        state = "Starting soon" if now <= self.start else "Already started"
        return replace(self.item, subject=f"{state}: {self.item.subject}")


@dataclass(frozen=True, slots=True)
class Upcoming:
    """A cache of one calendar's next meetings, valid for an hour or until the calendar changes."""

    listed: datetime
    ahead: timedelta
    reminders: tuple[Reminder, ...]

    @classmethod
    async def read(cls, api: Api, calendar: str, owner: Owner, now: datetime, ahead: timedelta) -> Self:
        page: Json = {}
        events: list[Json] = []
        while not page or "nextPageToken" in page:
            page = await api.call(
                "events.list",
                expect=("items", "accessRole"),
                calendarId=calendar,
                timeMin=now.isoformat(timespec="seconds"),
                timeMax=(now + ahead + _CACHE_FOR).isoformat(timespec="seconds"),
                pageToken=page.get("nextPageToken"),
                singleEvents=True,  # Google expands the rules, with their zones and exceptions
                orderBy="startTime",
                maxAttendees=50,
            )
            events += events_of(page)
        return cls(now, ahead, tuple(filter(None, (_reminder(event, owner) for event in events))))

    def covers(self, now: datetime) -> bool:
        return self.listed <= now < self.listed + _CACHE_FOR

    def due(self, now: datetime) -> list[Reminder]:
        return [
            reminder for reminder in self.reminders if reminder.start - self.ahead <= now < reminder.until
        ]


def _reminder(event: Json, owner: Owner) -> Reminder | None:
    start = instant(str(event.get("start", {}).get("dateTime")))  # an all-day event has none
    if (
        not start
        or event.get("status") == "cancelled"
        or event.get("eventType") in _NO_REMINDER
        or owner.as_guest(event).get("responseStatus") == "declined"
        or (event.get("transparency") == "transparent" and owner.made(event) and not has_guests(event))
    ):
        return None
    meeting = remember(event, own=owner.made(event))
    until = start + min(timedelta(seconds=meeting.seconds), _LATEST)
    return Reminder(start, until, to_reminder(event, meeting, owner))
