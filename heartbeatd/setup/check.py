"""`check`: inspects each part of a valid config, and tests it with `--live`."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import anyio

from heartbeatd.base.errors import Failure, NeedsOperator, unexpected
from heartbeatd.base.sandbox import explain
from heartbeatd.base.secrets import Secret, scrub
from heartbeatd.base.text import one_line
from heartbeatd.config.model import DEFAULT_SEAT, Config, Seat, Source, within
from heartbeatd.setup import needs, summary
from heartbeatd.setup.ownership import acting_for, unreadable_to
from heartbeatd.setup.parts import Part, parts_of
from heartbeatd.setup.probes import Shown, Status

_MAX_AT_ONCE = 32
_IDLE_SCREEN = "`screen` has no effect, as only a command or webhook agent is screened; remove it"
_UNCONFIRMED = (
    "the agent cannot confirm that it told you, so if it fails, even a VIP's item reaches only the log; "
    'set notify.urls, such as ["ntfy://TOPIC"]'
)


@dataclass(frozen=True)
class Finding:
    part: str
    name: str
    status: Status
    detail: str
    cost_usd: float | None = 0.0


@dataclass(frozen=True)
class Report:
    ok: bool
    live: bool
    config: str
    state_dir: str
    sources: list[summary.SourceSummary]
    seats: list[summary.SeatSummary]
    findings: list[Finding]


def check(config: Config, *, live: bool, wake_agent: bool, seat: str | None) -> Report:
    sources = [source for source in config.sources.values() if seat in (None, source.seat)]
    seats = [each for each in config.seats.values() if seat in (None, each.name)]
    if len(seats) > 1 and all(source.seat != DEFAULT_SEAT for source in sources):
        # The top-level tables are then only what the seats inherit.
        seats = [each for each in seats if each.name != DEFAULT_SEAT or each.notify.urls]
    parts = parts_of(config, seats, sources, wake_agent=wake_agent)
    shown = anyio.run(_try_all, parts) if live else map(_look_at, parts)
    findings = [Finding("config", "", "warning", caution) for caution in _cautions(config, live)]
    findings += [
        Finding("audit", each.name, "warning", _IDLE_SCREEN)
        for each in seats
        if each.audit.screen and not each.screens
    ]
    findings += [
        Finding("notify", each.name, "warning", _UNCONFIRMED)
        for each in seats
        if _may_tell_nobody(each, sources)
    ]
    for part, result in zip(parts, shown, strict=True):
        cautions = [Shown("warning", caution) for caution in part.cautions()]
        for each in filter(None, [result, *cautions]):
            detail = explain(one_line(scrub(each.detail), 1000))
            findings.append(Finding(part.kind, part.name, each.status, detail, each.cost_usd))
    return Report(
        ok=all(finding.status != "failed" for finding in findings),
        live=live,
        config=str(config.path),
        state_dir=str(config.state_dir),
        sources=list(map(summary.of_source, sources)),
        seats=list(map(summary.of_seat, seats)),
        findings=findings,
    )


def _may_tell_nobody(seat: Seat, sources: Sequence[Source]) -> bool:
    """Say whether a seat relies on an unconfirmed handover for a source that has no URL to fall back on."""
    routes = [source.route or seat.notify for source in sources if source.seat == seat.name]
    unconfirmed = seat.agent.tells_the_owner and not seat.agent.confirms_delivery
    return unconfirmed and not all(route.urls for route in routes)


def _look_at(part: Part) -> Shown | None:
    try:
        _read_secrets(part)
        part.inspect()
    except Failure as failure:
        return Shown("warning", str(failure))
    return None


async def _try_all(parts: Sequence[Part]) -> list[Shown]:
    shown: dict[int, Shown] = {}
    turns = anyio.Semaphore(_MAX_AT_ONCE)

    async def attempt(number: int, part: Part) -> None:
        try:
            async with turns:
                _read_secrets(part)
                shown[number] = await part.attempt()
        except Failure as failure:
            shown[number] = Shown("failed", str(failure))
        except Exception as error:  # an adapter can raise anything
            shown[number] = Shown("failed", f"{unexpected(error)}; please report this bug")

    async with anyio.create_task_group() as tasks:
        for numbered in enumerate(parts):
            tasks.start_soon(attempt, *numbered)
    return [shown[number] for number in range(len(parts))]


def _read_secrets(part: Part) -> None:
    """Read a part's secrets. A missing one gets specific advice, since this runs outside the unit."""
    problems = []
    for secret in dict.fromkeys(within(part.table, Secret)):
        if secret.origin == "env" and secret.name not in os.environ:
            problems.append(f"{secret} is not set here; export it, and for the service put it in secrets.env")
        elif secret.origin == "credential" and "CREDENTIALS_DIRECTORY" not in os.environ:
            problems.append(f"{secret} is loaded only in the unit; set CREDENTIALS_DIRECTORY to try it here")
        else:
            try:
                secret.reveal()
            except Failure as failure:
                problems.append(str(failure))
    if problems:
        raise NeedsOperator("; ".join(problems))


def _cautions(config: Config, live: bool) -> Iterator[str]:
    if all(source.keys.paused for source in config.sources.values()):
        yield "nothing is watched; add a [sources.NAME] table that is not paused"
    for key, name in sorted(
        {rule for source in config.sources.values() for rule in source.rules.bare_names()}
    ):
        yield f'"{name}" in rules.{key} matches only a row with that very sender; for mail, write the address'
    if owner := acting_for(config.path):
        for path in unreadable_to(owner, needs.paths_read(config)):
            yield f"the user {owner.name}, whose config this is, cannot read {path}; fix its owner or mode"
        if live:
            yield f"all was tried as root; to try it as the daemon, use sudo -u {shlex.quote(owner.name)}"
