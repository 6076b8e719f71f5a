"""Receives the process's signals, however busy the event loop is."""

import signal
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager

import anyio


@contextmanager
def receiving(*numbers: signal.Signals) -> Iterator[AsyncIterator[int]]:
    """Catch these signals, and yield a stream of their numbers.

    They get a socket of their own. asyncio, and so anyio, would share the one through which threads wake
    the loop. A few hundred waiting results fill that one, and a signal that comes then is dropped.
    """
    reader, writer = socket.socketpair()
    with reader, writer, ExitStack() as undo:
        writer.setblocking(False)
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
        for number in numbers:
            undo.callback(signal.signal, number, signal.signal(number, lambda *_: None))
            signal.siginterrupt(number, False)
        yield _read(reader, numbers)


async def _read(reader: socket.socket, numbers: tuple[int, ...]) -> AsyncIterator[int]:
    while True:
        await anyio.wait_readable(reader)
        if (number := reader.recv(1)[0]) in numbers:  # every signal that has a handler is written there
            yield number
