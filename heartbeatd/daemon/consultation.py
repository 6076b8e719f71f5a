"""Puts a batch to the agent or the auditor, and sees it through failure, refusal and the budget."""

import math
from dataclasses import replace
from datetime import UTC, datetime

from heartbeatd.config.backends import BackendConfig
from heartbeatd.config.model import Seat
from heartbeatd.cost.budget import OverBudget
from heartbeatd.daemon.agenda import AT_ONCE, Stage
from heartbeatd.daemon.caller import Answer, Caller
from heartbeatd.daemon.health import Health
from heartbeatd.daemon.outcomes import charge, conclude
from heartbeatd.daemon.runtime import Runtime
from heartbeatd.errors import Failure, NeedsOperator, RetryAt, Transient
from heartbeatd.gates import agent
from heartbeatd.gates.agent import Outcome
from heartbeatd.logs import log
from heartbeatd.models import protocol
from heartbeatd.models.prompts import agent_prompt
from heartbeatd.store import wakes
from heartbeatd.store.queue import Queued
from heartbeatd.store.troubles import AGENT, AUDIT
from heartbeatd.store.wakes import Wake
from heartbeatd.units import HOUR, MINUTE

_SLOWEST_RETRY = 5 * MINUTE
_AUDIT_RETRY = HOUR


