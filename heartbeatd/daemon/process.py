"""Runs the pipeline as a process: it takes the lock, handles signals and reports to systemd."""

import ctypes
import gc
import os
import resource
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TextIO

import anyio

from heartbeatd.base.errors import innermost
from heartbeatd.base.logs import log
from heartbeatd.config.model import Config
from heartbeatd.daemon.accepted import remember
from heartbeatd.daemon.listener import Listener
from heartbeatd.daemon.outage import Outage
from heartbeatd.daemon.reloader import Reloader, summary
from heartbeatd.daemon.signals import receiving
from heartbeatd.daemon.systemd import feed_watchdog, tell_systemd
from heartbeatd.pipeline.sources.places import require_same_seats
from heartbeatd.pipeline.wiring import Pipeline
from heartbeatd.store.connection import open_store
from heartbeatd.store.database import StateError, claim

_M_ARENA_MAX = -8  # from <malloc.h>
_GRACE = 3
_EXIT_TIMEOUT = 4.5
_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1)


def run(config: Config, *, once: bool) -> bool:
    """Run the daemon, and return whether all went well. Raises `StateError`."""
    _raise_file_limit()
    _use_one_malloc_arena()
    gc.set_threshold(10_000)  # the default costs 1,000 seats over a tenth more CPU
    with claim(config.state_dir) as lock:
        try:
            return anyio.run(_run, config, lock, once)
        except* StateError as errors:
            first = innermost(errors)
    raise first


async def _run(config: Config, lock: TextIO, once: bool) -> bool:
    with receiving(*_SIGNALS) as signals:
        async with open_store(config.state_dir) as store:
            pipeline = Pipeline(config, store, once=once)
            listener = Listener(pipeline)
            reloader = Reloader(pipeline, listener)
            await store.read(require_same_seats, config)
            await store.write(remember, config, ["read at start"], pipeline.runtime.clock.now())
            await pipeline.start()
            if not once:
                await listener.follow(config)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_handle_signals, signals, pipeline, reloader, tasks.cancel_scope)
                _announce(config, None if once else lock)
                if once:
                    await pipeline.buttons.catch_up()
                    await pipeline.scheduler.drain()
                else:
                    store.wait_out = Outage(pipeline.runtime).wait_out
                    tasks.start_soon(reloader.watch)
                    tasks.start_soon(pipeline.buttons.follow)
                    tasks.start_soon(feed_watchdog, store)
                    await pipeline.scheduler.serve(_GRACE)
                tasks.cancel_scope.cancel()
            await listener.aclose()
            await pipeline.aclose()
    log.info("stopped")
    return not (once and pipeline.runtime.failed)


def _announce(config: Config, lock: TextIO | None) -> None:
    if lock:
        print(os.getpid(), file=lock, flush=True)
    gc.freeze()  # collecting over the loaded modules costs 1,000 seats about a tenth more CPU
    seats = {source.seat for source in config.sources.values()}
    log.info("ready", sources=len(config.sources), seats=len(seats), state_dir=str(config.state_dir))
    if not config.sources:
        log.warning("nothing_to_watch", why=f"{config.path} has no [sources.NAME] table")
    for seat in config.seats.values():
        if (
            "rate" in seat.audit.model_fields_set
            and seat.audit.rate
            and not seat.auditor
            and seat.name in seats
        ):
            log.warning("nobody_audits", seat=seat.name, why="audit.rate needs a `kind` under [audit]")
    tell_systemd("READY=1", f"STATUS={summary(config)}")


async def _handle_signals(
    signals: AsyncIterator[int], pipeline: Pipeline, reloader: Reloader, work: anyio.CancelScope
) -> None:
    runtime = pipeline.runtime
    async for received in signals:
        if received == signal.SIGHUP:
            reloader.request()
        elif received == signal.SIGUSR1:
            await pipeline.resume()
        else:
            tell_systemd("STOPPING=1")
            # Every step is a transaction, so leaving at any instant loses nothing.
            timer = threading.Timer(_EXIT_TIMEOUT, os._exit, [int(runtime.once)])
            timer.daemon = True
            timer.start()
            pipeline.scheduler.stop()
            if runtime.once:
                runtime.failed = True
                work.cancel()


def _raise_file_limit() -> None:
    """Allow more open files than the default, because each source holds a socket."""
    with suppress(OSError, ValueError):
        most_files = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 65536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


def _use_one_malloc_arena() -> None:
    """Keep memory flat. glibc would give each thread an arena, and each keeps the most that it ever held."""
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
