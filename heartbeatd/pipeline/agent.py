"""The agent stage: sends a batch to the agent, retries or bypasses the agent, and stores the outcome."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from sqlite3 import Connection

from heartbeatd.base.clock import Timer
from heartbeatd.base.errors import Failure, NeedsOperator, RetryAt
from heartbeatd.base.logs import log
from heartbeatd.base.units import MINUTE
from heartbeatd.config.backends import BackendConfig
from heartbeatd.config.model import Seat
from heartbeatd.domain import Memory, Outcome, QueuedItem, Wake
from heartbeatd.gates import agent
from heartbeatd.llm import protocol
from heartbeatd.llm.backend import Prompt, RunEnded
from heartbeatd.llm.budget import OverBudget
from heartbeatd.llm.client import Answer, ModelClient
from heartbeatd.llm.prompts import agent_prompt
from heartbeatd.pipeline.health import Health
from heartbeatd.pipeline.jobs.keep_warm import KeepWarm
from heartbeatd.pipeline.memory import memories_for
from heartbeatd.pipeline.outcomes import add_step, count, finish
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE, Stage
from heartbeatd.pipeline.steering import labels_for
from heartbeatd.store import wakes
from heartbeatd.store.failures import AGENT

_MAX_BACKOFF = 5 * MINUTE
_WAIT_FOR_REVIEW = 5


class AgentStage:
    def __init__(self, runtime: Runtime, client: ModelClient, health: Health, keep_warm: KeepWarm) -> None:
        self._runtime = runtime
        self._client = client
        self._health = health
        self._keep_warm = keep_warm
        # Our own backoff lives in memory, so that a restart, a reload or `run --once` tries again at once.
        self._retries: dict[str, tuple[int, Timer]] = {}
        self._outage_expires: dict[str, Timer] = {}

    def forget_backoff(self) -> None:
        self._retries.clear()

    def has_failed(self, wake: Wake) -> bool:
        return wake.key in self._retries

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
        runtime.scheduler.schedule(Stage.REVIEW, name)  # it waits for wakes, and is sooner in a warm cache
        return AT_ONCE if key in self._retries else None

    async def _attempt(self, seat: Seat, wake: Wake, batch: list[QueuedItem]) -> None:
        if not seat.agent.traits.is_called:
            await self._end(seat, wake, agent.bypassed(batch, "the config no longer has an agent for it"))
            return
        try:
            answer = await self._ask(seat, wake, batch)
        except Failure as failure:
            await self._failed(seat, wake, batch, failure)
            return
        outcomes = agent.read_reply(batch, answer.reply, outside=seat.agent.traits.can_act)
        unanswered = next((outcome for outcome in outcomes if outcome.decision == "bypassed"), None)
        if wake.simple and unanswered:
            await self._escalate(seat, wake, batch, unanswered.reason, answer)
            return
        self._runtime.failed |= bool(unanswered)
        await self._end(seat, wake, outcomes, answer)
        await self._health.recovered(seat.name, AGENT)

    async def _ask(self, seat: Seat, wake: Wake, batch: list[QueuedItem]) -> Answer:
        if (
            wake.created_at <= self._runtime.clock.now() < wake.retry_at
        ):  # unless the clock was set back since
            raise RetryAt("its rate limit has not ended", datetime.fromtimestamp(wake.retry_at, UTC))
        model = (wake.simple and seat.agent.simple_model) or seat.agent.model
        memories = await memories_for(self._runtime, seat, batch, wake.created_at)
        prompt = await prompt_for(
            self._runtime, seat, seat.agent, batch, wake.key, wake.created_at, model, memories
        )
        prompt = replace(prompt, key=wake.idempotency_key)
        answer = await self._client.ask(seat, "agent", seat.agent, prompt, batch)
        self._keep_warm.used(seat, answer.prefixes)
        return answer

    async def _failed(self, seat: Seat, wake: Wake, batch: list[QueuedItem], failure: Failure) -> None:
        if isinstance(failure, RunEnded):
            wake = replace(wake, ended_runs=wake.ended_runs + 1)
            await self._runtime.store.write(wakes.save, wake)
        if wake.simple:
            await self._escalate(seat, wake, batch, f"failed: {failure}")
        elif not isinstance(failure, OverBudget):
            await self._retry_or_bypass(seat, wake, batch, failure)
        elif seat.name in self._runtime.reviewing and self._runtime.clock.now() < self._gives_up_at(
            seat, wake
        ):
            # The review in flight holds its worst case on the budget, and will give most of that back.
            self._retries[wake.key] = 0, Timer(self._runtime.clock, _WAIT_FOR_REVIEW)
        else:
            await self._end(seat, wake, agent.bypassed(batch, f"the agent is over budget: {failure}"))

    async def _escalate(
        self, seat: Seat, wake: Wake, batch: list[QueuedItem], why: str, answer: Answer | None = None
    ) -> None:
        """Send a batch that the simple model failed on to the main model."""
        log.info("escalated", seat=seat.name, model=seat.agent.simple_model, why=why)
        wake = replace(wake, simple=False)

        def commit(db: Connection) -> None:
            wakes.save(db, wake)
            for outcome in agent.bypassed(batch, why) if answer else ():  # a call that was paid for
                add_step(db, "agent", outcome, answer, self._runtime.clock.now(), "escalated")

        await self._runtime.store.write(commit)
        await self._attempt(seat, wake, batch)

    async def _retry_or_bypass(
        self, seat: Seat, wake: Wake, batch: list[QueuedItem], failure: Failure
    ) -> None:
        runtime, for_the_owner = self._runtime, isinstance(failure, NeedsOperator)
        # The plain delivery itself says that the agent is down. Only what the owner must fix is told sooner.
        state = await self._health.failing(seat.name, AGENT, failure, tell=for_the_owner)
        now = runtime.clock.now()
        if now >= self._gives_up_at(seat, wake):
            self._outage_expires[seat.name] = Timer(
                runtime.clock, max(seat.agent.fallback_after, _MAX_BACKOFF)
            )
            await self._end(seat, wake, agent.bypassed(batch, f"the agent is down: {state.message}"))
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


async def prompt_for(
    runtime: Runtime,
    seat: Seat,
    backend: BackendConfig,
    batch: Sequence[QueuedItem],
    key: str,
    now: float,
    model: str = "",
    memories: Sequence[Memory] = (),
) -> Prompt:
    """Build the prompt that asks the agent, or the reviewer, which items are needed."""
    sources = (runtime.source_of(seat, name) for name in sorted({queued.source for queued in batch}))
    request = protocol.request(
        batch,
        key=key,
        now=now,
        zone=runtime.config.zone,
        text_limit=agent.TEXT_LIMIT,
        sources={s.name: brief for s in sources if s and (brief := agent.brief(s, batch))},
        last_told=await runtime.store.read(wakes.last_told, batch),
        memories=memories,
        labels=await labels_for(runtime, seat, batch, now),
    )
    return agent_prompt(seat, backend, model or backend.model, request, key, len(batch), context=True)


async def conclude(
    runtime: Runtime,
    seat: Seat,
    outcomes: Sequence[Outcome],
    wake: Wake | None = None,
    answer: Answer | None = None,
) -> None:
    """Store the end of a wake in one transaction. An item that another may have silenced is queued again."""
    now, batch = runtime.clock.now(), [outcome.queued for outcome in outcomes]
    day, doubted = runtime.config.day(now), {o.queued.id for o in outcomes if agent.may_be_silenced(o, batch)}
    useful = [outcome.queued for outcome in outcomes if outcome.decision in ("needed", "handed_over")]

    def commit(db: Connection) -> list[str]:
        for outcome in outcomes:
            add_step(db, "agent", outcome, answer, now, "ask_again" if outcome.queued.id in doubted else "")
        for id in doubted:
            wakes.ask_again_alone(db, id, now)
        # A wake counts as one, shared among the sources of its items.
        count(db, day, "wakes", ((queued, 1 / len(batch)) for queued in batch if answer))
        count(db, day, "useful_wakes", ((queued, 1 / len(useful)) for queued in useful))
        if wake:
            wakes.close(db, wake)
        else:
            wakes.start_cooldown(db, batch, now)
        return finish(db, [outcome for outcome in outcomes if outcome.queued.id not in doubted], now, day)

    for route in await runtime.store.write(commit):
        runtime.schedule_delivery(seat.name, route)
    for outcome in outcomes:
        runtime.next_looks.pop(outcome.queued.source, None)
        if outcome.decision == "bypassed":
            queued = outcome.queued
            log.warning("bypassed", item=queued.id, source=queued.source, seat=seat.name, why=outcome.reason)
