"""Checks that a site is up, and turns the results into outages, recoveries and reports of flapping."""

import html
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import anyio
import httpx

from heartbeatd.adapter import Changes, Context, Failure, Item, Reading, in_thread, span
from heartbeatd_adapters.fallback.content import digest
from heartbeatd_adapters.fallback.standing import is_due
from heartbeatd_adapters.http.body import link_of, text_of
from heartbeatd_adapters.http.fetch import Fetcher
from heartbeatd_adapters.http.settings import HttpSettings

_PROBLEM = "down"
_FLAPS = 3
_PERIOD = timedelta(hours=1)
_STAYS_DOWN = timedelta(minutes=10)
_STAYS_UP = timedelta(minutes=30)


@dataclass(frozen=True)
class Flapping:
    since: datetime
    outages: int
    """How many there have been since then."""
    told: int
    """How many of them the last item counted."""
    up_since: datetime | None = None


@dataclass(frozen=True)
class Uptime:
    failing_since: datetime | None = None
    is_down: bool = False
    """Whether it has failed twice in a row."""
    told_at: datetime | None = None
    recent: tuple[datetime, ...] = ()
    """When the last few outages began."""
    flapping: Flapping | None = None
    revision: str = ""
    """The id of the last item, a hash chain through all items."""


async def fault_of(fetcher: Fetcher, settings: HttpSettings) -> str:
    """Return what is wrong with the site, or "" if it is up."""
    # It ends before the source's `timeout`, which would count against the source and not the site.
    left = 0.95 * (anyio.current_effective_deadline() - anyio.current_time())
    limit, host = min(settings.slower_than.total_seconds(), left), settings.host
    try:
        with anyio.fail_after(limit):
            reply = await fetcher.fetch({}, settings.target)
        if reply.status not in settings.expect_status:
            return f"{host} answered {reply.status} {httpx.codes.get_reason_phrase(reply.status)}".strip()
        wanted = settings.expect_text
        if wanted and not await in_thread(lambda: _holds(text_of(reply, settings)[0], wanted)):
            return f'{host} answered without "{wanted}"'
    except TimeoutError:
        return f"{host} did not answer within {round(limit, 1):g}s"
    except Failure as failure:
        fault, _, advice = str(failure).partition("; ")
        return str(failure) if "`ca_file`" in advice else fault  # no other advice applies to a check
    return ""


def _holds(page: str, wanted: str) -> bool:
    return wanted in page or " ".join(wanted.split()) in " ".join(html.unescape(page).split())


def judge(fault: str, before: Uptime, settings: HttpSettings, context: Context) -> Changes[Uptime]:
    """Return the news in one result. `fault` is empty if the site is up."""
    now = context.now()
    after, news = _failed(before, now, settings.repeat) if fault else _passed(before, now)
    if not news and after.flapping:
        after, news = _while_flapping(after, after.flapping, now)
    reading = Reading("down" if after.is_down else "failed" if fault else "up", {}, fault)
    if not news:
        return Changes([], after, reading=reading)
    (state, detail), stands = news, bool(after.is_down or after.flapping)
    item = Item(
        id=digest(before.revision or now.isoformat(), state),
        subject=(stands and settings.title) or f"{context.name} {state}",
        text="\n".join(filter(None, [fault and f"{fault}.", detail])),
        url=link_of(settings),
        thread=context.name,
        requested=True,
    )
    item = (
        replace(item, problem=_PROBLEM, severe=True, direct=True)
        if stands
        else replace(item, resolves=_PROBLEM)
    )
    return Changes([item], replace(after, told_at=now, revision=item.id), reading=reading)


_Step = tuple[Uptime, tuple[str, str] | None]
"""The next state and, if there is news, the end of its subject and its text."""


def _failed(state: Uptime, now: datetime, repeat: timedelta) -> _Step:
    since, flapping = state.failing_since, state.flapping
    if since is None:
        return replace(state, failing_since=now), None
    lasted = f"It has been down for {_between(since, now)}."
    if state.is_down:
        if flapping and now - since >= _STAYS_DOWN:
            return replace(state, flapping=None), ("is staying down", f"{lasted} {_tally(flapping, now)}")
        return state, ("is still down", lasted) if is_due(state.told_at, now, repeat) else None
    recent = (*(at for at in state.recent[1 - _FLAPS :] if since - at <= _PERIOD), since)
    state = replace(state, is_down=True, recent=recent)
    if flapping:
        return replace(state, flapping=replace(flapping, outages=flapping.outages + 1, up_since=None)), None
    if len(recent) < _FLAPS:
        return state, ("is down", "")
    merged = "This is its third outage in an hour. More are told once an hour, or if it stays down."
    return replace(state, flapping=Flapping(recent[0], _FLAPS, _FLAPS)), (
        "is down again, and flapping",
        merged,
    )


def _passed(state: Uptime, now: datetime) -> _Step:
    if not state.failing_since:
        return state, None
    after = replace(state, failing_since=None, is_down=False)
    if not state.is_down:
        return after, None
    if state.flapping:
        return replace(after, flapping=replace(state.flapping, up_since=now)), None
    return after, ("is back up", f"It was down for {_between(state.failing_since, now)}.")


def _while_flapping(state: Uptime, flapping: Flapping, now: datetime) -> _Step:
    if flapping.up_since and not state.failing_since and now - flapping.up_since >= _STAYS_UP:
        steady = (
            f"It has been up for {_between(flapping.up_since, now)}. {_tally(flapping, flapping.up_since)}"
        )
        return replace(state, flapping=None), ("is back up, and steady", steady)
    if flapping.outages > flapping.told and is_due(state.told_at, now, _PERIOD):
        report = f"{_tally(flapping, now)} It is {'down' if state.failing_since else 'up'} now."
        return replace(state, flapping=replace(flapping, told=flapping.outages)), (
            "is still flapping",
            report,
        )
    return state, None


def _tally(flapping: Flapping, until: datetime) -> str:
    return f"It had {flapping.outages:,} outages in {_between(flapping.since, until)}."


def _between(start: datetime, end: datetime) -> str:
    return span((end - start).total_seconds())
