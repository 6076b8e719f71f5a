"""A config with its includes read, its seats resolved and its context files in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, time, tzinfo
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from heartbeatd.adapter import Settings
from heartbeatd.base.secrets import Secret
from heartbeatd.config.backends import BackendConfig, Price
from heartbeatd.config.files import ConfigFile
from heartbeatd.config.tables import Agent, Audit, Budget, Daemon, Notify, Route, Rules, SourceKeys, Triage

T = TypeVar("T")
DEFAULT_SEAT = "default"
_PRIVATE_RATE = 0.05
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True, kw_only=True)
class Seat:
    name: str
    rules: Rules
    triage: Triage
    agent: Agent
    audit: Audit
    budget: Budget
    notify: Notify
    shared_context: str
    context: str
    audit_context: str

    @property
    def auditor(self) -> BackendConfig | None:
        """Return the backend that audits sleeping items. It is never an agent that can act."""
        if self.audit.traits.is_called:
            return self.audit
        return self.agent if self.agent.traits.tool_less else None

    @property
    def keeps_sleeps_private(self) -> bool:
        """Whether reviewing every sleep would, unasked, send locally triaged items to a hosted model."""
        local_triage = self.triage.traits.is_called and not self.triage.is_hosted
        hosted_reviewer = bool(self.auditor and self.auditor.is_hosted)
        return local_triage and hosted_reviewer and "rate" not in self.audit.model_fields_set

    @property
    def review_rate(self) -> float:
        """The share of sleeps that are reviewed."""
        return 0 if not self.auditor else _PRIVATE_RATE if self.keeps_sleeps_private else self.audit.rate

    @property
    def screens(self) -> bool:
        """Whether the `[audit]` backend reads what triage woke before the agent does."""
        return self.audit.screen and self.agent.traits.can_act

    @property
    def digest(self) -> time | None:
        """When the digest is sent, which is with the briefing if there is one."""
        return self.notify.briefing or self.notify.digest or None


@dataclass(frozen=True, kw_only=True)
class Source:
    name: str
    seat: str
    keys: SourceKeys
    settings: Settings
    rules: Rules
    """The seat's rules combined with the source's own."""
    route: Route | None
    """The source's route, if it has its own `notify`."""

    @cached_property
    def secrets(self) -> set[Secret]:
        """The secrets in its adapter's keys."""
        return set(within(self.settings, Secret))


@dataclass(frozen=True, kw_only=True)
class Config:
    files: tuple[ConfigFile, ...]
    """The main file, then those it includes."""
    context_files: tuple[Path, ...]
    daemon: Daemon
    state_dir: Path
    zone: tzinfo
    prices: Mapping[str, Price]
    seats: Mapping[str, Seat]
    sources: Mapping[str, Source]

    @property
    def path(self) -> Path:
        return self.files[0].path

    @property
    def secrets(self) -> set[Secret]:
        """Every secret that the config declares."""
        members = (*self.seats.values(), *self.sources.values())
        return set(within([self.daemon, *map(vars, members)], Secret))

    @property
    def dashboard_url(self) -> str | None:
        """Where a browser finds the dashboard, if it is on."""
        if not (listen := self.daemon.listen):
            return None
        host = _ANY_ADDRESS.get(listen.host, listen.host)
        return self.daemon.public_url or f"http://{f'[{host}]' if ':' in host else host}:{listen.port}"

    def day(self, now: float) -> str:
        """Return the date in the configured zone, by which budgets and counters are kept."""
        return datetime.fromtimestamp(now, self.zone).date().isoformat()


def within(value: object, wanted: type[T]) -> Iterator[T]:
    """Find every value of a type in a table, at any depth. This covers third-party settings too."""
    if isinstance(value, wanted):
        yield value
    elif isinstance(value, BaseModel):
        yield from within(vars(value), wanted)
        if isinstance(value, BackendConfig) and not value.api_key:
            yield from within(value.key, wanted)
    elif isinstance(value, Mapping | tuple | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from within(inner, wanted)
