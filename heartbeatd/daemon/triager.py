"""Gate 1: has the triage backend judge what the rules left."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from sqlite3 import Connection

from heartbeatd.config.model import Seat
from heartbeatd.config.secrets import scrub
from heartbeatd.cost.budget import OverBudget
from heartbeatd.daemon import verdicts
from heartbeatd.daemon.agenda import AT_ONCE
from heartbeatd.daemon.caller import Answer, Caller
from heartbeatd.daemon.health import Health
from heartbeatd.daemon.runtime import Runtime
from heartbeatd.errors import Failure, NeedsOperator, RetryAt
from heartbeatd.gates import triage
from heartbeatd.models import protocol
from heartbeatd.models.prompts import triage_prompt
from heartbeatd.store import marks, queue
from heartbeatd.store.queue import Queued, Verdict
from heartbeatd.store.troubles import TRIAGE
from heartbeatd.words import one_line

_BUILTIN_BATCH = 500
_SHORT_LIMIT = 60
_DOUBTS_TOLD_AT = 8
_MOST_DOUBTS = 20


class Triager:
    def __init__(self, runtime: Runtime, caller: Caller, health: Health) -> None:
        self._runtime = runtime
        self._caller = caller
        self._health = health

    async def triage(self, name: str) -> float | None:
        runtime = self._runtime
        if not (seat := runtime.seats.get(name)):
            return None
        limit = _BUILTIN_BATCH if seat.triage.kind == "builtin" else triage.BATCH
        waiting = await runtime.store.read(queue.awaiting_triage, name, limit)
        by_rubric: dict[str, list[Queued]] = {}
        for queued in waiting:
            source = runtime.source_of(seat, queued.source)
            by_rubric.setdefault((source and source.keys.rubric) or seat.triage.rubric, []).append(queued)
        for rubric, batch in by_rubric.items():
            if seat.triage.kind == "builtin":
                await self._record(seat, batch, [triage.builtin(queued.item) for queued in batch])
            else:
                await self._consult(seat, rubric, batch)
        return AT_ONCE if len(waiting) == limit else None

    async def _consult(self, seat: Seat, rubric: str, batch: Sequence[Queued]) -> None:
        try:
            answer = await self._ask(seat, rubric, batch)
        except OverBudget as cap:
            await self._record(seat, batch, [_failed_open(f"is over budget: {cap}")] * len(batch))
            return
        except Failure as failure:
            self._runtime.failed = True
            doubts = await self._record(seat, batch, [_failed_open(f"failed: {failure}")] * len(batch))
            await self._report(seat, doubts, failure)
            return
        reply = answer.reply
        said = None if reply.unusable else protocol.answers(reply.text, protocol.TriageAnswer)
        if said is None:
            self._runtime.failed = True
            given = [_failed_open(reply.unusable or "did not answer in the JSON asked for")] * len(batch)
        else:
            given = [triage.from_answer(said.get(str(queued.id)), seat.triage.threshold) for queued in batch]
        doubts = await self._record(seat, batch, [replace(one, cost_usd=answer.cost_each) for one in given])
        await self._report(
            seat, doubts, next((Failure(one.why) for one in given if one.name == "fail_open"), None)
        )

    async def _ask(self, seat: Seat, rubric: str, batch: Sequence[Queued]) -> Answer:
        runtime, key = self._runtime, uuid.uuid4().hex
        started = runtime.clock.now()
        request = protocol.request(
            batch, key=key, now=started, zone=runtime.config.zone, text_limit=triage.TEXT_LIMIT
        )
        prompt = triage_prompt(seat, rubric, request, key, len(batch))
        for _ in range(3):
            try:
                return await self._caller.ask(seat, "triage", seat.triage, prompt, batch)
            except RetryAt as limit:
                wait = limit.at.timestamp() - runtime.clock.now()
                if wait > _SHORT_LIMIT or runtime.clock.now() - started >= _SHORT_LIMIT:
                    raise
                await runtime.clock.sleep(max(wait, 0) + 0.01)
        return await self._caller.ask(seat, "triage", seat.triage, prompt, batch)

    async def _record(self, seat: Seat, batch: Sequence[Queued], given: Sequence[Verdict]) -> int:
        """Returns the seat's doubts: a score that each fail-open raises and each real verdict lowers."""
        runtime, now = self._runtime, self._runtime.clock.now()
        judged = [
            (queued, triage.sampled(verdict, seat, runtime.source_of(seat, queued.source), runtime.random))
            for queued, verdict in zip(batch, given, strict=True)
        ]
        rise = sum(1 if verdict.name == "fail_open" else -1 for verdict in given)

        def commit(db: Connection) -> int:
            verdicts.record(db, seat, judged, now, runtime.day(now))
            before: int = marks.get(db, seat.name, "doubts") or 0
            if (doubts := min(max(before + rise, 0), _MOST_DOUBTS)) != before:
                marks.put(db, seat.name, "doubts", doubts)
            return doubts

        doubts = await runtime.store.write(commit)
        verdicts.announce(runtime, seat, judged)
        return doubts

    async def _report(self, seat: Seat, doubts: int, latest: Failure | None) -> None:
        if isinstance(latest, NeedsOperator):
            await self._health.failing(seat.name, TRIAGE, latest)
        elif latest and doubts >= _DOUBTS_TOLD_AT:
            failure = NeedsOperator(
                f"most items fail open, and wake the agent unscreened. The latest: {latest}"
            )
            await self._health.failing(seat.name, TRIAGE, failure)
        elif not latest and doubts < _DOUBTS_TOLD_AT / 2:
            await self._health.recovered(seat.name, TRIAGE)


def _failed_open(reason: str) -> Verdict:
    return Verdict("fail_open", "triage", one_line(scrub(f"triage {reason}"), 300))
