"""Commands that show what the daemon is doing and has done."""

import re
import time
from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Annotated, Any, get_args

import typer

from heartbeatd.actions import NoSuchItem
from heartbeatd.base.text import counted, dollars, relative, span
from heartbeatd.cli.common import (
    ConfigOption,
    JsonOption,
    Refused,
    SeatOption,
    SourceOption,
    WhenOption,
    database,
    id_number,
    moment,
    require_known,
    state_dir,
    whole_number,
)
from heartbeatd.cli.output import print_json, print_table, wrapped
from heartbeatd.domain import VerdictName
from heartbeatd.reports.items import Listed, Story, list_items, story
from heartbeatd.reports.journal import read_journal
from heartbeatd.reports.notices import notices, spent_today, summary
from heartbeatd.reports.period import zone_of
from heartbeatd.reports.status import SourceStatus, Status, assess
from heartbeatd.store.browse import Became, ItemFilter, active_sources, items_of_message
from heartbeatd.store.database import daemon_pid, open_for_command

app = typer.Typer()
_MAX_TEXT = 1500
Limit = Annotated[int, typer.Option("--limit", "-n", parser=whole_number, help="0 shows all.")]


def _one_of(what: str, choices: object) -> Any:
    return typer.Option(metavar="WORD", case_sensitive=False, help=f"{what}: {', '.join(get_args(choices))}.")


@app.command(rich_help_panel="Look")
def status(config: ConfigOption = None, json: JsonOption = False) -> None:
    """Show each source's health, the queue and today's spend. Exits 1 when unhealthy."""
    state, now = state_dir(config), time.time()
    with open_for_command(state) as db:
        found = assess(db, now, running=daemon_pid(state) is not None)
    if json:
        print_json(found)
    else:
        _print_status(found, now)
    raise typer.Exit(0 if found.healthy else 1)


@app.command(rich_help_panel="Look")
def items(
    config: ConfigOption = None,
    source: SourceOption = None,
    seat: SeatOption = None,
    outcome: Annotated[Became | None, _one_of("What became of it", Became)] = None,
    verdict: Annotated[VerdictName | None, _one_of("What the rules or triage said", VerdictName)] = None,
    text: Annotated[
        str | None, typer.Option(help="In the sender, subject or text.", show_default=False)
    ] = None,
    since: WhenOption = None,
    until: WhenOption = None,
    limit: Limit = 50,
    json: JsonOption = False,
) -> None:
    """List items, newest first, with what became of each."""
    with database(config) as db:
        start, end = _instant(since, "--since", zone_of(db)), _instant(until, "--until", zone_of(db))
        wanted = ItemFilter(
            source=source, seat=seat, verdict=verdict, became=outcome, text=text, since=start, until=end
        )
        found = list_items(db, wanted, limit or -1)
    if json:
        print_json(found)
    elif not found:
        print("No items match." if wanted != ItemFilter() else "No items yet.")
    else:
        _print_items(found)


