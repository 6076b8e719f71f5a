"""Lists items, and shows the history of one item."""

import json
import time
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from sqlite3 import Connection, Row

from heartbeatd.reports.held import held_by
from heartbeatd.reports.period import local, zone_of
from heartbeatd.store import browse, feedback, holds
from heartbeatd.store.browse import Became, ItemFilter
from heartbeatd.store.feedback import Label
from heartbeatd.store.queue import Step, watch_hits

_STRIDE = 500
_WAITING = {
    "triage": ("triage", "for triage"),
    "wake": ("agent", "for its batch"),
    "called": ("agent", "for the agent's answer"),
    "audit": ("audit", "for the next review; if no reviewer reads it, the digest lists it"),
    "pending": ("screen", "for the screen, which reads it before the agent does"),
    "deferred": ("agent", "for the agent's next wake, or for audit.wait to end; the screen deferred it"),
}
"""By an item's state, or for a wake by its screening."""


@dataclass(frozen=True)
class Listed:
    id: int
    seat: str
    source: str
    seen_at: datetime
    sender: str
    sender_name: str
    subject: str
    url: str
    thread: str
    verdict: str | None
    why: str | None
    confidence: float | None
    state: str
    outcome: str | None
    """The last word of the agent or the reviewer."""
    became: Became


@dataclass(frozen=True)
class Decision:
    at: datetime
    gate: str
    decision: str
    reason: str
    cost_usd: float | None
    """The item's share of the call's cost, or None if the model has no price."""


@dataclass(frozen=True)
class Story(Listed):
    at: datetime | None
    """The item's own date, where its source gives one."""
    attachments: list[str]
    degraded: str
    text: str
    quoted: str
    steps: list[Decision]
    cost_usd: float
    unverified: bool
    feedback: Label | None
    held_for: str | None
    held_until: datetime | None
    watches: list[str]
    """The watches that woke it, each with its note."""

    @property
    def facts(self) -> list[tuple[str, str]]:
        """Name what is known of the item beside its text."""
        facts = {
            "Dated": f"{self.at:%b %d, %Y, %H:%M}" if self.at else "",
            "Attachments": ", ".join(self.attachments),
            "Not read": self.degraded,
            "Woken by": "; ".join(self.watches),
        }
        return [(name, fact) for name, fact in facts.items() if fact]


@dataclass(frozen=True)
class Found:
    items: list[Listed]
    before: int | None
    """The cursor for the next page, or None if nothing older is left."""


def list_items(db: Connection, wanted: ItemFilter, limit: int) -> list[Listed]:
    zone = zone_of(db)
    return [_listed(row, zone) for row in browse.items(db, wanted, limit)]


def search(db: Connection, wanted: ItemFilter, limit: int, patience: float) -> Found:
    """Search like `list_items`, but return partial results after a timeout of `patience` seconds."""
    found: list[Listed] = []
    deadline = time.monotonic() + patience
    while True:
        floor = browse.id_after_skipping(db, wanted, _STRIDE)
        found += list_items(db, replace(wanted, from_id=floor), limit + 1 - len(found))
        if len(found) > limit:
            return Found(found[:limit], found[limit - 1].id)
        if floor is None or time.monotonic() >= deadline:
            return Found(found, floor)
        wanted = replace(wanted, before=floor)


def story(db: Connection, id: int, now: float) -> Story | None:
    if not (row := browse.item(db, id)):
        return None
    zone, steps, traits = zone_of(db), browse.steps(db, id), json.loads(row["traits"])
    if not steps or steps[0].gate != "rules":
        steps.insert(0, Step(id, row["seen_at"], "rules", "pass", "no rule decides it"))
    hold = holds.of_item(db, row, now)
    held = hold and held_by(hold.why, local(hold.until, zone), now)
    at_screen = row["state"] == "wake" and row["screen"] in _WAITING
    if waiting := _WAITING.get(row["screen" if at_screen else "state"]):
        gate, waits_for = waiting
        steps.append(Step(id, now, gate, "waiting", held or waits_for))
    elif sent := browse.delivery(db, id):
        if sent.decision == "waiting":
            so_far = sent.reason and f"{sent.reason} so far; "
            sent = sent._replace(reason=so_far + (held or "next to be sent"))
        steps.append(sent)
    decisions = [Decision(local(step.at, zone), *step[2:]) for step in steps]
    return Story(
        **vars(_listed(row, zone)),
        at=None if row["at"] is None else local(row["at"], zone),
        attachments=traits["attachments"],
        degraded=traits["degraded"],
        text=row["text"],
        quoted=row["quoted"],
        steps=decisions,
        cost_usd=sum(step.cost_usd or 0 for step in steps),
        unverified=traits["unverified"],
        feedback=feedback.label_of(db, id),
        held_for=hold.why if hold else None,
        held_until=local(hold.until, zone) if hold else None,
        watches=list(map(str, watch_hits(row))),
    )


def _listed(row: Row, zone: tzinfo | None) -> Listed:
    fields = {name: row[name] for name in Listed.__dataclass_fields__}
    fields["seen_at"] = local(row["seen_at"], zone)
    return Listed(**fields)
