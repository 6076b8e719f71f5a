"""Commands that try a source out, or draft one."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from heartbeatd.base.text import counted, cut, printable, relative, span, unknown
from heartbeatd.cli.common import (
    SET_UP,
    ConfigOption,
    JsonOption,
    Refused,
    answer_option,
    seconds,
    silence_libraries,
)
from heartbeatd.cli.output import print_json, wrapped
from heartbeatd.config.files import find_config

if TYPE_CHECKING:
    from heartbeatd.trial.gather import Judged, Run, Trial
    from heartbeatd.trial.unstable import Unstable

app = typer.Typer()
_OUTCOMES = {"rule": "wakes", "triage": "wakes", "sleep": "sleeps", "ignore": "ignored", None: "to triage"}
_MAX_LINES = 12
_SAMPLE_LINES = 2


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
    from heartbeatd.config.load import load_config
    from heartbeatd.trial.gather import PAUSE, RECENT, run_until_signalled, try_source

    pause = seconds(wait, "--wait") if wait else PAUSE
    recent = seconds(since, "--since") if since else RECENT
    silence_libraries()
    loaded = load_config(find_config(config))
    if not loaded.sources:
        raise Refused(f"{loaded.path} has no source; add a [sources.NAME] table, or use `heartbeatd hire`")
    if not (found := loaded.sources.get(source)):
        raise typer.BadParameter(printable(unknown("source", source, loaded.sources)), param_hint="SOURCE")
    trial = run_until_signalled(lambda: try_source(found, loaded, pause, recent))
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


def describe(trial: "Trial", pause: float, recent: float) -> str:
    return "\n".join(_lines(trial, pause, recent))


def _lines(trial: "Trial", pause: float, recent: float) -> Iterator[str]:
    yield wrapped(f"Tried {trial.source} ({trial.kind}). Nothing was stored or sent.")
    if trial.paused:
        yield wrapped(f"It is paused, so the daemon does not poll it: {trial.paused}")
    for first, run in zip((True, False), trial.runs, strict=False):
        heading = "First run" if first else f"Second run, {span(pause)} later"
        quiet = "a baseline, with no item" if first and not run.reading else "quiet"
        yield f"\n{heading}: {_count(run) if run.count else quiet}"
        yield from _gate(run, in_full=first or run.reading != trial.runs[0].reading)
        for item in run.items:
            yield from _item(item, 0 if trial.unstable and not first else _MAX_LINES)
        if first and trial.content is not None and not run.items:
            yield "  It compares this:" if trial.content else "  The content is empty."
            yield from _excerpt(trial.content, _MAX_LINES)
    if trial.unstable:
        yield from _unstable(trial.unstable)
    if sample := trial.sample:
        found = _count(sample) if sample.count else "none"
        yield f"\nA sample from before the baseline, reaching {span(recent)} back: {found}"
        for item in sample.items:
            yield from _item(item, _SAMPLE_LINES)


def _count(run: "Run") -> str:
    shown = f", of which {len(run.items)} are shown" if run.count > len(run.items) else ""
    return f"{'at least ' if run.more else ''}{counted(run.count, 'item')}{shown}"


def _gate(run: "Run", *, in_full: bool) -> Iterator[str]:
    if reading := run.reading:
        numbers = ", ".join(f"{name} {value:,.12g}" for name, value in reading.numbers.items())
        about = numbers or reading.detail
        yield wrapped(f"Gate: {reading.decision}" + f" ({about})" * bool(about), 2)
        if in_full and (idle := int(reading.numbers.get("severe_only", 0))):
            yield wrapped(
                f"`severe` matches {counted(idle, 'row')} that `where` does not. Such rows never fire; "
                "widen `where` if they should.",
                2,
            )
        if in_full and numbers and not run.items and (rows := reading.nearest or reading.detail):
            yield "  The nearest rows:"
            yield from _excerpt(rows, _MAX_LINES)
    if run.notice:
        yield wrapped(run.notice, 2)


def _item(item: "Judged", most_lines: int) -> Iterator[str]:
    age = relative(item.at, time.time()) if item.at else ""
    about = [item.sender and f"from {item.sender}", age, item.degraded]
    yield "  - " + wrapped(", ".join(filter(None, [item.subject or "(no subject)", *about])), 4).lstrip()
    yield wrapped(f"{_OUTCOMES[item.verdict]}: {item.why}", 4)
    if most_lines:
        yield from _excerpt(item.text, most_lines, width=74 if most_lines == _SAMPLE_LINES else 300)


def _unstable(unstable: "Unstable") -> Iterator[str]:
    yield f"\nThe two runs differ: {unstable.summary}"
    yield from _excerpt("\n".join(unstable.lines), 2 * _MAX_LINES)
    yield ""
    if not unstable.toml:
        yield wrapped("No narrow `volatile` pattern hides this. If it is not news, pick less of the content.")
        return
    yield wrapped("If that is not news, set this in the source. With it, the runs are equal:")
    yield f"\n{unstable.toml}"
    if unstable.also_hides:
        yield "\n" + wrapped(
            f"It also hides part of {counted(unstable.also_hides, 'line')} that did not differ."
        )


def _excerpt(text: str, most_lines: int, width: int = 300) -> Iterator[str]:
    """Indent an excerpt behind a bar, so that its lines cannot be mistaken for our output."""
    lines = list(filter(str.strip, text.splitlines()))
    yield from (f"    | {cut(line, width)}" for line in lines[:most_lines])
    if lines[most_lines:]:
        yield "    | …"
