"""`brief`: shows today's calendar, what waits for the owner, what was held back, and what is failing."""

import time
from typing import Annotated

import typer

from heartbeatd.cli.common import ConfigOption, JsonOption, database, require_known
from heartbeatd.cli.output import print_json, wrapped
from heartbeatd.config.files import find_config

app = typer.Typer()


@app.command(rich_help_panel="Look")
def brief(
    config: ConfigOption = None,
    seat: Annotated[
        str, typer.Option(help="The seat, if not the default one.", show_default=False)
    ] = "default",
    json: JsonOption = False,
) -> None:
    """Show today's calendar, what waits for you, and what was held back. It marks nothing as told."""
    from heartbeatd.config.load import load_config
    from heartbeatd.reports import brief as briefs
    from heartbeatd.store.browse import seat_names

    now = time.time()
    with database(config) as db:
        require_known("seat", seat, seat_names(db))
        found = briefs.brief(db, load_config(find_config(config), adapters=False), seat, now)
    if json:
        return print_json(found)
    parts = {
        heading: [f"{line.title or line.headline} {line.url}" for line in lines]
        for heading, lines in briefs.paragraphs(found, now).items()
    }
    if (held := found.held_back).count:
        parts[f"Held back since {held.since:%b %d %H:%M}: {held.summary}"] = held.lines
    print(f"Briefing for {found.day:%A} {found.day.day} {found.day:%B}")
    for heading, lines in parts.items():
        print("", wrapped(heading), *("• " + wrapped(line, indent=2).lstrip() for line in lines), sep="\n")
    return None if parts else print(f"\n{briefs.NOTHING}")
