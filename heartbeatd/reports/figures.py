"""Words each of a report's figures with its caveat. The CLI and the dashboard show these as they are."""

from typing import NamedTuple

from heartbeatd.base.text import counted, dollars
from heartbeatd.reports.costs import Figures, Report

_MAX_NAMED = 5
BLIND_SPOT = "No figure here sees what a rule ignored, or what the agent or the reviewer wrongly dismissed."


class Figure(NamedTuple):
    name: str
    value: str
    caveat: str


def headline(report: Report) -> list[Figure]:
    return [_spent(report), _per_useful_wake(report), _reviewed(report), _marked(report)]


def cost(figures: Figures) -> str:
    """Format a cost. A plus sign means that there were also calls whose cost is unknown."""
    return dollars(figures.cost_usd) + "+" * bool(figures.cost_usd and figures.unpriced_calls)


def per_useful_wake(figures: Figures) -> str:
    return "-" if figures.cost_per_useful_wake_usd is None else dollars(figures.cost_per_useful_wake_usd)


def ungated(figures: Figures) -> str:
    """Format the ungated cost for a table, where it stands beside the cost of all the line's items."""
    if figures.ungated_usd is None:
        return "-"
    return dollars(figures.ungated_usd) + "+" * (figures.ungated_items < figures.items)


def ungated_means(report: Report) -> str:
    if report.ungated_usd is None:
        return "The ungated cost is unknown, as no item was for an agent with a price."
    left_out = report.items - report.ungated_items
    rest = f" That leaves out {counted(left_out, 'item')} of seats with no priced agent." if left_out else ""
    return f"Ungated is the bill if {report.ungated_assumption}.{rest}"


def thresholds_too_high(report: Report) -> list[str]:
    return [
        f"{line.name}: the reviewer wanted {line.gate_misses:,} of "
        f"{counted(line.gate_audited, 'untripped poll')}, so its threshold looks too high."
        for line in report.sources
        if line.threshold_too_high
    ]


def never_acted_on(report: Report) -> list[str]:
    ranked = sorted(report.never_acted_on.items(), key=lambda pair: -pair[1])
    named = [
        f"{name}: none of its {known:,} messages was acted on, so it may not be worth hearing from."
        for name, known in ranked
    ]
    rest = len(named) - _MAX_NAMED
    return named[:_MAX_NAMED] + [f"And {rest:,} more like them, which `report --json` lists."] * (rest > 0)


def _spent(report: Report) -> Figure:
    roles = ", ".join(f"{role} {dollars(usd)}" for role, usd in report.cost_by_role_usd.items() if usd)
    parts = []
    if report.ungated_usd is not None:
        against = f"against {dollars(report.ungated_usd)} ungated"
        if report.ungated_items < report.items:  # compare the same items on both sides
            share = f"{report.ungated_items:,} of {counted(report.items, 'item')}"
            against = f"{dollars(report.compared_usd)} {against} for the {share} with a priced agent"
        parts.append(against)
    if report.unpriced_calls:
        parts.append(f"{counted(report.unpriced_calls, 'call')} had no known price")
    return Figure("Spent", cost(report), "; ".join(filter(None, (*parts, roles))) or "no paid call yet")


def _per_useful_wake(report: Report) -> Figure:
    useful = f"{report.useful_wakes:,} useful of {counted(report.wakes, 'wake')}"
    value = "unpriced" if report.useful_wakes and report.unpriced_calls else per_useful_wake(report)
    return Figure("Cost per useful wake", value, useful if report.wakes else "no agent was woken")


def _reviewed(report: Report) -> Figure:
    return Figure("Reviewed", f"{report.audited:,}", f"of {counted(report.counts['sleep'], 'sleep')}")


def _marked(report: Report) -> Figure:
    marked = report.feedback
    caveat = f"{marked['useful']:,} useful, {marked['noise']:,} noise; labels are in no estimate"
    return Figure("You marked", f"{marked['missed']:,} missed", caveat)
