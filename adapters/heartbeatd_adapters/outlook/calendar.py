"""Polls a calendar by listing the coming weeks. Graph's calendar delta omits some changes, and can loop."""

import zlib
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple
from urllib.parse import unquote

from heartbeatd.adapter import Changes, Context, FollowUp, Item
from heartbeatd_adapters.events.agenda import Agenda, agenda_period
from heartbeatd_adapters.events.changes import Change, Owner, compare, edited_since, series_id
from heartbeatd_adapters.events.event import Event, occurrence, original_start, written_time
from heartbeatd_adapters.events.items import invited_to, to_items
from heartbeatd_adapters.events.listing import same_schedule
from heartbeatd_adapters.events.reminders import Upcoming
from heartbeatd_adapters.events.snapshot import Known
from heartbeatd_adapters.outlook.errors import Json
from heartbeatd_adapters.outlook.events import key, to_event
from heartbeatd_adapters.outlook.graph import Graph, stamp
from heartbeatd_adapters.outlook.settings import OutlookSettings
from heartbeatd_adapters.times import instant

_OWNER = Owner("", at_home=True, link="https://outlook.office.com/calendar")
_WINDOW = timedelta(days=60)
_MARKS = ("id", "changeKey", "start", "end")
_FIELDS = (
    "changeKey,start,end,type,seriesMasterId,originalStart,recurrence,subject,location,body,isAllDay,isCancelled,"
    "isOrganizer,organizer,attendees,responseStatus,showAs,onlineMeeting,webLink,lastModifiedDateTime"
)


class Listed(NamedTuple):
    graph_id: str
    end: str


@dataclass(frozen=True, slots=True)
class View:
    since: datetime
    """The baseline."""
    changed: datetime
    """When the listing last differed."""
    checksum: int
    end: datetime
    listed: dict[str, Listed]
    """Each meeting in the window, so that one that has left it can be looked up."""
    events: dict[str, Known]
    agenda: Agenda
    reminded: frozenset[str] = frozenset()


