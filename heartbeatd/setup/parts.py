"""The parts of a config that can fail independently, and how each is inspected and tested."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from heartbeatd.adapter import NetworkSettings
from heartbeatd.base.errors import NeedsOperator
from heartbeatd.base.net import tls_context
from heartbeatd.base.programs import Program
from heartbeatd.base.secrets import Secret
from heartbeatd.base.text import counted
from heartbeatd.config.model import DEFAULT_SEAT, Config, Seat, Source, within
from heartbeatd.config.tables import Route
from heartbeatd.llm.backend import Usage
from heartbeatd.llm.backends.webhook import secret_for
from heartbeatd.llm.prices import Prices
from heartbeatd.notify.send import open_target
from heartbeatd.setup import probes
from heartbeatd.setup.needs import Gate, gates
from heartbeatd.setup.probes import Shown
from heartbeatd.setup.summary import service_name


@dataclass
class Part(ABC):
    kind: ClassVar[str]
    name: str
    table: object
    """The config table that holds its secrets."""

    def inspect(self) -> None:  # noqa: B027 (optional hook)
        """Raise a `Failure` for any problem that can be found without the network."""

    def cautions(self) -> Iterator[str]:
        """Return warnings about settings that work but may surprise the owner."""
        return iter(())

    @abstractmethod
    async def attempt(self) -> Shown: ...


@dataclass
class _Source(Part):
    kind = "source"
    source: Source
    config: Config

    def inspect(self) -> None:
        for path in within(self.table, Path):
            if not os.access(path, os.R_OK):
                raise NeedsOperator(f"{path} is missing or cannot be read; create it, or correct the path")
        for settings in within(self.table, NetworkSettings):
            tls_context(settings.ca_file)
        for program in within(self.table, Program):
            _find(program)

    async def attempt(self) -> Shown:
        if self.source.keys.paused:
            return Shown("untried", f"it is paused: {self.source.keys.paused}")
        return await probes.poll(self.source, self.config)


@dataclass
class _Model(Part):
    kind = "model"
    gate: Gate
    config: Config
    prices: Prices
    wake_agent: bool

    def inspect(self) -> None:
        backend = self.gate.backend
        if "command" in backend.traits.needs and backend.command:
            _find(backend.command)
        if backend.traits.program and not backend.command:
            _find(Program((backend.traits.program,), self.config.path.parent))
        if "url" in backend.traits.needs and backend.style != "plain":
            secret_for(backend)

    def cautions(self) -> Iterator[str]:
        model, backend = self.gate.model, self.gate.backend
        if backend.style == "openclaw" and not backend.to:
            yield (
                "`channel` and `to` are missing, so each wake costs OpenClaw a second turn, which may tell "
                'you nothing; set them, such as to "telegram" and your chat\'s id'
            )
        if backend.style == "openclaw" and not backend.agent_id:
            yield (
                "`agent_id` is missing, so other people's text goes to OpenClaw's default agent, which can "
                "run commands; name one that cannot (docs/from-a-heartbeat.md)"
            )
        if backend.traits.billed_by_token and self.prices.cost(model, Usage()) is None:
            yield (
                "it is unpriced, so unless its server reports costs, the dollar caps cannot count it; "
                f'give `input` and `output` under [prices."{model}"], or 0 for a local model'
            )

    async def attempt(self) -> Shown:
        backend = self.gate.backend
        if self.wake_agent or not self.gate.can_act:
            return await probes.ask(self.gate, self.config, self.prices)
        self.inspect()
        if "url" in backend.traits.needs and backend.url:
            seen = f"{await probes.connect(backend.url, 'url')}, but its path and secret were not tried"
        else:
            seen = "the program was not run"
        return Shown("untried", f"{seen}, since this agent can act; --wake-agent sends it a test item")


@dataclass
class _Destination(Part):
    kind = "notify"
    url: Secret
    buttons: bool

    def inspect(self) -> None:
        open_target(self.url)

    async def attempt(self) -> Shown:
        return await probes.notify(self.url, buttons=self.buttons)


@dataclass
class _Ping(Part):
    kind = "daemon"
    url: Secret

    async def attempt(self) -> Shown:
        reached = await probes.connect(self.url, self.name)
        return Shown("untried", f"{reached}; no ping was sent, since that would say that all is well")


def parts_of(
    config: Config, seats: Sequence[Seat], sources: Sequence[Source], *, wake_agent: bool
) -> list[Part]:
    """List a config's parts. One that several seats share is listed once, so it is tested once."""
    parts: list[Part] = [
        _Source(s.name, None if s.keys.paused else (s.settings, s.keys.secret), s, config) for s in sources
    ]
    parts += _models(config, seats, wake_agent)
    parts += _destinations(seats, sources)
    if ping := config.daemon.ping_url:
        parts.append(_Ping("ping_url", ping, ping))
    return parts


def _models(config: Config, seats: Sequence[Seat], wake_agent: bool) -> Iterator[Part]:
    prices = Prices.of(config)
    alike: dict[Hashable, list[Gate]] = {}
    for seat in seats:
        for gate in gates(seat):
            alike.setdefault(_identity(gate), []).append(gate)
    for group in alike.values():
        first, roles = group[0], ", ".join(dict.fromkeys(gate.role for gate in group))
        name = f"{first.model or first.backend.kind} ({roles}{_whose([gate.seat for gate in group])})"
        yield _Model(name, first.backend, first, config, prices, wake_agent)


def _destinations(seats: Sequence[Seat], sources: Sequence[Source]) -> list[Part]:
    routes: list[tuple[Route, str]] = [(seat.notify, _whose([seat])) for seat in seats]
    routes += [(source.route, f" of source {source.name}") for source in sources if source.route]
    names: dict[Secret, str] = {}
    for route, whose in routes:
        for number, url in enumerate(route.urls, 1):
            names.setdefault(url, f"URL {number}{whose} ({service_name(url)})")
    with_buttons = {url for route, _ in routes if route.buttons for url in route.urls}
    return [_Destination(name, url, url, url in with_buttons) for url, name in names.items()]


def _identity(gate: Gate) -> Hashable:
    """Return a key for finding duplicates. A program is tested in each role, and a model only once."""
    return gate.backend.connection, gate.model, gate.backend.traits.tool_less or gate.role


def _whose(seats: Sequence[Seat]) -> str:
    first, *others = dict.fromkeys(seat.name for seat in seats)
    if others:
        return f" of {counted(len(others) + 1, 'seat')}"
    return "" if first == DEFAULT_SEAT else f" of seat {first}"


def _find(program: Program) -> None:
    first = program.argv[0]
    if "\0" in first or not shutil.which(program.folder / first if "/" in first else first):
        raise NeedsOperator(f"{program.name} was not found, or is not executable; check `command` and PATH")
