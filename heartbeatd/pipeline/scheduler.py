"""Runs each job when it falls due. Different jobs run concurrently, but a job never runs beside itself."""

import heapq
import math
from collections.abc import Awaitable, Callable
from enum import IntEnum, auto

import anyio
from anyio.abc import TaskGroup

from heartbeatd.base.clock import Clock, VirtualClock


class Stage(IntEnum):
    """The kinds of job, in the order that `run --once` takes them."""

    POLL = auto()
    WATCHES = auto()
    TRIAGE = auto()
    SCREEN = auto()
    BATCH = auto()
    AGENT = auto()
    REVIEW = auto()
    ALL_CLEAR = auto()
    OPENING = auto()
    DIGEST = auto()
    DELIVER = auto()
    KEEP_WARM = auto()
    FLUSH_POLLS = auto()
    PRUNE = auto()
    DEAD_MAN_PING = auto()
    INDEX = auto()
    PRELOAD = auto()


Job = tuple[Stage, *tuple[str, ...]]
"""A stage and its arguments, such as the name of a source or a seat."""
RunJob = Callable[[Job], Awaitable[float | None]]
"""Does what is due and returns when to run again. Work is found in the store, so an extra run is harmless."""

AT_ONCE = 0.0
_MAX_SLEEP = 5  # timers stand still in a suspend, so the wall clock is read again soon


class Scheduler:
    def __init__(self, clock: Clock, run_job: RunJob) -> None:
        self._clock = clock
        self._run_job = run_job
        self._due: dict[Job, float] = {}
        self._heap: list[tuple[float, Job]] = []
        self._running: set[Job] = set()
        self._sleeps_until = math.inf
        self._interrupt = anyio.Event()
        self._stopping = False

    def schedule(self, stage: Stage, *names: str, at: float = AT_ONCE) -> None:
        """Run the job at this time, unless it is already due sooner."""
        job: Job = (stage, *names)
        if at < self._due.get(job, math.inf):
            self._due[job] = at
            if job not in self._running:
                heapq.heappush(self._heap, (at, job))
                if at < self._sleeps_until:
                    self._interrupt.set()

    async def serve(self, grace: float) -> None:
        """Run jobs until `stop` is called. Jobs in flight then have `grace` seconds to finish."""
        async with anyio.create_task_group() as tasks:
            last = self._clock.now()
            while not self._stopping:
                now = self._clock.now()
                if now < last - 1:  # the clock was set back, so each job must work out its time again
                    for job in [*self._due, *self._running]:
                        self.schedule(*job)
                last = now
                self._start_due(tasks, now)
                self._sleeps_until, self._interrupt = min(self._next_due(), now + _MAX_SLEEP), anyio.Event()
                with anyio.move_on_after(self._sleeps_until - now):
                    await self._interrupt.wait()
            tasks.cancel_scope.deadline = anyio.current_time() + grace

    def stop(self) -> None:
        self._stopping = True
        self._interrupt.set()

    async def drain(self) -> None:
        """Run the jobs that are due at once, stage by stage, and skip those that ask for a later time."""
        while waiting := [job for job, due in self._due.items() if due == AT_ONCE]:
            stage = min(waiting)[0]
            async with anyio.create_task_group() as tasks:
                for job in waiting:
                    if job[0] == stage:
                        tasks.start_soon(self._run, self._take(job))

    async def skip_to(self, end: float) -> None:
        """Advance a virtual clock to `end`, running each job at its time, one after another."""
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
            heapq.heappop(self._heap)  # the job has been rescheduled since
        return math.inf

    def _take(self, job: Job) -> Job:
        del self._due[job]
        self._running.add(job)
        return job

    async def _run(self, job: Job) -> None:
        try:
            again = await self._run_job(job)
        finally:
            self._running.remove(job)
        self.schedule(*job, at=min(self._due.pop(job, math.inf), math.inf if again is None else again))
