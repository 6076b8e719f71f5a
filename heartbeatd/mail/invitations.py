"""Describes the events in an iCalendar part."""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from heartbeatd.mail.text import one_line, tidy

_MAX_LENGTH = 200_000
_MAX_EVENTS = 10
_TITLES = {"REQUEST": "Invitation", "CANCEL": "Cancelled", "REPLY": "Reply to", "COUNTER": "Proposed"}
_LABELS = {"DTSTART": "Starts", "DTEND": "Ends", "DURATION": "Lasts", "RRULE": "Repeats", "LOCATION": "Place"}


class Calendar(NamedTuple):
    events: list[str]
    """The title, time and place of each."""
    description: str
    is_invitation: bool
    is_whole: bool


def read_calendar(text: str) -> Calendar:
    """Read the content lines only, since a sender's time zone rules could take hours to evaluate."""
    from icalendar.parser import Contentlines  # imported late, since most mail has no need of it

    method, is_whole = "", len(text) <= _MAX_LENGTH
    within: list[str] = []
    events: list[dict[str, str]] = []
    lines = Contentlines.from_ical(text[:_MAX_LENGTH])  # type: ignore[no-untyped-call]
    for line in filter(None, lines):
        try:
            name, parameters, value = line.parts()
        except ValueError:
            is_whole = False
            continue
        name = name.upper()
        if name == "METHOD":
            method = value.upper()
        elif name == "BEGIN":
            within.append(value.upper())
            events += [{}] if within[-1] == "VEVENT" else []
        elif name == "END":
            del within[-1:]
        elif within[-1:] == ["VEVENT"]:
            is_time = name in ("DTSTART", "DTEND")
            events[-1][name] = _time(value, str(parameters.get("TZID", ""))) if is_time else value
    return Calendar(
        [_described(event, _TITLES.get(method, "Event")) for event in events[:_MAX_EVENTS]],
        tidy("\n\n".join(event.get("DESCRIPTION", "") for event in events)),
        is_invitation=method != "PUBLISH",
        is_whole=is_whole and len(events) <= _MAX_EVENTS,
    )


def _described(event: dict[str, str], title: str) -> str:
    facts = (f"{label}: {event[name]}" for name, label in _LABELS.items() if event.get(name))
    return "\n".join(map(one_line, [f"{title}: {event.get('SUMMARY', '')}", *facts]))


def _time(value: str, zone: str) -> str:
    """Format a time in the zone that the sender named. A date alone is an all-day event's."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(value)
        value = f"{moment:%a %Y-%m-%d %H:%M %Z}" if "T" in value else f"{moment:%a %Y-%m-%d}"
    return f"{value} {zone}"
