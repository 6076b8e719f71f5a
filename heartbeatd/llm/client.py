"""Makes a metered model call: plans the cache, checks the budget, asks, and writes the ledger."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from sqlite3 import Connection
from typing import Literal

from heartbeatd.base.clock import Clock
from heartbeatd.base.errors import Failure
from heartbeatd.base.logs import log
from heartbeatd.base.text import one_line
from heartbeatd.base.threads import in_thread
from heartbeatd.config.backends import BackendConfig
from heartbeatd.config.model import Config, Seat
from heartbeatd.domain import QueuedItem
from heartbeatd.llm import budget
from heartbeatd.llm.backend import MaybeBilled, Prompt, Reply, Usage
from heartbeatd.llm.budget import OverBudget
from heartbeatd.llm.cache import Prefix, PromptCache, prefixes
from heartbeatd.llm.cache_plan import live_ttl
from heartbeatd.llm.pool import BackendPool
from heartbeatd.llm.prices import Prices
from heartbeatd.llm.prompts import ping_prompt
from heartbeatd.store import counters, ledger
from heartbeatd.store.connection import Store
from heartbeatd.store.ledger import CacheUse, Hold

Role = Literal["triage", "agent", "audit", "ping", "briefing"]
_EVENTS = {
    "triage": "triage_call",
    "agent": "wake",
    "audit": "audit_call",
    "ping": "cache_ping",
    "briefing": "briefing_call",
}


@dataclass(frozen=True)
class Answer:
    reply: Reply
    model: str
    cost_each: float | None
    """Each item's share of the cost, or None if the model has no price."""
    seconds: float
    prefixes: Sequence[Prefix]
    """The parts of the prompt that can be cached."""


@dataclass(frozen=True)
class _Call:
    id: int
    role: Role
    reserved: Hold
    sources: Counter[str]


