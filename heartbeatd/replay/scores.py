"""Scores a backtest, and compares it with two simpler policies on the same polls."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from heartbeatd.base.units import DAY, HOUR
from heartbeatd.config.model import Config, Seat
from heartbeatd.config.tables import Agent, Triage
from heartbeatd.domain import WAKING
from heartbeatd.gates.agent import TEXT_LIMIT
from heartbeatd.llm.backend import Usage
from heartbeatd.llm.prices import Prices
from heartbeatd.replay.backtest import Record
from heartbeatd.replay.live import Bill
from heartbeatd.replay.oracle import TRIAGE_TOKENS, WAKE_TOKENS, tokens
from heartbeatd.replay.trace import Arrival
from heartbeatd.store.history import Fate

MAX_GAP = 60 * DAY
_REFERENCE_RUBRIC = 1500
_REFERENCE_AUDIT = 0.05


@dataclass(frozen=True)
class Delay:
    """Seconds from an item's arrival until the owner is told."""

    median: float
    p95: float
    longest: float


@dataclass(frozen=True, kw_only=True)
class Score:
    wakes: int
    missed: int | None
    """Items labelled `wake` that the owner was never told of. None if no item has a label."""
    delay_s: Delay | None
    cost_usd: float | None
    unpriced_calls: int


@dataclass(frozen=True, kw_only=True)
class Result(Score):
    items: int
    labelled: int
    needed: int
    late: int
    """Needed items that the owner was told of only after triage or the screen had held them back."""
    late_delay_s: Delay | None
    days: int
    verdicts: dict[str, int]
    audited: int
    audits_waiting: int
    bypassed: int
    """Items sent plain because the agent was over budget, or gave no usable answer."""
    calls: dict[str, int]
    cost_by_role: dict[str, float | None]
    cost_without_cache_usd: float | None
    """The same calls at uncached prices. A seat with no cache would make fewer, since its reviews gather."""
    reference_gate: Score
    ungated: Score


class _Tick(NamedTuple):
    """All that a seat's polls found at one moment."""

    at: float
    seat: Seat
    items: list[tuple[Arrival, Fate]]

    def item_tokens(self) -> int:
        return sum(tokens(len(a.item.subject) + min(len(a.item.text), TEXT_LIMIT)) for a, _ in self.items)

    def prefix_tokens(self) -> int:
        return tokens(len(self.seat.shared_context) + len(self.seat.context))

    def agent_model(self) -> str:
        return self.seat.agent.model if self.seat.agent.traits.is_called else Agent.claude_model

    def triage_model(self) -> str:
        return self.seat.triage.model if self.seat.triage.traits.is_called else Triage.claude_model


