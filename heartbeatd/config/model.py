"""A config with its includes read, its seats resolved and its context files in memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, time, tzinfo
from pathlib import Path

from heartbeatd.adapter import Settings
from heartbeatd.config.backends import BackendConfig, Price
from heartbeatd.config.files import ConfigFile
from heartbeatd.config.tables import Agent, Audit, Budget, Daemon, Notify, Route, Rules, SourceKeys, Triage

DEFAULT_SEAT = "default"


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

    @property
    def auditor(self) -> BackendConfig | None:
        """Return the backend that audits sleeping items. It is never an agent that can act."""
        if self.audit.traits.is_called:
            return self.audit
        return self.agent if self.agent.traits.tool_less else None

    @property
    def digest(self) -> time | None:
        """Return the digest time. By default, sleeping items that no model audits are listed mornings."""
        if self.notify.digest is None:
            checked = self.triage.traits.is_called and self.auditor and self.audit.rate
            return None if checked else time(8)
        return self.notify.digest or None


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

    def day(self, now: float) -> str:
        """Return the date in the configured zone, by which budgets and counters are kept."""
        return datetime.fromtimestamp(now, self.zone).date().isoformat()