class ModelClient:
    def __init__(
        self, config: Config, store: Store, clock: Clock, backends: BackendPool, *, may_ping: bool
    ) -> None:
        self._store = store
        self._clock = clock
        self._backends = backends
        self._may_ping = may_ping
        self._capped_on: dict[tuple[str, bool], str] = {}
        self.cache = PromptCache(store)
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._config, self.prices = config, Prices.of(config)
        self.cache.forget()

    def keeps_warm(self, seat: Seat) -> bool:
        return seat.agent.keep_warm and self._may_ping

    async def last_cached(self, seat: Seat) -> CacheUse | None:
        """Return the last use of the whole prefix of a seat's agent, if that is still in the cache."""
        now, prompt = self._clock.now(), ping_prompt(seat, seat.agent.model)
        if not (found := prefixes(seat.agent, prompt)):
            return None
        history = await self.cache.history(found[-1], now)
        return history[-1] if live_ttl(history, now) else None

    async def preload(self) -> None:
        """Import the SDKs and the price list, which takes two seconds that the first VIP should not wait."""
        used = (backend for seat in self._config.seats.values() for backend in (seat.triage, seat.agent))
        for backend in {backend.kind: backend for backend in used if backend.traits.billed_by_token}.values():
            await self._backends.preload(backend)
            await in_thread(partial(self.prices.cost, backend.model, Usage()))

    async def ask(
        self,
        seat: Seat,
        role: Role,
        backend: BackendConfig,
        prompt: Prompt,
        batch: Sequence[QueuedItem],
        *,
        in_place_of_ping: bool = False,
    ) -> Answer:
        """Make one attempt, with no retry. It raises a `Failure`, which may be `OverBudget`."""
        now, ping = self._clock.now(), role == "ping"
        self._backends.obey_rate_limit(backend, prompt.model)
        found = prefixes(backend, prompt)
        keep_warm = backend is seat.agent and self.keeps_warm(seat)
        prompt = await self.cache.marked(prompt, found, self.prices, now, keep_warm=keep_warm, ping=ping)
        call = await self._reserve(seat, role, backend, prompt, batch)
        started = self._clock.monotonic()
        try:
            reply = await (self._backends.refresh_cache if ping else self._backends.ask)(backend, prompt)
        except Failure as failure:
            maybe = isinstance(failure, MaybeBilled)
            held = call.reserved if maybe else replace(call.reserved, usd=0, calls=0, triage_calls=0)
            unknown = None if maybe else 0
            await self._store.write_unsynced(_settle, call, held, "failed", prompt.model, unknown, None)
            raise
        seconds = self._clock.monotonic() - started
        model = one_line(reply.model or prompt.model, 100)
        cost = self.prices.of_reply(reply, prompt.model)
        counted = call.reserved.usd if cost is None else 0 if backend.traits.on_subscription else cost
        uses = (
            self.cache.observe(prompt, found, reply.usage, now, ping=ping or in_place_of_ping)
            if reply.usage
            else {}
        )

        def settle(db: Connection) -> None:
            held = replace(call.reserved, usd=counted)
            _settle(db, call, held, reply.unusable or "answered", model, cost, reply.usage)
            ledger.add_cache_uses(db, uses)

        await self._store.write_unsynced(settle)
        tokens = {f"{kind}_tokens": n for kind, n in vars(reply.usage or Usage()).items() if n}
        (log.debug if role == "triage" else log.info)(
            _EVENTS[role],
            seat=seat.name,
            model=model or backend.kind,
            items=len(batch),
            **tokens,
            cost_usd=cost and round(cost, 6),
        )
        return Answer(reply, model or backend.kind, cost and cost / max(len(batch), 1), seconds, found)

    async def _reserve(
        self, seat: Seat, role: Role, backend: BackendConfig, prompt: Prompt, batch: Sequence[QueuedItem]
    ) -> _Call:
        """Check the call's worst case against the budget, and hold that amount until the call is settled."""
        now = self._clock.now()
        worst = budget.worst_case(prompt, self.prices) if backend.traits.billed_by_token else None
        calls = int(worst is None and role != "triage")
        triage_calls = int(worst is None and role == "triage" and not backend.has_local_server)
        hold = Hold(self._config.day(now), seat.name, worst or 0, calls, triage_calls)
        paid = worst != 0 and not backend.traits.on_subscription

        def reserve(db: Connection) -> int:
            spent = ledger.spend(db, hold.day, seat.name, all_seats=seat.budget.total_daily_usd < math.inf)
            budget.check(seat.budget, spent, hold, role=role, paid=paid)
            ledger.lift_cap(db, seat.name, role)
            return ledger.open_call(db, hold, now, role, prompt.model, len(batch))

        try:
            id = await self._store.write(reserve)
        except OverBudget as cap:
            if self._capped_on.get((seat.name, role == "audit")) != hold.day:
                self._capped_on[seat.name, role == "audit"] = hold.day
                log.warning("budget_reached", seat=seat.name, gate=role, why=str(cap))
            if role in ("triage", "agent"):
                refusal = ledger.Cap(role, hold.day, now, str(cap), repr(seat.budget))
                await self._store.write_unsynced(ledger.record_cap, seat.name, refusal)
            raise
        return _Call(id, role, hold, Counter([queued.source for queued in batch] or [""]))


def _settle(
    db: Connection, call: _Call, held: Hold, outcome: str, model: str, cost: float | None, usage: Usage | None
) -> None:
    """Replace a call's reservation with what it really cost, and share that among its items' sources."""
    tokens = vars(usage) if usage else {}
    ledger.close_call(
        db, call.id, call.reserved, held, outcome=outcome, model=model, cost_usd=cost, tokens=tokens
    )
    output = tokens.get("output", 0)
    amounts = {
        "agent_usd" if call.role == "briefing" else f"{call.role}_usd": cost or 0,
        "unpriced_calls": cost is None,
        "input_tokens": sum(tokens.values()) - output,
        "output_tokens": output,
    }
    shares = {
        (held.seat, source, name): amount * items / call.sources.total()
        for source, items in call.sources.items()
        for name, amount in amounts.items()
    }
    counters.add(db, held.day, shares)
