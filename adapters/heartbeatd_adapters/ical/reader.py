"""The child process that prints an ICS file's events, and a period's meetings, as JSON.

Arguments: the period's start and end, the owner's zone, and their addresses.
Stdin: the unfolded file in UTF-8, a character for each byte.
"""

import json
import re
import signal
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime, timedelta
from hashlib import sha256
from typing import Any
from zoneinfo import ZoneInfo

from tzlocal import get_localzone

from heartbeatd_adapters.events.event import DAMAGE, LAST_END, Event, Person, occurrence, written

_MAX_TEXT = 20_000
_MAX_MEETING_TEXT = 2000  # a cursor holds one copy for each occurrence
_MAX_MEETINGS = 1000
_MAX_GUESTS = 50
_SECONDS_EACH = 2
_REPLIES = {"ACCEPTED": "accepted", "TENTATIVE": "tentative", "DECLINED": "declined"}
_TEXTS = {"summary": "SUMMARY", "location": "LOCATION", "description": "DESCRIPTION"}


class TooSlow(BaseException):
    """Not an `Exception`, so that no library catches it."""


def _give_up(*_: object) -> None:
    raise TooSlow


@contextmanager
def _isolated() -> Iterator[None]:
    """Abandon a step that fails or takes too long, so that one broken event cannot hide the others."""
    with suppress(Exception, TooSlow):
        signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS_EACH)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _blocks(text: str, name: str) -> list[str]:
    """Return each component of a type. One that lacks its last line ends where the next begins."""
    bodies = re.split(rf"(?im)^BEGIN:{name}\s*?$", text)[1:]
    ends = re.compile(rf"(?im)^END:(?:{name}|VCALENDAR)\s*?$")
    return [f"BEGIN:{name}{ends.split(body, 1)[0]}END:{name}\n" for body in bodies]


def _line(block: str, name: str) -> str:
    found = re.search(rf"(?im)^{name}(?:;[^:\n]*)?:(.*)", block)
    return found[1].strip() if found else ""


def _all(component: Any, name: str) -> list[Any]:
    value = component.get(name, [])
    return value if isinstance(value, list) else [value]


def _text(component: Any, name: str) -> str:
    return str(next(iter(_all(component, name)), ""))[:_MAX_TEXT]


def _series(text: str) -> dict[str, list[str]]:
    """Group the events by id: each series with its exceptions."""
    groups = defaultdict[str, list[str]](list)
    for whole in _blocks(text, "VEVENT"):
        block = re.sub(r"(?ims)^BEGIN:VALARM.*?^END:VALARM\s*", "", whole)  # an alarm has a UID of its own
        groups[_line(block, "UID") or _line(block, "SUMMARY") + _line(block, "DTSTART")].append(block)
    for uid, blocks in list(groups.items()):
        # Of two copies the later revision counts. Some feeds give one UID to different events.
        firsts = [block for block in blocks if not _line(block, "RECURRENCE-ID")]
        if len(firsts) > 1:
            latest = max(map(_sequence, firsts))
            starts = {_line(block, "DTSTART"): block for block in firsts if _sequence(block) == latest}
            (_, first), *others = sorted(starts.items())
            groups[uid] = [first, *(block for block in blocks if _line(block, "RECURRENCE-ID"))]
            groups.update({f"{uid} {start}": [block] for start, block in others})
    return {
        sha256(uid.encode()).hexdigest()[:24]: sorted(blocks, key=_sequence) for uid, blocks in groups.items()
    }


def _sequence(block: str) -> str:
    return _line(block, "SEQUENCE").zfill(10)


def _unreadable(id: str, block: str) -> Event:
    """Return what can be had of a broken event. A broken exception must not replace its series."""
    day = re.search(r"\d{8}", _line(block, "DTEND") or _line(block, "DTSTART"))
    event: Event = {key: _line(block, name)[:_MAX_TEXT] for key, name in _TEXTS.items()}
    with suppress(ValueError):
        if day and not _line(block, "RRULE"):  # so that the removal of an old one is no news
            event[LAST_END] = int((datetime.fromisoformat(f"{day[0]}T00Z") + timedelta(days=2)).timestamp())
    return event | {"id": id + re.sub(r"\D", "", _line(block, "RECURRENCE-ID"))}


def _owners_zone(key: str) -> ZoneInfo:
    try:
        return ZoneInfo(key)
    except (KeyError, ValueError):  # the machine's own zone may have no name
        return get_localzone()


