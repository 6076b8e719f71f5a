"""Commands for "wake me when": `watch` and `unwatch`."""

import signal
import time
from sqlite3 import Connection
from typing import Annotated, Any

import typer

from heartbeatd import actions
from heartbeatd.cli.common import (
    ConfigOption,
    JsonOption,
    SeatOption,
    id_number,
    moment,
    require_known,
    seconds,
    signal_daemon,
    state_dir,
)
from heartbeatd.cli.output import print_json, wrapped
from heartbeatd.reports.period import zone_of
from heartbeatd.reports.watches import described, list_watches
from heartbeatd.store.browse import seat_names
from heartbeatd.store.database import open_for_command, transaction

app = typer.Typer()


def _not_blank(text: str | None) -> str | None:
    """Refuse an empty value, such as an unset shell variable, which would otherwise widen the watch."""
    if text is not None and not text.strip():
        raise typer.BadParameter("it is empty")
    return text


def _text(help: str, *name: str, metavar: str = "TEXT") -> Any:
    return typer.Option(*name, help=help, metavar=metavar, show_default=False, callback=_not_blank)


@app.command(rich_help_panel="Steer")
def watch(
    config: ConfigOption = None,
    sender: Annotated[str | None, _text("An address, *@DOMAIN, github:LOGIN or slack:ID.")] = None,
    words: Annotated[str | None, _text("Words that the subject or text holds, in any order.")] = None,
    thread: Annotated[str | None, _text("The number of an item in the thread.", metavar="ID")] = None,
    source: Annotated[str | None, _text("Any item of this source.", metavar="NAME")] = None,
    note: Annotated[str | None, _text("What to tell you and your agent when it fires.")] = None,
    duration: Annotated[str | None, _text("How long, if not a week.", "--for", metavar="TIME")] = None,
    until: Annotated[str | None, _text('A deadline, such as "2027-01-31 17:00".', metavar="DATE")] = None,
    every_time: Annotated[bool, typer.Option("--every-time", help="Fire for every match.")] = False,
    or_else: Annotated[bool, typer.Option("--or-else", help="Fire at the deadline if none came.")] = False,
    seat: Annotated[str | None, _text("The seat, if not the default one.", metavar="NAME")] = None,
    as_json: JsonOption = False,
) -> None:
    """Be woken when an item comes, when none does, or at a time. With no option, list the watches."""
    state, now = state_dir(config), time.time()
    with open_for_command(state) as db:
        if not any((sender, words, thread, source, note, duration, until, every_time, or_else)):
            _list(db, seat, as_json)
            return
        require_known("seat", seat or "default", seat_names(db))
        deadline = _deadline(db, duration, until, now)
        with transaction(db):
            made = actions.watch(
                db,
                seat or "default",
                now,
                sender=sender or "",
                words=words or "",
                thread=thread or "",
                source=source or "",
                note=note or "",
                until=deadline,
                every_time=every_time,
                or_else=or_else,
            )
        shown = described(made, zone_of(db))
    running = signal_daemon(state, signal.SIGUSR1)
    if as_json:
        print_json(shown)
    else:
        print(wrapped(shown.describe() + "\nIt starts when heartbeatd next runs." * (not running)))


@app.command(rich_help_panel="Steer")
def unwatch(
    id: Annotated[int, typer.Argument(metavar="ID", parser=id_number, help="As `watch` lists it.")],
    config: ConfigOption = None,
    seat: SeatOption = None,
) -> None:
    """End a watch."""
    with open_for_command(state_dir(config)) as db, transaction(db):
        require_known("seat", seat, seat_names(db))
        actions.unwatch(db, seat, id)
    print(f"Ended watch {id}.")


def _deadline(db: Connection, duration: str | None, until: str | None, now: float) -> float | None:
    if duration and until:
        raise typer.BadParameter("give --for or --until, and not both")
    if not until:
        return now + seconds(duration, "--for") if duration else None
    if "-" not in until:  # which `moment` would read as a time ago
        raise typer.BadParameter('write it like "2027-01-31 17:00", or use --for', param_hint="--until")
    when = moment(until, "--until", zone_of(db))
    return when.replace(year=min(max(when.year, 2000), 4000)).timestamp()  # years 1 and 9999 can overflow


def _list(db: Connection, seat: str | None, as_json: bool) -> None:
    require_known("seat", seat, seat_names(db))
    found = list_watches(db, seat)
    if as_json:
        print_json(found)
    else:
        print("\n".join(wrapped(one.describe()) for one in found) or "No watch is open.")
