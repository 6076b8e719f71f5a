"""Raises each meeting once, shortly before it starts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field

from heartbeatd.adapter import Duration, Item
from heartbeatd_adapters.events.agenda import agenda_period
from heartbeatd_adapters.events.changes import Owner, has_guests
from heartbeatd_adapters.events.event import Event
from heartbeatd_adapters.events.items import to_reminder
from heartbeatd_adapters.events.snapshot import remember
from heartbeatd_adapters.times import instant

_CACHE_FOR = timedelta(hours=1)
_LATEST = timedelta(hours=1)  # after its start, for a meeting that no poll came in time for
_NO_REMINDER = ("focusTime", "outOfOffice")


def _within_reason(ahead: timedelta | None) -> timedelta | None:
    if ahead is not None and not timedelta(minutes=1) <= ahead <= timedelta(weeks=1):
        raise ValueError('expected from "1m" to "7d", such as "10m"')
    return ahead


RemindBefore = Annotated[
    Duration | None,
    AfterValidator(_within_reason),
    Field(description="Raise each meeting this long before it starts."),
]


def needed_until(now: datetime, ahead: timedelta | None) -> datetime:
    """Return how far ahead meetings must be listed, for the agenda and for an hour of reminders."""
    return max(agenda_period(now)[1], now + (ahead or timedelta()) + _CACHE_FOR)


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
    def of(cls, meetings: Iterable[Event], owner: Owner, now: datetime, ahead: timedelta | None) -> Self:
        """Prepare the reminders, or none if `ahead` is None. Series must have been expanded."""
        if not ahead:
            return cls(now, timedelta(), ())
        found = (_reminder(event, owner, now + ahead + _CACHE_FOR) for event in meetings)
        return cls(now, ahead, tuple(reminder for reminder in found if reminder and now < reminder.until))

    def covers(self, now: datetime) -> bool:
        return self.listed <= now < self.listed + _CACHE_FOR

    def remind(
        self, sent: frozenset[str], now: datetime, *, baseline: bool
    ) -> tuple[frozenset[str], list[Item]]:
        """Return the ids to keep in the cursor in place of `sent`, and the reminders to send now."""
        due = [reminder for reminder in self.reminders if reminder.start - self.ahead <= now < reminder.until]
        if new := [reminder for reminder in due if reminder.item.id not in sent]:
            sent = frozenset(reminder.item.id for reminder in due)
        return sent, [reminder.worded(now) for reminder in new if not baseline or reminder.start >= now]


def _reminder(event: Event, owner: Owner, horizon: datetime) -> Reminder | None:
    start = instant(str(event.get("start", {}).get("dateTime")))  # an all-day event has none
    if (
        not start
        or start > horizon
        or not owner.attends(event)
        or event.get("eventType") in _NO_REMINDER
        or (event.get("transparency") == "transparent" and owner.made(event) and not has_guests(event))
    ):
        return None
    meeting = remember(event, own=owner.made(event))
    until = start + min(timedelta(seconds=meeting.seconds), _LATEST)
    return Reminder(start, until, to_reminder(event, meeting, owner))
