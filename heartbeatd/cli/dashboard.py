"""The `dashboard` command, which prints a sign-in link."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from heartbeatd.base.units import HOUR
from heartbeatd.cli.common import ConfigOption, Refused, require_known, state_dir
from heartbeatd.config.files import ConfigError, find_config
from heartbeatd.store import codes, kv
from heartbeatd.store.browse import seat_names
from heartbeatd.store.database import daemon_pid, open_for_command, transaction
from heartbeatd.web import tokens

app = typer.Typer()


@app.command(rich_help_panel="Look")
def dashboard(
    config: ConfigOption = None,
    seat: Annotated[str | None, typer.Option(help="Sign in to read and change only this seat.")] = None,
    metrics: Annotated[bool, typer.Option("--metrics", help="Print the token for /metrics instead.")] = False,
    rotate: Annotated[
        bool, typer.Option("--rotate", help="First end every session, link and metrics token.")
    ] = False,
) -> None:
    """Print a link that signs you in to the dashboard."""
    if seat is not None and metrics:
        raise typer.BadParameter("the metrics token covers every seat; give one of --seat and --metrics")
    state = state_dir(config)
    base, seats = _address_and_seats(config, state)
    require_known("seat", seat, seats)
    try:
        if not (token := tokens.read_token(state)):
            raise Refused("the dashboard has not started yet; start heartbeatd, then ask again")
        token = tokens.new_token(state) if rotate else token
    except OSError as error:
        raise Refused(
            f"cannot use {state / tokens.TOKEN_FILE} ({error.strerror}); "
            "run this as the daemon's user, or with sudo"
        ) from None
    if rotate:
        with open_for_command(state) as db, transaction(db):
            codes.end_links(db)
        print("Every earlier session, link and metrics token has ended.", file=sys.stderr)
    if metrics:
        return print(tokens.metrics_token(token))
    print(f"{base.rstrip('/')}/login?token={tokens.owner_token(token, time.time() + HOUR, seat)}")
    opens = "every seat's items" if seat is None else f"only seat {seat}"
    stopped = "" if daemon_pid(state) else " Start heartbeatd first: it is not running."
    return print(f"The link works for an hour, and opens {opens}.{stopped}", file=sys.stderr)


def _address_and_seats(config: Path | None, state: Path) -> tuple[str, list[str]]:
    """Prefer what the daemon last accepted, so that a mistake in the saved config locks nobody out."""
    from heartbeatd.config.load import load_config

    with open_for_command(state) as db:
        accepted, seats = kv.get(db, kv.DAEMON, "dashboard"), seat_names(db)
    if accepted and daemon_pid(state):
        return accepted, seats
    try:
        saved = load_config(find_config(config), adapters=False)
    except ConfigError:
        if not accepted:
            raise
        return accepted, seats
    if not saved.dashboard_url:
        raise Refused(f'the dashboard is off; add listen = "127.0.0.1:8787" to [daemon] in {saved.path}')
    return saved.dashboard_url, list(saved.seats)
