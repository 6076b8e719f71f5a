"""Words the daemon's health. `status` and the overview show these as they are."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from heartbeatd.base.text import counted, dollars, span
from heartbeatd.reports.status import UNWELL, SourceStatus, Status

Level = Literal["good", "warn", "bad"]
_UNPROBED = "A model is not probed, so this stays until a call works or its settings change."
_WITHOUT = {"triage": "items wake unscreened", "agent": "items are delivered without the agent"}


@dataclass(frozen=True)
class Notice:
    level: Level
    title: str
    detail: str
    since: datetime
    seat: str = ""
    part: str = ""
    """What it is about, as in `Subject`."""
    source: str = ""

    def when(self, now: float) -> str:
        return f"since {self.since:%b %d %H:%M} ({span(now - self.since.timestamp())})"


def summary(status: Status) -> tuple[Level, str]:
    """Sum up the health in words that follow "heartbeatd is". A warning does not make it unhealthy."""
    if not status.healthy:
        return "bad", "running, but needs attention" if status.running else "not running"
    if _warnings(status):
        return "warn", "running, with warnings"
    if all(source.health == "paused" for source in status.sources):
        return "warn", "running, with nothing to watch"
    return "good", "healthy"


def notices(status: Status) -> list[Notice]:
    """List all that is wrong. What affects a whole seat comes before single sources."""
    problems = []
    for problem in status.problems:
        part = problem.subject.partition(" ")[0]
        detail = problem.detail + f"\n{_UNPROBED}" * (part in ("triage", "agent", "audit"))
        title = f"{problem.subject[:1].upper()}{problem.subject[1:]}{_of(problem.seat)} is failing"
        problems.append(Notice("bad", title, detail, problem.since, problem.seat, part))
    return [*problems, *_warnings(status), *filter(None, map(about_source, status.sources))]


def about_source(source: SourceStatus) -> Notice | None:
    if source.health not in UNWELL or not source.since:
        return None
    title = f"Source {source.name} is {source.health}"
    return Notice("bad", title, source.detail, source.since, source.seat, "source", source.name)


def spent_today(status: Status) -> str:
    """Give today's cost as `report` counts it, and the budget's own count where that differs."""
    cost, unknown = status.cost_today_usd, status.unpriced_calls_today
    known = [dollars(cost)] if cost or not unknown else []
    text = " and ".join(known + [counted(unknown, "unpriced call")] * bool(unknown))
    if dollars(status.spend_today_usd) == dollars(cost):
        return text
    why = "a call of unknown cost at its worst case" if status.spend_today_usd > cost else "no subscription"
    return f"{text} (the budget counts {dollars(status.spend_today_usd)}, with {why})"


def _warnings(status: Status) -> list[Notice]:
    found = [
        Notice(
            "warn",
            f"The budget{_of(cap.seat)} is spent, so {_WITHOUT[cap.subject]}",
            cap.detail,
            cap.since,
            cap.seat,
            cap.subject,
        )
        for cap in status.over_budget
    ]
    if (reload := status.last_reload) and not reload.accepted:
        title = "The saved config was refused, so the last good one is running"
        found.insert(0, Notice("warn", title, reload.detail, reload.at, part="config"))
    return found


def _of(seat: str) -> str:
    return "" if seat == "default" else f" of seat {seat}"
