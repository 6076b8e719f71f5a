"""The request to the dead man's switch."""

import anyio

from heartbeatd.errors import Transient
from heartbeatd.net import http_client


async def send_ping(url: str) -> None:
    import httpx

    try:
        with anyio.fail_after(20):
            async with http_client() as client:
                response = await client.get(url, follow_redirects=True)
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError):
        raise Transient("daemon.ping_url could not be reached; check it and the network") from None
    if not response.is_success:
        raise Transient(f"daemon.ping_url answered HTTP {response.status_code}; check it")
    if response.text.startswith("OK ("):  # Healthchecks says "OK (not found)" with a 200
        raise Transient("daemon.ping_url did not count the ping; check that it names a check")
