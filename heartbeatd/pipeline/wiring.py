"""Connects the stages to the scheduler. The daemon, `run --once`, `replay` and the tests all run this."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from random import Random
from sqlite3 import Connection

from heartbeatd.base.clock import Clock
from heartbeatd.base.errors import Transient, unexpected
from heartbeatd.base.logs import log
from heartbeatd.config.model import DEFAULT_SEAT, Config
from heartbeatd.llm.backends import open_backend
from heartbeatd.llm.client import ModelClient
from heartbeatd.llm.pool import BackendPool, OpenBackend
from heartbeatd.notify.send import Send, send
from heartbeatd.pipeline.agent import AgentStage
from heartbeatd.pipeline.batch import BatchStage
from heartbeatd.pipeline.deliver import DeliverStage
from heartbeatd.pipeline.health import Health
from heartbeatd.pipeline.jobs import periodic
from heartbeatd.pipeline.jobs.all_clears import send_all_clears
from heartbeatd.pipeline.jobs.briefing import Briefings
from heartbeatd.pipeline.jobs.buttons import Buttons
from heartbeatd.pipeline.jobs.digest import send_digest
from heartbeatd.pipeline.jobs.follow_ups import FollowUps
from heartbeatd.pipeline.jobs.keep_warm import KeepWarm
from heartbeatd.pipeline.jobs.watches import WatchStage
from heartbeatd.pipeline.poll import PollStage
from heartbeatd.pipeline.review import ReviewStage
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import Job, Scheduler, Stage
from heartbeatd.pipeline.screen import ScreenStage
from heartbeatd.pipeline.sources.orphans import adopt_orphans
from heartbeatd.pipeline.sources.poll_buffer import PollBuffer
from heartbeatd.pipeline.steering import apply_new_mutes
from heartbeatd.pipeline.triage import TriageStage
from heartbeatd.store import ledger, outbox, queue, wakes
from heartbeatd.store.connection import Store
from heartbeatd.store.database import StateError
from heartbeatd.store.failures import AGENT, DAEMON, FailureState

_RETRY_AFTER_CRASH = 60


class Pipeline:
    def __init__(
        self,
        config: Config,
        store: Store,
        *,
        clock: Clock | None = None,
        random: Random | None = None,
        once: bool = False,
        open_backend: OpenBackend = open_backend,
        send: Send = send,
    ) -> None:
        clock = clock or Clock()
        self.scheduler = Scheduler(clock, self._run_job)
        self.runtime = runtime = Runtime(config, store, clock, random or Random(), self.scheduler, once=once)
        self.health = health = Health(runtime)
        self._backends = BackendPool(open_backend, clock)
        self._client = client = ModelClient(config, store, clock, self._backends, may_ping=not once)
        self._poll_buffer = PollBuffer(runtime)
        self._keep_warm = KeepWarm(runtime, client)
        follow_ups = FollowUps(runtime)
        briefings = Briefings(runtime, client, self._keep_warm, follow_ups, self._poll_buffer)
        self.poller = PollStage(runtime, health, self._poll_buffer, follow_ups)
        self._agent = AgentStage(runtime, client, health, self._keep_warm)
        self._review = ReviewStage(runtime, client, health, self._keep_warm)
        self.buttons = Buttons(runtime, health, send)
        self._deliver = DeliverStage(runtime, health, self.buttons, follow_ups, send)
        self._stages: dict[Stage, Callable[..., Awaitable[float | None]]] = {
            Stage.POLL: self.poller.run,  # which ends in `ingest`
            Stage.WATCHES: WatchStage(runtime, health, self.poller).run,
            Stage.TRIAGE: TriageStage(runtime, client, health).run,
            Stage.SCREEN: ScreenStage(runtime, client, health).run,
            Stage.BATCH: BatchStage(runtime, self._agent, follow_ups).run,
            Stage.AGENT: self._agent.run,
            Stage.REVIEW: self._review.run,
            Stage.ALL_CLEAR: partial(send_all_clears, runtime),
            Stage.OPENING: briefings.write_opening,
            Stage.DIGEST: partial(send_digest, runtime, briefings),
            Stage.DELIVER: self._deliver.run,
            Stage.KEEP_WARM: self._keep_warm.run,
            Stage.FLUSH_POLLS: self._poll_buffer.flush,
            Stage.PRUNE: partial(periodic.prune, runtime),
            Stage.DEAD_MAN_PING: partial(periodic.dead_man_ping, runtime),
            Stage.INDEX: partial(periodic.index, runtime),
            Stage.PRELOAD: client.preload,
        }
        self._crashed_jobs: set[Job] = set()

    async def start(self) -> None:
        await self.health.load()
        await self._apply(self.runtime.config, before=None)

    async def reconfigure(self, config: Config) -> None:
        await self._apply(config, before=self.runtime.config)

    async def resume(self) -> None:
        """Schedule all the work that the store holds, as after a restart or a command that changed it."""
        store = self.runtime.store
        await apply_new_mutes(self.runtime)
        await self.poller.start_backfills()
        self.scheduler.schedule(Stage.WATCHES)
        for seat in await store.read(queue.seats_with_work):
            for stage in (Stage.TRIAGE, Stage.SCREEN, Stage.BATCH, Stage.REVIEW):
                self.scheduler.schedule(stage, seat)
        for seat, key in await store.read(wakes.all_open):
            self.scheduler.schedule(Stage.AGENT, seat, key)
        for seat, route in await store.read(outbox.routes_with_notes):
            self.runtime.schedule_delivery(seat, route)

    async def aclose(self) -> None:
        await self._poll_buffer.flush()
        await self.poller.aclose()
        await self._backends.close_all()

    async def _apply(self, config: Config, before: Config | None) -> None:
        progress = await self.poller.register(config)
        # Nothing awaits in this block, so no job sees half of a config.
        self.runtime.configure(config)
        self.poller.configure(progress, before)
        self._client.configure(config)
        self._keep_warm.configure()
        self._agent.forget_backoff()
        self._review.forget_backoff()
        self._deliver.forget_backoff()
        self.buttons.refresh()
        for seat in self.runtime.seats:
            self.scheduler.schedule(Stage.ALL_CLEAR, seat)
            self.scheduler.schedule(Stage.DIGEST, seat)
            if self.health.failure(seat, AGENT):
                self.scheduler.schedule(Stage.BATCH, seat)
        self.scheduler.schedule(Stage.PRUNE)
        self.scheduler.schedule(Stage.DEAD_MAN_PING)
        self.scheduler.schedule(Stage.INDEX)

        await self.health.forget(partial(self._is_obsolete, before))
        await self.runtime.store.write_unsynced(_lift_changed_caps, config)
        await adopt_orphans(self.runtime, self.health)
        await self._backends.close_all()
        if not self.runtime.once:
            self.scheduler.schedule(Stage.PRELOAD)
        await self.resume()

    def _is_obsolete(self, before: Config | None, state: FailureState) -> bool:
        """Say whether what was failing has left the config, is paused, or has other settings now."""
        runtime = self.runtime
        part, name = state.subject
        if not (seat := runtime.config.seats.get(state.seat)):
            return True
        if part in ("source", "expect_every"):
            source = runtime.config.sources.get(name)
            return not source or source.seat != seat.name or bool(source.keys.paused)
        if part == "daemon":
            return before is None
        # Models and URLs are not probed, so a fix would go unseen until the next item.
        basis = self.health.basis(seat.name, state.subject)
        return basis is None or (state.basis not in ("", basis) and not runtime.once)

    async def _run_job(self, job: Job) -> float | None:
        """Run a job. A bug in it is reported and retried, and does not stop the other jobs."""
        try:
            due = await self._stages[job[0]](*job[1:])
        except StateError:
            raise
        except Exception as error:
            why = f"{unexpected(error)} in {job[0].name.lower()}; please report this bug"
            log.error("internal_error", why=why, job=" ".join(job[1:]))
            self._crashed_jobs.add(job)
            with suppress(Exception):
                await self.health.failing(DEFAULT_SEAT, DAEMON, Transient(why))
            return self.runtime.clock.now() + _RETRY_AFTER_CRASH
        if job in self._crashed_jobs:
            self._crashed_jobs.remove(job)
            if not self._crashed_jobs:
                await self.health.recovered(DEFAULT_SEAT, DAEMON)
        return due


def _lift_changed_caps(db: Connection, config: Config) -> None:
    for name, cap in ledger.caps(db):
        if name not in config.seats or cap.budget != repr(config.seats[name].budget):
            ledger.lift_cap(db, name, cap.role)
