"""Commands that show earlier versions of the config."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from heartbeatd.cli.common import ConfigOption, JsonOption, Refused, database, id_number
from heartbeatd.cli.output import print_json, print_table
from heartbeatd.reports.period import local, zone_of
from heartbeatd.store import configs

app = typer.Typer()
commands = typer.Typer(help="Every config that the daemon has accepted.", no_args_is_help=True)
app.add_typer(commands, name="config", rich_help_panel="Look")


@commands.command()
def history(config: ConfigOption = None, json: JsonOption = False) -> None:
    """List the versions, and what changed in each."""
    with database(config) as db:
        versions, zone = configs.versions(db), zone_of(db)
    if json:
        print_json([{"version": v.number, "at": local(v.at, zone), "changes": v.changes} for v in versions])
    elif not versions:
        print("The daemon has not accepted a config yet.")
    else:
        rows = []
        for version in versions:
            first, *rest = version.changes or ["no setting changed"]
            rows.append((str(version.number), f"{local(version.at, zone):%Y-%m-%d %H:%M}", first))
            rows += [("", "", change) for change in rest]
        print_table((">version", "accepted", "changes"), rows)


@commands.command()
def show(
    version: Annotated[int, typer.Argument(metavar="N", parser=id_number)],
    config: ConfigOption = None,
    raw: Annotated[bool, typer.Option("--raw", help="One file, byte for byte, with its secrets.")] = False,
    file: Annotated[str | None, typer.Option(help="An included file, such as seats/ops.toml.")] = None,
    json: JsonOption = False,
) -> None:
    """Print a version, showing only the values that are known to be safe."""
    with database(config) as db:
        files = configs.files_of(db, version)
    if not files:
        raise Refused(f"there is no version {version}; `heartbeatd config history` lists them")
    if file and not (files := [stored for stored in files if Path(stored.path).match(file)]):
        raise Refused(
            f"version {version} has no file {file}; `heartbeatd config show {version}` names its files"
        )
    if raw and not json:
        sys.stdout.buffer.write(files[0].raw)
        return
    from heartbeatd.config.redact import redacted

    texts = {f.path: f.raw.decode() if raw else redacted(f.raw, f.secrets) for f in files}
    if json:
        print_json({"version": version, "files": texts})
    else:
        print("\n".join(f"# {path}\n{text}" for path, text in texts.items()), end="")
