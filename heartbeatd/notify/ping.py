"""Pings the dead man's switch at `daemon.ping_url`."""

from contextlib import aclosing

import anyio

from heartbeatd.base.errors import Transient
from heartbeatd.base.net import http_client, read_start

_TIMEOUT = 20
_MAX_REDIRECTS = 20
_NOT_COUNTED = b"OK ("  # Healthchecks says "OK (not found)" with a 200


async def send_ping(url: str) -> None:
    import httpx

    try:
        with anyio.fail_after(_TIMEOUT):
            status, start = await _get(url)
    except* (httpx.HTTPError, httpx.InvalidURL, OSError, OverflowError, UnicodeError):
        raise Transient("daemon.ping_url could not be reached; check it and the network") from None
    if not httpx.codes.is_success(status):
        raise Transient(f"daemon.ping_url answered HTTP {status}; check it")
    if start.startswith(_NOT_COUNTED):
        raise Transient("daemon.ping_url did not count the ping; check that it names a check")


async def _get(url: str) -> tuple[int, bytearray]:
    """Return the status and the first bytes. This follows redirects, since httpx would read each body."""
    async with http_client() as client:
        request = client.build_request("GET", url, headers={"Accept-Encoding": "identity"})
        for _ in range(_MAX_REDIRECTS + 1):
            async with aclosing(await client.send(request, stream=True)) as response:
                if not response.next_request:
                    return response.status_code, await read_start(response.aiter_raw(), len(_NOT_COUNTED))
                request = response.next_request
    raise Transient(f"daemon.ping_url redirects over {_MAX_REDIRECTS} times; set it to the final address")
