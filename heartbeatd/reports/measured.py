"""Measures the cost model's assumptions from the ledger, for the average seat."""

from collections import Counter
from dataclasses import dataclass
from sqlite3 import Connection
from statistics import fmean
from typing import Any

from heartbeatd.domain import WAKING
from heartbeatd.reports import terms
from heartbeatd.reports.assumptions import HEADLINE_OUTPUT_TOKENS
from heartbeatd.reports.costs import TALLIED
from heartbeatd.reports.period import Period
from heartbeatd.reports.terms import PricedModel
from heartbeatd.store import totals
from heartbeatd.store.totals import VERDICTS, Scope


@dataclass(frozen=True)
class Measured:
    """The assumptions that the ledger could measure."""

    days: int
    assumptions: dict[str, Any]
    models: dict[str, PricedModel]
    """The model of each gate: "agent", "triage" and "simple"."""


def measure(db: Connection, period: Period, seat: str | None) -> Measured | None:
    """Measure the assumptions, or return None if no item has been judged."""
    known = {name: its for name, its in terms.of_all_seats(db).items() if seat in (None, name)}
    watched = totals.seat_days(db, Scope(str(period.since), str(period.until), known))
    days = list(dict(watched))
    # The first day and the last may be parts of a day, which would pull the averages down.
    for wanted in filter(None, (days[1:-1], days)):
        total = totals.sums(db, Scope(wanted[0], wanted[-1], known), (*TALLIED, "headline_audited"))
        if items := sum(total[name] for name in VERDICTS):
            break
    else:
        return None
    daily_seats = [name for day, name in watched if day in wanted]
    seats, seat_days = {name: known[name] for name in daily_seats}, len(daily_seats)
    screened = 1 - total["ignore"] / items
    found: dict[str, Any] = {
        "seats": len(seats),
        "items": items * screened / seat_days,
        "item_tokens": total["item_tokens"] * screened / seat_days,
        "events": (total["wakes"] or sum(total[name] for name in WAKING)) / seat_days,
    }
    models = {}
    for gate, settings in {
        "agent": ("prefix_tokens", "shared_tokens", "audit_rate", "audit_wait"),
        "triage": ("rubric_tokens",),
        "simple": (),
    }.items():
        if having := [its for its in seats.values() if getattr(its, gate)]:
            models[gate] = Counter(getattr(its, gate) for its in having).most_common(1)[0][0]
            found |= {name: fmean(getattr(its, name) for its in having) for name in settings}
    found["keep_warm"] = fmean(its.keep_warm for its in seats.values()) > 0.5
    found |= _from_calls(db, seats, models)
    if total["audited"]:
        found["headline_share"] = share = total["headline_audited"] / total["audited"]
        if share < 1 and (mean := found.get("audit_output_tokens")):  # which is over headlines too
            found["audit_output_tokens"] = max(mean - share * HEADLINE_OUTPUT_TOKENS, 0) / (1 - share)
    return Measured(len(wanted), found, models)


def _from_calls(
    db: Connection, seats: dict[str, terms.Terms], models: dict[str, PricedModel]
) -> dict[str, float]:
    groups, found = totals.recent_calls(db, seats), {}
    for role, name in (("triage", "triage_output_tokens"), ("audit", "audit_output_tokens")):
        if own := [group for group in groups if group.role == role]:
            found[name] = sum(group.output_tokens for group in own) / sum(group.items for group in own)
    wakes = [group for group in groups if group.role == "agent"]
    if calls := sum(group.calls for group in wakes):
        found["output_tokens"] = sum(group.output_tokens for group in wakes) / calls
        if simple := models.get("simple"):  # the name that comes back may end in a date
            found["simple_share"] = sum(g.calls for g in wakes if g.model.startswith(simple.name)) / calls
    return found
