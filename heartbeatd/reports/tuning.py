"""Compares triage thresholds by what they would have cost, and by the needed items that they let sleep.

The threshold applies to items that triage would let sleep: an item with a lower confidence wakes. Where every
sleep is reviewed, the counts are exact and a needed sleep is only late. Otherwise it may be lost, and the
counts are estimated from the sample.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from sqlite3 import Connection

from heartbeatd.base.text import counted, dollars, span
from heartbeatd.base.units import HOUR, MINUTE
from heartbeatd.domain import WAKING
from heartbeatd.reports import terms
from heartbeatd.reports.assumptions import ITEM_FRAME_TOKENS, MEMORY_TOKENS, Assumptions
from heartbeatd.reports.cost_model import agent_context
from heartbeatd.reports.costs import TALLIED
from heartbeatd.reports.period import Period, local, zone_of
from heartbeatd.reports.rates import MIN_AUDITS, wilson
from heartbeatd.reports.terms import Terms
from heartbeatd.store import totals
from heartbeatd.store.browse import seat_names
from heartbeatd.store.totals import ROLES, VERDICTS, Answers, Scope

THRESHOLDS = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99, 1.0)
CLEAN_TO_LOWER = 60
"""The judged items needed to lower the threshold. With no miss, the rate is under 5% at 95% confidence."""
HOUR_USD = 0.25
"""What it is worth by default to get one needed item an hour sooner."""
_MAX_UNREAD = 0.05
"""The share of sleeps that may go unread before a needed sleep counts as lost rather than late."""


@dataclass(frozen=True, kw_only=True)
class Option:
    threshold: float
    doubt_wakes: int
    """Items that wake only because triage is less sure than this."""
    cost_usd: float | None
    """The period's whole bill. None if a call was unpriced, or the price of a wake is unknown."""
    slept: int
    judged: int
    """The number of sleeping items that the agent or the reviewer has seen."""
    known_misses: int
    """The sleeping items that were needed."""
    delay_s: int | None
    """The sum of their waits for review. None unless every sleep is reviewed."""
    marked_misses: int
    """Others that would sleep, and that the owner marked useful or missed. They are in no estimate."""
    misses: float | None
    """The estimated misses among all sleeping items, or None if there are too few audits."""
    misses_low: float
    misses_high: float

    @property
    def all_known(self) -> int:
        return self.known_misses + self.marked_misses


@dataclass(frozen=True, kw_only=True)
class Tuning:
    seats: list[str]
    since: date
    until: date
    all_reviewed: bool = False
    """Whether every sleep is reviewed, so that a needed one comes late and is not lost."""
    current: float | None
    recommended: float | None
    """None if there is too little data."""
    reason: str
    thresholds: list[Option]


def followers(db: Connection, seat: str | None) -> dict[str, Terms]:
    """Return the seats that a change to this seat's threshold affects. None means `[triage]`."""
    known = terms.of_all_seats(db)
    return {
        name: known[name]
        for name in seat_names(db)
        if name in known and (name == seat if seat else not known[name].own_threshold)
    }


def tuning(db: Connection, period: Period, seats: dict[str, Terms], hour_usd: float = HOUR_USD) -> Tuning:
    """Compare thresholds for `seats`, which come from `followers`."""
    if not seats:
        reason = "The daemon has not run yet."
        return Tuning(
            seats=[], **period._asdict(), current=None, recommended=None, reason=reason, thresholds=[]
        )
    zone, first = zone_of(db), next(iter(seats.values()))
    # The counts outlive the items, and both must cover the same days.
    oldest = totals.oldest_judged(db, seats)
    since = max(period.since, local(oldest, zone).date()) if oldest else period.until
    answers = totals.sleep_answers(db, seats, datetime.combine(since, time(), zone).timestamp())
    woke = _items(group for group in answers if group.failed_open)
    bill = _bill(db, Period(since, period.until), seats)
    lacking = _missing_data(answers, audited=any(its.audit_rate for its in seats.values()))
    all_reviewed = all(its.audit_rate == 1 for its in seats.values()) and _nearly_all_read(answers)
    # A needed item that woke has no wait on record, so it is taken to wait as long as the others did.
    caught = sum(group.caught_late for group in answers)
    usual_delay = sum(group.delay for group in answers) / caught if caught else first.audit_wait
    options = []
    for threshold in sorted({*THRESHOLDS, first.threshold}):
        asleep = [group for group in answers if group.confidence >= threshold]
        doubts = _items(answers) - _items(asleep)
        misses, low, high = _estimate(asleep, answers)
        delay = sum(g.delay + (g.items - g.caught_late) * usual_delay for g in _needed(asleep))
        options.append(
            Option(
                threshold=threshold,
                doubt_wakes=doubts,
                cost_usd=bill(doubts - woke) if bill else None,
                slept=_items(asleep),
                judged=_items(_judged(asleep)),
                known_misses=_items(_needed(asleep)),
                delay_s=round(delay) if all_reviewed else None,
                marked_misses=_items(g for g in asleep if g.wanted and g.outcome != "needed"),
                misses=None if lacking else round(misses, 2),
                misses_low=round(low, 2),
                misses_high=round(high, 2),
            )
        )
    now = next(option for option in options if option.threshold == first.threshold)
    recommended, reason = None, lacking
    if not lacking:
        priced = all_reviewed and bill is not None
        recommended, reason = _trade(options, now, hour_usd) if priced else _avoid_misses(options, now)
        if uncaught := options[-1].all_known:
            reason += (
                f" No threshold catches {counted(uncaught, 'needed item')} that triage was certain of. "
                "Fix triage.rubric, or add a rule."
            )
    return Tuning(
        seats=list(seats),
        since=since,
        until=period.until,
        all_reviewed=all_reviewed,
        current=first.threshold,
        recommended=recommended,
        reason=reason,
        thresholds=options if answers else [],
    )


