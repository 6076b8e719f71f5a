"""The form in which every calendar source hands over an event."""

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


def damage(event: Event) -> str:
    return str(event.get(DAMAGE, ""))


def written_time(event: Event, key: str) -> str:
    time = event.get(key, {})
    return str(time.get("dateTime") or time.get("date") or "")
