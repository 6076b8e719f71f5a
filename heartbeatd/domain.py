"""The types that pass between the stages, in the order that an item meets them. Times are Unix seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import Literal, NamedTuple

from heartbeatd.base.text import span, without_links
from heartbeatd.base.units import HOUR

VerdictName = Literal["ignore", "rule", "triage", "fail_open", "sleep", "audit"]
WAKING = ("rule", "triage", "fail_open")
"""The verdicts that send an item to the agent."""
Decision = Literal["needed", "dismissed", "handed_over", "plain", "bypassed"]
"""`plain` marks an item that no agent was meant to see, and `bypassed` one that the agent failed on."""
ReviewQueue = Literal["personal", "bulk", "gate"]
"""Bulk mail is reviewed in calls of its own. `gate` holds polls that did not trip a threshold."""
Screening = Literal["pending", "passed", "deferred"]
Label = Literal["useful", "noise", "missed"]
NotificationKind = Literal["wake", "fallback", "health", "digest"]
Passage = tuple[int, str, str]
"""A text's number of words, the checksum of its last word, and the checksum of them all."""

OWNER, AGENT = "owner", "agent"
"""Who made a mute, a snooze, a label or a watch."""

NO_SOURCE = "(watch)"
"""The source of a deadline's item, if its watch names none. No real source can have this name."""

PERSONAL = "not from a list or a bot"
REQUESTED = "you asked to hear of changes here"
UNTRIAGED = "this source skips triage"
DIRECT = "it goes straight to you"
ROUTINE_REASONS = (PERSONAL, REQUESTED, UNTRIAGED, DIRECT)
"""Reasons for a wake that say nothing about the item, so notifications leave them out."""

DEALT_WITH = "dealt_with"
"""The outcome of an item that the owner acted on while it waited."""
BRIEFING = "(briefing)"
"""The source that a briefing's call is counted under."""