def _trade(options: Sequence[Option], now: Option, hour_usd: float) -> tuple[float, str]:
    """Recommend the threshold with the least cost plus delay, of those that wake for the owner's marks."""

    def total(option: Option) -> tuple[float, float]:
        usd = (option.cost_usd or 0) + (option.delay_s or 0) / HOUR * hour_usd
        return usd, abs(option.threshold - now.threshold)

    supported = [
        o for o in options if o.threshold >= now.threshold or o.judged - now.judged >= CLEAN_TO_LOWER
    ]
    best = min((o for o in supported if o.marked_misses == options[-1].marked_misses), key=total)
    worth = f"at {dollars(hour_usd)} for an hour of delay"
    if best is now:
        return now.threshold, f"No other is shown to be better, {worth}."
    usd, late = dollars(abs((best.cost_usd or 0) - (now.cost_usd or 0))), best.known_misses - now.known_misses
    delay = span(abs((best.delay_s or 0) - (now.delay_s or 0)))
    if marked := now.marked_misses - best.marked_misses:
        return best.threshold, f"For {usd} more, it wakes for {counted(marked, 'item')} that you marked."
    if best.threshold > now.threshold:
        gain = f"brings {counted(-late, 'late item')} at once and saves {delay} of delay"
        return best.threshold, f"For {usd} more, it {gain}, which pays {worth}."
    loss = f"{counted(late, 'more item')} late by {delay} in all, which pays {worth}"
    return best.threshold, f"It saves {usd}, and makes {loss if late else 'no more items late'}."


def _avoid_misses(options: Sequence[Option], now: Option) -> tuple[float, str]:
    """Recommend a threshold whatever it costs. One miss raises it, and only many clean items lower it."""
    best, current, uncaught = now, now.threshold, options[-1].all_known
    if caught := now.all_known - uncaught:
        best = next(option for option in options if option.all_known == uncaught)
        return best.threshold, (
            f"It is the lowest that wakes for the {counted(caught, 'needed item')} "
            f"that {current:g} lets sleep."
        )
    for lower in reversed(options[: options.index(now)]):
        if lower.all_known > now.all_known:
            break
        if lower.judged - best.judged >= CLEAN_TO_LOWER:
            best = lower
    if best is not now:
        return best.threshold, (
            f"The agent needed none of the {best.judged - now.judged:,} items that it judged "
            f"with a confidence from {best.threshold:g} up to {current:g}."
        )
    return current, ("No higher one would have caught a known miss, and no lower one is shown to be safe.")


def _nearly_all_read(answers: Sequence[Answers]) -> bool:
    slept = [group for group in answers if not group.failed_open]
    unread = [g for g in slept if g.outcome == "unjudged" or not (g.outcome or g.sample_rate)]
    return _items(unread) <= _MAX_UNREAD * _items(slept)


