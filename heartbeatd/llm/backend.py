"""The interface that model backends implement, with its prompt and reply types."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from heartbeatd.base.errors import Transient
from heartbeatd.config.backends import BackendConfig

CacheTtl = Literal["5m", "1h"]


@dataclass(frozen=True)
class Block:
    """A part of the system prompt."""

    text: str
    cache: CacheTtl | None = None
    """Cache the prefix that ends here, on backends that can."""


@dataclass(frozen=True, kw_only=True)
class Prompt:
    model: str
    system: tuple[Block, ...]
    """The instructions, then the owner's context. Never any item text."""
    request: str
    """The protocol's JSON: the user turn, stdin or the body. A retry has the same bytes."""
    key: str
    """The request's idempotency key, for receivers that drop duplicates."""
    schema: Mapping[str, Any] | None
    """The reply's JSON schema, for backends that can enforce one."""
    max_tokens: int
    """The output token limit, which covers thinking and the answer."""
    quick: bool = False
    """True for a triage call, which turns thinking off where the model allows it."""

    @property
    def system_text(self) -> str:
        """The system prompt as one text, for backends that have no blocks."""
        return "\n\n".join(block.text for block in self.system)


@dataclass(frozen=True, kw_only=True)
class Usage:
    input: int = 0
    """The number of uncached input tokens."""
    output: int = 0
    cache_read: int = 0
    cache_write_5m: int = 0
    cache_write_1h: int = 0


@dataclass(frozen=True, kw_only=True)
class Reply:
    text: str = ""
    model: str | None = None
    """The model that answered, if the backend says."""
    usage: Usage | None = None
    cost_usd: float | None = None
    """The backend's own report of the cost."""
    unusable: str | None = None
    """Why the text must be discarded ("refused", "was cut off"). The call is still paid for."""
    handed_over: bool = False
    """The agent took the items, and is meant to tell the owner itself."""
    delivered: bool = False
    """The agent also confirmed that its message reached the owner's channel."""


class MaybeBilled(Transient):
    """A failure after which the request may have run, so its worst-case cost stays on the budget."""


class TimedOut(MaybeBilled):
    """The backend did not answer within its `timeout`. A smaller batch may be quick enough."""


class RunEnded(Transient):
    """The agent reported that a run ended without an answer, so a retry needs a new idempotency key."""


class RunFailed(RunEnded, MaybeBilled):
    """A run that the agent started, and reported as failed."""


class Backend(ABC):
    """One way to reach a model. The caller handles timeouts and retries."""

    def __init__(self, config: BackendConfig, now: Callable[[], datetime]) -> None:
        """Create the backend without doing I/O or reading a secret."""
        self.config = config
        self.now = now

    @abstractmethod
    async def ask(self, prompt: Prompt) -> Reply:
        """Make one attempt. Raises a `Failure`; any but `MaybeBilled` means that nothing was billed."""

    async def refresh_cache(self, prompt: Prompt) -> Reply:
        """Keep the prompt's system blocks in the cache. A backend with no cache makes no call."""
        return Reply(cost_usd=0.0)

    async def prepare(self) -> None:  # noqa: B027 (optional hook)
        """Do slow imports now, so that the first wake need not wait for them. It connects to nothing."""

    async def aclose(self) -> None:  # noqa: B027 (optional hook)
        """Release connections."""
