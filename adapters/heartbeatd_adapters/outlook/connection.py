"""Sends Graph's requests with aiohttp, which takes about half the CPU that httpx does."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import anyio
from yarl import URL

from heartbeatd.adapter import read_start, tls_context
from heartbeatd_adapters.outlook.errors import unreachable

_KEEP_ALIVE = 90  # so that a poll a minute needs no new connection
# Without the first, a message gets a new id when it is moved.
_PREFER = 'IdType="ImmutableId", odata.maxpagesize=200, outlook.body-content-type="text"'


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Connection:
    def __init__(self, root: str, ca_file: Path | None) -> None:
        self._root = root
        scheme, host, *_ = urlsplit(root)
        proxy = None if proxy_bypass(host) else getproxies().get(scheme)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls_context(ca_file), keepalive_timeout=_KEEP_ALIVE),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),  # each call has its own
            proxy=proxy if not proxy or "://" in proxy else f"http://{proxy}",
            headers={"Prefer": _PREFER},
        )

    async def get(self, link: str, token: str, most: int, timeout: float) -> Reply:
        """Return the reply whatever its status, with at most `most` + 1 bytes of its body."""
        headers = {"Authorization": f"Bearer {token}"}
        try:
            url = URL(self._root + link, encoded=True)  # a link must go back exactly as it came
            with anyio.fail_after(timeout):
                async with self._session.get(url, headers=headers, allow_redirects=False) as response:
                    body = await read_start(response.content.iter_any(), most)
                    return Reply(response.status, response.headers, bytes(body))
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise unreachable(error) from None

    async def aclose(self) -> None:
        await self._session.close()
