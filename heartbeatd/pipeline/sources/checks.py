"""Polls a seat's other uptime checks when one goes down or recovers, so a shared outage is one message."""

from collections.abc import Callable
from typing import Any

from heartbeatd.adapter import Changes
from heartbeatd.base.clock import Timer
from heartbeatd.config.model import Source
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import Stage

_LONGEST_WAIT = 40
"""Time for another check to meet its default timeout twice."""


class Checks:
    def __init__(self, runtime: Runtime, hurry: Callable[[str], None]) -> None:
        self._runtime = runtime
        self._hurry = hurry
        self._down: set[str] = set()
        self._awaited: dict[str, set[str]] = {}

    def gather(self, source: Source, changes: Changes[Any]) -> None:
        """Hold a check's news until the checks that may share it have answered. Call it before the commit."""
        runtime = self._runtime
        if not changes.items or runtime.once or runtime.gathering_until(source.seat):
            return
        others = runtime.checks(source.seat) - {source.name}
        if awaited := others & self._down if changes.items[-1].resolves else others - self._down:
            self._awaited[source.seat] = awaited
            runtime.gathering[source.seat] = Timer(runtime.clock, min(_LONGEST_WAIT, source.keys.every))
            for name in sorted(awaited):
                self._hurry(name)

    def answered(self, source: Source, changes: Changes[Any]) -> None:
        """Record a check's committed poll, and release the news if it was the last to answer."""
        runtime, awaited = self._runtime, self._awaited.get(source.seat, set())
        state = changes.reading.decision if changes.reading else ""
        (self._down.add if state == "down" else self._down.discard)(source.name)
        if source.name not in awaited or not runtime.gathering_until(source.seat):
            return
        if state == "failed":
            self._hurry(source.name)
            return
        awaited.remove(source.name)
        if not awaited:
            del runtime.gathering[source.seat]
            runtime.scheduler.schedule(Stage.BATCH, source.seat)
            runtime.scheduler.schedule(Stage.ALL_CLEAR, source.seat)
