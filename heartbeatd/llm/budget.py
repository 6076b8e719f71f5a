"""Checks a call against the budget. The caps are hard, so the check uses the worst-case cost."""

from collections import Counter

from heartbeatd.base.errors import Failure
from heartbeatd.config.tables import Budget
from heartbeatd.llm.backend import Prompt, Usage
from heartbeatd.llm.prices import Prices
from heartbeatd.store.ledger import Hold, Spend

TRIAGE_RESERVE = 0.1
"""The share of a dollar cap reserved for triage, so that it still filters noise when wakes must stop."""


_REVIEWS_STOP_AT = 0.5
"""The share of any cap at which reviews stop, so that the rest is left for real wakes."""


class OverBudget(Failure):
    pass


def worst_case(prompt: Prompt, prices: Prices) -> float | None:
    """Estimate the maximum usage: a token for every two bytes, no cache hit, and the longest answer."""
    sizes = Counter({"input": len(prompt.request.encode())})
    priced_as = "input"
    for block in reversed(prompt.system):
        priced_as = f"cache_write_{block.cache}" if block.cache else priced_as
        sizes[priced_as] += len(block.text.encode())
    tokens = {kind: (size + 1) // 2 for kind, size in sizes.items()}
    return prices.cost(prompt.model, Usage(output=prompt.max_tokens, **tokens))


def check(budget: Budget, spent: Spend, hold: Hold, *, role: str, paid: bool) -> None:
    """Raise `OverBudget` if the call could exceed a cap. A call that is not `paid` uses a subscription."""
    if hold.calls and spent.calls + hold.calls > budget.daily_calls:
        raise OverBudget(f"today's {budget.daily_calls:g} calls are used up (budget.daily_calls)")
    if hold.triage_calls and spent.triage_calls + hold.triage_calls > budget.daily_triage_calls:
        raise OverBudget(
            f"today's {budget.daily_triage_calls:,g} calls are used up (budget.daily_triage_calls)"
        )
    if role == "audit" and hold.calls and spent.calls >= budget.daily_calls * _REVIEWS_STOP_AT:
        raise OverBudget("reviews stop at half of today's calls (budget.daily_calls)")
    if not paid:
        return
    caps = {
        "daily_usd": (budget.daily_usd, spent.usd),
        "total_daily_usd": (budget.total_daily_usd, spent.all_seats_usd),
    }
    for key, (cap, used) in caps.items():
        if role == "audit" and used >= cap * _REVIEWS_STOP_AT:
            raise OverBudget(f"reviews stop at half of today's ${cap:.2f} (budget.{key})")
        if used + hold.usd > cap * (1 if role == "triage" else 1 - TRIAGE_RESERVE):
            most = f"${hold.usd:.2f}" if hold.usd else "any amount"
            raise OverBudget(
                f"${used:.2f} of today's ${cap:.2f} is spent, and the call could cost {most} (budget.{key})"
            )
