"""The `dashboard` command, which prints a sign-in link."""

import sys
import time
from typing import Annotated

import typer

from heartbeatd.base.units import HOUR
from heartbeatd.cli.common import ConfigOption, Refused
from heartbeatd.config.files import find_config
from heartbeatd.store import codes
from heartbeatd.store.database import daemon_pid, open_for_command, transaction
from heartbeatd.web import tokens

app = typer.Typer()
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@app.command(rich_help_panel="Look")
def dashboard(
    config: ConfigOption = None,
    metrics: Annotated[bool, typer.Option("--metrics", help="Print the token for /metrics instead.")] = False,
    rotate: Annotated[
        bool, typer.Option("--rotate", help="First end every session, link and metrics token.")
    ] = False,
) -> None:
    """Print a link that signs you in to the dashboard."""
    from heartbeatd.config.load import load_config

    loaded = load_config(find_config(config), adapters=False)
    state, daemon = loaded.state_dir, loaded.daemon
    if not daemon.listen:
        raise Refused(f'the dashboard is off; add listen = "127.0.0.1:8787" to [daemon] in {loaded.path}')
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
    host = _ANY_ADDRESS.get(daemon.listen.host, daemon.listen.host)
    base = daemon.public_url or f"http://{f'[{host}]' if ':' in host else host}:{daemon.listen.port}"
    print(f"{base.rstrip('/')}/login?token={tokens.owner_token(token, time.time() + HOUR)}")
    stopped = "" if daemon_pid(state) else " Start heartbeatd first: it is not running."
    return print(f"The link works for an hour, and opens every seat's items.{stopped}", file=sys.stderr)
