"""A published calendar file."""

from datetime import UTC, datetime, timedelta

from tests.fakes.web import FakeWeb


def when(time):
    return (
        f":{time.astimezone(UTC):%Y%m%dT%H%M%SZ}"
        if isinstance(time, datetime)
        else f";VALUE=DATE:{time:%Y%m%d}"
    )


def event(uid, title, start, *lines, stamp="20200101T000000Z"):
    """`start` is a time, a date, or the rest of the DTSTART line. A meeting lasts half an hour."""
    times = [f"DTSTART{start}" if isinstance(start, str) else f"DTSTART{when(start)}"]
    if isinstance(start, datetime):
        times.append(f"DTEND{when(start + timedelta(minutes=30))}")
    return "\r\n".join(
        ["BEGIN:VEVENT", f"UID:{uid}", f"DTSTAMP:{stamp}", f"SUMMARY:{title}", *times, *lines, "END:VEVENT"]
    )


def calendar(*parts):
    return "\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:test", *parts, "END:VCALENDAR", ""])


class FakeIcal(FakeWeb):
    def __init__(self, clock):
        super().__init__()
        self.clock = clock
        self.table = {"kind": "ical", "url": f"{self.url}/private-5f3a9c/basic.ics"}
        self.show()

    def show(self, *parts, **options):
        self.parts = parts
        self.serve(calendar(*parts), "text/calendar", **options)

    def add(self, *parts):
        self.show(*self.parts, *parts)
