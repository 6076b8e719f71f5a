"""systemd's notify protocol. Outside systemd it does nothing."""

import os
import socket
from contextlib import suppress

import anyio

from heartbeatd.store import kv
from heartbeatd.store.connection import Store


def tell_systemd(*assignments: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(
                "\n".join(assignments).encode(), "\0" + address[1:] if address[0] == "@" else address
            )


async def feed_watchdog(store: Store) -> None:
    """Ping the watchdog while the event loop runs and the database answers, even if sources fail."""
    while microseconds := int(os.environ.get("WATCHDOG_USEC", 0)):
        await store.read(kv.get, kv.DAEMON, "reload")
        tell_systemd("WATCHDOG=1")
        await anyio.sleep(microseconds / 3e6)