def score(config: Config, record: Record) -> Result:
    prices, ticks = Prices.of(config), _ticks(config, record)
    items = [pair for tick in ticks for pair in tick.items]
    labels = Counter(arrival.wake for arrival, _ in items)
    labelled = len(items) - labels[None]
    gaps = (later - earlier for earlier, later in pairwise(sorted(arrival.at for arrival, _ in items)))
    samples = [fate for fate in record.fates if fate.verdict == "audit"]
    roles = Counter(call.role for call in record.calls)
    uncached = Bill(
        prices.cost(call.model, Usage(input=call.prompt_tokens, output=call.output_tokens))
        for call in record.calls
        if call.role != "ping"
    )

    def scored(wakes: float, told: Iterable[tuple[Arrival, float]], bill: Bill) -> Score:
        wanted = [(arrival, at) for arrival, at in told if arrival.wake is not False]
        return Score(
            wakes=round(wakes),
            missed=labels[True] - sum(bool(arrival.wake) for arrival, _ in wanted) if labelled else None,
            delay_s=_delay(sorted(at - arrival.at for arrival, at in wanted)),
            cost_usd=bill.usd,
            unpriced_calls=bill.unpriced,
        )

    def handed_over(to: Iterable[_Tick]) -> Iterator[tuple[Arrival, float]]:
        return ((arrival, tick.at) for tick in to for arrival, _ in tick.items)

    own = scored(
        record.agent_wakes + len({fate.note for fate in record.fates if fate.outcome == "plain"}),
        ((arrival, fate.told_at) for arrival, fate in items if fate.told_at is not None),
        Bill(call.cost_usd for call in record.calls),
    )
    late = [
        fate.told_at - arrival.at
        for arrival, fate in items
        if fate.held_back and fate.told_at is not None and arrival.wake is not False
    ]
    woken = [tick for tick in ticks if _woke(tick)]
    return Result(
        **vars(own),
        items=len(items),
        labelled=labelled,
        needed=labels[True],
        late=len(late),
        late_delay_s=_delay(sorted(late)),
        days=max(1, math.ceil(sum(DAY if gap > MAX_GAP else gap for gap in gaps) / DAY)),
        verdicts=dict(Counter(fate.verdict for fate in record.fates)),
        audited=sum(fate.outcome in ("needed", "dismissed") for fate in samples),
        audits_waiting=sum(fate.outcome is None for fate in samples),
        bypassed=sum(fate.outcome == "bypassed" for fate in record.fates),
        calls=dict(roles),
        cost_by_role={role: Bill(c.cost_usd for c in record.calls if c.role == role).usd for role in roles},
        cost_without_cache_usd=uncached.usd,
        reference_gate=scored(
            len(woken) + _REFERENCE_AUDIT * (len(ticks) - len(woken)),
            handed_over(woken),
            Bill(_reference_costs(ticks, prices)),
        ),
        ungated=scored(len(ticks), handed_over(ticks), _ungated_bill(ticks, prices)),
    )


def _ticks(config: Config, record: Record) -> list[_Tick]:
    fates = iter(record.fates)
    found = defaultdict[tuple[float, str], list[tuple[Arrival, Fate]]](list)
    for poll in record.polls:
        found[poll.at, poll.source.seat] += [(arrival, next(fates)) for arrival in poll.arrivals]
    return [_Tick(at, config.seats[seat], items) for (at, seat), items in found.items()]


def _woke(tick: _Tick) -> bool:
    return any(fate.verdict in WAKING for _, fate in tick.items)


def _reference_costs(ticks: Sequence[_Tick], prices: Prices) -> Iterator[float | None]:
    """Price the reference policy with our verdicts and expected audits, so only the policies differ."""
    for tick in ticks:
        size = tick.item_tokens()
        yield prices.cost(tick.triage_model(), Usage(input=_REFERENCE_RUBRIC + size, output=TRIAGE_TOKENS))
        wake = prices.cost(tick.agent_model(), Usage(input=tick.prefix_tokens() + size, output=WAKE_TOKENS))
        yield wake and wake * (1 if _woke(tick) else _REFERENCE_AUDIT)


def _ungated_bill(ticks: Sequence[_Tick], prices: Prices) -> Bill:
    """Price the ungated policy, with a one-hour cache or none, whichever is cheaper."""
    cached, plain = Bill(), Bill()
    last_call: dict[str, float] = {}
    for tick in ticks:
        model, prefix, size = tick.agent_model(), tick.prefix_tokens(), tick.item_tokens()
        warm = tick.at - last_call.get(tick.seat.name, -math.inf) <= HOUR
        last_call[tick.seat.name] = tick.at
        priced_as = {"cache_read" if warm else "cache_write_1h": prefix}
        cached.add(prices.cost(model, Usage(input=size, output=WAKE_TOKENS, **priced_as)))
        plain.add(prices.cost(model, Usage(input=prefix + size, output=WAKE_TOKENS)))
    return min(cached, plain, key=lambda bill: bill.usd or 0)


def _delay(ordered: Sequence[float]) -> Delay | None:
    if not ordered:
        return None
    return Delay(*(round(ordered[math.ceil(share * len(ordered)) - 1], 1) for share in (0.5, 0.95, 1)))
