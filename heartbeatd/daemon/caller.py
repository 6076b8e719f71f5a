"""Every model call passes here: plan the cache, reserve the budget, ask, and write the ledger."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from sqlite3 import Connection
from typing import Literal

from heartbeatd.config.backends import BackendConfig
from heartbeatd.config.model import Seat
from heartbeatd.cost import budget
from heartbeatd.cost.budget import OverBudget
from heartbeatd.cost.cache import Prefix, PromptCache, prefixes
from heartbeatd.daemon.backends import Backends
from heartbeatd.daemon.runtime import Runtime
from heartbeatd.errors import Failure
from heartbeatd.logs import log
from heartbeatd.models.backend import MaybeBilled, Prompt, Reply, Usage
from heartbeatd.store import ledger, tallies
from heartbeatd.store.ledger import Hold
from heartbeatd.store.queue import Queued
from heartbeatd.threads import in_thread
from heartbeatd.words import one_line

Role = Literal["triage", "agent", "audit", "ping"]
_EVENTS = {"triage": "triage_call", "agent": "wake", "audit": "audit_call", "ping": "cache_ping"}


@dataclass(frozen=True)
class Answer:
    reply: Reply
    model: str
    cost_each: float | None
    """An item's share of the cost. None is unpriced."""


@dataclass(frozen=True)
class _Call:
    id: int
    role: Role
    reserved: Hold
    sources: Counter[str]


class Caller:
    def __init__(self, runtime: Runtime, backends: Backends) -> None:
        self._runtime = runtime
        self._backends = backends
        self._capped: dict[str, str] = {}
        self.cache = PromptCache(runtime.store)
        self.on_cached: Callable[[Seat, Sequence[Prefix]], None] = lambda *_: None

    async def prepare(self) -> None:
        """The SDK and the price list take two seconds to load, which the first VIP should not wait for."""
        runtime = self._runtime
        gates = (gate for seat in runtime.config.seats.values() for gate in (seat.triage, seat.agent))
        for backend in {gate.kind: gate for gate in gates if gate.billed_by_token}.values():
            await self._backends.prepare(backend)
            await in_thread(partial(runtime.prices.cost, backend.model, Usage()))

    async def ask(
        self, seat: Seat, role: Role, backend: BackendConfig, prompt: Prompt, batch: Sequence[Queued]
    ) -> Answer:
        """Raises a `Failure`, which may be `OverBudget`."""
        runtime, now = self._runtime, self._runtime.clock.now()
        self._backends.obey_rate_limit(backend, prompt.model)
        found = prefixes(backend, prompt)
        keep_warm = backend is seat.agent and seat.agent.keep_warm and not runtime.once
        prompt = await self.cache.marked(prompt, found, runtime.prices, now, keep_warm=keep_warm)
        call = await self._reserve(seat, role, backend, prompt, batch)
        try:
            reply = await self._backends.ask(backend, prompt)
        except Failure as failure:
            maybe = isinstance(failure, MaybeBilled)
            held = call.reserved if maybe else replace(call.reserved, usd=0, calls=0)
            await runtime.store.jot(_settle, call, held, "failed", prompt.model, None if maybe else 0, None)
            raise
        model = one_line(reply.model or prompt.model, 100)
        cost = runtime.prices.of_reply(reply, prompt.model)
        counted = call.reserved.usd if cost is None else 0 if backend.kind == "claude-code" else cost
        uses = self.cache.observe(prompt, found, reply.usage, now) if reply.usage else {}

        def settle(db: Connection) -> None:
            held = replace(call.reserved, usd=counted)
            _settle(db, call, held, reply.unusable or "answered", model, cost, reply.usage)
            ledger.add_cache_uses(db, uses)

        await runtime.store.jot(settle)
        if keep_warm:
            self.on_cached(seat, found)
        tokens = {f"{kind}_tokens": n for kind, n in vars(reply.usage or Usage()).items() if n}
        (log.debug if role == "triage" else log.info)(
            _EVENTS[role],
            seat=seat.name,
            model=model or backend.kind,
            items=len(batch),
            **tokens,
            cost_usd=cost and round(cost, 6),
        )
        return Answer(reply, model or backend.kind, cost and cost / max(len(batch), 1))

    async def _reserve(
        self, seat: Seat, role: Role, backend: BackendConfig, prompt: Prompt, batch: Sequence[Queued]
    ) -> _Call:
        runtime, now = self._runtime, self._runtime.clock.now()
        worst = budget.worst_case(prompt, runtime.prices) if backend.billed_by_token else None
        hold = Hold(runtime.day(now), seat.name, worst or 0, calls=int(worst is None and role != "triage"))
        paid = worst != 0 and backend.kind != "claude-code"

        def reserve(db: Connection) -> int:
            spent = ledger.spend(db, hold.day, seat.name, all_seats=seat.budget.total_daily_usd < math.inf)
            budget.check(seat.budget, spent, hold, triage=role == "triage", paid=paid)
            return ledger.open_call(db, hold, now, role, prompt.model, len(batch))

        try:
            id = await runtime.store.write(reserve)
        except OverBudget as cap:
            if self._capped.get(seat.name) != hold.day:
                self._capped[seat.name] = hold.day
                log.warning("budget_reached", seat=seat.name, gate=role, why=str(cap))
            raise
        return _Call(id, role, hold, Counter([queued.source for queued in batch] or [""]))


def _settle(
    db: Connection, call: _Call, held: Hold, outcome: str, model: str, cost: float | None, usage: Usage | None
) -> None:
    tokens = vars(usage) if usage else {}
    ledger.close_call(
        db, call.id, call.reserved, held, outcome=outcome, model=model, cost_usd=cost, tokens=tokens
    )
    output = tokens.get("output", 0)
    amounts = {
        f"{call.role}_usd": cost or 0,
        "unpriced_calls": cost is None,
        "input_tokens": sum(tokens.values()) - output,
        "output_tokens": output,
    }
    shares = {
        (held.seat, source, name): amount * items / call.sources.total()
        for source, items in call.sources.items()
        for name, amount in amounts.items()
    }
    tallies.add(db, held.day, shares)
