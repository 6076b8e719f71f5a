"""Reports the daemon's health, for `status` and the dead man's switch."""

from dataclasses import dataclass
from datetime import datetime
from math import ceil
from sqlite3 import Connection
from typing import Literal

from heartbeatd.base.text import counted, cut
from heartbeatd.domain import OWNER
from heartbeatd.reports.held import Held, all_held
from heartbeatd.reports.period import local, zone_of
from heartbeatd.reports.watches import Watching, list_watches
from heartbeatd.store import browse, failures, kv, ledger, pushes, reviews, totals, watches
from heartbeatd.store.failures import Subject
from heartbeatd.store.totals import ROLES, Scope

_GRACE = 10
_WATCHES_SHOWN = 5
_COSTS = [f"{role}_usd" for role in ROLES]

Health = Literal["ok", "starting", "paused", "failing", "silent", "overdue"]
UNWELL = ("failing", "overdue", "silent")


@dataclass(frozen=True)
class SourceStatus:
    name: str
    seat: str
    kind: str
    health: Health
    detail: str
    """Why it is failing or paused."""
    since: datetime | None
    last_success: datetime | None
    next_poll: datetime | None
    pushed: bool = False
    """Its items are pushed to it, so it has `last_push` in place of the times of polls."""
    last_push: datetime | None = None


@dataclass(frozen=True)
class Problem:
    seat: str
    subject: str
    detail: str
    since: datetime


@dataclass(frozen=True)
class Reload:
    at: datetime
    accepted: bool
    detail: str


@dataclass(frozen=True)
class Snoozed:
    seat: str
    source: str | None
    thread: str | None
    sender: str | None
    until: datetime
    subject: str | None
    """The latest subject of a snoozed thread."""
    held: int
    made_by: str

    def describe(self) -> str:
        thread = f'"{cut(self.subject, 80)}"' if self.subject else "a thread"
        what = self.sender or (f"{thread} in {self.source}" if self.thread else f"source {self.source}")
        whose = "" if self.seat == "default" else f" for seat {self.seat}"
        vips = "It holds VIPs too" if self.sender else "VIPs still pass"
        vips = vips if self.made_by == OWNER else "Your agent set it, so VIPs still pass"
        return (
            f"{what}{whose}, until {self.until:%b %d %H:%M}, with {counted(self.held, 'item')} held. {vips}."
        )


@dataclass(frozen=True)
class Status:
    healthy: bool
    running: bool
    sources: list[SourceStatus]
    problems: list[Problem]
    """The problems of the gates and the notification targets."""
    over_budget: list[Problem]
    """The gates whose latest call today the budget refused."""
    queue: dict[str, int]
    screen: dict[str, int]
    """Of the items that wait for the agent, how many are `pending` at the screen and how many `deferred`."""
    spend_today_usd: float
    """What counts against the budget."""
    cost_today_usd: float
    """What the priced calls cost, as in `report`."""
    unpriced_calls_today: int
    last_reload: Reload | None
    snoozes: list[Snoozed]
    held: list[Held]
    open_watches: int
    watches: list[Watching]
    """The few whose deadlines are nearest."""


def source_statuses(db: Connection, now: float, seat: str | None) -> list[SourceStatus]:
    zone = zone_of(db)
    failing = {(t.seat, t.subject): t for t in failures.load(db) if t.failures}
    sources, pushed_to = [], pushes.last_times(db)
    for row in browse.active_sources(db, seat):
        broken = failing.get((row["seat"], Subject("source", row["name"])))
        silent = failing.get((row["seat"], Subject("expect_every", row["name"])))
        health: Health = "ok" if row["last_success"] else "starting"
        detail, since, next_poll = "", None, row["next_poll"]
        if row["paused"]:
            health, detail, since, next_poll = "paused", row["paused"], row["paused_at"], None
        elif state := broken or silent:
            health, detail, since = "failing" if broken else "silent", state.message, state.since
        elif next_poll and now > (row["deadline"] or next_poll) + _GRACE:
            health, since = "overdue", next_poll
        last_success, pushed = row["last_success"], row["name"] in pushed_to
        if pushed:
            last_success = next_poll = None
        times = (since, last_success, next_poll, pushed_to.get(row["name"]))
        began, last, due, last_push = [local(time, zone) if time else None for time in times]
        about = row["name"], row["seat"], row["kind"]
        sources.append(SourceStatus(*about, health, detail, began, last, due, pushed, last_push))
    return sources


def assess(db: Connection, now: float, *, running: bool, seat: str | None = None) -> Status:
    zone, sources = zone_of(db), source_statuses(db, now, seat)
    of_sources = {(one.seat, (part, one.name)) for one in sources for part in ("source", "expect_every")}
    problems = [
        Problem(t.seat, str(t.subject), t.message, local(t.since, zone))
        for t in failures.load(db)
        if t.failures and seat in (None, t.seat) and (t.seat, t.subject) not in of_sources
    ]
    reload = kv.get(db, kv.DAEMON, "reload")
    day = local(now, zone).date().isoformat()
    spend = ledger.spend(db, day, seat or "", all_seats=True)
    costs = totals.sums(db, Scope(day, day, [seat] if seat else None), [*_COSTS, "unpriced_calls"])
    return Status(
        healthy=running and not problems and not any(s.health in UNWELL for s in sources),
        running=running,
        sources=sources,
        problems=problems,
        over_budget=[
            Problem(whose, cap.role, cap.why, local(cap.since, zone))
            for whose, cap in ledger.caps(db)
            if cap.day == day and seat in (None, whose)
        ],
        queue={stage: queue.depth for stage, queue in browse.queues(db, seat).items()},
        screen=reviews.screen_counts(db, seat),
        spend_today_usd=round(max(spend.usd if seat else spend.all_seats_usd, 0), 6),
        cost_today_usd=round(sum(costs[name] for name in _COSTS), 6),
        unpriced_calls_today=ceil(round(costs["unpriced_calls"], 6)),
        last_reload=reload and Reload(local(reload["at"], zone), reload["accepted"], reload["detail"]),
        snoozes=snoozes(db, now, seat),
        held=all_held(db, seat, now),
        open_watches=watches.count_open(db, seat),
        watches=list_watches(db, seat, _WATCHES_SHOWN),
    )


def snoozes(db: Connection, now: float, seat: str | None) -> list[Snoozed]:
    zone = zone_of(db)
    return [Snoozed(**{**row, "until": local(row["until"], zone)}) for row in browse.snoozes(db, now, seat)]