class Reader:
    def __init__(self, text: str, start: str, end: str, zone: str, *me: str) -> None:
        import icalendar

        self.events: dict[str, Event] = {}
        self.meetings: list[Event] = []
        self._me = me
        self._zone = self._floating = _owners_zone(zone)
        self._calendar = icalendar.Calendar()
        with suppress(KeyError, ValueError, OSError):
            self._floating = ZoneInfo(_line(text, "X-WR-TIMEZONE"))
            self._calendar["X-WR-TIMEZONE"] = self._floating.key
        self._start, self._end = (datetime.fromisoformat(t).astimezone(self._floating) for t in (start, end))
        for block in _blocks(text, "VTIMEZONE"):
            with _isolated():
                icalendar.Timezone.from_ical(block)  # the library remembers it by its name

    def read(self, id: str, blocks: list[str]) -> None:
        import icalendar

        components: list[Any] = []
        events: dict[str, Event] = {}
        for block in blocks:
            found = [_unreadable(id, block)]
            with _isolated():
                component = icalendar.Event.from_ical(block)
                component["UID"] = id
                read = self._event(id, component)
                found = [read, *self._exclusions(read, component)]
                components.append(component)
            events |= {
                event["id"]: event for event in found if not events.get(event["id"], {}).get("excluded")
            }
        if events.get(id, {}).get("status") == "cancelled":
            self.events[id] = events[id]  # its exceptions go with it
            return
        timed = [event for event in events.values() if "start" in event]
        if any("recurrence" in event for event in timed):
            expanded = False
            with _isolated():
                timed, expanded = self._expand(events[id], components), True
            if not expanded:
                events[id][DAMAGE] = "its repetitions could not be worked out"
        self.events |= events
        self.meetings += [
            event | {"description": event["description"][:_MAX_MEETING_TEXT]}
            for event in timed
            if self._in_period(event)
        ]

    def _expand(self, series: Event, components: list[Any]) -> list[Event]:
        """Return a series' meetings in the period, and note its end if its rule gives only a count."""
        import recurring_ical_events

        self._calendar.subcomponents = components
        query = recurring_ical_events.of(self._calendar)
        rules = [rule for rule in series["recurrence"] if rule.startswith("RRULE")]
        if all("COUNT=" in rule for rule in rules):
            for last in deque[Any](query.all(), maxlen=1):
                series[LAST_END] = int(self._aware(last["DTEND"].dt).timestamp())
        found = query.between(self._start, self._end)
        if len(found) > _MAX_MEETINGS:
            raise TooSlow
        return [self._event(series["id"], meeting) for meeting in found]

    def _event(self, id: str, component: Any) -> Event:
        from recurring_ical_events import EventAdapter

        times = EventAdapter(component)  # unlike icalendar, it accepts what clients write against the rules
        start, end = times.start, times.end
        link = _text(component, "URL")
        event: Event = {
            "id": id,
            **{key: _text(component, name) for key, name in _TEXTS.items()},
            "status": _text(component, "STATUS").lower() or "confirmed",
            "transparency": _text(component, "TRANSP").lower(),
            "htmlLink": link if link.startswith(("https://", "http://")) else "",
            "hangoutLink": _text(component, "X-GOOGLE-CONFERENCE") or _text(component, "CONFERENCE"),
            "start": self._written(start),
            "end": self._written(end),
            **self._people(component),
        }
        with suppress(KeyError, AttributeError, ValueError):
            edited = (
                component.get("LAST-MODIFIED") or component["CREATED"]
            )  # DTSTAMP may be the request's time
            event["updated"] = self._aware(edited.dt).isoformat()
        if "RECURRENCE-ID" in component:
            event |= self._occurrence(id, component["RECURRENCE-ID"].dt, start)
        elif rules := [f"{n}:{v.to_ical().decode()}" for n in ("RRULE", "RDATE") for v in _all(component, n)]:
            event["recurrence"] = rules
        if "TZID" in component["DTSTART"].params and isinstance(start, datetime) and not start.tzinfo:
            event[DAMAGE] = "its time zone is unknown, so its time may be wrong"
        elif component.errors:
            event[DAMAGE] = "part of it is not valid iCalendar"
        return event

    def _exclusions(self, series: Event, component: Any) -> Iterator[Event]:
        """Yield each excluded date as a cancelled occurrence."""
        for dates in _all(component, "EXDATE") if "recurrence" in series else ():
            for excluded in getattr(dates, "dts", ()):
                name = self._occurrence(series["id"], excluded.dt, component["DTSTART"].dt)
                yield name | {"status": "cancelled", "excluded": True}

    def _occurrence(self, id: str, original: date, start: date) -> Event:
        if isinstance(start, datetime) and isinstance(original, datetime) and not original.tzinfo:
            original = original.replace(tzinfo=start.tzinfo)
        return occurrence(
            id, self._aware(original) if isinstance(original, datetime) else original, self._zone
        )

    def _people(self, component: Any) -> Event:
        """Return the organizer and guests. In the owner's own calendar, an event with neither is theirs."""
        guests = sorted(map(self._person, _all(component, "ATTENDEE")), key=lambda guest: not guest["self"])
        organizer = next(
            map(self._person, _all(component, "ORGANIZER")), {"self": bool(self._me and not guests)}
        )
        return {"organizer": organizer, "creator": organizer, "attendees": guests[:_MAX_GUESTS]}

    def _person(self, value: Any) -> Person:
        address = str(value.params.get("EMAIL") or value).lower().removeprefix("mailto:")
        return {
            "email": address if "@" in address else "",
            "displayName": str(value.params.get("CN", "")),
            "self": address in self._me,
            "resource": str(value.params.get("CUTYPE")).upper() in ("ROOM", "RESOURCE"),
            "responseStatus": _REPLIES.get(str(value.params.get("PARTSTAT")).upper(), "needsAction"),
        }

    def _aware(self, time: date) -> datetime:
        """Return a moment. A floating time, or a date, is in the calendar's zone, or else the owner's."""
        moment = time if isinstance(time, datetime) else datetime.combine(time, datetime.min.time())
        return moment if moment.tzinfo else moment.replace(tzinfo=self._floating)

    def _written(self, time: date) -> dict[str, str]:
        return written(self._aware(time) if isinstance(time, datetime) else time, self._zone)

    def _in_period(self, event: Event) -> bool:
        start, end = (self._aware(datetime.fromisoformat(*event[key].values())) for key in ("start", "end"))
        return start < self._end + timedelta(days=1) and end > self._start - timedelta(days=1)


def main(*arguments: str) -> None:
    signal.signal(signal.SIGVTALRM, _give_up)
    text = sys.stdin.buffer.read().decode().encode("latin-1").decode()
    reader = Reader(text, *arguments)
    for id, blocks in sorted(_series(text).items()):
        reader.read(id, blocks)
    output = json.dumps([list(reader.events.values()), reader.meetings], ensure_ascii=False)
    sys.stdout.buffer.write(output.encode(errors="replace"))


if __name__ == "__main__":
    main(*sys.argv[1:])
