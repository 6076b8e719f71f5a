"""Validates incoming events, so that a malformed one cannot fail the poll."""

from collections.abc import Callable

from heartbeatd_adapters.events.event import DAMAGE
from heartbeatd_adapters.google.api import Json

_DAMAGED = {DAMAGE: "Google sent part of it in an unknown form"}


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_person(value: object) -> bool:
    keys = ("email", "displayName", "responseStatus")
    return isinstance(value, dict) and all(_is_text(value.get(key, "")) for key in keys)


def _list_of(fits: Callable[[object], bool]) -> Callable[[object], bool]:
    return lambda value: isinstance(value, list) and all(map(fits, value))


_SHAPES: dict[str, Callable[[object], bool]] = {
    **dict.fromkeys(("summary", "description", "htmlLink", "updated", "recurringEventId"), _is_text),
    **dict.fromkeys(("creator", "organizer"), _is_person),
    **dict.fromkeys(("start", "end", "originalStartTime"), lambda value: isinstance(value, dict)),
    "attendees": _list_of(_is_person),
    "recurrence": _list_of(_is_text),
}


def events_of(page: Json) -> list[Json]:
    events = page.get("items") or ()
    return [
        without_malformed(event) for event in events if isinstance(event, dict) and _is_text(event.get("id"))
    ]


def without_malformed(event: Json) -> Json:
    """Drop an event's malformed fields, and mark the event if it had any."""
    sound = {key: value for key, value in event.items() if key not in _SHAPES or _SHAPES[key](value)}
    return event if len(sound) == len(event) else sound | _DAMAGED
