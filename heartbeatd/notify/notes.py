"""Turns a wake's outcomes into notifications for the outbox."""

from collections.abc import Sequence

from heartbeatd.base.text import cut, one_line, span, without_links
from heartbeatd.domain import OWNER, ROUTINE_REASONS, Item, Line, Notification, Outcome, QueuedItem

_MAX_WATCHES = 5


def headline(sender: str, subject: str) -> str:
    return ": ".join(filter(None, (one_line(sender, 60), one_line(subject, 140))))


def shown_sender(item: Item) -> str:
    """Name an item's sender. A display name can be forged, so an unverified one is shown by its address."""
    return f"{item.sender} (unverified)" if item.unverified else item.sender_name or item.sender


def build_notifications(outcomes: Sequence[Outcome], now: float) -> list[Notification]:
    """Build one notification for each route that has something to report."""
    routes: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        if outcome.told:
            routes.setdefault(outcome.queued.route, []).append(outcome)
    return [_note(told, now) for told in routes.values()]


def all_clear(item: Item, told: Sequence[QueuedItem], cleared_at: float, now: float) -> Notification:
    """Build the notification that ends a problem. `told` has the items that reported it, oldest first."""
    last = told[-1]
    lasted = f"It cleared {span(cleared_at - told[0].seen_at)} after #{told[0].id}"
    excerpt = cut(item.text, 1000) or f"{lasted}: {one_line(last.item.title or last.item.subject, 140)}"
    line = Line(
        headline("", item.subject), excerpt=excerpt, url=item.url, sender=last.source, title=item.title
    )
    return Notification(
        seat=last.seat,
        route=last.route,
        kind="wake",
        created_at=now,
        lines=[line],
        urgent=last.urgent,
        low=True,
    )


def _note(told: list[Outcome], now: float) -> Notification:
    told.sort(key=lambda outcome: -outcome.queued.priority)
    first = told[0]
    fallback = all(outcome.decision == "bypassed" for outcome in told)
    # A prose answer covers the whole batch, so it is included once.
    shared = len(told) > 1 and all((o.decision, o.reason) == ("needed", first.reason) for o in told)
    preface = ""
    if fallback:
        preface = f"Sent as it came, since {first.reason}."
    elif first.decision == "handed_over":
        preface = "Your agent has this too, but cannot confirm that it told you."
    elif first.queued.item.direct:
        preface = first.reason
    elif shared:
        preface = without_links(first.reason)
    return Notification(
        seat=first.queued.seat,
        route=first.queued.route,
        kind="fallback" if fallback else "wake",
        created_at=now,
        preface=preface,
        lines=[_line(outcome, now, with_message=not shared) for outcome in told],
        priority=first.queued.priority,
        urgent=any(outcome.queued.urgent and not outcome.queued.review for outcome in told),
    )


def _line(outcome: Outcome, now: float, *, with_message: bool) -> Line:
    queued, item = outcome.queued, outcome.queued.item
    explained = outcome.decision == "needed" and bool(outcome.reason)
    sender = shown_sender(item)
    title = item.title and headline(sender, item.title)
    sender = sender or ("" if item.subject.startswith(queued.source) else queued.source)
    text = item.summary or item.text
    excerpt = cut(text.strip(), 1000) if item.requested else one_line(text, 280)
    says_why = not (explained or queued.review or queued.watches or queued.why in ROUTINE_REASONS)
    if queued.match_text and not item.requested:
        excerpt = f"…{one_line(queued.match_text, 450)}…"
    age = span(now - queued.seen_at) if queued.caught_late else queued.age_if_late(now)
    late = f"{'caught late: ' * queued.caught_late}{age} ago{', already read' * bool(item.read)}"
    return Line(
        headline=headline(sender, item.subject),
        message=without_links(outcome.reason) if explained and with_message else "",
        excerpt="" if explained else excerpt or item.degraded or ", ".join(item.attachments),
        why=without_links(queued.why) if says_why else "",
        url=item.url,
        late=late if age else "",
        caught_late=queued.caught_late,
        item=queued.id,
        sender=sender,
        priority=queued.priority,
        title=title,
        watches=_watches(queued),
    )


def _watches(queued: QueuedItem) -> str:
    """Write a line for each of the first watches that woke an item, unless its headline says as much."""
    item, hits = queued.item, queued.watches
    if len(hits) == 1 and item.id == f"watch {hits[0].id}":  # a deadline's own item
        note = "" if hits[0].note == one_line(item.subject, 100) else hits[0].note
        hits = (hits[0]._replace(what="", note=note),) * bool(note or hits[0].made_by != OWNER)
    more = [f"and {len(hits) - _MAX_WATCHES} more"] * (len(hits) > _MAX_WATCHES)
    return "\n".join([*map(str, hits[:_MAX_WATCHES]), *more])
