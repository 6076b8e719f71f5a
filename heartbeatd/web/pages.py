"""The dashboard's pages. They use the same reports as the CLI, and render off the event loop."""

import re
from collections.abc import Awaitable, Callable, Collection
from functools import wraps
from itertools import islice
from sqlite3 import Connection

from aiohttp import web

from heartbeatd.base.senders import is_sender
from heartbeatd.reports import costs, notices
from heartbeatd.reports.items import Story, list_items, search, story
from heartbeatd.reports.journal import read_journal
from heartbeatd.reports.period import Period, last_days, today
from heartbeatd.reports.quieting import effect_of_label, list_mutes
from heartbeatd.reports.status import UNWELL, Snoozed, SourceStatus, Status, assess, snoozes
from heartbeatd.reports.suggestions import still_open, suggest
from heartbeatd.reports.watches import list_watches
from heartbeatd.store.browse import ItemFilter
from heartbeatd.web.actions import SNOOZE_FOR, mute_card, no_such_item
from heartbeatd.web.chart import spend_chart
from heartbeatd.web.rendering import OUTCOMES, VERDICTS, page
from heartbeatd.web.request import Refusal, RequestContext

PAGE = 50
SEARCH_PATIENCE = 0.1
_FEW = 8
_WORST_FIRST = (*UNWELL, "paused", "starting", "ok")


def _reading(view: Callable[..., web.Response]) -> Callable[..., Awaitable[web.Response]]:
    @wraps(view)
    async def handler(context: RequestContext, *names: str) -> web.Response:
        return await context.read(lambda db: view(db, context, *names))

    return handler


@_reading
def overview(db: Connection, context: RequestContext) -> web.Response:
    seat = _seat(context)
    status = assess(db, context.now, running=True, seat=seat)
    period, periods = _period(db, context, seat)
    report = costs.report(db, period, seat=seat, most=_FEW, by_seat=False)
    suggestions = still_open(suggest(db, [seat] if seat else context.config.seats), context.config)
    return page(
        context,
        "overview",
        seat=seat,
        status=status,
        summary=notices.summary(status),
        notices=notices.notices(status),
        spent_today=notices.spent_today(status),
        outage=context.pipeline.runtime.store.outage,
        watched=sum(source.health != "paused" for source in status.sources),
        ill=[source for source in status.sources if source.health in UNWELL],
        sources=_worst_first(status)[:_FEW],
        report=report,
        periods=periods,
        days=period.days,
        chart=spend_chart(report),
        mutes=list_mutes(db, seat, context.now, PAGE),
        watches=list_watches(db, seat, PAGE),
        suggestions=list(islice(suggestions, _FEW)),
    )


@_reading
def items(db: Connection, context: RequestContext) -> web.Response:
    seat = _seat(context)
    wanted = ItemFilter(
        seat=seat,
        source=context.request.query.get("source") or None,
        verdict=_choice(context, "verdict", VERDICTS),
        became=_choice(context, "outcome", OUTCOMES),
        text=context.request.query.get("q", "").strip() or None,
        before=_number(context, "before"),
    )
    names = sorted(name for name, source in context.config.sources.items() if seat in (None, source.seat))
    found = search(db, wanted, PAGE, SEARCH_PATIENCE)
    return page(
        context, "items", seat=seat, wanted=wanted, found=found, names=names, full=len(found.items) == PAGE
    )


@_reading
def item(db: Connection, context: RequestContext, id: str) -> web.Response:
    if not (found := story(db, int(id), context.now)):
        raise no_such_item()
    return page(
        context,
        "item",
        seat=_seat(context),
        item=found,
        snoozes=[snooze for snooze in snoozes(db, context.now, found.seat) if _covers(snooze, found)],
        snooze_for=SNOOZE_FOR,
        label_effect=effect_of_label(db, found.id),
        **mute_card(db, found.id, context.now),
        done=context.request.query.get("done"),
    )


@_reading
def sources(db: Connection, context: RequestContext) -> web.Response:
    seat, start = _seat(context), _number(context, "start") or 0
    found = _worst_first(assess(db, context.now, running=True, seat=seat))
    start = min(start, max(len(found) - 1, 0) // PAGE * PAGE)
    end = start + PAGE
    return page(
        context, "sources", seat=seat, sources=found[start:end], start=start, end=end, total=len(found)
    )


@_reading
def source(db: Connection, context: RequestContext, name: str) -> web.Response:
    configured = context.config.sources.get(name)
    listed = assess(db, context.now, running=True, seat=configured.seat).sources if configured else []
    if not configured or not (found := [source for source in listed if source.name == name]):
        raise Refusal(404, "There is no such source in the config.")
    period, periods = _period(db, context, configured.seat)
    return page(
        context,
        "source",
        seat=_seat(context),
        source=found[0],
        purpose=configured.keys.purpose,
        notice=notices.about_source(found[0]),
        periods=periods,
        days=period.days,
        report=costs.report(db, period, source=name),
        journal=read_journal(db, name, PAGE),
        items=list_items(db, ItemFilter(source=name), _FEW),
    )


def _period(db: Connection, context: RequestContext, seat: str | None) -> tuple[Period, list[int]]:
    """Return the chosen period and the lengths on offer, which are shorter with many seats."""
    until = today(db, context.now)
    usual = last_days(db, until, one_seat=seat is not None).days
    periods = [1, usual] if usual <= 7 else [1, 7, usual, 90]
    days = _number(context, "days")
    return last_days(db, until, days if days in periods else usual), periods


def _worst_first(status: Status) -> list[SourceStatus]:
    return sorted(status.sources, key=lambda source: _WORST_FIRST.index(source.health))


def _covers(snooze: Snoozed, item: Story) -> bool:
    return (
        snooze.source in (None, item.source)
        and snooze.thread in (None, item.thread)
        and is_sender(snooze.sender or "*", item.sender)
    )


def _seat(context: RequestContext) -> str | None:
    return _choice(context, "seat", context.config.seats) or context.seat


def _choice(context: RequestContext, name: str, valid: Collection[str]) -> str | None:
    if (value := context.request.query.get(name)) and value not in valid:
        raise Refusal(404, f"There is no such {name}.")
    return value or None


def _number(context: RequestContext, name: str) -> int | None:
    if (value := context.request.query.get(name)) and not re.fullmatch("[0-9]{1,18}", value):
        raise Refusal(400, f"`{name}` must be a whole number.")
    return int(value) if value else None
