"""Commands that try a source out, or draft one."""

from typing import Annotated

import typer

from heartbeatd.base.text import printable, unknown
from heartbeatd.cli.common import (
    SET_UP,
    ConfigOption,
    JsonOption,
    Refused,
    answer_option,
    seconds,
    silence_libraries,
)
from heartbeatd.cli.output import print_json
from heartbeatd.config.files import find_config

app = typer.Typer()


@app.command("try", rich_help_panel=SET_UP)
def try_(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="Its name in the config.")],
    config: ConfigOption = None,
    wait: Annotated[str, answer_option("DURATION", "Between the two runs, if not just over a second.")] = "",
    since: Annotated[
        str, answer_option("DURATION", "How far back the sample goes, if not 7d. 0 takes none.")
    ] = "",
    json: JsonOption = False,
) -> None:
    """Poll a source twice, store nothing, and show what would happen."""
    from heartbeatd.cli.trial import describe
    from heartbeatd.config.load import load_config
    from heartbeatd.trial.gather import PAUSE, RECENT, try_source
    from heartbeatd.trial.signals import run_until_signalled

    pause = seconds(wait, "--wait") if wait else PAUSE
    recent = seconds(since, "--since") if since else RECENT
    silence_libraries()
    loaded = load_config(find_config(config))
    if not loaded.sources:
        raise Refused(f"{loaded.path} has no source; add a [sources.NAME] table, or use `heartbeatd hire`")
    if not (found := loaded.sources.get(source)):
        raise typer.BadParameter(printable(unknown("source", source, loaded.sources)), param_hint="SOURCE")
    trial = run_until_signalled(lambda: try_source(found, loaded.seats[found.seat], pause, recent))
    if json:
        print_json(trial)
    elif trial.runs:
        print(describe(trial, pause, recent), flush=True)
    if not trial.ok:
        raise Refused("\n".join(f"{source} failed: {error}" for error in trial.errors))


@app.command(rich_help_panel=SET_UP)
def hire(
    sentence: Annotated[
        str, typer.Argument(metavar="SENTENCE", help='Such as "tell me when a disk fills up".')
    ],
    config: ConfigOption = None,
    metric: Annotated[str, answer_option("TEXT", "What number moves if this works.")] = "",
    audience: Annotated[str, answer_option("TEXT", "Who gets the output, and what they will do.")] = "",
    rejected: Annotated[
        list[str] | None, answer_option("TEXT", "An idea turned down, and why. Repeatable.")
    ] = None,
    data: Annotated[str, answer_option("TEXT", "The data source, and if its credential is read-only.")] = "",
    recipe: Annotated[str | None, answer_option("NAME", "Start from this recipe, and ask no model.")] = None,
    seat: Annotated[str, answer_option("NAME", "The seat that it is for.")] = "",
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Run the draft unread, commands too, and add it if it works.")
    ] = False,
) -> None:
    """Draft a source from a sentence, try it, and add it to the config."""
    from heartbeatd.cli.interview import hire
    from heartbeatd.config.load import load_config
    from heartbeatd.config.model import DEFAULT_SEAT
    from heartbeatd.hire.brief import Brief, tidied
    from heartbeatd.hire.recipes import recipes

    ideas = tuple(filter(None, map(tidied, rejected or ())))
    brief = Brief(tidied(sentence), tidied(metric), tidied(audience), ideas, tidied(data))
    if not brief.sentence:
        raise typer.BadParameter("say what it should tell you", param_hint="SENTENCE")
    if recipe is not None and recipe not in recipes():
        raise typer.BadParameter(unknown("recipe", recipe, recipes()), param_hint="--recipe")
    silence_libraries()
    loaded = load_config(find_config(config))
    if seat and seat not in loaded.seats:
        raise typer.BadParameter(unknown("seat", seat, loaded.seats), param_hint="--seat")
    hire(brief, loaded, loaded.seats[seat or DEFAULT_SEAT], recipe=recipe, yes=yes)
