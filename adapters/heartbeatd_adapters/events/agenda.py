"""The meetings of the days around now, which a cursor keeps for `Adapter.agenda`."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from heartbeatd.adapter import Appointment, scrub
from heartbeatd_adapters.events.changes import Owner
from heartbeatd_adapters.events.event import Event, written_time
from heartbeatd_adapters.events.snapshot import organizer
from heartbeatd_adapters.times import instant

_LONGEST_TEXT = 200
_NEVER = datetime(9999, 1, 1, tzinfo=UTC)  # a later time may not exist in another zone


class Entry(NamedTuple):
    title: str
    start: str
    """A time with its offset, or a date if the event lasts all day."""
    end: str
    place: str
    link: str
    organizer: str


def agenda_period(now: datetime) -> tuple[datetime, datetime]:
    """Return a period that holds today and tomorrow in every time zone. It moves only once a day."""
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    return midnight - timedelta(days=1), midnight + timedelta(days=3)


@dataclass(frozen=True, slots=True)
class Agenda:
    start: datetime
    end: datetime
    entries: tuple[Entry, ...]

    @classmethod
    def of(cls, meetings: Iterable[Event], owner: Owner, start: datetime, end: datetime) -> Self:
        """Keep the meetings of a period. Series must have been expanded."""
        entries = (_entry(event) for event in meetings if owner.attends(event))
        return cls(start, end, tuple(entry for entry in entries if _within(entry, start, end, slack=True)))


def appointments(
    agendas: Iterable[Agenda | None], start: datetime, end: datetime
) -> list[Appointment] | None:
    """Merge agendas for `Adapter.agenda`. A meeting that is on two calendars is listed once."""
    found: dict[object, Appointment] = {}
    for agenda in agendas:
        if not (agenda and agenda.start <= start and end <= agenda.end):
            return None
        for entry in agenda.entries:
            if one := _within(entry, start, end):
                found.setdefault((one.start, one.end, one.title, one.place), one)
    return sorted(found.values(), key=lambda one: (one.start, not one.all_day, one.title))


def _entry(event: Event) -> Entry:
    title, place = (scrub(str(event.get(key) or ""))[:_LONGEST_TEXT] for key in ("summary", "location"))
    return Entry(
        title=title or "(no title)",
        start=written_time(event, "start"),
        end=written_time(event, "end"),
        place=place,
        link=scrub(event.get("htmlLink", "")),
        organizer=organizer(event).get("email", "").lower(),
    )


def _within(entry: Entry, start: datetime, end: datetime, *, slack: bool = False) -> Appointment | None:
    """Return an entry in the zone of `start`, if it overlaps the period. `slack` allows for any zone."""
    if not (begins := instant(entry.start)):
        return None
    ends, all_day = min(instant(entry.end) or begins, _NEVER), "T" not in entry.start
    if all_day:
        begins, ends = begins.replace(tzinfo=start.tzinfo), ends.replace(tzinfo=start.tzinfo)
    margin = timedelta(days=slack and all_day)
    if begins >= end + margin or (ends <= start - margin and begins < start - margin):
        return None
    return Appointment(
        title=entry.title,
        start=begins.astimezone(start.tzinfo),
        end=ends.astimezone(start.tzinfo),
        all_day=all_day,
        place=entry.place,
        link=entry.link,
        organizer=entry.organizer,
    )
