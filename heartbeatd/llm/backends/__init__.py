"""The ways to reach a model, one module for each `kind`."""

from collections.abc import Callable
from datetime import datetime
from pkgutil import resolve_name

from heartbeatd.config.backends import BackendConfig
from heartbeatd.llm.backend import Backend


def open_backend(config: BackendConfig, now: Callable[[], datetime]) -> Backend:
    """Import only the kind asked for. Nothing connects and no secret is read until the first call."""
    backend: type[Backend] = resolve_name(f"{__name__}.{config.traits.backend}")
    return backend(config, now)
