"""The triage stage: judges the items that no rule decided. Whatever goes wrong here, the item wakes."""

import uuid
from collections.abc import Hashable, Sequence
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
from heartbeatd.llm.backend import TimedOut
from heartbeatd.llm.budget import OverBudget
from heartbeatd.llm.client import Answer, ModelClient
from heartbeatd.llm.prompts import triage_prompt
from heartbeatd.pipeline.health import Health
from heartbeatd.pipeline.ingest import announce_verdicts, store_verdicts
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE
from heartbeatd.pipeline.steering import labels_for
from heartbeatd.store import kv, queue
from heartbeatd.store.failures import TRIAGE

_MAX_RATE_LIMIT_WAIT = 60
_FIRST_BATCH = 2
"""For a model whose speed is unknown."""
_DOUBTS_TOLD_AT = 8
_MAX_DOUBTS = 20


class Judgement(NamedTuple):
    verdicts: list[tuple[QueuedItem, Verdict]]
    """For some or all of the batch. The other items go on waiting."""
    failure: Failure | None = None
    """Why some of them failed open."""


class Triage(Protocol):
    """What the built-in triage and a triage model both offer."""

    max_batch: int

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
        if not (waiting := await runtime.store.read(queue.awaiting_triage, name, judge.max_batch)):
            return None

        def rubric_of(queued: QueuedItem) -> str:
            source = runtime.source_of(seat, queued.source)
            return (source and source.keys.rubric) or seat.triage.rubric

        rubric = rubric_of(waiting[0])
        verdicts, failure = await judge.judge(seat, rubric, [q for q in waiting if rubric_of(q) == rubric])
        if verdicts:
            await self._report_health(seat, await self._store(seat, verdicts), failure)
        return None if len(verdicts) == len(waiting) < judge.max_batch else AT_ONCE

    async def _store(self, seat: Seat, verdicts: Sequence[tuple[QueuedItem, Verdict]]) -> int:
        """Store the verdicts, and return the seat's doubts: a score that only fail-opens raise."""
        runtime, now = self._runtime, self._runtime.clock.now()
        judged = [
            (q, triage.routed(verdict, q, seat, runtime.source_of(seat, q.source), runtime.random))
            for q, verdict in verdicts
        ]
        rise = sum(1 if verdict.name == "fail_open" else -1 for _, verdict in verdicts)

        def commit(db: Connection) -> int:
            unmuted = queue.still_awaiting_triage(db, (queued.id for queued, _ in judged))
            judged[:] = [(queued, verdict) for queued, verdict in judged if queued.id in unmuted]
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
    max_batch = 500

    async def judge(self, seat: Seat, rubric: str, batch: Sequence[QueuedItem]) -> Judgement:
        return Judgement([(queued, triage.builtin(queued.item)) for queued in batch])


class _ModelTriage:
    """Sizes each call by the speed of the last, and retries a timeout or an omission in smaller calls."""

    max_batch = triage.BATCH

    def __init__(self, runtime: Runtime, client: ModelClient) -> None:
        self._runtime = runtime
        self._client = client
        self._sizes: dict[Hashable, int] = {}

    async def judge(self, seat: Seat, rubric: str, batch: Sequence[QueuedItem]) -> Judgement:
        key = seat.name, seat.triage.connection, seat.triage.model
        size = self._sizes.get(key, self.max_batch if seat.triage.traits.runs_claude else _FIRST_BATCH)
        asked = batch[:size]
        try:
            answer = await self._ask(seat, rubric, asked)
        except OverBudget as cap:
            return Judgement([(queued, _failed_open(f"is over budget: {cap}")) for queued in batch], cap)
        except Failure as failure:
            if isinstance(failure, TimedOut) and len(asked) > 1:
                self._sizes[key] = 1  # not half, so that a hung model costs two timeouts and no more
                return Judgement([])
            self._runtime.failed = True
            return Judgement([(queued, _failed_open(f"failed: {failure}")) for queued in batch], failure)
        reply = answer.reply
        said = None if reply.unusable else protocol.answers(reply.text, protocol.TriageAnswer)
        verdicts = [
            (
                q,
                replace(
                    triage.from_answer(said[str(q.id)], seat.triage.threshold), cost_usd=answer.cost_each
                ),
            )
            for q in asked
            if said and str(q.id) in said
        ]
        if len(verdicts) == len(asked):
            fits = seat.triage.timeout.total_seconds() / 2 * len(asked) / max(answer.seconds, 0.001)
            self._sizes[key] = max(min(int(fits), max(size, 4 * len(asked)), self.max_batch), 1)
        elif len(asked) > 1:
            self._sizes[key] = len(asked) // 2
        else:
            self._runtime.failed |= said is None
            why = "did not answer in the JSON asked for" if said is None else "gave no valid verdict on it"
            verdicts = [(asked[0], replace(_failed_open(reply.unusable or why), cost_usd=answer.cost_each))]
        return Judgement(verdicts, next((Failure(v.why) for _, v in verdicts if v.name == "fail_open"), None))

    async def _ask(self, seat: Seat, rubric: str, batch: Sequence[QueuedItem]) -> Answer:
        """Call the model, and wait out a short rate limit, which is cheaper than waking the agent."""
        clock, key = self._runtime.clock, uuid.uuid4().hex
        labels = await labels_for(self._runtime, seat, batch, clock.now())
        request = protocol.request(
            batch,
            key=key,
            now=clock.now(),
            zone=self._runtime.config.zone,
            text_limit=triage.TEXT_LIMIT,
            labels=labels,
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
