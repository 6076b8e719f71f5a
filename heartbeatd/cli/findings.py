"""Prints the results of `check`."""

from collections import Counter
from dataclasses import replace

import typer

from heartbeatd.base.text import counted, dollars, printable
from heartbeatd.cli.output import print_table, wrapped
from heartbeatd.setup.check import Finding, Report
from heartbeatd.setup.summary import SeatSummary

_MAX_LISTED = 20
_COLOURS = {"ok": "green", "untried": "bright_black", "warning": "yellow", "failed": "red"}


def print_report(report: Report) -> None:
    print(printable(f"{report.config} is valid.\nIts state is in {report.state_dir}\n"))
    _print_sources(report)
    _print_seats(report.seats)
    _print_findings(report)


def _print_sources(report: Report) -> None:
    if sources := report.sources[:_MAX_LISTED]:
        columns = 4 if len(report.seats) > 1 else 3
        print_table(
            ("source", "kind", "polled", "seat")[:columns],
            [(s.name, s.kind, s.schedule, s.seat)[:columns] for s in sources],
            {n: f"goes to {', '.join(s.notify)}" for n, s in enumerate(sources) if s.notify},
        )
    if more := len(report.sources) - len(sources):
        print(f"and {more:,} more")


def _print_seats(seats: list[SeatSummary]) -> None:
    alike: dict[SeatSummary, list[str]] = {}
    for seat in seats:
        alike.setdefault(replace(seat, name=""), []).append(seat.name)
    for seat, names in list(alike.items())[:_MAX_LISTED]:
        print()
        if len(seats) > 1:
            others = f", and {len(names) - 1:,} more like it" if names[1:] else ""
            print(f"Seat {names[0]}{others}")
        print("\n".join(wrapped(f"{gate:<8}{text}") for gate, text in vars(seat).items() if text))
    if len(alike) > _MAX_LISTED:
        print("\nFor the other seats, use --seat or --json.")


def _print_findings(report: Report) -> None:
    tally = Counter(finding.status for finding in report.findings)
    if tally:
        print()
    alike: dict[Finding, list[str]] = {}
    for finding in report.findings:
        paid_for = finding.cost_usd != 0  # each call's cost is shown
        alike.setdefault(finding if paid_for else replace(finding, name=""), []).append(finding.name)
    for finding, names in alike.items():
        more = f", and {len(names) - _MAX_LISTED:,} more" if names[_MAX_LISTED:] else ""
        cost = "" if finding.cost_usd == 0 else f" (cost: {dollars(finding.cost_usd)})"
        heading = wrapped(f"{finding.part} {', '.join(names[:_MAX_LISTED])}{more}", indent=8).lstrip()
        typer.echo(typer.style(f"{finding.status:<8}", fg=_COLOURS[finding.status]) + heading)
        print(wrapped(finding.detail + cost, indent=8))
    if report.live:
        counts = (f"{tally[status]} {status}" for status in ("ok", "failed", "untried"))
        print(f"\n{', '.join(counts)}, {counted(tally['warning'], 'warning')}.")
    else:
        print("\nNothing was contacted. To try each credential, add --live.")
