"""Estimates what each triage threshold would have cost and missed.

The threshold applies to items that triage would let sleep: an item with a lower confidence wakes. The agent
has judged nearly all that woke this way, and a random sample of the rest.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from sqlite3 import Connection

from heartbeatd.base.text import counted
from heartbeatd.domain import WAKING
from heartbeatd.reports import terms
from heartbeatd.reports.assumptions import Assumptions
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


@dataclass(frozen=True, kw_only=True)
class Option:
    threshold: float
    doubt_wakes: int
    """Items that wake only because triage is less sure than this."""
    cost_usd: float | None
    """The period's whole bill. None if a call was unpriced, or the price of a wake is unknown."""
    slept: int
    judged: int
    """The number of sleeping items that the agent or the auditor has seen."""
    known_misses: int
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


def tuning(db: Connection, period: Period, seats: dict[str, Terms]) -> Tuning:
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
    spent, each = _spend(db, Period(since, period.until), seats)
    lacking = _missing_data(answers, audited=any(its.audit_rate for its in seats.values()))
    options = []
    for threshold in sorted({*THRESHOLDS, first.threshold}):
        asleep = [group for group in answers if group.confidence >= threshold]
        doubts = _items(answers) - _items(asleep)
        misses, low, high = _estimate(asleep, answers)
        options.append(
            Option(
                threshold=threshold,
                doubt_wakes=doubts,
                cost_usd=None if each is None else round(max(spent + (doubts - woke) * each, 0), 6),
                slept=_items(asleep),
                judged=_items(_judged(asleep)),
                known_misses=_items(_needed(asleep)),
                marked_misses=_items(g for g in asleep if g.wanted and g.outcome != "needed"),
                misses=None if lacking else round(misses, 2),
                misses_low=round(low, 2),
                misses_high=round(high, 2),
            )
        )
    recommended, reason = (None, lacking) if lacking else _choose(options, first.threshold)
    return Tuning(
        seats=list(seats),
        since=since,
        until=period.until,
        current=first.threshold,
        recommended=recommended,
        reason=reason,
        thresholds=options if answers else [],
    )


def _choose(options: Sequence[Option], current: float) -> tuple[float, str]:
    """Recommend a threshold. One miss raises it, and only many clean items lower it."""
    best = now = next(option for option in options if option.threshold == current)
    uncaught, beyond = options[-1].all_known, ""
    if uncaught:
        beyond = (
            f" No threshold catches {counted(uncaught, 'needed item')} that triage was certain of. "
            "Fix triage.rubric, or add a rule."
        )
    if caught := now.all_known - uncaught:
        best = next(option for option in options if option.all_known == uncaught)
        return best.threshold, (
            f"It is the lowest that wakes for the {counted(caught, 'needed item')} "
            f"that {current:g} lets sleep.{beyond}"
        )
    for lower in reversed(options[: options.index(now)]):
        if lower.all_known > now.all_known:
            break
        if lower.judged - best.judged >= CLEAN_TO_LOWER:
            best = lower
    if best is not now:
        return best.threshold, (
            f"The agent needed none of the {best.judged - now.judged:,} items that it judged "
            f"with a confidence from {best.threshold:g} up to {current:g}.{beyond}"
        )
    return current, (
        f"No higher one would have caught a known miss, and no lower one is shown to be safe.{beyond}"
    )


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
        "With audit.rate = 1.0, every sleep is judged at once."
        if audited
        else "Nobody audits; set audit.rate above 0, with a tool-less agent or a backend in [audit]."
    )
    return f"It takes {counted(missing, 'more audit')}. {advice}"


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


def _spend(db: Connection, period: Period, seats: dict[str, Terms]) -> tuple[float, float | None]:
    """Return the period's bill and the marginal cost of one more waking item."""
    total = totals.sums(db, Scope(str(period.since), str(period.until), seats), TALLIED)
    spent, woken = sum(total[f"{role}_usd"] for role in ROLES), sum(total[name] for name in WAKING)
    first = next(iter(seats.values()))
    if total["unpriced_calls"]:
        return spent, None
    if total["wakes"] and woken:
        return spent, total["agent_usd"] / woken
    item = total["item_tokens"] / max(sum(total[name] for name in VERDICTS), 1)
    agent = first.agent
    return spent, agent and agent.tariff.cold(first.prefix_tokens + item, Assumptions.output_tokens)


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