@app.command(rich_help_panel="Look")
def why(
    id: Annotated[str, typer.Argument(metavar="ID", help="An item's number, or a message's hb… code.")],
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Show each gate's decision on an item, with its reason and cost."""
    is_code = re.fullmatch("(?i)hb[0-9a-f]{10}", id)
    with database(config) as db:
        ids = items_of_message(db, id.lower()) if is_code else [id_number(id)]
        found = list(filter(None, (story(db, each, time.time()) for each in ids)))
    if not found:
        raise Refused(f"no item that is kept was in message {id}") if is_code else NoSuchItem(ids[0])
    if json:
        for each in found:
            print_json(each)
    elif len(found) > 1:
        print(f"That message held {len(found):,} items. `heartbeatd why ID` explains one.\n")
        _print_items(found)
    else:
        _print_story(found[0])


@app.command(rich_help_panel="Look")
def journal(source: str, config: ConfigOption = None, limit: Limit = 50, json: JsonOption = False) -> None:
    """Show what a source's threshold gate decided, and the source's errors, newest first."""
    with database(config) as db:
        runs, names = read_journal(db, source, limit or -1), [row["name"] for row in active_sources(db)]
    if names and not runs:  # a source that has left the config keeps its journal
        require_known("source", source, names)
    if json:
        print_json(runs)
    elif not runs:
        print(f"Nothing yet: source {source} has had no error, and no `where` has been tested.")
    else:
        rows = [
            (f"{r.first_at:%b %d %H:%M}", f"{r.last_at:%b %d %H:%M}", f"{r.polls:,}", r.decision, r.figures)
            for r in runs
        ]
        notes = ("\n".join(run.lines + [f"Item: {run.item}"] * bool(run.item)) for run in runs)
        print_table(("from", "to", ">polls", "decision", "numbers"), rows, dict(enumerate(notes)))


def _print_story(found: Story) -> None:
    name, address = found.sender_name, found.sender
    sender = f"{name} <{address}>" if name and address else name or address
    origin = f"{sender}, by source" if sender else "source"
    print(wrapped(f"#{found.id} {found.subject}"))
    print(wrapped(f"From {origin} {found.source}, for seat {found.seat}"))
    for name, fact in (*found.facts, ("Outcome", found.became.replace("_", " "))):
        print(wrapped(f"{name}: {fact}"))
    print(f"{found.url}\n" if found.url else "")
    if found.text:
        print(_start_of(found.text), end="\n\n")
    if found.quoted:
        print("Quoted history, which no rule or model read:")
        print(_start_of(found.quoted), end="\n\n")
    steps = found.steps
    rows = [(f"{s.at:%b %d %H:%M:%S}", s.gate, s.decision, dollars(s.cost_usd)) for s in steps]
    notes = {number: step.reason for number, step in enumerate(steps)}
    print_table(("when", "gate", "decision", ">cost"), rows, notes)


def _start_of(text: str) -> str:
    rest = len(text) - _MAX_TEXT
    more = f"…\n[{counted(rest, 'more character')}, which --json has]" if rest > 0 else ""
    return wrapped(text[:_MAX_TEXT] + more, indent=2)


def _print_items(found: Sequence[Listed]) -> None:
    print_table((">id", "seen", "source", "outcome", "verdict", "from", "subject"), map(_item_row, found))


def _item_row(item: Listed) -> tuple[str, ...]:
    seen, sender = f"{item.seen_at:%b %d %H:%M}", item.sender_name or item.sender
    return str(item.id), seen, item.source, item.became, item.verdict or "waiting", sender, item.subject


def _instant(text: str | None, option: str, zone: tzinfo | None) -> float | None:
    if text is None:
        return None
    when = moment(text, option, zone)
    return when.timestamp() if when.year >= 1970 else 0  # the year 1 has no timestamp


def _print_status(found: Status, now: float) -> None:
    print(f"heartbeatd is {summary(found)[1]}.\n")
    sources = sorted(found.sources, key=lambda source: source.health == "ok")
    if sources:
        headings = ["source", "seat", "kind", "health", "last success", "next poll"]
        rows = [[s.name, s.seat, s.kind, s.health, *_times(s, now)] for s in sources]
        if all(source.seat == "default" for source in sources):
            for row in (headings, *rows):
                del row[1]
        print_table(headings, rows, {number: _detail(source, now) for number, source in enumerate(sources)})
        print()
    for notice in notices(found):
        if not notice.source:  # those are in the table
            print(wrapped(f"{notice.title}, {notice.when(now)}:"), wrapped(notice.detail, indent=2), sep="\n")
    for snooze in found.snoozes:
        print(wrapped(f"Snoozed: {snooze.describe()}"))
    for watch in found.watches:
        print(wrapped(watch.describe()))
    if more := found.open_watches - len(found.watches):
        print(f"`heartbeatd watch` lists {more:,} more.")
    print("Queue: " + ", ".join(f"{waiting:,} for {stage}" for stage, waiting in found.queue.items()))
    for held in found.held:
        print(wrapped(held.describe(now), indent=2))
    if any(found.screen.values()):
        print(
            "Screen: {pending:,} waiting for it, {deferred:,} deferred to the next wake".format(
                **found.screen
            )
        )
    print(f"Spent today: {spent_today(found)}")
    if reload := found.last_reload:
        outcome = "accepted" if reload.accepted else "refused"
        print(f"Last reload: {outcome} {relative(reload.at, now)}")
        if reload.accepted:
            print(wrapped(reload.detail, indent=2))


def _times(source: SourceStatus, now: float) -> tuple[str, str]:
    if source.pushed:
        return f"push {relative(source.last_push, now)}" if source.last_push else "no push yet", "-"
    return relative(source.last_success, now), _next(source.next_poll, now)


def _next(poll: datetime | None, now: float) -> str:
    return "due" if poll and poll.timestamp() <= now else relative(poll, now)


def _detail(source: SourceStatus, now: float) -> str:
    if source.since is None or not source.detail:
        return ""
    return f"for {span(now - source.since.timestamp())}: {source.detail}"
