"""The backtest command."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from heartbeatd.base.text import counted, dollars, span, unknown
from heartbeatd.base.units import DAY
from heartbeatd.cli.common import ConfigOption, JsonOption, Refused, seconds
from heartbeatd.cli.output import print_json, print_table, wrapped
from heartbeatd.config.files import find_config
from heartbeatd.reports.assumptions import MONTH_DAYS

if TYPE_CHECKING:
    from rich.progress import Progress

    from heartbeatd.replay.live import Bill
    from heartbeatd.replay.scores import Result, Score

app = typer.Typer()
_FEWEST_DAYS_SCALED = 7


@app.command(rich_help_panel="Costs")
def replay(
    file: Annotated[
        Path | None,
        typer.Argument(help="JSON Lines, an mbox or a Maildir. Default: stored history.", show_default=False),
    ] = None,
    config: ConfigOption = None,
    oracle: Annotated[
        bool, typer.Option("--oracle", help="Call nothing: labels stand for the models. The default.")
    ] = False,
    live: Annotated[
        bool, typer.Option("--live", help="Call the configured models, after showing the likely cost.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before spending.")] = False,
    source: Annotated[
        str | None, typer.Option(help="The source that the items come from.", show_default=False)
    ] = None,
    every: Annotated[
        str | None, typer.Option(help="Poll at this interval, such as 15m.", show_default=False)
    ] = None,
    seed: Annotated[int, typer.Option(help="Chooses which sleeps are sampled.")] = 0,
    json: JsonOption = False,
) -> None:
    """Backtest the config on past items: wakes, misses, delay and dollars."""
    if oracle and live:
        raise typer.BadParameter("choose one of --oracle and --live")
    interval = None if every is None else seconds(every, "--every")
    if interval is not None and not 1 <= interval <= 366 * DAY:
        raise typer.BadParameter("it must be from 1s to 366d", param_hint="--every")
    from rich.console import Console
    from rich.progress import Progress

    from heartbeatd.config.load import load_config
    from heartbeatd.llm.prices import Prices
    from heartbeatd.replay.backtest import backtest, likely_bill
    from heartbeatd.replay.caveats import caveats
    from heartbeatd.replay.files import read_trace
    from heartbeatd.replay.live import Models
    from heartbeatd.replay.polls import polls_for
    from heartbeatd.replay.scores import score
    from heartbeatd.replay.stored import stored_trace
    from heartbeatd.replay.trace import ReplayError

    loaded = load_config(find_config(config), adapters=False)
    if source is not None and source not in loaded.sources:
        why = unknown("source", source, loaded.sources) if loaded.sources else "the config has no sources"
        raise typer.BadParameter(why, param_hint="--source")
    console = Console(stderr=True)
    models = Models(Prices.of(loaded)) if live else None
    try:
        with console.status("Reading"):
            trace = read_trace(file) if file else stored_trace(loaded, source)
            polls = polls_for(loaded, trace.arrivals, source=source, every=interval)
            likely = likely_bill(loaded, polls, seed=seed) if live else None
        if likely:
            agree_to(likely, yes=yes)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            if models and likely and not yes:
                models.limit(likely, partial(may_go_on, bar=bar))
            task = bar.add_task("Replaying", total=len(trace.arrivals))
            record = backtest(loaded, polls, seed=seed, models=models, advance=lambda n: bar.advance(task, n))
    except ReplayError as error:
        raise Refused(str(error)) from None
    result = score(loaded, record)
    notes = [*trace.caveats, *caveats(loaded, polls, result, live=live)]
    if json:
        spent = models.bill.usd if models else 0
        print_json(vars(result) | {"mode": "live" if live else "oracle", "spent_usd": spent, "notes": notes})
    else:
        _show(result, [*notes, f"This replay itself cost {_billed(models.bill)}."] if models else notes)


def agree_to(likely: "Bill", *, yes: bool) -> None:
    print(
        wrapped(
            f"This sends the items to your models in about {counted(likely.calls, 'call')}. "
            f"Likely cost: {_billed(likely)}, and more if they wake more often than the labels say."
        ),
        file=sys.stderr,
    )
    if likely.calls and not yes and not _says_yes():
        raise Refused("Nothing was called. Answer y, or pass --yes.")


def may_go_on(bill: "Bill", bar: "Progress | None" = None) -> bool:
    if bar:
        bar.stop()
    so_far = f"{counted(bill.calls, 'call')} so far cost {_billed(bill)}, over twice what you agreed to."
    print(wrapped(so_far), file=sys.stderr)
    agreed = _says_yes()
    if bar and agreed:
        bar.start()
    return agreed


def _says_yes() -> bool:
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _show(result: "Result", notes: list[str]) -> None:
    def row(name: str, score: "Score") -> list[str]:
        delays = (score.delay_s.median, score.delay_s.longest) if score.delay_s else ()
        monthly = _cost(score.cost_usd and score.cost_usd * MONTH_DAYS / result.days, score.unpriced_calls)
        return [
            name,
            f"{score.wakes:,}",
            "unknown" if score.missed is None else f"{score.missed:,}",
            *(map(span, delays) if delays else ("-", "-")),
            _cost(score.cost_usd, score.unpriced_calls),
            monthly if result.days >= _FEWEST_DAYS_SCALED else "-",
        ]

    needed = f", {result.needed:,} labelled as needing a wake" if result.labelled else ""
    print(f"{counted(result.items, 'item')} over {counted(result.days, 'day')}{needed}\n")
    print_table(
        ("policy", ">wakes", ">missed", ">delay", ">longest", ">cost", ">a month"),
        [
            row("heartbeatd", result),
            row("reference gate", result.reference_gate),
            row("ungated agent", result.ungated),
        ],
    )
    parts = [
        f"{role} {dollars(result.cost_by_role[role])} ({counted(calls, 'call')})"
        for role, calls in result.calls.items()
    ]
    lines = []
    if late := result.late_delay_s:
        lines.append(
            f"Caught late: {counted(result.late, 'needed item')}, "
            f"after {span(late.median)} at the median and {span(late.longest)} at most."
        )
    if parts:
        lines.append(f"Spent on: {', '.join(parts)}. Reviewed: {counted(result.audited, 'sleep')}.")
    print("", *map(wrapped, lines + notes), sep="\n")


def _billed(bill: "Bill") -> str:
    return _cost(bill.usd, bill.unpriced)


def _cost(amount: float | None, unpriced_calls: int) -> str:
    return dollars(amount) + ("+" if unpriced_calls and amount is not None else "")
