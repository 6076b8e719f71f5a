"""The snapshot of an event: enough to tell what changed, and to name the event after its deletion."""

import json
import re
import zlib
from typing import NamedTuple

from heartbeatd.adapter import DAY, HOUR
from heartbeatd_adapters.events.event import LAST_END, Event, Person, written_time
from heartbeatd_adapters.times import instant

_LONGEST_TITLE = 120
_ZONE_SLACK = 12 * HOUR  # a date ends this much later in the last time zone than in UTC
_FOREVER = 2**40


class Known(NamedTuple):
    title: str
    start: str
    seconds: int
    over: int
    """When the event, or its whole series, ends, in seconds since 1970."""
    details: int
    """A checksum of title, place, description and status."""
    rule: int
    """A checksum of the recurrence rule, or 0 for a single event."""
    organizer: str
    own: bool
    """Whether the owner made the event and guests cannot edit it."""
    cancelled: bool = False

    def same_time(self, other: "Known") -> bool:
        # Offsets follow the calendar's zone, which the owner may change.
        return (instant(self.start), self.seconds) == (instant(other.start), other.seconds)

    def occurrence(self, start: str) -> "Known":
        """Return one unedited occurrence of this series."""
        return self._replace(start=start, over=_over(start, self.seconds), rule=0)


BLANK = Known("", "", 0, _FOREVER, 0, 0, "", own=False)


def remember(event: Event, *, own: bool) -> Known:
    start = written_time(event, "start")
    begins, ends = instant(start), instant(written_time(event, "end"))
    seconds = int((ends - begins).total_seconds()) if begins and ends else 0
    # Google writes the parts of a rule in no fixed order.
    rule = sorted(sorted(re.split("[:;]", line)) for line in event.get("recurrence", ()))
    return Known(
        title=event.get("summary", "")[:_LONGEST_TITLE],
        start=start,
        seconds=seconds,
        over=event.get(LAST_END)
        or (_series_over(event["recurrence"], seconds) if rule else _over(start, seconds)),
        details=_checksum([event.get(key, "") for key in ("summary", "location", "description", "status")]),
        rule=_checksum(rule) if rule else 0,
        organizer=organizer(event).get("email", "").lower(),
        own=own,
    )


def organizer(event: Event) -> Person:
    """Return the person who organizes an event. If Google names the calendar itself, use the creator."""
    named: Person = event.get("organizer", {})
    return event.get("creator", named) if named.get("self") else named


def _over(start: str, seconds: int) -> int:
    begins = instant(start)
    return int(begins.timestamp()) + seconds + (0 if "T" in start else _ZONE_SLACK) if begins else _FOREVER


def _series_over(recurrence: list[str], seconds: int) -> int:
    """Return when a series ends, from its rule. Its own times are those of its first meeting."""
    until = re.fullmatch(r"RRULE:.*UNTIL=(\d{8}).*", "\n".join(r for r in recurrence if r[:2] != "EX"))
    return _over(until[1], seconds + DAY) if until else _FOREVER


def _checksum(value: object) -> int:
    return zlib.crc32(json.dumps(value).encode())
