"""Tracks the history of each prompt prefix, and sets cache breakpoints according to its plan."""

import hashlib
from dataclasses import dataclass, replace
from functools import lru_cache

from heartbeatd.base.secrets import Secret
from heartbeatd.config.backends import BackendConfig
from heartbeatd.llm import cache_plan
from heartbeatd.llm.backend import CacheTtl, Prompt, Usage
from heartbeatd.llm.prices import Prices
from heartbeatd.store import ledger
from heartbeatd.store.connection import Store
from heartbeatd.store.ledger import CacheUse

_MAX_HISTORY = 1000


@dataclass(frozen=True)
class Prefix:
    """The first blocks of a system prompt, for one model on one account."""

    key: str
    model: str
    blocks: int
    size: int
    own_size: int
    """The size without the preceding shorter prefix, which has its own plan."""


def prefixes(backend: BackendConfig, prompt: Prompt) -> tuple[Prefix, ...]:
    """Return the cacheable prefixes, shortest first."""
    if not backend.traits.caches:
        return ()
    return _prefixes(
        backend.base_url, backend.api_key, prompt.model, *(block.text for block in prompt.system)
    )


@lru_cache(maxsize=4096)
def _prefixes(base_url: str | None, api_key: Secret | None, model: str, *texts: str) -> tuple[Prefix, ...]:
    digest = hashlib.sha256(repr((base_url, api_key and api_key.name, model)).encode())
    found: list[Prefix] = []
    size = 0
    for blocks, text in enumerate(texts, 1):
        digest.update(text.encode() + b"\0")
        size += len(text)
        if size // 4 >= cache_plan.MIN_CACHED_TOKENS:
            own_size = size - found[-1].size if found else size
            found.append(Prefix(digest.hexdigest()[:24], model, blocks, size, own_size))
    return tuple(found)


class PromptCache:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._histories: dict[str, list[CacheUse]] = {}
        self._cold_at: dict[str, float] = {}
        """When a call last started with the prefix uncached. Concurrent calls all write it."""

    async def history(self, prefix: Prefix, now: float) -> list[CacheUse]:
        if prefix.key not in self._histories:
            since = now - cache_plan.MEMORY
            stored = await self._store.read(ledger.cache_history, prefix.key, since, _MAX_HISTORY)
            self._histories.setdefault(prefix.key, stored)
        return self._histories[prefix.key]

    async def marked(
        self,
        prompt: Prompt,
        found: tuple[Prefix, ...],
        prices: Prices,
        now: float,
        *,
        keep_warm: bool,
        ping: bool = False,
    ) -> Prompt:
        system = list(prompt.system)
        later: CacheTtl | None = None
        for prefix in reversed(found):
            if known := rates(prefix, prices, keep_warm=keep_warm):
                history = await self.history(prefix, now)
                if not cache_plan.live_ttl(history, now):
                    self._cold_at[prefix.key] = now
                own = "1h" if ping else cache_plan.mark(history, now, known)
                # A shorter prefix is written with the longer one anyway, and may not expire before it.
                later = "1h" if later == "1h" else own or later
                system[prefix.blocks - 1] = replace(system[prefix.blocks - 1], cache=later)
        return replace(prompt, system=tuple(system))

    def observe(
        self, prompt: Prompt, found: tuple[Prefix, ...], usage: Usage, at: float, *, ping: bool = False
    ) -> dict[str, CacheUse]:
        """Update the history from a reply's usage, and return the rows to store."""
        written = usage.cache_write_5m + usage.cache_write_1h
        marked = [prefix for prefix in found if prompt.system[prefix.blocks - 1].cache]
        uses = {}
        for prefix in found:
            history = self._histories.get(prefix.key, [])
            ttl, hit = prompt.system[prefix.blocks - 1].cache, None
            if ttl and not (usage.cache_read or written):
                ttl, hit = None, False  # the breakpoint was ignored
            elif ttl and at > self._cold_at.get(prefix.key, 0) and (live := cache_plan.live_ttl(history, at)):
                # A cache hit was expected. Attribute the write to the longest prefix with a breakpoint.
                hit = usage.cache_read > 0 and not (written and prefix is marked[-1])
                ttl = live if hit else ttl
            uses[prefix.key] = CacheUse(at, ping, ttl, hit)
            history.append(uses[prefix.key])
            history[-32:] = sorted(history[-32:], key=lambda use: use.at)  # calls end out of order
            del history[:-_MAX_HISTORY]
        return uses

    def forget(self) -> None:
        """Drop the histories from memory, so that those of replaced prefixes do not pile up."""
        self._histories.clear()
        self._cold_at.clear()


def rates(prefix: Prefix, prices: Prices, *, keep_warm: bool) -> cache_plan.Rates | None:
    tokens = prefix.size // 4
    plain, read, write_5m, write_1h = (
        prices.cost(prefix.model, Usage(**{kind: tokens})) or 0
        for kind in ("input", "cache_read", "cache_write_5m", "cache_write_1h")
    )
    if not plain:
        return None
    ping = read / plain * prefix.size / prefix.own_size if keep_warm else None
    return cache_plan.Rates(read / plain, write_5m / plain, write_1h / plain, ping)
