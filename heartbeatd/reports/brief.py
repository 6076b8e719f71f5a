"""Builds a seat's briefing. It only reads, so building one marks nothing as told."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from sqlite3 import Connection
from typing import Generic, TypeVar

from pydantic import ValidationError

from heartbeatd.adapter import Appointment
from heartbeatd.base.secrets import scrub
from heartbeatd.base.text import counted, one_line, span, without_links
from heartbeatd.base.units import DAY
from heartbeatd.config.kinds import adapter_type, cursor_codec, is_calendar
from heartbeatd.config.model import Config
from heartbeatd.domain import Item, Line
from heartbeatd.notify.notes import headline, shown_sender
from heartbeatd.reports.digest import digest_of
from heartbeatd.reports.period import local
from heartbeatd.reports.privacy import may_reach_a_model
from heartbeatd.reports.status import UNWELL, source_statuses
from heartbeatd.reports.watches import Watching, list_watches
from heartbeatd.store import browse, digests, journal, kv, problems, sources, totals, unanswered

T = TypeVar("T")
NOTHING = "Nothing is planned, nothing waits for you, and nothing was held back."
WATCHING = "Watching"
_LISTED = 10
_APPOINTMENTS = 20
_EXAMINED = 1000
"""The most items of one kind that are read, which bounds the time."""
_TEXT = 200


@dataclass(frozen=True)
class Section(Generic[T]):
    entries: list[T]
    more: int = 0
    """How many did not fit."""
    withheld: int = 0
    """How many a model may not see."""


@dataclass(frozen=True)
class Meeting:
    source: str
    title: str
    start: datetime
    end: datetime
    all_day: bool
    place: str


@dataclass(frozen=True)
class Question:
    """The latest item of a thread that asked the owner something and has no known reply."""

    item: int
    source: str
    sender: str
    subject: str
    since: datetime
    url: str


@dataclass(frozen=True)
class Threshold:
    """A condition that still holds, a site that is still down, or an alert that is still firing."""

    source: str
    rows: int
    detail: str
    checked_at: datetime


@dataclass(frozen=True)
class Failing:
    source: str
    health: str
    detail: str
    since: datetime | None


@dataclass(frozen=True)
class HeldBack:
    """What the next digest would list."""

    since: datetime
    count: int
    summary: str
    lines: list[str]
    withheld: int


@dataclass(frozen=True)
class Brief:
    seat: str
    day: date
    calendar: Section[Meeting]
    unread_calendars: list[str]
    """The sources whose agenda for today is not known, so an empty `calendar` may not mean a free day."""
    unanswered: Section[Question]
    thresholds: Section[Threshold]
    watches: Section[Watching]
    held_back: HeldBack
    failing: Section[Failing]


def brief(db: Connection, config: Config, seat: str, now: float, *, for_model: bool = False) -> Brief:
    """Return a seat's briefing, of bounded size. The config may be loaded without its adapters.

    With `for_model`, whatever is ignored, muted or from a source with `agent = false` is only counted.
    Titles, senders, subjects, details and lines are text from outside.
    """
    reader = _Reader(db, config, seat, now, for_model)
    with totals.snapshot(db):
        calendar, unread = reader.calendar()
        waiting = (
            reader.unanswered(),
            reader.thresholds(),
            # A thread's id is a part of its item, and `what` names the thread without it.
            _section([(replace(w, thread="") if for_model else w, True) for w in list_watches(db, seat)]),
        )
        day = local(now, config.zone).date()
        return Brief(seat, day, calendar, unread, *waiting, reader.held_back(), reader.failing())


class _Reader:
    def __init__(self, db: Connection, config: Config, seat: str, now: float, for_model: bool) -> None:
        self._db, self._config, self._seat, self._now, self._for_model = db, config, seat, now, for_model
        self._sources = browse.active_sources(db, seat)

    def calendar(self) -> tuple[Section[Meeting], list[str]]:
        zone = self._config.zone
        start = datetime.combine(local(self._now, zone).date(), time(), zone)
        found, unread = list[tuple[Meeting, bool]](), []
        kinds = kv.get(self._db, kv.DAEMON, "calendar_kinds") or ()
        for row in (row for row in self._sources if row["kind"] in kinds and not row["paused"]):
            name, agenda = row["name"], self._agenda(row["id"], row["kind"], start)
            if agenda is None:
                unread.append(name)
            for one in agenda or ():
                title, place = (one_line(scrub(text), _TEXT) for text in (one.title, one.place))
                shown = self._shows(name, Item(id="", sender=one.organizer, subject=title))
                found.append((Meeting(name, title, one.start, one.end, one.all_day, place), shown))
        found.sort(key=lambda pair: (not pair[0].all_day, pair[0].start))
        return _section(found, _APPOINTMENTS), unread[:_LISTED]

    def unanswered(self) -> Section[Question]:
        latest = {
            (q.source, q.item.thread): q
            for q in unanswered.of_seat(self._db, self._seat, self._now, _EXAMINED)
        }
        found = []
        for queued in sorted(latest.values(), key=lambda queued: -queued.id):
            item, since = queued.item, local(queued.seen_at, self._config.zone)
            about = shown_sender(item), one_line(item.subject, _TEXT), since, item.url
            found.append((Question(queued.id, queued.source, *about), self._shows(queued.source, item)))
        return _section(found)

    def thresholds(self) -> Section[Threshold]:
        found = []
        for row in (row for row in self._sources if not row["paused"]):
            name, zone = row["name"], self._config.zone
            if not (last := journal.last_reading(self._db, self._seat, name)):
                standing = problems.standing(self._db, row["id"], _EXAMINED)
                for queued in (queued for queued in standing if queued.seat == self._seat):
                    detail, at = queued.item.title or queued.item.subject, local(queued.seen_at, zone)
                    shown = self._shows(name, queued.item)
                    found.append((Threshold(name, 0, one_line(detail, _TEXT), at), shown))
            elif last.decision in journal.HOLDING:
                rows, at = int(last.numbers.get("matched", 0)), local(last.last_at, zone)
                shown = self._shows(name, Item(id="", subject=last.detail))
                found.append((Threshold(name, rows, one_line(last.detail, _TEXT), at), shown))
        return _section(found)

    def held_back(self) -> HeldBack:
        db, seat = self._db, self._seat
        since = kv.get(db, seat, "digest") or self._now - DAY
        entries = digests.entries(db, seat, since, latest=_EXAMINED)
        total = len(entries) if len(entries) < _EXAMINED else digests.count(db, seat, since)
        shown = [
            e
            for e in entries
            if e.section == "muted"  # which a digest only counts
            or self._shows(e.source, Item(id="", sender=e.sender, subject=e.subject, list_id=e.list_id))
        ]
        summary, lines = digest_of(db, seat, shown, self._config.daemon.public_url, _LISTED)
        if total > len(entries):
            summary = f"{counted(total, 'item')}; of the latest, {summary}"
        texts = [" ".join(filter(None, (line.headline, line.why, line.url[:_TEXT]))) for line in lines]
        return HeldBack(local(since, self._config.zone), total, summary, texts, len(entries) - len(shown))

    def failing(self) -> Section[Failing]:
        found = []
        for one in source_statuses(self._db, self._now, self._seat):
            if one.health in UNWELL:  # an error can quote what the source read
                detail = one_line(one.detail, _TEXT) * self._shows(one.name, Item(id=""))
                found.append((Failing(one.name, one.health, detail, one.since), True))
        return _section(found)

    def _agenda(self, row: int, kind: str, start: datetime) -> Sequence[Appointment] | None:
        if not is_calendar(kind):  # it has been uninstalled since
            return None
        try:
            cursor = cursor_codec(kind).validate_json(sources.cursor(self._db, row) or b"")
        except ValidationError:
            return None
        return adapter_type(kind).agenda(cursor, start, start + timedelta(days=1))

    def _shows(self, name: str, item: Item) -> bool:
        source = self._config.sources.get(name)
        source = source if source and source.seat == self._seat else None
        return not self._for_model or may_reach_a_model(self._db, source, item, self._now)


def _section(found: Sequence[tuple[T, bool]], most: int = _LISTED) -> Section[T]:
    """Keep the first entries of those that may be shown, and count the rest."""
    shown = [entry for entry, may_show in found if may_show]
    return Section(shown[:most], max(len(shown) - most, 0), len(found) - len(shown))


def paragraphs(found: Brief, now: float) -> dict[str, list[Line]]:
    """Word everything but what was held back, by heading. An empty part is left out."""

    def ago(moment: datetime) -> str:
        return span(now - moment.timestamp())

    def meeting(one: Meeting) -> Line:
        start, end = (
            f"{t:%H:%M}" if t.date() == found.day else f"{t:%a %H:%M}" for t in (one.start, one.end)
        )
        when = "All day" if one.all_day else f"{start}-{end}"
        return Line(f"{when} {one.title or '(no title)'}" + f", at {one.place}" * bool(one.place))

    def question(one: Question) -> Line:
        return Line(f"{headline(one.sender, one.subject)} (#{one.item}, {ago(one.since)} ago)", url=one.url)

    def threshold(one: Threshold) -> Line:
        what = one.source + f", {counted(one.rows, 'row')}" * bool(one.rows)
        return Line(what, title=one.detail and f"{what}: {one.detail}")  # the rows are never logged

    def failing(one: Failing) -> Line:
        since = f" for {ago(one.since)}" if one.since else ""
        return Line(f"{one.source}, {one.health}{since}: {one.detail}".removesuffix(": "))

    unread = [Line(f"the agenda of {name} is not known") for name in found.unread_calendars]
    parts = {
        "Failing": _worded(found.failing, failing),
        "Today": _worded(found.calendar, meeting) + unread,
        "Unanswered": _worded(found.unanswered, question),
        "Standing": _worded(found.thresholds, threshold),
        WATCHING: _worded(found.watches, lambda one: Line(without_links(one.describe()))),
    }
    return {heading: lines for heading, lines in parts.items() if lines}


def _worded(section: Section[T], word: Callable[[T], Line]) -> list[Line]:
    rest = section.more + section.withheld
    return [*map(word, section.entries), *[Line(f"{rest:,} not listed")] * bool(rest)]
