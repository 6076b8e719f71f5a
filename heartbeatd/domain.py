"""The types that pass between the stages, in the order that an item meets them. Times are Unix seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from heartbeatd.base.text import span
from heartbeatd.base.units import HOUR

VerdictName = Literal["ignore", "rule", "triage", "fail_open", "sleep", "audit"]
WAKING = ("rule", "triage", "fail_open")
"""The verdicts that send an item to the agent."""
Decision = Literal["needed", "dismissed", "handed_over", "plain", "bypassed", "unjudged"]
"""`plain` marks an item that no agent was meant to see, and `bypassed` one that the agent failed on."""
NotificationKind = Literal["wake", "fallback", "health", "digest"]

_LATE_AFTER = HOUR


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    """One thing that happened, as a source reports it."""

    id: str
    """Names the occurrence (object and revision) within its source. A repeated id is dropped."""
    subject: str = ""
    """A headline. It is logged, so it holds none of the body."""
    text: str = ""
    """Plain text, without quoted history."""
    sender: str = ""
    """What rules match: a parsed address, `github:LOGIN` or `slack:USER_ID`. Never a display name."""
    sender_name: str = ""
    at: datetime | None = None
    """When it happened, with a zone. None means when it was fetched."""
    url: str = ""
    thread: str = ""
    """Shared by the items of one conversation, which gather during the cooldown."""
    to_me: bool | None = None
    """Whether it is addressed to the owner in person, where the source can tell."""
    bulk: bool = False
    """From a list or a bot. The built-in triage lets it sleep."""
    read: bool | None = None
    """Whether the owner had already read it, where the source can tell."""
    unverified: bool = False
    """The sender failed authentication, so it gets no VIP shortcut."""
    requested: bool = False
    """The owner asked to hear of just this, as with a diff. It skips triage unless `triage = true`."""
    attachments: tuple[str, ...] = ()
    degraded: str = ""
    """What could not be read, if anything."""


@dataclass(frozen=True, slots=True, kw_only=True)
class QueuedItem:
    """An item in the database, with what the gates have decided about it so far."""

    id: int
    seat: str
    source: str
    route: str
    """The source's name if it has its own `notify`, else empty."""
    seen_at: float
    item: Item
    why: str = ""
    vip: bool = False
    urgent: bool = False
    """Whether it passes quiet hours."""
    simple: bool = False
    """Whether triage thinks that `agent.simple_model` can handle it."""
    sample: bool = False
    """Whether it slept and was picked for audit."""
    gate_sample: bool = False
    """Whether it is a poll that did not trip a threshold. It is audited, but never delivered."""

    def age_if_late(self, now: float) -> str | None:
        """Return the item's age if it was already old when it was fetched, as after downtime."""
        at = self.item.at and self.item.at.timestamp()
        return span(now - at) if at and self.seen_at - at > _LATE_AFTER else None


@dataclass(frozen=True, slots=True)
class Verdict:
    """What the rules or triage decided about an item."""

    name: VerdictName
    gate: Literal["rules", "triage"]
    why: str
    vip: bool = False
    said_wake: bool | None = None
    """The triage model's own answer, before the threshold was applied."""
    confidence: float | None = None
    simple: bool = False
    sample_rate: float | None = None
    cost_usd: float | None = 0.0


@dataclass(frozen=True, slots=True)
class Wake:
    """A batch of items on its way to the agent or the auditor. Every retry has the same `key`."""

    id: int
    seat: str
    key: str
    created_at: float
    simple: bool
    audit_only: bool
    retry_at: float = 0
    """When the rate limit that the batch met ends."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of an item that was in a wake."""

    queued: QueuedItem
    decision: Decision
    reason: str = ""
    """The agent's message, or why there is none."""

    @property
    def told(self) -> bool:
        """Whether the item goes into a notification."""
        if self.queued.gate_sample:
            return False
        return self.decision in ("needed", "plain", "bypassed") or (
            self.decision == "dismissed" and self.queued.vip
        )


class Line(NamedTuple):
    """One entry of a notification. It is stored as a JSON list, so new fields go at the end."""

    headline: str
    message: str = ""
    """The agent's words, or ours."""
    excerpt: str = ""
    """The start of the item's text, which is never logged."""
    why: str = ""
    url: str = ""
    late: str = ""
    """For a catch-up, the item's age and whether it was read."""
    item: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Notification:
    """Something to tell the owner. It waits in the outbox, and one message may carry several."""

    seat: str
    route: str = ""
    kind: NotificationKind
    created_at: float
    lines: Sequence[Line]
    title: str = ""
    preface: str = ""
    urgent: bool = False
    id: int = 0
    ref: str = ""
    """A random code, by which an echo of the message is recognised."""


class Fingerprint(NamedTuple):
    """Checksums of a message's words, which recognise its echo without keeping its text."""

    title: list[int]
    words: list[int]
