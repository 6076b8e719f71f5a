"""Draws the reference seat's monthly bill, with triage that errs, against the interval between polls.

python -m benchmarks.cost.chart docs/cost.svg [--seeds 5]
"""

import argparse
import math
from pathlib import Path
from statistics import mean

from benchmarks.cost import seats, targets, traffic

INTERVALS = {"1m": 60, "5m": 300, "15m": 900, "30m": 1800, "1h": 3600, "3h": 10800, "6h": 21600}
# Mid tones, which read on a white page and on a dark one alike.
INK = "#7b838d"
COLOURS = {"ungated agent": INK, "reference gate": "#c9701c", "heartbeatd": "#2f81e0"}
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 760, 400, 156, 700, 64, 340
GRID = (10, 20, 40)
LINE_HEIGHT = 17


def measure(every: int, seeds: int) -> dict[str, float]:
    config, months = seats.one_seat(), []
    for seed in range(seeds):
        arrivals = targets.arrivals_for(targets.ROWS["errs"], config, seed)
        result = seats.run(config, arrivals, seed, every=every, until=traffic.END)
        months.append((result.ungated.cost_usd, result.reference_gate.cost_usd, result.cost_usd))
    return dict(zip(COLOURS, map(mean, zip(*months, strict=True)), strict=True))


def draw(costs: dict[str, dict[str, float]]) -> str:
    amounts = [amount for by_policy in costs.values() for amount in by_policy.values()]
    lowest, highest = min(*amounts, *GRID), max(*amounts, *GRID)

    def x(interval: str) -> float:
        seconds = INTERVALS.values()
        return round(_placed(INTERVALS[interval], min(seconds), max(seconds), LEFT, RIGHT), 1)

    def y(amount: float) -> float:
        return round(_placed(amount, lowest, highest, BOTTOM - 12, TOP + 8), 1)

    title = "Dollars a seat-month, by the time between polls"
    parts = [
        f"<title>{title}</title>",
        _text(16, 24, title, 'font-size="17" font-weight="600"'),
        _text(
            16, 45, "Simulated at list prices, with triage that sleeps on 1 needed item in 10. Log scales."
        ),
        _text((LEFT + RIGHT) / 2, HEIGHT - 12, "time between polls", 'text-anchor="middle"'),
    ]
    for amount in GRID:
        parts.append(f'<path d="M{LEFT} {y(amount)}H{RIGHT}" stroke="{INK}" stroke-opacity="0.3"/>')
        parts.append(_text(RIGHT + 12, y(amount) + 5, f"${amount}"))
    parts += [_text(x(interval), BOTTOM + 20, interval, 'text-anchor="middle"') for interval in costs]
    label_at = 0.0
    for policy, colour in COLOURS.items():
        points = [(x(interval), y(by_policy[policy])) for interval, by_policy in costs.items()]
        line = " ".join(f"{across},{down}" for across, down in points)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2.5"/>')
        parts += [f'<circle cx="{across}" cy="{down}" r="3.5" fill="{colour}"/>' for across, down in points]
        style = f'fill="{colour}" font-weight="600" text-anchor="end"'
        label_at = max(points[0][1] + 2, label_at + LINE_HEIGHT)
        parts.append(_text(LEFT - 12, label_at, policy, style))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" role="img" '
        f'font-family="Helvetica, Arial, sans-serif" font-size="14" fill="{INK}">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _placed(value: float, low: float, high: float, start: float, end: float) -> float:
    return start + (end - start) * math.log(value / low) / math.log(high / low)


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{words}</text>'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    costs = {name: measure(every, options.seeds) for name, every in INTERVALS.items()}
    options.output.write_text(draw(costs))
    print("| interval |", " | ".join(COLOURS), "|\n" + "| --- " * (len(COLOURS) + 1) + "|")
    for name, by_policy in costs.items():
        print(f"| {name} |", " | ".join(f"{amount:.2f}" for amount in by_policy.values()), "|")


if __name__ == "__main__":
    main()
