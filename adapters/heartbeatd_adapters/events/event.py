"""The form in which every calendar source hands over an event."""

from datetime import UTC, date, datetime, tzinfo
from typing import Any

Event = dict[str, Any]
"""An event in the JSON form of Google's Calendar API, to which the other sources convert theirs.

Only `id` is required. An occurrence that differs from its series has the id SERIES_TIME, and names the series
in `recurringEventId`. No other id that a converter makes may hold an underscore.
"""
Person = dict[str, Any]

DAMAGE = "heartbeatd.damage"
"""An extra key that says what could not be read."""
LAST_END = "heartbeatd.lastEnd"
"""An extra key for the end of a series' last meeting, in seconds since 1970, if its rule does not say."""


def written(time: date, zone: tzinfo) -> dict[str, str]:
    """Return an event's `start` or `end`, from a date or from a time with a zone."""
    if isinstance(time, datetime):
        return {"dateTime": time.astimezone(zone).isoformat()}
    return {"date": time.isoformat()}


def occurrence(series: str, original: date, zone: tzinfo) -> Event:
    """Return the keys that name a meeting of a series, by the time that the series gives it."""
    name = (
        f"{original.astimezone(UTC):%Y%m%dT%H%M%SZ}"
        if isinstance(original, datetime)
        else f"{original:%Y%m%d}"
    )
    return {
        "id": f"{series}_{name}",
        "recurringEventId": series,
        "originalStartTime": written(original, zone),
    }


def original_start(occurrence_id: str) -> date:
    name = occurrence_id.rpartition("_")[2]
    return datetime.fromisoformat(name) if "T" in name else date.fromisoformat(name)


def damage(event: Event) -> str:
    return str(event.get(DAMAGE, ""))


def written_time(event: Event, key: str) -> str:
    time = event.get(key, {})
    return str(time.get("dateTime") or time.get("date") or "")
