"""Commands that set heartbeatd up."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from heartbeatd.base.errors import Failure
from heartbeatd.base.text import unknown
from heartbeatd.cli.common import (
    SET_UP,
    ConfigOption,
    JsonOption,
    Refused,
    SeatOption,
    answer_option,
    silence_libraries,
)
from heartbeatd.cli.output import print_json
from heartbeatd.config.files import ConfigError, find_config, read_text

if TYPE_CHECKING:
    from heartbeatd.adapter import SignIn
    from heartbeatd.setup.questions import Question

app = typer.Typer()
auth = typer.Typer(help="Sign in to a service.", no_args_is_help=True)
service = typer.Typer(help="Run heartbeatd under systemd.", no_args_is_help=True)
app.add_typer(auth, name="auth", rich_help_panel=SET_UP)
app.add_typer(service, name="service", rich_help_panel=SET_UP)


@app.command(rich_help_panel=SET_UP)
def init(
    config: ConfigOption = None,
    watch: Annotated[
        list[str] | None,
        answer_option("WHAT", "Such as gmail, outlook or ical, a path or a URL. Repeatable."),
    ] = None,
    imap_host: Annotated[str, answer_option("HOST", "The server of a mailbox to watch by IMAP.")] = "",
    imap_user: Annotated[str, answer_option("NAME", "The user name on that server.")] = "",
    site: Annotated[list[str] | None, answer_option("URL", "A site that must stay up. Repeatable.")] = None,
    vip: Annotated[list[str] | None, answer_option("SENDER", "Who always wakes it. Repeatable.")] = None,
    triage: Annotated[str, answer_option("NAME", "builtin, anthropic, claude-code or ollama.")] = "",
    agent: Annotated[str, answer_option("NAME", "none, anthropic, claude-code, openclaw or hermes.")] = "",
    channel: Annotated[str, answer_option("NAME", "Where OpenClaw tells you, such as telegram.")] = "",
    to: Annotated[str, answer_option("ID", "Whom OpenClaw tells on that channel.")] = "",
    agent_id: Annotated[str, answer_option("NAME", "Which of OpenClaw's agents reads the items.")] = "",
    about: Annotated[str, answer_option("TEXT", "What a model should know about you.")] = "",
    notify: Annotated[list[str] | None, answer_option("URL", "An Apprise URL. Repeatable.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing config.")] = False,
) -> None:
    """Ask a few questions, and write a config."""
    from heartbeatd.setup.ownership import require_writable
    from heartbeatd.setup.starter import write_config

    silence_libraries()
    path = find_config(config)
    with _refusing():
        require_writable(path)
    if os.path.lexists(path) and not force:
        raise Refused(f"{path} is already there; edit it, name another with -c, or replace it with --force")
    flags = dict(watch=watch, vip=vip, triage=[triage], agent=[agent], about=[about], notify=notify)  # noqa: C408
    flags |= {"channel": [channel], "to": [to], "agent-id": [agent_id]}
    flags |= {"imap-host": [imap_host], "imap-user": [imap_user], "site": site}
    answers = _answers(flags, interactive=sys.stdin.isatty() and not yes)
    option = _config_option(path)
    with _refusing():
        steps = write_config(path, answers, option)
    steps.append(f"Try it all: heartbeatd check --live{option}")
    steps.append(f"Stand watch: heartbeatd run{option}")
    steps.append(f"Or have systemd do it: heartbeatd service install{option}")
    print(f"Wrote {path}\n\nNext:")
    for number, step in enumerate(steps, 1):
        print(f"{number:>3}. {step}")


@app.command(rich_help_panel=SET_UP)
def check(
    config: ConfigOption = None,
    live: Annotated[
        bool, typer.Option("--live", help="Poll each source, call each model, and send a test message.")
    ] = False,
    wake_agent: Annotated[
        bool, typer.Option("--wake-agent", help="With --live, send a test item to an agent that can act.")
    ] = False,
    seat: SeatOption = None,
    json: JsonOption = False,
) -> None:
    """Validate the config, and say what it will do."""
    if wake_agent and not live:
        raise typer.BadParameter("it needs --live", param_hint="--wake-agent")
    from heartbeatd.cli.findings import print_report
    from heartbeatd.config.load import load_config
    from heartbeatd.pipeline.sources.places import require_same_seats
    from heartbeatd.setup.check import check
    from heartbeatd.store.database import StateError, open_for_command

    silence_libraries()
    loaded = load_config(find_config(config))
    if seat is not None and seat not in loaded.seats:
        raise typer.BadParameter(unknown("seat", seat, loaded.seats), param_hint="--seat")
    # A config can be checked by someone who cannot open the daemon's database.
    with suppress(StateError), open_for_command(loaded.state_dir) as db:
        require_same_seats(db, loaded)
    report = check(loaded, live=live, wake_agent=wake_agent, seat=seat)
    if json:
        print_json(report)
    else:
        print_report(report)
    raise typer.Exit(0 if report.ok else 1)


@auth.command()
def google(
    client_json: Annotated[
        Path, typer.Argument(metavar="CLIENT_JSON", help="The Desktop OAuth client that you downloaded.")
    ],
    config: ConfigOption = None,
    out: Annotated[
        Path | None, answer_option("FILE", "Where to save it, if not google.json beside the config.")
    ] = None,
    drive: Annotated[bool, typer.Option("--drive", help="Also ask to see Drive's file list.")] = False,
) -> None:
    """Sign in to Gmail and Calendar. It needs no browser on this machine."""
    with _refusing():
        client = read_text(client_json)[1]
    _sign_in("drive" if drive else "gmail", client, config, out, "google.json", ", and tick every box")


@auth.command()
def microsoft(
    client_id: Annotated[str, typer.Argument(metavar="CLIENT_ID", help="Your app registration's id.")],
    config: ConfigOption = None,
    tenant: Annotated[
        str, answer_option("DOMAIN", "A work account's tenant. Omit it for a personal one.")
    ] = "",
    device_code: Annotated[
        bool, typer.Option("--device-code", help="Enter a code in the browser, and paste nothing.")
    ] = False,
    out: Annotated[
        Path | None, answer_option("FILE", "Where to save it, if not microsoft.json beside the config.")
    ] = None,
    base_url: Annotated[str, answer_option("URL", "A server that stands in for Microsoft's.")] = "",
) -> None:
    """Sign in to Outlook mail and calendar. It needs no browser on this machine."""
    client = {"client_id": client_id, "tenant": tenant, "device_code": device_code, "base_url": base_url}
    advice = "" if tenant else ", and use a personal account (a work account needs --tenant)"
    _sign_in("outlook", dumps(client), config, out, "microsoft.json", advice)


def _sign_in(kind: str, client: str, config: Path | None, out: Path | None, name: str, advice: str) -> None:
    from heartbeatd.config.kinds import adapter_type
    from heartbeatd.setup.ownership import acting_for, require_writable, save

    silence_libraries()
    path = find_config(config)
    out = Path(os.path.expanduser(out or path.with_name(name))).absolute()  # noqa: PTH111
    with _refusing():
        sign_in = adapter_type(kind).start_sign_in(client)
        require_writable(out)
        if out.exists() and (before := read_text(out)[1].strip()):
            if ('"RefreshToken"' if kind == "outlook" else '"refresh_token"') not in before:
                raise Refused(f"{out} holds something other than a sign-in; name another file with --out")
            print(f"This replaces the sign-in in {out}. For a second account, use --out.\n")
        print(f"Open this link in any browser{advice}:\n\n{sign_in.url}\n")
        save(out, _finish(sign_in), acting_for(path))
    print(f"Saved {out}\nName it as `credentials`, and try it: heartbeatd check --live{_config_option(path)}")


def _finish(sign_in: "SignIn") -> str:
    if sign_in.user_code:
        print(f"Enter the code {sign_in.user_code} there. Waiting...", flush=True)
        return sign_in.finish("")
    print("The browser then fails to load a page at 127.0.0.1 or localhost. Copy that page's whole address.")
    while True:
        try:
            return sign_in.finish(typer.prompt("Address"))
        except Failure as failure:
            print(f"Not signed in: {failure}", file=sys.stderr)


@service.command()
def install(
    config: ConfigOption = None,
    system: Annotated[
        bool | None,
        typer.Option(
            "--system/--user", help="Which unit. The default is --system for root.", show_default=False
        ),
    ] = None,
    root: Annotated[Path, answer_option("DIR", "Write the unit under this folder, not /.")] = Path("/"),
) -> None:
    """Write the systemd unit, and print the commands that start it."""
    from heartbeatd.config.load import load_config
    from heartbeatd.setup.service import install

    loaded = load_config(find_config(config))
    with _refusing():
        done = install(loaded, system=os.geteuid() == 0 if system is None else system, root=root.absolute())
    print(*(f"Wrote {path}" for path in done.written), sep="\n")
    if done.to_do:
        print("\nFirst:", *(f"- {step}" for step in done.to_do), sep="\n")
    print("\nTo start it:", *(f"  {command}" for command in done.commands), sep="\n")


@contextmanager
def _refusing() -> Iterator[None]:
    """Turn a failure into `Refused`. No config is loaded here, so a `ConfigError` is about another file."""
    try:
        yield
    except (Failure, ConfigError) as failure:
        raise Refused(str(failure)) from None


def _config_option(path: Path) -> str:
    return "" if path == find_config(None) else f" -c {shlex.quote(str(path))}"


def _answers(flags: dict[str, list[str] | None], *, interactive: bool) -> dict[str, list[str]]:
    """Collect the answers for `init`. Every flag is validated before any question is asked."""
    from heartbeatd.setup.questions import DETAILS, OPENCLAW_EXAMPLES, QUESTIONS, applies

    implied = [watched for name, watched in DETAILS.items() if any(flags[name] or ())]
    flags = flags | {"watch": [*(flags["watch"] or ()), *implied]}
    answers = {}
    for name, question in QUESTIONS.items():
        try:
            answers[name] = question.read(flags[name] or [])
        except ValueError as error:
            raise typer.BadParameter(str(error), param_hint=f"--{name}") from None
    for name, question in QUESTIONS.items():
        if interactive and applies(name, answers) and not any(flags[name] or ()):
            answers[name] = _ask(question)
            while name in ("to", *DETAILS) and not answers[name]:  # an earlier answer is no use without it
                answers[name] = _ask(question)
    for name, watched in DETAILS.items():
        if applies(name, answers) and not answers[name]:
            raise typer.BadParameter(f"{watched} needs --{name}", param_hint="--watch")
    for name in OPENCLAW_EXAMPLES:
        if answers[name] and answers["agent"] != ["openclaw"]:
            raise typer.BadParameter("it needs --agent openclaw", param_hint=f"--{name}")
    if bool(answers["channel"]) != bool(answers["to"]):
        raise typer.BadParameter("give both or neither", param_hint="--channel and --to")
    return answers


def _ask(question: "Question") -> list[str]:
    print(question.text)
    while True:
        line = typer.prompt(f"[{', '.join(question.default) or 'skip'}]", default="", show_default=False)
        try:
            answer = question.read_typed(line)
        except ValueError as error:
            print(error)
        else:
            print()
            return answer
