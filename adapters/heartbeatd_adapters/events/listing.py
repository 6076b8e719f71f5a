"""Finds the news in a calendar that is read whole, where a deleted event is only absent."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from heartbeatd_adapters.events.changes import Change, Owner, compare, series_id
from heartbeatd_adapters.events.event import LAST_END, Event, occurrence, original_start, written
from heartbeatd_adapters.events.snapshot import Known, remember
from heartbeatd_adapters.times import instant


def compare_listing(
    snapshot: Mapping[str, Known], events: Sequence[Event], owner: Owner, now: datetime
) -> tuple[dict[str, Known], list[Change]]:
    """Compare as `compare` does, and take each known event that is not among `events` as deleted."""
    listed = {event["id"]: event for event in events}
    known = _with_new_ids(snapshot, listed)
    implied = []
    for id in sorted(known.keys() - listed.keys()):
        series = series_id(id)
        if not series or not (series in listed or series in known):
            implied.append({"id": id, "status": "cancelled"})
        elif series in listed and series in known and same_schedule(known[series], listed[series]):
            implied.append(_restored(id, listed[series], known[series]))
        else:
            del known[id]  # the change to its series is the news
    known, changes = compare(known, [*events, *implied], owner, now)
    return {id: entry for id, entry in known.items() if id in listed}, changes


def same_schedule(known: Known, series: Event) -> bool:
    """Return whether a series still has the times that it had."""
    now = remember(series, own=False)
    return series.get("status") != "cancelled" and now.same_time(known) and now.rule == known.rule


def _with_new_ids(snapshot: Mapping[str, Known], listed: Mapping[str, Event]) -> dict[str, Known]:
    """Follow the events whose id alone has changed, since some feeds make up new ids for every request."""
    gone = {entry._replace(own=False): id for id, entry in snapshot.items() if id not in listed}
    known = dict(snapshot)
    for id in sorted(listed.keys() - snapshot.keys()) if gone else ():
        if old := gone.pop(remember(listed[id], own=False), None):
            known[id] = known.pop(old)
    return known


def _restored(id: str, series: Event, known: Known) -> Event:
    """Return an occurrence as its series implies it, now that it is no longer an exception."""
    start, zone = original_start(id), getattr(instant(known.start), "tzinfo", UTC)
    times = {"start": written(start, zone), "end": written(start + timedelta(seconds=known.seconds), zone)}
    shared = {key: value for key, value in series.items() if key not in ("recurrence", LAST_END)}
    return shared | occurrence(series["id"], start, zone) | times
