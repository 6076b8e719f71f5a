"""Lays out the chart of daily spend. Lengths are percentages, so that it fits any width."""

from dataclasses import dataclass
from datetime import date, timedelta
from math import floor, log10

from heartbeatd.reports.costs import Line, Report
from heartbeatd.reports.period import Period


@dataclass(frozen=True)
class Column:
    day: date
    line: Line | None
    x: float
    spent: float
    ungated: float


@dataclass(frozen=True)
class Chart:
    top_usd: float
    width: float
    """The width of one column."""
    columns: list[Column]
    compares: bool
    """Whether it has bars for the ungated cost."""


def spend_chart(report: Report) -> Chart | None:
    """Lay out the chart, or return None if nothing has a price."""
    # An ungated cost that leaves out some items cannot stand beside the cost of them all.
    compares = report.ungated_usd is not None and report.ungated_items >= report.items
    bars = {day.name: (day.cost_usd or 0, (day.ungated_usd or 0) * compares) for day in report.days}
    highest = max(map(max, bars.values()), default=0)
    if not highest:
        return None
    unit = 10.0 ** floor(log10(highest))
    top = next(unit * step for step in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if unit * step >= highest)
    lines, days = {line.name: line for line in report.days}, Period(report.since, report.until).days

    def column(number: int) -> Column:
        line = lines.get(str(day := report.since + timedelta(number)))
        heights = (usd / top * 100 for usd in bars.get(str(day), (0, 0)))
        return Column(day, line, round((number + 0.14) / days * 100, 2), *(round(h, 2) for h in heights))

    return Chart(top, round(72 / days, 2), list(map(column, range(days))), compares)
