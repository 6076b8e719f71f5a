"""The triage stage: judges the items that no rule decided. Whatever goes wrong here, the item wakes."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from sqlite3 import Connection
from typing import NamedTuple, Protocol

from heartbeatd.base.clock import Timer
from heartbeatd.base.errors import Failure, NeedsOperator, RetryAt
from heartbeatd.base.secrets import scrub
from heartbeatd.base.text import one_line
from heartbeatd.config.model import Seat
from heartbeatd.domain import QueuedItem, Verdict
from heartbeatd.gates import triage
from heartbeatd.llm import protocol
from heartbeatd.llm.budget import OverBudget
from heartbeatd.llm.client import Answer, ModelClient
from heartbeatd.llm.prompts import triage_prompt
from heartbeatd.pipeline.health import Health
from heartbeatd.pipeline.ingest import announce_verdicts, store_verdicts
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE
from heartbeatd.store import kv, queue
from heartbeatd.store.failures import TRIAGE

_MAX_RATE_LIMIT_WAIT = 60
_DOUBTS_TOLD_AT = 8
_MAX_DOUBTS = 20


class Judgement(NamedTuple):
    verdicts: list[Verdict]
    """One for each item of the batch."""
    failure: Failure | None = None
    """Why some of them failed open."""


class Triage(Protocol):
    """What the built-in triage and a triage model both offer."""

    def batch_size(self, seat: Seat) -> int: ...

    async def judge(self, seat: Seat, rubric: str, batch: Sequence[QueuedItem]) -> Judgement: ...


class TriageStage:
    def __init__(self, runtime: Runtime, client: ModelClient, health: Health) -> None:
        self._runtime = runtime
        self._health = health
        self._builtin, self._model = _BuiltinTriage(), _ModelTriage(runtime, client)

    async def run(self, name: str) -> float | None:
        """Judge the next batch of a seat's waiting items."""
        runtime = self._runtime
        if not (seat := runtime.seats.get(name)):
            return None
        judge: Triage = self._model if seat.triage.traits.is_called else self._builtin
        limit = judge.batch_size(seat)
        waiting = await runtime.store.read(queue.awaiting_triage, name, limit)
        by_rubric: dict[str, list[QueuedItem]] = {}
        for queued in waiting:
            source = runtime.source_of(seat, queued.source)
            by_rubric.setdefault((source and source.keys.rubric) or seat.triage.rubric, []).append(queued)
        for rubric, batch in by_rubric.items():
            verdicts, failure = await judge.judge(seat, rubric, batch)
            await self._report_health(seat, await self._store(seat, batch, verdicts), failure)
        return AT_ONCE if len(waiting) == limit else None

    async def _store(self, seat: Seat, batch: Sequence[QueuedItem], verdicts: Sequence[Verdict]) -> int:
        """Store the verdicts, and return the seat's doubts: a score that only fail-opens raise."""
        runtime, now = self._runtime, self._runtime.clock.now()
        judged = [
            (queued, triage.sampled(verdict, seat, runtime.source_of(seat, queued.source), runtime.random))
            for queued, verdict in zip(batch, verdicts, strict=True)
        ]
        rise = sum(1 if verdict.name == "fail_open" else -1 for verdict in verdicts)

        def commit(db: Connection) -> int:
            store_verdicts(db, seat, judged, now, runtime.config.day(now))
            before: int = kv.get(db, seat.name, "doubts") or 0
            if (doubts := min(max(before + rise, 0), _MAX_DOUBTS)) != before:
                kv.put(db, seat.name, "doubts", doubts)
            return doubts

        doubts = await runtime.store.write(commit)
        announce_verdicts(runtime, seat, judged)
        return doubts

    async def _report_health(self, seat: Seat, doubts: int, latest: Failure | None) -> None:
        if isinstance(latest, OverBudget):  # a spent budget is no failure of triage
            return
        if isinstance(latest, NeedsOperator):
            await self._health.failing(seat.name, TRIAGE, latest)
        elif latest and doubts >= _DOUBTS_TOLD_AT:
            failure = NeedsOperator(
                f"most items fail open, and wake the agent unscreened. The latest: {latest}"
            )
            await self._health.failing(seat.name, TRIAGE, failure)
        elif not latest and doubts < _DOUBTS_TOLD_AT / 2:
            await self._health.recovered(seat.name, TRIAGE)


class _BuiltinTriage:
    def batch_size(self, seat: Seat) -> int:
        return 500

    async def judge(self, seat: Seat, rubric: str, batch: Sequence[QueuedItem]) -> Judgement:
        return Judgement([triage.builtin(queued.item) for queued in batch])


class _ModelTriage:
    def __init__(self, runtime: Runtime, client: ModelClient) -> None:
        self._runtime = runtime
        self._client = client

    def batch_size(self, seat: Seat) -> int:
        return triage.BATCH

    async def judge(self, seat: Seat, rubric: str, batch: Sequence[QueuedItem]) -> Judgement:
        try:
            answer = await self._ask(seat, rubric, batch)
        except OverBudget as cap:
            return Judgement([_failed_open(f"is over budget: {cap}")] * len(batch), cap)
        except Failure as failure:
            self._runtime.failed = True
            return Judgement([_failed_open(f"failed: {failure}")] * len(batch), failure)
        reply = answer.reply
        said = None if reply.unusable else protocol.answers(reply.text, protocol.TriageAnswer)
        if said is None:
            self._runtime.failed = True
            given = [_failed_open(reply.unusable or "did not answer in the JSON asked for")] * len(batch)
        else:
            given = [triage.from_answer(said.get(str(queued.id)), seat.triage.threshold) for queued in batch]
        return Judgement(
            [replace(verdict, cost_usd=answer.cost_each) for verdict in given],
            next((Failure(verdict.why) for verdict in given if verdict.name == "fail_open"), None),
        )

    async def _ask(self, seat: Seat, rubric: str, batch: Sequence[QueuedItem]) -> Answer:
        """Call the model, and wait out a short rate limit, which is cheaper than waking the agent."""
        clock, key = self._runtime.clock, uuid.uuid4().hex
        request = protocol.request(
            batch, key=key, now=clock.now(), zone=self._runtime.config.zone, text_limit=triage.TEXT_LIMIT
        )
        prompt, patience = (
            triage_prompt(seat, rubric, request, key, len(batch)),
            Timer(clock, _MAX_RATE_LIMIT_WAIT),
        )
        for _ in range(3):
            try:
                return await self._client.ask(seat, "triage", seat.triage, prompt, batch)
            except RetryAt as limit:
                wait = limit.at.timestamp() - clock.now()
                if wait > _MAX_RATE_LIMIT_WAIT or not patience.remaining:
                    raise
                await clock.sleep(max(wait, 0) + 0.01)
        return await self._client.ask(seat, "triage", seat.triage, prompt, batch)


def _failed_open(reason: str) -> Verdict:
    return Verdict("fail_open", "triage", one_line(scrub(f"triage {reason}"), 300))
