"""The `mcp` command, which serves one seat to its agent."""

import signal
from contextlib import suppress
from typing import Annotated

import typer

from heartbeatd.cli.common import ConfigOption, Refused, require_known, signal_daemon, state_dir
from heartbeatd.config.files import ConfigError, find_config
from heartbeatd.store.browse import seat_names
from heartbeatd.store.database import open_for_command

app = typer.Typer()


@app.command(rich_help_panel="Run")
def mcp(
    config: ConfigOption = None,
    seat: Annotated[
        str, typer.Option(help="The seat, if not the default one.", show_default=False)
    ] = "default",
    read_only: Annotated[bool, typer.Option("--read-only", help="Offer only the tools that read.")] = False,
) -> None:
    """Serve a seat's items, briefing and watches to its agent, as an MCP server on stdio."""
    from heartbeatd.actions import ActionError
    from heartbeatd.mcp.seat import ServedSeat
    from heartbeatd.mcp.server import build

    def changed() -> bool:
        try:
            return signal_daemon(state, signal.SIGUSR1)
        except Refused as error:
            raise ActionError(f"it is stored, but mcp {error}") from None

    state = state_dir(config)
    with open_for_command(state) as db:
        if names := seat_names(db):  # it may be registered before the daemon has ever run
            require_known("seat", seat, names)
    served = ServedSeat(seat, find_config(config), state, changed)
    with suppress(ConfigError):  # a tool that needs it reports the error
        served.config()
    build(served, read_only=read_only).run()
