"""The inputs of the cost model."""

from dataclasses import dataclass

from heartbeatd.base.units import HOUR

MONTH_DAYS = 30
MEMORY_TOKENS = 120
"""What a wake is shown of what the owner was lately told."""
ITEM_FRAME_TOKENS = 35
"""What a request adds to each item's text: its id, sender and time, as JSON."""
HEADLINE_TOKENS = 60
HEADLINE_OUTPUT_TOKENS = 10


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
    gated_audit_rate: float = 0.05
    # Only the `heartbeatd` policy uses the fields below.
    items: float = 48
    audit_rate: float = 1
    audit_output_tokens: float = 40
    audit_wait: float = 12 * HOUR
    headline_share: float = 0
    """The share of reviewed items that are bulk mail cut to a headline."""
    simple_share: float = 0
    keep_warm: bool = True
    shared_tokens: float = 0
    """The part of the prefix that all `seats` share."""
    seats: int = 1

    def live_ticks(self, interval: float) -> float:
        return self.active_hours * HOUR / interval