class Consultation:
    def __init__(self, runtime: Runtime, caller: Caller, health: Health) -> None:
        self._runtime = runtime
        self._caller = caller
        self._health = health
        # Our own backoff lives in memory, so that a restart, a reload or `run --once` tries again at once.
        self._retries: dict[str, tuple[int, float]] = {}
        self._audits_resume: dict[str, float] = {}
        self._bypassed_at: dict[str, float] = {}

    def forget_backoff(self) -> None:
        self._retries.clear()
        self._audits_resume.clear()

    def has_failed(self, wake: Wake) -> bool:
        return wake.key in self._retries

    def audits_resume(self, seat: Seat) -> float:
        return self._audits_resume.get(seat.name, 0)

    async def let_outage_lapse(self, seat: Seat) -> float:
        """With nothing to send, an outage cannot be seen to end. Says when it will no longer count."""
        trouble = self._health.trouble(seat.name, AGENT)
        if not trouble or trouble.told_at:
            return math.inf
        lapses = self._bypassed_at.get(seat.name, 0) + max(seat.agent.fallback_after, _SLOWEST_RETRY)
        if lapses > self._runtime.clock.now():
            return lapses
        await self._health.forget(lambda other: other is trouble)
        return math.inf

    async def consult(self, name: str, key: str) -> float | None:
        runtime = self._runtime
        wake, batch = await runtime.store.read(wakes.load, name, key)
        if not wake or not (seat := runtime.seats.get(name)):
            return None
        _, backoff_ends = self._retries.get(key, (0, 0))
        if (due := min(backoff_ends, self._gives_up_at(seat, wake))) > runtime.clock.now():
            return due
        await self._attempt(seat, wake, batch)
        runtime.agenda.nudge(Stage.WAKE, name)
        return AT_ONCE if key in self._retries else None

    async def _attempt(self, seat: Seat, wake: Wake, batch: list[Queued]) -> None:
        backend = seat.auditor if wake.audit_only else seat.agent
        if backend is None or backend.kind == "none":
            await self._end(seat, wake, agent.bypassed(batch, "the config no longer has an agent for it"))
            return
        if not wake.audit_only and seat.auditor is not seat.agent:  # the config has changed since
            batch = [queued for queued in batch if not queued.sample]
        try:
            answer = await self._ask(seat, backend, wake, batch)
        except Failure as failure:
            await self._failed(seat, wake, batch, failure)
        else:
            outside = backend is seat.agent and not backend.tool_less
            await self._answered(seat, wake, agent.read_reply(batch, answer.reply, outside=outside), answer)

    async def _ask(self, seat: Seat, backend: BackendConfig, wake: Wake, batch: list[Queued]) -> Answer:
        runtime = self._runtime
        if wake.created_at <= runtime.clock.now() < wake.retry_at:  # unless the clock was set back since
            raise RetryAt("its rate limit has not ended", datetime.fromtimestamp(wake.retry_at, UTC))
        sources = (runtime.source_of(seat, name) for name in sorted({queued.source for queued in batch}))
        request = protocol.request(
            batch,
            key=wake.key,
            now=wake.created_at,
            zone=runtime.config.zone,
            text_limit=agent.TEXT_LIMIT,
            sources={s.name: brief for s in sources if s and (brief := agent.brief(s, batch))},
            last_told=await runtime.store.read(wakes.last_told, batch),
        )
        model = (wake.simple and seat.agent.simple_model) or backend.model
        prompt = agent_prompt(
            seat, backend, model, request, wake.key, len(batch), context=backend is seat.agent
        )
        return await self._caller.ask(seat, "audit" if wake.audit_only else "agent", backend, prompt, batch)

    async def _answered(self, seat: Seat, wake: Wake, outcomes: list[Outcome], answer: Answer) -> None:
        unanswered = next((outcome for outcome in outcomes if outcome.decision == "bypassed"), None)
        if wake.simple and unanswered:
            batch = [outcome.queued for outcome in outcomes]
            await charge(self._runtime, batch, answer, unanswered.reason)
            await self._escalate(seat, wake, batch, unanswered.reason)
            return
        self._runtime.failed |= bool(unanswered)
        await self._end(seat, wake, outcomes, answer)
        if not wake.audit_only or seat.auditor is seat.agent:
            await self._health.recovered(seat.name, AGENT)
        audits = [outcome for outcome in outcomes if outcome.queued.sample]
        if any(outcome.decision != "unjudged" for outcome in audits):
            await self._health.recovered(seat.name, AUDIT)
        elif audits:
            await self._health.failing(seat.name, AUDIT, Transient(audits[0].reason))

    async def _failed(self, seat: Seat, wake: Wake, batch: list[Queued], failure: Failure) -> None:
        store, woken = self._runtime.store, [queued for queued in batch if not queued.sample]
        if wake.simple:
            await self._escalate(seat, wake, batch, f"failed: {failure}")
        elif wake.audit_only:
            self._audits_resume[seat.name] = self._runtime.clock.now() + _AUDIT_RETRY
            await store.write(wakes.close, wake)
            if not isinstance(failure, OverBudget):
                await self._health.failing(seat.name, AUDIT, failure)
        elif not isinstance(failure, OverBudget):
            await self._retry_or_bypass(seat, wake, woken, failure)
        elif len(woken) < len(batch):  # samples must not cost a real wake its agent
            await store.write(wakes.return_samples, wake)
            await self._attempt(seat, wake, woken)
        else:
            await self._end(seat, wake, agent.bypassed(woken, f"the agent is over budget: {failure}"))

    async def _escalate(self, seat: Seat, wake: Wake, batch: list[Queued], why: str) -> None:
        log.info("escalated", seat=seat.name, model=seat.agent.simple_model, why=why)
        wake = replace(wake, simple=False)
        await self._runtime.store.write(wakes.save, wake)
        await self._attempt(seat, wake, batch)

    async def _retry_or_bypass(self, seat: Seat, wake: Wake, woken: list[Queued], failure: Failure) -> None:
        runtime, for_the_owner = self._runtime, isinstance(failure, NeedsOperator)
        # The plain delivery itself says that the agent is down. Only what the owner must mend is told sooner.
        trouble = await self._health.failing(seat.name, AGENT, failure, tell=for_the_owner)
        now = runtime.clock.now()
        if now >= self._gives_up_at(seat, wake):
            self._bypassed_at[seat.name] = now
            await self._end(seat, wake, agent.bypassed(woken, f"the agent is down: {trouble.message}"))
            return
        failures = self._retries.get(wake.key, (0, 0))[0] + 1
        due = now + runtime.backoff(failures, first=60 if for_the_owner else 5, longest=_SLOWEST_RETRY)
        if isinstance(failure, RetryAt):
            await runtime.store.jot(wakes.save, replace(wake, retry_at=failure.at.timestamp()))
            due = max(due, failure.at.timestamp())
        self._retries[wake.key] = failures, due

    def _gives_up_at(self, seat: Seat, wake: Wake) -> float:
        trouble = self._health.trouble(seat.name, AGENT)
        return min(wake.created_at, trouble.since if trouble else wake.created_at) + seat.agent.fallback_after

    async def _end(
        self, seat: Seat, wake: Wake, outcomes: list[Outcome], answer: Answer | None = None
    ) -> None:
        await conclude(self._runtime, seat, outcomes, wake, answer)
        self._retries.pop(wake.key, None)
