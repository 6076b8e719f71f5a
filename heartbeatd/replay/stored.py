"""Reads a trace from the daemon's own history."""

from heartbeatd.base.text import counted
from heartbeatd.base.units import DAY
from heartbeatd.config.model import Config
from heartbeatd.domain import QueuedItem
from heartbeatd.pipeline.ingest import ECHO
from heartbeatd.replay.trace import Arrival, ReplayError, Trace
from heartbeatd.store import history
from heartbeatd.store.database import open_for_command
from heartbeatd.store.feedback import WANTED
from heartbeatd.store.history import Past

_LABELS: dict[str | None, bool] = {
    **dict.fromkeys(("needed", *WANTED), True),
    **dict.fromkeys(("dismissed", "noise"), False),
}


def stored_trace(config: Config, only: str | None = None) -> Trace:
    """Build a trace labelled by feedback and the agent's verdicts. `only` selects one source."""
    with open_for_command(config.state_dir) as db:
        stored = [p for p in history.past(db) if only in (None, p.queued.source) and _was_news(p.queued)]
        muted = history.count_muted(db, only)
    watched = {(source.seat, source.name) for source in config.sources.values()}
    arrivals = [_arrival(past) for past in stored if (past.queued.seat, past.queued.source) in watched]
    if not arrivals:
        raise ReplayError(f"{config.state_dir} holds no items from these sources; name a file to replay")
    left_out = {"whose source is gone from its seat": len(stored) - len(arrivals), "that you muted": muted}
    caveats = (f"Left out: {counted(number, 'item')} {why}." for why, number in left_out.items() if number)
    return Trace(arrivals, tuple(caveats))


def _was_news(queued: QueuedItem) -> bool:
    return queued.why != ECHO.why and queued.review != "gate"


def _arrival(past: Past) -> Arrival:
    queued = past.queued
    happened = queued.item.at.timestamp() if queued.item.at else queued.seen_at
    return Arrival(
        item=queued.item,
        at=happened if 0 <= queued.seen_at - happened <= DAY else queued.seen_at,
        source=queued.source,
        wake=_LABELS.get(past.judgement),
        hard=not queued.simple,
        triage_said=None if past.confidence is None else (bool(past.said_wake), past.confidence),
    )
