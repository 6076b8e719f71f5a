"""The command line. Commands import what they need when they run, so those that only read start fast."""

import atexit
import gc
import sys
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup, TyperOption

from heartbeatd.actions import ActionError
from heartbeatd.cli.common import Refused
from heartbeatd.config.files import ConfigError
from heartbeatd.store.database import StateError

_MISUSE, _BAD_CONFIG = 2, 78
_HELP = ["-h", "--help"]
_MODULES = (
    *("setup", "try_source", "running", "backup", "browse", "brief", "history", "dashboard"),
    *("steer", "quiet", "watch", "report", "tune", "price", "replay", "mcp"),
)
"""The modules that each have an `app` of commands. The help lists them in this order."""
_QUICK = {
    **dict.fromkeys(("status", "items", "why", "journal"), "browse"),
    **{name: name for name in ("brief", "report", "tune", "price")},
    "config": "history",
}
"""The commands that should answer at once, each with the one module that it loads."""


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"heartbeatd {version('heartbeatd')}")
        raise typer.Exit


def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version and exit."
    ),
) -> None:
    pass


def _app(command: str) -> typer.Typer:
    app = typer.Typer(
        name="heartbeatd",
        help="Stands watch for your AI agent, and wakes it only for what needs it.",
        callback=_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": _HELP},
    )
    for name in [_QUICK[command]] if command in _QUICK else _MODULES:
        app.add_typer(import_module(f"{__name__}.{name}").app)
    return app


def _with_plain_flags(command: Any) -> Any:
    """Keep the help from showing `<bool>` after a flag, which takes no value."""
    for parameter in command.get_params(typer.Context(command, help_option_names=_HELP)):
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    for inner in command.commands.values() if isinstance(command, TyperGroup) else ():
        _with_plain_flags(inner)
    return command


def main() -> None:
    command = sys.argv[1] if sys.argv[1:] else ""
    if command in _QUICK:  # these exit soon, and garbage collection would add a sixth to their time
        gc.disable()
        atexit.register(gc.freeze)
    try:
        _with_plain_flags(typer.main.get_command(_app(command)))(prog_name="heartbeatd")
    except (ActionError, ConfigError, StateError, Refused) as error:
        print(error, file=sys.stderr)
        sys.exit(_BAD_CONFIG if isinstance(error, ConfigError) else 1)
    except UnicodeEncodeError as error:
        if not any(error.object in argument for argument in sys.argv):
            raise
        print(f"the argument {error.object!a} is not UTF-8 text; retype it", file=sys.stderr)
        sys.exit(_MISUSE)
    finally:
        gc.enable()
