"""Options and helpers that commands share."""

import os
import re
import signal
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, tzinfo
from pathlib import Path
from sqlite3 import Connection
from typing import Annotated, Any

import typer

from heartbeatd.base.text import unknown
from heartbeatd.config.files import ConfigError, find_config, find_state_dir
from heartbeatd.store.database import DATABASE, daemon_pid, open_for_command

SET_UP = "Set up"
_LARGEST_NUMBER = 2**62
"""The limit for numeric arguments. A much larger one would overflow SQLite's integers."""


def whole_number(text: str | int, least: int = 0) -> int:
    """Parse a count. Typer's own `max` would print the whole range in the help."""
    digits = re.fullmatch(r"#?([0-9]{1,19})", str(text))
    if not digits or not least <= int(digits[1]) <= _LARGEST_NUMBER:
        raise typer.BadParameter(f"expected a whole number from {least} up, and not {str(text)!r}")
    return int(digits[1])


def id_number(text: str) -> int:
    return whole_number(text, least=1)


ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", metavar="FILE", help="The config file, if not the usual one.", show_default=False
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SeatOption = Annotated[str | None, typer.Option(help="Only this seat.", show_default=False)]
SourceOption = Annotated[str | None, typer.Option(help="Only this source.", show_default=False)]
WhenOption = Annotated[
    str | None, typer.Option(help='A time ago ("2h") or a date ("2027-01-31").', show_default=False)
]
DaysOption = Annotated[
    int | None,
    typer.Option(min=1, max=36500, metavar="N", help="The last N days: 30, or 7 for over 100 seats."),
]
ItemId = Annotated[
    int, typer.Argument(metavar="ID", parser=id_number, help="As the log and `items` show it.")
]


class Refused(Exception):
    """The command cannot do what was asked. Its message is printed, and the exit status is 1."""


def require_known(what: str, name: str | None, valid: Collection[str]) -> None:
    if name is not None and name not in valid:
        raise Refused(unknown(what, name, valid) if valid else "the daemon has not run yet; start it first")


def state_dir(config: Path | None) -> Path:
    """Find the state directory. The config is fully loaded only to explain a missing database."""
    path = find_config(config)
    found = find_state_dir(path)
    try:
        (found / DATABASE).stat()
    except PermissionError:
        raise Refused(f"cannot read {found}; run this as the daemon's user, or with sudo") from None
    except OSError:
        from heartbeatd.config.load import load_config

        loaded = load_config(path, adapters=False)
        if not loaded.files[0].raw.strip():
            raise Refused(
                f"{path} is empty, as if half saved; a running daemon keeps the config it had"
            ) from None
        return loaded.state_dir
    if not os.path.lexists(path):
        raise ConfigError(f"{path}: there is no such file")
    return found


@contextmanager
def database(config: Path | None) -> Iterator[Connection]:
    with open_for_command(state_dir(config)) as db:
        yield db


def signal_daemon(state: Path, which: signal.Signals) -> bool:
    """Send the daemon a signal, and return whether it is running."""
    if not (pid := daemon_pid(state)):
        return False
    try:
        os.kill(pid, which)
    except OSError as error:
        raise Refused(
            f"cannot signal the daemon ({error.strerror}); run this as its user, on its host"
        ) from None
    return True


def seconds(text: str, option: str) -> float:
    from heartbeatd.base.fields import parse_duration

    try:
        return parse_duration(text).total_seconds()
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=option) from None


def moment(text: str, option: str, zone: tzinfo | None) -> datetime:
    """Parse a `WhenOption`. A zone of None is the machine's own."""
    try:
        written = datetime.fromisoformat(text.strip())
    except ValueError:
        if re.search(r"\d[-/]\d", text):
            why = f'"{text}" is not a date; write it like "2027-01-31"'
            raise typer.BadParameter(why, param_hint=option) from None
        return datetime.fromtimestamp(time.time() - seconds(text, option), zone)
    return written if written.tzinfo else written.replace(tzinfo=zone)


def answer_option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


def silence_libraries() -> None:
    from heartbeatd.base.logs import set_up_logs

    set_up_logs("auto", "warning")
