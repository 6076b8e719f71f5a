"""Commands that teach heartbeatd what to keep quiet about: `feedback`, `mute` and `unmute`."""

import signal
import time
from sqlite3 import Connection
from typing import Annotated, Literal

import typer

from heartbeatd import actions
from heartbeatd.base import patterns
from heartbeatd.base.senders import matches_no_sender
from heartbeatd.base.text import counted, span
from heartbeatd.cli.common import (
    ConfigOption,
    JsonOption,
    Refused,
    id_number,
    require_known,
    seconds,
    signal_daemon,
    state_dir,
)
from heartbeatd.cli.output import print_json, print_table, wrapped
from heartbeatd.domain import AGENT
from heartbeatd.reports.quieting import effect_of_label, list_labels, list_mutes
from heartbeatd.store import mutes
from heartbeatd.store.browse import seat_names
from heartbeatd.store.database import open_for_command, transaction
from heartbeatd.store.mutes import Mute

app = typer.Typer()

_Id = Annotated[int | None, typer.Argument(metavar="ID", parser=id_number, show_default=False)]
_Sender = Annotated[
    str | None, typer.Option(help="As in the rules: an address, *@DOMAIN, github:LOGIN or slack:ID.")
]
_List = Annotated[str | None, typer.Option("--list", help="A mailing list's id, such as dev.acme.example.")]
_Subject = Annotated[str | None, typer.Option(help="Words that the subject holds, in any order.")]
_Seat = Annotated[str | None, typer.Option(help="The seat, if not the default one.", show_default=False)]


@app.command(rich_help_panel="Steer")
def feedback(
    id: _Id = None,
    label: Annotated[
        Literal["useful", "noise", "missed", "none"] | None,
        typer.Argument(case_sensitive=False, help="`none` takes a label back.", show_default=False),
    ] = None,
    config: ConfigOption = None,
    seat: Annotated[str | None, typer.Option(help="List only this seat's.", show_default=False)] = None,
    as_json: JsonOption = False,
) -> None:
    """Say what an item was worth, which decides for the next of its kind. With no ID, list the labels."""
    if id and (not label or seat or as_json):
        raise typer.BadParameter("give an ID with just its label: useful, noise, missed or none")
    state = state_dir(config)
    with open_for_command(state) as db:
        if not id:
            _list_labels(db, seat, as_json)
            return
        with transaction(db):
            actions.give_feedback(db, id, None if label == "none" else label, time.time())
        effect = effect_of_label(db, id)
    said = f"Item {id} has no label now." if label == "none" else f"Marked item {id} as {label}."
    if label == "missed":
        running = signal_daemon(state, signal.SIGUSR1)
        said += f" It is delivered {'now' if running else 'when heartbeatd next runs'}."
    print(wrapped(f"{said} {effect}"))


@app.command(rich_help_panel="Steer")
def mute(
    id: _Id = None,
    config: ConfigOption = None,
    sender: _Sender = None,
    list_id: _List = None,
    subject: _Subject = None,
    duration: Annotated[str | None, typer.Option("--for", help="How long, if not for good.")] = None,
    seat: _Seat = None,
    as_json: JsonOption = False,
) -> None:
    """Stop hearing of an item's list or sender, or of what an option names. With neither, list the mutes."""
    state, now = state_dir(config), time.time()
    length = None if duration is None else seconds(duration, "--for")
    with open_for_command(state) as db:
        if all(given is None for given in (id, sender, list_id, subject, duration)):
            _list_mutes(db, seat, now, as_json)
            return
        what = _named(db, id, seat, sender, list_id, subject)
        matched, tried = mutes.recent_matches(db, what)
        if what.pattern.is_bare_name and not (id or matched):
            raise typer.BadParameter(matches_no_sender(what.pattern.text), param_hint="--sender")
        with transaction(db):
            actions.mute(db, what._replace(until=None if length is None else now + length), now)
        signal_daemon(state, signal.SIGUSR1)
        if as_json:
            _list_mutes(db, what.seat, now, as_json)
            return
    reach = f" That matches {matched:,} of the last {counted(tried, 'item')}." * bool(tried)
    lasting = f"for {span(length)}" if length else "until you unmute it"
    print(wrapped(f"Muted {what} {lasting}.{reach} {actions.PASS_EVERY_MUTE}"))


@app.command(rich_help_panel="Steer")
def unmute(
    id: _Id = None,
    config: ConfigOption = None,
    sender: _Sender = None,
    list_id: _List = None,
    subject: _Subject = None,
    seat: _Seat = None,
) -> None:
    """End a mute, named as it was for `mute`. An ID ends every mute that covers the item."""
    now = time.time()
    with open_for_command(state_dir(config)) as db, transaction(db):
        if id and (sender, list_id, subject) == (None, None, None):
            ended = actions.unmute_like(db, id, now)
        else:
            ended = [_named(db, id, seat, sender, list_id, subject)]
            actions.unmute(db, ended[0], now)
    for what in ended:
        print(wrapped(f"Unmuted {what}."))


def _named(db: Connection, id: int | None, seat: str | None, *texts: str | None) -> Mute:
    """Return the mute that the arguments name. `texts` are the options for each of `patterns.KINDS`."""
    given = [(kind, text) for kind, text in zip(patterns.KINDS, texts, strict=True) if text is not None]
    if len(given) + bool(id) != 1:
        raise typer.BadParameter("give one of an item's ID, --sender, --list and --subject")
    if id:
        what = actions.mute_of(db, id)
        if seat not in (None, what.seat):
            raise Refused(f"item {id} belongs to the seat {what.seat}; leave out --seat")
        return what
    require_known("seat", seat or "default", seat_names(db))
    kind, text = given[0]
    try:
        return Mute(seat or "default", patterns.parse(kind, text))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=f"--{kind}") from None


def _list_mutes(db: Connection, seat: str | None, now: float, as_json: bool) -> None:
    require_known("seat", seat, seat_names(db))
    found = list_mutes(db, seat, now)
    if as_json:
        print_json(found)
    elif not found:
        print("Nothing is muted.")
    else:
        rows = [
            (
                f"{one.kind}{', if unverified' * one.unverified_only}",
                one.pattern,
                f"{one.until:%Y-%m-%d %H:%M}" if one.until else "unmuted",
                one.made_by,
                one.seat,
            )
            for one in found
        ]
        print_table(("mute", "pattern", "until", "made by", "seat"), rows)


def _list_labels(db: Connection, seat: str | None, as_json: bool) -> None:
    require_known("seat", seat, seat_names(db))
    found = list_labels(db, seat)
    if as_json:
        print_json(found)
    elif not found:
        print("No item has a label.")
    else:
        rows = [
            (
                str(one.item),
                one.label + " (agent)" * (one.made_by == AGENT),
                f"{one.given_at:%Y-%m-%d}",
                one.sender or one.source,
                one.subject,
            )
            for one in found
        ]
        print_table((">id", "label", "given", "from", "subject"), rows)
