"""A simulated backend that answers from labels and estimates its tokens and cache use."""

import json
from collections import Counter
from collections.abc import Callable, Hashable
from datetime import datetime

from heartbeatd.config.backends import BackendConfig
from heartbeatd.gates import triage
from heartbeatd.llm.backend import Backend, Prompt, Reply, Usage
from heartbeatd.llm.cache_plan import LIFETIMES, MIN_CACHED_TOKENS
from heartbeatd.replay.trace import Arrival
from heartbeatd.store.history import Asked

TRIAGE_TOKENS = 50
WAKE_TOKENS = 800
"""The answer to a call in which any item is needed, apart from its dismissals."""
DISMISSAL_TOKENS = 40
HEADLINE_TOKENS = 10

Identify = Callable[[int], tuple[Arrival, Asked]]
"""Maps an id in a request to its arrival, and to how it is being asked about."""


def tokens(characters: int) -> int:
    return -(-characters // 4)


class SimulatedCache:
    """Simulates Anthropic's cache: the longest live prefix is read, and later breakpoints are written."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[float, float]] = {}

    def usage(self, account: BackendConfig, prompt: Prompt, now: float, output: int = 0) -> Usage:
        key: Hashable = (account.base_url, account.api_key, prompt.model)
        size, prefixes = 0, []
        for block in prompt.system:
            key, size = (key, block.text), size + tokens(len(block.text))
            if size >= MIN_CACHED_TOKENS:
                prefixes.append((key, size, block.cache))
        while prefixes and not prefixes[-1][2]:
            prefixes.pop()
        read = 0
        for key, length, _ in prefixes:
            used, lifetime = self._entries.get(key, (now, 0))
            if now < used + lifetime:
                self._entries[key], read = (now, lifetime), length
        cached, written = read, Counter[str]()
        for key, length, ttl in prefixes:
            if ttl and length > read:
                self._entries[key] = now, LIFETIMES[ttl]
                written[f"cache_write_{ttl}"] += length - cached
                cached = length
        plain = size - cached + tokens(len(prompt.request))
        return Usage(input=plain, output=output, cache_read=read, **written)


class Oracle(Backend):
    def __init__(
        self, config: BackendConfig, now: Callable[[], datetime], identify: Identify, cache: SimulatedCache
    ) -> None:
        super().__init__(config, now)
        self._identify = identify
        self._cache = cache

    async def refresh_cache(self, prompt: Prompt) -> Reply:
        return Reply(usage=self._cache.usage(self.config, prompt, self.now().timestamp()))

    async def ask(self, prompt: Prompt) -> Reply:
        ids = [item["id"] for item in json.loads(prompt.request)["items"]]
        items = {id: self._identify(int(id)) for id in ids}
        if prompt.quick:
            verdicts = [{"id": id, **_triaged(arrival)} for id, (arrival, _) in items.items()]
            output = TRIAGE_TOKENS * len(items)
        else:
            needed = {id: _is_needed(*item) for id, item in items.items()}
            verdicts = [{"id": id, "needed": needed[id]} for id in items]
            dismissed = (asked for id, (_, asked) in items.items() if not needed[id])
            output = sum(HEADLINE_TOKENS if asked.headline else DISMISSAL_TOKENS for asked in dismissed)
            output += WAKE_TOKENS * any(needed.values())
        usage = self._cache.usage(self.config, prompt, self.now().timestamp(), output)
        return Reply(text=json.dumps({"verdicts": verdicts}), usage=usage)


def _is_needed(arrival: Arrival, asked: Asked) -> bool:
    if asked.for_reviewer and arrival.reviewer_said is not None:
        return arrival.reviewer_said
    return not asked.slept if arrival.wake is None else arrival.wake


def _triaged(arrival: Arrival) -> dict[str, object]:
    label = triage.builtin(arrival.item).name != "sleep" if arrival.wake is None else arrival.wake
    wake, confidence = arrival.triage_said or (label, 1.0)
    return {"wake": wake, "confidence": confidence, "hard": arrival.hard}
