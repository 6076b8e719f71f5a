"""The inputs of the cost model."""

from dataclasses import dataclass

from heartbeatd.base.units import DAY, HOUR

MONTH_DAYS = 30


@dataclass(frozen=True, kw_only=True)
class Assumptions:
    """One seat's day. The defaults are the reference seat."""

    prefix_tokens: float = 30_000
    item_tokens: float = 24_000
    active_hours: float = 12
    output_tokens: float = 800
    events: float = 2
    rubric_tokens: float = 1_500
    triage_output_tokens: float = 50
    audit_rate: float = 0.05
    # Only the `heartbeatd` policy uses the fields below.
    items: float = 48
    audit_output_tokens: float = 40
    audit_wait: float = 3 * DAY
    simple_share: float = 0
    keep_warm: bool = False
    shared_tokens: float = 0
    """The part of the prefix that all `seats` share."""
    seats: int = 1

    def live_ticks(self, interval: float) -> float:
        return self.active_hours * HOUR / interval
