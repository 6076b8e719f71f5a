"""The agent stage: sends a batch to the agent or the auditor, retries it, and stores the outcome."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from sqlite3 import Connection

from heartbeatd.base.clock import Timer
from heartbeatd.base.errors import Failure, NeedsOperator, RetryAt, Transient
from heartbeatd.base.logs import log
from heartbeatd.base.text import cut, one_line
from heartbeatd.base.units import HOUR, MINUTE
from heartbeatd.config.backends import BackendConfig
from heartbeatd.config.model import Seat
from heartbeatd.domain import Outcome, QueuedItem, Wake
from heartbeatd.gates import agent
from heartbeatd.llm import protocol
from heartbeatd.llm.budget import OverBudget
from heartbeatd.llm.client import Answer, ModelClient
from heartbeatd.llm.prompts import agent_prompt
from heartbeatd.notify.notes import build_notifications
from heartbeatd.pipeline.health import Health
from heartbeatd.pipeline.keep_warm import KeepWarm
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE, Stage
from heartbeatd.store import counters, outbox, queue, wakes
from heartbeatd.store.failures import AGENT, AUDIT
from heartbeatd.store.queue import Step

_MAX_BACKOFF = 5 * MINUTE
_AUDIT_RETRY = HOUR


class AgentStage:
    def __init__(self, runtime: Runtime, client: ModelClient, health: Health, keep_warm: KeepWarm) -> None:
        self._runtime = runtime
        self._client = client
        self._health = health
        self._keep_warm = keep_warm
        # Our own backoff lives in memory, so that a restart, a reload or `run --once` tries again at once.
        self._retries: dict[str, tuple[int, Timer]] = {}
        self._audit_backoff: dict[str, Timer] = {}
        self._outage_expires: dict[str, Timer] = {}

    def forget_backoff(self) -> None:
        self._retries.clear()
        self._audit_backoff.clear()

    def has_failed(self, wake: Wake) -> bool:
        return wake.key in self._retries

    def audits_resume(self, seat: Seat) -> float:
        return timer.ends_at if (timer := self._audit_backoff.get(seat.name)) else 0

    async def expire_outage(self, seat: Seat) -> float:
        """Forget an old failure of the agent, or return when that will be due.

        An idle agent is not probed, so its outage would otherwise never be seen to end.
        """
        state = self._health.failure(seat.name, AGENT)
        if not state or state.told_at:
            return math.inf
        if (timer := self._outage_expires.get(seat.name)) and (expires := timer.ends_at):
            return expires
        await self._health.forget(lambda other: other is state)
        return math.inf

    async def run(self, name: str, key: str) -> float | None:
        """Make the next attempt at a batch, or return when its retry is due."""
        runtime = self._runtime
        wake, batch = await runtime.store.read(wakes.load, name, key)
        if not wake or not (seat := runtime.seats.get(name)):
            return None
        backoff_ends = self._retries[key][1].ends_at if key in self._retries else 0
        if (due := min(backoff_ends, self._gives_up_at(seat, wake))) > runtime.clock.now():
            return due
        await self._attempt(seat, wake, batch)
        runtime.scheduler.schedule(Stage.BATCH, name)
        return AT_ONCE if key in self._retries else None

    async def _attempt(self, seat: Seat, wake: Wake, batch: list[QueuedItem]) -> None:
        backend = seat.auditor if wake.audit_only else seat.agent
        if backend is None or not backend.traits.is_called:
            await self._end(seat, wake, agent.bypassed(batch, "the config no longer has an agent for it"))
            return
        if not wake.audit_only and seat.auditor is not seat.agent:  # the config has changed since
            batch = [queued for queued in batch if not queued.sample]
        try:
            answer = await self._ask(seat, backend, wake, batch)
        except Failure as failure:
            await self._failed(seat, wake, batch, failure)
        else:
            outside = backend is seat.agent and backend.traits.can_act
            await self._answered(seat, wake, agent.read_reply(batch, answer.reply, outside=outside), answer)

    async def _ask(self, seat: Seat, backend: BackendConfig, wake: Wake, batch: list[QueuedItem]) -> Answer:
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
        answer = await self._client.ask(seat, "audit" if wake.audit_only else "agent", backend, prompt, batch)
        if backend is seat.agent:
            self._keep_warm.used(seat, answer.prefixes)
        return answer

    async def _answered(self, seat: Seat, wake: Wake, outcomes: list[Outcome], answer: Answer) -> None:
        unanswered = next((outcome for outcome in outcomes if outcome.decision == "bypassed"), None)
        if wake.simple and unanswered:
            batch = [outcome.queued for outcome in outcomes]
            await _record_escalation(self._runtime, batch, answer, unanswered.reason)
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

    async def _failed(self, seat: Seat, wake: Wake, batch: list[QueuedItem], failure: Failure) -> None:
        store, woken = self._runtime.store, [queued for queued in batch if not queued.sample]
        if wake.simple:
            await self._escalate(seat, wake, batch, f"failed: {failure}")
        elif wake.audit_only:
            self._audit_backoff[seat.name] = Timer(self._runtime.clock, _AUDIT_RETRY)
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

    async def _escalate(self, seat: Seat, wake: Wake, batch: list[QueuedItem], why: str) -> None:
        """Send a batch that the simple model failed on to the main model."""
        log.info("escalated", seat=seat.name, model=seat.agent.simple_model, why=why)
        wake = replace(wake, simple=False)
        await self._runtime.store.write(wakes.save, wake)
        await self._attempt(seat, wake, batch)

    async def _retry_or_bypass(
        self, seat: Seat, wake: Wake, woken: list[QueuedItem], failure: Failure
    ) -> None:
        runtime, for_the_owner = self._runtime, isinstance(failure, NeedsOperator)
        # The plain delivery itself says that the agent is down. Only what the owner must fix is told sooner.
        state = await self._health.failing(seat.name, AGENT, failure, tell=for_the_owner)
        now = runtime.clock.now()
        if now >= self._gives_up_at(seat, wake):
            self._outage_expires[seat.name] = Timer(
                runtime.clock, max(seat.agent.fallback_after, _MAX_BACKOFF)
            )
            await self._end(seat, wake, agent.bypassed(woken, f"the agent is down: {state.message}"))
            return
        failures = self._retries.get(wake.key, (0, 0))[0] + 1
        wait = runtime.backoff(failures, first=60 if for_the_owner else 5, longest=_MAX_BACKOFF)
        if isinstance(failure, RetryAt):
            await runtime.store.write_unsynced(wakes.save, replace(wake, retry_at=failure.at.timestamp()))
            wait = max(wait, failure.at.timestamp() - now)
        self._retries[wake.key] = failures, Timer(runtime.clock, wait)

    def _gives_up_at(self, seat: Seat, wake: Wake) -> float:
        """Return when retries stop and the items are delivered without the agent."""
        state = self._health.failure(seat.name, AGENT)
        return min(wake.created_at, state.since if state else wake.created_at) + seat.agent.fallback_after

    async def _end(
        self, seat: Seat, wake: Wake, outcomes: list[Outcome], answer: Answer | None = None
    ) -> None:
        await conclude(self._runtime, seat, outcomes, wake, answer)
        self._retries.pop(wake.key, None)


async def conclude(
    runtime: Runtime,
    seat: Seat,
    outcomes: Sequence[Outcome],
    wake: Wake | None = None,
    answer: Answer | None = None,
) -> None:
    """Store the end of a wake in one transaction: the outcomes, the counters and the notifications."""
    now = runtime.clock.now()
    notes = build_notifications(outcomes, now)

    def commit(db: Connection) -> None:
        posted = {note.route: outbox.post(db, note) for note in notes}
        wakes.finish(
            db, [(o.decision, posted[o.queued.route] if o.told else None, o.queued.id) for o in outcomes]
        )
        queue.add_steps(db, [_step(outcome, answer, now) for outcome in outcomes])
        counters.add(db, runtime.config.day(now), _counts(outcomes, answered=answer is not None))
        if wake:
            wakes.close(db, wake)
        else:
            wakes.start_cooldown(db, [outcome.queued for outcome in outcomes], now)
        said = [(o.queued, cut(o.reason, 500)) for o in outcomes if o.told and o.decision == "needed"]
        wakes.remember_told(db, said, now)

    await runtime.store.write(commit)
    for outcome in outcomes:
        queued = outcome.queued
        about = {"item": queued.id, "source": queued.source, "seat": seat.name}
        if queued.gate_sample and outcome.decision == "needed":
            log.info("gate_miss", **about)
        elif queued.sample and outcome.decision == "needed":
            log.warning("audit_miss", **about, subject=one_line(queued.item.subject, 80))
        elif outcome.decision == "bypassed":
            log.warning("bypassed", **about, why=outcome.reason)
    for note in notes:
        runtime.schedule_delivery(seat.name, note.route)


async def _record_escalation(runtime: Runtime, batch: Sequence[QueuedItem], answer: Answer, why: str) -> None:
    """Record for `why` a call that was paid for and settled nothing."""
    now = runtime.clock.now()
    steps = [Step(q.id, now, "agent", "escalated", f"{answer.model}: {why}", answer.cost_each) for q in batch]
    await runtime.store.write_unsynced(queue.add_steps, steps)


def _step(outcome: Outcome, answer: Answer | None, now: float) -> Step:
    reason = ": ".join(filter(None, (answer.model if answer else "", outcome.reason)))
    gate = "audit" if outcome.queued.sample else "agent"
    return Step(outcome.queued.id, now, gate, outcome.decision, reason, answer.cost_each if answer else 0)


def _counts(outcomes: Sequence[Outcome], *, answered: bool) -> counters.Counts:
    """Count the outcomes. A wake counts as one, shared among the sources of its items."""
    woken = [outcome for outcome in outcomes if not outcome.queued.sample]
    judged = [o for o in outcomes if o.queued.sample and o.decision in ("needed", "dismissed")]
    useful = [outcome for outcome in woken if outcome.decision in ("needed", "handed_over")]
    counts = defaultdict[tuple[str, str, str], float](float)

    def add(name: str, group: Sequence[Outcome], *, shared: bool = False) -> None:
        for outcome in group:
            counts[outcome.queued.seat, outcome.queued.source, name] += 1 / len(group) if shared else 1

    add("wakes", woken if answered else (), shared=True)
    add("useful_wakes", useful, shared=True)
    for outcome in judged:
        prefix = "gate_" if outcome.queued.gate_sample else ""
        add(f"{prefix}audited", [outcome])
        add(f"{prefix}misses", [outcome] * (outcome.decision == "needed"))
    add("notified", [outcome for outcome in outcomes if outcome.told])
    return counts
