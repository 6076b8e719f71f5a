"""Lists the secrets, files and programs that a config needs."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from heartbeatd.base.secrets import Secret
from heartbeatd.config.backends import BackendConfig
from heartbeatd.config.model import Config, Seat, within


@dataclass(frozen=True)
class Gate:
    """A seat's use of a model."""

    seat: Seat
    role: str
    backend: BackendConfig
    model: str

    @property
    def can_act(self) -> bool:
        return self.role == "agent" and self.backend.traits.can_act


def gates(seat: Seat) -> list[Gate]:
    own_auditor = seat.audit if seat.auditor is seat.audit else None
    backends = {"triage": seat.triage, "agent": seat.agent, "audit": own_auditor}
    return [
        Gate(seat, role, backend, model)
        for role, backend in backends.items()
        if backend and backend.traits.is_called
        for model in dict.fromkeys([backend.model, getattr(backend, "simple_model", "") or backend.model])
    ]


def tables(config: Config) -> list[BaseModel]:
    seats, sources = config.seats.values(), config.sources.values()
    return [
        config.daemon,
        *(seat.notify for seat in seats),
        *(gate.backend for seat in seats for gate in gates(seat)),
        *(table for source in sources for table in (source.keys, source.settings)),
    ]


def secret_names(config: Config, origin: str) -> list[str]:
    return sorted({secret.name for secret in within(tables(config), Secret) if secret.origin == origin})


def own_files(config: Config) -> list[Path]:
    """Return the paths of the config, its context and its secrets."""
    files = (*(file.path for file in config.files), *config.context_files)
    return list(dict.fromkeys((*files, *map(Path, secret_names(config, "file")))))


def paths_read(config: Config) -> list[Path]:
    """Return the config's own files and the paths that its sources name."""
    watched = within([source.settings for source in config.sources.values()], Path)
    return list(dict.fromkeys((*own_files(config), *watched)))
