"""Polls an ICS address with conditional requests, and parses the file only when it has changed."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from heartbeatd.adapter import Adapter, Appointment, Changes, Context, in_thread, scrub
from heartbeatd_adapters.events.agenda import Agenda, agenda_period, appointments
from heartbeatd_adapters.events.changes import Owner, edited_since
from heartbeatd_adapters.events.event import Event
from heartbeatd_adapters.events.items import to_items
from heartbeatd_adapters.events.listing import compare_listing
from heartbeatd_adapters.events.reminders import Upcoming, needed_until
from heartbeatd_adapters.events.snapshot import Known
from heartbeatd_adapters.http.body import decompressed
from heartbeatd_adapters.http.fetch import Fetcher, Reply
from heartbeatd_adapters.http.version import Version, short_hash
from heartbeatd_adapters.ical.document import Document, fingerprint, read_calendar
from heartbeatd_adapters.ical.settings import IcalSettings

_OWNER = Owner("", at_home=True)  # the reader marks the owner's addresses as `self`
_SPARE = timedelta(days=30)  # series are expanded this much further than needed, to spare a daily parse
_ADVICE = "check `url`, and `user` and `password` if it needs them"
_ANOTHER = "`url` now leads to another calendar, whose existing events are left out"


@dataclass(frozen=True, slots=True)
class Parsed:
    """What the file held when it was last parsed."""

    at: datetime
    content: str
    """The file's fingerprint."""
    address: str
    """A hash of the URL."""
    events: dict[str, Known]
    agenda: Agenda
    meetings: list[Event]
    """The occurrences up to the agenda's end, if reminders are on."""


@dataclass(frozen=True, slots=True)
class Cursor:
    version: Version
    parsed: Parsed
    reminded: frozenset[str] = frozenset()


class Ical(Adapter[IcalSettings, Cursor]):
    settings_type = IcalSettings
    cursor_type = Cursor

    def __init__(self, settings: IcalSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._fetcher: Fetcher | None = None
        self._upcoming: Upcoming | None = None
        # A file with fresh stamps in it has a new version at every poll. That is not worth a write to disk.
        self._unsaved: tuple[Version, Version] | None = None

    async def changes(self, cursor: Cursor | None) -> Changes[Cursor]:
        now = self.context.now()
        changes = await self._read(cursor, now)
        latest = changes.cursor
        if not (self._upcoming and self._upcoming.covers(now) and cursor and cursor.parsed is latest.parsed):
            self._upcoming = Upcoming.of(latest.parsed.meetings, _OWNER, now, self.settings.remind_before)
        reminded, due = self._upcoming.remind(latest.reminded, now, baseline=not cursor or changes.lost_place)
        if reminded is latest.reminded:
            return changes
        return replace(changes, items=[*changes.items, *due], cursor=replace(latest, reminded=reminded))

    @staticmethod
    def agenda(cursor: Cursor, start: datetime, end: datetime) -> list[Appointment] | None:
        return appointments([cursor.parsed.agenda], start, end)

    async def aclose(self) -> None:
        if self._fetcher:
            await self._fetcher.aclose()

    async def _read(self, cursor: Cursor | None, now: datetime) -> Changes[Cursor]:
        if not self._fetcher:
            self._request = self.settings.request()
            self._fetcher = Fetcher(self._request, self.context.now, _ADVICE)
            view = (
                self._request.url,
                self.settings.addresses,
                bool(self.settings.remind_before),
                self.context.zone,
            )
            self._view = short_hash(repr(view).encode())
        known = cursor.version if cursor and self._is_current(cursor, now) else None
        if self._unsaved and self._unsaved[0] == known:
            known = self._unsaved[1]
        conditions = known.conditions if known and known.is_trusted(now) else {}
        reply = await self._fetcher.fetch(conditions, self._request.target)
        if cursor and reply.status == 304:
            return Changes([], cursor)
        version = Version.of(reply, now, self._view)
        if not (cursor and known and known.body == version.body):
            body, content = await in_thread(lambda: self._content(reply))
            if not (cursor and known and content == cursor.parsed.content):
                period = agenda_period(now)[0], needed_until(now, self.settings.remind_before) + _SPARE
                host, zone, me = self._request.host, self.context.zone, self.settings.addresses
                document = await read_calendar(body, reply.charset, host, period, zone, me)
                return await in_thread(lambda: self._compare(cursor, document, version, content, period))
        if not cursor.version.is_trusted(now):
            return Changes([], replace(cursor, version=version))
        self._unsaved = cursor.version, version
        return Changes([], cursor)

    def _is_current(self, cursor: Cursor, now: datetime) -> bool:
        """Return whether the last parse would still serve, if the file is the same."""
        agenda = cursor.parsed.agenda
        reaches = agenda.start <= now and needed_until(now, self.settings.remind_before) <= agenda.end
        return reaches and cursor.version.settings == self._view

    def _content(self, reply: Reply) -> tuple[bytes, str]:
        body = decompressed(reply, self._request.host)
        return body, fingerprint(body, self._request.host)

    def _compare(
        self,
        cursor: Cursor | None,
        document: Document,
        version: Version,
        content: str,
        period: tuple[datetime, datetime],
    ) -> Changes[Cursor]:
        now, address = version.at, short_hash(self._request.url.encode())
        before = cursor.parsed if cursor else None
        lost = bool(before and before.address != address and not _is_same_calendar(before, document))
        events, changes = compare_listing(
            before.events if before and not lost else {}, document.events, _OWNER, now
        )
        if lost or not before:
            since = None if lost else self.context.backfill_since
            changes = edited_since(changes, since, undated=not self.context.recovering)
        meetings = list(map(_scrubbed, document.meetings)) if self.settings.remind_before else []
        parsed = Parsed(
            now, content, address, events, Agenda.of(document.meetings, _OWNER, *period), meetings
        )
        items = to_items(changes, _OWNER, revision=f"{before.at} {before.content}" if before else "")
        latest = Cursor(version, parsed, cursor.reminded if cursor else frozenset())
        return Changes(items, latest, notice=_ANOTHER if lost else "", lost_place=lost)


def _scrubbed(event: Event) -> Event:
    return event | {key: scrub(event[key]) for key in ("summary", "location", "description", "htmlLink")}


def _is_same_calendar(before: Parsed, document: Document) -> bool:
    return 2 * sum(event["id"] in before.events for event in document.events) > len(before.events)
