"""`hire`'s conversation: questions, a draft, the owner's agreement, a trial, and the config."""

import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import typer

from heartbeatd.base.programs import Program
from heartbeatd.base.text import counted, dollars, printable
from heartbeatd.cli.common import Refused
from heartbeatd.cli.output import wrapped
from heartbeatd.cli.try_source import describe
from heartbeatd.config.backends import BackendConfig
from heartbeatd.config.edit import EditError
from heartbeatd.config.files import ConfigError, read_text
from heartbeatd.config.model import Config, Seat
from heartbeatd.hire import recipes
from heartbeatd.hire.brief import QUESTIONS, Brief, tidied
from heartbeatd.hire.draft import Draft, Invalid, checked, composed
from heartbeatd.hire.drafting import draft_with, drafter
from heartbeatd.trial.gather import PAUSE, RECENT, run_until_signalled, try_source

_NO_MODEL = (
    "There is no model to draft a source from your sentence. That takes a `kind` of anthropic, openai or "
    "claude-code under [agent], [audit] or [triage]; an agent that can act is never asked."
)


def hire(brief: Brief, config: Config, seat: Seat, *, recipe: str | None, yes: bool) -> None:
    interactive = sys.stdin.isatty() and not yes
    backend = None if recipe else drafter(seat)
    if not (recipe or backend):
        print(wrapped(_NO_MODEL))
        recipe = _chosen_recipe(interactive)
    if interactive:
        brief = _with_answers(brief)
    if not (text := backend and _from_model(backend, brief, config, seat)):
        text = composed(recipes.recipes()[recipe or _chosen_recipe(interactive)], brief, config, seat.name)
    if interactive:
        _review(text, config)
    elif not (draft := _show(text, config)):
        raise Refused("nothing was run or written")
    elif not yes:
        print("Nothing was run or written. To agree, use a terminal, or --yes.")
    elif _try(draft, config):
        _append(draft, config)
    else:
        raise Refused("it was not added")


def _with_answers(brief: Brief) -> Brief:
    for name, question in QUESTIONS.items():
        if not getattr(brief, name):
            print(question)
            answers = iter(lambda: tidied(typer.prompt("[skip]", default="", show_default=False)), "")
            answer = tuple(answers) if name == "rejected" else next(answers, "")
            brief = replace(brief, **{name: answer})  # type: ignore[arg-type]
            print()
    return brief


def _from_model(backend: BackendConfig, brief: Brief, config: Config, seat: Seat) -> str | None:
    print(wrapped(f"Asking {backend.model} for a draft."), flush=True)
    drafted = run_until_signalled(lambda: draft_with(backend, brief, config, seat))
    if costs := drafted.costs:
        known = [cost for cost in costs if cost is not None]
        price = dollars(sum(known)) if known else "an unknown amount"
        at_least = "at least " if known and known != costs else ""
        print(f"{counted(len(costs), 'call')} cost {at_least}{price}.")
    if drafted.why_not:
        print(wrapped(drafted.why_not))
    return drafted.text


def _chosen_recipe(interactive: bool) -> str:
    print("\nYou can start from a recipe instead, and fill in your own address, path or query:\n")
    for name in recipes.recipes():
        print(f"{name}\n{wrapped(recipes.headline(name), 2)}")
    if not interactive:
        raise Refused("nothing was drafted; name a recipe with --recipe, or try again with a working model")
    name = _choose("\nStart from which?", [*recipes.recipes(), "none"])
    if name == "none":
        raise Refused("nothing was written")
    return name


def _review(text: str, config: Config) -> None:
    """Ask the owner to approve the draft. An edit needs a new approval."""
    while True:
        if not (draft := _show(text, config)):
            choice = _choose("Fix it?", ["edit", "no"])
        else:
            choice = _choose("Run it now?", ["yes", "edit", "no"])
            if choice == "yes":
                question = "Add it to the config?" if _try(draft, config) else "Add it, though it failed?"
                if (choice := _choose(question, ["yes", "edit", "no"])) == "yes":
                    _append(draft, config)
                    return
        if choice == "no":
            print("Nothing was written.")
            return
        text = _edited(text)


def _choose(question: str, choices: list[str]) -> str:
    """Ask for a choice. The last is the default, and it never runs or writes anything."""
    while True:
        answer = typer.prompt(f"{question} ({', '.join(choices)})", default=choices[-1]).strip().lower()
        if answer in choices:
            return str(answer)
        if len(meant := [choice for choice in choices if choice.startswith(answer)]) == 1:
            return meant[0]


def _show(text: str, config: Config) -> Draft | None:
    try:
        draft = checked(text, config)
    except Invalid as invalid:
        print(f"\n{printable(text)}\n{wrapped(f'This is not valid: {invalid}')}")
        return None
    print(f"\n{draft.text}")
    if any(isinstance(value, Program) for _, value in draft.source.settings):
        print("This runs a command on this machine, as you. Read it first.")
    return draft


def _try(draft: Draft, config: Config) -> bool:
    sys.stdout.flush()
    trial = run_until_signalled(lambda: try_source(draft.source, config))
    print(f"\n{describe(trial, PAUSE, RECENT)}\n")
    for error in trial.errors:
        print(wrapped(f"It failed: {error}"))
    return trial.ok


def _append(draft: Draft, config: Config) -> None:
    try:
        draft.append_to(config)
    except (EditError, Invalid) as error:
        raise Refused(f"{error}; the draft is above") from None
    print(f"Added {draft.source.name} to {config.path}\nA running daemon reloads by itself.")


def _edited(text: str) -> str:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="heartbeatd-") as folder:
        path = Path(folder, "source.toml")
        path.write_text(text, "utf-8")
        sys.stdout.flush()
        if status := subprocess.call(f"{editor} {shlex.quote(str(path))}", shell=True):
            print(f"The editor exited with status {status}, so the draft is as it was. Is $EDITOR right?")
            return text
        try:
            return read_text(path)[1]
        except ConfigError as error:
            print(wrapped(f"The draft is as it was: {error}"))
            return text
