"""Runs blocking libraries in threads, off the event loop."""

from collections.abc import Callable
from typing import TypeVar

import anyio
import anyio.to_thread
from anyio.lowlevel import RunVar

T = TypeVar("T")

# Threads start on demand. The bound is wide, so that hung services cannot use them all up.
_MAX_THREADS = 128
_limiter = RunVar[anyio.CapacityLimiter]("heartbeatd_threads")


async def in_thread(work: Callable[[], T]) -> T:
    """Run blocking work in a thread. Give it its own timeout, since cancelling only abandons the thread."""
    limiter = _limiter.get(None)
    if limiter is None:
        limiter = anyio.CapacityLimiter(_MAX_THREADS)
        _limiter.set(limiter)
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=limiter)
