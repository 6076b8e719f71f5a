"""The pages. Each asks the reports that the commands ask, and is rendered off the event loop."""

import re
from collections.abc import Awaitable, Callable, Collection
from functools import wraps
from itertools import islice
from sqlite3 import Connection

from aiohttp import web

from heartbeatd.reports import costs
from heartbeatd.reports.items import Story, list_items, search, story
from heartbeatd.reports.journal import read_journal
from heartbeatd.reports.period import Period, last_days, today
from heartbeatd.reports.status import UNWELL, Snoozed, SourceStatus, Status, assess, snoozes
from heartbeatd.reports.suggestions import still_open, suggest
from heartbeatd.senders import is_sender
from heartbeatd.store.browse import ItemFilter
from heartbeatd.web.actions import SNOOZE_FOR, no_such_item
from heartbeatd.web.chart import spend_chart
from heartbeatd.web.rendering import VERDICTS, page
from heartbeatd.web.visit import Refusal, Visit

PAGE = 50
SEARCH_PATIENCE = 0.1
_FEW = 8
_WORST_FIRST = (*UNWELL, "paused", "starting", "ok")


def _reading(view: Callable[..., web.Response]) -> Callable[..., Awaitable[web.Response]]:
    @wraps(view)
    async def handler(visit: Visit, *names: str) -> web.Response:
        return await visit.read(lambda db: view(db, visit, *names))

    return handler


@_reading
def overview(db: Connection, visit: Visit) -> web.Response:
    seat = _choice(visit, "seat", visit.config.seats)
    status = assess(db, visit.now, running=True, seat=seat)
    period, periods = _period(db, visit, seat)
    report = costs.report(db, period, seat=seat, most=_FEW, by_seat=False)
    suggestions = still_open(suggest(db, [seat] if seat else visit.config.seats), visit.config)
    return page(
        visit,
        "overview",
        seat=seat,
        status=status,
        outage=visit.pipeline.runtime.store.outage,
        watched=sum(source.health != "paused" for source in status.sources),
        ill=[source for source in status.sources if source.health in UNWELL],
        sources=_worst_first(status)[:_FEW],
        report=report,
        periods=periods,
        days=period.days,
        chart=spend_chart(report),
        suggestions=list(islice(suggestions, _FEW)),
    )


@_reading
def items(db: Connection, visit: Visit) -> web.Response:
    seat = _choice(visit, "seat", visit.config.seats)
    wanted = ItemFilter(
        seat=seat,
        source=visit.request.query.get("source") or None,
        verdict=_choice(visit, "verdict", VERDICTS),
        text=visit.request.query.get("q", "").strip() or None,
        before=_number(visit, "before"),
    )
    names = sorted(name for name, source in visit.config.sources.items() if seat in (None, source.seat))
    found = search(db, wanted, PAGE, SEARCH_PATIENCE)
    return page(
        visit, "items", seat=seat, wanted=wanted, found=found, names=names, full=len(found.items) == PAGE
    )


@_reading
def item(db: Connection, visit: Visit, id: str) -> web.Response:
    if not (found := story(db, int(id), visit.now)):
        raise no_such_item()
    return page(
        visit,
        "item",
        seat=_choice(visit, "seat", visit.config.seats),
        item=found,
        snoozes=[snooze for snooze in snoozes(db, visit.now, found.seat) if _covers(snooze, found)],
        snooze_for=SNOOZE_FOR,
        done=visit.request.query.get("done"),
    )


@_reading
def sources(db: Connection, visit: Visit) -> web.Response:
    seat, start = _choice(visit, "seat", visit.config.seats), _number(visit, "start") or 0
    found = _worst_first(assess(db, visit.now, running=True, seat=seat))
    end = start + PAGE
    return page(visit, "sources", seat=seat, sources=found[start:end], start=start, end=end, total=len(found))


@_reading
def source(db: Connection, visit: Visit, name: str) -> web.Response:
    configured = visit.config.sources.get(name)
    listed = assess(db, visit.now, running=True, seat=configured.seat).sources if configured else []
    if not configured or not (found := [source for source in listed if source.name == name]):
        raise Refusal(404, "There is no such source in the config.")
    period, _ = _period(db, visit, configured.seat)
    return page(
        visit,
        "source",
        seat=_choice(visit, "seat", visit.config.seats),
        source=found[0],
        purpose=configured.keys.purpose,
        report=costs.report(db, period, seat=configured.seat, source=name),
        journal=read_journal(db, name, PAGE),
        items=list_items(db, ItemFilter(source=name), _FEW),
    )


def _period(db: Connection, visit: Visit, seat: str | None) -> tuple[Period, list[int]]:
    """And the lengths on offer, which for many seats are short."""
    until = today(db, visit.now)
    usual = last_days(db, until, one_seat=seat is not None).days
    periods = [1, usual] if usual <= 7 else [7, usual, 90]
    days = _number(visit, "days")
    return last_days(db, until, days if days in periods else usual), periods


def _worst_first(status: Status) -> list[SourceStatus]:
    return sorted(status.sources, key=lambda source: _WORST_FIRST.index(source.health))


def _covers(snooze: Snoozed, item: Story) -> bool:
    return (
        snooze.source in (None, item.source)
        and snooze.thread in (None, item.thread)
        and is_sender(snooze.sender or "*", item.sender)
    )


def _choice(visit: Visit, name: str, valid: Collection[str]) -> str | None:
    if (value := visit.request.query.get(name)) and value not in valid:
        raise Refusal(404, f"There is no such {name}.")
    return value or None


def _number(visit: Visit, name: str) -> int | None:
    if (value := visit.request.query.get(name)) and not re.fullmatch("[0-9]{1,18}", value):
        raise Refusal(400, f"`{name}` must be a whole number.")
    return int(value) if value else None
