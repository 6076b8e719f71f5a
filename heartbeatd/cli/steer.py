"""Commands that overrule the gates, or erase what they kept."""

import signal
import time
from pathlib import Path
from sqlite3 import Connection
from typing import Annotated

import typer

from heartbeatd import actions
from heartbeatd.base.senders import sender_pattern
from heartbeatd.base.text import counted, span
from heartbeatd.cli.common import (
    ConfigOption,
    Refused,
    SeatOption,
    id_number,
    moment,
    require_known,
    seconds,
    signal_daemon,
    state_dir,
)
from heartbeatd.cli.output import wrapped
from heartbeatd.reports.held import all_held, held_by
from heartbeatd.reports.items import story
from heartbeatd.reports.period import zone_of
from heartbeatd.store import browse, retention, sources
from heartbeatd.store.browse import seat_names
from heartbeatd.store.database import daemon_pid, open_for_command, transaction
from heartbeatd.store.steering import Snooze

app = typer.Typer()
seats = typer.Typer(help="Manage a seat's data.", no_args_is_help=True)
app.add_typer(seats, name="seat", rich_help_panel="Steer")


@app.command(rich_help_panel="Steer")
def wake(
    ids: Annotated[list[int] | None, typer.Argument(metavar="ID", parser=id_number, hidden=True)] = None,
    config: ConfigOption = None,
    seat: SeatOption = None,
) -> None:
    """Send these items to the agent now and deliver them. With no ID, release all that waits."""
    state, now = state_dir(config), time.time()
    with open_for_command(state) as db, transaction(db):
        require_known("seat", seat, seat_names(db))
        ids = sorted(set(ids or ()))
        for id in ids:
            actions.wake(db, id, now)
        items, notes = (len(ids), 0) if ids else actions.wake_all(db, seat)
        left = _still_held(db, ids, now) if ids else _not_released(db, seat, items, now)
    when = _when(state)
    lines = [f"Waking for {counted(items, 'item')}{when}."] * bool(items)
    lines += [f"Sending {counted(notes, 'notification')} from the outbox{when}."] * bool(notes)
    for line in lines + [f"Not released: {what}." for what in left] or ["Nothing is waiting."]:
        print(wrapped(line))


@app.command(rich_help_panel="Steer")
def snooze(
    id: Annotated[
        int | None,
        typer.Argument(metavar="ID", parser=id_number, help="An item, to snooze its thread."),
    ] = None,
    config: ConfigOption = None,
    sender: Annotated[
        str | None, typer.Option(help="As in the rules: an address, *@DOMAIN, github:LOGIN or slack:ID.")
    ] = None,
    source: Annotated[str | None, typer.Option(help="A source's name. VIPs still pass.")] = None,
    duration: Annotated[str, typer.Option("--for", help="How long. 0 ends a snooze.")] = "1d",
    seat: Annotated[str, typer.Option(help="Whose sender it is.")] = "default",
) -> None:
    """Hold a thread, a sender or a source for a time. What gathers is delivered afterwards, as one."""
    if [id, sender, source].count(None) != 2:
        raise typer.BadParameter("give one of an item's ID, --sender and --source")
    state, length = state_dir(config), seconds(duration, "--for")
    with open_for_command(state) as db, transaction(db):
        until = time.time() + length
        if id:
            name = f"the thread of item {id}"
            actions.snooze_like(db, id, "thread", until)
        elif source:
            name, owners = f"source {source}", {row["name"]: row["seat"] for row in browse.active_sources(db)}
            require_known("source", source, owners)
            actions.snooze(db, Snooze(owners[source], source), until)
        else:
            name = _sender(sender or "")
            require_known("seat", seat, seat_names(db))
            actions.snooze(db, Snooze(seat, sender=name), until)
    signal_daemon(state, signal.SIGUSR1)
    print(f"Snoozed {name} for {span(length)}." if length else f"Ended the snooze of {name}.")


@app.command(rich_help_panel="Steer")
def backfill(
    source: Annotated[str, typer.Argument(metavar="SOURCE")],
    since: Annotated[str, typer.Option(metavar="WHEN", help='A time ago ("2h") or a date ("2027-01-31").')],
    config: ConfigOption = None,
) -> None:
    """Read a source again from an earlier time. A listing with no dates is read whole."""
    state = state_dir(config)
    with open_for_command(state) as db, transaction(db):
        require_known("source", source, [place.name for place in sources.places(db) if place.active])
        start = moment(since, "--since", zone_of(db))
        if not 0 <= start.timestamp() <= time.time():
            raise typer.BadParameter("expected a time between 1970 and now", param_hint="--since")
        sources.ask_for_backfill(db, source, start.timestamp())
    when = "now" if signal_daemon(state, signal.SIGUSR1) else "when heartbeatd next runs"
    print(f"Source {source} is read again from {start:%Y-%m-%d %H:%M}, {when}.")


@seats.command()
def erase(
    name: str,
    config: ConfigOption = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Delete all that is stored of a seat: items, labels, mutes, cursors, notifications and costs."""
    state = state_dir(config)
    with open_for_command(state) as db:
        if daemon_pid(state) and name in seat_names(db):
            raise Refused(
                f"seat {name} is in use; remove it from the config, or stop the daemon, and try again"
            )
        if not yes:
            typer.confirm(f"Erase everything of seat {name}, undelivered items included?", abort=True)
        with transaction(db):
            rows = retention.erase_seat(db, name)
        retention.scrub_log(db)
    if not rows:
        raise Refused(f"nothing is stored of a seat named {name}")
    print(f"Erased seat {name}.")


def _still_held(db: Connection, ids: list[int], now: float) -> list[str]:
    stories = filter(None, (story(db, id, now) for id in ids))
    return [
        f"item {one.id}, {held_by(one.held_for, one.held_until, now)}"
        for one in stories
        if one.held_for and one.held_until
    ]


def _not_released(db: Connection, seat: str | None, released: int, now: float) -> list[str]:
    queues = browse.queues(db, seat)
    busy = {
        "waiting for triage": queues["triage"].depth,
        "waiting for the agent's answer": queues["agent"].depth - released,
    }
    left = [f"{counted(count, 'item')}, {why}" for why, count in busy.items() if count]
    return left + [held.describe(now) for held in all_held(db, seat, now)]


def _sender(text: str) -> str:
    try:
        return sender_pattern(text.strip())
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--sender") from None


def _when(state: Path) -> str:
    return "" if signal_daemon(state, signal.SIGUSR1) else " when heartbeatd next runs"
