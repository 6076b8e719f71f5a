"""Reloads the config on request or when one of its files is saved: validate, build, then swap once."""

import time
from contextlib import suppress
from sqlite3 import Connection

import anyio

from heartbeatd.base.clock import Timer
from heartbeatd.base.errors import unexpected
from heartbeatd.base.logs import log
from heartbeatd.base.text import counted, one_line
from heartbeatd.base.threads import in_thread
from heartbeatd.base.units import MINUTE
from heartbeatd.config.changes import describe_changes
from heartbeatd.config.files import ConfigError, included_paths
from heartbeatd.config.load import load_config
from heartbeatd.config.model import DEFAULT_SEAT, Config
from heartbeatd.daemon.accepted import remember
from heartbeatd.daemon.listener import Listener
from heartbeatd.daemon.systemd import tell_systemd
from heartbeatd.pipeline.sources.places import require_same_seats
from heartbeatd.pipeline.wiring import Pipeline
from heartbeatd.store import kv
from heartbeatd.store.failures import Subject

_LOOK_EVERY = 1
_LONGER_PER_FILE = 0.004
_SETTLE = 0.3
_RETRY_REFUSED_EVERY = 5
_TELL_REFUSED_AFTER = 5 * MINUTE

Stamps = list[tuple[str, int, int, int]]


class Reloader:
    """Watches the config files with `stat`, which also sees renames, symlinks and network mounts."""

    def __init__(self, pipeline: Pipeline, listener: Listener) -> None:
        self._listener = listener
        self._pipeline = pipeline
        self._runtime = pipeline.runtime
        self._requested = anyio.Event()
        self._refusal: str | None = None
        self._tell_after: Timer | None = None

    def request(self) -> None:
        self._requested.set()

    async def watch(self) -> None:
        loaded: Stamps = []  # so the first look catches an edit made during start-up
        tried_at = anyio.current_time()
        while True:
            with anyio.move_on_after(_LOOK_EVERY + len(loaded) * _LONGER_PER_FILE):
                await self._requested.wait()
            if asked := self._requested.is_set():
                self._requested = anyio.Event()
            stamps = await self._stamps()
            # A refused config may wait for a file that the accepted one does not name.
            retry = self._refusal and anyio.current_time() - tried_at > _RETRY_REFUSED_EVERY
            if not asked and stamps != loaded:
                await anyio.sleep(_SETTLE)
                if stamps != await self._stamps():  # it is still being written
                    continue
            if asked or retry or stamps != loaded:
                await self._reload(asked=asked, read=stamps != loaded or bool(self._refusal))
                loaded, tried_at = stamps, anyio.current_time()

    async def _reload(self, *, asked: bool, read: bool) -> None:
        """Reload the config and retry what is failing. With no file changed, there is nothing to `read`."""
        old, started = self._runtime.config, time.time()
        if asked:
            tell_systemd("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            new, changes = await in_thread(lambda: _successor(old)) if read else (old, [])
            await self._runtime.store.read(require_same_seats, new)
            await self._listener.follow(new)
        except ConfigError as error:
            await self._refuse(str(error), started, asked=asked)
        else:
            if asked or changes or self._refusal or new.files != old.files:
                self._refusal = None
                await self._accept(new, changes, started)
        if asked or self._runtime.config is not old or self._refusal:
            refused = self._refusal and f"; reload refused: {one_line(self._refusal, 200)}"
            tell_systemd("READY=1", f"STATUS={summary(self._runtime.config)}{refused or ''}")

    async def _refuse(self, why: str, started: float, *, asked: bool) -> None:
        """Reject an invalid config. The owner is notified only if the same error lasts a while."""
        changed = why != self._refusal
        if changed:
            self._refusal, self._tell_after = why, Timer(self._runtime.clock, _TELL_REFUSED_AFTER)
        if self._tell_after and not self._tell_after.remaining:
            self._tell_after = None
            advice = f"the saved config is not in use, and would stop a restart: {why}"
            await self._pipeline.health.notice(DEFAULT_SEAT, Subject("config"), advice)
        if asked or changed:
            log.error("reload_failed", why=why)
            await self._runtime.store.write(_mark, started, accepted=False, detail=why)

    async def _accept(self, config: Config, changes: list[str], started: float) -> None:
        await self._pipeline.reconfigure(config)
        version = await self._runtime.store.write(remember, config, changes, started)
        detail = "; ".join(changes) or "no setting changed"
        await self._runtime.store.write(_mark, started, accepted=True, detail=detail)
        log.info("reloaded", version=version, changes=detail)

    async def _stamps(self) -> Stamps:
        return await in_thread(lambda: _stamps(self._runtime.config))


def summary(config: Config) -> str:
    return f"Watching {counted(sum(not source.keys.paused for source in config.sources.values()), 'source')}"


def _mark(db: Connection, at: float, *, accepted: bool, detail: str) -> None:
    kv.put(db, kv.DAEMON, "reload", {"at": at, "accepted": accepted, "detail": detail})


def _successor(old: Config) -> tuple[Config, list[str]]:
    try:
        new = load_config(old.path)
    except ConfigError:
        raise
    except Exception as error:  # an adapter's validator can raise anything
        raise ConfigError(f"{old.path}: {unexpected(error)}; please report this bug") from None
    had_settings = {file.path for file in old.files if file.tables}
    if emptied := [file.path for file in new.files if file.path in had_settings and not file.raw.strip()]:
        raise ConfigError(f"{emptied[0]}: it is empty, as if half saved")
    if new.state_dir.resolve() != old.state_dir.resolve():
        raise ConfigError(f"{old.path}: daemon.state_dir: a change here needs a restart")
    return new, describe_changes(old, new)


def _stamps(config: Config) -> Stamps:
    stamps = []
    for path in (config.path, *included_paths(config.files[0]), *config.context_files):
        with suppress(OSError):
            status = path.stat()
            stamps.append((str(path), status.st_ino, status.st_size, status.st_ctime_ns))
    return stamps