def _missing_data(answers: Sequence[Answers], *, audited: bool) -> str:
    """Explain why the data cannot support any threshold."""
    if not answers:
        return "No triage model has said that an item may sleep. The built-in triage has no threshold."
    slept = [group for group in answers if not group.failed_open]
    audits = _items(group for group in _judged(slept) if group.sample_rate)
    missing = max(MIN_AUDITS - _items(_judged(answers)), min(MIN_AUDITS, _items(slept)) - audits)
    if missing <= 0:
        return ""
    advice = (
        "With audit.rate = 1.0, every sleep is reviewed."
        if audited
        else "Nobody reviews; set audit.rate above 0, with a tool-less agent or a backend in [audit]."
    )
    return f"It takes {counted(missing, 'more review')}. {advice}"


def _estimate(asleep: Sequence[Answers], everything: Sequence[Answers]) -> tuple[float, float, float]:
    """Estimate the misses among `asleep`, with a 95% interval that covers only unjudged items."""
    misses = low = high = 0.0
    for failed_open in (False, True):
        part = [group for group in asleep if group.failed_open == failed_open]
        whole = [group for group in everything if group.failed_open == failed_open]
        known, unseen = _items(_needed(part)), _items(part) - _items(_judged(part))
        drawn, hits = _judged_unforced(part), _needed(_judged_unforced(part))
        # Samples still waiting, and sleeps from a time without audits, are taken to be like the rest.
        scale = _items(whole) / _weight(_judged_unforced(whole)) if drawn else 0
        guess = min(max(_weight(hits) * scale, known), known + unseen)
        # This is the effective sample size of samples drawn at unequal rates.
        effective = _weight(drawn) ** 2 / _weight(drawn, power=2) if drawn else 0
        least, most = wilson(_weight(hits) / _weight(drawn) * effective if drawn else 0, effective)
        misses += guess
        low += min(known + unseen * least, guess)
        high += max(known + unseen * most, guess)
    return misses, low, high


def _bill(db: Connection, period: Period, seats: dict[str, Terms]) -> Callable[[int], float] | None:
    """Return the period's bill as a function of extra doubt wakes, or None if a price is unknown.

    A wake reads the context once more, but in a warm cache it puts off the next ping or review. The item and
    its dismissal cost extra only where the agent would not have reviewed it anyway.
    """
    scope, first = Scope(str(period.since), str(period.until), seats), next(iter(seats.values()))
    total = totals.sums(db, scope, TALLIED)
    if total["unpriced_calls"] or not first.agent:
        return None
    name, tariff = first.agent
    spent, woken = sum(total[f"{role}_usd"] for role in ROLES), sum(total[verdict] for verdict in WAKING)
    calls = [g for g in totals.recent_calls(db, seats) if g.role != "triage" and g.model.startswith(name)]
    warm = 2 * sum(group.cached for group in calls) > sum(group.calls for group in calls)
    reviewed = first.audit_rate if any(group.role == "audit" for group in calls) else 0
    wakes_per_item = min(total["wakes"] / woken, 1) if total["wakes"] and woken else 1
    size = total["item_tokens"] / max(sum(total[verdict] for verdict in VERDICTS), 1)
    item = tariff.cold(size + ITEM_FRAME_TOKENS, Assumptions.audit_output_tokens) * (1 - reviewed)
    item += wakes_per_item * tariff.cold(MEMORY_TOKENS)
    seat = Assumptions(
        prefix_tokens=first.prefix_tokens, audit_wait=first.audit_wait, keep_warm=first.keep_warm
    )
    seat_days = max(len(totals.seat_days(db, scope)), 1)

    def context(extra: int) -> float:
        wakes = max(total["wakes"] + extra * wakes_per_item, 0)
        if not warm:
            return wakes * tariff.cold(first.prefix_tokens)
        sleeps = max(total["sleep"] - extra, 0) * reviewed
        return seat_days * agent_context(seat, tariff, wakes / seat_days, sleeps / seat_days, MINUTE)

    return lambda extra: round(max(spent + context(extra) - context(0) + extra * item, 0), 6)


def _items(groups: Iterable[Answers]) -> int:
    return sum(group.items for group in groups)


def _weight(groups: Collection[Answers], power: int = 1) -> float:
    return sum(group.items / (group.sample_rate or 1) ** power for group in groups)


def _judged(groups: Collection[Answers]) -> list[Answers]:
    return [group for group in groups if group.outcome in ("needed", "dismissed")]


def _judged_unforced(groups: Collection[Answers]) -> list[Answers]:
    """Return whether an item was judged without the owner forcing it with `wake`."""
    return [group for group in _judged(groups) if group.failed_open or group.sample_rate]


def _needed(groups: Collection[Answers]) -> list[Answers]:
    return [group for group in groups if group.outcome == "needed"]