_LATE_AFTER = HOUR
_ACTIONS = {
    "replied": "you replied",
    "commented": "you commented",
    "closed": "you closed it",
    "answered": "you answered the invitation",
    "cleared": "it cleared",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    """One thing that happened, as a source reports it."""

    id: str
    """Names the occurrence (object and revision) within its source. A repeated id is dropped."""
    subject: str = ""
    """A headline. It is logged, so it holds none of the body."""
    generic_subject: bool = False
    """The subject says only where the item came from, as in a chat, so labels compare its text too."""
    text: str = ""
    """Plain text, without quoted history."""
    title: str = ""
    """Replaces the subject in a notification. It is never logged, so it may quote the text."""
    summary: str = ""
    """Replaces the text in a notification, where the text is written for a model."""
    sender: str = ""
    """What rules match: a parsed address, `github:LOGIN` or `slack:USER_ID`. Never a display name."""
    sender_name: str = ""
    at: datetime | None = None
    """When it happened, with a zone. None means when it was fetched."""
    url: str = ""
    thread: str = ""
    """Shared by the items of one conversation, which gather during the cooldown."""
    list_id: str = ""
    """The mailing list's id, or the source's equivalent. Mutes, labels and the digest group by it."""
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
    severe: bool = False
    """It reports something grave. It skips triage, and is delivered whatever the agent says."""
    attachments: tuple[str, ...] = ()
    degraded: str = ""
    """What could not be read, if anything."""
    quoted: str = ""
    """The history that was cut from `text`. It is stored for the owner, and no rule or model reads it."""
    claimed_senders: tuple[str, ...] = ()
    """Who may have written it through a list or an alias. A VIP here wakes, but gets no shortcut."""
    bounce: bool = False
    """It reports that the owner's message did not arrive, so it skips triage."""
    auto_reply: bool = False
    """A machine answered for its sender, as with an absence notice, so it ends no watch."""
    direct: bool = False
    """It goes to the owner at once, past triage and the agent, as the news that a site is down does."""
    problem: str = ""
    """Names, within its source, the standing problem that it reports."""
    resolves: str = ""
    """Makes it the all-clear for this `problem`. It is not queued, and goes only to whoever was told."""


class WatchHit(NamedTuple):
    """A watch that woke an item. It is stored as a JSON list, so new fields go at the end."""

    id: int
    what: str
    note: str
    made_by: str
    doubt: str = ""
    """Why the item does not count as what the watch waits for."""

    def __str__(self) -> str:
        by = "" if self.made_by == OWNER else f", set by {self.made_by}"
        doubt = self.doubt and f" (not counted, since {self.doubt})"
        return ": ".join(filter(None, (f"Watch {self.id}{by}{doubt}", self.note or self.what)))


class Priority(IntEnum):
    """Higher ones go first in any backlog. From `KEYWORD` up, messages have a second hourly allowance."""

    NORMAL = 0
    KEYWORD = 1
    URGENT = 2
    """A severe item, or one from an `urgent` source."""
    VIP = 3
    """It skips the batch's wait and its thread's cooldown."""
    RELEASED = 4
    """The owner woke it by hand, so it passes snoozes too."""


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
    priority: int = Priority.NORMAL
    vip: bool = False
    urgent: bool = False
    """Whether it passes quiet hours."""
    simple: bool = False
    """Whether triage thinks that `agent.simple_model` can handle it."""
    always_told: bool = False
    """Whether it is delivered whatever the agent says, as VIP, urgent, severe and hand-woken items are."""
    rule_hit: bool = False
    keyword: bool = False
    match_text: str = ""
    """The text around the keyword, if that lies past the item's start."""
    review: ReviewQueue | None = None
    """Set if it slept and was picked for review."""
    headline: bool = False
    """Whether the reviewer reads only its start."""
    screen: Screening | None = None
    """Set if the reviewer reads it before an agent that can act does."""
    retries: int = 0
    """How often its present stage has had to ask about it again."""
    watches: tuple[WatchHit, ...] = ()
    """The watches that woke it. Such an item passes every mute, and is always told."""

    @property
    def caught_late(self) -> bool:
        """Whether triage or the screen held it back before it was found to be needed."""
        return self.review is not None or self.screen == "deferred"

    def age_if_late(self, now: float) -> str | None:
        """Return the item's age if it was already old when it was fetched, as after downtime."""
        at = self.item.at and self.item.at.timestamp()
        return span(now - at) if at and self.seen_at - at > _LATE_AFTER else None


@dataclass(frozen=True, slots=True)
class Verdict:
    """What the rules or triage decided about an item."""

    name: VerdictName
    gate: Literal["rules", "mute", "feedback", "triage"]
    why: str
    vip: bool = False
    said_wake: bool | None = None
    """The triage model's own answer, before the threshold was applied."""
    confidence: float | None = None
    simple: bool = False
    keyword: bool = False
    match_text: str = ""
    sample_rate: float | None = None
    review: ReviewQueue | None = None
    headline: bool = False
    screened: bool = False
    in_digest: bool = False
    muted: bool = False
    always_told: bool = False
    cost_usd: float | None = 0.0


@dataclass(frozen=True, slots=True)
class Wake:
    """A batch of items on its way to the agent. Every retry has the same `key`."""

    id: int
    seat: str
    key: str
    created_at: float
    simple: bool
    retry_at: float = 0
    """When the rate limit that the batch met ends."""
    ended_runs: int = 0
    """How many of its runs the agent has reported as failed or skipped."""

    @property
    def idempotency_key(self) -> str:
        """Return the key for the next attempt. An agent replays a failure to a key that it has seen."""
        return f"{self.key}-{self.ended_runs}" if self.ended_runs else self.key


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a model's answer, or the lack of one, means for an item."""

    queued: QueuedItem
    decision: Decision
    reason: str = ""
    """The agent's message, or why there is none."""
    delivered: bool = False
    """Whether the agent confirmed that it told the owner."""

    @property
    def told(self) -> bool:
        """Whether the item goes into a notification."""
        return self.decision in ("needed", "plain", "bypassed") or (
            self.queued.always_told and not self.delivered
        )

    @property
    def listed(self) -> bool:
        """Whether the item goes into the digest, as an unconfirmed handover or a dismissed rule hit does."""
        return not (self.told or self.delivered) and (self.decision == "handed_over" or self.queued.rule_hit)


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
    """For a catch-up or a late catch, the item's age and whether it was read."""
    item: int | None = None
    caught_late: bool = False
    sender: str = ""
    """As the headline shows it. A storm is grouped by this."""
    priority: int = Priority.NORMAL
    title: str = ""
    """Replaces the headline wherever excerpts are shown, since it may quote the item's text."""
    watches: str = ""
    """A line for each watch that woke the item, with its note."""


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
    """Whether it passes quiet hours."""
    priority: int = Priority.NORMAL
    low: bool = False
    """Whether it arrives without a sound, as an all-clear does. A digest and a catch-up always do."""
    released: bool = False
    """Whether the owner has asked for it with `wake`, so that it passes every limit."""
    id: int = 0
    ref: str = ""
    """A random code, by which an echo of the message is recognised."""


@dataclass(frozen=True, slots=True)
class FollowUp:
    """What has come of an item, as its source sees it."""

    result: Literal["replied", "commented", "closed", "answered", "cleared", "nothing", "moot", "unknown"]
    """`nothing` is asked about again. `moot` means that nothing is left to act on, as with deleted mail."""
    at: datetime | None = None
    """When the owner first acted. None means by now."""
    certain: bool = True
    """False if the action may concern something else. It then counts, but never holds an item back."""

    @property
    def acted(self) -> bool:
        return self.result in _ACTIONS

    @property
    def settles(self) -> bool:
        return self.acted or self.result == "moot"

    @property
    def words(self) -> str:
        return _ACTIONS.get(self.result, "")


class Memory(NamedTuple):
    """What the owner was told of an earlier item."""

    at: float
    item: int
    source: str
    thread: str
    sender: str
    list_id: str
    subject: str
    message: str


class Lesson(NamedTuple):
    """A label, with the little of its item that outlives `daemon.keep`."""

    item: int
    label: Label
    given_at: float
    seat: str
    source: str
    sender: str
    list_id: str
    subject: str
    verdict: str | None
    """The item's. It is `ignore` for any muted item."""
    likeness: str | None
    """None if the label teaches nothing."""
    made_by: str = OWNER


class Watch(NamedTuple):
    """A request to be woken by an item that meets every condition, or by the lack of one."""

    seat: str
    until: float
    sender: str = ""
    words: str = ""
    thread: str = ""
    thread_item: int | None = None
    """The item by which the thread was named."""
    source: str = ""
    note: str = ""
    """It may come from a fooled agent, so it is text from outside."""
    every_time: bool = False
    or_else: bool = False
    made_by: str = OWNER
    made_at: float = 0
    id: int = 0
    matches: int = 0
    """How many items have matched beyond doubt."""
    doubtful: int = 0
    """How many more have woken it, such as auto-replies."""
    gap: str = ""
    """A source that lost its place or refused a push meanwhile, and so may have missed a match."""

    @property
    def what(self) -> str:
        """Return the conditions in words, or "" for a reminder."""
        parts = (
            self.sender and f"from {self.sender}",
            self.words and f'with "{self.words}"',
            self.thread and f"in the thread of #{self.thread_item}",
            self.source and not self.thread and f"in source {self.source}",
        )
        return without_links(" ".join(part for part in parts if part))

    def hit(self, doubt: str = "") -> WatchHit:
        return WatchHit(self.id, self.what, self.note, self.made_by, doubt)


class Hold(NamedTuple):
    """What keeps an item or a notification waiting."""

    until: float
    why: str


class Sent(NamedTuple):
    """What pacing needs to know of a post that went to a destination."""

    at: float
    fallback: bool
    allowance: str
    refilled_at: float


class Fingerprint(NamedTuple):
    """What recognises a message's echo without keeping its text."""

    passages: list[Passage]
    """The title and the body of each post."""
    items: list[int]
    has_digest: bool
