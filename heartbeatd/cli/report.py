"""`report`: shows how the needed items arrived, what may have been missed, and what it cost."""

import time
from collections.abc import Sequence
from typing import Annotated

import typer

from heartbeatd.base.text import counted
from heartbeatd.cli.common import (
    ConfigOption,
    DaysOption,
    JsonOption,
    SeatOption,
    SourceOption,
    WhenOption,
    database,
    moment,
    require_known,
)
from heartbeatd.cli.output import print_json, print_table, wrapped
from heartbeatd.reports import costs, figures, terms
from heartbeatd.reports.costs import Line, Report
from heartbeatd.reports.period import Period, last_days, today, zone_of
from heartbeatd.reports.rates import percent
from heartbeatd.store import totals
from heartbeatd.store.totals import Key

app = typer.Typer()
_MAX_LINES = 10


@app.command(rich_help_panel="Costs")
def report(
    config: ConfigOption = None,
    days: DaysOption = None,
    since: WhenOption = None,
    until: WhenOption = None,
    seat: SeatOption = None,
    source: SourceOption = None,
    by: Annotated[
        Key | None,
        typer.Option(case_sensitive=False, help="Every line of one table, with its verdicts and tokens."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Show how the items that needed you arrived, what may have been missed, and what it cost."""
    if days and since:
        raise typer.BadParameter("give one of --days and --since")
    with database(config) as db:
        require_known("seat", seat, terms.of_all_seats(db))
        require_known("source", source, totals.source_names(db))
        zone = zone_of(db)
        last = moment(until, "--until", zone).date() if until else today(db, time.time())
        period = last_days(db, last, days, one_seat=seat is not None)
        if since and (period := Period(moment(since, "--since", zone).date(), last)).since > last:
            raise typer.BadParameter(f"{period.since} is after the last day, {last}", param_hint="--since")
        found = costs.report(db, period, seat=seat, source=source, most=None if json or by else _MAX_LINES)
    if json:
        return print_json({name: value for name, value in vars(found).items() if name != "left_out"})
    about = "".join(f", {what} {name}" for what, name in (("seat", seat), ("source", source)) if name)
    if not found.days:
        return print(wrapped(f"Nothing was recorded from {found.since} to {found.until}{about}."))
    print(wrapped(f"From {found.since} to {found.until}{about}"), end="\n\n")
    print("\n".join(map(wrapped, (found.needed.sentence, *found.unreviewed.sentences))), end="\n\n")
    print("\n".join(map(wrapped, _summary(found))))
    tables: dict[Key, list[Line]] = {"source": found.sources, "seat": found.seats, "day": found.days}
    if by:
        _print_outcomes(by, tables[by])
        _print_verdicts(by, tables[by])
        return _print_acted(by, tables[by])
    for what, lines in tables.items():
        if what != "seat" or len(lines) > 1:
            _print_outcomes(what, lines)
        if rest := found.left_out.get(what):
            print(f"and {rest:,} more, which --by {what} shows")
    return _print_acted("source", found.sources)


def _summary(found: Report) -> list[str]:
    counts = found.counts
    gate_audits = counted(found.gate_audited, "audit")
    return [
        f"{counted(found.items, 'item')}: {counts['ignore']:,} ignored or muted, {counts['sleep']:,} slept "
        f"({found.audited:,} reviewed), {found.woke:,} woke ({counts['rule']:,} by rule, "
        f"{counts['triage']:,} by triage, {counts['fail_open']:,} failed open). "
        f"{counted(counts['empty'], 'poll')} found nothing.",
        f"You were told of {counted(found.notified, 'item')}.",
        *found.acted.sentences,
        *figures.never_acted_on(found),
        f"Tokens: {found.input_tokens:,} in, {found.output_tokens:,} out.",
        *(f"{name}: {value} ({caveat})." for name, value, caveat in figures.headline(found)),
        figures.ungated_means(found),
        found.share_of_sleeps,
        *([f"Threshold gates: {found.gate_misses:,} missed in {gate_audits}."] if found.gate_audited else []),
        *figures.thresholds_too_high(found),
        figures.BLIND_SPOT,
    ]


def _print_outcomes(what: str, lines: Sequence[Line]) -> None:
    print()
    print_table(
        (what, ">items", ">woke", ">wakes", ">useful", ">cost", ">$/useful", ">ungated", ">late"),
        [
            (
                _name(line),
                *(f"{count:,}" for count in (line.items, line.woke, line.wakes, line.useful_wakes)),
                figures.cost(line),
                figures.per_useful_wake(line),
                figures.ungated(line),
                f"{line.needed.late:,}/{line.needed.items:,}" if line.needed.items else "-",
            )
            for line in lines
        ],
    )


def _print_acted(what: str, lines: Sequence[Line]) -> None:
    if told := [line for line in lines if line.needed.items or line.acted.dealt_with]:
        print()
        print_table(
            (what, ">told", ">acted on", ">unknown", ">dealt with"),
            [
                (
                    line.name,
                    f"{line.acted.known + line.acted.unknown:,}",
                    line.acted.cell,
                    f"{line.acted.unknown:,}",
                    f"{line.acted.dealt_with:,}",
                )
                for line in told
            ],
        )


def _print_verdicts(what: str, lines: Sequence[Line]) -> None:
    print()
    print_table(
        (what, *(f">{name}" for name in lines[0].counts)),
        [(_name(line), *(f"{count:,}" for count in line.counts.values())) for line in lines],
    )
    print()
    print_table(
        (what, ">tokens in", ">tokens out", ">sleeps needed", ">95% interval"),
        [
            (
                _name(line),
                f"{line.input_tokens:,}",
                f"{line.output_tokens:,}",
                percent(rate.rate) if (rate := line.miss_rate) else "-",
                f"{percent(rate.low)} to {percent(rate.high)}" if rate else "too few reviews",
            )
            for line in lines
        ],
    )


def _name(line: Line) -> str:
    return line.name or "(pings)"
