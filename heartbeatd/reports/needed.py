"""Reports how the items that needed the owner arrived, and estimates those that no review could find.

The CLI and the dashboard both show these sentences.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor

from heartbeatd.base.text import counted, span
from heartbeatd.reports.rates import MIN_AUDITS, predict
from heartbeatd.store.counters import LONGEST_DELAY
from heartbeatd.store.totals import Reviewed

_UNSENT = ("unsent", "unsent_late", "unsent_late_seconds")
"""What was counted as told, and then taken out of the outbox. Metrics need counters that never fall."""
COUNTERS = ("at_once", "late", "late_untimed", "late_seconds", LONGEST_DELAY, *_UNSENT)


@dataclass(frozen=True)
class Needed:
    """The items that reached the owner, or an agent that tells the owner itself."""

    items: int
    at_once: int
    late: int
    untimed: int
    """The late items that were counted before delays were recorded. They are in neither delay."""
    mean_delay_s: int | None
    longest_delay_s: int | None

    @property
    def sentence(self) -> str:
        if not self.items:
            return "No item is known to have needed you."
        start = f"Of {counted(self.items, 'item')} that needed you, {self.at_once:,} came at once and"
        if not self.late:
            return f"{start} none came late."
        if self.mean_delay_s is None or self.longest_delay_s is None:
            return f"{start} {self.late:,} came late, with no delay on record."
        delay = span(self.longest_delay_s)
        if self.late - self.untimed > 1:
            delay = f"{span(self.mean_delay_s)} on average and {delay} at most"
        untimed = f" (not counting {self.untimed:,} with no delay on record)" if self.untimed else ""
        return f"{start} {self.late:,} came late, by {delay}{untimed}."


@dataclass(frozen=True)
class Estimate:
    """How many of some items needed the owner and were not delivered, with a 95% interval."""

    items: int
    unknown: int
    """The items that the estimate leaves out, since too few like them were read in full."""
    missed: float | None = None
    low: int | None = None
    high: int | None = None

    @property
    def sentence(self) -> str:
        if self.missed is None:
            return "How many needed items that hides is unknown, as too few like them were read in full."
        rest = f" That leaves out {self.unknown:,}, of which nothing is known." if self.unknown else ""
        return (
            f"That hides {self.low:,} to {self.high:,} needed items "
            f"(95% interval; best estimate {self.missed:,.1f}).{rest}"
        )


@dataclass(frozen=True)
class Unreviewed:
    """The sleeps that were not read in full."""

    unread: Estimate
    """Those that still wait, were not sampled, or went to the digest."""
    headlines: Estimate

    @property
    def sentences(self) -> list[str]:
        parts = (
            (self.unread, f"No reviewer has read {counted(self.unread.items, 'sleep')}."),
            (self.headlines, f"Only the headline of {counted(self.headlines.items, 'bulk item')} was read."),
        )
        found = [f"{what} {estimate.sentence}" for estimate, what in parts if estimate.items]
        return found or ["No sleep was left unreviewed."]


def needed(total: Mapping[str, float]) -> Needed:
    items = round(total["at_once"] + total["late"] - total["unsent"])
    late, untimed = round(total["late"] - total["unsent_late"]), round(total["late_untimed"])
    if not (timed := late - untimed):
        return Needed(items, items - late, late, untimed, None, None)
    seconds = total["late_seconds"] - total["unsent_late_seconds"]
    longest = min(total[LONGEST_DELAY], seconds)  # the longest may have been unsent
    return Needed(items, items - late, late, untimed, round(seconds / timed), round(longest))


def unreviewed(sources: Sequence[Reviewed]) -> Unreviewed:
    return Unreviewed(_unread(sources), _headlines(sources))


def _unread(sources: Sequence[Reviewed]) -> Estimate:
    """Estimate from a stratified sample: a source's unread sleeps are like its own that were read in full."""
    items = covered = hits = squares = 0.0
    for its in sources:
        items += (unread := max(its.sleep - its.audited, 0))
        bulk = its.headline_audited + its.bulk_audited
        personal, personal_misses = its.audited - bulk, its.misses - its.headline_misses - its.bulk_misses
        for reviewed, in_full, misses in (
            (personal, personal, personal_misses),
            (bulk, its.bulk_audited, its.bulk_misses),
        ):
            if in_full:
                weight = unread * reviewed / its.audited / in_full
                covered += in_full * weight
                hits += misses * weight
                squares += in_full * weight**2
    effective = round(covered**2 / squares, 6) if squares else 0
    if effective < MIN_AUDITS:
        return Estimate(round(items), round(items))
    return _estimate(items, items - covered, *predict(hits / covered, effective, covered))


def _headlines(sources: Sequence[Reviewed]) -> Estimate:
    """Estimate what headlines miss: what the bulk mail read in full predicts, less what they caught."""
    items, in_full = sum(its.headline_audited for its in sources), sum(its.bulk_audited for its in sources)
    if in_full < MIN_AUDITS:
        return Estimate(round(items), round(items))
    caught = sum(its.headline_misses for its in sources)
    missed, low, high = predict(sum(its.bulk_misses for its in sources) / in_full, in_full, items)
    # Headlines that caught more than predicted do not prove that they missed nothing.
    return _estimate(items, 0, max(missed - caught, 0), max(low - caught, 0), high - min(caught, missed))


def _estimate(items: float, unknown: float, missed: float, low: float, high: float) -> Estimate:
    return Estimate(round(items), round(unknown), round(missed, 2), floor(low), ceil(round(high, 6)))
