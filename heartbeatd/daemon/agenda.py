"""Runs jobs when they fall due or are nudged. A job never runs beside itself."""

import heapq
import math
from collections.abc import Awaitable, Callable
from enum import IntEnum, auto

import anyio
from anyio.abc import TaskGroup

from heartbeatd.daemon.clock import Clock, VirtualClock


class Stage(IntEnum):
    """In the order that `run --once` takes them."""

    POLL = auto()
    TRIAGE = auto()
    WAKE = auto()
    CONSULT = auto()
    DIGEST = auto()
    DELIVER = auto()
    KEEP_WARM = auto()
    FLUSH = auto()
    PRUNE = auto()
    PING = auto()
    PREPARE = auto()


Job = tuple[Stage, *tuple[str, ...]]
Perform = Callable[[Job], Awaitable[float | None]]
"""Does what is due and says when to come back. Work is found in the store, so an extra run is harmless."""

AT_ONCE = 0.0
_LONGEST_SLEEP = 5  # timers stand still in a suspend, so the wall clock is read again soon


class Agenda:
    def __init__(self, clock: Clock, perform: Perform) -> None:
        self._clock = clock
        self._perform = perform
        self._due: dict[Job, float] = {}
        self._heap: list[tuple[float, Job]] = []
        self._running: set[Job] = set()
        self._alarm = math.inf
        self._bell = anyio.Event()
        self._stopping = False
        self.on_set_back: Callable[[float], None] = lambda seconds: None

    def nudge(self, stage: Stage, *names: str, at: float = AT_ONCE) -> None:
        """Run the job at this time, unless it is due sooner."""
        job: Job = (stage, *names)
        if at < self._due.get(job, math.inf):
            self._due[job] = at
            if job not in self._running:
                heapq.heappush(self._heap, (at, job))
                if at < self._alarm:
                    self._bell.set()

    async def serve(self, grace: float) -> None:
        """Until `stop`. Jobs in flight then have `grace` seconds to finish."""
        async with anyio.create_task_group() as tasks:
            last = self._clock.now()
            while not self._stopping:
                now = self._clock.now()
                if now < last - 1:  # the clock was set back, so each job must work out its time anew
                    self.on_set_back(last - now)
                    for job in [*self._due, *self._running]:
                        self.nudge(*job)
                last = now
                self._start_due(tasks, now)
                self._alarm, self._bell = min(self._next_due(), now + _LONGEST_SLEEP), anyio.Event()
                with anyio.move_on_after(self._alarm - now):
                    await self._bell.wait()
            tasks.cancel_scope.deadline = anyio.current_time() + grace

    def stop(self) -> None:
        self._stopping = True
        self._bell.set()

    async def drain(self) -> None:
        """Finish each stage before the next, and come back to no job that asks for a later time."""
        while waiting := [job for job, due in self._due.items() if due == AT_ONCE]:
            stage = min(waiting)[0]
            async with anyio.create_task_group() as tasks:
                for job in waiting:
                    if job[0] == stage:
                        tasks.start_soon(self._run, self._take(job))

    async def skip_to(self, end: float) -> None:
        """On a virtual clock: run each job at its time, one after another."""
        assert isinstance(self._clock, VirtualClock)
        while (due := self._next_due()) <= max(end, self._clock.time):
            self._clock.time = max(self._clock.time, due)
            await self._run(self._take(heapq.heappop(self._heap)[1]))
        self._clock.time = max(self._clock.time, end)

    def _start_due(self, tasks: TaskGroup, now: float) -> None:
        while self._next_due() <= now:
            tasks.start_soon(self._run, self._take(heapq.heappop(self._heap)[1]))

    def _next_due(self) -> float:
        while self._heap:
            due, job = self._heap[0]
            if self._due.get(job) == due and job not in self._running:
                return due
            heapq.heappop(self._heap)  # it has been moved since
        return math.inf

    def _take(self, job: Job) -> Job:
        del self._due[job]
        self._running.add(job)
        return job

    async def _run(self, job: Job) -> None:
        try:
            again = await self._perform(job)
        finally:
            self._running.remove(job)
        self.nudge(*job, at=min(self._due.pop(job, math.inf), math.inf if again is None else again))
