"""`tune`: the triage threshold that best trades cost against delay, and the rules that feedback suggests."""

import time
from pathlib import Path
from typing import Annotated

import typer

from heartbeatd.base.text import dollars, span
from heartbeatd.cli.common import ConfigOption, DaysOption, JsonOption, Refused, database, require_known
from heartbeatd.cli.output import print_json, print_table, wrapped
from heartbeatd.config.files import ConfigError, find_config
from heartbeatd.reports.period import last_days, today
from heartbeatd.reports.suggestions import Suggestion, still_open, suggest
from heartbeatd.reports.tuning import HOUR_USD, Option, Tuning, followers, tuning
from heartbeatd.store.browse import seat_names

app = typer.Typer()


@app.command(rich_help_panel="Costs")
def tune(
    config: ConfigOption = None,
    seat: Annotated[
        str | None, typer.Option(help="This seat's threshold, rather than the one that seats inherit.")
    ] = None,
    days: DaysOption = None,
    hour_usd: Annotated[
        float, typer.Option(metavar="N", help="What you would pay to get a needed item an hour sooner.")
    ] = HOUR_USD,
    apply: Annotated[bool, typer.Option("--apply", help="Write the threshold to the config.")] = False,
    json: JsonOption = False,
) -> None:
    """Show the cost and the delay at each triage threshold, and recommend one."""
    if not 0 <= hour_usd <= 10**6:
        raise typer.BadParameter("expected a number from 0 to 1,000,000", param_hint="--hour-usd")
    with database(config) as db:
        seats = seat_names(db)
        require_known("seat", seat, seats)
        suggestions = _unapplied(suggest(db, [seat] if seat else seats), config)
        seat = None if seat == "default" else seat
        period = last_days(db, today(db, time.time()), days, one_seat=seat is not None)
        found = tuning(db, period, followers(db, seat), hour_usd)
    if not json:
        _print(found, seat, applying=apply)
        _print_suggestions(suggestions)
    changed = _apply(config, seat, found.recommended) if apply and found.recommended is not None else None
    if json:
        print_json(vars(found) | {"suggestions": suggestions, "changed_file": changed and str(changed)})
    if apply and found.recommended is None:
        raise Refused("the config is unchanged, as there is too little data")
    if apply and not json:
        done = f"Set it in {changed}. A running daemon reloads by itself."
        print(wrapped(done if changed else "The config is unchanged."))


def _unapplied(suggestions: list[Suggestion], config: Path | None) -> list[Suggestion]:
    if not suggestions:
        return []
    from heartbeatd.config.load import load_config

    try:
        return list(still_open(suggestions, load_config(find_config(config), adapters=False)))
    except ConfigError:  # reports work while the config is being fixed
        return suggestions


def _apply(config: Path | None, seat: str | None, threshold: float) -> Path | None:
    from heartbeatd.config.edit import EditError, set_value
    from heartbeatd.config.load import load_config

    path = find_config(config)
    if not (now := load_config(path, adapters=False).seats.get(seat or "default")):
        raise Refused(f"seat {seat} is no longer in the config")
    if now.triage.threshold == threshold:
        return None
    table = ("seats", seat, "triage") if seat else ("triage",)
    try:
        return set_value(path, (*table, "threshold"), threshold)
    except EditError as error:
        raise Refused(str(error)) from None


def _print(found: Tuning, seat: str | None, *, applying: bool) -> None:
    if found.thresholds:
        whose = f"seat {seat}" if seat else f"the {len(found.seats):,} seats that follow [triage]"
        about = f", for {whose}" if seat or len(found.seats) > 1 else ""
        print(wrapped(f"Had each threshold held from {found.since} to {found.until}{about}:"), end="\n\n")
        outcome = (">late", ">total delay") if found.all_reviewed else (">late or lost", ">95% interval")
        print_table(
            (">threshold", ">doubt wakes", ">cost", ">reviewed", *outcome, ""),
            [_row(option, found) for option in found.thresholds],
        )
        if not found.all_reviewed:
            print(wrapped("Not every sleep is reviewed, so these are estimates, and a sleep can be lost."))
        if any(option.marked_misses for option in found.thresholds):
            print("+N would sleep too, and you marked them useful or missed.")
        print()
    if found.recommended is None:
        print(wrapped(f"Too little data to support a threshold. {found.reason}"))
    elif found.recommended == found.current:
        print(wrapped(f"Keep the threshold at {found.current:g}. {found.reason}"))
    else:
        how = "" if applying else " Add --apply to set it."
        print(wrapped(f"The reviews support a threshold of {found.recommended:g}. {found.reason}{how}"))


def _print_suggestions(suggestions: list[Suggestion]) -> None:
    if suggestions:
        print("\nYour feedback suggests these rules, which --apply leaves to you:")
    for suggestion in suggestions:
        print(wrapped(suggestion.advice, indent=2))


def _row(option: Option, found: Tuning) -> list[str]:
    threshold = option.threshold
    marked = f" +{option.marked_misses:,}" if option.marked_misses else ""
    if option.delay_s is None:
        count = "unknown" if option.misses is None else f"{option.misses:,.0f}"
        detail = f"{option.misses_low:,.0f} to {option.misses_high:,.0f}"
    else:
        count, detail = f"{option.known_misses:,}", span(option.delay_s) if option.known_misses else "-"
    return [
        f"{threshold:.2f}" if threshold == round(threshold, 2) else str(threshold),
        f"{option.doubt_wakes:,}",
        dollars(option.cost_usd),
        f"{option.judged:,}/{option.slept:,}",
        count + marked,
        detail,
        {found.recommended: "best", found.current: "now"}.get(threshold, ""),
    ]
