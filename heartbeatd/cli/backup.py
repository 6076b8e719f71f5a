"""The command that backs the database up."""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from heartbeatd.base.errors import Failure
from heartbeatd.base.units import MIB
from heartbeatd.cli.common import ConfigOption, Refused, state_dir
from heartbeatd.store.database import DATABASE, LIVE_FILES, copy_database, is_backup

app = typer.Typer()


@app.command(rich_help_panel="Run")
def backup(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A new file, or an earlier backup to replace.")],
    config: ConfigOption = None,
) -> None:
    """Write a verified copy of the database. The daemon can keep running."""
    from heartbeatd.setup.ownership import replacing, require_writable

    state = state_dir(config).resolve()
    if not (state / DATABASE).exists():
        raise Refused(f"there is no database in {state}; run the daemon first, or name its config with -c")
    if file == "-" or file.endswith("/"):
        raise Refused("name a file, such as heartbeatd.backup")
    path = Path(os.path.realpath(os.path.expanduser(file)))  # noqa: PTH111 (these never raise)
    try:
        require_writable(path)
        with _interruptible(), replacing(path) as draft:
            _require_replaceable(path, state)
            copy_database(state, Path(draft.name))
    except Failure as failure:
        raise Refused(str(failure)) from None
    print(f"Wrote and verified {path} ({path.stat().st_size / MIB:,.1f} MiB)")


def _require_replaceable(path: Path, state: Path) -> None:
    if path.name in LIVE_FILES and path.parent.samefile(state):
        raise Refused(f"{path} is the daemon's own file; name another")
    if path.exists() and path.stat().st_size and not is_backup(path):
        raise Refused(f"{path} is there already, and is not a backup; name another file")


@contextmanager
def _interruptible() -> Iterator[None]:
    """Treat the signals that end a process like Ctrl-C, so that an unfinished copy is removed."""
    with ExitStack() as stack:
        for each in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(each) is signal.SIG_DFL:
                stack.callback(signal.signal, each, signal.signal(each, signal.default_int_handler))
        yield
