"""Summarises a config's sources, models and destinations, without any secret."""

from dataclasses import dataclass
from functools import lru_cache

from heartbeatd.base.errors import Failure
from heartbeatd.base.secrets import Secret
from heartbeatd.base.text import counted, span
from heartbeatd.config.backends import BackendConfig
from heartbeatd.config.kinds import is_pushed_to
from heartbeatd.config.model import Seat, Source
from heartbeatd.notify.send import open_target


@dataclass(frozen=True)
class SourceSummary:
    name: str
    kind: str
    seat: str
    schedule: str
    notify: list[str]
    """The source's own destinations, if it has any."""


@dataclass(frozen=True)
class SeatSummary:
    name: str
    rules: str
    triage: str
    agent: str
    audit: str
    notify: str


def of_source(source: Source) -> SourceSummary:
    own = (list(map(service_name, source.route.urls)) or ["the log"]) if source.route else []
    return SourceSummary(source.name, source.keys.kind, source.seat, _schedule(source), own)


def _schedule(source: Source) -> str:
    keys = source.keys
    if keys.paused:
        return "paused"
    if is_pushed_to(keys.kind):
        return "no, pushed"
    return f"cron {keys.cron}" if keys.cron else f"every {span(keys.every)}"


def of_seat(seat: Seat) -> SeatSummary:
    rules, agent = seat.rules, seat.agent
    simple = f", or {agent.simple_model} for simple wakes" if agent.simple_model else ""
    quiet = seat.notify.quiet_hours
    delivery = (
        ", ".join(map(service_name, seat.notify.urls)) or "the log only",
        f"quiet {quiet.start:%H:%M}-{quiet.end:%H:%M}" if quiet else "",
        f"a {'briefing' if seat.notify.briefing else 'digest'} at {seat.digest:%H:%M}" if seat.digest else "",
    )
    return SeatSummary(
        name=seat.name,
        rules=f"{counted(len(rules.vips), 'VIP')}, {counted(len(rules.keywords), 'keyword')}, "
        f"{len(rules.ignore)} ignored",
        triage=_backend(seat.triage),
        agent=_backend(agent) + (simple if agent.traits.is_called else ""),
        audit=_audit(seat),
        notify="; ".join(filter(None, delivery)),
    )


def _audit(seat: Seat) -> str:
    if not (auditor := seat.auditor) or not (seat.review_rate or seat.screens):
        return "nobody"
    when = f"within {span(seat.audit.wait)}" if seat.audit.wait else "at once"
    private = "triage is local and this model is hosted, so the rate stays low until you set audit.rate"
    parts = (
        f"{seat.review_rate * 100:g}% of sleeps, by {_backend(auditor)}, {when}",
        private if seat.keeps_sleeps_private else "",
        "it also screens what triage wakes, before the agent" if seat.screens else "",
    )
    return "; ".join(filter(None, parts))


@lru_cache(maxsize=4096)
def service_name(url: Secret) -> str:
    try:
        return "+".join(str(service.service_name) for service in open_target(url))
    except Failure:
        return "an unusable URL" if url.origin == "literal" else f"the URL in {url}"


def _backend(backend: BackendConfig) -> str:
    without_model = {
        "builtin": "no model: bulk sleeps, the rest wakes",
        "none": "none: what wakes is delivered as it came",
        "webhook": f"a webhook ({backend.style})",
        "command": "your command",
    }
    return without_model.get(backend.kind, f"{backend.model} ({backend.kind})")
