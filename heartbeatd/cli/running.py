"""Commands that start the daemon or talk to it."""

import os
import signal
import sys
import time
from typing import Annotated, Literal

import typer

from heartbeatd.cli.common import ConfigOption, JsonOption, Refused, signal_daemon, state_dir
from heartbeatd.cli.output import print_json
from heartbeatd.config.files import find_config
from heartbeatd.store import kv
from heartbeatd.store.database import open_for_command

app = typer.Typer()
_RELOAD_PATIENCE = 60


@app.command(rich_help_panel="Run")
def run(
    config: ConfigOption = None,
    once: Annotated[
        bool, typer.Option("--once", help="Poll every source, drain the queue and exit.")
    ] = False,
    log_format: Annotated[
        Literal["auto", "console", "json"],
        typer.Option(case_sensitive=False, help="auto: JSON unless on a terminal."),
    ] = "auto",
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], typer.Option(case_sensitive=False)
    ] = "info",
) -> None:
    """Run the daemon."""
    signal.signal(signal.SIGHUP, lambda *_: None)  # a reload during start-up must not end it
    from heartbeatd.base.logs import set_up_logs
    from heartbeatd.config.load import load_config
    from heartbeatd.daemon import process

    set_up_logs(log_format, log_level, for_good=True)
    succeeded = process.run(load_config(find_config(config)), once=once)
    sys.stdout.flush()
    os._exit(0 if succeeded else 1)  # without waiting for a thread that a hung service still holds


@app.command(rich_help_panel="Run")
def reload(config: ConfigOption = None, json: JsonOption = False) -> None:
    """Have the daemon read its config again, and say whether it was accepted."""
    state, asked_at = state_dir(config), time.time()
    if not signal_daemon(state, signal.SIGHUP):
        raise Refused("heartbeatd is not running; start it, or validate the config with `heartbeatd check`")
    with open_for_command(state) as db:
        while not (result := kv.get(db, kv.DAEMON, "reload")) or result["at"] < asked_at:
            if time.time() > asked_at + _RELOAD_PATIENCE:
                raise Refused("the daemon did not answer; see its log")
            time.sleep(0.02)
    if json:
        print_json({"accepted": result["accepted"], "detail": result["detail"]})
    if not result["accepted"]:
        raise Refused(f"Refused, so the daemon keeps its running config.\n{result['detail']}")
    if not json:
        print(f"Reloaded: {result['detail']}.")
