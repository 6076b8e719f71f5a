"""`price`: the cost model, with a flag for each assumption."""

import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from heartbeatd.base.text import counted, span
from heartbeatd.base.units import DAY
from heartbeatd.cli.common import ConfigOption, JsonOption, Refused, database, require_known, seconds
from heartbeatd.cli.output import print_json, print_table, wrapped
from heartbeatd.reports import terms
from heartbeatd.reports.assumptions import MONTH_DAYS, Assumptions
from heartbeatd.reports.measured import Measured, measure
from heartbeatd.reports.period import last_days, today
from heartbeatd.reports.terms import PricedModel, Tariff, tariff

app = typer.Typer()
_INTERVALS = ("15m", "30m", "1h", "3h", "6h")
_POLICIES = ("every_tick", "skip_empty", "gated", "heartbeatd")
_MODELS = {"agent": "claude-opus-5-5", "triage": "claude-haiku-5-5", "simple": "claude-haiku-5-5"}
_SEAT, _OURS, _PRICES = "The seat", "Only for heartbeatd's column", "Models"
_MAX_PROMPT = 10_000_000


class PriceCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the arguments, so that a negative interval such as "-3h" is not read as options."""
        taking_a_value = {name for p in self.params if not getattr(p, "is_flag", True) for name in p.opts}
        for before, arg in pairwise(["", *args]):
            if re.match(r"-\.?\d", arg) and before not in taking_a_value:
                raise _bad_interval(arg)
        return super().parse_args(ctx, args)


def _number(name: str, help: str, most: float, panel: str | None, least: float = 0) -> Any:
    def checked(value: float | None) -> float | None:
        if value is not None and not least <= value <= most:
            raise typer.BadParameter(f"expected a number from {least:,} to {most:,}")
        return value

    usual = getattr(Assumptions, name, None)
    shown = False if usual is None else f"{usual:g}"
    return typer.Option(help=help, callback=checked, metavar="N", rich_help_panel=panel, show_default=shown)


def _tokens(name: str, help: str, panel: str = _SEAT) -> Any:
    return _number(name, help, _MAX_PROMPT, panel)


def _model(gate: str) -> Any:
    return typer.Option(metavar="NAME", rich_help_panel=_PRICES, show_default=_MODELS[gate])


@app.command(rich_help_panel="Costs", cls=PriceCommand)
def price(
    context: typer.Context,
    intervals: Annotated[
        list[str] | None, typer.Argument(metavar="INTERVAL", help="Times between polls, like 15m or 3h.")
    ] = None,
    seats: Annotated[int | None, _number("seats", "How many seats.", 10**7, None, least=1)] = None,
    days: Annotated[
        int, _number("days", "How many days; 30, or 360 for a year.", 36500, None, 1)
    ] = MONTH_DAYS,
    from_ledger: Annotated[
        bool,
        typer.Option("--from-ledger", help="Assume what the ledger shows, except where a flag is given."),
    ] = False,
    seat: Annotated[str | None, typer.Option(help="Assume what the ledger shows of this seat.")] = None,
    config: ConfigOption = None,
    json: JsonOption = False,
    prefix_tokens: Annotated[float | None, _tokens("prefix_tokens", "The agent's context.")] = None,
    item_tokens: Annotated[
        float | None, _number("item_tokens", "In a day's new items.", 10**9, _SEAT)
    ] = None,
    active_hours: Annotated[
        float | None, _number("active_hours", "Hours a day in which items come.", 24, _SEAT, least=0.1)
    ] = None,
    output_tokens: Annotated[float | None, _tokens("output_tokens", "The agent's answer.")] = None,
    events: Annotated[float | None, _number("events", "Items a day that need you.", 10**6, _SEAT)] = None,
    rubric_tokens: Annotated[float | None, _tokens("rubric_tokens", "Triage's instructions.")] = None,
    triage_output_tokens: Annotated[float | None, _tokens("triage_output_tokens", "Triage's answer.")] = None,
    audit_rate: Annotated[float | None, _number("audit_rate", "Share of sleeps reviewed.", 1, _SEAT)] = None,
    gated_audit_rate: Annotated[
        float | None, _number("gated_audit_rate", "The same for gated; --audit-rate sets both.", 1, _SEAT)
    ] = None,
    items: Annotated[float | None, _number("items", "Items a day.", 10**6, _OURS, least=0.01)] = None,
    audit_output_tokens: Annotated[
        float | None, _tokens("audit_output_tokens", "The answer on a sleep.", _OURS)
    ] = None,
    audit_wait: Annotated[
        str | None,
        typer.Option(
            help="A sleep's longest wait for review.",
            rich_help_panel=_OURS,
            show_default=span(Assumptions.audit_wait),
        ),
    ] = None,
    headline_share: Annotated[
        float | None, _number("headline_share", "Share of sleeps read as headlines.", 1, _OURS)
    ] = None,
    simple_share: Annotated[
        float | None, _number("simple_share", "Share of wakes for the simple model.", 1, _OURS)
    ] = None,
    shared_tokens: Annotated[
        float | None, _tokens("shared_tokens", "The part of the context that seats share.", _OURS)
    ] = None,
    keep_warm: Annotated[
        bool | None, typer.Option(help="Allow cache pings where they pay.", rich_help_panel=_OURS)
    ] = None,
    model: Annotated[str | None, _model("agent")] = None,
    triage_model: Annotated[str | None, _model("triage")] = None,
    simple_model: Annotated[str | None, _model("simple")] = None,
    prices: Annotated[
        list[str] | None,
        typer.Option(
            "--price",
            metavar="MODEL=IN,OUT",
            help="Dollars a million tokens. Add the cache's read, 5m and 1h prices after more commas.",
            rich_help_panel=_PRICES,
        ),
    ] = None,
) -> None:
    """Work out what polling costs, with and without gates. It needs no config."""
    from heartbeatd.reports import cost_model as policies

    lengths = [_interval(text) for text in intervals or _INTERVALS]
    flags = {field.name: context.params[field.name] for field in fields(Assumptions)}
    flags["audit_wait"] = None if audit_wait is None else seconds(audit_wait, "--audit-wait")
    flags["gated_audit_rate"] = audit_rate if gated_audit_rate is None else gated_audit_rate
    given = {name: value for name, value in flags.items() if value is not None}
    ledger = _measure(config, seat) if from_ledger or seat else Measured(0, {}, {})
    assumed = Assumptions(**ledger.assumptions | given)
    if shared_tokens and shared_tokens > assumed.prefix_tokens:
        raise typer.BadParameter("--shared-tokens is a part of --prefix-tokens, so it cannot be more")
    named = {"agent": model, "triage": triage_model, "simple": simple_model}
    models = _priced(named, ledger.models, prices or (), assumed)
    tariffs = policies.Tariffs(**{gate: priced.tariff for gate, priced in models.items()})
    # A seat-month is rounded first, so that a total is a multiple of the figure for one seat.
    monthly = [
        {name: round(getattr(policies, name)(assumed, tariffs, length) * MONTH_DAYS, 2) for name in _POLICIES}
        for length in lengths
    ]

    def bills(days: int) -> list[dict[str, float]]:
        times = assumed.seats * days / MONTH_DAYS
        return [{name: round(usd * times, 2) for name, usd in row.items()} for row in monthly]

    if json:
        minutes = (length / 60 if length % 60 else int(length // 60) for length in lengths)
        return print_json([{"interval_min": m} | row for m, row in zip(minutes, bills(days), strict=True)])
    for period in (days, 12 * days) if assumed.seats > 1 and days == MONTH_DAYS else (days,):
        _print_bills(lengths, bills(period), assumed.seats, period)
    measured = (ledger.assumptions.keys() - given.keys()) | {g for g in ledger.models if not named[g]}
    for paragraph in _remarks(lengths, monthly, assumed):
        print(wrapped(paragraph), end="\n\n")
    return _print_assumptions(assumed, models, measured, ledger.days)


def _interval(text: str) -> float:
    try:
        length = seconds(text, "INTERVAL")
    except typer.BadParameter:
        length = math.nan
    if not 1 <= length <= MONTH_DAYS * DAY:
        raise _bad_interval(text)
    return length


def _bad_interval(text: str) -> typer.BadParameter:
    return typer.BadParameter(f'"{text}" is not an interval from 1s to 30d, like "15m"')


def _measure(config: Path | None, seat: str | None) -> Measured:
    with database(config) as db:
        require_known("seat", seat, terms.of_all_seats(db))
        found = measure(db, last_days(db, today(db, time.time()), one_seat=seat is not None), seat)
    if not found:
        raise Refused("the ledger has no recent items to go by; let the daemon run for a few days")
    return found


def _priced(
    named: Mapping[str, str | None], stored: Mapping[str, PricedModel], own: Sequence[str], seat: Assumptions
) -> dict[str, PricedModel]:
    from heartbeatd.config.backends import Price
    from heartbeatd.llm.prices import Prices

    overrides = {name: Price(**rates) for name, rates in map(_own_price, own)}
    prices, models = Prices(overrides), {}
    for gate, given in named.items():
        name = (given or (stored[gate].name if gate in stored else _MODELS[gate])).strip()
        if gate in stored and name == stored[gate].name and name.lower() not in overrides:
            models[gate] = stored[gate]
        elif known := tariff(prices, name, seat.rubric_tokens if gate == "triage" else seat.prefix_tokens):
            models[gate] = PricedModel(name, known)
        else:
            raise typer.BadParameter(f'"{name}" has no known price; give one, like --price {name}=3,15')
    if unused := overrides.keys() - {model.name.lower() for model in models.values()}:
        raise typer.BadParameter(f'"{min(unused)}" is not one of the models in use', param_hint="--price")
    return models


def _own_price(text: str) -> tuple[str, dict[str, float]]:
    name, _, listed = text.rpartition("=")
    rates = listed.split(",")
    if not (
        name
        and len(rates) in (2, 3, 5)
        and all(re.fullmatch(r" *(\d{1,5}|\d{0,5}\.\d+) *", r) for r in rates)
    ):
        raise typer.BadParameter(
            "expected MODEL=IN,OUT or MODEL=IN,OUT,READ,WRITE_5M,WRITE_1H, like my-model=3,15",
            param_hint="--price",
        )
    return name.strip().lower(), dict(zip(Tariff._fields, map(float, rates), strict=False))


def _print_bills(
    lengths: Sequence[float], bills: Sequence[Mapping[str, float]], seats: int, days: int
) -> None:
    period = "a year of 360 days" if days == 12 * MONTH_DAYS else counted(days, "day")
    print(f"US dollars for {counted(seats, 'seat')} and {period}\n")
    print_table(
        (">interval", *(f">{name.replace('_', ' ')}" for name in _POLICIES)),
        [
            (_exact_span(length), *(f"{usd:,.2f}" for usd in row.values()))
            for length, row in zip(lengths, bills, strict=True)
        ],
    )
    print()


def _remarks(lengths: Sequence[float], bills: Sequence[Mapping[str, float]], seat: Assumptions) -> list[str]:
    remarks = []
    for policy, name in (("gated", "Gating"), ("heartbeatd", "heartbeatd")):
        if losing := [
            _exact_span(length)
            for length, row in zip(lengths, bills, strict=True)
            if row[policy] >= row["skip_empty"]
        ]:
            remarks.append(
                f"{name} does not pay at {', '.join(losing)}: "
                "it costs no more to skip the empty ticks and call the agent on the rest."
            )
    if idle := [_exact_span(length) for length in lengths if seat.live_ticks(length) > seat.items]:
        remarks.append(
            f"At {', '.join(idle)}, skip empty and gated are overstated: they take every tick of the "
            f"active hours to bring items, and only {seat.items:,.4g} come a day."
        )
    return remarks


def _print_assumptions(
    seat: Assumptions, models: Mapping[str, PricedModel], measured: set[str], days: int
) -> None:
    def flag(name: str, value: Any) -> str:
        if name == "keep_warm":
            return "--keep-warm" if value else "--no-keep-warm"
        written = span(value) if name == "audit_wait" else f"{value:.0f}" if value >= 100 else f"{value:.3g}"
        return f"--{name.replace('_', '-')}={written}"

    flags = {name: flag(name, value) for name, value in asdict(seat).items()}
    for gate, model in models.items():
        flags[gate] = f"--model={model.name}" if gate == "agent" else f"--{gate}-model={model.name}"
    for heading, from_ledger in ((f"From {counted(days, 'day')} of the ledger", True), ("Assumed", False)):
        if listed := [text for name, text in flags.items() if (name in measured) == from_ledger]:
            print(f"{heading}:\n{wrapped(' '.join(listed), indent=2)}")
    print("Triage is taken to be perfect. `heartbeatd replay` backtests real traffic.")


def _exact_span(length: float) -> str:
    """Format a duration exactly, since `span` keeps only two units."""
    return span(length) if seconds(span(length), "INTERVAL") == length else f"{length:.10g}s"
