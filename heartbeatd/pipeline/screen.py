"""The screen stage: has the reviewer read what triage woke, to spare an agent that can act a costly turn.

The screen only defers an item, to the agent's next wake or `audit.wait`. If it fails, the item wakes at once.
"""

import uuid
from collections.abc import Sequence
from sqlite3 import Connection

from heartbeatd.base.errors import Failure
from heartbeatd.config.model import Seat
from heartbeatd.domain import Outcome, QueuedItem, Screening
from heartbeatd.gates import agent
from heartbeatd.llm.budget import OverBudget
from heartbeatd.llm.client import Answer, ModelClient
from heartbeatd.pipeline.agent import prompt_for
from heartbeatd.pipeline.health import Health
from heartbeatd.pipeline.outcomes import add_step
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE, Stage
from heartbeatd.store import reviews
from heartbeatd.store.failures import AUDIT


class ScreenStage:
    def __init__(self, runtime: Runtime, client: ModelClient, health: Health) -> None:
        self._runtime = runtime
        self._client = client
        self._health = health

    async def run(self, name: str) -> float | None:
        """Screen a seat's next batch if it is due, or return when it will be."""
        runtime, now = self._runtime, self._runtime.clock.now()
        due = await runtime.store.read(reviews.first_unscreened, name)
        if due is None or not (seat := runtime.seats.get(name)):
            return None
        if now < due <= now + max(seat.agent.batch_wait, seat.agent.cooldown) and not runtime.once:
            return due
        batch = agent.one_call_of(await runtime.store.read(reviews.unscreened, name, agent.BATCH))
        outcomes, answer = await self._ask(seat, batch)
        now = runtime.clock.now()

        def commit(db: Connection) -> None:
            reviews.set_screened(db, [(o.queued.id, _result(o)) for o in outcomes], now + seat.audit.wait)
            for outcome in outcomes:
                add_step(db, "screen", outcome, answer, now, _result(outcome))

        await runtime.store.write(commit)
        runtime.scheduler.schedule(Stage.BATCH, name)
        return AT_ONCE

    async def _ask(self, seat: Seat, batch: Sequence[QueuedItem]) -> tuple[list[Outcome], Answer | None]:
        runtime = self._runtime
        if not seat.screens or any(queued.source in runtime.kept_from_models(seat) for queued in batch):
            return agent.bypassed(batch, "the config has changed since it woke"), None
        prompt = await prompt_for(runtime, seat, seat.audit, batch, uuid.uuid4().hex, runtime.clock.now())
        try:
            answer = await self._client.ask(seat, "audit", seat.audit, prompt, batch)
        except Failure as failure:
            if not isinstance(failure, OverBudget):
                await self._health.failing(seat.name, AUDIT, failure)
            return agent.bypassed(batch, f"the screen failed: {failure}"), None
        await self._health.recovered(seat.name, AUDIT)
        return agent.read_reply(batch, answer.reply, outside=False), answer


def _result(outcome: Outcome) -> Screening:
    return "deferred" if outcome.decision == "dismissed" else "passed"