class Calendar:
    def __init__(self, graph: Graph, settings: OutlookSettings, context: Context) -> None:
        self._graph, self._settings, self._context = graph, settings, context
        self._upcoming: Upcoming | None = None
        self._masters: dict[str, tuple[int, Json]] = {}
        """Each series that was fetched, with the checksum that its meetings had then."""

    async def changes(self, before: View | None) -> Changes[View]:
        now, view, items = self._context.now(), before, list[Item]()
        start = agenda_period(now)[0]
        current = view and self._upcoming and self._upcoming.covers(now) and view.agenda.start == start
        if not (view and current and _checksum(await self._list(start, ",".join(_MARKS))) == view.checksum):
            view, items = await self._read(before, now)
        assert self._upcoming
        reminded, due = self._upcoming.remind(view.reminded, now, baseline=not before)
        return Changes([*items, *due], replace(view, reminded=reminded))

    async def _read(self, before: View | None, now: datetime) -> tuple[View, list[Item]]:
        start, agenda_end = agenda_period(now)
        found = await self._list(start, _FIELDS)
        checksum, masters = _checksum(found), await self._series_of(found)
        # An occurrence may hold little more than its times.
        found = [masters.get(str(one.get("seriesMasterId")), {}) | one for one in found]
        meetings = [to_event(one, self._context.zone) for one in found]
        listed = {
            m["id"]: Listed(one["id"], written_time(m, "end")) for one, m in zip(found, meetings, strict=True)
        }
        events = {key(id): to_event(master, self._context.zone) for id, master in masters.items()}
        for one, meeting in zip(found, meetings, strict=True):
            # An occurrence in the snapshot was an exception, and has been restored.
            if one.get("type") != "occurrence" or (before and meeting["id"] in before.events):
                events[meeting["id"]] = meeting
        known = dict(before.events) if before else {}
        if before:
            await self._follow_missing(before, listed, events, known, now)
        known, changes = compare(known, events.values(), _OWNER, now)
        if before:
            recent = edited_since(changes, before.since)
            changes = [c for c in changes if c in recent or not _came_into_view(c, before, listed)]
        else:
            changes = edited_since(changes, self._context.backfill_since)
        self._upcoming = Upcoming.of(meetings, _OWNER, now, self._settings.remind_before)
        view = View(
            since=before.since if before else self._context.backfill_since or now,
            changed=before.changed if before and before.checksum == checksum and not changes else now,
            checksum=checksum,
            end=start + _WINDOW,
            listed=listed,
            events=known,
            agenda=Agenda.of(meetings, _OWNER, start, agenda_end),
            reminded=before.reminded if before else frozenset(),
        )
        return view, to_items(
            changes, _OWNER, revision=f"{before.changed} {before.checksum}" if before else ""
        )

    async def _list(self, start: datetime, fields: str) -> list[Json]:
        query = {
            "startDateTime": stamp(start),
            "endDateTime": stamp(start + _WINDOW),
            "$select": fields,
            "$top": "500",
        }
        return await self._graph.collection("calendarView", query=query)

    async def _series_of(self, found: list[Json]) -> dict[str, Json]:
        """Return the master of each series. It is fetched again only if one of its meetings has changed."""
        ids = {id for one in found if isinstance(id := one.get("seriesMasterId"), str)}
        for id in sorted(ids):
            meetings = [one for one in found if one.get("seriesMasterId") == id]
            checksum = _checksum(meetings)
            if id not in self._masters or self._masters[id][0] != checksum or "changeKey" not in meetings[0]:
                self._masters[id] = checksum, await self._graph.find("events", id, select=_FIELDS) or {}
        self._masters = {id: self._masters[id] for id in ids}
        return {id: master for id, (_, master) in self._masters.items() if master}

    async def _follow_missing(
        self,
        before: View,
        listed: dict[str, Listed],
        events: dict[str, Event],
        known: dict[str, Known],
        now: datetime,
    ) -> None:
        """Add to `events` what became of each meeting that has left the window: it was moved or deleted."""
        for id in sorted(before.listed.keys() - listed.keys()):
            graph_id, end = before.listed[id]
            series = series_id(id)
            if (instant(end) or now) < now or (series or id) not in known:
                continue
            if series and series not in events:
                events[series] = await self._look_up(unquote(series), {"id": series})
            if not series:
                events[id] = await self._look_up(graph_id, {"id": id})
            elif same_schedule(known[series], events[series]):
                events[id] = await self._look_up(
                    graph_id, occurrence(series, original_start(id), self._context.zone)
                )
            else:
                known.pop(id, None)  # the change to its series is the news

    async def _look_up(self, graph_id: str, deleted: Event) -> Event:
        found = await self._graph.find("events", graph_id, select=_FIELDS)
        return to_event(found, self._context.zone) if found else deleted | {"status": "cancelled"}


async def what_came_of(graph: Graph, item: Item) -> FollowUp:
    """Say whether the owner has replied to an invitation. It is moot if the event is gone."""
    event = await graph.find("events", unquote(item.thread), select="responseStatus,isCancelled")
    if not event or event.get("isCancelled"):
        return FollowUp("moot")
    reply = (event.get("responseStatus") or {}).get("response")
    if reply in ("none", "notResponded"):
        return FollowUp("nothing")
    # The thread is the series, whose reply may be older than the invitation to one of its meetings.
    return FollowUp("answered", certain=bool(reply) and invited_to(item) == item.thread)


def _checksum(found: list[Json]) -> int:
    return zlib.crc32("".join(sorted(repr([one.get(mark) for mark in _MARKS]) for one in found)).encode())


def _came_into_view(change: Change, before: View, listed: dict[str, Listed]) -> bool:
    """Return whether an event is listed only because the window has moved on to it."""
    id = change.event["id"]
    if id in before.events or id in before.listed:
        return False
    ends = [instant(one.end) for other, one in listed.items() if id in (other, series_id(other))]
    return bool(ends) and all(end and end >= before.end for end in ends)
