"""Wires the stages together. The daemon, `run --once` and `replay` all run this."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from random import Random

from heartbeatd.config.model import DEFAULT_SEAT, Config
from heartbeatd.daemon import chores
from heartbeatd.daemon.agenda import Agenda, Job, Stage
from heartbeatd.daemon.backends import Backends, OpenBackend
from heartbeatd.daemon.caller import Caller
from heartbeatd.daemon.clock import Clock
from heartbeatd.daemon.consultation import Consultation
from heartbeatd.daemon.courier import Courier, Send, subject_for
from heartbeatd.daemon.digest import send_digest
from heartbeatd.daemon.health import Health
from heartbeatd.daemon.keep_warm import KeepWarm
from heartbeatd.daemon.logbook import Logbook
from heartbeatd.daemon.orphans import adopt_orphans
from heartbeatd.daemon.poller import Poller
from heartbeatd.daemon.runtime import Runtime
from heartbeatd.daemon.triager import Triager
from heartbeatd.daemon.waker import Waker
from heartbeatd.errors import Transient, unexpected
from heartbeatd.logs import log
from heartbeatd.models.backends import open_backend
from heartbeatd.notify.send import send
from heartbeatd.store import outbox, queue, wakes
from heartbeatd.store.connection import Store
from heartbeatd.store.files import StateError
from heartbeatd.store.troubles import AGENT, DAEMON, Trouble

_AFTER_A_BUG = 60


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
        self.agenda = Agenda(clock, self._perform)
        self.runtime = runtime = Runtime(
            config=config, store=store, clock=clock, random=random or Random(), agenda=self.agenda, once=once
        )
        self.health = health = Health(runtime)
        self._backends = Backends(open_backend, clock)
        self._caller = caller = Caller(runtime, self._backends)
        self._logbook = Logbook(runtime)
        self.poller = Poller(runtime, health, self._logbook)
        self._consultation = Consultation(runtime, caller, health)
        self._courier = Courier(runtime, health, send)
        self._keep_warm = KeepWarm(runtime, caller)
        self._stages: dict[Stage, Callable[..., Awaitable[float | None]]] = {
            Stage.POLL: self.poller.poll,
            Stage.TRIAGE: Triager(runtime, caller, health).triage,
            Stage.WAKE: Waker(runtime, self._consultation).wake,
            Stage.CONSULT: self._consultation.consult,
            Stage.DIGEST: partial(send_digest, runtime),
            Stage.DELIVER: self._courier.deliver,
            Stage.KEEP_WARM: self._keep_warm.ping,
            Stage.FLUSH: self._logbook.flush,
            Stage.PRUNE: partial(chores.prune, runtime),
            Stage.PING: partial(chores.ping, runtime),
            Stage.PREPARE: caller.prepare,
        }
        self._bitten: set[Job] = set()
        self.agenda.on_set_back = self._set_back

    async def start(self) -> None:
        await self.health.load()
        await self._apply(self.runtime.config, before=None)

    async def reconfigure(self, config: Config) -> None:
        await self._apply(config, before=self.runtime.config)

    async def resume(self) -> None:
        """Pick up whatever the store holds, as after a restart or a command that changed it."""
        store = self.runtime.store
        for seat in await store.read(queue.seats_with_work):
            self.agenda.nudge(Stage.TRIAGE, seat)
            self.agenda.nudge(Stage.WAKE, seat)
        for seat, key in await store.read(wakes.all_open):
            self.agenda.nudge(Stage.CONSULT, seat, key)
        for seat, route in await store.read(outbox.routes_with_notes):
            self.runtime.nudge_couriers(seat, route)

    async def aclose(self) -> None:
        await self._logbook.flush()
        await self.poller.aclose()
        await self._backends.retire()

    async def _apply(self, config: Config, before: Config | None) -> None:
        progress = await self.poller.enlist(config)
        # The swap: nothing awaits here, so no job sees half of it.
        self.runtime.swap(config)
        self.poller.swap(progress, before)
        self._keep_warm.swap()
        self._caller.cache.forget()
        self._forget_backoff()
        for seat in self.runtime.seats:
            self.agenda.nudge(Stage.DIGEST, seat)
            if self.health.trouble(seat, AGENT):
                self.agenda.nudge(Stage.WAKE, seat)
        self.agenda.nudge(Stage.PRUNE)
        self.agenda.nudge(Stage.PING)

        await self.health.forget(partial(self._outlived, before))
        await adopt_orphans(self.runtime, self.health)
        await self._backends.retire()
        if not self.runtime.once:
            self.agenda.nudge(Stage.PREPARE)
        await self.resume()

    def _set_back(self, seconds: float) -> None:
        """Waits that were counted on the old clock would now last that much longer."""
        self._forget_backoff()
        self._backends.forget_rate_limits()
        self.poller.shorten_waits(seconds)

    def _forget_backoff(self) -> None:
        self._consultation.forget_backoff()
        self._courier.forget_backoff()

    def _outlived(self, before: Config | None, trouble: Trouble) -> bool:
        """Whether what was failing is gone from the config, is paused, or may have been mended unseen."""
        runtime = self.runtime
        part, name = trouble.subject
        if not (seat := runtime.config.seats.get(trouble.seat)):
            return True
        if part in ("source", "expect_every"):
            source = runtime.config.sources.get(name)
            return not source or source.seat != seat.name or bool(source.keys.paused)
        if part == "notify":
            routes = {route: runtime.route(seat, route).urls for route in runtime.routes(seat)}
            return trouble.subject not in {subject_for(r, n) for r in routes for n in range(len(routes[r]))}
        if part == "daemon":
            return before is None
        # A model is not probed, so a mended key would go unseen until the next item.
        mended = trouble.told_at is not None and not runtime.once
        gate = {"triage": seat.triage, "agent": seat.agent, "audit": seat.auditor}.get(part)
        return mended or gate is None or gate.kind in ("builtin", "none")

    async def _perform(self, job: Job) -> float | None:
        try:
            due = await self._stages[job[0]](*job[1:])
        except StateError:
            raise
        except Exception as error:  # one job's bug must not stop the others, nor pass in silence
            why = f"{unexpected(error)} in {job[0].name.lower()}; please report this bug"
            log.error("internal_error", why=why, job=" ".join(job[1:]))
            self._bitten.add(job)
            with suppress(Exception):
                await self.health.failing(DEFAULT_SEAT, DAEMON, Transient(why))
            return self.runtime.clock.now() + _AFTER_A_BUG
        if job in self._bitten:
            self._bitten.remove(job)
            if not self._bitten:
                await self.health.recovered(DEFAULT_SEAT, DAEMON)
        return due
