"""Compares events with the snapshot, without I/O."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from heartbeatd_adapters.events.event import Event, Person, damage, written_time
from heartbeatd_adapters.events.snapshot import BLANK, Known, remember
from heartbeatd_adapters.times import instant

KEPT_AFTER_END = timedelta(days=1)
_NOT_MEETINGS = ("birthday", "workingLocation")

Kind = Literal["New", "Moved", "Changed", "Cancelled"]


@dataclass(frozen=True)
class Change:
    kind: Kind
    event: Event
    before: Known | None
    after: Known


@dataclass(frozen=True)
class Owner:
    address: str
    at_home: bool
    """Whether this is the owner's own calendar. Only there does the `self` flag mean the owner."""
    link: str = ""
    """Where the owner opens the calendar, for an event that has no link."""

    def is_(self, person: Person) -> bool:
        return bool(self.at_home and person.get("self")) or person.get("email", "?").lower() == self.address

    def as_guest(self, event: Event) -> Person:
        """Return the owner's entry in the guest list, or an empty one."""
        return next((guest for guest in event.get("attendees", ()) if self.is_(guest)), {})

    def attends(self, event: Event) -> bool:
        """Return whether an event is a meeting that takes place, and that the owner has not declined."""
        return not (
            event.get("status") == "cancelled"
            or event.get("eventType") in _NOT_MEETINGS
            or self.as_guest(event).get("responseStatus") == "declined"
        )

    def made(self, event: Event) -> bool:
        """Return whether the owner created the event on this calendar. No service names editors."""
        return bool(event.get("organizer", {}).get("self")) and self.is_(event.get("creator", {}))


def compare(
    snapshot: Mapping[str, Known], events: Iterable[Event], owner: Owner, now: datetime
) -> tuple[dict[str, Known], list[Change]]:
    known, changes = dict(snapshot), []
    series_first = sorted(events, key=lambda event: "recurringEventId" in event)
    for event in series_first:
        before = known.pop(event["id"], None) or _as_in_series(event, known)
        if event.get("status") == "cancelled":
            after = _cancel(event, before, known)
        elif event.get("eventType") in _NOT_MEETINGS or (owner.made(event) and not has_guests(event)):
            continue
        else:
            own = owner.made(event) and not event.get("guestsCanModify")
            after = known[event["id"]] = remember(event, own=own)
        kind = _kind(before, after)
        if kind and max(after.over, before.over if before else 0) > now.timestamp():
            changes.append(Change(kind, event, before, after))
    horizon = (now - KEPT_AFTER_END).timestamp()
    return {id: entry for id, entry in known.items() if entry.over > horizon}, changes


def edited_since(changes: Iterable[Change], since: datetime | None, *, undated: bool = True) -> list[Change]:
    """Keep the changes to events that were edited since a time, as for a backfill. None keeps none."""

    def is_recent(updated: datetime | None) -> bool:
        return since is not None and (updated >= since if updated else undated)

    return [change for change in changes if is_recent(instant(change.event.get("updated", "")))]


def series_id(event_id: str) -> str:
    """Return the series part of an occurrence's id, which has the form SERIES_TIME."""
    return event_id.rpartition("_")[0]


def _as_in_series(event: Event, known: Mapping[str, Known]) -> Known | None:
    """Return the occurrence as its series implies it. A reply alone makes Google list it separately."""
    series = known.get(event.get("recurringEventId", ""))
    return series.occurrence(written_time(event, "originalStartTime")) if series else None


def _cancel(event: Event, before: Known | None, known: dict[str, Known]) -> Known:
    after = (before or BLANK.occurrence(written_time(event, "originalStartTime")))._replace(cancelled=True)
    if "recurringEventId" in event:
        known[event["id"]] = after  # Google lists it again with every change to its series
    elif after.rule:
        for id in [id for id, entry in known.items() if series_id(id) == event["id"] and not entry.rule]:
            del known[id]
    return after


def _kind(before: Known | None, after: Known) -> Kind | None:
    if not before or before.cancelled:
        return None if after.cancelled else "New"
    if after.cancelled:
        return "Cancelled"
    if not after.same_time(before):
        return "Moved"
    return "Changed" if (before.details, before.rule) != (after.details, after.rule) else None


def has_guests(event: Event) -> bool:
    others = (guest for guest in event.get("attendees", ()) if not guest.get("self"))
    unlisted = event.get("attendeesOmitted") or (damage(event) and "attendees" not in event)
    return bool(unlisted) or any(not guest.get("resource") for guest in others)
