"""Runs a command's async work so that a signal cancels it, as Ctrl-C does, and it can clean up."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

import anyio

T = TypeVar("T")


def run_until_signalled(work: Callable[[], Awaitable[T]]) -> T:
    """Run `work`. SIGTERM or SIGHUP cancels it and exits with 128 plus the signal, unless it is ignored."""
    heeded = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN]
    received: list[int] = []

    async def race() -> T | None:
        with anyio.CancelScope() as scope:

            def cancel(number: int) -> None:
                received.append(number)
                scope.cancel()

            for number in heeded:  # closing the loop removes them
                asyncio.get_running_loop().add_signal_handler(number, cancel, number)
            return await work()
        return None

    result = anyio.run(race)
    if received:
        raise SystemExit(128 + received[0])
    return cast(T, result)
